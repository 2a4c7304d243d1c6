//! The functions of the CUDA driver.

use std::ffi::{CStr, c_char};

use super::{In, JitLog, Out};
use crate::driver::{Image, Shape, call, release};
use crate::status::{INVALID_VALUE, NOT_SUPPORTED, describe, ensure};

/// `CU_JIT_INPUT_PTX`.
const PTX_INPUT: i32 = 1;

fn put_description(out: Out<*const c_char>, text: Option<&'static CStr>) -> i32 {
    let written = out.put(text.map_or(std::ptr::null(), CStr::as_ptr));
    if written.is_ok() && text.is_some() { 0 } else { INVALID_VALUE }
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(status: i32, name: Out<*const c_char>) -> i32 {
    put_description(name, describe(status).map(|description| description.1))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(status: i32, text: Out<*const c_char>) -> i32 {
    put_description(text, describe(status).map(|description| description.2))
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> i32 {
    call("cuInit", |driver| driver.initialize(flags))
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<i32>) -> i32 {
    call("cuDriverGetVersion", |driver| version.put(driver.version))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<i32>) -> i32 {
    call("cuDeviceGetCount", |driver| count.put(driver.devices()?.len() as i32))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<i32>, ordinal: i32) -> i32 {
    call("cuDeviceGet", |driver| driver.device(ordinal).and_then(|_| device.put(ordinal)))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetName(name: Out<u8>, capacity: i32, device: i32) -> i32 {
    call("cuDeviceGetName", |driver| name.put_text(&driver.device(device)?.name, capacity))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(total: Out<usize>, device: i32) -> i32 {
    call("cuDeviceTotalMem_v2", |driver| total.put(driver.device(device)?.memory as usize))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<i32>, attribute: i32, device: i32) -> i32 {
    call("cuDeviceGetAttribute", |driver| value.put(driver.device(device)?.attribute(attribute)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<usize>, device: i32) -> i32 {
    call("cuDevicePrimaryCtxRetain", |driver| context.fill(|| driver.retain(device)))
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> i32 {
    release("cuDevicePrimaryCtxRelease_v2", |driver| driver.release_context(device))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: usize) -> i32 {
    call("cuCtxPushCurrent_v2", |driver| driver.push(context))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: Out<usize>) -> i32 {
    release("cuCtxPopCurrent_v2", |driver| {
        let popped = driver.pop()?;
        if context.0.is_null() { Ok(()) } else { context.put(popped) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<usize>) -> i32 {
    call("cuCtxGetCurrent", |driver| context.put(driver.current_handle()?))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: usize) -> i32 {
    call("cuCtxSetCurrent", |driver| driver.set_current(context))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) -> i32 {
    call("cuMemGetInfo_v2", |driver| {
        let memory = driver.memory_left()?;
        free.put(memory.0 as usize).and(total.put(memory.1 as usize))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: Out<u64>, size: usize) -> i32 {
    call("cuMemAlloc_v2", |driver| address.fill(|| driver.allocate(size)))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> i32 {
    release("cuMemFree_v2", |driver| driver.free(address))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocHost_v2(address: Out<usize>, size: usize) -> i32 {
    call("cuMemAllocHost_v2", |driver| address.fill(|| driver.allocate_pinned(size)))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: usize) -> i32 {
    release("cuMemFreeHost", |driver| driver.free_pinned(address))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(address: u64, value: u8, length: usize, stream: usize) -> i32 {
    call("cuMemsetD8Async", |driver| driver.fill(address, value, length, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyHtoDAsync_v2(to: u64, from: usize, length: usize, stream: usize) -> i32 {
    call("cuMemcpyHtoDAsync_v2", |driver| {
        // SAFETY: the caller passes that many readable bytes.
        unsafe { driver.upload(to, from, length, stream) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoHAsync_v2(to: usize, from: u64, length: usize, stream: usize) -> i32 {
    call("cuMemcpyDtoHAsync_v2", |driver| {
        // SAFETY: the caller passes that many writable bytes.
        unsafe { driver.download(to, from, length, stream) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, length: usize, stream: usize) -> i32 {
    call("cuMemcpyDtoDAsync_v2", |driver| driver.copy_within(to, from, length, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<usize>, flags: u32) -> i32 {
    call("cuStreamCreate", |driver| stream.fill(|| driver.create_stream(flags)))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: usize) -> i32 {
    release("cuStreamDestroy_v2", |driver| driver.destroy(stream, "stream"))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: usize) -> i32 {
    call("cuStreamSynchronize", |driver| driver.synchronize_stream(stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<usize>, flags: u32) -> i32 {
    call("cuEventCreate", |driver| event.fill(|| driver.create_event(flags)))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: usize, stream: usize) -> i32 {
    call("cuEventRecord", |driver| driver.record_event(event, stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: usize) -> i32 {
    call("cuEventSynchronize", |driver| driver.synchronize_event(event))
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: usize) -> i32 {
    release("cuEventDestroy_v2", |driver| driver.destroy(event, "event"))
}

#[unsafe(no_mangle)]
extern "C" fn cuLinkCreate_v2(count: u32, options: In<i32>, values: In<usize>, link: Out<usize>) -> i32 {
    call("cuLinkCreate_v2", |driver| link.fill(|| driver.create_link(JitLog::parse(count, options, values)?)))
}

#[unsafe(no_mangle)]
extern "C" fn cuLinkAddData_v2(
    link: usize,
    kind: i32,
    data: In<u8>,
    size: usize,
    _name: In<c_char>,
    count: u32,
    options: In<i32>,
    values: In<usize>,
) -> i32 {
    call("cuLinkAddData_v2", |driver| {
        ensure(kind == PTX_INPUT, "the stand-in links only PTX")?;
        let data = data.all(size)?;
        let text = CStr::from_bytes_until_nul(&data);
        ensure(text.is_ok(), "PTX must end with a NUL, which its size counts")?;
        driver.add_to_link(
            link,
            text.unwrap_or_default().to_string_lossy().into(),
            JitLog::parse(count, options, values)?,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuLinkComplete(link: usize, image: Out<*const u8>, size: Out<usize>) -> i32 {
    call("cuLinkComplete", |driver| {
        let bytes = driver.complete_link(link)?;
        image.put(bytes.as_ptr())?;
        if size.0.is_null() { Ok(()) } else { size.put(bytes.len()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuLinkDestroy(link: usize) -> i32 {
    release("cuLinkDestroy", |driver| driver.destroy(link, "link"))
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleLoadData(module: Out<usize>, image: In<c_char>) -> i32 {
    call("cuModuleLoadData", |driver| module.fill(|| driver.load_module(Image::parse(&image.text()?)?)))
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleLoadDataEx(
    module: Out<usize>,
    image: In<c_char>,
    count: u32,
    options: In<i32>,
    values: In<usize>,
) -> i32 {
    call("cuModuleLoadDataEx", |driver| {
        let log = JitLog::parse(count, options, values)?;
        module.fill(|| log.note(driver.load_module(Image::parse(&image.text()?)?)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: usize) -> i32 {
    release("cuModuleUnload", |driver| driver.destroy(module, "module"))
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleGetFunction(function: Out<usize>, module: usize, name: In<c_char>) -> i32 {
    call("cuModuleGetFunction", |driver| function.fill(|| driver.function(module, &name.text()?)))
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncGetAttribute(value: Out<i32>, attribute: i32, function: usize) -> i32 {
    call("cuFuncGetAttribute", |driver| value.put(driver.function_attribute(function, attribute)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuLaunchKernel(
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
    call("cuLaunchKernel", |driver| {
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], dynamic_shared };
        // SAFETY: the caller passes the kernel's arguments in one of the two documented forms.
        unsafe { driver.launch(function, shape, stream, arguments, extra) }
    })
}

/// NVRTC asks any driver that it finds for its private tables, and does without them if it is refused.
#[unsafe(no_mangle)]
extern "C" fn cuGetExportTable(table: Out<usize>, _identifier: In<u8>) -> i32 {
    table.put(0).map_or(INVALID_VALUE, |()| NOT_SUPPORTED)
}
