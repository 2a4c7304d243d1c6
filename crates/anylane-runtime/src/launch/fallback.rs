//! Runs on the CPU a launch that a GPU which its session chose cannot take, or would be slower at.

use anylane_core::Result;
use anylane_core::memory::AlignedBytes;

use super::Launch;
use crate::Executor;
use crate::arguments::{Argument, Place};
use crate::context::{Engine, spilled};
use crate::placement::{Arithmetic, Cost};

impl Launch<'_, '_> {
    /// Whether `cpu` would finish first, or a buffer did not fit on the GPU.
    pub(super) fn prefers_cpu(&self, cpu: &Engine) -> bool {
        let places = || self.list.arguments.iter().map(|argument| &argument.place);
        let favours_host = |arithmetic| {
            let bytes = self.list.arguments.iter().map(|argument| argument.element_bytes * argument.len).sum();
            let operations = self.invocations as f64 * self.traced.cost as f64;
            let cost = Cost { arithmetic, operations, parallelism: self.invocations, bytes, launches: 1 };
            self.context.keeps_on_host(Some(cost))
        };
        // Only where it decides the matter is the kernel compiled, to see whether the CPU has machine code for it.
        let has_code =
            || self.context.compiled(cpu, self.traced).is_ok_and(|code| code.executor == Executor::MachineCode);
        places().any(|place| matches!(place, Place::Device(allocation, _) if spilled(&allocation.storage).is_some()))
            || places().all(|place| matches!(place, Place::Host(_)))
                && (favours_host(Arithmetic::Interpreted) || favours_host(Arithmetic::Compiled) && has_code())
    }

    /// Runs on `cpu`, with a copy of each buffer that is on the device.
    ///
    /// # Safety
    /// The arguments have been checked.
    pub(super) unsafe fn run_on_cpu(&self, cpu: &Engine) -> Result<()> {
        let (mut list, mut copies) = (self.list.with([]), Vec::new());
        for (declared, argument) in self.buffers() {
            let start = match &argument.place {
                &Place::Host(start) => start,
                Place::Device(allocation, first) => match spilled(&allocation.storage) {
                    Some(start) => start,
                    None => {
                        // A driver copies only from the start of a buffer, and WebGPU's writes whole words.
                        let end = (first + argument.len * declared.layout.size).next_multiple_of(4);
                        let copy = AlignedBytes::zeroed(end.min(allocation.bytes))?;
                        let start = copy.as_ptr();
                        // SAFETY: the storage holds that many bytes, and the launch has borrowed all of its buffer.
                        unsafe { self.context.download(&allocation.storage, start, copy.size())? };
                        copies.push((copy, declared.writable.then_some(&allocation.storage)));
                        start
                    }
                }
                .wrapping_add(*first),
            };
            list.arguments.push(Argument { place: Place::Host(start), ..*argument });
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
