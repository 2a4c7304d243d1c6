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

/// Receives one line of a list.
pub(crate) type Visitor = extern "C" fn(&mut Vec<String>, *const c_char);

/// The functions behind [`Control`]. A visitor hands its vector back untouched, so each copy keeps to its own heap.
#[repr(C)]
pub(crate) struct Table {
    pub calls: extern "C" fn(Visitor, &mut Vec<String>),
    pub misuses: extern "C" fn(Visitor, &mut Vec<String>),
    pub reset_calls: extern "C" fn(),
    pub cancel_failures: extern "C" fn(),
    pub fail_call: extern "C" fn(usize, i32),
    pub fail_named: unsafe extern "C" fn(*const c_char, i32),
    pub fault_kernel: extern "C" fn(),
    pub live: extern "C" fn() -> Live,
    pub unwiped: extern "C" fn() -> usize,
    pub set_memory: extern "C" fn(u64),
    pub math_mode: extern "C" fn() -> i32,
    pub current_context: extern "C" fn() -> usize,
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
    table: &'static Table,
}

fn lines(list: extern "C" fn(Visitor, &mut Vec<String>)) -> Vec<String> {
    extern "C" fn push(lines: &mut Vec<String>, line: *const c_char) {
        // SAFETY: the stand-in passes a C string that lives for this call.
        lines.push(unsafe { CStr::from_ptr(line) }.to_string_lossy().into());
    }
    let mut lines = Vec::new();
    list(push, &mut lines);
    lines
}

impl Control {
    /// Opens `libcuda.so.1` or `libamdhip64.so` for good, if either is the stand-in.
    pub fn connect() -> Option<Control> {
        ["libcuda.so.1", "libamdhip64.so"].into_iter().find_map(|name| {
            // SAFETY: the library is the stand-in or a vendor's, and either is sound to load.
            let library = unsafe { Library::new(name) }.ok()?;
            // SAFETY: only the stand-in has this symbol, with this type. The table lives as long as the library, which
            // is never closed.
            let table = unsafe { library.get::<extern "C" fn() -> &'static Table>("anylane_stand_in_control") }.ok()?();
            std::mem::forget(library);
            Some(Control { table })
        })
    }

    /// The names of the first 65,536 calls since the last reset. Calls that only name a status are left out.
    pub fn calls(&self) -> Vec<String> {
        lines(self.table.calls)
    }

    /// Forgets the calls so far. An injected failure that has not happened yet stays.
    pub fn reset_calls(&self) {
        (self.table.reset_calls)();
    }

    /// Withdraws the injected failures and faults that have not happened yet.
    pub fn cancel_failures(&self) {
        (self.table.cancel_failures)();
    }

    /// Makes one call return `status`, where index 0 is the next call.
    ///
    /// The call has no effect, unless it releases, frees, destroys, unloads or pops.
    pub fn fail_call(&self, index: usize, status: i32) {
        (self.table.fail_call)(index, status);
    }

    /// As [`Control::fail_call`], for the next call of this exported name, such as `cuMemAlloc_v2`.
    pub fn fail_named(&self, name: &str, status: i32) {
        let name = CString::new(name).expect("a function's name has no NUL");
        // SAFETY: the name is a C string that outlives the call.
        unsafe { (self.table.fail_named)(name.as_ptr(), status) };
    }

    /// Makes the next kernel or matrix product that runs fault with `CUDA_ERROR_ILLEGAL_ADDRESS`.
    pub fn fault_kernel(&self) {
        (self.table.fault_kernel)();
    }

    /// What is alive now.
    pub fn live(&self) -> Live {
        (self.table.live)()
    }

    /// The blocks of device or pinned memory that were freed with more than zeros in them, where no kernel had faulted.
    pub fn unwiped(&self) -> usize {
        (self.table.unwiped)()
    }

    /// The first 1,024 misuses in this process. Injected failures and running out of memory are none.
    pub fn misuses(&self) -> Vec<String> {
        lines(self.table.misuses)
    }

    /// Sets the total memory of every device.
    pub fn set_memory(&self, bytes: u64) {
        (self.table.set_memory)(bytes);
    }

    /// The cuBLAS math mode at the latest matrix product.
    pub fn math_mode(&self) -> Option<i32> {
        Some((self.table.math_mode)()).filter(|mode| *mode >= 0)
    }

    /// This thread's current CUDA context or, if it has none, its HIP device. Either is 0 at first.
    pub fn current_context(&self) -> usize {
        (self.table.current_context)()
    }
}
