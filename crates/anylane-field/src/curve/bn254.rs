//! BN254, also known as alt_bn128: the pairing curve of Ethereum's first precompiles, circom and Noir.
//!
//! Uncompressed points are encoded as in EIP-196 and EIP-197: `x` and then `y`, big-endian, `c1` before `c0`, and all
//! zeros for the identity. Compressed points are encoded as in gnark-crypto: `x`, with two flags at the top of the
//! first byte. A point of G1 takes 32 bytes compressed and 64 uncompressed, and one of G2 twice that.

use super::multiples::{Lanes, are_equal, doubled, sum};
use super::subgroup::{Twist, psi, times_parameter};
use super::{Affine, Projective};
use crate::Fp2;
use crate::algebra::Mask;
use crate::pairing::{Bn254, Pairing};

crate::prime_field!(
    /// The field of the coordinates in G1.
    pub Fq,
    modulus = "21888242871839275222246405745257275088696311157297823662689037894645226208583",
    generator = 3
);
crate::prime_field!(
    /// The scalars.
    pub Fr,
    modulus = "21888242871839275222246405745257275088548364400416034343698204186575808495617",
    generator = 5
);
crate::quadratic_extension!(
    /// The field of the coordinates in G2, where `u * u` is -1.
    pub Fq2,
    base = Fq,
    non_residue = "-1"
);

crate::declare_curve!(
    /// The group on `y^2 = x^3 + 3`.
    pub G1,
    base = Fq,
    scalar = Fr,
    a = "0",
    b = "3",
    generator = ("1", "2"),
    encoding = Eip196
);
crate::declare_curve!(
    /// The group on `y^2 = x^3 + 3 / (9 + u)`.
    pub G2,
    base = Fq2,
    scalar = Fr,
    a = ["0", "0"],
    b = [
        "19485874751759354771024239261021720505790618469301721065564631296452457478373",
        "266929791119991161246907387137283842545076965332900288569378510910307636690",
    ],
    generator = (
        [
            "10857046999023057135944570762232829481370756359578518086990519993285655852781",
            "11559732032986387107991004021392285783925812861821192530917403151452391805634",
        ],
        [
            "8495653923123431417604973247489272438418190587263600148770280649306958101930",
            "4082367875863433681332203403145435568316851327593401208105741076214120093531",
        ],
    ),
    encoding = Eip196,
    contains = is_in_g2
);

/// A point of G1.
pub type G1Affine = Affine<G1>;
/// A sum in G1.
pub type G1Projective = Projective<G1>;
/// A point of G2.
pub type G2Affine = Affine<G2>;
/// A sum in G2.
pub type G2Projective = Projective<G2>;

/// Whether the product of the pairings is 1, as EIP-197 asks. It is for no pairs.
pub fn pairing_check(pairs: &[(G1Affine, G2Affine)]) -> bool {
    Bn254::check(pairs)
}

impl Twist for G2 {
    /// `9 + u` to the powers `(p - 1) / 3` and `(p - 1) / 2`.
    const PSI: [Self::Base; 2] = [
        Fp2::constant([
            "0x2fb347984f7911f74c0bec3cf559b143b78cc310c2c3330c99e39557176f553d",
            "0x16c9e55061ebae204ba4cc8bd75a079432ae2a1d0b7c9dce1665d51c640fcba2",
        ]),
        Fp2::constant([
            "0x63cf305489af5dcdc5ec698b6e2f9b9dbaae0eda9c95998dc54014671a0135a",
            "0x7c03cbcac41049a0704b5a7ec796f2b21807dc98fa25bd282d37f632623b0e3",
        ]),
    ];
    const PARAMETER: i128 = 4_965_661_367_192_848_881;
}

/// The test of Dai, Lin, Zhao and Zhou: `P + Q + psi(Q) + psi^2(Q) = 2 * psi^3(Q)`, where `Q` is the
/// parameter times `P`.
#[inline(always)]
fn is_in_g2<A: Lanes<Scalar = Fq2>>(point: Projective<G2, A>) -> Mask<A> {
    let (mut left, mut image) = (point, times_parameter::<G2, _, _>(point));
    for _ in 0..3 {
        (left, image) = (sum(&left, &image), psi(image));
    }
    are_equal(left, doubled(&image, 1))
}
