//! Sorting along an axis. Each element gets an unsigned key with its order, and the keys are sorted stably.

use anylane_core::{Error, ErrorExt, Result, during};
use anylane_kernel::ir::Type;
use anylane_parallel::sort_by_key;
use anylane_runtime::internal::context;

use crate::device::{Body, Frame, Job};
use crate::layout::{Layout, axis_of};
use crate::{DType, Tensor, cpu};

/// On the CPU, a longer row that is wanted whole is worth a radix sort.
const LONG_ROW: usize = 1 << 12;

/// Writes each element's key. Zeros of both signs are equal, and NaN is the greatest.
#[derive(Hash)]
struct Key {
    is_descending: bool,
}

impl Body for Key {
    fn trace(&self, frame: &Frame) {
        let [elements, keys] = frame.operands();
        let x = elements.read(elements.start);
        let x = if x.ty() == Type::Bool { x.cast(Type::U32) } else { x };
        let (bits, sign) = (x.bits(), x.ty().sign_bit());
        let key = match x.ty() {
            ty if ty.is_float() => (bits | sign).unless(bits.gt(sign), !bits).unless(x.is_nan(), ty.mask()),
            ty if ty.is_signed() => bits ^ sign,
            _ => bits,
        };
        keys.write(keys.start, &[if self.is_descending { !key } else { key }]);
    }
}

impl Tensor {
    /// The elements along `axis` from the least up. As in NumPy, every NaN comes last.
    pub fn sort(&self, axis: isize) -> Result<Self> {
        during("sort", || self.taken_along(&self.argsort(axis)?, axis))
    }

    /// The indices along `axis` that would [`sort`](Self::sort) it, as `i64`. Equal elements keep their order.
    pub fn argsort(&self, axis: isize) -> Result<Self> {
        during("argsort", || {
            let axis = axis_of(axis, self.rank())?;
            self.ranked(axis, self.shape()[axis], false)
        })
    }

    /// The `count` greatest elements along `axis` from the greatest down, and their indices. NaN is the greatest, and
    /// equal elements keep their order.
    pub fn topk(&self, count: usize, axis: isize) -> Result<(Self, Self)> {
        during("topk", || {
            let indices = self.ranked(axis_of(axis, self.rank())?, count, true)?;
            Ok((self.taken_along(&indices, axis)?, indices))
        })
    }

    /// The indices of the first `count` elements along `axis`, once they are sorted.
    pub(crate) fn ranked(&self, axis: usize, count: usize, is_descending: bool) -> Result<Self> {
        let (session, len, rows) = (self.session(), self.shape()[axis], self.moved(axis, self.rank() - 1));
        ensure!(count <= len, "sort", "axis {axis} of {:?} does not have {count} elements", self.shape());
        if self.is_empty() || count == 0 {
            return Self::zeros(session, &self.shape_with(axis, count), DType::I64);
        } else if u32::try_from(self.len()).is_err() {
            return Err(Error::limit("sort", format_args!("it takes at most {} elements", u32::MAX)));
        }
        let mut keys =
            Self::blank(session, rows.shape(), if self.dtype.size() == 8 { DType::U64 } else { DType::U32 })?;
        Job::new(session, rows.shape())
            .read(&rows, &rows.layout)
            .write(&mut keys, &Layout::dense(rows.shape()))?
            .run(&Key { is_descending })?;
        let is_selected = context(session).cores_for_work().is_some() && (len < LONG_ROW || count < len / 8);
        let indices = if is_selected {
            select(&keys.cast(DType::U64)?, count)?
        } else {
            radix_sort(keys)?.narrowed(self.rank() - 1, 0..count)
        };
        indices.moved(self.rank() - 1, axis).cast(DType::I64)?.contiguous()
    }
}

/// The indices of the `count` least keys of each row, in order.
fn select(keys: &Tensor, count: usize) -> Result<Tensor> {
    let (last, all) = (keys.rank() - 1, keys.host_elements::<u64>()?);
    let (len, indices) =
        (keys.shape()[last], Tensor::blank(keys.session(), &keys.shape_with(last, count), DType::U32)?);
    cpu::fill(indices, count, 8 * len, &|_, first, part: &mut [u32]| {
        let mut pairs = Vec::new();
        for (row, indices) in all[first * len..].chunks_exact(len).zip(part.chunks_exact_mut(count)) {
            // What is beyond the least so far is passed over, so that few of many keep little.
            let mut bound = (u64::MAX, u32::MAX);
            pairs.clear();
            for pair in row.iter().copied().zip(0..) {
                pairs.extend((pair < bound).then_some(pair));
                if pairs.len() >= 2 * count + 64 {
                    bound = *pairs.select_nth_unstable(count).1;
                    pairs.truncate(count);
                }
            }
            pairs.sort_unstable();
            indices.iter_mut().zip(&pairs).for_each(|(index, pair)| *index = pair.1);
        }
    })
}

/// The indices that sort each row. All keys are sorted together, and then stably by their rows.
fn radix_sort(mut keys: Tensor) -> Result<Tensor> {
    let (session, len) = (keys.session().clone(), keys.shape()[keys.rank() - 1] as u32);
    let mut places = Tensor::indices(&session, DType::U32, keys.len())?;
    match keys.dtype {
        DType::U64 => sort_by_key(&session, keys.buffer_mut::<u64>()?, places.buffer_mut::<u32>()?),
        _ => sort_by_key(&session, keys.buffer_mut::<u32>()?, places.buffer_mut::<u32>()?),
    }?;
    if keys.len() > len as usize {
        sort_by_key(&session, places.div(len)?.buffer_mut::<u32>()?, places.buffer_mut::<u32>()?)?;
    }
    places.rem(len)?.reshape(keys.shape())
}
