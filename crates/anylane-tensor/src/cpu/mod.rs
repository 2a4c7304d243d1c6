//! What all CPU bodies share: vectors, threads, scratch memory and copies.

mod activation;
mod copy;
pub(crate) mod scratch;
mod vector;

use anylane_core::Result;
use anylane_runtime::internal::Threads;

pub(crate) use activation::activate;
pub(crate) use copy::copy;
pub(crate) use vector::{Machine, Real, Wide, Work, each_vector, fold_vectors};

/// The least work that pays for waking another thread, in elements that are touched once: about 15 µs.
const TASK_WORK: usize = 1 << 16;
/// Tasks for each thread, so that uneven ones even out.
const TASKS_PER_THREAD: usize = 4;

/// How many of `items` each task takes, if one costs `work`.
pub(crate) fn task_size(threads: Threads<'_>, items: usize, work: usize) -> usize {
    threads.chunk_len(items, items.saturating_mul(work) / TASK_WORK, TASKS_PER_THREAD)
}

/// Calls `task` with parts of `output`, which are whole items of `len` elements, and the number of each part's first.
pub(crate) fn share<T: Send>(
    threads: Threads<'_>,
    output: &mut [T],
    len: usize,
    work: usize,
    task: &(dyn Fn(usize, &mut [T]) -> Result<()> + Sync),
) -> Result<()> {
    let items = task_size(threads, output.len().div_ceil(len), work);
    threads.for_chunks(output, items * len, &|start, part| task(start / len, part))
}
