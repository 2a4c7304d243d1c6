//! Affine additions in lanes, which share one inversion by Montgomery's batch inversion: five products and a square each.

use anylane_field::algebra::{Algebra, Field, select};
use anylane_field::curve::{Curve, Projective, RawPoint, tangent};
use anylane_field::packed::{self, Packed};
use anylane_field::{Fp, vectorize};

/// The lanes in which the coordinates of `C` can be held.
pub(super) trait LanesOf<C: Curve>: Packed<Scalar = Fp<<C::Base as Field>::Modulus>> {}

impl<C: Curve, P: Packed<Scalar = Fp<<C::Base as Field>::Modulus>>> LanesOf<C> for P {}

/// A coordinate in each lane.
pub(super) type Coordinate<C, P> = <<C as Curve>::Base as Field>::Over<P>;

/// A sum in each lane, and the slope of its next addition. Masks have a bit for each lane.
pub(super) struct Accumulator<C: Curve, P: LanesOf<C>> {
    pub x: Coordinate<C, P>,
    pub y: Coordinate<C, P>,
    /// The lanes that hold the identity, whatever their coordinates.
    pub empty: u32,
    /// The lanes that the addition leaves as they are.
    settled: u32,
    /// The `x` of the other point on the line.
    other_x: Coordinate<C, P>,
    /// The slope's numerator, times the denominators of all slopes before it.
    numerator: Coordinate<C, P>,
    /// Its denominator, which is not zero, and may be a loose difference.
    denominator: Coordinate<C, P>,
}

impl<C: Curve, P: LanesOf<C>> Accumulator<C, P> {
    #[inline(always)]
    pub fn new([x, y]: [Coordinate<C, P>; 2]) -> Self {
        Self { x, y, empty: 0, settled: 0, other_x: x, numerator: x, denominator: x }
    }

    /// Prepares to add the point `(x, y)`, or its opposite in the lanes of `negated`, or none in those of `idle`.
    /// `denominators` is their product so far.
    #[inline(always)]
    pub fn prepare_addition(
        &mut self,
        [x, y]: [Coordinate<C, P>; 2],
        negated: u32,
        idle: u32,
        denominators: &mut Coordinate<C, P>,
    ) {
        self.other_x = x;
        if self.empty | idle == 0 {
            self.denominator = x.loose_difference(None, self.x);
            let numerator = y.loose_difference(Some(P::from_bits(negated)), self.y);
            let product = self.denominator.times(denominators);
            self.numerator = numerator.times(denominators);
            if P::to_bits(product.zeros()) == 0 {
                (self.settled, *denominators) = (0, product);
                return;
            }
        }
        self.prepare_special_cases(y, negated, idle, denominators);
    }

    /// As [`Self::prepare_addition`], where some lane is idle or empty, or has equal or opposite points.
    #[inline(never)]
    fn prepare_special_cases(
        &mut self,
        y: Coordinate<C, P>,
        negated: u32,
        idle: u32,
        denominators: &mut Coordinate<C, P>,
    ) {
        vectorize!(P, || {
            let (x, y) = (self.other_x, select(P::from_bits(negated), -y, y));
            let (mut line, live) = ([y - self.y, x - self.x], !(self.empty | idle));
            let vertical = P::to_bits(line[1].zeros()) & live;
            let equal = P::to_bits(line[0].zeros() & !y.zeros()) & vertical;
            if equal != 0 {
                line = select(P::from_bits(equal), self.tangent(), line);
            }
            [self.x, self.y] = select(P::from_bits(self.empty & !idle), [x, y], [self.x, self.y]);
            let opposite = vertical & !equal;
            (self.settled, self.empty) = (!live | opposite, self.empty & idle | opposite);
            self.set_slope(line, denominators);
        });
    }

    /// Prepares to add the sum to itself. Lanes whose `y` is zero, as the identity's is, stay as they are.
    #[inline(always)]
    pub fn prepare_doubling(&mut self, denominators: &mut Coordinate<C, P>) {
        (self.other_x, self.settled) = (self.x, P::to_bits(self.y.zeros()));
        self.set_slope(self.tangent(), denominators);
    }

    #[inline(always)]
    fn tangent(&self) -> [Coordinate<C, P>; 2] {
        let one = Algebra::splat(C::Base::ONE);
        tangent(Projective::<C, _>::from_raw([self.x, self.y, one, one]))
    }

    #[inline(always)]
    fn set_slope(&mut self, [numerator, denominator]: [Coordinate<C, P>; 2], denominators: &mut Coordinate<C, P>) {
        self.denominator = select(P::from_bits(self.settled), Algebra::splat(C::Base::ONE), denominator);
        (self.numerator, *denominators) = (numerator.times(denominators), self.denominator.times(denominators));
    }
}

/// Does the addition that each of `sums` has prepared, which they did in their order.
/// `meanwhile` is called with the index of each.
#[inline(always)]
pub(super) fn finish_additions<C: Curve, P: LanesOf<C>>(
    sums: &mut [Accumulator<C, P>],
    denominators: &Coordinate<C, P>,
    mut meanwhile: impl FnMut(usize),
) {
    let mut inverse = invert::<C::Base, P>(denominators);
    for (index, sum) in sums.iter_mut().enumerate().rev() {
        meanwhile(index);
        let slope = sum.numerator.times(&inverse);
        let square = slope.square();
        inverse = sum.denominator.times(&inverse);
        let x = square - sum.x - sum.other_x;
        let y = sum.x.loose_difference(None, x).times(&slope) - sum.y;
        if sum.settled == 0 {
            (sum.x, sum.y) = (x, y);
        } else {
            [sum.x, sum.y] = select(P::from_bits(sum.settled), [sum.x, sum.y], [x, y]);
        }
    }
}

#[inline(never)]
fn invert<F: Field, P: Packed<Scalar = Fp<F::Modulus>>>(value: &F::Over<P>) -> F::Over<P> {
    vectorize!(P, || packed::invert::<F, P>(*value))
}
