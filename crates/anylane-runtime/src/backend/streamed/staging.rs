//! Double buffering in pinned memory, for copies: the bus works on one block while the host works on the other.

use std::mem::MaybeUninit;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use anylane_core::Result;

use super::queue::Queue;
use super::{Address, EVENT_WITHOUT_TIMING, Opaque, api};

const BLOCK_BYTES: usize = 2 << 20;

/// Each part is made on first use, and is zero until then.
#[derive(Default)]
struct Slot {
    start: usize,
    /// Follows the latest copy that used the block.
    event: Opaque,
}

/// Its methods need the context to be current.
pub(super) struct Staging {
    slots: [Slot; 2],
    turn: usize,
    queue: Arc<Queue>,
}

impl Staging {
    pub fn new(queue: Arc<Queue>) -> Self {
        Self { slots: Default::default(), turn: 0, queue }
    }

    /// The block of a slot, once the device has finished with it.
    fn ready(&mut self, slot: usize) -> Result<*mut u8> {
        let (queue, Slot { start, event }) = (&self.queue, &mut self.slots[slot % 2]);
        if *start == 0 {
            *start = queue.card.vendor.allocate_pinned(BLOCK_BYTES)?.expose_provenance();
        }
        // SAFETY: the pointer is to a field, and an event that is not zero is alive.
        unsafe {
            match *event {
                0 => api!(queue.card, create_event(event, EVENT_WITHOUT_TIMING)),
                event => queue.waited(api!(queue.card, wait_for_event(event))),
            }
        }
        .map(|()| with_exposed_provenance_mut(*start))
    }

    /// Queues a copy that uses the next block, and gives that block's slot.
    fn enqueue(&mut self, copy: impl FnOnce(&Queue, *mut u8) -> Result<()>) -> Result<usize> {
        self.turn ^= 1;
        let (block, queue) = (self.ready(self.turn)?, &self.queue);
        copy(queue, block)?;
        // SAFETY: the event and the stream are alive.
        let recorded = unsafe { api!(queue.card, record_event(self.slots[self.turn].event, queue.stream)) };
        // Without the event, only a wait for everything makes the block safe to use again.
        recorded.inspect_err(|_| drop(queue.wait())).map(|()| self.turn)
    }

    /// # Safety
    /// The device has room for `bytes` at `to`.
    pub unsafe fn upload(&mut self, to: Address, bytes: &[u8]) -> Result<()> {
        for (to, piece) in (to..).step_by(BLOCK_BYTES).zip(bytes.chunks(BLOCK_BYTES)) {
            // SAFETY: the piece fits the block, which is idle; the caller vouches for the device's side.
            self.enqueue(|queue, block| unsafe {
                block.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                api!(queue.card, upload(to, block.cast(), piece.len(), queue.stream))
            })?;
        }
        Ok(())
    }

    /// # Safety
    /// The device holds as many bytes at `from`.
    pub unsafe fn download(&mut self, from: Address, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        let mut arriving: Option<(usize, &mut [MaybeUninit<u8>])> = None;
        // Each piece is asked for before the one before it is taken out of its block.
        for next in (from..).step_by(BLOCK_BYTES).zip(bytes.chunks_mut(BLOCK_BYTES)).map(Some).chain([None]) {
            let arrived = arriving.take();
            if let Some((from, piece)) = next {
                // SAFETY: the piece fits the block; the caller vouches for the device's side.
                let copy = |queue: &Queue, block: *mut u8| unsafe {
                    api!(queue.card, download(block.cast(), from, piece.len(), queue.stream))
                };
                arriving = Some((self.enqueue(copy)?, piece));
            }
            if let Some((slot, piece)) = arrived {
                // SAFETY: the block has been filled with this piece.
                unsafe { self.ready(slot)?.copy_to_nonoverlapping(piece.as_mut_ptr().cast(), piece.len()) };
            }
        }
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let queue = &self.queue;
        if !queue.is_of_this_process() {
            return;
        }
        for &Slot { start, event } in self.slots.iter().filter(|slot| slot.start != 0) {
            // SAFETY: both are alive if they are not zero, the device has finished with them, and they are not used again.
            queue.clean_up(|| unsafe {
                let block = with_exposed_provenance_mut::<u8>(start);
                block.write_bytes(0, BLOCK_BYTES);
                let destroyed = if event == 0 { Ok(()) } else { api!(queue.card, destroy_event(event)) };
                destroyed.and(api!(queue.card, free_pinned(block.cast())))
            });
        }
    }
}
