//! The device bodies of FFT, MSM and polynomials, in the kernel language. They know no device.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

pub mod buckets;
pub mod fft;
pub mod polynomial;
pub mod sort;
