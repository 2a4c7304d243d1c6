//! Runs a kernel: in as many dispatches as the device's limits need, with host slices staged where they must be.
#![allow(unsafe_code)]

mod check;
mod fallback;
mod parts;
mod reports;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anylane_core::{Error, ErrorExt, Result};
use anylane_kernel::interpret::RawBuffer;
use anylane_kernel::ir::{self, Program, Uniform};
use anylane_kernel::lang::Element;
use smallvec::SmallVec;

pub(crate) use self::parts::copy_bytes;
use crate::arguments::{Argument, List, Place};
use crate::backend::{Binding, Compiled, Dispatch, Handle};
use crate::context::{Context, Engine};
use crate::split::{self, Bounds, Footprint};
use crate::traced::Traced;
use crate::watch::{self, Meter};

/// A host slice passes through a device in pieces of this size, so that it need not fit in the device's memory.
const STAGED_BYTES: usize = 256 << 20;

/// A costlier kernel is cut as one of this cost, so that a dispatch still fills its device: 8,192 invocations on a weak
/// GPU. Fewer would take as long.
const LONGEST_INVOCATION: u64 = 1 << 21;

/// A watched launch starts with a dispatch of about this cost, and lengthens them until each takes this long.
const FIRST_WATCHED_COST: u64 = 1 << 22;
const BETWEEN_POLLS: Duration = Duration::from_millis(5);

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
struct Prepared {
    compiled: Arc<Compiled>,
    /// The most invocations in a dispatch, each of which starts on a multiple of the granule.
    piece: usize,
    granule: usize,
    /// A buffer for each host slice; and, since a binding cannot be empty, for each argument that a dispatch misses.
    staging: SmallVec<[Option<Handle>; 4]>,
}

/// The elements of an argument that a dispatch of these invocations binds.
fn window(declared: &ir::Buffer, argument: &Argument<'_>, invocations: &Range<usize>) -> Range<usize> {
    match declared.windowed {
        true => invocations.start.min(argument.len)..invocations.end.min(argument.len),
        false => 0..argument.len,
    }
}

impl<'l> Launch<'_, 'l> {
    fn program(&self) -> &Program {
        &self.traced.program
    }

    fn buffers(&self) -> impl Iterator<Item = (&ir::Buffer, &Argument<'l>)> {
        self.program().buffers.iter().zip(&self.list.arguments)
    }

    /// Checks the arguments against the program, and runs it.
    pub fn run(&self) -> Result<()> {
        self.check_sizes().and_then(|()| self.check_arguments())?;
        let cpu = self.context.cpu.as_ref().filter(|_| self.traced.source.is_none()).map(|cpu| &cpu.engine);
        // SAFETY: the arguments have been checked.
        unsafe { if self.program().reports.is_empty() { self.place(cpu) } else { self.run_with_reports(cpu) } }
    }

    /// Runs it on the device, or on the `cpu` beside that.
    ///
    /// # Safety
    /// The arguments have been checked.
    unsafe fn place(&self, cpu: Option<&Engine>) -> Result<()> {
        let (context, engine) = (self.context, &self.context.engine);
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if let Some(cpu) = cpu.filter(|cpu| self.prefers_cpu(cpu)) {
                return self.run_on_cpu(cpu);
            } else if !engine.driver.runs_in_place() && self.has_unbound_parts() {
                return self.run_on_copies(cpu);
            }
            match (self.prepare(engine), cpu) {
                (Err(error), Some(cpu)) if context.check().is_ok() => {
                    log::debug!("the CPU takes over from {}: {}", context.device, error.message());
                    self.run_on_cpu(cpu)
                }
                (prepared, _) => self.execute(engine, prepared?),
            }
        }
    }

    fn prepare(&self, engine: &Engine) -> Result<Prepared> {
        let (compiled, mut staging) = (self.context.compiled(engine, self.traced)?, SmallVec::new());
        if self.invocations == 0 {
            return Ok(Prepared { compiled, piece: 0, granule: 1, staging });
        }
        // Each piece must start on a workgroup, and on the alignment of a binding whatever its element's size.
        // The granule is their least common multiple, since the alignment is a power of two.
        let group = self.traced.group_size();
        let granule = group * (engine.limits.binding_alignment >> group.trailing_zeros()).max(1);
        let piece = self.piece_size(engine, &compiled, granule)?;
        let shortest = if self.is_watched() { granule } else { piece };
        let last = || (self.invocations - 1) / shortest * shortest..self.invocations;
        let runs_in_place = engine.driver.runs_in_place();
        for (declared, argument) in self.buffers() {
            let len = match argument.place {
                _ if runs_in_place => None,
                Place::Host(_) => Some(window(declared, argument, &(0..piece)).len().max(1)),
                Place::Device(..) => window(declared, argument, &last()).is_empty().then_some(1),
            };
            staging.push(len.map(|len| self.context.allocate_on_device(len, declared.layout.size)).transpose()?);
        }
        Ok(Prepared { compiled, piece, granule, staging })
    }

    /// # Safety
    /// The arguments have been checked, and it was prepared for this engine.
    unsafe fn execute(&self, engine: &Engine, prepared: Prepared) -> Result<()> {
        if self.invocations == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise is passed on.
        let run = |piece, meter: Meter<'_>| unsafe { self.run_pieces(engine, &prepared, piece, meter) };
        let first_watched =
            || ((FIRST_WATCHED_COST / self.traced.cost.max(1)) as usize + 1).next_multiple_of(prepared.granule);
        let outcome = match self.is_watched().then(first_watched).map(|piece| piece.min(prepared.piece)) {
            Some(piece) if piece < self.invocations => Meter::claim(|meter| run(piece, meter)),
            _ => watch::poll().and_then(|()| run(prepared.piece, Meter::NONE)),
        };
        self.context.settle(outcome).inspect(|()| self.context.counters.launched(prepared.compiled.executor))
    }

    /// Appended source cannot be split.
    fn is_watched(&self) -> bool {
        watch::is_watched() && self.traced.source.is_none()
    }

    fn piece_size(&self, engine: &Engine, compiled: &Compiled, granule: usize) -> Result<usize> {
        let (limits, device) = (engine.limits, &self.context.device);
        let over = |what: std::fmt::Arguments<'_>| {
            let most = limits.binding_bytes;
            Error::limit("launch", format_args!("{what}, and {device} binds at most {most} bytes of a buffer at once"))
        };
        let mut windows = SmallVec::<[_; 4]>::new();
        for (number, (declared, argument)) in (1..).zip(self.buffers()) {
            let size = declared.layout.size;
            let staged = matches!(argument.place, Place::Host(_)) && !engine.driver.runs_in_place();
            let bytes = argument.len * size;
            let room = limits.binding_bytes.min(if staged { STAGED_BYTES.max(size << 18) } else { usize::MAX });
            if declared.windowed && bytes > room {
                windows.push(Footprint { strides: &[1], reach: 0, room: room / size });
            } else if bytes > limits.binding_bytes {
                return Err(over(format_args!(
                    "argument {number} has {bytes} bytes, and cannot be split since the kernel indexes it freely"
                )));
            }
        }
        let cost = compiled.cost.unwrap_or(self.traced.cost).clamp(1, LONGEST_INVOCATION);
        let countable = limits.groups.saturating_mul(compiled.group_size).min(1 << 31) as u64;
        let invocations = self.invocations as u64;
        if windows.is_empty() && invocations <= countable && invocations * cost <= limits.dispatch_cost {
            return Ok(self.invocations);
        }
        let items = countable.min((limits.dispatch_cost / cost).max(granule as u64));
        let bounds = Bounds { items, parallel_axes: 1, granule };
        match split::tile(&[self.invocations], &windows, bounds).as_deref() {
            Ok(&[piece]) if piece >= granule.min(self.invocations) => Ok(piece),
            _ => Err(over(format_args!("the launch cannot be split finer than {granule} elements"))),
        }
    }

    fn uniforms(&self, first: usize) -> SmallVec<[u32; 32]> {
        let group = self.traced.group_size();
        let word = |uniform: &Uniform| match *uniform {
            Uniform::Config { leaf, half } => (self.config[leaf as usize] >> (32 * half)) as u32,
            Uniform::FirstInvocation => first as u32,
            Uniform::FirstGroup => (first / group) as u32,
            Uniform::Groups => (self.invocations / group) as u32,
            Uniform::Length(buffer) => self.list.arguments[buffer as usize].len as u32,
            Uniform::Width => self.list.width.unwrap_or(0) as u32,
            Uniform::Height => self.list.height.unwrap_or(0) as u32,
            Uniform::Padding => 0,
        };
        self.program().uniforms.iter().map(word).collect()
    }

    /// Starts with a `piece` of so many invocations.
    ///
    /// # Safety
    /// As for [`Self::execute`]. The piece is the prepared one, or a smaller multiple of the granule.
    unsafe fn run_pieces(
        &self,
        engine: &Engine,
        prepared: &Prepared,
        mut piece: usize,
        meter: Meter<'_>,
    ) -> Result<()> {
        let (context, Prepared { compiled, staging, .. }) = (self.context, prepared);
        let (mut first, mut state) = (0, None);
        while first < self.invocations {
            let invocations = first..self.invocations.min(first + piece);
            let started = self.is_watched().then(Instant::now);
            let mut bindings: SmallVec<[Binding<'_>; 4]> = SmallVec::new();
            for (((declared, argument), staged), &overwrites) in
                self.buffers().zip(staging).zip(&self.traced.overwrites)
            {
                let (elements, size) = (window(declared, argument, &invocations), declared.layout.size);
                let (offset, bytes, len) = (elements.start * size, elements.len() * size, elements.len() as u32);
                bindings.push(match (&argument.place, staged) {
                    (_, Some(storage)) if len == 0 => Binding::Device { storage, offset: 0, bytes: size, len },
                    (Place::Device(allocation, start), _) => {
                        Binding::Device { storage: &allocation.storage, offset: start + offset, bytes, len }
                    }
                    (Place::Host(start), None) => Binding::Host(RawBuffer { start: start.wrapping_add(offset), len }),
                    (Place::Host(start), Some(storage)) => {
                        if !overwrites && (declared.windowed || first == 0) {
                            // SAFETY: the elements lie in the slice, and the staging buffer has room for any piece.
                            unsafe { context.upload(storage, start.add(offset), elements.len(), &declared.layout)? };
                        }
                        Binding::Device { storage, offset: 0, bytes, len }
                    }
                });
            }
            let dispatch = Dispatch {
                kernel: &compiled.handle,
                uniforms: &self.uniforms(first),
                bindings: &bindings,
                first: first as u32,
                invocations: invocations.len() as u32,
                state: &mut state,
            };
            // SAFETY: the bindings are parts of the arguments, which have been checked.
            unsafe { engine.driver.dispatch(dispatch)? };

            for ((declared, argument), staged) in self.buffers().zip(staging) {
                let (elements, size) = (window(declared, argument, &invocations), declared.layout.size);
                if let (Place::Host(start), Some(storage)) = (&argument.place, staged)
                    && declared.writable
                    && (declared.windowed || invocations.end == self.invocations)
                {
                    // SAFETY: the elements lie in the slice, which is borrowed exclusively.
                    unsafe { context.download(storage, start.add(elements.start * size), elements.len() * size)? };
                }
            }
            first = invocations.end;
            if let Some(started) = started {
                engine.driver.wait()?;
                meter.part(invocations.len() as f64 / self.invocations as f64).finish()?;
                piece = prepared.piece.min(if started.elapsed() < BETWEEN_POLLS { 2 * piece } else { piece });
            }
        }
        Ok(())
    }
}
