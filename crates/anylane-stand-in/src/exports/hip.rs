//! The functions that only the HIP runtime has.

use std::ffi::c_char;

use super::export;
use crate::driver::call;
use crate::pointers::Out;
use crate::status::{ensure, hip_name};

/// HIP 6.3.42134.
const VERSION: i32 = 60_342_134;

/// Portable, mapped, write-combined, NUMA, coherent and non-coherent.
const PINNED_FLAGS: u32 = 0xe000_0007;

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(status: i32) -> *const c_char {
    hip_name(status).unwrap_or(c"hipErrorUnknown").as_ptr()
}

export! {
    hipRuntimeGetVersion | hipDriverGetVersion(version: Out<i32>)
        => call(|_| version.put(VERSION));
    hipGetDeviceCount(count: Out<i32>)
        => call(|driver| {
            count.put(driver.devices().map_or(0, |devices| devices.len() as i32))?;
            driver.devices().map(drop)
        });
    hipGetDevice(device: Out<i32>)
        => call(|driver| device.put(driver.hip_device()?));
    hipSetDevice(device: i32)
        => call(|driver| driver.set_hip_device(device));
    hipGetDevicePropertiesR0600(properties: Out<u8>, device: i32)
        => call(|driver| properties.put_bytes(&driver.device(device)?.properties()));
    hipHostMalloc(address: Out<usize>, size: usize, flags: u32)
        => call(|driver| {
            ensure(flags & !PINNED_FLAGS == 0, "unknown flags")?;
            address.fill(|| driver.allocate_pinned(size))
        });
}
