//! What all CPU bodies share: vectors, threads, scratch memory and copies.

mod copy;
pub(crate) mod scratch;
mod vector;

use anylane_core::Result;
use rayon::prelude::*;

pub(crate) use copy::copy;
pub(crate) use vector::{Machine, Real, Wide, Work, each_vector, fold_vectors};

/// The least work that pays for waking another thread, in elements that are touched once: about 15 µs.
const TASK_WORK: usize = 1 << 16;
/// Tasks for each thread, so that uneven ones even out.
const TASKS_PER_THREAD: usize = 4;

/// How many of `items` each task takes, if one costs `work`. With one thread, one task takes them all.
pub(crate) fn task_size(threads: usize, items: usize, work: usize) -> usize {
    let most = if threads > 1 { threads * TASKS_PER_THREAD } else { 1 };
    items.div_ceil((items.saturating_mul(work) / TASK_WORK).clamp(1, most)).max(1)
}

/// Calls `task` with parts of `output`, which are whole items of `len` elements, and the number of each part's first.
pub(crate) fn share<T: Send>(
    threads: usize,
    output: &mut [T],
    len: usize,
    work: usize,
    task: &(dyn Fn(usize, &mut [T]) -> Result<()> + Sync),
) -> Result<()> {
    let items = task_size(threads, output.len().div_ceil(len), work);
    if items * len >= output.len() {
        return task(0, output);
    }
    output.par_chunks_mut(items * len).enumerate().try_for_each(|(index, part)| task(index * items, part))
}
