//! The functions that the CUDA driver and the HIP runtime have alike, under the name that each gives them.

use std::ffi::c_char;

use super::export;
use crate::driver::{Image, call, release};
use crate::pointers::{In, Out};
use crate::ptx::Shape;

// Devices.
export! {
    cuInit | hipInit(flags: u32)
        => call(|driver| driver.initialize(flags));
    cuDeviceGetName | hipDeviceGetName(name: Out<u8>, capacity: i32, device: i32)
        => call(|driver| name.put_text(&driver.device(device)?.name, capacity));
    cuDeviceTotalMem_v2 | hipDeviceTotalMem(total: Out<usize>, device: i32)
        => call(|driver| total.put(driver.device(device)?.memory as usize));
    cuDeviceGetAttribute | hipDeviceGetAttribute(value: Out<i32>, attribute: i32, device: i32)
        => call(|driver| value.put(driver.device(device)?.attribute(attribute)?));
}

// Memory.
export! {
    cuMemGetInfo_v2 | hipMemGetInfo(free: Out<usize>, total: Out<usize>)
        => call(|driver| {
            let memory = driver.memory_left()?;
            free.put(memory.0 as usize).and(total.put(memory.1 as usize))
        });
    cuMemAlloc_v2 | hipMalloc(address: Out<u64>, size: usize)
        => call(|driver| address.fill(|| driver.allocate(size)));
    cuMemFree_v2 | hipFree(address: u64)
        => release(|driver| driver.free(address));
    cuMemFreeHost | hipHostFree(address: usize)
        => release(|driver| driver.free_pinned(address));
    cuMemsetD8Async | hipMemsetD8Async(address: u64, value: u8, length: usize, stream: usize)
        => call(|driver| driver.fill(address, value, length, stream));
    cuMemcpyHtoDAsync_v2 | hipMemcpyHtoDAsync(to: u64, from: usize, length: usize, stream: usize)
        // SAFETY: the caller passes that many readable bytes.
        => call(|driver| unsafe { driver.upload(to, from, length, stream) });
    cuMemcpyDtoHAsync_v2 | hipMemcpyDtoHAsync(to: usize, from: u64, length: usize, stream: usize)
        // SAFETY: the caller passes that many writable bytes.
        => call(|driver| unsafe { driver.download(to, from, length, stream) });
    cuMemcpyDtoDAsync_v2 | hipMemcpyDtoDAsync(to: u64, from: u64, length: usize, stream: usize)
        => call(|driver| driver.copy_within(to, from, length, stream));
}

// Streams and events.
export! {
    cuStreamCreate | hipStreamCreateWithFlags(stream: Out<usize>, flags: u32)
        => call(|driver| stream.fill(|| driver.create_stream(flags)));
    cuStreamDestroy_v2 | hipStreamDestroy(stream: usize)
        => release(|driver| driver.destroy(stream, "stream"));
    cuStreamSynchronize | hipStreamSynchronize(stream: usize)
        => call(|driver| driver.synchronize_stream(stream));
    cuEventCreate | hipEventCreateWithFlags(event: Out<usize>, flags: u32)
        => call(|driver| event.fill(|| driver.create_event(flags)));
    cuEventRecord | hipEventRecord(event: usize, stream: usize)
        => call(|driver| driver.record_event(event, stream));
    cuEventSynchronize | hipEventSynchronize(event: usize)
        => call(|driver| driver.synchronize_event(event));
    cuEventDestroy_v2 | hipEventDestroy(event: usize)
        => release(|driver| driver.destroy(event, "event"));
}

// Modules and launches.
export! {
    cuModuleLoadData | hipModuleLoadData(module: Out<usize>, image: In<c_char>)
        => call(|driver| module.fill(|| driver.load_module(Image::parse(&image.text()?)?)));
    cuModuleUnload | hipModuleUnload(module: usize)
        => release(|driver| driver.destroy(module, "module"));
    cuModuleGetFunction | hipModuleGetFunction(function: Out<usize>, module: usize, name: In<c_char>)
        => call(|driver| function.fill(|| driver.function(module, &name.text()?)));
    cuLaunchKernel | hipModuleLaunchKernel(
        function: usize,
        grid_x: u32, grid_y: u32, grid_z: u32,
        block_x: u32, block_y: u32, block_z: u32,
        dynamic_shared: u32,
        stream: usize,
        arguments: *const *const u8,
        extra: *const usize,
    ) => call(|driver| {
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], dynamic_shared };
        // SAFETY: the caller passes the kernel's arguments in one of the two documented forms.
        unsafe { driver.launch(function, shape, stream, arguments, extra) }
    });
}
