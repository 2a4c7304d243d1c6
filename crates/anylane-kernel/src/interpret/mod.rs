//! The interpreter, which defines what a program means and runs any of them on any CPU.
//!
//! A block of invocations runs in lockstep under masks. Each value is a register with a lane for every invocation,
//! and each operation is a loop over those lanes that was compiled ahead of time for each instruction set.
#![allow(unsafe_code)]

mod checks;
mod compile;
mod lanes;
mod machine;
mod memory;

use std::cell::Cell;
use std::ops::Range;

use anylane_core::Result;
use anylane_core::simd::Level;

use crate::ir::Program;
pub use checks::Checks;
use compile::Code;
use machine::Machine;

/// A buffer in host memory.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RawBuffer {
    /// The first element.
    pub start: *mut u8,
    /// The number of elements.
    pub len: u32,
}

// SAFETY: it is only an address; whoever runs a kernel on it answers for the accesses.
unsafe impl Send for RawBuffer {}
// SAFETY: as above.
unsafe impl Sync for RawBuffer {}

/// What one thread's loops without a bound ask whether they must give up.
pub struct Interrupt<'a> {
    is_cancelled: &'a dyn Fn() -> bool,
    turns: Cell<u32>,
    stopped: Cell<bool>,
}

impl<'a> Interrupt<'a> {
    /// The turns from one question to the next.
    pub const PERIOD: u32 = 1 << 12;

    /// They must, from the first time that `is_cancelled` says so.
    pub fn new(is_cancelled: &'a dyn Fn() -> bool) -> Self {
        Self { is_cancelled, turns: Cell::new(0), stopped: Cell::new(false) }
    }

    /// Whether they must.
    pub fn ask(&self) -> bool {
        self.stopped.set(self.stopped.get() || (self.is_cancelled)());
        self.stopped.get()
    }

    fn turn(&self) -> bool {
        self.turns.set((self.turns.get() + 1) % Self::PERIOD);
        if self.turns.get() == 0 { self.ask() } else { self.stopped.get() }
    }
}

/// A program, ready to be interpreted.
pub struct Interpreter {
    program: Program,
    code: Code,
}

impl Interpreter {
    /// Prepares a verified program for the instruction set `level`.
    pub fn new(program: &Program, level: Level) -> Self {
        Self { code: compile::compile(program, level), program: program.clone() }
    }

    /// The number of invocations that run together.
    pub fn block_size(&self) -> u32 {
        self.code.block_size
    }

    /// Runs `invocations`, which start on a multiple of [`Self::block_size`]. With `checks`, the first race or
    /// access out of bounds is an error.
    ///
    /// # Safety
    /// `uniforms` and `buffers` match the program's declarations. Each buffer is aligned, valid for reads and, if
    /// declared writable, for writes; and nothing but this launch uses a writable one.
    pub unsafe fn run(
        &self,
        uniforms: &[u32],
        buffers: &[RawBuffer],
        invocations: Range<u32>,
        checks: Option<&mut Checks>,
        interrupt: &Interrupt<'_>,
    ) -> Result<()> {
        let mut machine = Machine::new(&self.program, &self.code, uniforms, buffers, checks, interrupt)?;
        for first in invocations.clone().step_by(self.code.block_size as usize) {
            machine.run_block(first, (invocations.end - first).min(self.code.block_size))?;
        }
        Ok(())
    }
}
