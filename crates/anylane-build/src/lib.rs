//! Makes Anylane's kernels in a build script, so that the program traces none.
//!
//! ```no_run
//! use anylane_build::SourceBuilder;
//! use anylane_build::curve::bls12_381::{Fr, G1Affine};
//! use anylane_build::kernel::{Function, Val};
//!
//! let source = SourceBuilder::new()
//!     .add_fft::<Fr>()
//!     .add_multiexp::<G1Affine>()
//!     .add_kernel("cube", &Function::map(|x: Val<Fr>| x * x * x));
//! anylane_build::generate(&source);
//! ```
//!
//! In the crate itself, `anylane::program!(device)` then gives what was made. The repository's `docs/ec-gpu-gen.md` is
//! the guide.
//!
//! | Feature, on by default | Adds |
//! |---|---|
//! | `cuda` | PTX, a fatbin where NVIDIA's assembler is found, and appended CUDA source |
//! | `opencl` | OpenCL C, and appended OpenCL source |
//! | `webgpu` | WGSL |
//! | `ff` | any `ff::PrimeField` of version 0.14 |
//!
//! The features `ark-0_6`, `blstrs-0_8`, `halo2curves-0_10`, `pasta_curves-0_6` and `glam-0_34` add those crates' types.

#[cfg(any(feature = "cuda", feature = "opencl"))]
mod arithmetic;
mod builder;
#[cfg(feature = "cuda")]
mod fatbin;
mod generate;
mod language;
#[cfg(feature = "cuda")]
mod nvrtc;
#[cfg(feature = "opencl")]
mod opencl;

pub use anylane_core::{Error, Result};
pub use anylane_field::foreign::{AnyField, Foreign, Point};
pub use anylane_field::{prime_field, quadratic_extension, weierstrass_curve};
#[doc(hidden)]
pub use anylane_kernel::__private;
pub use builder::SourceBuilder;
pub use generate::generate;
#[cfg(feature = "testing")]
pub use generate::{Built, build};
pub use language::Limbs;

/// The curves of `anylane::curve`, and their fields.
pub mod curve {
    pub use anylane_field::curve::{Affine, Curve, Projective, bls12_381, bn254, pallas, vesta};
}

/// The language of `anylane::kernel`. Beside `#[derive(Struct)]`, write `#[anylane(crate = anylane_build)]`.
pub mod kernel {
    pub use anylane_kernel::lang::public::*;
    pub use anylane_macros::Struct;
    pub use anylane_runtime::{Embeddable, Function, Grid, Grid3d, Kernel};
}
