//! The Miller loop of BLS12-381, one pair of points to a lane.

mod tower;

use crate::algebra::Algebra;
use crate::curve::RawPoint;
use crate::curve::bls12_381::{Fq, Fq2, G1Affine, G2, G2Affine};
use crate::curve::subgroup::Twist;
use crate::packed::{Packed, gather, scatter};
use crate::vectorize;
use tower::{Fp2Lanes, Fp12, Line, times_non_residue};

/// An element of the field of degree 12, as blst holds it: `Fq2[v] / (v^3 - 1 - u)`, extended by the root `w` of `v`.
pub type Fq12 = [[Fq2; 3]; 2];

/// A pair in each lane, and the multiple of its second point that the loop has reached.
struct MillerState<P> {
    /// `-x` and `y` of the point in G1.
    g1: [P; 2],
    start: [Fp2Lanes<P>; 2],
    /// The homogeneous point `(x / z, y / z)`. In the group, it is never the identity or `start` or its opposite.
    multiple: [Fp2Lanes<P>; 3],
}

impl<P: Packed<Scalar = Fq>> MillerState<P> {
    /// A lane with no pair has lines in `Fq2`, which the final exponentiation takes to 1.
    #[inline(never)]
    fn new(g1: &[G1Affine], g2: &[G2Affine]) -> Self {
        let first = |lane: usize| g1.get(lane).copied().unwrap_or_default().raw();
        let second = |lane: usize| g2.get(lane).copied().unwrap_or(G2Affine::generator()).raw();
        vectorize!(P, || {
            let g1 = [-gather::<Fq, P>(|lane| first(lane)[0]), gather::<Fq, P>(|lane| first(lane)[1])];
            let [x, y] = [gather::<Fq2, P>(|lane| second(lane)[0]), gather::<Fq2, P>(|lane| second(lane)[1])];
            Self { g1, start: [x, y], multiple: [x, y, Algebra::splat(Fq2::ONE)] }
        })
    }

    /// The line `constant - numerator * x * w^2 + denominator * y * w^3`, at the point in G1.
    #[inline(always)]
    fn line(&self, constant: Fp2Lanes<P>, numerator: Fp2Lanes<P>, denominator: Fp2Lanes<P>) -> Line<P> {
        [constant, numerator.scale(self.g1[0]), denominator.scale(self.g1[1])]
    }

    /// Doubles the point, after Costello, Lange and Naehrig, and gives its tangent.
    #[inline(never)]
    fn double(&mut self) -> Line<P> {
        vectorize!(P, || {
            let [x, y, z] = &self.multiple;
            let (y_square, denominator) = (y.square(), y.times(z).double());
            // `3 * b * z^2`, where the twist's `b` is `4 * (1 + u)`.
            let term = triple(times_non_residue(z.double().square()));
            let (line, thrice) = (self.line(y_square - term, triple(x.square()), denominator), triple(term));
            self.multiple = [
                x.times(y).double() * (y_square - thrice),
                (y_square + thrice).square() - triple(term.double().square()),
                y_square.times(&denominator).double().double(),
            ];
            line
        })
    }

    /// Adds `start`, and gives the chord.
    #[inline(never)]
    fn add(&mut self) -> Line<P> {
        vectorize!(P, || {
            let ([x, y, z], [start_x, start_y]) = (self.multiple, self.start);
            let (numerator, denominator) = (y - start_y * z, x - start_x * z);
            let square = denominator.square();
            let (cube, base) = (denominator * square, x * square);
            let gap = cube + z * numerator.square() - base.double();
            self.multiple = [denominator * gap, numerator * (base - gap) - cube * y, z * cube];
            self.line(numerator * start_x - denominator * start_y, numerator, denominator)
        })
    }
}

#[inline(always)]
fn triple<A: Algebra>(value: A) -> A {
    value.double() + value
}

/// Factors whose product, after the final exponentiation, is that of the pairings. No point is the identity.
pub fn miller_loops<P: Packed<Scalar = Fq>>(g1: &[G1Affine], g2: &[G2Affine]) -> Vec<Fq12> {
    let mut states: Vec<_> =
        g1.chunks(P::LANES).zip(g2.chunks(P::LANES)).map(|(g1, g2)| MillerState::<P>::new(g1, g2)).collect();
    let (parameter, mut product) = (G2::PARAMETER.unsigned_abs(), Fp12::<P>::one());
    for bit in (0..parameter.ilog2()).rev() {
        product.square();
        for state in &mut states {
            product.times_line(&state.double());
            if parameter >> bit & 1 == 1 {
                product.times_line(&state.add());
            }
        }
    }
    let lanes = product.0.map(|half| half.map(|coefficient| vectorize!(P, || scatter::<Fq2, P>(coefficient))));
    // The parameter is negative, which conjugates the result.
    let factor = |lane: usize| [lanes[0].each_ref().map(|all| all[lane]), lanes[1].each_ref().map(|all| -all[lane])];
    (0..P::LANES.min(g1.len())).map(factor).collect()
}
