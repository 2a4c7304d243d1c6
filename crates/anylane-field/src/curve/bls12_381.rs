//! BLS12-381, the pairing curve of Ethereum's consensus, Zcash and Filecoin.
//!
//! Points are encoded as in Zcash: big-endian, `c1` before `c0`, with three flags at the top of the first byte. A point
//! of G1 takes 48 bytes compressed and 96 uncompressed, and one of G2 twice that.

use super::multiples::{Lanes, are_equal};
use super::subgroup::{Twist, psi, times_parameter};
use super::{Affine, Projective, RawPoint};
use crate::algebra::Mask;
use crate::{Fp, Fp2};

crate::prime_field!(
    /// The field of the coordinates in G1.
    pub Fq,
    modulus = "0x1a0111ea397fe69a4b1ba7b6434bacd764774b84f38512bf6730d2a0f6b0f6241eabfffeb153ffffb9feffffffffaaab",
    generator = 2
);
crate::prime_field!(
    /// The scalars.
    pub Fr,
    modulus = "0x73eda753299d7d483339d80809a1d80553bda402fffe5bfeffffffff00000001",
    generator = 7
);
crate::quadratic_extension!(
    /// The field of the coordinates in G2, where `u * u` is -1.
    pub Fq2,
    base = Fq,
    non_residue = "-1"
);

crate::declare_curve!(
    /// The group on `y^2 = x^3 + 4`.
    pub G1,
    base = Fq,
    scalar = Fr,
    a = "0",
    b = "4",
    generator = (
        "0x17f1d3a73197d7942695638c4fa9ac0fc3688c4f9774b905a14e3a3f171bac586c55e83ff97a1aeffb3af00adb22c6bb",
        "0x08b3f481e3aaa0f1a09e30ed741d8ae4fcf5e095d5d00af600db18cb2c04b3edd03cc744a2888ae40caa232946c5e7e1",
    ),
    encoding = Zcash,
    contains = is_in_g1
);
crate::declare_curve!(
    /// The group on `y^2 = x^3 + 4 * (1 + u)`.
    pub G2,
    base = Fq2,
    scalar = Fr,
    a = ["0", "0"],
    b = ["4", "4"],
    generator = (
        [
            "0x024aa2b2f08f0a91260805272dc51051c6e47ad4fa403b02b4510b647ae3d1770bac0326a805bbefd48056c8c121bdb8",
            "0x13e02b6052719f607dacd3a088274f65596bd0d09920b61ab5da61bbdc7f5049334cf11213945d57e5ac7d055d042b7e",
        ],
        [
            "0x0ce5d527727d6e118cc9cdc6da2e351aadfd9baa8cbdd3a76d429a695160d12c923ac9cc3baca289e193548608b82801",
            "0x0606c4a02ea734cc32acd2b02bc28b99cb3e287e85a763af267492ab572e99ab3f370d275cec1da1aaa9075ff05f79be",
        ],
    ),
    encoding = Zcash,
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

impl Twist for G2 {
    /// `1 + u` to the powers `(1 - p) / 3` and `(1 - p) / 2`.
    const PSI: [Self::Base; 2] = [
        Fp2::constant([
            "0",
            "0x1a0111ea397fe699ec02408663d4de85aa0d857d89759ad4897d29650fb85f9b409427eb4f49fffd8bfd00000000aaad",
        ]),
        Fp2::constant([
            "0x135203e60180a68ee2e9c448d77a2cd91c3dedd930b1cf60ef396489f61eb45e304466cf3e67fa0af1ee7b04121bdea2",
            "0x6af0e0437ff400b6831e36d6bd17ffe48395dabc2d3435e77f76e17009241c5ee67992f72ec05f4c81084fbede3cc09",
        ]),
    ];
    const PARAMETER: i128 = -0xd201_0000_0001_0000;
}

/// Scott's test: `(beta * x, y) = -z^2 * P`, for the parameter `z` and a cube root of unity `beta`.
#[inline(always)]
fn is_in_g1<A: Lanes<Scalar = Fq>>(point: Projective<G1, A>) -> Mask<A> {
    const BETA: Fq = Fp::constant("0x5f19672fdf76ce51ba69c6076a0f77eaddb3a93be6f89688de17d813620a00022e01fffffffefffe");
    let product = times_parameter::<G2, _, _>(times_parameter::<G2, _, _>(point));
    let [x, y, zz, zzz] = point.raw();
    are_equal(Projective::from_raw([x * A::splat(BETA), y, zz, zzz]), -product)
}

/// Scott's test: `psi(P) = z * P`, for the parameter `z`.
#[inline(always)]
fn is_in_g2<A: Lanes<Scalar = Fq2>>(point: Projective<G2, A>) -> Mask<A> {
    are_equal(psi(point), times_parameter::<G2, _, _>(point))
}
