//! Allocates device and pinned memory, and copies to and from them.
#![allow(unsafe_code)]

use std::alloc::Layout;

use super::{Driver, Library};
use crate::memory::{self, Memory};
use crate::status::*;

/// What CUDA and HIP promise of an allocation.
const ALIGNMENT: usize = 256;

/// A block of host memory. One that outlives its context loses its owner, and is kept for good.
pub struct Pinned {
    layout: Layout,
    pub owner: Option<usize>,
}

fn outside(status: i32, address: u64, length: usize) -> Fault {
    Fault::new(status, format!("{length} bytes at {address:#x} are not within an allocation of the current context"))
}

/// The bytes that a command needs when it runs.
pub fn resolve(memory: &mut Memory, address: u64, length: usize) -> Outcome<&mut [u8]> {
    memory.bytes(address, length).ok_or_else(|| outside(ILLEGAL_ADDRESS, address, length))
}

impl Driver {
    /// The free and total bytes.
    pub fn memory_left(&mut self) -> Outcome<(u64, u64)> {
        let context = self.current()?;
        Ok((context.device.memory.saturating_sub(context.allocated()), context.device.memory))
    }

    pub fn allocate(&mut self, size: usize) -> Outcome<u64> {
        if size as u64 > self.memory_left()?.0 {
            return Err(Fault::blameless(OUT_OF_MEMORY, "the device is full"));
        }
        if size == 0 {
            return ensure(self.library == Library::Hip, "the size is zero").map(|()| 0);
        }
        let (context, address) = (self.current()?, memory::reserve(size, ALIGNMENT));
        context.allocations.insert(address, size);
        context.memory.insert(address, size, Vec::new());
        Ok(address)
    }

    /// Waits for the device, as the real libraries do.
    pub fn free(&mut self, address: u64) -> Outcome {
        let index = self.current_index()?;
        let known = self.contexts[index].allocations.remove(&address).is_some();
        ensure(known || address == 0, "the address is not that of an allocation of the current context")?;
        let waited = self.drain(index);
        self.unwiped += usize::from(waited.is_ok() && self.contexts[index].memory.is_dirty(address));
        self.contexts[index].memory.remove(address);
        waited
    }

    pub fn allocate_pinned(&mut self, size: usize) -> Outcome<usize> {
        self.current()?;
        if size == 0 {
            return ensure(self.library == Library::Hip, "the size is zero").map(|()| 0);
        }
        let full = || Fault::blameless(OUT_OF_MEMORY, "the host is full");
        let layout = Layout::from_size_align(size, ALIGNMENT).map_err(|_| full())?;
        // SAFETY: the size is not zero.
        let block = std::ptr::NonNull::new(unsafe { std::alloc::alloc_zeroed(layout) }).ok_or_else(full)?.as_ptr();
        // SAFETY: the block is new, initialised, and of this size.
        memory::poison(unsafe { std::slice::from_raw_parts_mut(block, size) });
        self.pinned.insert(block as usize, Pinned { layout, owner: Some(self.current_index()?) });
        Ok(block as usize)
    }

    pub fn free_pinned(&mut self, address: usize) -> Outcome {
        let index = self.current_index()?;
        if address == 0 {
            return Ok(());
        }
        let layout = self.pinned.get(&address).filter(|block| block.owner == Some(index)).map(|block| block.layout);
        let unknown = || Fault::new(INVALID_VALUE, "the address is not that of a pinned block of the current context");
        let (layout, waited) = (layout.ok_or_else(unknown)?, self.drain(index));
        self.pinned.remove(&address);
        // SAFETY: the block is alive, initialised, and of this size.
        let bytes = unsafe { std::slice::from_raw_parts(address as _, layout.size()) };
        self.unwiped += usize::from(memory::is_dirty(bytes));
        // SAFETY: the block came from this layout. Only its owner queues copies with it, and that queue is now empty.
        unsafe { std::alloc::dealloc(address as *mut u8, layout) };
        waited
    }

    /// Whether a range of host memory is pinned by the current context.
    fn is_pinned(&self, address: usize, length: usize) -> Outcome<bool> {
        ensure(address != 0, "the host address is null")?;
        let block = self.pinned.range(..=address).next_back();
        let Some((start, block)) = block.filter(|(start, block)| address - **start < block.layout.size()) else {
            return Ok(false);
        };
        ensure(length <= block.layout.size() - (address - start), "the copy runs past the end of a pinned block")?;
        ensure(block.owner.is_some(), "the pinned block went with its context")?;
        Ok(block.owner == Some(self.current_index()?))
    }

    /// Checks the stream and device ranges of a transfer. False if there is nothing to move.
    fn check_transfer(&mut self, stream: usize, addresses: &[u64], length: usize) -> Outcome<bool> {
        self.check_stream(stream)?;
        let memory = &self.current()?.memory;
        match addresses.iter().find(|address| length != 0 && !memory.holds(**address, length)) {
            Some(address) => Err(outside(INVALID_VALUE, *address, length)),
            None => Ok(length != 0),
        }
    }

    pub fn fill(&mut self, address: u64, value: u8, length: usize, stream: usize) -> Outcome {
        if self.check_transfer(stream, &[address], length)? {
            let command = move |memory: &mut Memory| resolve(memory, address, length).map(|bytes| bytes.fill(value));
            self.enqueue(stream, false, Box::new(command))?;
        }
        Ok(())
    }

    pub fn copy_within(&mut self, to: u64, from: u64, length: usize, stream: usize) -> Outcome {
        if self.check_transfer(stream, &[to, from], length)? {
            ensure(to.abs_diff(from) >= length as u64, "the ranges overlap")?;
            let command = move |memory: &mut Memory| {
                let bytes = resolve(memory, from, length)?.to_vec();
                resolve(memory, to, length).map(|target| target.copy_from_slice(&bytes))
            };
            self.enqueue(stream, false, Box::new(command))?;
        }
        Ok(())
    }

    /// Pageable memory is read now, and pinned memory when the copy runs.
    ///
    /// # Safety
    /// `from` must be the address of `length` readable bytes.
    pub unsafe fn upload(&mut self, to: u64, from: usize, length: usize, stream: usize) -> Outcome {
        if self.check_transfer(stream, &[to], length)? {
            // SAFETY: the caller vouches for the bytes now, and a pinned block is not freed while a command needs it.
            let host = move || unsafe { std::slice::from_raw_parts(from as *const u8, length) };
            let staged = (!self.is_pinned(from, length)?).then(|| host().to_vec());
            let command = move |memory: &mut Memory| {
                resolve(memory, to, length)
                    .map(|target| target.copy_from_slice(staged.as_deref().unwrap_or_else(|| host())))
            };
            self.enqueue(stream, false, Box::new(command))?;
        }
        Ok(())
    }

    /// A copy to pageable memory waits for its stream.
    ///
    /// # Safety
    /// `to` must be the address of `length` writable bytes.
    pub unsafe fn download(&mut self, to: usize, from: u64, length: usize, stream: usize) -> Outcome {
        if self.check_transfer(stream, &[from], length)? {
            let pinned = self.is_pinned(to, length)?;
            let command = move |memory: &mut Memory| {
                let bytes = resolve(memory, from, length)?;
                // SAFETY: the command runs or is dropped within this call, unless the block is pinned, and then the
                // block is not freed while the command needs it.
                unsafe { bytes.as_ptr().copy_to_nonoverlapping(to as *mut u8, length) };
                Ok(())
            };
            let serial = self.enqueue(stream, false, Box::new(command))?;
            if !pinned {
                self.wait_for(serial)?;
            }
        }
        Ok(())
    }
}
