//! Placing elements by index. The indices are checked and grouped on the host, so the result is the same everywhere.

use anylane_core::{Error, ErrorExt, Result, during};
use anylane_kernel::ir::Type;
use anylane_kernel::trace::Nodes;

use crate::Tensor;
use crate::create::host_list;
use crate::device::{Body, Frame, Job, fold};
use crate::elementwise::Binary;
use crate::layout::Layout;

/// Joins a column of a row with that of each of its updates in turn. Without an operation, the last replaces it.
#[derive(Hash)]
struct Put(Option<Binary>);

impl Body for Put {
    fn trace(&self, frame: &Frame) {
        let ([target, updates, groups, order], [width]) = (frame.operands(), frame.settings(Type::U32));
        let [row, first, count] = [0, 1, 2].map(|field| groups.read(groups.start + field));
        let (place, update) =
            (target.start + row * width, |number| updates.start + order.read(order.start + first + number) * width);
        let Some(operation) = self.0 else { return target.store(place, &updates.load(update(count - 1))) };
        let join = |value: &[_], number| Nodes::from_slice(&[operation.trace(value[0], updates.read(update(number)))]);
        target.write(place, &fold(count, &[target.read(place)], join));
    }
}

impl Tensor {
    /// A copy in which each of `updates` replaces the element that [`gather_elements`](Self::gather_elements) would take
    /// for it: PyTorch's `scatter`. Of several for one element, the last stays.
    pub fn scatter(&self, indices: &Self, updates: &Self, axis: isize) -> Result<Self> {
        during("scatter", || self.check_session(indices).and_then(|()| self.put_along(indices, updates, axis, None)))
    }

    /// As [`scatter`](Self::scatter), where the updates are added, in their order.
    pub fn scatter_add(&self, indices: &Self, updates: &Self, axis: isize) -> Result<Self> {
        during("scatter_add", || {
            self.check_session(indices).and_then(|()| self.put_along(indices, updates, axis, Some(Binary::Add)))
        })
    }

    pub(crate) fn put_along(&self, indices: &Self, updates: &Self, axis: isize, join: Option<Binary>) -> Result<Self> {
        let updates = updates.broadcast_to(indices.shape())?;
        self.put(&self.places_along(indices, axis)?, &updates, 1, join)
    }

    /// Takes this tensor and `updates` as rows of `width` elements. Each update is joined with the one that `rows` names.
    pub(crate) fn put(&self, rows: &[usize], updates: &Self, width: usize, join: Option<Binary>) -> Result<Self> {
        self.check_partner(updates)?;
        join.map(|operation| operation.result_type(self.dtype)).transpose()?;
        let (mut result, updates) = (self.copied()?, updates.reshape(&[rows.len(), width])?.dense()?);
        if updates.is_empty() {
            return Ok(result);
        }
        if let Some(row) = rows.iter().find(|&&row| row >= self.len() / width) {
            bail!("scatter", "the index {row} is outside {} elements", self.len() / width);
        }
        if join.is_none() && self.cores().is_some() {
            let (len, bytes) = (width * self.dtype.size(), result.host_mut::<u8>()?);
            let updates = updates.host_elements::<u8>()?.chunks_exact(len);
            rows.iter().zip(updates).for_each(|(row, update)| bytes[row * len..][..len].copy_from_slice(update));
            return Ok(result);
        }
        if u32::try_from(self.len().max(updates.len())).is_err() {
            return Err(Error::limit("scatter", format_args!("it takes at most {} elements", u32::MAX)));
        }
        let (mut order, mut groups) =
            (host_list::<u32>(self.session(), rows.len())?, host_list(self.session(), 3 * rows.len())?);
        order.extend(0..rows.len() as u32);
        order.sort_unstable_by_key(|&update| (rows[update as usize], update));
        let mut first = 0;
        for group in order.chunk_by(|&a, &b| rows[a as usize] == rows[b as usize]) {
            groups.extend([rows[group[0] as usize] as u32, first, group.len() as u32]);
            first += group.len() as u32;
        }
        let items = [groups.len() / 3, width];
        let [order, groups] = [order, groups].map(|list| Self::from_slice(self.session(), &list, &[list.len()]));
        let starts =
            |strides: [isize; 2], offset| Layout { shape: items[..].into(), strides: strides[..].into(), offset };
        Job::new(self.session(), &items)
            .write(&mut result, &starts([0, 1], 0))?
            .reaching(self.len() - width)
            .in_part()
            .read(&updates, &starts([0, 1], updates.layout.offset))
            .reaching(updates.len() - width)
            .read(&groups?, &starts([3, 0], 0))
            .reaching(2)
            .read(&order?, &starts([0, 0], 0))
            .reaching(rows.len() - 1)
            .settings([width])
            .run(&Put(join))?;
        Ok(result)
    }
}
