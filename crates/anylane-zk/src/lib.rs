//! The operations that provers and Ethereum's clients are built from.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

pub mod bls;
mod builtin;
mod decode;
mod fft;
mod foreign;
pub mod kzg;
mod lists;
mod merkle;
mod msm;
mod pairing;
mod pieces;
pub mod polynomial;
mod pool;
mod poseidon;

use anylane_runtime::internal::{Cryptography, automatic_gpus, kernels, values, watch};

pub use builtin::kernels as device_kernels;
pub use decode::{decode_points, decode_points_unchecked};
pub use fft::{Fft, Order, Transform};
pub use merkle::MerkleTree;
pub use msm::{Bases, BasesBuilder, msm, msm_unchecked, msm_with};
pub use pool::{FftKernel, MultiexpKernel, Pool};
pub use poseidon::{Hasher, Instance};
pub use values::{Values, ValuesMut};
pub use watch::Watch;

/// Whether the process has a real GPU of a kind that [`Session::auto`](anylane_runtime::Session::auto) gives this
/// work to: a card that CUDA or ROCm drives. A session on any other device, if you name it, does the work there too.
pub fn gpu_available() -> bool {
    automatic_gpus(&Cryptography::BACKENDS).next().is_some()
}
