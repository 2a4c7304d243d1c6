//! Picking elements by index. The indices are checked on the host, so that a wrong one is an error.

use std::fmt::Display;

use anylane_core::{Error, ErrorExt, Result, during};
use anylane_kernel::ir::Type;

use crate::device::{Body, Frame, Job, only_if};
use crate::layout::{Layout, Shape, axis_of};
use crate::{Tensor, cpu};

/// Takes each element from the row of the table that its index names, if that is one of the rows that are bound.
#[derive(Hash)]
pub(crate) struct Take;

impl Body for Take {
    fn trace(&self, frame: &Frame) {
        let ([table, indices, taken], [first, rows, stride]) = (frame.operands(), frame.settings(Type::U32));
        let row = indices.read(indices.start) - first;
        only_if(row.lt(rows), || taken.store(taken.start, &table.load(table.start + row * stride)));
    }
}

fn out_of_range(index: impl Display, size: usize) -> Error {
    Error::argument("gather", format_args!("the index {index} is outside an axis of size {size}"))
}

impl Tensor {
    /// The slices along `axis` at `indices`, whose axes take its place, as with NumPy's `take`. An index may have any
    /// integer type, and a negative one counts from the end. It waits for the indices, since it checks them.
    pub fn gather(&self, indices: &Self, axis: isize) -> Result<Self> {
        during("gather", || self.check_session(indices).and_then(|()| self.taken(indices, axis)))
    }

    /// For each element of `indices`, the element of this tensor at the same place but for `axis`, where it is that
    /// index: NumPy's `take_along_axis`, and PyTorch's `gather`.
    pub fn gather_elements(&self, indices: &Self, axis: isize) -> Result<Self> {
        during("gather_elements", || self.check_session(indices).and_then(|()| self.taken_along(indices, axis)))
    }

    /// The elements as indices into axes of these sizes in turn.
    pub(crate) fn checked_indices(&self, sizes: &[usize]) -> Result<Vec<usize>> {
        ensure!(self.dtype.is_integer(), "gather", "indices are integers, and these are {}", self.dtype);
        let mut sizes = sizes.iter().copied().cycle().enumerate();
        self.numbers(|index| {
            let (place, size) = sizes.next().unwrap_or_default();
            let valid = index.whole().filter(|index| (-(size as i128)..size as i128).contains(index));
            let index = valid.ok_or_else(|| out_of_range(index, size).at(place))?;
            Ok(if index < 0 { index + size as i128 } else { index } as usize)
        })
    }

    /// As [`Self::gather`], with indices from any session.
    pub(crate) fn taken(&self, indices: &Self, axis: isize) -> Result<Self> {
        let axis = axis_of(axis, self.rank())?;
        self.take(axis, &indices.checked_indices(&[self.shape()[axis]])?, indices.shape())
    }

    /// As [`Self::gather_elements`], with indices from any session.
    pub(crate) fn taken_along(&self, indices: &Self, axis: isize) -> Result<Self> {
        let (axis, mut places) = (axis_of(axis, self.rank())?, Layout::dense(self.shape()));
        let fits = |other: usize| other == axis || indices.shape()[other] <= self.shape()[other];
        if indices.rank() != self.rank() || !(0..self.rank()).all(fits) {
            bail!("gather", "indices of {:?} do not fit {:?} beside axis {axis}", indices.shape(), self.shape());
        }
        places.shape = indices.layout.shape.clone();
        let (stride, mut flat) =
            (std::mem::take(&mut places.strides[axis]) as usize, indices.checked_indices(&[self.shape()[axis]])?);
        flat.iter_mut().enumerate().for_each(|(number, index)| *index = places.place(number) + *index * stride);
        self.reshape(&[self.len()])?.take(0, &flat, indices.shape())
    }

    /// `indices` have `index_shape`.
    pub(crate) fn take(&self, axis: usize, indices: &[usize], index_shape: &[usize]) -> Result<Self> {
        let (before, rows, after) = (&self.shape()[..axis], self.shape()[axis], &self.shape()[axis + 1..]);
        let shape: Shape = [before, index_shape, after].into_iter().flatten().copied().collect();
        let mut taken = Self::blank(self.session(), &shape, self.dtype)?;
        if taken.is_empty() {
            return Ok(taken);
        }
        if let Some(index) = indices.iter().find(|&&index| index >= rows) {
            return Err(out_of_range(index, rows));
        }
        let [outer, inner]: [usize; 2] = [before, after].map(|axes| axes.iter().product());
        let (table, items) = (self.dense()?.reshape(&[outer, rows, inner])?, [outer, indices.len(), inner]);
        if self.cores().is_some() {
            let (table, len) = (table.host_elements::<u8>()?, inner * self.dtype.size());
            return cpu::fill(taken, len, inner, &|_, first, part| {
                for (number, row) in (first..).zip(part.chunks_exact_mut(len)) {
                    let from = number / indices.len() * rows + indices[number % indices.len()];
                    row.copy_from_slice(&table[from * len..][..len]);
                }
            });
        }
        let too_long = |_| Error::limit("gather", format_args!("an axis of {rows} is over the limit of {}", u32::MAX));
        u32::try_from(rows).map_err(too_long)?;
        let words: Vec<u32> = indices.iter().map(|&index| index as u32).collect();
        let indices = Self::from_slice(self.session(), &words, &[1, words.len(), 1])?.broadcast_to(&items)?;
        let bound = (Job::room(self.session(), self.dtype) / 2 / inner).max(1);
        for first in (0..rows).step_by(bound) {
            let (count, start) = (bound.min(rows - first), table.narrowed(1, first..first + 1).broadcast_to(&items)?);
            Job::new(self.session(), &items)
                .read(&table, &start.layout)
                .reaching((count - 1) * inner)
                .read(&indices, &indices.layout)
                .write(&mut taken, &Layout::dense(&items))?
                .in_part()
                .settings([first, count, inner])
                .run(&Take)?;
        }
        Ok(taken)
    }
}
