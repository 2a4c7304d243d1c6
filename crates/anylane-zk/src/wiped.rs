//! Lists that may hold a witness.

use std::ops::{Deref, DerefMut};

/// A vector that is cleared when it is dropped. It must not outgrow its capacity, which would leave a copy.
pub(crate) struct Wiped<T: Copy + Default>(pub Vec<T>);

impl<T: Copy + Default> Deref for Wiped<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Copy + Default> DerefMut for Wiped<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T: Copy + Default> Drop for Wiped<T> {
    fn drop(&mut self) {
        self.0.fill(T::default());
        zeroize::optimization_barrier(&self.0[..]);
    }
}
