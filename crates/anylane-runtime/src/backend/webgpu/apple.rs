//! The generation of an Apple GPU.
#![allow(unsafe_code)]

use anylane_core::Capabilities;

/// The driver compiles the same source for each of these.
pub(crate) const COMPILED: Capabilities = Capabilities::METAL.union(Capabilities::APPLE9).union(Capabilities::APPLE10);

#[cfg(target_vendor = "apple")]
pub(crate) fn detected(adapter: &wgpu::Adapter) -> Capabilities {
    use objc2_metal::{MTLDevice, MTLGPUFamily};

    // SAFETY: the device is only queried, while the guard keeps it alive.
    let Some(adapter) = (unsafe { adapter.as_hal::<wgpu::hal::api::Metal>() }) else { return Capabilities::METAL };
    let families = [(MTLGPUFamily::Apple9, Capabilities::APPLE9), (MTLGPUFamily::Apple10, Capabilities::APPLE10)];
    let supported = families.into_iter().filter(|&(family, _)| adapter.raw_device().supportsFamily(family));
    supported.fold(Capabilities::METAL, |all, (_, name)| all | name)
}

#[cfg(not(target_vendor = "apple"))]
pub(crate) fn detected(_: &wgpu::Adapter) -> Capabilities {
    Capabilities::METAL
}
