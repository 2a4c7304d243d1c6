//! What all CPU bodies share: vectors, threads, scratch memory and copies.

mod activation;
mod copy;
pub(crate) mod scratch;
mod vector;
pub(crate) mod windows;

use anylane_core::Result;
use anylane_core::simd::Level;
use anylane_runtime::internal::{Threads, context};
use bytemuck::{Pod, cast_slice_mut};

use crate::Tensor;
pub(crate) use activation::{activate, activate_rows};
pub(crate) use copy::copy;
pub(crate) use vector::{CHAINS, Chains, Real, SimdFor, Wide, Work, each_vector, fold_vectors};

/// The least work that pays for waking another thread, in elements that are touched once: about 15 µs.
const TASK_WORK: usize = 1 << 16;
/// Tasks for each thread, so that uneven ones even out.
const TASKS_PER_THREAD: usize = 4;

/// How many of `items` each task takes, if one costs `work`.
pub(crate) fn task_size(threads: Threads<'_>, items: usize, work: usize) -> usize {
    threads.chunk_len(items, items.saturating_mul(work) / TASK_WORK, TASKS_PER_THREAD)
}

/// Given the instruction set, the index of an item, and memory for some items from that one on.
type Filler<'a, T> = &'a (dyn Fn(Level, usize, &mut [T]) + Sync);

/// Fills a new tensor on its session's threads. It is made of items of `len` elements, each of which costs `work`.
pub(crate) fn fill<T: Pod>(result: Tensor, len: usize, work: usize, task: Filler<'_, T>) -> Result<Tensor> {
    fill_bytes(result, len * size_of::<T>(), work, &|level, first, part| task(level, first, cast_slice_mut(part)))
}

/// Not generic, so that the sharing among threads is compiled once.
fn fill_bytes(mut result: Tensor, len: usize, work: usize, task: Filler<'_, u8>) -> Result<Tensor> {
    let (session, bytes) = (result.session().clone(), result.host_mut()?);
    context(&session).run_natively(|cores| {
        let items = task_size(cores.threads(), bytes.len().div_ceil(len), work);
        cores.threads().for_chunks(bytes, items * len, &|start, part| {
            task(cores.level(), start / len, part);
            Ok(())
        })
    })?;
    Ok(result)
}
