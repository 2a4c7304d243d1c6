//! The functions that only the CUDA driver has.

use std::ffi::{CStr, c_char};

use super::export;
use crate::driver::{call, release};
use crate::pointers::{In, JitLog, Out};
use crate::status::{Fault, INVALID_VALUE, NOT_SUPPORTED, cuda_name, ensure};

/// `CU_JIT_INPUT_PTX`.
const PTX_INPUT: i32 = 1;

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(status: i32, name: Out<*const c_char>) -> i32 {
    let known = cuda_name(status);
    let written = name.put(known.map_or(std::ptr::null(), CStr::as_ptr));
    if written.is_ok() && known.is_some() { 0 } else { INVALID_VALUE }
}

/// NVRTC asks any driver that it finds for its private tables, and does without them if it is refused.
#[unsafe(no_mangle)]
extern "C" fn cuGetExportTable(table: Out<usize>, _identifier: In<u8>) -> i32 {
    table.put(0).map_or(INVALID_VALUE, |()| NOT_SUPPORTED)
}

// Devices and contexts.
export! {
    cuDriverGetVersion(version: Out<i32>)
        => call(|driver| version.put(driver.version));
    cuDeviceGetCount(count: Out<i32>)
        => call(|driver| count.put(driver.devices()?.len() as i32));
    cuDeviceGet(device: Out<i32>, ordinal: i32)
        => call(|driver| driver.device(ordinal).and_then(|_| device.put(ordinal)));
    cuDevicePrimaryCtxRetain(context: Out<usize>, device: i32)
        => call(|driver| context.fill(|| driver.retain(device)));
    cuDevicePrimaryCtxRelease_v2(device: i32)
        => release(|driver| driver.release_context(device));
    cuCtxPushCurrent_v2(context: usize)
        => call(|driver| driver.push(context));
    cuCtxPopCurrent_v2(context: Out<usize>)
        => release(|driver| context.put_unless_null(driver.pop()?));
    cuCtxSetCurrent(context: usize)
        => call(|driver| driver.set_current(context));
    cuMemAllocHost_v2(address: Out<usize>, size: usize)
        => call(|driver| address.fill(|| driver.allocate_pinned(size)));
}

// The linker.
export! {
    cuLinkCreate_v2(count: u32, options: In<i32>, values: In<usize>, link: Out<usize>)
        => call(|driver| link.fill(|| driver.create_link(JitLog::parse(count, options, values)?)));
    cuLinkAddData_v2(
        link: usize, kind: i32, data: In<u8>, size: usize, _name: In<c_char>,
        count: u32, options: In<i32>, values: In<usize>,
    ) => call(|driver| {
        ensure(kind == PTX_INPUT, "the stand-in links only PTX")?;
        let data = data.all(size)?;
        let text = CStr::from_bytes_until_nul(&data)
            .map_err(|_| Fault::new(INVALID_VALUE, "PTX must end with a NUL, which its size counts"))?;
        driver.add_to_link(link, text.to_string_lossy().into(), JitLog::parse(count, options, values)?)
    });
    cuLinkComplete(link: usize, image: Out<*const u8>, size: Out<usize>)
        => call(|driver| {
            let bytes = driver.complete_link(link)?;
            image.put(bytes.as_ptr())?;
            size.put_unless_null(bytes.len())
        });
    cuLinkDestroy(link: usize)
        => release(|driver| driver.destroy(link, "link"));
}
