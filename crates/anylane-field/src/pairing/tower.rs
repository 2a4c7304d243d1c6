//! What a Miller loop needs of the field of degree 12, by Karatsuba's products at each level of the tower.

use crate::algebra::Algebra;
use crate::curve::bls12_381::{Fq, Fq2, Fq2Extension};
use crate::packed::Packed;
use crate::{Fp2, vectorize};

pub(super) type Fp2Lanes<P> = Fp2<Fq2Extension, P>;
/// The coefficients of 1, `v` and `v^2`.
type Fp6<P> = [Fp2Lanes<P>; 3];
/// The coefficients of 1, `w^2` and `w^3`.
pub(super) type Line<P> = [Fp2Lanes<P>; 3];

/// The coefficients of 1 and `w`.
pub(super) struct Fp12<P>(pub [Fp6<P>; 2]);

/// `value * (1 + u)`.
#[inline(always)]
pub(super) fn times_non_residue<P: Packed<Scalar = Fq>>(value: Fp2Lanes<P>) -> Fp2Lanes<P> {
    Fp2::new(value.c0 - value.c1, value.c0 + value.c1)
}

#[inline(always)]
fn times_v<P: Packed<Scalar = Fq>>(a: &Fp6<P>) -> Fp6<P> {
    [times_non_residue(a[2]), a[0], a[1]]
}

#[inline(always)]
fn add<P: Packed>(a: &Fp6<P>, b: &Fp6<P>) -> Fp6<P> {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2]]
}

#[inline(always)]
fn subtract<P: Packed>(a: &Fp6<P>, b: &Fp6<P>) -> Fp6<P> {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

/// `a[0] * b[1] + a[1] * b[0]`, by Karatsuba, given `a[0] * b[0]` and `a[1] * b[1]`.
#[inline(never)]
fn cross_terms<P: Packed<Scalar = Fq>>([a, b, diagonal]: [[&Fp2Lanes<P>; 2]; 3]) -> Fp2Lanes<P> {
    vectorize!(P, || (*a[0] + *a[1]) * (*b[0] + *b[1]) - *diagonal[0] - *diagonal[1])
}

#[inline(never)]
fn multiply<P: Packed<Scalar = Fq>>(a: &Fp6<P>, b: &Fp6<P>) -> Fp6<P> {
    vectorize!(P, || {
        let diagonal = [a[0].times(&b[0]), a[1].times(&b[1]), a[2].times(&b[2])];
        let cross = |i: usize, j: usize| cross_terms([a, b, &diagonal].map(|all| [&all[i], &all[j]]));
        [
            diagonal[0] + times_non_residue(cross(1, 2)),
            cross(0, 1) + times_non_residue(diagonal[2]),
            cross(0, 2) + diagonal[1],
        ]
    })
}

/// `a * (low + high * v)`.
#[inline(never)]
fn multiply_linear<P: Packed<Scalar = Fq>>(a: &Fp6<P>, low: &Fp2Lanes<P>, high: &Fp2Lanes<P>) -> Fp6<P> {
    vectorize!(P, || {
        let diagonal = [a[0].times(low), a[1].times(high)];
        [
            diagonal[0] + times_non_residue(a[2].times(high)),
            cross_terms([[&a[0], &a[1]], [low, high], diagonal.each_ref()]),
            diagonal[1] + a[2].times(low),
        ]
    })
}

impl<P: Packed<Scalar = Fq>> Fp12<P> {
    pub fn one() -> Self {
        let mut one = [[Algebra::splat(Fq2::ZERO); 3]; 2];
        one[0][0] = Algebra::splat(Fq2::ONE);
        Self(one)
    }

    /// Complex squaring: 12 products in `Fq2`.
    #[inline(never)]
    pub fn square(&mut self) {
        vectorize!(P, || {
            let [low, high] = &self.0;
            let (both, mixed) = (multiply(low, high), multiply(&add(low, high), &add(low, &times_v(high))));
            self.0 = [subtract(&mixed, &add(&both, &times_v(&both))), add(&both, &both)];
        });
    }

    /// The sparse product with a line: 13 products in `Fq2`.
    #[inline(never)]
    pub fn times_line(&mut self, [constant, even, odd]: &Line<P>) {
        vectorize!(P, || {
            let [low, high] = &self.0;
            let mixed = multiply_linear(&add(low, high), constant, &(*even + *odd));
            let low = multiply_linear(low, constant, even);
            let high = times_v(&[high[0].times(odd), high[1].times(odd), high[2].times(odd)]);
            self.0 = [add(&low, &times_v(&high)), subtract(&mixed, &add(&low, &high))];
        });
    }
}
