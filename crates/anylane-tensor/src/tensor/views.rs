//! Other ways of looking at the same elements.

use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use anylane_core::{Result, during};

use super::{Tensor, check_volume};
use crate::layout::{Layout, Shape, axes_of, axis_of, volume};

impl Tensor {
    /// The same elements in the same order, under another shape. It is a view, unless this is one whose elements
    /// have to be put in order first.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        during("reshape", || {
            check_volume(shape, self.len())?;
            match self.layout.reshaped(shape) {
                Some(layout) => Ok(self.view(layout)),
                None => Ok(self.copied()?.view(Layout::dense(shape))),
            }
        })
    }

    /// A view whose axes are these of this tensor, each named once.
    pub fn permute(&self, axes: &[isize]) -> Result<Self> {
        ensure!(axes.len() == self.rank(), "permute", "{axes:?} is not an order of the axes of {:?}", self.shape());
        during("permute", || Ok(self.view(self.layout.permuted(axes_of(axes, self.rank())?))))
    }

    /// A view with two axes swapped.
    pub fn transpose(&self, one: isize, other: isize) -> Result<Self> {
        let (mut axes, rank): (Shape, _) = ((0..self.rank()).collect(), self.rank());
        let (one, other) = during("transpose", || Ok((axis_of(one, rank)?, axis_of(other, rank)?)))?;
        axes.swap(one, other);
        Ok(self.view(self.layout.permuted(axes)))
    }

    /// A view of a range of one axis.
    pub fn slice(&self, axis: isize, range: impl RangeBounds<usize>) -> Result<Self> {
        let axis = during("slice", || axis_of(axis, self.rank()))?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.shape()[axis],
        };
        if start > end || end > self.shape()[axis] {
            bail!("slice", "{start}..{end} is not within axis {axis} of {:?}", self.shape());
        }
        Ok(self.narrowed(axis, start..end))
    }

    /// A view of every `step`-th index of one axis: from the first, or with a negative step, back from the last.
    pub fn step_by(&self, axis: isize, step: isize) -> Result<Self> {
        let axis = during("step_by", || axis_of(axis, self.rank()))?;
        ensure!(step != 0, "step_by", "the step is 0");
        let size = self.shape()[axis];
        let mut layout = self.layout.clone().narrowed(axis, if step < 0 { size.saturating_sub(1) } else { 0 }..size);
        layout.shape[axis] = size.div_ceil(step.unsigned_abs());
        layout.strides[axis] *= if layout.shape[axis] > 1 { step } else { 1 };
        Ok(self.view(layout))
    }

    /// A view that repeats the elements, by NumPy's broadcasting.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        during("broadcast_to", || volume(shape).and_then(|_| self.layout.broadcast_to(shape)))
            .map(|layout| self.view(layout))
    }

    /// A view with a new axis of size 1, which is `axis` of the result.
    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        let mut shape = self.layout.shape.clone();
        during("unsqueeze", || {
            shape.insert(axis_of(axis, self.rank() + 1)?, 1);
            self.reshape(&shape)
        })
    }

    /// A view without an axis, whose size is 1.
    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        let (mut shape, axis) = (self.layout.shape.clone(), during("squeeze", || axis_of(axis, self.rank()))?);
        ensure!(shape.remove(axis) == 1, "squeeze", "axis {axis} of {:?} does not have size 1", self.shape());
        self.reshape(&shape)
    }

    pub(crate) fn view(&self, layout: Layout) -> Self {
        Self { bytes: Arc::clone(&self.bytes), dtype: self.dtype, layout }
    }

    /// `range` lies within the axis.
    pub(crate) fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        self.view(self.layout.clone().narrowed(axis, range))
    }

    /// With size 1 along each axis on which it only repeats itself.
    pub(crate) fn unbroadcast(&self) -> Self {
        let mut layout = self.layout.clone();
        for (size, _) in layout.shape.iter_mut().zip(&layout.strides).filter(|(_, stride)| **stride == 0) {
            *size = 1.min(*size);
        }
        self.view(layout)
    }

    /// In row-major order without gaps, though it may be only a part of its buffer.
    pub(crate) fn dense(&self) -> Result<Self> {
        if self.layout.is_dense() { Ok(self.clone()) } else { self.copied() }
    }

    /// With no negative stride, and with the neighbours along its last axis next to each other.
    pub(crate) fn in_rows(&self) -> Result<Self> {
        let Layout { shape, strides, .. } = &self.layout;
        if strides.iter().all(|&stride| stride >= 0) && (shape.last() <= Some(&1) || strides.last() == Some(&1)) {
            return Ok(self.clone());
        }
        let mut once = self.unbroadcast().layout.shape;
        once[self.rank() - 1] = shape[self.rank() - 1];
        self.unbroadcast().broadcast_to(&once)?.copied()?.broadcast_to(shape)
    }
}
