//! Moving the entries of one line for each lane between memory and lanes.

use anylane_field::packed::{MOST_LANES, Packed};
use anylane_field::{Fp, Modulus};

use super::prefetch_all;

/// The lines that one task has.
pub(super) enum Lines<'a, 'b, T> {
    /// They lie end to end.
    Rows(&'a mut [T]),
    /// They lie side by side, and have one entry in each slice.
    Columns(&'a mut [&'b mut [T]]),
}

/// A line for each lane.
pub(super) struct Strip<'a, 'b, M: Modulus> {
    pub lines: Lines<'a, 'b, Fp<M>>,
    /// Where each starts.
    pub places: [usize; MOST_LANES],
}

impl<M: Modulus> Strip<'_, '_, M> {
    /// Rows need no hint, as they are visited in order.
    #[inline(always)]
    pub fn prefetch<P: Packed>(&self, indices: impl Iterator<Item = usize>) {
        if let Lines::Columns(rows) = &self.lines {
            indices.for_each(|index| prefetch_all(&rows[index][self.places[0]..][..P::LANES]));
        }
    }

    #[inline(always)]
    pub fn load<P: Packed<Scalar = Fp<M>>>(&self, index: usize) -> P {
        match &self.lines {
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
    pub fn store<P: Packed<Scalar = Fp<M>>>(&mut self, index: usize, entry: P) {
        match &mut self.lines {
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
