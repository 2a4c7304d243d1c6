//! Square roots in the CPU's lanes, by steps that do not depend on the values.

use super::multiples::Lanes;
use crate::algebra::{Algebra, Field, Mask, power, select};
use crate::limbs::{self, narrow};
use crate::packed::Packed;
use crate::{Fp, Modulus, vectorize};

type Characteristic<A> = <<A as Algebra>::Scalar as Field>::Modulus;

/// A `t` with `t^2 * value = 1` where `value` is a square other than zero, by Tonelli and Shanks. Where `p` is 3 modulo
/// 4, that product is -1 for the rest but zero.
#[inline(never)]
pub fn inverse_square_root<M: Modulus, P: Packed<Scalar = Fp<M>>>(value: &P) -> P {
    vectorize!(P, || {
        let adicity = Fp::<M>::TWO_ADICITY as usize;
        let mut root = power(*value, &limbs::shift_right(&M::FIELD.modulus, adicity + 1));
        if adicity == 1 {
            return root;
        }
        // `root^2 * value = error` throughout. Each step brings the order of `error` from `2^bound` to half of that.
        let (mut error, one) = (root.square() * *value, P::splat(Fp::ONE));
        let mut unity = P::splat(Fp::<M>::TWO_ADIC_ROOT);
        for bound in (1..adicity).rev() {
            let mut sign = error;
            for _ in 1..bound {
                sign = sign.square();
            }
            let square = unity.square();
            [root, error] = select((sign - one).zeros(), [root, error], [root * unity, error * square]);
            unity = square;
        }
        root
    })
}

/// A square root in each lane, and the lanes that have one.
#[inline(always)]
pub fn square_root<A>(value: A) -> (A, Mask<A>)
where
    A: Lanes<Prime: Algebra<Scalar = Fp<Characteristic<A>>>>,
{
    let coefficients = if A::Scalar::DEGREE == 1 {
        [value.coefficient(0) * inverse_square_root(&value.coefficient(0)); 2]
    } else {
        let u = A::Scalar::from_coefficients(|index| if index == 1 { Fp::ONE } else { Fp::ZERO });
        let ([c0, c1], non_residue) = ([value.coefficient(0), value.coefficient(1)], u.square().coefficient(0));
        let norm = c0.square() - c1.square() * A::Prime::splat(non_residue);
        extension_root([c0, c1], norm * inverse_square_root(&norm), non_residue)
    };
    let root = A::from_coefficients(|index| coefficients[index]);
    (root, (root.square() - value).zeros())
}

/// A root `x + y * u` has `(c0 ± sqrt(norm)) / 2` as either `x^2` or `(y * u)^2`, and `2xy = c1`.
#[inline(always)]
pub(super) fn extension_root<M: Modulus, P: Packed<Scalar = Fp<M>>>(
    [c0, c1]: [P; 2],
    norm_root: P,
    non_residue: Fp<M>,
) -> [P; 2] {
    let half = P::splat(-Fp::reducing(narrow(&limbs::shift_right(&M::FIELD.modulus, 1))));
    let (is_complex, non_residue) = (non_residue == -Fp::ONE, P::splat(non_residue));
    let part = select(c1.zeros(), c0, (c0 + norm_root) * half);
    let first = inverse_square_root(&part);
    let second = if is_complex { first } else { inverse_square_root(&(part * non_residue)) };
    let (x, product) = (part * first, c1 * half);
    select((x.square() - part).zeros(), [x, product * first], [product * non_residue * second, part * second])
}
