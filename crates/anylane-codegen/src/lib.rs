//! From the IR to source text and machine code.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

pub mod c_family;
#[cfg(feature = "msl")]
pub mod msl;
pub mod ptx;
mod text;
pub mod wgsl;
#[cfg(target_arch = "x86_64")]
pub mod x86;
