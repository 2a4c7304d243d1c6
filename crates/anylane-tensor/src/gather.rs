//! Picking elements by index. The indices are checked on the host, so that a wrong one is an error.

use std::fmt::Display;

use anylane_core::memory::vec_with_capacity;
use anylane_core::{Error, ErrorExt, Result, during};
use anylane_kernel::ir::Type;

use crate::create::host_list;
use crate::device::{Body, Frame, Job, only_if};
use crate::layout::{Layout, Shape, axis_of};
use crate::{DType, Tensor, cpu};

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

    /// The index of each element that is not zero, in row-major order, as the rows of a matrix of `i64`: PyTorch's
    /// `nonzero`, and NumPy's `argwhere`. It waits for the elements.
    pub fn nonzero(&self) -> Result<Self> {
        during("nonzero", || {
            let places = self.true_places()?;
            let (mut indices, strides) =
                (host_list(self.session(), places.len() * self.rank())?, Layout::dense(self.shape()).strides);
            for place in &places {
                indices.extend(
                    self.shape().iter().zip(&strides).map(|(size, &stride)| (place / stride as usize % size) as i64),
                );
            }
            Self::from_slice(self.session(), &indices, &[places.len(), self.rank()])
        })
    }

    /// The row-major number of each element that is not zero.
    pub(crate) fn true_places(&self) -> Result<Vec<usize>> {
        self.cast(DType::Bool)?.with_bytes(|flags| {
            let mut places = vec_with_capacity(flags.iter().filter(|&&flag| flag != 0).count())?;
            places.extend((0..flags.len()).filter(|&place| flags[place] != 0));
            Ok(places)
        })
    }

    /// The slices along `axis` that `index` names for each number below `len`.
    pub(crate) fn picked(&self, axis: usize, len: usize, index: &dyn Fn(usize) -> usize) -> Result<Self> {
        let mut indices = host_list(self.session(), len)?;
        indices.extend((0..len).map(index));
        self.take(axis, &indices, &[len])
    }

    /// The elements as indices into axes of these sizes in turn.
    pub(crate) fn checked_indices(&self, sizes: &[usize]) -> Result<Vec<usize>> {
        ensure!(self.dtype.is_integer(), "gather", "indices are integers, and these are {}", self.dtype);
        // The usual case is quick, and leaves it to the other to name a wrong index.
        if let (DType::I64, &[size]) = (self.dtype, sizes) {
            let mut indices = vec_with_capacity(self.len())?;
            let from_start = |index: i64| if index < 0 { index.wrapping_add(size as i64) } else { index } as usize;
            self.with_bytes(|bytes| {
                indices.extend(bytes.as_chunks().0.iter().map(|&word| from_start(i64::from_ne_bytes(word))));
                Ok(())
            })?;
            if indices.iter().all(|&index| index < size) {
                return Ok(indices);
            }
        }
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
        self.reshape(&[self.len()])?.take(0, &self.places_along(indices, axis)?, indices.shape())
    }

    /// The row-major numbers of the elements that [`Self::gather_elements`] takes.
    pub(crate) fn places_along(&self, indices: &Self, axis: isize) -> Result<Vec<usize>> {
        let (axis, mut places) = (axis_of(axis, self.rank())?, Layout::dense(self.shape()));
        let fits = |other: usize| other == axis || indices.shape()[other] <= self.shape()[other];
        if indices.rank() != self.rank() || !(0..self.rank()).all(fits) {
            bail!("gather", "indices of {:?} do not fit {:?} beside axis {axis}", indices.shape(), self.shape());
        }
        places.shape = indices.layout.shape.clone();
        let (stride, mut flat) =
            (std::mem::take(&mut places.strides[axis]) as usize, indices.checked_indices(&[self.shape()[axis]])?);
        let (len, step) = (indices.shape()[self.rank() - 1].max(1), places.strides[self.rank() - 1] as usize);
        for (number, line) in flat.chunks_mut(len).enumerate() {
            let first = places.place(number * len);
            line.iter_mut().enumerate().for_each(|(at, index)| *index = first + at * step + *index * stride);
        }
        Ok(flat)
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
        if let (&[index], false) = (indices, self.layout.is_dense()) {
            return self.narrowed(axis, index..index + 1).copied()?.reshape(&shape);
        }
        let (table, items) = (self.dense()?.reshape(&[outer, rows, inner])?, [outer, indices.len(), inner]);
        if self.cores().is_some() {
            let (table, len) = (table.host_elements::<u8>()?, inner * self.dtype.size());
            return cpu::fill(taken, len, inner, &|_, first, part| {
                let lines =
                    (first / indices.len()..).flat_map(|line| indices.iter().map(move |index| line * rows + index));
                let sources = lines.skip(first % indices.len());
                match len {
                    4 if outer == 1 => part
                        .as_chunks_mut::<4>()
                        .0
                        .iter_mut()
                        .zip(&indices[first..])
                        .for_each(|(to, &from)| *to = table.as_chunks().0[from]),
                    4 => part
                        .as_chunks_mut::<4>()
                        .0
                        .iter_mut()
                        .zip(sources)
                        .for_each(|(to, from)| *to = table.as_chunks().0[from]),
                    _ => part
                        .chunks_exact_mut(len)
                        .zip(sources)
                        .for_each(|(to, from)| to.copy_from_slice(&table[from * len..][..len])),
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
