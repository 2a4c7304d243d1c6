//! Gives work the stack that it needs, whatever thread asks for it.
#![allow(unsafe_code)]

use std::sync::{Mutex, PoisonError};

/// Twice what the deepest of the operations' own code has been seen to take, on G2 in eight lanes. Unoptimised, an NTT
/// takes 1.1 MiB with AVX2; the bound then stays below the 2 MiB of Rust's threads, so that work keeps its rayon pool.
const FOR_OPERATIONS: usize = if cfg!(debug_assertions) { 1792 << 10 } else { 512 << 10 };
/// For formulas on one point, which take 84 KiB on BLS12-381's G2 when they are not optimised.
pub const FOR_A_POINT: usize = if cfg!(debug_assertions) { 256 << 10 } else { 32 << 10 };
/// For drivers and their compilers, which are known to run on the 2 MiB of Rust's threads.
pub const FOR_DRIVERS: usize = 1536 << 10;

/// What the library's own threads have: as much as a program's first thread on most systems.
pub const OF_A_THREAD: usize = 8 << 20;

/// The lowest address of this thread's stack, if the system tells.
fn find_end() -> Option<usize> {
    #[cfg(all(any(target_os = "linux", target_os = "android"), not(miri)))]
    // SAFETY: the attributes are read only once they are filled, and the other pointers are to locals.
    return unsafe {
        let (mut attributes, mut end, mut size) = (std::mem::zeroed(), std::ptr::null_mut(), 0);
        (libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0).then(|| {
            libc::pthread_attr_getstack(&attributes, &mut end, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
            end.addr()
        })
    };
    #[cfg(target_vendor = "apple")]
    // SAFETY: the thread is this one. The address that the system gives is the highest.
    return Some(unsafe {
        libc::pthread_get_stackaddr_np(libc::pthread_self()).addr()
            - libc::pthread_get_stacksize_np(libc::pthread_self())
    });
    #[cfg(windows)]
    {
        #[link(name = "kernel32")]
        unsafe extern "system" {
            fn GetCurrentThreadStackLimits(low: *mut usize, high: *mut usize);
        }
        let (mut low, mut high) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { GetCurrentThreadStackLimits(&mut low, &mut high) };
        return Some(low);
    }
    #[allow(unreachable_code)]
    None
}

fn has_room(bytes: usize) -> bool {
    thread_local!(static END: Option<usize> = find_end());
    let here = 0u8;
    END.with(|end| end.is_none_or(|end| (&raw const here).addr().wrapping_sub(end) >= bytes))
}

/// Runs `work` here if that many bytes of stack are left, and otherwise on a thread of its own.
#[inline]
pub fn with_room<R: Send>(bytes: usize, work: impl FnOnce() -> R + Send) -> R {
    through_pointer(work, |work| run(bytes, work))
}

/// [`with_room`] for an operation's own code.
#[inline]
pub fn for_operation<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    with_room(FOR_OPERATIONS, work)
}

/// Gives `work` to `runner`, which calls it once. So its frame stays apart, and what runs it is not compiled for each type.
#[inline]
pub fn through_pointer<R: Send>(work: impl FnOnce() -> R + Send, runner: impl FnOnce(&mut (dyn FnMut() + Send))) -> R {
    let (mut work, mut result) = (Some(work), None);
    runner(&mut || result = work.take().map(|work| work()));
    result.expect("the work has run")
}

#[inline(never)]
fn run(bytes: usize, work: &mut (dyn FnMut() + Send)) {
    if has_room(bytes) {
        return work();
    }
    let work = Mutex::new(work);
    let once = || work.lock().unwrap_or_else(PoisonError::into_inner)();
    std::thread::scope(|scope| match std::thread::Builder::new().stack_size(OF_A_THREAD).spawn_scoped(scope, once) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        // The stack may well be enough.
        Err(_) => once(),
    });
}
