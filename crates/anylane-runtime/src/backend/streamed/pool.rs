//! Device memory that is kept for reuse, since the driver's own `free` waits for the whole device.
//!
//! All of a session's work is on one stream, so a block may be handed out again while its last user is still queued.
//! A block is zeroed as it comes back, so neither the pool nor the driver is left with what it held.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anylane_core::Result;

use super::queue::Queue;
use super::{Address, OUT_OF_MEMORY, api};
use crate::backend::Usage;
use crate::sync::lock;

/// The pool holds idle at most one part in this many of the card's memory.
const IDLE_SHARE: u64 = 8;

#[derive(Default)]
struct Idle {
    /// By capacity.
    blocks: BTreeMap<usize, Vec<Address>>,
    bytes: usize,
    usage: Usage,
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

    /// A block of at least `bytes` zeros. The context is current.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Result<Block> {
        let (capacity, queue) = (capacity(bytes), &self.queue);
        let block = |address| {
            lock(&self.idle).usage.add(capacity);
            Block { address, capacity, pool: Arc::clone(self) }
        };
        if let Some(address) = self.idle_block(capacity) {
            return Ok(block(address));
        }
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        let mut allocate = || unsafe { api!(queue.card, allocate(&mut address, capacity)) };
        match allocate() {
            Err(error) if error.native_code() == Some(OUT_OF_MEMORY) && self.free_idle() => allocate(),
            outcome => outcome,
        }?;
        let block = block(address);
        block.zero().map(|()| block)
    }

    fn idle_block(&self, capacity: usize) -> Option<Address> {
        let mut idle = lock(&self.idle);
        idle.blocks.get_mut(&capacity)?.pop().inspect(|_| idle.bytes -= capacity)
    }

    /// Gives the idle blocks back to the driver, and says whether there were any.
    fn free_idle(&self) -> bool {
        let (mut idle, queue) = (lock(&self.idle), &self.queue);
        let (blocks, bytes) = (std::mem::take(&mut idle.blocks), std::mem::take(&mut idle.bytes));
        drop(idle);
        if bytes > 0 {
            // SAFETY: each address is of a live block that nothing else has.
            let free = |&address: &Address| unsafe { api!(queue.card, free(address)) };
            queue.clean_up(|| blocks.values().flatten().map(free).fold(Ok(()), Result::and));
        }
        bytes > 0
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.free_idle();
    }
}

impl Block {
    /// The context is current.
    fn zero(&self) -> Result<()> {
        let queue = &self.pool.queue;
        // SAFETY: the block has that many bytes.
        unsafe { api!(queue.card, fill(self.address, 0, self.capacity, queue.stream)) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let (pool, queue) = (&self.pool, &self.pool.queue);
        if !queue.is_of_this_process() {
            return;
        }
        lock(&pool.idle).usage.remove(self.capacity);
        if queue.context.within(|| self.zero()).is_err() {
            // SAFETY: the block is alive, and is not used again.
            let free = || unsafe { api!(queue.card, free(self.address)) };
            queue.clean_up(|| self.zero());
            return queue.clean_up(free);
        }
        let mut idle = lock(&pool.idle);
        idle.blocks.entry(self.capacity).or_default().push(self.address);
        idle.bytes += self.capacity;
        if idle.bytes as u64 > idle.usage.allowance().min(queue.card.total_memory / IDLE_SHARE) {
            drop(idle);
            pool.free_idle();
        }
    }
}
