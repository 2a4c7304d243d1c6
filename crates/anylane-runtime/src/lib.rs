//! Devices, sessions, buffers, and the kernels that run on them.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

mod arguments;
mod backend;
mod buffer;
#[cfg(feature = "cache")]
mod cache;
mod context;
mod definition;
mod device;
mod embedded;
mod fallback;
mod function;
mod kernel;
mod launch;
#[cfg(any(feature = "cuda", feature = "rocm"))]
mod library;
#[cfg(feature = "cuda")]
mod loan;
mod operation;
mod options;
mod placement;
mod recycle;
mod session;
mod stats;
mod untyped;

pub use arguments::{Arguments, Grid, OnDevice, OnHost, Sink, Source};
pub use backend::Backend;
pub use buffer::Buffer;
pub use definition::Target;
pub use device::{Device, ThreadGuard};
pub use embedded::{Call, Embeddable, Program};
pub use function::Function;
pub use kernel::Kernel;
pub use options::{Blas, SessionBuilder};
pub use session::Session;
pub use stats::{Executor, Stats};

/// What the crates of operations, and tests, need beyond the public API.
pub mod internal {
    #[cfg(feature = "onnx")]
    pub use crate::backend::onnx::{ort_error, ort_session};
    pub use crate::backend::{Limits, Mishap, Restrictions, cpu::Cores, faulty::FaultPlan};
    pub use crate::buffer::{Part, host_slice, host_slice_mut, part, part_mut};
    pub use crate::context::{Context, context};
    pub use crate::device::is_same_card;
    pub use crate::embedded::{Embedded, bundle, entry};
    #[cfg(any(feature = "cuda", feature = "rocm"))]
    pub use crate::library::{Call, Library};
    pub use crate::operation::{kernels, values, watch};
    pub use crate::options::{PREFERENCE, automatic_gpus, restricted};
    pub use crate::placement::Cryptography;
    pub use crate::untyped::{Bytes, UntypedKernel};
    #[cfg(feature = "cuda")]
    pub use crate::{
        c_functions,
        loan::{CudaStream, cuda_address},
    };
}
