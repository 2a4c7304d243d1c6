//! Helpers for locks and cells.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use anylane_core::Result;

/// Ignores poisoning, so that one caller's panic does not fail every later call.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What `cell` holds, which is made outside its lock: work that the thread takes up meanwhile may ask for it too.
pub fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}
