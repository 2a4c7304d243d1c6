//! The number-theoretic transform, and homomorphic encryption by TFHE and CKKS.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

mod aligned;
pub mod ckks;
mod fourier;
mod modular;
mod network;
mod ntt;
mod random;
mod sample;
mod stored;
pub mod tfhe;
mod words;

use anylane_core::Result;
use anylane_runtime::Target;
use anylane_runtime::internal::kernels::shared;

pub use self::ntt::{Ntt, Spectrum, Wrap};
pub use self::words::Word;

/// The name of each device kernel, with its printer. That of the bootstrap is for the default parameters.
#[expect(clippy::type_complexity)]
pub const KERNELS: &[(&str, fn(Target) -> Result<String>)] = &[
    ("ntt-forward", |target| shared::<ntt::device::Kernels<u64>>().passes[0].source(target)),
    ("ntt-inverse", |target| shared::<ntt::device::Kernels<u64>>().passes[1].source(target)),
    ("ntt-multiply", |target| shared::<ntt::device::Kernels<u64>>().multiply.source(target)),
    ("tfhe-rotate", |target| tfhe::kernels::of(&tfhe::Params::DEFAULT).rotate.source(target)),
    ("tfhe-switch", |target| tfhe::kernels::of(&tfhe::Params::DEFAULT).switch.source(target)),
    ("ckks-linear", |target| ckks::device::LINEAR.source(target)),
    ("ckks-product", |target| ckks::device::PRODUCT.source(target)),
];

/// Runs `work` as the user's call `operation`.
fn during<T>(operation: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.during(operation))
}
