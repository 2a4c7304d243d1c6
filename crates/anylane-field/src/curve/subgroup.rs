//! Whether a point of a curve lies in its group of prime order, in any kind of lane.
//!
//! The tests for BLS12-381 are Scott's, and that for BN254 is by Dai, Lin, Zhao and Zhou.

use std::any::TypeId;

use anylane_core::{Error, Result};

use super::glv::once_for;
use super::multiples::{Lanes, coincide, doubled, multiple, sum};
use super::{Curve, Projective, bls12_381, bn254};
use crate::algebra::{Field, Mask};
use crate::{Fp, Fp2, Modulus, limbs};

/// Whether Hasse's bound on the number of points, `p + 1 + 2 * sqrt(p)`, is below twice the order.
pub const fn is_whole_curve<C: Curve>() -> bool {
    let field = <C::Base as Field>::Modulus::FIELD;
    let (mut half_bound, mut root) = (limbs::shift_right(&field.modulus, 1), limbs::widen(&[]));
    root[field.bits.div_ceil(2) / 64] = 1 << (field.bits.div_ceil(2) % 64);
    limbs::add(&mut half_bound, &root);
    C::Base::DEGREE == 1 && limbs::is_below(&half_bound, &C::Order::FIELD.modulus)
}

/// Fails unless the generator has the order that the curve declares. The first call for a curve finds out.
pub fn check_generator<C: Curve>() -> Result<()> {
    let has_it = || match multiple(&Projective::<C>::generator(), &C::Order::FIELD.modulus).is_identity() {
        true => &true as _,
        false => &false as _,
    };
    if once_for(TypeId::of::<Projective<C>>(), has_it).downcast_ref() == Some(&true) {
        return Ok(());
    }
    let cause = format_args!("the order of the generator of {} is not the modulus of its scalars", C::NAME);
    Err(Error::argument("check curve", cause))
}

/// The test for any curve: the order times the point is the identity.
#[inline(always)]
pub(super) fn by_order<C: Curve, A: Lanes<Scalar = C::Base>>(point: Projective<C, A>) -> Mask<A> {
    if const { is_whole_curve::<C>() } {
        A::splat(C::Base::ZERO).zeros()
    } else {
        multiple(&point, &C::Order::FIELD.modulus).is_identity()
    }
}

/// A twist over a quadratic extension, of a curve from a family with one parameter.
pub trait Twist: Curve {
    /// What [`psi`] multiplies the conjugates of `x` and `y` by.
    const PSI: [Self::Base; 2];
    /// The parameter.
    const PARAMETER: i128;
}

impl Twist for bls12_381::G2 {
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

impl Twist for bn254::G2 {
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

/// The endomorphism that untwists, applies Frobenius's and twists again. In the group it multiplies by `p`.
#[inline(always)]
pub fn psi<C: Twist, A: Lanes<Scalar = C::Base>>(point: Projective<C, A>) -> Projective<C, A> {
    let mut conjugates = point.raw();
    for value in &mut conjugates {
        let coefficients = [value.coefficient(0), -value.coefficient(1)];
        *value = A::from_coefficients(|index| coefficients[index]);
    }
    let [x, y, zz, zzz] = conjugates;
    Projective::from_raw([x * A::splat(C::PSI[0]), y * A::splat(C::PSI[1]), zz, zzz])
}

/// A point of `C`, which may be either group of the pair, times the parameter of `T`.
#[inline(always)]
pub fn times_parameter<T: Twist, C: Curve, A: Lanes<Scalar = C::Base>>(point: Projective<C, A>) -> Projective<C, A> {
    let product = multiple(&point, &[T::PARAMETER.unsigned_abs() as u64]);
    if T::PARAMETER < 0 { -product } else { product }
}

/// `(beta * x, y) = -z^2 * P`, for the parameter `z` and a cube root of unity `beta`.
#[inline(always)]
pub(super) fn bls12_381_g1<A: Lanes<Scalar = bls12_381::Fq>>(point: Projective<bls12_381::G1, A>) -> Mask<A> {
    const BETA: bls12_381::Fq =
        Fp::constant("0x5f19672fdf76ce51ba69c6076a0f77eaddb3a93be6f89688de17d813620a00022e01fffffffefffe");
    let product = times_parameter::<bls12_381::G2, _, _>(times_parameter::<bls12_381::G2, _, _>(point));
    let [x, y, zz, zzz] = point.raw();
    coincide(Projective::from_raw([x * A::splat(BETA), y, zz, zzz]), -product)
}

/// `psi(P) = z * P`, for the parameter `z`.
#[inline(always)]
pub(super) fn bls12_381_g2<A: Lanes<Scalar = bls12_381::Fq2>>(point: Projective<bls12_381::G2, A>) -> Mask<A> {
    coincide(psi(point), times_parameter::<bls12_381::G2, _, _>(point))
}

/// `P + Q + psi(Q) + psi^2(Q) = 2 * psi^3(Q)`, where `Q` is the parameter times `P`.
#[inline(always)]
pub(super) fn bn254_g2<A: Lanes<Scalar = bn254::Fq2>>(point: Projective<bn254::G2, A>) -> Mask<A> {
    let (mut left, mut image) = (point, times_parameter::<bn254::G2, _, _>(point));
    for _ in 0..3 {
        (left, image) = (sum(&left, &image), psi(image));
    }
    coincide(left, doubled(&image, 1))
}
