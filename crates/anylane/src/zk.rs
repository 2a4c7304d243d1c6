//! What provers are built from: FFTs, multi-scalar multiplications, polynomials, hashes and Merkle trees.
//!
//! Nothing here has been audited, and its time may depend on the values.
//!
//! ```
//! use anylane::curve::bls12_381::{Fr, G1Affine};
//! use anylane::prelude::*;
//! use anylane::zk::{self, Bases, Fft};
//!
//! let session = Session::auto()?;
//! let mut values = [1, 2, 3, 4].map(Fr::from).to_vec();
//! Fft::<Fr>::new(&session, values.len())?.forward(&mut values)?;
//! assert_eq!(values[0], Fr::from(10));
//!
//! // The values of a polynomial on four roots of unity add up to four times its constant term.
//! let points = vec![G1Affine::generator(); 4];
//! let sum = zk::msm(&session, &points, &values)?;
//! assert_eq!(sum, (G1Affine::generator() * Fr::from(4)).to_affine());
//! assert_eq!(Bases::new(&session, &points)?.msm(&values)?, sum);
//! # Ok::<(), Error>(())
//! ```

pub use anylane_field::foreign::{AnyField, Foreign, Point, PrimeField};
pub use anylane_zk::{
    Bases, BasesBuilder, Fft, FftKernel, Hasher, InclusionProof, IncrementalTree, Instance, MerkleTree, MultiexpKernel,
    Order, Pool, Transform, TreeShape, Values, ValuesMut, Watch, decode_points, decode_points_unchecked, gpu_available,
    msm, msm_unchecked, msm_with, polynomial,
};
#[cfg(feature = "p3-0_8")]
pub use anylane_zk::{Dft, DftField};
