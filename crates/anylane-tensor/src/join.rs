//! Copies: of a view into a new array, of several tensors into one, and into a part of one.

use std::borrow::Borrow;
use std::ops::RangeBounds;
use std::sync::Arc;

use anylane_core::{Error, ErrorExt, Result, during};
use anylane_runtime::internal::{Bytes, context};

use crate::TensorOperand;
use crate::device::{Body, Frame, Job};
use crate::dtype::with_word;
use crate::elementwise::Operand;
use crate::layout::{Layout, Shape, axis_of, volume};
use crate::tensor::Storage;
use crate::{Tensor, cpu};

/// The most elements of room that a short tensor gets to grow into.
const SPARE: usize = 1 << 12;

/// Moves each element from the first operand to the second.
#[derive(Hash)]
pub(crate) struct Move;

impl Body for Move {
    fn trace(&self, frame: &Frame) {
        let [from, to] = frame.operands();
        to.store(to.start, &from.load(from.start));
    }
}

impl Tensor {
    /// Joins tensors along `axis`. Their other axes agree.
    pub fn concat(parts: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        during("concat", || Self::joined(&parts.iter().map(Borrow::borrow).collect::<Vec<_>>(), axis))
    }

    /// Joins tensors of one shape along a new axis, which is `axis` of the result.
    pub fn stack(parts: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        during("stack", || {
            Self::concat(&parts.iter().map(|part| part.borrow().unsqueeze(axis)).collect::<Result<Vec<_>>>()?, axis)
        })
    }

    /// Replaces a range of one axis with `values`: a plain number, or a tensor that broadcasts to that slice.
    pub fn assign(&mut self, axis: isize, range: impl RangeBounds<usize>, values: impl TensorOperand) -> Result<()> {
        during("assign", || {
            // No view may be left while it is written, or it would be copied.
            let region = self.view(Layout::dense(self.shape())).slice(axis, range)?.layout;
            let values = match values.operand() {
                Operand::Tensor(values) => self.check_partner(values).and_then(|()| values.broadcast_to(&region.shape)),
                Operand::Scalar(number) => Self::repeated(self.session(), &region.shape, self.dtype, number),
            };
            self.paste(&values?, region)
        })
    }

    /// The axis, and the shape of `parts` when they are joined along it.
    fn joined_shape(parts: &[&Self], axis: isize) -> Result<(usize, Shape)> {
        let first = parts.first().ok_or_else(|| Error::argument("concat", "there are no tensors"))?;
        let axis = axis_of(axis, first.rank())?;
        let mut shape = first.shape_with(axis, 0);
        for part in parts {
            first.check_partner(part)?;
            let agrees = |other| other == axis || part.shape()[other] == shape[other];
            let fits = part.rank() == shape.len() && (0..shape.len()).all(agrees);
            ensure!(fits, "concat", "{:?} and {:?} differ in more than axis {axis}", first.shape(), part.shape());
            shape[axis] = shape[axis].saturating_add(part.shape()[axis]);
        }
        Ok((axis, shape))
    }

    fn joined(parts: &[&Self], axis: isize) -> Result<Self> {
        let (axis, shape) = Self::joined_shape(parts, axis)?;
        let (mut whole, mut end) = (Self::blank(parts[0].session(), &shape, parts[0].dtype)?, 0);
        for part in parts {
            end += part.shape()[axis];
            whole.paste(part, Layout::dense(&shape).narrowed(axis, end - part.shape()[axis]..end))?;
        }
        Ok(whole)
    }

    /// As [`Self::concat`], where the result lies in memory as the largest part does.
    pub(crate) fn joined_in_any_order(parts: &[&Self], axis: isize) -> Result<Self> {
        let largest = parts.iter().max_by_key(|part| part.len()).filter(|part| !part.layout.is_dense());
        let Some(order) = largest.map(|part| part.layout.order()) else { return Self::joined(parts, axis) };
        let axis = Self::joined_shape(parts, axis)?.0;
        let parts: Vec<Self> = parts.iter().map(|part| part.ordered(&order)).collect();
        Ok(Self::concat(&parts, order.iter().position(|&other| other == axis).unwrap_or(0) as isize)?.restored(&order))
    }

    /// This tensor and then `more` along `axis`. On the CPU the result has room after it, so that if more is appended
    /// to that in turn, only the new elements are copied. For that, the axis is the slowest in its memory.
    pub(crate) fn appended(&self, more: &Self, axis: isize) -> Result<Self> {
        let (axis, shape) = Self::joined_shape(&[self, more], axis)?;
        let (Some(cores), len @ 1..) = (self.cores(), volume(&shape)?) else {
            return Self::joined(&[self, more], axis as isize);
        };
        let ([old, new], size) = ([self, more].map(|part| part.moved(axis, 0)), self.dtype.size());
        let append = |storage: &Storage, before: usize, part: &Self| {
            storage.append(before * size, part.len() * size, |bytes| match part.is_empty() {
                true => Ok(()),
                false => with_word!(self.dtype, W => {
                    let (from, to) = (part.host::<W>()?, bytemuck::cast_slice_mut(bytes));
                    cpu::copy(cores.level(), cores.threads(), from, part.layout.clone(), to, Layout::dense(part.shape()))
                }),
            })
        };
        let mut whole = Self { layout: Layout::dense(&old.shape_with(0, shape[axis])), ..old.clone() };
        if !(old.layout.offset == 0 && old.layout.is_dense() && append(&old.storage, old.len(), &new)?) {
            let room = len.saturating_add(len / 4).saturating_add(SPARE.min(len.saturating_mul(64)));
            whole.storage = Arc::new(Storage::growing(Bytes::blank(self.session(), room, size)?));
            append(&whole.storage, 0, &old).and_then(|_| append(&whole.storage, old.len(), &new))?;
        }
        Ok(whole.moved(0, axis))
    }

    /// A contiguous copy.
    pub(crate) fn copied(&self) -> Result<Self> {
        let mut copy = Self::blank(self.session(), self.shape(), self.dtype)?;
        copy.paste(self, Layout::dense(self.shape())).map(|()| copy)
    }

    /// Writes `part` to a box within this tensor, which has its shape.
    pub(crate) fn paste(&mut self, part: &Self, region: Layout) -> Result<()> {
        if part.is_empty() {
            return part.storage.check();
        }
        if part.cores().is_none() {
            return Job::new(part.session(), part.shape()).read(part, &part.layout).write(self, &region)?.run(&Move);
        }
        context(part.session()).run_natively(|cores| {
            with_word!(part.dtype, W => cpu::copy::<W>(cores.level(), cores.threads(), part.host()?, part.layout.clone(), self.host_mut()?, region))
        })
    }
}
