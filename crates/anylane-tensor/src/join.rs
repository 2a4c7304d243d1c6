//! Copies: of a view into a new array, and of several tensors into one.

use std::borrow::Borrow;

use anylane_core::{Error, ErrorExt, Result, during};
use anylane_runtime::internal::context;

use crate::device::{Body, Frame, Job};
use crate::dtype::{Number, with_word};
use crate::layout::{Layout, axis_of};
use crate::{Tensor, cpu};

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

    fn joined(parts: &[&Self], axis: isize) -> Result<Self> {
        let first = parts.first().ok_or_else(|| Error::argument("concat", "there are no tensors"))?;
        let (axis, mut shape) = (axis_of(axis, first.rank())?, first.layout.shape.clone());
        shape[axis] = 0;
        for part in parts {
            first.check_partner(part)?;
            let agrees = |other| other == axis || part.shape()[other] == shape[other];
            let fits = part.rank() == shape.len() && (0..shape.len()).all(agrees);
            ensure!(fits, "concat", "{:?} and {:?} differ in more than axis {axis}", first.shape(), part.shape());
            shape[axis] = shape[axis].saturating_add(part.shape()[axis]);
        }
        let (mut whole, mut end) = (Self::blank(first.session(), &shape, first.dtype)?, 0);
        for part in parts {
            end += part.shape()[axis];
            whole.paste(part, Layout::dense(&shape).narrowed(axis, end - part.shape()[axis]..end))?;
        }
        Ok(whole)
    }

    /// With `value` added before and after it, so many times along each axis.
    pub(crate) fn padded(&self, pads: &[[usize; 2]], value: Number) -> Result<Self> {
        if pads.iter().all(|&pad| pad == [0; 2]) {
            return Ok(self.clone());
        }
        let size = |(&size, &[before, after]): (&usize, &[usize; 2])| size.saturating_add(before).saturating_add(after);
        let shape: Vec<usize> = self.shape().iter().zip(pads).map(size).collect();
        let mut whole = Self::filled(self.session(), &shape, self.dtype, value)?;
        let inside =
            |layout: Layout, axis: usize| layout.narrowed(axis, pads[axis][0]..pads[axis][0] + self.shape()[axis]);
        whole.paste(self, (0..shape.len()).fold(Layout::dense(&shape), inside)).map(|()| whole)
    }

    /// A contiguous copy.
    pub(crate) fn copied(&self) -> Result<Self> {
        let mut copy = Self::blank(self.session(), self.shape(), self.dtype)?;
        copy.paste(self, Layout::dense(self.shape())).map(|()| copy)
    }

    /// Writes `part` to a box within this tensor, which has its shape.
    pub(crate) fn paste(&mut self, part: &Self, region: Layout) -> Result<()> {
        if part.is_empty() {
            return Ok(());
        }
        if part.cores().is_none() {
            return Job::new(part.session(), part.shape()).read(part, &part.layout).write(self, &region)?.run(&Move);
        }
        context(part.session()).run_natively(|cores| {
            with_word!(part.dtype, W => cpu::copy::<W>(cores.threads(), part.host()?, part.layout.clone(), self.host_mut()?, region))
        })
    }
}
