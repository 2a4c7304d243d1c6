//! Whether a point of a curve lies in its group of prime order, in any kind of lane.

use std::marker::PhantomData;

use anylane_core::{Error, ErrorExt, Result, once_for};

use super::multiples::{Lanes, multiple};
use super::{Curve, Projective, RawPoint};
use crate::algebra::{Field, Mask};
use crate::{Modulus, limbs};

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
    let has_order =
        || (multiple(&Projective::<C>::generator(), &C::Order::FIELD.modulus).is_identity(), PhantomData::<C>);
    if once_for(has_order).0 {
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

/// The untwist-Frobenius-twist endomorphism. In the group it multiplies by `p`.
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
