//! Lets a test steer and inspect the copy of the stand-in that the loader gave to the code under test.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};

use libloading::Library;

/// What has been created and not yet released.
///
/// An object that was still alive at its context's last release is destroyed, but stays counted as a leak.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Live {
    /// Retains of primary contexts, less releases.
    pub contexts: usize,
    /// Allocations of device memory.
    pub allocations: usize,
    /// The sum of their sizes.
    pub allocated_bytes: u64,
    /// Blocks of pinned host memory.
    pub pinned_blocks: usize,
    /// Streams.
    pub streams: usize,
    /// Events.
    pub events: usize,
    /// Modules.
    pub modules: usize,
    /// Invocations of the linker.
    pub links: usize,
    /// cuBLAS handles.
    pub blas_handles: usize,
    /// hiprtc programs.
    pub programs: usize,
}

/// Receives one line of a list. It gets its vector back untouched, so each copy of the crate keeps to its own heap.
pub(crate) type Visitor = extern "C" fn(&mut Vec<String>, *const c_char);

/// What [`Control`] asks of the shared object.
#[repr(C)]
pub(crate) enum Request<'a> {
    State,
    Calls(Visitor, &'a mut Vec<String>),
    Misuses(Visitor, &'a mut Vec<String>),
    ResetCalls,
    FailCall { index: usize, status: i32 },
    FailNamed { name: *const c_char, status: i32 },
    FaultKernel,
    SetMemory(u64),
}

/// The answer to every request.
#[repr(C)]
pub(crate) struct State {
    pub live: Live,
    pub unwiped: usize,
    /// -1 before the first matrix product.
    pub math_mode: i32,
    pub current_context: usize,
}

/// A connection to the loaded stand-in, whose state belongs to the whole process.
///
/// ```
/// if let Some(control) = anylane_stand_in::Control::connect() {
///     control.fail_named("cuMemAlloc_v2", 2);
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Control {
    send: extern "C" fn(Request<'_>) -> State,
}

extern "C" fn push_line(lines: &mut Vec<String>, line: *const c_char) {
    // SAFETY: the stand-in passes a C string that lives for this call.
    lines.push(unsafe { CStr::from_ptr(line) }.to_string_lossy().into());
}

impl Control {
    /// Opens `libcuda.so.1` or `libamdhip64.so` for good, if either is the stand-in.
    pub fn connect() -> Option<Control> {
        ["libcuda.so.1", "libamdhip64.so"].into_iter().find_map(|name| {
            // SAFETY: the library is the stand-in or a vendor's, and either is sound to load.
            let library = unsafe { Library::new(name) }.ok()?;
            // SAFETY: only the stand-in has this symbol, with this type, and the library is never closed.
            let send = *unsafe { library.get("anylane_stand_in_control") }.ok()?;
            std::mem::forget(library);
            Some(Control { send })
        })
    }

    /// The names of the first 65,536 calls since the last reset. Calls that only name a status are left out.
    pub fn calls(&self) -> Vec<String> {
        let mut lines = Vec::new();
        (self.send)(Request::Calls(push_line, &mut lines));
        lines
    }

    /// Forgets the calls so far. An injected failure that has not happened yet stays.
    pub fn reset_calls(&self) {
        (self.send)(Request::ResetCalls);
    }

    /// Makes one call return `status`, where index 0 is the next call.
    ///
    /// The call has no effect, unless it releases, frees, destroys, unloads or pops.
    pub fn fail_call(&self, index: usize, status: i32) {
        (self.send)(Request::FailCall { index, status });
    }

    /// As [`Control::fail_call`], for the next call of this exported name, such as `cuMemAlloc_v2`.
    pub fn fail_named(&self, name: &str, status: i32) {
        let name = CString::new(name).expect("a function's name has no NUL");
        (self.send)(Request::FailNamed { name: name.as_ptr(), status });
    }

    /// Makes the next kernel or matrix product that runs fault with `CUDA_ERROR_ILLEGAL_ADDRESS`.
    pub fn fault_kernel(&self) {
        (self.send)(Request::FaultKernel);
    }

    /// What is alive now.
    pub fn live(&self) -> Live {
        (self.send)(Request::State).live
    }

    /// The blocks of device or pinned memory that were freed with more than zeros in them, where no kernel had faulted.
    pub fn unwiped(&self) -> usize {
        (self.send)(Request::State).unwiped
    }

    /// The first 1,024 misuses in this process. Injected failures and running out of memory are none.
    pub fn misuses(&self) -> Vec<String> {
        let mut lines = Vec::new();
        (self.send)(Request::Misuses(push_line, &mut lines));
        lines
    }

    /// Sets the total memory of every device.
    pub fn set_memory(&self, bytes: u64) {
        (self.send)(Request::SetMemory(bytes));
    }

    /// The cuBLAS math mode at the latest matrix product.
    pub fn math_mode(&self) -> Option<i32> {
        Some((self.send)(Request::State).math_mode).filter(|mode| *mode >= 0)
    }

    /// This thread's current CUDA context or, if it has none, its HIP device. Either is 0 at first.
    pub fn current_context(&self) -> usize {
        (self.send)(Request::State).current_context
    }
}
