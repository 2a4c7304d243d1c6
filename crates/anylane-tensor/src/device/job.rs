//! Cuts a box of items down to what one launch can take, and launches each piece.
#![allow(unsafe_code)]

use anylane_core::{Error, Result};
use anylane_runtime::Session;
use anylane_runtime::internal::{Bytes, UntypedKernel, context};
use smallvec::SmallVec;

use super::frame::{self, Mode, Signature};
use super::{Body, Frame, GROUP, Role, cache};
use crate::layout::{Layout, Shape, Strides, coalesce};
use crate::{DType, Tensor};

/// The most invocations in a launch, and the most elements in a binding, so that 32 bits can count their bytes too.
const MOST: usize = 1 << 28;
/// A cut falls on a multiple of this where it can, which keeps each piece of a dense operand aligned.
const GRAIN: usize = 256;

/// Its numbers count whole moves.
#[derive(Clone)]
struct Operand<'a> {
    /// An output's are borrowed exclusively.
    bytes: Option<&'a Bytes>,
    role: Role,
    offset: isize,
    strides: Strides,
    /// How far beyond its start an item reads or writes.
    reach: usize,
    /// Whether some items leave it alone.
    in_part: bool,
}

impl Operand<'_> {
    fn move_bytes(&self) -> usize {
        if let Role::Input(dtype, width) | Role::Output(dtype, width) = self.role { dtype.size() * width } else { 1 }
    }

    /// How far each axis leads from the first item.
    fn extents(&self, shape: &[usize]) -> impl Iterator<Item = isize> {
        self.strides.iter().zip(shape).map(|(&stride, &size)| stride * (size as isize - 1))
    }

    fn span(&self, shape: &[usize]) -> usize {
        self.extents(shape).map(isize::unsigned_abs).sum::<usize>() + self.reach + 1
    }
}

#[derive(Clone)]
pub(crate) struct Job<'a> {
    session: &'a Session,
    shape: Shape,
    operands: Vec<Operand<'a>>,
    settings: SmallVec<[u64; 8]>,
    work: usize,
}

fn room(session: &Session, move_bytes: usize) -> usize {
    let limits = context(session).limits();
    (limits.binding_bytes.saturating_sub(limits.binding_alignment) / move_bytes).min(MOST)
}

impl<'a> Job<'a> {
    pub fn new(session: &'a Session, items: &[usize]) -> Self {
        Self { session, shape: items.into(), operands: Vec::with_capacity(6), settings: SmallVec::new(), work: 1 }
    }

    /// The most elements of an operand that a launch can see.
    pub fn room(session: &Session, dtype: DType) -> usize {
        room(session, dtype.size())
    }

    fn operand(mut self, bytes: Option<&'a Bytes>, role: Role, starts: &Layout) -> Self {
        debug_assert_eq!(starts.shape, self.shape);
        let (offset, strides) = (starts.offset as isize, starts.strides.clone());
        self.operands.push(Operand { bytes, role, offset, strides, reach: 0, in_part: false });
        self
    }

    /// Adds an input, in whose storage the items have these starts.
    pub fn read(self, tensor: &'a Tensor, starts: &Layout) -> Self {
        self.operand(Some(&tensor.bytes), Role::Input(tensor.dtype(), 1), starts)
    }

    pub fn write(self, tensor: &'a mut Tensor, starts: &Layout) -> Result<Self> {
        let role = Role::Output(tensor.dtype(), 1);
        Ok(self.operand(Some(tensor.bytes_mut()?), role, starts))
    }

    /// Adds an operand that is only its starts.
    pub fn count(self, starts: &Layout) -> Self {
        self.operand(None, Role::Counter, starts)
    }

    fn with_last(mut self, change: impl FnOnce(&mut Operand<'a>)) -> Self {
        self.operands.last_mut().map(change);
        self
    }

    /// Says how many elements beyond its start an item goes in the last operand.
    pub fn reaching(self, reach: usize) -> Self {
        self.with_last(|operand| operand.reach = reach)
    }

    /// Says that some items do not write the last operand.
    pub fn in_part(self) -> Self {
        self.with_last(|operand| operand.in_part = true)
    }

    /// Moves the last operand `width` elements at a time, of which each of its starts is a multiple.
    pub fn by(self, width: usize) -> Self {
        self.with_last(|operand| {
            if let Role::Input(_, moved) | Role::Output(_, moved) = &mut operand.role {
                *moved = width;
            }
            operand.strides.iter_mut().chain([&mut operand.offset]).for_each(|number| *number /= width as isize);
            operand.reach /= width;
        })
    }

    /// Adds settings of the type `u32`.
    pub fn settings(self, counts: impl IntoIterator<Item = usize>) -> Self {
        self.bits(counts.into_iter().map(|count| count as u64))
    }

    /// Adds settings of any type.
    pub fn bits(mut self, bits: impl IntoIterator<Item = u64>) -> Self {
        self.settings.extend(bits);
        self
    }

    /// Says about how many operations an item takes, where that is many.
    pub fn costing(self, work: usize) -> Self {
        Self { work, ..self }
    }

    pub fn run<B: Body>(self, body: &B) -> Result<()> {
        self.run_pieces(body.lanes(), &|signature| {
            let key = (std::any::type_name::<B>(), body, signature);
            cache::kernel(&key, &|| frame::program(signature, &|frame| body.trace(frame)))
        })
    }

    /// Runs a body of which nothing is known but what it traces.
    pub fn run_closure(self, body: &dyn Fn(&Frame)) -> Result<()> {
        self.run_pieces(1, &|signature| {
            let program = frame::program(signature, body);
            cache::kernel(&("a closure", &program), &|| program.clone())
        })
    }

    fn run_pieces(mut self, lanes: usize, kernel: &dyn Fn(&Signature) -> UntypedKernel) -> Result<()> {
        if self.shape.contains(&0) {
            return Ok(());
        }
        let mut strides: SmallVec<[_; 8]> = self.operands.iter_mut().map(|operand| &mut operand.strides).collect();
        coalesce(&mut self.shape, &mut strides);
        drop(strides);
        let Some(axis) = self.axis_to_cut(lanes)? else { return self.launch(lanes, kernel) };
        let (half, mut second) = (self.shape[axis] / 2, self.clone());
        self.shape[axis] = if half > GRAIN { half / GRAIN * GRAIN } else { half };
        second.shape[axis] -= self.shape[axis];
        second
            .operands
            .iter_mut()
            .for_each(|operand| operand.offset += self.shape[axis] as isize * operand.strides[axis]);
        self.run_pieces(lanes, kernel).and_then(|()| second.run_pieces(lanes, kernel))
    }

    fn axis_to_cut(&self, lanes: usize) -> Result<Option<usize>> {
        let (limits, items) = (context(self.session).limits(), self.shape.iter().product::<usize>());
        for operand in self.operands.iter().filter(|operand| operand.bytes.is_some()) {
            let room = match room(self.session, operand.move_bytes()) {
                // The launch goes to the CPU.
                room if operand.reach >= room && context(self.session).cpu().is_some() => MOST,
                room => room,
            };
            if operand.reach >= room {
                let [needed, room] = [operand.reach + 1, room].map(|moves| moves * operand.move_bytes());
                let device = self.session.device();
                let cause =
                    format_args!("one result needs {needed} bytes of an operand, and the limit on {device} is {room}");
                return Err(Error::limit("launch", cause));
            }
            if operand.span(&self.shape) > room {
                return Ok(operand
                    .extents(&self.shape)
                    .enumerate()
                    .max_by_key(|(_, extent)| extent.abs())
                    .map(|(axis, _)| axis));
            }
        }
        let takes_too_long = items > GRAIN && (items as u64).saturating_mul(self.work as u64) > limits.dispatch_cost;
        Ok((items > MOST / lanes || takes_too_long).then_some(0))
    }

    fn launch(&self, lanes: usize, kernel: &dyn Fn(&Signature) -> UntypedKernel) -> Result<()> {
        let (shape, context) = (&self.shape, context(self.session));
        let (items, dense) = (shape.iter().product::<usize>(), Layout::dense(shape).strides);
        let mut config: SmallVec<[u64; 32]> = SmallVec::from_slice(&[items as u64]);
        config.extend(shape.iter().skip(1).rev().flat_map(|&size| frame::divider(size)));
        let (mut signature, mut buffers) =
            (Signature { rank: shape.len().max(1), lanes, operands: SmallVec::new() }, SmallVec::<[_; 8]>::new());
        for operand in &self.operands {
            let mut start = operand.offset;
            if let Some(bytes) = operand.bytes {
                context.owns(bytes.session())?;
                let (size, least) = (
                    operand.move_bytes(),
                    (start + operand.extents(shape).map(|extent| extent.min(0)).sum::<isize>()) as usize,
                );
                let first = least - least % context.limits().binding_alignment.div_ceil(size);
                buffers.push((bytes, first * size..bytes.size().min((least + operand.span(shape)) * size)));
                start -= first as isize;
            }
            let mode = match &operand.strides {
                strides if start == 0 && *strides == dense && !operand.in_part => Mode::Own,
                strides if strides.iter().all(|&stride| stride == 0) => Mode::Fixed,
                _ => Mode::Strided,
            };
            config.extend((mode != Mode::Own).then_some(start as u64));
            config.extend(operand.strides.iter().filter(|_| mode == Mode::Strided).map(|&stride| stride as u64));
            signature.operands.push((operand.role, mode));
        }
        config.extend_from_slice(&self.settings);
        let invocations = if lanes > 1 { (items * lanes).next_multiple_of(GROUP) } else { items };
        // SAFETY: each output is borrowed exclusively, and each body is given the settings that it reads.
        unsafe { kernel(&signature).launch(self.session, invocations, buffers, &config) }
    }
}
