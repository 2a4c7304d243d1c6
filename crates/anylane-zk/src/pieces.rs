//! Running the pieces of a job on the caller's threads.

use std::sync::{Mutex, PoisonError};

use anylane_core::Result;
use rayon::prelude::*;

/// Gives `work` each piece and its index, until one fails. A lone piece runs without rayon.
pub(crate) fn for_each<T: Send>(pieces: Vec<T>, work: impl Fn(usize, T) -> Result<()> + Sync) -> Result<()> {
    each(usize::MAX, pieces.into_iter().enumerate().collect(), |(index, piece)| work(index, piece)).map(drop)
}

/// What `work` gives for each item, in their order, until one fails. One thread or a lone item runs without rayon.
pub(crate) fn each<T: Send, R: Send>(
    threads: usize,
    items: Vec<T>,
    work: impl Fn(T) -> Result<R> + Send + Sync,
) -> Result<Vec<R>> {
    if threads == 1 || items.len() <= 1 {
        return items.into_iter().map(work).collect();
    }
    let slots: Vec<_> = items.into_iter().map(|item| Mutex::new((Some(item), None))).collect();
    in_parallel(slots.len(), &|index| {
        let (item, result) = &mut *slots[index].lock().unwrap_or_else(PoisonError::into_inner);
        item.take().map(&work).transpose().map(|done| *result = done)
    })?;
    Ok(slots.into_iter().filter_map(|slot| slot.into_inner().ok()?.1).collect())
}

/// Not generic, or rayon would be compiled again for each caller and each field, in every program that uses one.
fn in_parallel(count: usize, work: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
    (0..count).into_par_iter().with_max_len(1).try_for_each(work)
}
