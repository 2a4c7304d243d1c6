//! What lets a session that chose its own GPU do all that the CPU can: buffers for which the GPU has no room lie in host
//! memory, and a launch that it cannot take runs on the CPU.
#![allow(unsafe_code)]

use anylane_core::Result;
use anylane_core::memory::AlignedBytes;

use crate::arguments::{Argument, List, Place};
use crate::backend::Handle;
use crate::context::Engine;
use crate::launch::Launch;

/// The storage of a buffer that did not fit on the device.
pub(crate) struct Spilled(pub AlignedBytes);

pub(crate) fn spilled(storage: &Handle) -> Option<*mut u8> {
    storage.downcast_ref().map(|Spilled(bytes)| bytes.as_ptr())
}

impl Launch<'_, '_> {
    /// Runs on `cpu`, with a copy of each buffer that is on the device.
    ///
    /// # Safety
    /// As for [`Launch::run`].
    pub unsafe fn run_beside(&self, cpu: &Engine) -> Result<()> {
        let (mut list, mut copies) = (List { width: self.list.width, ..List::default() }, Vec::new());
        for (declared, argument) in self.buffers() {
            let start = match &argument.place {
                &Place::Host(start) => start,
                Place::Device(allocation, first) => match spilled(&allocation.storage) {
                    Some(start) => start,
                    None => {
                        // A driver copies only from the start of a buffer.
                        let copy = AlignedBytes::zeroed(first + argument.len * declared.layout.size)?;
                        let start = copy.as_ptr();
                        // SAFETY: the storage holds the argument, which ends there, and the launch has borrowed it.
                        unsafe { self.context.download(&allocation.storage, start, copy.size())? };
                        copies.push((copy, declared.writable.then_some(&allocation.storage)));
                        start
                    }
                }
                .wrapping_add(*first),
            };
            list.arguments.push(Argument::new(Place::Host(start), argument.len, argument.element_bytes));
        }
        let launch = Launch { list: &list, ..*self };
        // SAFETY: the arguments have the same elements as before, and the copies are alive.
        unsafe { launch.execute(cpu, launch.prepare(cpu)?)? };
        for (copy, storage) in &copies {
            // SAFETY: the copy is initialised and fits the storage, whose buffer the launch has borrowed exclusively.
            storage.map_or(Ok(()), |storage| unsafe {
                self.context.write(storage, std::slice::from_raw_parts(copy.as_ptr(), copy.size()))
            })?;
        }
        Ok(())
    }
}
