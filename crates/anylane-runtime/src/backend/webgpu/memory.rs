//! How much memory a GPU has, which WebGPU itself does not say.
#![allow(unsafe_code)]

use crate::backend::{MemoryState, host};

pub(crate) fn state(adapter: &wgpu::Adapter) -> Option<MemoryState> {
    match adapter.get_info().device_type {
        wgpu::DeviceType::IntegratedGpu | wgpu::DeviceType::Cpu => host::memory(),
        _ => from_vulkan(adapter),
    }
}

#[cfg(not(any(target_os = "linux", windows)))]
fn from_vulkan(_: &wgpu::Adapter) -> Option<MemoryState> {
    None
}

/// The largest heap on the device, and what the driver would still let this process take from it.
#[cfg(any(target_os = "linux", windows))]
fn from_vulkan(adapter: &wgpu::Adapter) -> Option<MemoryState> {
    use ash::vk;

    // SAFETY: the handles are only queried, while the guard keeps them alive.
    let adapter = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let (instance, device) = (adapter.shared_instance(), adapter.raw_physical_device());
    // SAFETY: the device belongs to the instance.
    let properties = unsafe { instance.raw_instance().get_physical_device_memory_properties(device) };
    let heaps = properties.memory_heaps_as_slice().iter().enumerate();
    let (index, heap) = heaps
        .filter(|(_, heap)| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL))
        .max_by_key(|(_, heap)| heap.size)?;

    let has_budget = instance.instance_api_version() >= vk::API_VERSION_1_1
        && adapter.physical_device_capabilities().supports_extension(ash::ext::memory_budget::NAME);
    let free = has_budget.then(|| {
        let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
        let mut properties = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
        // SAFETY: the call is core in Vulkan 1.1, and the device has the extension for the chained structure.
        unsafe { instance.raw_instance().get_physical_device_memory_properties2(device, &mut properties) };
        budget.heap_budget[index].saturating_sub(budget.heap_usage[index])
    });
    Some(MemoryState { total: heap.size, free })
}
