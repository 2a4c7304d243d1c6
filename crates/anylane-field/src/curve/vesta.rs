//! Vesta, the curve that forms a cycle with [Pallas](super::pallas). Its points are encoded as those of Pallas.

use super::{Affine, Projective, pallas};

/// The field of the coordinates.
pub type Fq = pallas::Fr;
/// The scalars.
pub type Fr = pallas::Fq;

crate::declare_curve!(
    /// The group on `y^2 = x^3 + 5`.
    pub G1,
    base = Fq,
    scalar = Fr,
    a = "0",
    b = "5",
    generator = ("-1", "2"),
    encoding = Pasta
);

/// A point.
pub type G1Affine = Affine<G1>;
/// A sum.
pub type G1Projective = Projective<G1>;
