//! Elliptic curves.

pub use anylane_field::curve::{Affine, Curve, Projective, bls12_381, bn254};
