//! Other ways of looking at the same elements.

use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use anylane_core::{Result, during};

use super::{Sizes, Tensor, check_volume};
use crate::DType;
use crate::elementwise::Formula;
use crate::layout::{Layout, Shape, axes_of, axis_of, volume};

impl Tensor {
    /// The same elements in the same order, under another shape. It is a view, unless this is one whose elements
    /// have to be put in order first. One size may be -1.
    pub fn reshape(&self, shape: impl Sizes) -> Result<Self> {
        self.reshaped(&during("reshape", || shape.resolve(self.len()))?)
    }

    fn reshaped(&self, shape: &[usize]) -> Result<Self> {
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

    /// A view with the order of the indices reversed along `axes`.
    pub fn flip(&self, axes: &[isize]) -> Result<Self> {
        during("flip", || {
            axes_of(axes, self.rank())?.iter().try_fold(self.clone(), |x, &axis| x.step_by(axis as isize, -1))
        })
    }

    /// Views of consecutive parts of `axis`, whose `sizes` add up to its own.
    pub fn split(&self, axis: isize, sizes: &[usize]) -> Result<Vec<Self>> {
        let (axis, mut end) = (during("split", || axis_of(axis, self.rank()))?, 0);
        let len = self.shape()[axis];
        ensure!(
            sizes.iter().copied().fold(0, usize::saturating_add) == len,
            "split",
            "{sizes:?} is not a split of an axis of {len}"
        );
        let part = |&size: &usize| {
            end += size;
            self.narrowed(axis, end - size..end)
        };
        Ok(sizes.iter().map(part).collect())
    }

    /// The same bits as another type of that size. Of a byte, a type with fewer bits takes the lowest.
    pub fn bitcast(&self, dtype: DType) -> Result<Self> {
        ensure!(dtype.size() == self.dtype.size(), "bitcast", "{} and {dtype} differ in size", self.dtype);
        during("bitcast", || Formula::of([self], |formula, [x]| Ok(formula.bitcast(x, dtype))))
    }

    /// Without `axes`, whose sizes are 1.
    pub(crate) fn squeezed(&self, axes: &[isize]) -> Result<Self> {
        let dropped = axes_of(axes, self.rank())?;
        if let Some(axis) = dropped.iter().find(|&&axis| self.shape()[axis] != 1) {
            bail!("squeeze", "axis {axis} of {:?} does not have size 1", self.shape());
        }
        Ok(self.ordered(&(0..self.rank()).filter(|axis| !dropped.contains(axis)).collect::<Shape>()))
    }

    /// The slice at one index of `axis`, without that axis.
    pub(crate) fn at(&self, axis: usize, index: usize) -> Self {
        self.narrowed(axis, index..index + 1)
            .ordered(&(0..self.rank()).filter(|&other| other != axis).collect::<Shape>())
    }

    /// With these axes, in this order.
    pub(crate) fn ordered(&self, order: &[usize]) -> Self {
        self.view(self.layout.permuted(order.iter().copied()))
    }

    /// Undoes [`Self::ordered`].
    pub(crate) fn restored(mut self, order: &[usize]) -> Self {
        let mut inverse = Shape::from_slice(order);
        order.iter().enumerate().for_each(|(place, &axis)| inverse[axis] = place);
        self.layout = self.layout.permuted(inverse);
        self
    }

    /// With an axis moved to another place.
    pub(crate) fn moved(&self, from: usize, to: usize) -> Self {
        let mut order: Shape = (0..self.rank()).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.ordered(&order)
    }

    /// As `[outer, len, inner]` around `axis`.
    pub(crate) fn around(&self, axis: usize) -> Result<Self> {
        let (before, after) = (&self.shape()[..axis], &self.shape()[axis + 1..]);
        self.reshape(&[before.iter().product(), self.shape()[axis], after.iter().product()])
    }

    /// The shape with another size along `axis`.
    pub(crate) fn shape_with(&self, axis: usize, size: usize) -> Shape {
        let mut shape = self.layout.shape.clone();
        shape[axis] = size;
        shape
    }

    /// With each index of `axis` so many times in a row.
    pub(crate) fn repeat_each(&self, axis: usize, times: usize) -> Result<Self> {
        let spaced = self.unsqueeze(axis as isize + 1)?;
        let repeated = spaced.broadcast_to(&spaced.shape_with(axis + 1, times))?;
        repeated.reshape(&self.shape_with(axis, self.shape()[axis] * times))
    }

    pub(crate) fn view(&self, layout: Layout) -> Self {
        Self { storage: Arc::clone(&self.storage), dtype: self.dtype, layout }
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
