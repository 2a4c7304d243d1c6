//! Pallas, the curve of Zcash's Orchard and of Mina. Its scalars are the coordinates of [Vesta](super::vesta), and
//! the reverse.
//!
//! A compressed point is encoded as in Zcash: `x` in 32 little-endian bytes, whose top bit is set if `y` is odd. An
//! uncompressed one is `x` and then `y` in 64. The identity is all zeros.

use super::{Affine, Projective};

crate::prime_field!(
    /// The field of the coordinates.
    pub Fq,
    modulus = "0x40000000000000000000000000000000224698fc094cf91b992d30ed00000001",
    generator = 5
);
crate::prime_field!(
    /// The scalars.
    pub Fr,
    modulus = "0x40000000000000000000000000000000224698fc0994a8dd8c46eb2100000001",
    generator = 5
);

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
