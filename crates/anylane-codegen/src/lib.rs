//! From the IR to source text and machine code.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

#[cfg(feature = "msl")]
pub mod msl;
pub mod ptx;
pub mod wgsl;
#[cfg(target_arch = "x86_64")]
pub mod x86;
