//! Privatisation: where a kernel only accumulates into its outputs, each thread does so in a copy, with no lock.

use anylane_core::Result;
use anylane_core::memory::AlignedBytes;
use anylane_kernel::interpret::RawBuffer;
use anylane_kernel::ir::{Atomic, Memory, Op, Operation, Program, Type, semantics};

/// Copying and merging an element costs about as much as this many locked updates.
const UPDATES_PER_ELEMENT: u64 = 2;

/// The buffers in which invocations may meet, each with its type and the one atomic that it sees.
pub(super) struct Accumulators(Vec<(usize, Type, Operation)>);

/// One thread's arguments, with the memory of its own accumulators.
pub(super) struct Copies {
    pub buffers: Vec<RawBuffer>,
    _memory: Vec<AlignedBytes>,
}

/// # Safety
/// The buffer has this element, of this type.
unsafe fn read(buffer: RawBuffer, ty: Type, index: usize) -> u64 {
    // SAFETY: the caller vouches for it.
    unsafe {
        if ty.is_wide() {
            buffer.start.cast::<u64>().add(index).read()
        } else {
            buffer.start.cast::<u32>().add(index).read().into()
        }
    }
}

/// # Safety
/// As for [`read`], and nothing else uses it.
unsafe fn write(buffer: RawBuffer, ty: Type, index: usize, bits: u64) {
    // SAFETY: the caller vouches for it.
    unsafe {
        if ty.is_wide() {
            buffer.start.cast::<u64>().add(index).write(bits)
        } else {
            buffer.start.cast::<u32>().add(index).write(bits as u32)
        }
    }
}

impl Accumulators {
    /// Those of `program`, if it does nothing else to any such buffer, and never reads an atomic's result.
    pub fn of(program: &Program) -> Option<Self> {
        let (uses, mut found, mut is_all) = (program.use_counts(|_| true), Vec::new(), true);
        program.walk(|step| {
            let Some(Memory::Buffer(buffer)) = step.memory().filter(|&memory| !program.is_read_only(memory)) else {
                return;
            };
            match step.op {
                _ if program.buffers[buffer as usize].windowed => {}
                Op::Atomic(_, Atomic::Combine(operation), _) if !uses.contains_key(&step.results[0]) => {
                    let own = (buffer as usize, step.results[0].ty(), operation);
                    match found.iter().find(|other: &&(usize, _, _)| other.0 == own.0) {
                        Some(&other) => is_all &= other == own,
                        None => found.push(own),
                    }
                }
                _ => is_all = false,
            }
        });
        // Code for one thread may write back its neighbours' elements after the end of a workgroup.
        let rewrites =
            program.is_cooperative() && program.buffers.iter().any(|buffer| buffer.writable && buffer.windowed);
        (is_all && !rewrites).then_some(Self(found))
    }

    /// Whether copies for so many threads cost less than locks would.
    pub fn pay(&self, buffers: &[RawBuffer], threads: usize, invocations: u32) -> bool {
        let elements: u64 = self.0.iter().map(|&(buffer, ..)| u64::from(buffers[buffer].len)).sum();
        elements * threads as u64 * UPDATES_PER_ELEMENT <= invocations.into()
    }

    /// # Safety
    /// The buffers are the program's, and nothing is writing to the accumulators.
    pub unsafe fn copy(&self, buffers: &[RawBuffer]) -> Result<Copies> {
        let (mut copies, mut memory) = (buffers.to_vec(), Vec::new());
        for &(buffer, ty, operation) in &self.0 {
            let (original, bytes) =
                (buffers[buffer], AlignedBytes::zeroed(buffers[buffer].len as usize * ty.bits() as usize / 8)?);
            copies[buffer].start = bytes.as_ptr();
            memory.push(bytes);
            for index in 0..original.len as usize {
                // SAFETY: both have this element.
                unsafe {
                    // A sum starts at its identity, and the others are not changed by seeing an element twice.
                    let start = match operation {
                        Operation::Add if ty.is_float() => ty.sign_bit(),
                        Operation::Add | Operation::Xor => 0,
                        _ => read(original, ty, index),
                    };
                    write(copies[buffer], ty, index, start);
                }
            }
        }
        Ok(Copies { buffers: copies, _memory: memory })
    }

    /// # Safety
    /// The copies are of these buffers, whose accumulators nothing else is using.
    pub unsafe fn merge(&self, copies: &Copies, buffers: &[RawBuffer]) {
        for &(buffer, ty, operation) in &self.0 {
            for index in 0..buffers[buffer].len as usize {
                // SAFETY: both have this element.
                unsafe {
                    let operands = [read(buffers[buffer], ty, index), read(copies.buffers[buffer], ty, index), 0];
                    write(
                        buffers[buffer],
                        ty,
                        index,
                        semantics::evaluate(operation, ty, operands).unwrap_or(operands[0]),
                    );
                }
            }
        }
    }
}
