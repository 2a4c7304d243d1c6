//! Device memory that is kept for reuse, since the driver's own `free` waits for the whole device.
//!
//! All of a session's work is on one stream, so a block may be handed out again while its last user is still queued.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anylane_core::Result;

use super::queue::Queue;
use super::{Address, OUT_OF_MEMORY, call};

/// The pool holds idle at most one part in this many of the card's memory.
const IDLE_SHARE: u64 = 8;

#[derive(Default)]
struct Idle {
    /// By capacity.
    blocks: BTreeMap<usize, Vec<Address>>,
    bytes: usize,
}

pub(super) struct Pool {
    idle: Mutex<Idle>,
    queue: Arc<Queue>,
}

pub(crate) struct Block {
    pub address: Address,
    capacity: usize,
    pool: Arc<Pool>,
}

/// Sizes are rounded up to eight steps for each doubling, and to at most 2 MiB more, so that near ones share blocks.
fn capacity(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(((1 << bytes.max(1).ilog2()) / 8).clamp(512, 2 << 20))
}

impl Pool {
    pub fn new(queue: Arc<Queue>) -> Arc<Self> {
        Arc::new(Self { idle: Mutex::default(), queue })
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A block of at least `bytes`, with any contents. The context is current.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Result<Block> {
        let (capacity, queue) = (capacity(bytes), &self.queue);
        let block = |address| Block { address, capacity, pool: Arc::clone(self) };
        let mut idle = self.idle();
        if let Some(address) = idle.blocks.get_mut(&capacity).and_then(Vec::pop) {
            idle.bytes -= capacity;
            return Ok(block(address));
        }
        drop(idle);
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        let mut allocate = || unsafe { call!(queue.vendor, queue.api.allocate, &mut address, capacity) };
        match allocate() {
            Err(error) if error.native_code() == Some(OUT_OF_MEMORY) && self.empty() => allocate(),
            outcome => outcome,
        }
        .map(|()| block(address))
    }

    /// Gives the idle blocks back to the driver, and says whether there were any.
    fn empty(&self) -> bool {
        let (idle, queue) = (std::mem::take(&mut *self.idle()), &self.queue);
        if idle.bytes > 0 {
            // SAFETY: each address is of a live block that nothing else has.
            let free = |&address: &Address| unsafe { call!(queue.vendor, queue.api.free, address) };
            queue.clean_up(|| idle.blocks.values().flatten().map(free).fold(Ok(()), Result::and));
        }
        idle.bytes > 0
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.empty();
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut idle = self.pool.idle();
        idle.blocks.entry(self.capacity).or_default().push(self.address);
        idle.bytes += self.capacity;
        if idle.bytes as u64 > self.pool.queue.context.card.total_memory / IDLE_SHARE {
            drop(idle);
            self.pool.empty();
        }
    }
}
