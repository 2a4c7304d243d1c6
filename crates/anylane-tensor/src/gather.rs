//! Picking elements by index. The indices are checked on the host, so that a wrong one is an error.

use anylane_core::{Error, ErrorExt, Result, during};
use anylane_kernel::ir::Type;
use anylane_runtime::internal::context;

use crate::device::{Body, Frame, Job, only_if};
use crate::dtype::{Number, with_word};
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

impl Tensor {
    /// The slices along `axis` at `indices`, whose axes take its place, as with NumPy's `take`. An index may have any
    /// integer type, and a negative one counts from the end. It waits for the indices, since it checks them.
    pub fn gather(&self, indices: &Self, axis: isize) -> Result<Self> {
        during("gather", || context(self.session()).owns(indices.session()).and_then(|()| self.taken(indices, axis)))
    }

    /// For each element of `indices`, the element of this tensor at the same place but for `axis`, where it is that
    /// index: NumPy's `take_along_axis`, and PyTorch's `gather`.
    pub fn gather_elements(&self, indices: &Self, axis: isize) -> Result<Self> {
        during("gather_elements", || {
            context(self.session()).owns(indices.session()).and_then(|()| self.taken_along(indices, axis))
        })
    }

    /// The elements as indices into axes of these sizes in turn.
    pub(crate) fn checked_indices(&self, sizes: &[usize]) -> Result<Vec<usize>> {
        if !self.dtype.is_integer() {
            return Err(Error::argument("gather", format_args!("indices are integers, and these are {}", self.dtype)));
        }
        let mut sizes = sizes.iter().cycle().enumerate();
        self.numbers(|index| match (index, sizes.next()) {
            (Number::Integer(index), Some((_, &size))) if (-(size as i128)..size as i128).contains(&index) => {
                Ok(if index < 0 { index + size as i128 } else { index } as usize)
            }
            (_, place) => {
                let (place, size) = place.unwrap_or((0, &0));
                Err(Error::argument("gather", format_args!("the index {index} is outside an axis of size {size}"))
                    .at(place))
            }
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
            let cause =
                format_args!("indices of {:?} do not fit {:?} beside axis {axis}", indices.shape(), self.shape());
            return Err(Error::argument("gather", cause));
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
            return Err(Error::argument("gather", format_args!("the index {index} is outside an axis of size {rows}")));
        }
        let [outer, inner]: [usize; 2] = [before, after].map(|axes| axes.iter().product());
        let (table, items) = (self.dense()?.reshape(&[outer, rows, inner])?, [outer, indices.len(), inner]);
        if self.cores().is_some() {
            context(self.session()).run_natively(|cores| {
                with_word!(self.dtype, W => {
                    let table = table.host_elements::<W>()?;
                    cpu::share(cores.threads(), taken.host_mut::<W>()?, inner, inner, &|first, part| {
                        for (number, row) in (first..).zip(part.chunks_exact_mut(inner)) {
                            let from = number / indices.len() * rows + indices[number % indices.len()];
                            row.copy_from_slice(&table[from * inner..][..inner]);
                        }
                        Ok(())
                    })
                })
            })?;
            return Ok(taken);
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
