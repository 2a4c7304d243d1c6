//! A kernel as one thread runs it: machine code, or the interpreter's steps.

use std::ops::Range;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use anylane_codegen::machine::MachineCode;
use anylane_core::simd::Level;
use anylane_core::{Result, stack};
use anylane_kernel::interpret::{Interpreter, Interrupt, RawBuffer};
use anylane_kernel::ir::Program;

use crate::{Executor, watch};

enum Form {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    Machine(MachineCode),
    Interpreted(Box<Interpreter>),
}

pub(super) struct Code {
    form: Form,
    /// A thread's share starts on a multiple of this.
    pub granule: u32,
}

impl Code {
    /// The code for one thread, or if it `is_concurrent` for several that meet in the same buffers.
    pub fn new(program: &Program, level: Level, is_concurrent: bool) -> Result<Self> {
        stack::with_room(stack::FOR_DRIVERS, || {
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            if let Some(code) = MachineCode::compile(program, level, is_concurrent)? {
                // The least common multiple of a workgroup and the longest vector.
                let granule = program.group_size.map_or(64, |size| size * (64 >> size.trailing_zeros()).max(1));
                return Ok(Self { form: Form::Machine(code), granule });
            }
            let _ = is_concurrent;
            let interpreter = Box::new(Interpreter::new(program, level));
            Ok(Self { granule: interpreter.block_size(), form: Form::Interpreted(interpreter) })
        })
    }

    pub fn executor(&self) -> Executor {
        if matches!(self.form, Form::Interpreted(_)) { Executor::Interpreter } else { Executor::MachineCode }
    }

    /// # Safety
    /// As for `MachineCode::run`.
    pub unsafe fn run(
        &self,
        uniforms: &[u32],
        buffers: &[RawBuffer],
        invocations: Range<u32>,
        streaming: bool,
    ) -> Result<()> {
        let interrupt = Interrupt::new(&|| watch::poll().is_err());
        let _ = streaming;
        // SAFETY: the caller's promise is passed on.
        unsafe {
            match &self.form {
                #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
                Form::Machine(code) => code.run(uniforms, buffers, invocations, streaming, &interrupt),
                Form::Interpreted(interpreter) => interpreter.run(uniforms, buffers, invocations, None, &interrupt),
            }
        }
    }
}
