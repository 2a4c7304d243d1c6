//! OpenCL's counted objects, and its statuses as errors.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::fmt::Display;

use anylane_core::{Error, ErrorExt, Result};
use opencl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES, error_text};

/// The failure of `what`: a call's name, or a command's description.
pub(super) fn error(what: impl Display, status: i32) -> Error {
    let run_out = matches!(status, CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_RESOURCES | CL_OUT_OF_HOST_MEMORY);
    Error::driver("opencl", run_out, status, format_args!("{} from {what}", error_text(status)))
}

/// Turns the status of `call` into an error.
pub(super) fn from(call: &'static str) -> impl Fn(i32) -> Error {
    move |status| error(call, status)
}

type Release = unsafe fn(*mut c_void) -> Result<(), i32>;

/// One reference to an object. `opencl3`'s own types panic when a release fails, as it may on a lost device.
pub(super) struct Object {
    raw: *mut c_void,
    release: Release,
}

// SAFETY: every call of OpenCL 1.2 is thread-safe but `clSetKernelArg`, for which each kernel has a lock.
unsafe impl Send for Object {}
// SAFETY: as for `Send`.
unsafe impl Sync for Object {}

impl Object {
    /// Takes over what `call` has just created.
    ///
    /// # Safety
    /// `release` is the function for objects of that kind, and nothing else releases this one.
    pub unsafe fn new(call: &'static str, created: Result<*mut c_void, i32>, release: Release) -> Result<Self> {
        created.map(|raw| Self { raw, release }).map_err(from(call))
    }

    pub fn raw(&self) -> *mut c_void {
        self.raw
    }
}

/// The driver keeps an object until the commands that use it have finished.
impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: the reference is ours, and this is its last use.
        if let Err(status) = unsafe { (self.release)(self.raw) } {
            log::debug!("{}", error("releasing an object", status));
        }
    }
}
