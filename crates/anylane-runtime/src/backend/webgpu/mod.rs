//! WebGPU through `wgpu`, which on Apple's systems is the Metal back end too: finding and opening its devices.

mod apple;
pub mod driver;
pub mod faults;
mod memory;
mod probe;
mod queue;
pub mod storage;

use std::sync::{Arc, LazyLock};

use anylane_core::{Capabilities, Error, ErrorExt, Result};
use wgpu::{Backends, DeviceType};

use super::{Adapter, Backend, Description, Driver, MemoryState, Restrictions, llvm};
use crate::cores::Cores;

struct WebGpuAdapter {
    adapter: wgpu::Adapter,
    description: Description,
}

/// The interfaces to try, in order: one GPU would appear under each of them.
const INTERFACES: &[(Backends, &str)] = if cfg!(target_vendor = "apple") {
    &[(Backends::METAL, "Metal")]
} else if cfg!(windows) {
    &[(Backends::VULKAN, "Vulkan (vulkan-1.dll)"), (Backends::DX12, "Direct3D 12")]
} else {
    &[(Backends::VULKAN, "Vulkan (libvulkan.so.1 and a driver for it)")]
};

/// The bus in an address such as `0000:01:00.0`.
pub(crate) fn bus(info: &wgpu::AdapterInfo) -> Option<u32> {
    u32::from_str_radix(info.device_pci_bus_id.split(':').nth(1)?, 16).ok()
}

fn enumerate(detected: fn(&wgpu::Adapter) -> Capabilities, compiled: Capabilities) -> Vec<Arc<dyn Adapter>> {
    let found = |&(backends, _): &(Backends, &str)| {
        let flags = wgpu::InstanceFlags::empty().with_env();
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends,
            flags,
            backend_options: wgpu::BackendOptions::from_env_or_default(),
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        pollster::block_on(instance.enumerate_adapters(backends))
    };
    let mut adapters = INTERFACES.iter().map(found).find(|adapters| !adapters.is_empty()).unwrap_or_default();
    let best_first = [
        DeviceType::DiscreteGpu,
        DeviceType::IntegratedGpu,
        DeviceType::VirtualGpu,
        DeviceType::Other,
        DeviceType::Cpu,
    ];
    adapters.sort_by_cached_key(|adapter| best_first.iter().position(|&kind| kind == adapter.get_info().device_type));
    let describe = |adapter: wgpu::Adapter| -> Arc<dyn Adapter> {
        let info = adapter.get_info();
        let description = Description {
            bus: bus(&info),
            name: info.name,
            detected: detected(&adapter),
            compiled,
            software: info.device_type == DeviceType::Cpu,
            integrated: info.device_type == DeviceType::IntegratedGpu,
            float64: adapter.features().contains(wgpu::Features::SHADER_F64),
        };
        Arc::new(WebGpuAdapter { adapter, description })
    };
    adapters.into_iter().map(describe).collect()
}

pub(crate) fn adapters(backend: Backend) -> Result<&'static [Arc<dyn Adapter>], String> {
    static WEBGPU: LazyLock<Vec<Arc<dyn Adapter>>> =
        LazyLock::new(|| llvm::watch(Backend::WebGpu, || enumerate(|_| Capabilities::WEBGPU, Capabilities::WEBGPU)));
    static METAL: LazyLock<Vec<Arc<dyn Adapter>>> = LazyLock::new(|| enumerate(apple::detected, apple::COMPILED));
    let adapters = if backend == Backend::Metal { &METAL[..] } else { &WEBGPU[..] };
    if adapters.is_empty() {
        let tried: Vec<_> = INTERFACES.iter().map(|interface| interface.1).collect();
        return Err(format!("found no GPU through {}; that comes with the GPU's driver", tried.join(" or ")));
    }
    Ok(adapters)
}

impl Adapter for WebGpuAdapter {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn memory(&self) -> Option<MemoryState> {
        memory::state(&self.adapter)
    }

    fn open(&self, _: &Arc<Cores>, restrictions: Restrictions) -> Result<Box<dyn Driver>> {
        if self.description.software {
            llvm::check(Backend::WebGpu)?;
        }
        let mut wanted = wgpu::Features::empty();
        wanted.set(wgpu::Features::SHADER_F64, !restrictions.without_float64);
        wanted.set(wgpu::Features::SHADER_INT64, !restrictions.without_int64);
        wanted.set(wgpu::Features::SUBGROUP, !restrictions.without_subgroups);
        let (info, granted) = (self.adapter.get_info(), wanted & self.adapter.features());
        let descriptor = wgpu::DeviceDescriptor {
            required_features: granted,
            required_limits: self.adapter.limits(),
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(self.adapter.request_device(&descriptor))
            .map_err(|cause| Error::unavailable("open", format_args!("{} would not open: {cause}", info.name)))?;
        let faults = faults::Faults::watch(&device);
        Ok(Box::new(driver::WebGpu::new(device, queue, faults)?))
    }
}
