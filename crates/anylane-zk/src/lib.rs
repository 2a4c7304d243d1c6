//! The operations that provers and Ethereum's clients are built from.
//!
//! This crate is internal and has no stable interface: depend on `anylane`.

#[cfg(feature = "signatures")]
pub mod bls;
mod fft;
mod foreign;
pub mod groth16;
#[cfg(feature = "signatures")]
pub mod kzg;
mod listing;
mod lists;
mod merkle;
mod msm;
#[cfg(feature = "signatures")]
mod pairing;
pub mod polynomial;
mod pool;
mod poseidon;
mod wiped;

use anylane_runtime::internal::{WIDE_MULTIPLIERS, automatic_gpus};

pub use anylane_runtime::values::{Values, ValuesMut};
pub use anylane_runtime::watch::Watch;
#[cfg(feature = "p3-0_8")]
pub use fft::{Dft, DftField};
pub use fft::{Fft, Order, Transform};
pub use listing::kernels as device_kernels;
pub use merkle::{InclusionProof, IncrementalTree, MerkleTree, TreeShape};
pub use msm::{Bases, BasesBuilder, decode_points, decode_points_unchecked, msm, msm_unchecked, msm_with};
pub use pool::{FftKernel, MultiexpKernel, Pool};
pub use poseidon::{Hasher, Instance};

/// Whether the process has a real GPU of a kind that [`Session::auto`](anylane_runtime::Session::auto) gives this
/// work to: a card that CUDA or ROCm drives. A session on any other device, if you name it, does the work there too.
pub fn gpu_available() -> bool {
    automatic_gpus(&WIDE_MULTIPLIERS).next().is_some()
}
