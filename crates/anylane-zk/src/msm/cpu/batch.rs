//! Many affine sums in lanes, which each take one step for one inversion in all: five products and a square a step.

use anylane_field::Fp;
use anylane_field::algebra::{Algebra, Field, select};
use anylane_field::curve::{Curve, Projective};
use anylane_field::packed::{self, Packed};

/// The lanes in which the coordinates of `C` can be held.
pub(super) trait LanesOf<C: Curve>: Packed<Scalar = Fp<<C::Base as Field>::Modulus>> {}

impl<C: Curve, P: Packed<Scalar = Fp<<C::Base as Field>::Modulus>>> LanesOf<C> for P {}

/// A coordinate in each lane.
pub(super) type Coordinate<C, P> = <<C as Curve>::Base as Field>::Over<P>;

/// A sum in each lane, and the line on which it takes its next step. Masks have a bit for each lane.
pub(super) struct Sum<C: Curve, P: LanesOf<C>> {
    pub x: Coordinate<C, P>,
    pub y: Coordinate<C, P>,
    /// The lanes that hold the identity, whatever their coordinates.
    pub empty: u32,
    /// The lanes that the step leaves as they are.
    settled: u32,
    /// The `x` of the other point on the line.
    other_x: Coordinate<C, P>,
    /// The line's rise, times the runs of all lines before it.
    rise: Coordinate<C, P>,
    /// Its run, which is not zero, and may be a loose difference.
    run: Coordinate<C, P>,
}

impl<C: Curve, P: LanesOf<C>> Sum<C, P> {
    #[inline(always)]
    pub fn new([x, y]: [Coordinate<C, P>; 2]) -> Self {
        Self { x, y, empty: 0, settled: 0, other_x: x, rise: x, run: x }
    }

    /// Aims at the point `(x, y)`, or at its opposite in the lanes of `negated`, or at none in those of `idle`. `runs`
    /// is the product of the runs so far.
    #[inline(always)]
    pub fn aim(&mut self, [x, y]: [Coordinate<C, P>; 2], negated: u32, idle: u32, runs: &mut Coordinate<C, P>) {
        self.other_x = x;
        if self.empty | idle == 0 {
            self.run = x.loose_difference(None, self.x);
            let rise = y.loose_difference(Some(P::from_bits(negated)), self.y);
            let product = self.run.times(runs);
            self.rise = rise.times(runs);
            if P::to_bits(product.zeros()) == 0 {
                (self.settled, *runs) = (0, product);
                return;
            }
        }
        self.aim_with_care(y, negated, idle, runs);
    }

    /// As [`Self::aim`], where some lane is idle or empty, or has equal or opposite points.
    #[inline(never)]
    fn aim_with_care(&mut self, y: Coordinate<C, P>, negated: u32, idle: u32, runs: &mut Coordinate<C, P>) {
        P::vectorize(
            #[inline(always)]
            || {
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
                self.take(line, runs);
            },
        );
    }

    /// Aims at the sum itself. Lanes whose `y` is zero, as the identity's is, stay as they are.
    #[inline(always)]
    pub fn aim_at_itself(&mut self, runs: &mut Coordinate<C, P>) {
        (self.other_x, self.settled) = (self.x, P::to_bits(self.y.zeros()));
        self.take(self.tangent(), runs);
    }

    #[inline(always)]
    fn tangent(&self) -> [Coordinate<C, P>; 2] {
        let one = Algebra::splat(C::Base::ONE);
        Projective::<C, _>::from_raw([self.x, self.y, one, one]).tangent()
    }

    #[inline(always)]
    fn take(&mut self, [rise, run]: [Coordinate<C, P>; 2], runs: &mut Coordinate<C, P>) {
        self.run = select(P::from_bits(self.settled), Algebra::splat(C::Base::ONE), run);
        (self.rise, *runs) = (rise.times(runs), self.run.times(runs));
    }
}

/// Takes the step that each of `sums` has aimed at, which they did in their order. `meanwhile` is called with the index of each.
#[inline(always)]
pub(super) fn step<C: Curve, P: LanesOf<C>>(
    sums: &mut [Sum<C, P>],
    runs: &Coordinate<C, P>,
    mut meanwhile: impl FnMut(usize),
) {
    let mut inverse = invert::<C::Base, P>(runs);
    for (index, sum) in sums.iter_mut().enumerate().rev() {
        meanwhile(index);
        let slope = sum.rise.times(&inverse);
        let square = slope.square();
        inverse = sum.run.times(&inverse);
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
    P::vectorize(
        #[inline(always)]
        || packed::invert::<F, P>(*value),
    )
}
