//! Running the pieces of a job on the caller's threads.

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
    items.into_par_iter().with_max_len(1).map(work).collect()
}
