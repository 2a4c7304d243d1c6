//! A bounded, process-wide pool of the memory that operands are packed into.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard};

use anylane_core::Result;
use anylane_core::memory::AlignedBytes;

/// The size of one piece of scratch memory. Only the pages that are used become resident.
pub(crate) const BYTES: usize = 4 << 20;

/// On one huge page, a packed block spreads evenly over the sets of a physically indexed cache.
const HUGE_PAGE: usize = 2 << 20;

/// A slot is filled when a thread first needs it, and kept.
static POOL: [Mutex<Option<AlignedBytes>>; 256] = [const { Mutex::new(None) }; 256];

/// A claim on [`BYTES`] of memory, which is taken from the pool on first use and returned on drop.
#[derive(Default)]
pub(crate) struct Scratch {
    slot: Option<MutexGuard<'static, Option<AlignedBytes>>>,
    /// Stands in for a slot when all are taken.
    own: Option<AlignedBytes>,
}

impl Scratch {
    /// The start of the memory, which is valid while `self` lives.
    #[inline]
    pub fn start<T>(&mut self) -> Result<*mut T> {
        if self.slot.is_none() && self.own.is_none() {
            // The search starts at the thread's last slot, so that it tends to get the memory that its core caches.
            thread_local!(static LAST: Cell<usize> = const { Cell::new(0) });
            let mut places = (0..POOL.len()).map(|step| (LAST.get() + step) % POOL.len());
            self.slot = places.find_map(|place| POOL[place].try_lock().ok().inspect(|_| LAST.set(place)));
        }
        let bytes = match self.slot.as_deref_mut().unwrap_or(&mut self.own) {
            Some(bytes) => bytes,
            empty => empty.insert(AlignedBytes::zeroed_with_alignment(BYTES, HUGE_PAGE)?),
        };
        Ok(bytes.as_ptr().cast())
    }
}
