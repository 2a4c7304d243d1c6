//! Runs a kernel: in as many dispatches as the device's limits need, with host slices staged where they must be.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use anylane_core::{Error, Result};
use anylane_kernel::interpret::RawBuffer;
use anylane_kernel::ir::{self, Program, Uniform};
use anylane_kernel::lang::Element;
use smallvec::SmallVec;

use crate::arguments::{Argument, List, Place};
use crate::backend::{Binding, Compiled, Dispatch, Handle};
use crate::context::{Context, Engine};
use crate::definition::Traced;
use crate::fallback::spilled;
use crate::placement;

/// A host slice passes through a device in pieces of this size, so that it need not fit in the device's memory.
const STAGED_BYTES: usize = 256 << 20;

/// A costlier kernel is cut as one of this cost, so that a dispatch still fills its device: 8,192 invocations on a weak
/// GPU. Fewer would take as long.
const LONGEST_INVOCATION: u64 = 1 << 21;

/// The bits of each scalar of a configuration.
pub(crate) fn leaves(config: &impl Element) -> SmallVec<[u64; 16]> {
    let mut leaves = SmallVec::new();
    config.leaves(&mut |bits| leaves.push(bits));
    leaves
}

pub(crate) struct Launch<'a, 'l> {
    pub context: &'a Context,
    pub traced: &'a Arc<Traced>,
    pub config: &'a [u64],
    pub list: &'a List<'l>,
    pub invocations: usize,
}

/// All that a launch needs of a device before any of it runs.
pub(crate) struct Prepared {
    compiled: Arc<Compiled>,
    /// The invocations in each dispatch but the last.
    piece: usize,
    /// One for each host slice; and, since a binding cannot be empty, for each buffer of which none is seen.
    stand_ins: SmallVec<[Option<Handle>; 4]>,
}

/// The elements of an argument that some invocations see.
fn seen(declared: &ir::Buffer, argument: &Argument<'_>, invocations: &Range<usize>) -> Range<usize> {
    match declared.windowed {
        true => invocations.start.min(argument.len)..invocations.end.min(argument.len),
        false => 0..argument.len,
    }
}

impl<'l> Launch<'_, 'l> {
    fn program(&self) -> &Program {
        &self.traced.program
    }

    pub fn buffers(&self) -> impl Iterator<Item = (&ir::Buffer, &Argument<'l>)> {
        self.program().buffers.iter().zip(&self.list.arguments)
    }

    /// # Safety
    /// The list holds an argument of the declared type for each buffer, and the configuration has the declared type.
    pub unsafe fn run(&self) -> Result<()> {
        self.validate()?;
        if self.program().buffers.len() != self.list.arguments.len() {
            return Err(Error::argument("launch", "the closure declared a buffer for which there is no argument"));
        }
        if self.buffers().any(|(declared, argument)| declared.layout.size != argument.element_bytes) {
            return Err(Error::argument("launch", "the kernel was traced for other types than its arguments have"));
        }
        let (context, engine) = (self.context, &self.context.engine);
        let cpu = context.cpu().filter(|_| self.traced.source.is_none()).map(|cpu| &cpu.0.engine);
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if let Some(cpu) = cpu.filter(|_| self.is_for_the_cpu()) {
                return self.run_beside(cpu);
            }
            match (self.prepare(engine), cpu) {
                (Err(error), Some(cpu)) if context.check().is_ok() => {
                    log::debug!("the CPU takes over from {}: {}", context.device, error.message());
                    self.run_beside(cpu)
                }
                (prepared, _) => self.execute(engine, prepared?),
            }
        }
    }

    pub fn prepare(&self, engine: &Engine) -> Result<Prepared> {
        let (compiled, mut stand_ins) = (self.context.compiled(engine, self.traced)?, SmallVec::new());
        if self.invocations == 0 {
            return Ok(Prepared { compiled, piece: 0, stand_ins });
        }
        let piece = self.piece_size(engine, &compiled)?;
        for (declared, argument) in self.buffers() {
            let len = match argument.place {
                _ if engine.driver.runs_in_place() => None,
                Place::Host(_) => Some(seen(declared, argument, &(0..piece)).len().max(1)),
                Place::Device(..) => seen(declared, argument, &self.last_piece(piece)).is_empty().then_some(1),
            };
            stand_ins.push(len.map(|len| self.context.allocate_on_device(len, declared.layout.size)).transpose()?);
        }
        Ok(Prepared { compiled, piece, stand_ins })
    }

    /// # Safety
    /// As for [`Self::run`], and it was prepared for this engine.
    pub unsafe fn execute(&self, engine: &Engine, prepared: Prepared) -> Result<()> {
        if self.invocations == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise is passed on.
        let outcome = unsafe { self.run_pieces(engine, &prepared) };
        self.context.settle(outcome).inspect(|()| self.context.counters.launched(prepared.compiled.executor))
    }

    fn last_piece(&self, piece: usize) -> Range<usize> {
        (self.invocations - 1) / piece * piece..self.invocations
    }

    pub fn validate(&self) -> Result<()> {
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
            && self.program().any(|step| matches!(step.op, ir::Op::Uniform(word) if counts(word)))
            || self.buffers().any(|(declared, argument)| !declared.windowed && argument.len > u32::MAX as usize)
        {
            return Err(Error::limit(
                "launch",
                format_args!("{largest} is over the limit of {} for a kernel's 32-bit indices", u32::MAX),
            ));
        }
        Ok(())
    }

    /// Whether it is too small to repay its transfers, or has a buffer that did not fit on the GPU.
    fn is_for_the_cpu(&self) -> bool {
        let places = || self.list.arguments.iter().map(|argument| &argument.place);
        let bytes: usize = self.list.arguments.iter().map(|argument| argument.element_bytes * argument.len).sum();
        let operations = self.invocations as f64 * self.traced.cost as f64;
        places().any(|place| matches!(place, Place::Device(allocation, _) if spilled(&allocation.storage).is_some()))
            || places().all(|place| matches!(place, Place::Host(_)))
                && placement::kernel_stays_on_host(operations, bytes as f64, self.context.cores.threads())
    }

    fn piece_size(&self, engine: &Engine, compiled: &Compiled) -> Result<usize> {
        let (limits, group) = (engine.limits, compiled.group_size);
        let over = |what: std::fmt::Arguments<'_>| {
            Error::limit(
                "launch",
                format_args!(
                    "{what}, and {} binds at most {} bytes of a buffer at once",
                    self.context.device, limits.binding_bytes
                ),
            )
        };
        let mut most = limits.groups.saturating_mul(group).min(1 << 31);
        for (number, (declared, argument)) in (1..).zip(self.buffers()) {
            let bytes = argument.len * declared.layout.size;
            let staged = matches!(argument.place, Place::Host(_)) && !engine.driver.runs_in_place();
            let room = if staged {
                limits.binding_bytes.min(STAGED_BYTES.max(declared.layout.size << 18))
            } else {
                limits.binding_bytes
            };
            if declared.windowed && bytes > room {
                most = most.min(room / declared.layout.size);
            } else if bytes > limits.binding_bytes {
                return Err(over(format_args!(
                    "argument {number} has {bytes} bytes, and cannot be split since the kernel indexes it freely"
                )));
            }
        }
        // Each piece must start on a workgroup, and on the alignment of a binding whatever its element's size.
        let whole = self.program().group_size.unwrap_or(1) as usize;
        let granule = whole * (limits.binding_alignment >> whole.trailing_zeros()).max(1);
        let cost = compiled.cost.unwrap_or(self.traced.cost).clamp(1, LONGEST_INVOCATION);
        most = most.min(usize::try_from(limits.dispatch_cost / cost).unwrap_or(usize::MAX).max(granule));
        match most {
            _ if self.invocations <= most => Ok(self.invocations),
            _ if most >= granule => Ok(most / granule * granule),
            _ => Err(over(format_args!("the launch cannot be split finer than {granule} elements"))),
        }
    }

    fn uniforms(&self, first: usize) -> SmallVec<[u32; 32]> {
        let group = self.program().group_size.unwrap_or(1) as usize;
        let word = |uniform: &Uniform| match *uniform {
            Uniform::Config { leaf, half } => (self.config[leaf as usize] >> (32 * half)) as u32,
            Uniform::FirstInvocation => first as u32,
            Uniform::FirstGroup => (first / group) as u32,
            Uniform::Groups => (self.invocations / group) as u32,
            Uniform::Length(buffer) => self.list.arguments[buffer as usize].len as u32,
            Uniform::Width => self.list.width.unwrap_or(0) as u32,
            Uniform::Padding => 0,
        };
        self.program().uniforms.iter().map(word).collect()
    }

    unsafe fn run_pieces(&self, engine: &Engine, prepared: &Prepared) -> Result<()> {
        let (context, &Prepared { ref compiled, piece, ref stand_ins }) = (self.context, prepared);
        let (last, mut carried) = (self.last_piece(piece), None);
        for first in (0..self.invocations).step_by(piece) {
            let invocations = first..self.invocations.min(first + piece);
            let mut bindings: SmallVec<[Binding<'_>; 4]> = SmallVec::new();
            for ((declared, argument), stand_in) in self.buffers().zip(stand_ins) {
                let (elements, size) = (seen(declared, argument, &invocations), declared.layout.size);
                let (offset, bytes, len) = (elements.start * size, elements.len() * size, elements.len() as u32);
                bindings.push(match (&argument.place, stand_in) {
                    (_, Some(storage)) if len == 0 => Binding::Device { storage, offset: 0, bytes: size, len },
                    (Place::Device(allocation, start), _) => {
                        Binding::Device { storage: &allocation.storage, offset: start + offset, bytes, len }
                    }
                    (Place::Host(start), None) => Binding::Host(RawBuffer { start: start.wrapping_add(offset), len }),
                    (Place::Host(start), Some(storage)) => {
                        // A kernel without workgroups writes every element of its outputs.
                        let overwritten = declared.writable && self.program().group_size.is_none();
                        if !overwritten && (declared.windowed || first == 0) {
                            // SAFETY: the elements lie in the slice, and the stand-in has room for any piece.
                            unsafe { context.upload(storage, start.add(offset), elements.len(), &declared.layout)? };
                        }
                        Binding::Device { storage, offset: 0, bytes, len }
                    }
                });
            }
            let (uniforms, count) = (&self.uniforms(first), invocations.len() as u32);
            let dispatch = Dispatch {
                kernel: &compiled.handle,
                uniforms,
                bindings: &bindings,
                first: first as u32,
                invocations: count,
                carried: &mut carried,
            };
            // SAFETY: the bindings are parts of the arguments, whose types the caller vouches for.
            unsafe { engine.driver.dispatch(dispatch)? };

            for ((declared, argument), stand_in) in self.buffers().zip(stand_ins) {
                let (elements, size) = (seen(declared, argument, &invocations), declared.layout.size);
                if let (Place::Host(start), Some(storage)) = (&argument.place, stand_in)
                    && declared.writable
                    && (declared.windowed || invocations == last)
                {
                    // SAFETY: the elements lie in the slice, which is borrowed exclusively.
                    unsafe { context.download(storage, start.add(elements.start * size), elements.len() * size)? };
                }
            }
        }
        Ok(())
    }
}
