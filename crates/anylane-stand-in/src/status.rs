//! The statuses of the CUDA driver, to which HIP's and cuBLAS's are mapped, and the failure that carries one.

use std::ffi::CStr;

pub const INVALID_VALUE: i32 = 1;
pub const OUT_OF_MEMORY: i32 = 2;
pub const NOT_INITIALIZED: i32 = 3;
pub const NO_DEVICE: i32 = 100;
pub const INVALID_DEVICE: i32 = 101;
pub const INVALID_IMAGE: i32 = 200;
pub const INVALID_CONTEXT: i32 = 201;
pub const NO_BINARY_FOR_GPU: i32 = 209;
pub const INVALID_PTX: i32 = 218;
pub const UNSUPPORTED_PTX_VERSION: i32 = 222;
pub const INVALID_HANDLE: i32 = 400;
pub const NOT_FOUND: i32 = 500;
pub const ILLEGAL_ADDRESS: i32 = 700;
pub const CONTEXT_IS_DESTROYED: i32 = 709;
pub const MISALIGNED_ADDRESS: i32 = 716;
pub const INVALID_ADDRESS_SPACE: i32 = 717;
pub const LAUNCH_FAILED: i32 = 719;
pub const NOT_SUPPORTED: i32 = 801;

/// A status with its CUDA name, its description, and its HIP name if HIP has it.
pub type Description = (i32, &'static CStr, &'static CStr, Option<&'static CStr>);

#[rustfmt::skip]
const DESCRIPTIONS: [Description; 29] = [
    (0, c"CUDA_SUCCESS", c"no error", Some(c"hipSuccess")),
    (1, c"CUDA_ERROR_INVALID_VALUE", c"invalid argument", Some(c"hipErrorInvalidValue")),
    (2, c"CUDA_ERROR_OUT_OF_MEMORY", c"out of memory", Some(c"hipErrorOutOfMemory")),
    (3, c"CUDA_ERROR_NOT_INITIALIZED", c"initialization error", Some(c"hipErrorNotInitialized")),
    (4, c"CUDA_ERROR_DEINITIALIZED", c"driver shutting down", Some(c"hipErrorDeinitialized")),
    (34, c"CUDA_ERROR_STUB_LIBRARY", c"the driver is a stub library", None),
    (46, c"CUDA_ERROR_DEVICE_UNAVAILABLE", c"the device is busy or unavailable", None),
    (100, c"CUDA_ERROR_NO_DEVICE", c"no CUDA-capable device is detected", Some(c"hipErrorNoDevice")),
    (101, c"CUDA_ERROR_INVALID_DEVICE", c"invalid device ordinal", Some(c"hipErrorInvalidDevice")),
    (200, c"CUDA_ERROR_INVALID_IMAGE", c"device kernel image is invalid", Some(c"hipErrorInvalidImage")),
    (201, c"CUDA_ERROR_INVALID_CONTEXT", c"invalid device context", Some(c"hipErrorInvalidContext")),
    (209, c"CUDA_ERROR_NO_BINARY_FOR_GPU", c"no kernel image for the device", Some(c"hipErrorNoBinaryForGpu")),
    (214, c"CUDA_ERROR_ECC_UNCORRECTABLE", c"uncorrectable ECC error", Some(c"hipErrorECCNotCorrectable")),
    (218, c"CUDA_ERROR_INVALID_PTX", c"a PTX JIT compilation failed", Some(c"hipErrorInvalidKernelFile")),
    (221, c"CUDA_ERROR_JIT_COMPILER_NOT_FOUND", c"PTX JIT compiler library not found", None),
    (222, c"CUDA_ERROR_UNSUPPORTED_PTX_VERSION", c"the PTX comes from an unsupported toolchain", None),
    (400, c"CUDA_ERROR_INVALID_HANDLE", c"invalid resource handle", Some(c"hipErrorInvalidHandle")),
    (500, c"CUDA_ERROR_NOT_FOUND", c"named symbol not found", Some(c"hipErrorNotFound")),
    (600, c"CUDA_ERROR_NOT_READY", c"device not ready", Some(c"hipErrorNotReady")),
    (700, c"CUDA_ERROR_ILLEGAL_ADDRESS", c"an illegal memory access was encountered", Some(c"hipErrorIllegalAddress")),
    (701, c"CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", c"too many resources", Some(c"hipErrorLaunchOutOfResources")),
    (702, c"CUDA_ERROR_LAUNCH_TIMEOUT", c"the launch timed out", Some(c"hipErrorLaunchTimeOut")),
    (709, c"CUDA_ERROR_CONTEXT_IS_DESTROYED", c"context is destroyed", Some(c"hipErrorContextIsDestroyed")),
    (716, c"CUDA_ERROR_MISALIGNED_ADDRESS", c"misaligned address", None),
    (717, c"CUDA_ERROR_INVALID_ADDRESS_SPACE", c"operation not supported on this address space", None),
    (719, c"CUDA_ERROR_LAUNCH_FAILED", c"unspecified launch failure", Some(c"hipErrorLaunchFailure")),
    (801, c"CUDA_ERROR_NOT_SUPPORTED", c"operation not supported", Some(c"hipErrorNotSupported")),
    (803, c"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", c"the display and CUDA drivers do not match", None),
    (999, c"CUDA_ERROR_UNKNOWN", c"unknown error", Some(c"hipErrorUnknown")),
];

pub fn describe(status: i32) -> Option<Description> {
    DESCRIPTIONS.into_iter().find(|description| description.0 == status)
}

#[derive(Debug)]
pub struct Fault {
    pub status: i32,
    pub cause: Box<str>,
    /// The caller broke a rule.
    pub misuse: bool,
}

pub type Outcome<T = ()> = Result<T, Fault>;

impl Fault {
    #[cold]
    pub fn new(status: i32, cause: impl Into<Box<str>>) -> Self {
        Self { status, cause: cause.into(), misuse: true }
    }

    /// A failure that a correct program can meet.
    pub fn blameless(status: i32, cause: impl Into<Box<str>>) -> Self {
        Self { misuse: false, ..Self::new(status, cause) }
    }

    #[cold]
    pub fn within(self, place: &str) -> Self {
        Self { cause: format!("{place}: {}", self.cause).into(), ..self }
    }
}

/// Refuses an argument unless `holds`.
pub fn ensure(holds: bool, cause: &str) -> Outcome {
    if holds { Ok(()) } else { Err(Fault::new(INVALID_VALUE, cause)) }
}
