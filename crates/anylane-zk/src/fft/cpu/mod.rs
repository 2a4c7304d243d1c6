//! The CPU body of the FFT: one pass over memory for each group of up to eleven bits of the index.
//!
//! A pass transforms *lines*, whose entries differ only in those bits, with one line to a lane. Taken from the top
//! bits down, the passes turn natural order into bit-reversed order, and taken from the bottom up they do the reverse.

mod line;
mod pass;
mod reversal;
mod strip;
mod tables;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use anylane_core::simd::prefetch;
use anylane_core::{Result, memory};
use anylane_field::packed::{MOST_LANES, Packed, Task, dispatch};
use anylane_field::{Fp, Modulus};
use anylane_runtime::internal::{Cores, Threads};
use anylane_runtime::watch::Meter;

use super::{Options, Order};
use pass::Pass;
use tables::{Powers, Tables};

/// The most bits that a pass takes. Eight 255-bit lines then fill 640 KiB of Zen 4's 1 MiB L2, where an entry and stage
/// cost about 8% more at 2^22 than at 2^20.
const WIDEST: u32 = 11;
/// The fewest entries that are worth a task, and that lie between two polls of the meter: 30 µs of a pass on Zen 4.
const GRAIN: usize = 1 << 11;
/// Several tasks for each thread even out their speeds.
const TASKS_PER_THREAD: usize = 8;

pub(super) struct Plan<M: Modulus> {
    pub log_len: u32,
    pub root: Fp<M>,
    widest: u32,
    /// The [`Tables`] of each kind of lane that has needed them.
    tables: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl<M: Modulus> Plan<M> {
    /// `root` has the order `2^log_len`.
    pub fn new(log_len: u32, root: Fp<M>) -> Self {
        Self { log_len, root, widest: WIDEST, tables: Default::default() }
    }

    /// Transforms each polynomial of `values`, of which there may be none.
    pub fn run(&self, cores: &Cores, values: &mut [Fp<M>], options: &Options<Fp<M>>, meter: Meter<'_>) -> Result<()> {
        if self.log_len == 0 || values.is_empty() {
            return meter.finish();
        }
        let threads = cores.threads();
        let tasks = if threads.count() == 1 { 1 } else { threads.count().saturating_mul(TASKS_PER_THREAD) };
        dispatch(cores.level(), FftTask { plan: self, values, options, share: Share { threads, tasks, meter } })
    }

    fn tables<P: Packed<Scalar = Fp<M>>>(&self) -> Result<Arc<Tables<M, P>>> {
        let mut kinds = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tables) = kinds.iter().find_map(|tables| Arc::clone(tables).downcast().ok()) {
            return Ok(tables);
        }
        let tables = Arc::new(Tables::new(self.log_len, self.root, self.widest)?);
        kinds.push(tables.clone());
        Ok(tables)
    }
}

/// A part of the work's share of the threads and of the meter.
#[derive(Clone, Copy)]
struct Share<'a> {
    threads: Threads<'a>,
    /// About how many tasks it should become.
    tasks: usize,
    meter: Meter<'a>,
}

type PieceWork<'a, T> = dyn Fn(usize, &mut [T], Share<'_>) -> Result<()> + Sync + 'a;

impl Share<'_> {
    /// The tasks to make of `len` entries, which is a power of two.
    fn tasks(self, len: usize) -> usize {
        1 << self.tasks.min(len / GRAIN).max(1).ilog2()
    }

    /// Cuts `values` into whole numbers of `unit`, and gives `work` each piece with its start and its share.
    fn split<T: Send>(self, values: &mut [T], unit: usize, work: &PieceWork<'_, T>) -> Result<()> {
        let (len, tasks) = (values.len(), self.tasks(values.len()));
        let piece = len.div_ceil(tasks).next_multiple_of(unit);
        if piece >= len {
            return work(0, values, self);
        }
        let tasks = self.tasks.div_ceil(len.div_ceil(piece));
        self.threads.for_chunks(values, piece, &|start, values| {
            work(start, values, Share { tasks, ..self.part(values.len() as f64 / len as f64) })
        })
    }

    fn part(self, fraction: f64) -> Self {
        Self { meter: self.meter.part(fraction), ..self }
    }
}

/// Splits `values` into chunks of `chunk_len`, round-robin among `workers`, which gives each some columns of a matrix.
fn round_robin<T>(values: &mut [T], chunk_len: usize, workers: usize) -> Result<Vec<Vec<&mut [T]>>> {
    let each = values.len() / chunk_len / workers;
    let mut shares = (0..workers).map(|_| memory::vec_with_capacity(each)).collect::<Result<Vec<_>>>()?;
    values.chunks_mut(chunk_len).zip((0..workers).cycle()).for_each(|(chunk, worker)| shares[worker].push(chunk));
    Ok(shares)
}

/// Asks for each cache line of `values`, which need not start on one.
#[inline(always)]
fn prefetch_all<T>(values: &[T]) {
    for line in 0..=size_of_val(values).div_ceil(memory::ALIGNMENT) {
        prefetch(values.as_ptr().wrapping_byte_add((line * memory::ALIGNMENT).min(size_of_val(values) - 1)));
    }
}

/// The low `bits` bits of `index`, backwards.
#[inline(always)]
fn reversed(index: usize, bits: u32) -> usize {
    index.reverse_bits().unbounded_shr(usize::BITS - bits)
}

struct FftTask<'a, M: Modulus> {
    plan: &'a Plan<M>,
    values: &'a mut [Fp<M>],
    options: &'a Options<Fp<M>>,
    share: Share<'a>,
}

impl<M: Modulus> Task<M> for FftTask<'_, M> {
    type Output = Result<()>;

    fn run<P: Packed<Scalar = Fp<M>>>(self) -> Result<()> {
        let Self { plan: &Plan { log_len, widest, .. }, values, options, share } = self;
        let (tables, len, total) = (&*self.plan.tables::<P>()?, 1 << log_len, values.len());
        let shift = options.coset.and_then(|shift| if options.inverse { shift.inverse() } else { Some(shift) });
        let shifts = shift.map(|shift| Powers::new(shift, log_len)).transpose()?;

        // Short polynomials take a lane each. One that would leave lanes idle is cut, if both halves can fill them.
        let in_lanes = match log_len {
            _ if log_len > widest => 0,
            _ if len < MOST_LANES * MOST_LANES => total,
            _ => total - total % (P::LANES * len),
        };
        let (whole, cut) = values.split_at_mut(in_lanes);
        if !whole.is_empty() {
            let pass = Pass::new(tables, options, shifts.as_ref(), 0..log_len, 0)?;
            pass.run(whole, share.part(in_lanes as f64 / total as f64))?;
        }
        if cut.is_empty() {
            return Ok(());
        }

        let count = log_len.div_ceil(widest).max(2);
        let edge = |index: u32| (log_len * index).div_ceil(count).min(log_len);
        let passes = (0..count).map(|number| {
            let index = if options.input == Order::Natural { count - 1 - number } else { number };
            Pass::new(tables, options, shifts.as_ref(), edge(index)..edge(index + 1), edge(index + 2) - edge(index + 1))
        });
        let passes = passes.collect::<Result<Vec<_>>>()?;
        let reordering = if options.input == options.output { 0.1 } else { 0.0 };
        share.part(cut.len() as f64 / total as f64).split(cut, len, &|_, polynomials, share| {
            let share = share.part(len as f64 / polynomials.len() as f64);
            for values in polynomials.chunks_mut(len) {
                for pass in &passes {
                    pass.run(values, share.part((1.0 - reordering) / f64::from(count)))?;
                }
                if options.input == options.output {
                    reversal::reverse(values, share.part(reordering))?;
                }
            }
            Ok(())
        })
    }
}
