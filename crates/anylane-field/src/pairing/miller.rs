//! The Miller loop of the optimal ate pairing, one pair of points to a lane.

use super::tower::{Fp2Lanes, Fp12, Line};
use super::{Fq, Fq2, Pairing, signed_digits};
use crate::algebra::Algebra;
use crate::curve::subgroup::Twist;
use crate::curve::{Affine, RawPoint};
use crate::packed::{Packed, gather};
use crate::vectorize;

/// A pair in each lane, and the multiple of its second point that the loop has reached.
struct MillerState<E: Pairing, P> {
    /// `-x` and `y` of the point in G1.
    g1: [P; 2],
    start: [Fp2Lanes<E, P>; 2],
    /// The homogeneous point `(x / z, y / z)`. In the group, it is never the identity or `start` or its opposite.
    multiple: [Fp2Lanes<E, P>; 3],
}

impl<E: Pairing, P: Packed<Scalar = Fq<E>>> MillerState<E, P> {
    /// A lane with no pair has lines in `Fq2`, which the final exponentiation takes to 1.
    #[inline(never)]
    fn new(g1: &[Affine<E::G1>], g2: &[Affine<E::G2>]) -> Self {
        let first = |lane: usize| g1.get(lane).copied().unwrap_or_default().raw();
        let second = |lane: usize| g2.get(lane).copied().unwrap_or(Affine::generator()).raw();
        vectorize!(P, || {
            let g1 = [-gather::<Fq<E>, P>(|lane| first(lane)[0]), gather::<Fq<E>, P>(|lane| first(lane)[1])];
            let [x, y] = [gather::<Fq2<E>, P>(|lane| second(lane)[0]), gather::<Fq2<E>, P>(|lane| second(lane)[1])];
            Self { g1, start: [x, y], multiple: [x, y, Algebra::splat(Fq2::<E>::ONE)] }
        })
    }

    /// The line `constant - numerator * x + denominator * y`, at the point in G1.
    #[inline(always)]
    fn line(&self, constant: Fp2Lanes<E, P>, numerator: Fp2Lanes<E, P>, denominator: Fp2Lanes<E, P>) -> Line<E, P> {
        [constant, numerator.scale(self.g1[0]), denominator.scale(self.g1[1])]
    }

    /// Doubles the point, after Costello, Lange and Naehrig, and gives its tangent.
    #[inline(never)]
    fn double(&mut self) -> Line<E, P> {
        vectorize!(P, || {
            let [x, y, z] = &self.multiple;
            let (y_square, denominator) = (y.square(), y.times(z).double());
            let term = triple(E::times_b_square(*z));
            let (line, thrice) = (self.line(y_square - term, triple(x.square()), denominator), triple(term));
            self.multiple = [
                x.times(y).double() * (y_square - thrice),
                (y_square + thrice).square() - triple(term.double().square()),
                y_square.times(&denominator).double().double(),
            ];
            line
        })
    }

    /// Adds a point, and gives the chord.
    #[inline(never)]
    fn add(&mut self, [other_x, other_y]: [Fp2Lanes<E, P>; 2]) -> Line<E, P> {
        vectorize!(P, || {
            let [x, y, z] = self.multiple;
            let (numerator, denominator) = (y - other_y * z, x - other_x * z);
            let square = denominator.square();
            let (cube, base) = (denominator * square, x * square);
            let gap = cube + z * numerator.square() - base.double();
            self.multiple = [denominator * gap, numerator * (base - gap) - cube * y, z * cube];
            self.line(numerator * other_x - denominator * other_y, numerator, denominator)
        })
    }
}

#[inline(always)]
pub(super) fn triple<A: Algebra>(value: A) -> A {
    value.double() + value
}

/// In each lane a factor, whose product after the final exponentiation is that of the pairings, or its inverse. No point
/// is the identity.
pub(super) fn run<E: Pairing, P: Packed<Scalar = Fq<E>>>(g1: &[Affine<E::G1>], g2: &[Affine<E::G2>]) -> Fp12<E, P> {
    let pairs = g1.chunks(P::LANES).zip(g2.chunks(P::LANES));
    let (mut states, mut product) =
        (Vec::from_iter(pairs.map(|(g1, g2)| MillerState::<E, P>::new(g1, g2))), Fp12::one());
    let length = if E::IS_BN { 6 * E::G2::PARAMETER + 2 } else { E::G2::PARAMETER.abs() };
    for &digit in &signed_digits(length, 2)[1..] {
        product.square();
        for state in &mut states {
            product.times_line(&state.double());
            if digit != 0 {
                let [x, y] = state.start;
                product.times_line(&state.add([x, if digit < 0 { -y } else { y }]));
            }
        }
    }
    if E::IS_BN {
        let psi = |point: [Fp2Lanes<E, P>; 2]| [0, 1].map(|at| point[at].conjugate() * Algebra::splat(E::G2::PSI[at]));
        for state in &mut states {
            let [x, y] = psi(psi(state.start));
            product.times_line(&state.add(psi(state.start)));
            product.times_line(&state.add([x, -y]));
        }
    }
    product
}
