//! The error type, capability sets and SIMD lanes that every Anylane crate shares.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

mod capabilities;
pub mod detect;
mod error;
#[cfg(feature = "file")]
pub mod file;
pub mod fork;
#[cfg(feature = "frame")]
pub mod frame;
pub mod memory;
mod once;
pub mod simd;
pub mod stack;

pub use capabilities::Capabilities;
pub use error::{Error, ErrorCategory, ErrorExt, ErrorKind, INTERNAL, Result, during};
pub use once::once_for;
