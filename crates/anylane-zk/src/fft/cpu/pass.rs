//! One pass over memory: where its lines lie, and what their entries are multiplied by on the way in and out.

use std::ops::Range;

use anylane_core::Result;
use anylane_field::packed::{MOST_LANES, Packed};
use anylane_field::{Fp, Modulus, vectorize};
use anylane_runtime::watch::Meter;

use super::line::Line;
use super::strip::{Lines, Strip};
use super::tables::{Powers, Tables, geometric};
use super::{GRAIN, Share, reversed, round_robin};
use crate::fft::{Options, Order};

/// The entries of a column that are prefetched together, so that their page walks overlap. On Zen 4 at 2^20, waiting
/// for them takes about 4% of the time, and took 11% one by one.
const BURST: usize = 4;

pub(super) struct Pass<'a, M: Modulus, P: Packed> {
    tables: &'a Tables<M, P>,
    options: &'a Options<Fp<M>>,
    /// What the coefficients are multiplied by: the powers of a coset's shift, or of its inverse.
    shifts: Option<&'a Powers<M>>,
    /// It takes `width` bits of the index, from bit `low` up.
    low: u32,
    width: u32,
    /// The width of the pass over the bits just above.
    above: u32,
    is_first: bool,
    is_last: bool,
    /// Factors that are the same for all lines, if there are any: of the input, or for an inverse of the output.
    weights: Vec<P>,
}

impl<'a, M: Modulus, P: Packed<Scalar = Fp<M>>> Pass<'a, M, P> {
    pub fn new(
        tables: &'a Tables<M, P>,
        options: &'a Options<Fp<M>>,
        shifts: Option<&'a Powers<M>>,
        bits: Range<u32>,
        above: u32,
    ) -> Result<Self> {
        let (low, width, is_top) = (bits.start, bits.end - bits.start, bits.end == tables.log_len);
        let (is_first, is_last) = if options.input == Order::Natural { (is_top, low == 0) } else { (low == 0, is_top) };
        // The lines that hold the coefficients have every `2^(log_len - width)`th of them.
        let has_coefficients = if options.inverse { is_last } else { is_first };
        let ratio = shifts.filter(|_| has_coefficients).map(|shifts| shifts.get(1 << (tables.log_len - width)));
        let scale = (options.inverse && is_first && is_last).then_some(tables.scale);
        let len = if ratio.or(scale).is_some() { 1 << width } else { 0 };
        let weights = geometric([scale, ratio].map(|factor| factor.unwrap_or(Fp::ONE)), len, P::splat)?;
        Ok(Self { tables, options, shifts, low, width, above, is_first, is_last, weights })
    }

    /// `values` is one polynomial, or any number if this pass is the only one.
    pub fn run(&self, values: &mut [Fp<M>], share: Share<'_>) -> Result<()> {
        let (columns, block) = (1 << self.low, 1 << (self.low + self.width));
        if self.low == 0 {
            return share.split(values, P::LANES * block, &|start, rows, share| {
                self.transform(rows.len() / block, Lines::Rows(rows), start, share.meter)
            });
        }
        share.split(values, block, &|start, blocks, share| {
            let workers = share.tasks(block).min(columns / MOST_LANES);
            let (run, meter) = (columns / workers, share.meter.each(blocks.len() / block * workers));
            blocks.chunks_mut(block).zip((start..).step_by(block)).try_for_each(|(values, start)| {
                let transform = |(worker, mut rows): (usize, Vec<_>)| {
                    self.transform(run, Lines::Columns(&mut rows), start + worker * run, meter)
                };
                share.threads.map(round_robin(values, run, workers)?.into_iter().enumerate(), transform).map(drop)
            })
        })
    }

    /// On its way to the next pass, entry `k` of the line that starts at index `start` is multiplied by
    /// `first * ratio^k`. That is its twiddle, with whatever else the weights cannot hold.
    fn factors(&self, start: usize) -> [Fp<M>; 2] {
        let (log_len, end, inverse) = (self.tables.log_len, self.low + self.width, self.options.inverse);
        let (column, block) = (start & ((1 << self.low) - 1), start >> end);
        let root = |exponent: usize| self.tables.roots.get(if inverse { exponent.wrapping_neg() } else { exponent });
        // `k` ends up in the index of the result, from bit `place` on.
        let (mut first, mut ratio, place) = match self.options.input {
            Order::Natural => (Fp::ONE, root(column << (log_len - end)), log_len - end),
            Order::BitReversed => {
                let row = reversed(block, self.above) << (log_len - end - self.above);
                (root(row * column), root(row << self.low), self.low)
            }
        };
        match self.shifts {
            Some(shifts) if inverse => ratio *= shifts.get(1 << place),
            Some(shifts) if self.is_first => first *= shifts.get(column + reversed(block, log_len - end)),
            _ => {}
        }
        [if self.is_first && inverse { first * self.tables.scale } else { first }, ratio]
    }

    /// Transforms `count` lines, of which the first starts at index `start`.
    fn transform(&self, count: usize, lines: Lines<'_, '_, Fp<M>>, start: usize, meter: Meter<'_>) -> Result<()> {
        let (mut line, mut strip) = (Line::new(self.width, &self.tables.twiddles)?, Strip { lines, places: [0; _] });
        let (step, between_polls) =
            (if self.low == 0 { 1 << self.width } else { 1 }, P::LANES.max(GRAIN >> self.width));
        let mut factors = [[Fp::ZERO; MOST_LANES]; 2];
        for piece in (0..count).step_by(between_polls) {
            for first in (piece..count.min(piece + between_polls)).step_by(P::LANES) {
                for (lane, place) in strip.places[..P::LANES].iter_mut().enumerate() {
                    // Lanes past the last line repeat it.
                    *place = (first + lane).min(count - 1) * step;
                    if !self.is_last {
                        [factors[0][lane], factors[1][lane]] = self.factors(start + *place);
                    }
                }
                self.read(&strip, &mut line);
                self.write(&mut strip, &line, &factors);
            }
            meter.each(count.div_ceil(between_polls)).finish()?;
        }
        Ok(())
    }

    /// Rows are read in the order of memory. Columns are read in the order of `line`, which works while they arrive.
    #[inline(never)]
    fn read(&self, strip: &Strip<'_, '_, M>, line: &mut Line<'_, P>) {
        let (width, len, is_natural) = (self.width, 1 << self.width, self.options.input == Order::Natural);
        let is_scattered = is_natural && self.low == 0;
        let place = |nth: usize| if is_natural && !is_scattered { reversed(nth, width) } else { nth & (len - 1) };
        let batch = if is_scattered { len } else { BURST.min(len) };
        vectorize!(P, || {
            for first in (0..len).step_by(batch) {
                strip.prefetch::<P>((first + BURST..first + 2 * BURST).map(place));
                for nth in first..first + batch {
                    let (entry, slot): (P, _) =
                        (strip.load(place(nth)), if is_scattered { reversed(nth, width) } else { nth });
                    if self.weights.is_empty() || self.options.inverse {
                        line.entries[slot] = entry.loosen();
                    } else {
                        line.entries[slot] = (entry * self.weights[reversed(slot, width)]).loosen();
                    }
                }
                line.advance(first..first + batch);
            }
        });
    }

    /// The last pass writes in the order of memory, and the others in that of their `factors`.
    #[inline(never)]
    fn write(&self, strip: &mut Strip<'_, '_, M>, line: &Line<'_, P>, factors: &[[Fp<M>; MOST_LANES]; 2]) {
        let is_natural = match self.is_first && self.is_last {
            true => self.options.output == Order::Natural,
            false => self.options.input != Order::Natural,
        };
        let (width, mask) = (self.width, (1 << self.width) - 1);
        let ordered = |index: usize| if is_natural { index & mask } else { reversed(index, width) };
        // The transform with the inverse root is the same one, read backwards.
        let entry =
            |index: usize| &line.entries[if self.options.inverse { index.wrapping_neg() & mask } else { index }];
        vectorize!(P, || {
            if self.is_last {
                for place in 0..mask + 1 {
                    if place % BURST == 0 {
                        strip.prefetch::<P>((place + BURST..place + 2 * BURST).map(|place| place & mask));
                    }
                    let (index, is_weighted) = (ordered(place), self.options.inverse && !self.weights.is_empty());
                    let entry = P::settle(*entry(index));
                    strip.store(place, if is_weighted { entry * self.weights[index] } else { entry });
                }
                return;
            }
            let (mut factor, ratio) = (P::load(&factors[0]), P::load(&factors[1]));
            for index in 0..mask + 1 {
                if index % BURST == 0 {
                    strip.prefetch::<P>((index + BURST..index + 2 * BURST).map(ordered));
                }
                let entry = P::settle(*entry(index)) * factor;
                factor = factor * ratio;
                strip.store(ordered(index), entry);
            }
        });
    }
}
