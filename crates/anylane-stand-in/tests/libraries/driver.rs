//! Checks contexts, streams, the linker and the injection of failures.

use anylane_stand_in::Live;

use crate::harness::*;

#[test]
fn without_devices_nothing_starts() {
    let Some(_) = isolated(&[("STAND_IN_DEVICES", "")]) else { return };
    assert_eq!([status!(cuInit(0)), status!(hipInit(0)), status!(cuCtxSetCurrent(NULL))], [100, 100, 3]);
}

#[test]
fn handles_belong_to_the_current_context() {
    let Some(control) = isolated(&[]) else { return };
    ok!(cuInit(0));
    assert_eq!(status!(cuStreamSynchronize(NULL)), 201);
    let first = Context::open(0);
    let (stream, buffer) = (new!(cuStreamCreate(1)), upload(&[0u8; 16]));
    std::thread::spawn(move || assert_eq!(status!(cuStreamSynchronize(stream)), 201)).join().unwrap();
    let second = Context::open(1);
    assert_eq!([status!(cuStreamSynchronize(stream)), status!(cuMemFree_v2(buffer))], [400, 1]);
    drop(second);
    assert_eq!(status!(cuMemsetD8Async(buffer + 1, 0u8, 16usize, stream)), 1);
    assert_eq!(status!(cuMemcpyDtoDAsync_v2(buffer, buffer + 4, 8usize, stream)), 1);
    ok!(cuStreamDestroy_v2(stream));
    assert_eq!(status!(cuStreamDestroy_v2(stream)), 400);
    drop(first);
    assert_eq!(control.live(), Live { allocations: 1, allocated_bytes: 16, ..Live::default() });
    assert_eq!((control.misuses().len(), control.current_context()), (7, 0));
}

#[test]
fn work_runs_only_at_its_wait() {
    let Some(_) = isolated(&[]) else { return };
    let _context = Context::open(0);
    let (stream, other, event) = (new!(cuStreamCreate(1)), new!(cuStreamCreate(1)), new!(cuEventCreate(2)));
    let (buffer, pinned) = (new!(cuMemAlloc_v2(1usize)), new!(cuMemAllocHost_v2(3usize)));
    assert_ne!(download::<u8>(buffer, 1), Ok(vec![0]));
    // SAFETY: the block has three bytes, is never freed, and is used on this thread alone.
    let host = unsafe { &*(pinned as *const [std::cell::Cell<u8>; 3]) };
    host.iter().for_each(|byte| byte.set(1));
    ok!(cuMemcpyHtoDAsync_v2(buffer, pinned, 1usize, stream));
    ok!(cuMemcpyDtoHAsync_v2(pinned + 1, buffer, 1usize, stream));
    ok!(cuEventRecord(event, stream));
    ok!(cuMemcpyDtoHAsync_v2(pinned + 2, buffer, 1usize, stream));
    host[0].set(2);
    ok!(cuStreamSynchronize(other));
    assert_eq!(host[1].get(), 1);
    ok!(cuEventSynchronize(event));
    assert_eq!([host[1].get(), host[2].get()], [2, 1]);
    ok!(cuStreamSynchronize(stream));
    assert_eq!(host[2].get(), 2);
}

#[test]
fn injected_failures_happen_once() {
    let Some(control) = isolated(&[]) else { return };
    let context = Context::open(0);
    let mut address = 0usize;
    control.reset_calls();
    control.fail_call(1, 999);
    let buffer = new!(cuMemAlloc_v2(8usize));
    assert_eq!(status!(cuMemAlloc_v2(&raw mut address, 8usize)), 999);
    control.set_memory(15);
    assert_eq!(status!(cuMemAlloc_v2(&raw mut address, 8usize)), 2);
    control.fail_named("cuMemFree_v2", 4);
    assert_eq!(status!(cuMemFree_v2(buffer)), 4);
    assert_eq!(control.calls(), ["cuMemAlloc_v2", "cuMemAlloc_v2", "cuMemAlloc_v2", "cuMemFree_v2"]);
    drop(context);
    assert_eq!((control.live(), control.misuses()), (Live::default(), vec![]));
}

#[test]
fn a_fault_sticks_until_the_last_release() {
    let Some(control) = isolated(&[]) else { return };
    let context = Context::open(0);
    let buffer = upload(&[0u64]);
    control.fault_kernel();
    assert_eq!(launch(load(&kernel("", ""), "k").unwrap(), 1, 1, &[buffer]), 0);
    assert_eq!(status!(cuStreamSynchronize(NULL)), 700);
    assert_eq!(run(&kernel("", ""), &[5]), Err(700));
    assert_eq!((status!(cuMemFree_v2(buffer)), control.live().allocations), (700, 0));
    drop(context);
    assert_eq!(run(&kernel("", ""), &[5]), Ok(vec![5]));
}

#[test]
fn a_linked_image_suits_one_architecture() {
    let Some(_) = isolated(&[]) else { return };
    let _context = Context::open(0);
    let (mut log, mut link, mut image, mut size) = ([0u8; 200], 0usize, std::ptr::null::<u8>(), 0usize);
    let (options, mut values) = ([5, 6], [log.as_mut_ptr() as usize, log.len()]);
    ok!(cuLinkCreate_v2(2, options.as_ptr(), values.as_mut_ptr(), &raw mut link));
    let add = |body| {
        let source = text(&kernel("", body).replace("buffer) {", "buffer) .maxntid 64 {"));
        status!(cuLinkAddData_v2(link, 1, source.as_ptr(), source.count_bytes() + 1, NULL, 0, NULL, NULL))
    };
    assert_eq!(add("add.b64 %d0, %d0, 1;"), 218);
    assert!(String::from_utf8_lossy(&log[..values[1]]).contains("add.b64"));
    assert_eq!(add("add.u64 %d0, %d0, 1;"), 0);
    ok!(cuLinkComplete(link, &raw mut image, &raw mut size));
    // SAFETY: the link owns this many bytes until it is destroyed.
    let mut image = unsafe { std::slice::from_raw_parts(image, size) }.to_vec();
    ok!(cuLinkDestroy(link));

    let function = new!(cuModuleGetFunction(new!(cuModuleLoadData(image.as_ptr())), c"k".as_ptr()));
    let (buffer, size) = (upload(&[41u64]), 8usize);
    let extra = [1, &raw const buffer as usize, 2, &raw const size as usize, 0];
    ok!(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra.as_ptr()));
    assert_eq!(download(buffer, 1), Ok(vec![42u64]));
    assert_eq!([launch(function, 1, 65, &[buffer]), launch(function, 0, 1, &[buffer])], [1, 1]);

    let (_other, mut module) = (Context::open(1), 0usize);
    assert_eq!(status!(cuModuleLoadData(&raw mut module, image.as_ptr())), 209);
    image[100] ^= 1;
    assert_eq!(status!(cuModuleLoadData(&raw mut module, image.as_ptr())), 200);
}
