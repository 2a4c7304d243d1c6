//! What makes a launch safe: its arguments are those that its program declares.

use std::sync::atomic::Ordering::Relaxed;

use anylane_core::{Error, ErrorExt, Result};
use anylane_kernel::ir::{Op, Uniform};

use super::Launch;
use crate::arguments::{Elements, Place};

impl Launch<'_, '_> {
    /// What can be checked before the outputs are allocated.
    pub fn check_sizes(&self) -> Result<()> {
        self.context.check()?;
        for argument in &self.list.arguments {
            if let Place::Device(allocation, _) = &argument.place {
                self.context.owns(&allocation.session)?;
            }
        }
        // Only a kernel that never sees an index or a length can go beyond what they can count.
        let largest = self.list.arguments.iter().map(|argument| argument.len).fold(self.invocations, usize::max);
        let counts = |word: u32| !matches!(self.program().uniforms[word as usize], Uniform::Config { .. });
        if largest > u32::MAX as usize
            && self.program().any(|step| matches!(step.op, Op::Uniform(word) if counts(word)))
            || self.buffers().any(|(declared, argument)| !declared.windowed && argument.len > u32::MAX as usize)
        {
            let cause = format_args!("{largest} is over the limit of {} for a kernel's 32-bit indices", u32::MAX);
            return Err(Error::limit("launch", cause));
        }
        Ok(())
    }

    pub(super) fn check_arguments(&self) -> Result<()> {
        let refuse = |cause: std::fmt::Arguments<'_>| Err(Error::argument("launch", cause));
        let (program, group_size) = (self.program(), self.traced.group_size());
        let (declared, given) = (program.arguments().len(), self.list.arguments.len());
        if declared != given {
            return refuse(format_args!("the kernel declares {declared} arguments, and was given {given}"));
        }
        if self.config.len() < self.traced.config_len {
            let (declared, given) = (self.traced.config_len, self.config.len());
            return refuse(format_args!("the kernel's configuration has {declared} scalars, and was given {given}"));
        }
        if group_size > 1 && !self.invocations.is_multiple_of(group_size) {
            return refuse(format_args!("{} invocations are not whole workgroups of {group_size}", self.invocations));
        }
        for (number, ((declared, argument), checked)) in (1..).zip(self.buffers().zip(&self.traced.checked)) {
            let layout = &declared.layout;
            let (has_layout, alignment) = match argument.elements {
                // Rust aligns its own types, and functions at one address give one layout.
                Elements::Typed(describe) if checked.load(Relaxed) == describe as *mut () => (true, 1),
                Elements::Typed(describe) if describe() == *layout => {
                    checked.store(describe as *mut (), Relaxed);
                    (true, 1)
                }
                Elements::Typed(_) => (false, 1),
                Elements::Described(given) => (given == layout, layout.alignment()),
            };
            let is_aligned = match argument.place {
                Place::Host(start) => start.addr() & (alignment - 1) == 0,
                Place::Device(_, start) => start & (alignment - 1) == 0,
            };
            let fault = match () {
                _ if !has_layout || argument.element_bytes != layout.size => {
                    "has another layout than the kernel declares"
                }
                _ if declared.writable && !argument.writable => "is read-only, and the kernel may write it",
                _ if !is_aligned && argument.len > 0 => "does not start on the boundary that its elements need",
                _ if program.equal_lengths && argument.len != self.invocations => {
                    "does not have an element for each invocation"
                }
                _ => continue,
            };
            return refuse(format_args!("argument {number} {fault}"));
        }
        Ok(())
    }
}
