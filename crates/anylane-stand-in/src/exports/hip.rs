//! The functions of the HIP runtime.

use std::ffi::c_char;

use super::{In, Out};
use crate::driver::{Image, Shape, call, release};
use crate::status::{describe, ensure};

/// HIP 6.3.42134.
const VERSION: i32 = 60_342_134;

/// Portable, mapped, write-combined, NUMA, coherent and non-coherent.
const PINNED_FLAGS: u32 = 0xe000_0007;

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(status: i32) -> *const c_char {
    describe(status).and_then(|description| description.3).unwrap_or(c"hipErrorUnknown").as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipInit(flags: u32) -> i32 {
    call("hipInit", |driver| driver.initialize(flags))
}

#[unsafe(no_mangle)]
extern "C" fn hipRuntimeGetVersion(version: Out<i32>) -> i32 {
    call("hipRuntimeGetVersion", |_| version.put(VERSION))
}

#[unsafe(no_mangle)]
extern "C" fn hipDriverGetVersion(version: Out<i32>) -> i32 {
    call("hipDriverGetVersion", |_| version.put(VERSION))
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDeviceCount(count: Out<i32>) -> i32 {
    call("hipGetDeviceCount", |driver| {
        count.put(driver.devices().map_or(0, |devices| devices.len() as i32))?;
        driver.devices().map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDevice(device: Out<i32>) -> i32 {
    call("hipGetDevice", |driver| device.put(driver.hip_device()?))
}

#[unsafe(no_mangle)]
extern "C" fn hipSetDevice(device: i32) -> i32 {
    call("hipSetDevice", |driver| driver.set_hip_device(device))
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceGetName(name: Out<u8>, capacity: i32, device: i32) -> i32 {
    call("hipDeviceGetName", |driver| name.put_text(&driver.device(device)?.name, capacity))
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceTotalMem(total: Out<usize>, device: i32) -> i32 {
    call("hipDeviceTotalMem", |driver| total.put(driver.device(device)?.memory as usize))
}

#[unsafe(no_mangle)]
extern "C" fn hipDeviceGetAttribute(value: Out<i32>, attribute: i32, device: i32) -> i32 {
    call("hipDeviceGetAttribute", |driver| value.put(driver.device(device)?.attribute(attribute)?))
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDevicePropertiesR0600(properties: Out<u8>, device: i32) -> i32 {
    call("hipGetDevicePropertiesR0600", |driver| properties.put_bytes(&driver.device(device)?.properties()))
}

#[unsafe(no_mangle)]
extern "C" fn hipMemGetInfo(free: Out<usize>, total: Out<usize>) -> i32 {
    call("hipMemGetInfo", |driver| {
        let memory = driver.memory_left()?;
        free.put(memory.0 as usize).and(total.put(memory.1 as usize))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMalloc(address: Out<u64>, size: usize) -> i32 {
    call("hipMalloc", |driver| address.fill(|| driver.allocate(size)))
}

#[unsafe(no_mangle)]
extern "C" fn hipFree(address: u64) -> i32 {
    release("hipFree", |driver| driver.free(address))
}

#[unsafe(no_mangle)]
extern "C" fn hipHostMalloc(address: Out<usize>, size: usize, flags: u32) -> i32 {
    call("hipHostMalloc", |driver| {
        ensure(flags & !PINNED_FLAGS == 0, "unknown flags")?;
        address.fill(|| driver.allocate_pinned(size))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipHostFree(address: usize) -> i32 {
    release("hipHostFree", |driver| driver.free_pinned(address))
}

#[unsafe(no_mangle)]
extern "C" fn hipMemsetD8Async(address: u64, value: u8, length: usize, stream: usize) -> i32 {
    call("hipMemsetD8Async", |driver| driver.fill(address, value, length, stream))
}

#[unsafe(no_mangle)]
extern "C" fn hipMemcpyHtoDAsync(to: u64, from: usize, length: usize, stream: usize) -> i32 {
    call("hipMemcpyHtoDAsync", |driver| {
        // SAFETY: the caller passes that many readable bytes.
        unsafe { driver.upload(to, from, length, stream) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemcpyDtoHAsync(to: usize, from: u64, length: usize, stream: usize) -> i32 {
    call("hipMemcpyDtoHAsync", |driver| {
        // SAFETY: the caller passes that many writable bytes.
        unsafe { driver.download(to, from, length, stream) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipMemcpyDtoDAsync(to: u64, from: u64, length: usize, stream: usize) -> i32 {
    call("hipMemcpyDtoDAsync", |driver| driver.copy_within(to, from, length, stream))
}

#[unsafe(no_mangle)]
extern "C" fn hipStreamCreateWithFlags(stream: Out<usize>, flags: u32) -> i32 {
    call("hipStreamCreateWithFlags", |driver| stream.fill(|| driver.create_stream(flags)))
}

#[unsafe(no_mangle)]
extern "C" fn hipStreamDestroy(stream: usize) -> i32 {
    release("hipStreamDestroy", |driver| driver.destroy(stream, "stream"))
}

#[unsafe(no_mangle)]
extern "C" fn hipStreamSynchronize(stream: usize) -> i32 {
    call("hipStreamSynchronize", |driver| driver.synchronize_stream(stream))
}

#[unsafe(no_mangle)]
extern "C" fn hipEventCreateWithFlags(event: Out<usize>, flags: u32) -> i32 {
    call("hipEventCreateWithFlags", |driver| event.fill(|| driver.create_event(flags)))
}

#[unsafe(no_mangle)]
extern "C" fn hipEventRecord(event: usize, stream: usize) -> i32 {
    call("hipEventRecord", |driver| driver.record_event(event, stream))
}

#[unsafe(no_mangle)]
extern "C" fn hipEventSynchronize(event: usize) -> i32 {
    call("hipEventSynchronize", |driver| driver.synchronize_event(event))
}

#[unsafe(no_mangle)]
extern "C" fn hipEventDestroy(event: usize) -> i32 {
    release("hipEventDestroy", |driver| driver.destroy(event, "event"))
}

#[unsafe(no_mangle)]
extern "C" fn hipModuleLoadData(module: Out<usize>, image: In<c_char>) -> i32 {
    call("hipModuleLoadData", |driver| module.fill(|| driver.load_module(Image::parse(&image.text()?)?)))
}

#[unsafe(no_mangle)]
extern "C" fn hipModuleUnload(module: usize) -> i32 {
    release("hipModuleUnload", |driver| driver.destroy(module, "module"))
}

#[unsafe(no_mangle)]
extern "C" fn hipModuleGetFunction(function: Out<usize>, module: usize, name: In<c_char>) -> i32 {
    call("hipModuleGetFunction", |driver| function.fill(|| driver.function(module, &name.text()?)))
}

#[unsafe(no_mangle)]
extern "C" fn hipModuleLaunchKernel(
    function: usize,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_shared: u32,
    stream: usize,
    arguments: *const *const u8,
    extra: *const usize,
) -> i32 {
    call("hipModuleLaunchKernel", |driver| {
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], dynamic_shared };
        // SAFETY: the caller passes the kernel's arguments in one of the two documented forms.
        unsafe { driver.launch(function, shape, stream, arguments, extra) }
    })
}
