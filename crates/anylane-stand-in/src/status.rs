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

/// Each status with its CUDA name, and its HIP name if HIP has it.
const NAMES: [(i32, &CStr, Option<&CStr>); 29] = [
    (0, c"CUDA_SUCCESS", Some(c"hipSuccess")),
    (1, c"CUDA_ERROR_INVALID_VALUE", Some(c"hipErrorInvalidValue")),
    (2, c"CUDA_ERROR_OUT_OF_MEMORY", Some(c"hipErrorOutOfMemory")),
    (3, c"CUDA_ERROR_NOT_INITIALIZED", Some(c"hipErrorNotInitialized")),
    (4, c"CUDA_ERROR_DEINITIALIZED", Some(c"hipErrorDeinitialized")),
    (34, c"CUDA_ERROR_STUB_LIBRARY", None),
    (46, c"CUDA_ERROR_DEVICE_UNAVAILABLE", None),
    (100, c"CUDA_ERROR_NO_DEVICE", Some(c"hipErrorNoDevice")),
    (101, c"CUDA_ERROR_INVALID_DEVICE", Some(c"hipErrorInvalidDevice")),
    (200, c"CUDA_ERROR_INVALID_IMAGE", Some(c"hipErrorInvalidImage")),
    (201, c"CUDA_ERROR_INVALID_CONTEXT", Some(c"hipErrorInvalidContext")),
    (209, c"CUDA_ERROR_NO_BINARY_FOR_GPU", Some(c"hipErrorNoBinaryForGpu")),
    (214, c"CUDA_ERROR_ECC_UNCORRECTABLE", Some(c"hipErrorECCNotCorrectable")),
    (218, c"CUDA_ERROR_INVALID_PTX", Some(c"hipErrorInvalidKernelFile")),
    (221, c"CUDA_ERROR_JIT_COMPILER_NOT_FOUND", None),
    (222, c"CUDA_ERROR_UNSUPPORTED_PTX_VERSION", None),
    (400, c"CUDA_ERROR_INVALID_HANDLE", Some(c"hipErrorInvalidHandle")),
    (500, c"CUDA_ERROR_NOT_FOUND", Some(c"hipErrorNotFound")),
    (600, c"CUDA_ERROR_NOT_READY", Some(c"hipErrorNotReady")),
    (700, c"CUDA_ERROR_ILLEGAL_ADDRESS", Some(c"hipErrorIllegalAddress")),
    (701, c"CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", Some(c"hipErrorLaunchOutOfResources")),
    (702, c"CUDA_ERROR_LAUNCH_TIMEOUT", Some(c"hipErrorLaunchTimeOut")),
    (709, c"CUDA_ERROR_CONTEXT_IS_DESTROYED", Some(c"hipErrorContextIsDestroyed")),
    (716, c"CUDA_ERROR_MISALIGNED_ADDRESS", None),
    (717, c"CUDA_ERROR_INVALID_ADDRESS_SPACE", None),
    (719, c"CUDA_ERROR_LAUNCH_FAILED", Some(c"hipErrorLaunchFailure")),
    (801, c"CUDA_ERROR_NOT_SUPPORTED", Some(c"hipErrorNotSupported")),
    (803, c"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", None),
    (999, c"CUDA_ERROR_UNKNOWN", Some(c"hipErrorUnknown")),
];

pub fn cuda_name(status: i32) -> Option<&'static CStr> {
    Some(NAMES.iter().find(|row| row.0 == status)?.1)
}

pub fn hip_name(status: i32) -> Option<&'static CStr> {
    NAMES.iter().find(|row| row.0 == status)?.2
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
