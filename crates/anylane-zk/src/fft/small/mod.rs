//! The CPU body of the FFT over a field that fits a word, on the columns of a matrix as they lie.

mod arithmetic;
mod loops;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::OnceLock;

use anylane_core::simd::Level;
use anylane_core::{Capabilities, Result, memory};
use anylane_field::{Fp, Modulus};
use anylane_runtime::internal::{Threads, get_or_make};
use anylane_runtime::watch;

use super::{Options, Order};
use arithmetic::Twiddle;
pub(crate) use arithmetic::{Arithmetic, Shoup, Solinas};
pub(crate) use loops::reversed;
use loops::{CHUNK, Loops, Powers, Tables, quartered};

/// A block of up to so many bytes goes through all its stages in the first-level cache.
const CACHED_BYTES: usize = 24 << 10;
/// About the words whose stage, or scaling, pays for waking a thread.
const GRAIN: usize = 1 << 15;

/// The factor of the first row, and the ratio between those of two rows.
pub(crate) type Scaling = [u64; 2];

pub(crate) fn integer<M: Modulus>(element: Fp<M>) -> u64 {
    element.to_limbs().as_ref()[0]
}

/// What is done to each column.
#[derive(Clone, Copy)]
pub(crate) struct Steps {
    pub inverse: bool,
    /// Of the coefficients.
    pub scaling: Option<Scaling>,
    pub input: Order,
    pub output: Order,
}

impl Steps {
    pub(super) fn new<M: Modulus>(&Options { inverse, coset, input, output }: &Options<Fp<M>>, log_len: u32) -> Self {
        let mut factors = [if inverse { Fp::from(1 << log_len) } else { Fp::ONE }, coset.unwrap_or(Fp::ONE)];
        if inverse {
            Fp::invert_all(&mut factors);
        }
        Self { inverse, scaling: Some(factors.map(integer)).filter(|&factors| factors != [1; 2]), input, output }
    }
}

pub(crate) struct Plan<A: Arithmetic> {
    field: A,
    log_len: u32,
    /// The root of unity, and its inverse.
    roots: [u64; 2],
    /// In one lane, and in the widest.
    loops: [Box<dyn Loops<A::Word>>; 2],
    /// By direction, and by the number of narrow stages.
    tables: [[OnceLock<Tables<A::Word>>; 5]; 2],
}

impl<A: Arithmetic> Plan<A> {
    pub fn new<M: Modulus>(field: A, level: Level, log_len: u32, root: Fp<M>) -> Self {
        let roots = [root, root.inverse().unwrap_or_default()].map(integer);
        let loops = [Level::best(Capabilities::SERIAL), level].map(|level| field.loops(level));
        Self { field, log_len, roots, loops, tables: Default::default() }
    }

    fn loops(&self, width: usize) -> &dyn Loops<A::Word> {
        &*self.loops[usize::from(1 << self.log_len >= CHUNK || width >= self.loops[1].lanes())]
    }

    fn power(&self, base: Twiddle<A::Word>, exponent: usize) -> Twiddle<A::Word> {
        (0..usize::BITS - exponent.leading_zeros()).rev().fold(self.field.twiddle(1), |power, bit| {
            let square = self.field.product(power, power);
            if exponent >> bit & 1 == 1 { self.field.product(square, base) } else { square }
        })
    }

    fn tables(&self, inverse: bool, width: usize) -> Result<&Tables<A::Word>> {
        let (lanes, len, direction) = (self.loops(width).lanes(), 1usize << self.log_len, usize::from(inverse));
        let stages = lanes.div_ceil(width).next_power_of_two().ilog2();
        get_or_make(&self.tables[direction][stages as usize], || {
            let (mut blocks, root) =
                (memory::vec_with_capacity(len / 2 + 1)?, self.field.twiddle(self.roots[direction]));
            blocks.push(self.field.twiddle(1));
            while blocks.len() < len / 2 {
                let step = self.power(root, len / 4 / blocks.len());
                (0..blocks.len()).for_each(|at| blocks.push(self.field.product(blocks[at], step)));
            }
            let mut narrow = memory::vec_with_capacity(2 * (len - (len >> stages)))?;
            for first in (0..len >> stages).step_by(lanes).filter(|_| stages > 0) {
                for (stage, part) in (0..stages).flat_map(|stage| (0..1 << stage).map(move |part| (stage, part))) {
                    for half in [0, 1] {
                        narrow.extend((first..first + lanes).map(|block| blocks[(block << stage) + part][half]));
                    }
                }
            }
            blocks.truncate((len / 2) >> stages);
            blocks.shrink_to_fit();
            Ok(Tables { blocks, narrow_stages: stages, narrow })
        })
    }

    /// From the natural order to the bit-reversed one, with no division by the length.
    fn butterflies(&self, threads: Threads<'_>, values: &mut [A::Word], width: usize, inverse: bool) -> Result<()> {
        let (loops, tables, total) = (self.loops(width), self.tables(inverse, width)?, values.len());
        let least = if tables.narrow_stages > 0 { tables.narrow_stages + loops.lanes().ilog2() } else { 0 };
        let splits = |log_rows: u32| log_rows >= least + 2 && (width << log_rows) * size_of::<A::Word>() > CACHED_BYTES;
        let grains = total / GRAIN;
        let tasks = total.div_ceil(threads.chunk_len(total, grains, 4)).next_power_of_two();
        // While the blocks are fewer than the tasks, each is shared.
        let mut log_rows = self.log_len;
        while 1 << (self.log_len - log_rows) < tasks && splits(log_rows) {
            let len = width
                << ((log_rows - 2).saturating_sub(tasks.ilog2() - (self.log_len - log_rows))).max(tables.narrow_stages);
            let pieces = values.chunks_mut(width << log_rows).enumerate().flat_map(|(index, block)| {
                let [a, b, c, d] = quartered(block).map(|run| run.chunks_mut(len));
                a.zip(b).zip(c.zip(d)).map(move |((a, b), (c, d))| (index, [a, b, c, d]))
            });
            let sweep = |(index, runs)| {
                loops.quarters(runs, index, tables);
                Ok(())
            };
            watch::stage(2.0 / f64::from(log_rows), || threads.map(pieces, sweep))?;
            log_rows -= 2;
        }
        threads.for_chunks(values, width << log_rows, &|first, block| {
            let mut waiting = vec![(block, log_rows, first / (width << log_rows))];
            while let Some((block, log_rows, index)) = waiting.pop() {
                if splits(log_rows) {
                    loops.quarters(quartered(block), index, tables);
                    let quarters = quartered(block).into_iter().enumerate().rev();
                    waiting.extend(quarters.map(|(at, quarter)| (quarter, log_rows - 2, 4 * index + at)));
                } else {
                    loops.block(block, log_rows, index, tables);
                }
            }
            Ok(())
        })
    }

    /// Multiplies each row by its factor. With a `source`, in bit-reversed order, the rows are first copied from there.
    fn scale(
        &self,
        threads: Threads<'_>,
        values: &mut [A::Word],
        width: usize,
        scaling: Scaling,
        source: Option<&[A::Word]>,
    ) -> Result<()> {
        let (field, loops, [first, step]) =
            (self.field, self.loops(width), scaling.map(|factor| self.field.twiddle(factor)));
        let (rows, mut powers) = (CHUNK.min(1 << self.log_len), Powers { step, by_words: Default::default() });
        // Short rows go in chunks, which have a factor for each word; long ones stay in the cache.
        let rows = if width < loops.lanes() { rows } else { rows.min(1 << (CACHED_BYTES / 8 / width).max(1).ilog2()) };
        if width < loops.lanes() {
            let all = Vec::from_iter(
                std::iter::successors(Some(field.twiddle(1)), |&power| Some(field.product(power, step))).take(rows),
            );
            powers.by_words =
                [0, 1].map(|half| all.iter().flat_map(|power| std::iter::repeat_n(power[half], width)).collect());
        }
        let (len, stride) = (rows * width, self.power(step, rows));
        let share = threads.chunk_len(values.len() / len, values.len() / GRAIN, 4) * len;
        watch::stage(0.0, || {
            threads.for_chunks(values, share, &|start, values| {
                let mut factor = field.product(first, self.power(step, start / width));
                for (row, chunk) in (start / width..).step_by(rows).zip(values.chunks_mut(len)) {
                    source.into_iter().for_each(|source| loops.gather(source, width, row, chunk));
                    // A constant factor treats the chunk as one row.
                    loops.scale(chunk, if scaling[1] == 1 { len } else { width }, factor, &powers);
                    factor = field.product(factor, stride);
                }
                Ok(())
            })
        })
    }

    /// Transforms each column of a matrix, which has some.
    pub fn columns(&self, threads: Threads<'_>, values: &mut [A::Word], width: usize, steps: Steps) -> Result<()> {
        let (Steps { inverse, scaling, input, output }, loops) = (steps, self.loops(width));
        let scale =
            |values: &mut _| scaling.map_or(Ok(()), |scaling| self.scale(threads, values, width, scaling, None));
        if input == Order::BitReversed {
            loops.reverse(values, width);
        }
        if !inverse {
            scale(values)?;
        }
        self.butterflies(threads, values, width, inverse)?;
        let is_scaled_by_rows = inverse && scaling.is_some_and(|[_, step]| step != 1);
        if output == Order::Natural || is_scaled_by_rows {
            loops.reverse(values, width);
        }
        if inverse {
            scale(values)?;
        }
        if output == Order::BitReversed && is_scaled_by_rows {
            loops.reverse(values, width);
        }
        Ok(())
    }

    /// Transforms polynomials that lie end to end.
    pub fn run(&self, threads: Threads<'_>, values: &mut [A::Word], steps: Steps) -> Result<()> {
        let (len, total) = (1 << self.log_len, values.len());
        let each = |threads: Threads<'_>, values: &mut [A::Word]| {
            let count = values.len() / len;
            (0..count).zip(values.chunks_mut(len)).try_for_each(|(done, values)| {
                watch::stage(1.0 / (count - done) as f64, || self.columns(threads, values, 1, steps))
            })
        };
        if total / len < threads.count() && len > GRAIN {
            return threads.together(|| each(threads, values));
        }
        let share = threads.chunk_len(total / len, total * 4 / GRAIN, 4) * len;
        threads.for_chunks(values, share, &|_, values| each(Threads::ONE, values))
    }

    /// Gives each block of `to` the values of one scaling of `coefficients`. Both are in bit-reversed order.
    #[cfg_attr(not(feature = "p3-0_8"), allow(dead_code))]
    pub fn evaluate(
        &self,
        threads: Threads<'_>,
        coefficients: &[A::Word],
        scalings: &[Scaling],
        to: &mut [A::Word],
    ) -> Result<()> {
        let width = coefficients.len() >> self.log_len;
        to.chunks_mut(coefficients.len()).zip(scalings).try_for_each(|(block, &scaling)| {
            self.scale(threads, block, width, scaling, Some(coefficients))?;
            self.butterflies(threads, block, width, false)
        })
    }
}
