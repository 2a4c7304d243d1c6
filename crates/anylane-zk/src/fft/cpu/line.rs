//! The FFT of a line in each lane, by decimation in time, two stages at once and depth first.

use std::ops::Range;

use anylane_core::{Result, memory};
use anylane_field::algebra::Field;
use anylane_field::packed::Packed;
use anylane_field::vectorize;

/// The entries of the lines, which start in bit-reversed order and end in natural order.
pub(super) struct Line<'a, P: Packed> {
    /// Each is one reduced value, plus or minus at most two terms.
    pub entries: Vec<P::Loose>,
    /// The first half of the powers of a root, whose order is at least the line's length.
    twiddles: &'a [P::Twiddle],
    /// The length of the first transforms: 4, or 2 if the stages are odd in number.
    leaf: usize,
}

impl<'a, P: Packed> Line<'a, P> {
    pub fn new(width: u32, twiddles: &'a [P::Twiddle]) -> Result<Self> {
        let entries = memory::filled_vec(1 << width, P::splat(Field::ZERO).loosen())?;
        Ok(Self { entries, twiddles, leaf: 4 >> (width % 2) })
    }

    /// Finishes the transforms that end with the entries of `arrived`, which are reduced. Those before have been
    /// given already.
    #[inline(never)]
    pub fn advance(&mut self, arrived: Range<usize>) {
        vectorize!(P, || {
            let fourth_root = &self.twiddles[self.twiddles.len() / 2];
            for end in (arrived.start + self.leaf..arrived.end + 1).step_by(self.leaf) {
                match &mut self.entries[end - self.leaf..end] {
                    [a, b] => [*a, *b] = P::butterfly(*a, *b),
                    [a, b, c, d] => [*a, *b, *c, *d] = radix_4_butterfly::<P>([*a, *b, *c, *d], fourth_root),
                    _ => {}
                }
                let mut len = 4 * self.leaf;
                while end & (len - 1) == 0 {
                    radix_4_stage::<P>(&mut self.entries[end - len..end], self.twiddles);
                    len *= 4;
                }
            }
        });
    }
}

/// The transform of four reduced values.
#[inline(always)]
fn radix_4_butterfly<P: Packed>([a, b, c, d]: [P::Loose; 4], fourth_root: &P::Twiddle) -> [P::Loose; 4] {
    let ([a, b], [c, d]) = (P::butterfly(a, b), P::butterfly(c, d));
    let ([a, c], [b, d]) = (P::butterfly(a, c), P::butterfly(b, P::turn(&d, fourth_root)));
    [a, b, c, d]
}

/// Makes one transform of the four that are the quarters of `entries`.
#[inline(always)]
fn radix_4_stage<P: Packed>(entries: &mut [P::Loose], twiddles: &[P::Twiddle]) {
    let (quarter, (first_quarter, second_quarter)) = (entries.len() / 4, twiddles.split_at(twiddles.len() / 2));
    let stride = first_quarter.len() >> quarter.ilog2();
    let (low, high) = entries.split_at_mut(2 * quarter);
    let ((a, b), (c, d)) = (low.split_at_mut(quarter), high.split_at_mut(quarter));
    let settled =
        [P::settle(a[0]).loosen(), P::settle(b[0]).loosen(), P::settle(c[0]).loosen(), P::settle(d[0]).loosen()];
    [a[0], b[0], c[0], d[0]] = radix_4_butterfly::<P>(settled, &second_quarter[0]);
    for index in 1..quarter {
        let (a, b, c, d, power) = (&mut a[index], &mut b[index], &mut c[index], &mut d[index], index * stride);
        let [third, fourth] = P::butterfly(*c, P::turn(d, &twiddles[2 * power]));
        let [first, second] = P::butterfly(P::settle(*a).loosen(), P::turn(b, &twiddles[2 * power]));
        [*a, *c] = P::butterfly(first, P::turn(&third, &first_quarter[power]));
        [*b, *d] = P::butterfly(second, P::turn(&fourth, &second_quarter[power]));
    }
}
