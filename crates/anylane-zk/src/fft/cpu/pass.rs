//! One pass over memory: where its lines lie, and what their entries are multiplied by on the way in and out.

use std::ops::Range;

use anylane_core::simd::prefetch;
use anylane_core::{Result, memory};
use anylane_field::packed::{MOST_LANES, Packed};
use anylane_field::{Fp, Modulus};

use super::line::Line;
use super::tables::{Coset, Tables, geometric};
use super::{GRAIN, Share, deal, prefetch_all, reversed};
use crate::fft::{Job, Order};
use crate::pieces::for_each;
use crate::watch::Meter;

/// How many entries ahead memory is asked for.
const AHEAD: usize = 8;

pub(super) struct Pass<'a, M: Modulus, P: Packed> {
    tables: &'a Tables<M, P>,
    job: &'a Job<Fp<M>>,
    coset: Option<&'a Coset<M>>,
    /// It takes `width` bits of the index, from bit `low` up.
    low: u32,
    width: u32,
    /// The width of the pass over the bits just above.
    above: u32,
    is_first: bool,
    is_last: bool,
    /// The part of a coset's factors that is the same for all lines, if they fall on the way in.
    weights: Vec<P>,
}

/// The lines that one task has.
enum Lines<'a, 'b, T> {
    /// They lie end to end.
    Rows(&'a mut [T]),
    /// They lie side by side, and have one entry in each slice.
    Columns(&'a mut [&'b mut [T]]),
}

impl<'a, M: Modulus, P: Packed<Scalar = Fp<M>>> Pass<'a, M, P> {
    pub fn new(
        tables: &'a Tables<M, P>,
        job: &'a Job<Fp<M>>,
        coset: Option<&'a Coset<M>>,
        bits: Range<u32>,
        above: u32,
    ) -> Result<Self> {
        let (low, width, is_top) = (bits.start, bits.end - bits.start, bits.end == tables.log_len);
        let (is_first, is_last) = if job.input == Order::Natural { (is_top, low == 0) } else { (low == 0, is_top) };
        let weights = match coset {
            Some(Coset(shifts)) if is_first && !job.inverse => {
                geometric(shifts.get(1 << (tables.log_len - width)), 1 << width, P::splat)?
            }
            _ => Vec::new(),
        };
        Ok(Self { tables, job, coset, low, width, above, is_first, is_last, weights })
    }

    /// `values` is one polynomial, or any number if this pass is the only one.
    pub fn run(&self, values: &mut [Fp<M>], share: Share<'_>) -> Result<()> {
        let (columns, block) = (1 << self.low, 1 << (self.low + self.width));
        if self.low == 0 {
            return share.split(values, P::LANES * block, |start, rows, share| {
                self.transform(rows.len() / block, Lines::Rows(rows), start, share.meter)
            });
        }
        share.split(values, block, |start, blocks, share| {
            let hands = share.tasks(block).min(columns / MOST_LANES);
            let (run, meter) = (columns / hands, share.meter.each(blocks.len() / block * hands));
            blocks.chunks_mut(block).zip((start..).step_by(block)).try_for_each(|(values, start)| {
                for_each(deal(values, run, hands)?, |hand, mut rows| {
                    self.transform(run, Lines::Columns(&mut rows), start + hand * run, meter)
                })
            })
        })
    }

    /// Entry `k` of the transformed line that starts at index `start` is multiplied by `first * ratio^k`.
    fn factors(&self, start: usize) -> [Fp<M>; 2] {
        let (log_len, end) = (self.tables.log_len, self.low + self.width);
        let (column, block) = (start & ((1 << self.low) - 1), start >> end);
        let root =
            |exponent: usize| self.tables.roots.get(if self.job.inverse { exponent.wrapping_neg() } else { exponent });
        let [mut first, mut ratio] = match self.job.input {
            _ if self.is_last => [Fp::ONE; 2],
            Order::Natural => [Fp::ONE, root(column << (log_len - end))],
            Order::BitReversed => {
                let row = reversed(block, self.above) << (log_len - end - self.above);
                [root(row * column), root(row << self.low)]
            }
        };
        // In the first pass and in the last, entry `k` is entry `offset + k * 2^(log_len - width)` of its polynomial.
        let offset = column + reversed(block, log_len - end);
        match self.coset {
            Some(Coset(shifts)) if self.is_first && !self.job.inverse => first *= shifts.get(offset),
            Some(Coset(shifts)) if self.is_last && self.job.inverse => {
                [first, ratio] = [shifts.get(offset), shifts.get(1 << (log_len - self.width))];
            }
            _ => {}
        }
        [if self.is_first && self.job.inverse { first * self.tables.scale } else { first }, ratio]
    }

    /// Transforms `count` lines, of which the first starts at index `start`.
    fn transform(&self, count: usize, mut lines: Lines<'_, '_, Fp<M>>, start: usize, meter: Meter<'_>) -> Result<()> {
        let (len, leaf) = (1 << self.width, 4 >> (self.width % 2));
        let mut line = Line { entries: memory::vec_with_capacity(len)?, twiddles: &self.tables.twiddles, leaf };
        let has_ratio = !self.is_last || self.job.inverse && self.coset.is_some();
        let has_factor = has_ratio || self.is_first && self.job.inverse;
        let (step, between_polls) = (if self.low == 0 { len } else { 1 }, (GRAIN / len).max(P::LANES));
        for piece in (0..count).step_by(between_polls) {
            for first in (piece..count.min(piece + between_polls)).step_by(P::LANES) {
                let mut factors = [[Fp::ZERO; MOST_LANES]; 2];
                for lane in 0..if has_factor { P::LANES } else { 0 } {
                    [factors[0][lane], factors[1][lane]] = self.factors(start + (first + lane) * step);
                }
                let mut strip = Strip { lines: &mut lines, len, places: [0; MOST_LANES] };
                // Lanes past the last line repeat it.
                strip.places = std::array::from_fn(|lane| (first + lane).min(count - 1) * step);
                self.read(&strip, &mut line);
                self.write(&mut strip, &line, has_factor.then_some(&factors[0]), has_ratio.then_some(&factors[1]));
            }
            meter.each(count.div_ceil(between_polls)).finish()?;
        }
        Ok(())
    }

    #[inline(never)]
    fn read(&self, strip: &Strip<'_, '_, '_, M>, line: &mut Line<'_, P>) {
        line.entries.clear();
        let (width, is_natural) = (self.width, self.job.input == Order::Natural);
        let place = |turn: usize| if is_natural { reversed(turn, width) } else { turn & (strip.len - 1) };
        P::vectorize(
            #[inline(always)]
            || {
                for turn in 0..strip.len {
                    strip.prefetch::<P>(place(turn + AHEAD));
                    let entry: P = strip.load(place(turn));
                    line.push(match self.weights.get(reversed(turn, width)) {
                        Some(&weight) => entry * weight,
                        None => entry,
                    });
                }
            },
        );
    }

    #[inline(never)]
    fn write(
        &self,
        strip: &mut Strip<'_, '_, '_, M>,
        line: &Line<'_, P>,
        first: Option<&[Fp<M>; MOST_LANES]>,
        ratio: Option<&[Fp<M>; MOST_LANES]>,
    ) {
        let is_natural = match self.is_first && self.is_last {
            true => self.job.output == Order::Natural,
            false => self.job.input != Order::Natural,
        };
        let (width, mask) = (self.width, strip.len - 1);
        let place = |index: usize| if is_natural { index & mask } else { reversed(index, width) };
        P::vectorize(
            #[inline(always)]
            || {
                let (mut factor, ratio) = (first.map(|first| P::load(first)), ratio.map(|ratio| P::load(ratio)));
                for index in 0..=mask {
                    strip.prefetch::<P>(place(index + AHEAD));
                    // The transform with the inverse root is the same one, read backwards.
                    let source = if self.job.inverse { index.wrapping_neg() & mask } else { index };
                    let mut entry = P::settle(line.entries[source]);
                    if let Some(factor) = &mut factor {
                        entry = entry * *factor;
                        if let Some(ratio) = &ratio {
                            *factor = *factor * *ratio;
                        }
                    }
                    strip.store(place(index), entry);
                }
            },
        );
    }
}

/// A line for each lane.
struct Strip<'a, 'b, 'c, M: Modulus> {
    lines: &'a mut Lines<'b, 'c, Fp<M>>,
    len: usize,
    /// Where each starts.
    places: [usize; MOST_LANES],
}

impl<M: Modulus> Strip<'_, '_, '_, M> {
    #[inline(always)]
    fn prefetch<P: Packed>(&self, index: usize) {
        match &*self.lines {
            Lines::Rows(rows) => self.places[..P::LANES].iter().for_each(|place| prefetch(&rows[place + index])),
            Lines::Columns(rows) => prefetch_all(&rows[index][self.places[0]..][..P::LANES]),
        }
    }

    #[inline(always)]
    fn load<P: Packed<Scalar = Fp<M>>>(&self, index: usize) -> P {
        match &*self.lines {
            Lines::Rows(rows) => {
                let mut entries = [&rows[self.places[0] + index]; MOST_LANES];
                for lane in 1..P::LANES {
                    entries[lane] = &rows[self.places[lane] + index];
                }
                P::gather_scaled(entries)
            }
            Lines::Columns(rows) => P::load_scaled(&rows[index][self.places[0]..]),
        }
    }

    #[inline(always)]
    fn store<P: Packed<Scalar = Fp<M>>>(&mut self, index: usize, entry: P) {
        match self.lines {
            Lines::Rows(rows) => {
                let mut entries = [Fp::ZERO; MOST_LANES];
                entry.store_scaled(&mut entries);
                for lane in 0..P::LANES {
                    rows[self.places[lane] + index] = entries[lane];
                }
            }
            Lines::Columns(rows) => entry.store_scaled(&mut rows[index][self.places[0]..]),
        }
    }
}
