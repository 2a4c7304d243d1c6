//! Running the pieces of a job on the caller's threads.

use anylane_core::Result;
use rayon::prelude::*;

/// Gives `work` each piece and its index, until one fails. A lone piece runs without rayon.
pub(crate) fn for_each<T: Send>(mut pieces: Vec<T>, work: impl Fn(usize, T) -> Result<()> + Sync) -> Result<()> {
    if pieces.len() <= 1 {
        return pieces.pop().map_or(Ok(()), |piece| work(0, piece));
    }
    pieces.into_par_iter().with_max_len(1).enumerate().try_for_each(|(index, piece)| work(index, piece))
}
