//! Arrays that start on a cache line.

use std::ops::{Deref, DerefMut};

use anylane_core::Result;
use anylane_core::memory::{ALIGNMENT, vec_with_capacity};

#[derive(Default)]
pub(crate) struct Aligned<T> {
    /// It never grows, so its elements never move.
    padded: Vec<T>,
    start: usize,
}

impl<T: Copy + Default> Aligned<T> {
    pub fn zeros(len: usize) -> Result<Self> {
        let mut padded = vec_with_capacity::<T>(len.saturating_add(ALIGNMENT / size_of::<T>()))?;
        let start = padded.as_ptr().addr().wrapping_neg() % ALIGNMENT / size_of::<T>();
        padded.resize(start + len, T::default());
        Ok(Self { padded, start })
    }

    pub fn from_fn(len: usize, mut element: impl FnMut(usize) -> T) -> Result<Self> {
        let mut array = Self::zeros(len)?;
        array.iter_mut().enumerate().for_each(|(index, slot)| *slot = element(index));
        Ok(array)
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.padded[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.padded[self.start..]
    }
}

impl<T: zeroize::DefaultIsZeroes> zeroize::Zeroize for Aligned<T> {
    fn zeroize(&mut self) {
        self[..].zeroize();
    }
}
