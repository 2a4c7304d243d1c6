//! OpenCL 1.2 and later, through a loader that is found at run time: finding and opening its devices.

mod compile;
mod driver;
mod object;
mod properties;
mod queue;

use std::sync::Arc;

use anylane_core::Result;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device};
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, ClError, DLOPEN_RUNTIME_LOAD_FAILED, error_text};
use opencl3::platform::get_platforms;

use super::{Adapter, Adapters, Backend, Description, Driver, MemoryState, Restrictions, host, leak, llvm};
use crate::cores::Cores;
use properties::{Kind, Properties};

/// The file that `opencl3` loads unless `OPENCL_DYLIB_PATH` names one that loads, and where it comes from.
const LOADER: (&str, &str) = if cfg!(windows) {
    ("OpenCL.dll", "it comes with a GPU's driver")
} else if cfg!(target_os = "macos") {
    ("/System/Library/Frameworks/OpenCL.framework/OpenCL", "it is part of macOS")
} else {
    ("libOpenCL.so.1", "install a loader (ocl-icd-libopencl1 on Debian, ocl-icd on Fedora) and a driver")
};

const NO_PLATFORM: &str = "the OpenCL loader found no device; install the OpenCL driver of the GPU's maker, or PoCL";

fn absence(ClError(status): ClError) -> String {
    match status {
        DLOPEN_RUNTIME_LOAD_FAILED => {
            let chosen = std::env::var("OPENCL_DYLIB_PATH").unwrap_or_default();
            let files: Vec<_> = chosen.split(';').filter(|file| !file.is_empty()).chain([LOADER.0]).collect();
            format!("cannot load {}; {}", files.join(" or "), LOADER.1)
        }
        CL_PLATFORM_NOT_FOUND_KHR => NO_PLATFORM.into(),
        _ => format!("the OpenCL loader cannot list its platforms: {}", error_text(status)),
    }
}

/// A broken or old driver hides no other.
pub(super) fn adapters() -> Adapters {
    let (mut found, mut passed_over) = (Vec::new(), Vec::new());
    for platform in get_platforms().map_err(absence)? {
        let devices = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_else(|ClError(status)| {
            let name = platform.name().unwrap_or_else(|_| "a platform".into());
            passed_over.push(format!("{name} cannot list its devices: {}", error_text(status)));
            Vec::new()
        });
        for device in devices.into_iter().map(Device::new) {
            match Properties::of(platform, device) {
                Ok(properties) => found.push(properties),
                Err(reason) => passed_over.push(reason),
            }
        }
    }
    if found.is_empty() {
        return Err(if passed_over.is_empty() { NO_PLATFORM.into() } else { passed_over.join("; ") });
    }
    passed_over.iter().for_each(|reason| log::info!("OpenCL: {reason}"));
    found.sort_by_key(|properties| properties.kind);
    Ok(found.into_iter().map(leak).collect())
}

impl Adapter for Properties {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn memory(&self) -> Option<MemoryState> {
        match self.kind {
            Kind::IntegratedGpu | Kind::Cpu => host::memory(),
            Kind::DiscreteGpu | Kind::Accelerator => Some(MemoryState { total: self.memory, free: None }),
        }
    }

    fn open(&'static self, _: &Arc<Cores>, restrictions: Restrictions) -> Result<Box<dyn Driver>> {
        if self.description.software {
            llvm::check(Backend::OpenCl)?;
        }
        let mut features = self.features;
        features.float64 &= !restrictions.without_float64;
        features.int64 &= !restrictions.without_int64;
        Ok(Box::new(driver::OpenCl::open(self, features)?))
    }
}
