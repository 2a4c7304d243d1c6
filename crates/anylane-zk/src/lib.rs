//! The operations that provers are built from.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

mod builtin;
mod decode;
mod fft;
mod kernels;
mod msm;
mod pieces;
pub mod polynomial;
mod values;
mod watch;

pub use builtin::kernels;
pub use decode::{decode_points, decode_points_unchecked};
pub use fft::{Fft, Order, PrimeField, Transform};
pub use msm::{Bases, BasesBuilder, msm, msm_with};
pub use values::{Values, ValuesMut};
pub use watch::Watch;
