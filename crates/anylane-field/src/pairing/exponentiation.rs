//! The final exponentiation, on one element.

use super::miller::triple;
use super::tower::{Fp12, multiply, subtract, times_v};
use super::{Fq, Fq2, Pairing, signed_digits};
use crate::curve::subgroup::Twist;

impl<E: Pairing> Fp12<E> {
    /// The power `p^6`, which is the inverse in the cyclotomic subgroup.
    fn conjugate(&self) -> Self {
        Self([self.0[0], self.0[1].map(|coefficient| -coefficient)])
    }

    /// That of zero is zero.
    fn inverse(&self) -> Self {
        let [low, high] = self.0.each_ref().map(|half| multiply::<E, Fq<E>>(half, half));
        let [a, b, c] = subtract(&low, &times_v::<E, Fq<E>>(&high));
        let cofactors =
            [a.square() - E::times_non_residue(b * c), E::times_non_residue(c.square()) - a * b, b.square() - a * c];
        let norm = a * cofactors[0] + E::times_non_residue(c * cofactors[1] + b * cofactors[2]);
        let factor = norm.inverse().unwrap_or_default();
        Self(self.conjugate().0.map(|half| multiply::<E, Fq<E>>(&half, &cofactors).map(|value| value * factor)))
    }

    /// The power `p`, given those of `w^(p - 1)`.
    fn frobenius(&self, powers: &[Fq2<E>; 6]) -> Self {
        Self([0, 1].map(|half| [0, 1, 2].map(|at| self.0[half][at].conjugate() * powers[2 * at + half])))
    }

    /// Granger and Scott's square in the cyclotomic subgroup, from three squares over the root `w^3` of the non-residue.
    fn cyclotomic_square(&self) -> Self {
        let square = |a: Fq2<E>, b: Fq2<E>| {
            let (low, high) = (a.square(), b.square());
            [low + E::times_non_residue(high), (a + b).square() - low - high]
        };
        let [[c0, c2, c4], [c1, c3, c5]] = self.0;
        let [first, second, third] = [square(c0, c3), square(c1, c4), square(c2, c5)];
        let minus = |square: Fq2<E>, old: Fq2<E>| triple(square) - old.double();
        let plus = |square: Fq2<E>, old: Fq2<E>| triple(square) + old.double();
        Self([
            [minus(first[0], c0), minus(second[0], c2), minus(third[0], c4)],
            [plus(E::times_non_residue(third[1]), c1), plus(first[1], c3), plus(second[1], c5)],
        ])
    }

    /// The power of the curve's parameter, in the cyclotomic subgroup.
    fn power_of_parameter(&self) -> Self {
        // BLS12-381's has only six bits set.
        let (width, square) = (if E::IS_BN { 4 } else { 2 }, self.cyclotomic_square());
        let mut odd_powers = vec![Self(self.0)];
        (1..1 << (width - 2)).for_each(|at| odd_powers.push(odd_powers[at - 1].times(&square)));
        let digits = signed_digits(E::G2::PARAMETER.abs(), width);
        let step = |power: Self, &digit: &i8| match (
            power.cyclotomic_square(),
            &odd_powers[digit.unsigned_abs() as usize / 2],
        ) {
            (square, factor) if digit > 0 => square.times(factor),
            (square, factor) if digit < 0 => square.times(&factor.conjugate()),
            (square, _) => square,
        };
        let power = digits[1..].iter().fold(Self(odd_powers[digits[0] as usize / 2].0), step);
        if E::G2::PARAMETER < 0 { power.conjugate() } else { power }
    }

    /// Whether its power `(p^12 - 1) / r` is 1. It computes a power of that which `r` does not divide.
    pub fn is_one_after_exponentiation(&self) -> bool {
        // The endomorphism's factors are the square and the cube of `w^(p - 1)`, or their inverses.
        let [above, below] = if E::IS_BN { [1, 0] } else { [0, 1] }.map(|at| E::G2::PSI[at]);
        let (root, mut powers) = (above * below.inverse().unwrap_or_default(), [Fq2::<E>::ONE; 6]);
        (1..6).for_each(|at| powers[at] = powers[at - 1] * root);
        let frobenius =
            |value: &Self, times: usize| (0..times).fold(Self(value.0), |value, _| value.frobenius(&powers));
        let unitary = self.conjugate().times(&self.inverse());
        let f = frobenius(&unitary, 2).times(&unitary);
        let power = if E::IS_BN {
            // Fuentes-Castañeda, Knapp and Rodríguez-Henríquez. A name gives the exponent, in the parameter `z`.
            let two_z = f.power_of_parameter().cyclotomic_square();
            let six_z = two_z.cyclotomic_square().times(&two_z);
            let six_zz = six_z.power_of_parameter();
            let second = six_zz.cyclotomic_square().power_of_parameter().times(&six_zz).times(&six_z);
            let first = second.times(&two_z.conjugate());
            let lower = second.times(&six_zz).times(&f).times(&frobenius(&first, 1));
            lower.times(&frobenius(&second, 2)).times(&frobenius(&first.times(&f.conjugate()), 3))
        } else {
            // Hayashida, Hayasaka and Teruya: `(z - 1)^2 (z + p) (z^2 + p^2 - 1) + 3`.
            let less_one = |value: &Self| value.power_of_parameter().times(&value.conjugate());
            let a = less_one(&less_one(&f));
            let b = a.power_of_parameter().times(&frobenius(&a, 1));
            let c = b.power_of_parameter().power_of_parameter().times(&frobenius(&b, 2)).times(&b.conjugate());
            c.times(&f.cyclotomic_square()).times(&f)
        };
        power.0 == Self::one().0
    }
}
