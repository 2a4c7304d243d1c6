//! The device body of attention, with an online softmax (Milakov and Gimelshein, 2018). Some invocations share a query,
//! each with a part of its depth in registers. Neighbouring queries read the same key, so it comes from the cache.

use anylane_core::Result;
use anylane_kernel::ir::Type;
use anylane_kernel::trace::{self, Node, Nodes};

use super::{Problem, Sizes, Undefined};
use crate::Tensor;
use crate::activation::Arithmetic;
use crate::device::{Access, Body, Frame, Job, VECTOR, fold, only_if};
use crate::dtype::Number;
use crate::layout::{Layout, Strides};
use crate::nn::rows::device::lowest;

/// The most elements of a query, and of a result, that an invocation holds.
const HELD: usize = 16;
/// The keys in an iteration, which share one rescaling of the result.
const KEYS: usize = 2;

/// The operands are the result, the query, the keys, the values, a counter of the query, and any mask.
#[derive(Hash)]
pub(crate) struct Attend {
    /// The vectors in a query, and in a value.
    pub vectors: [usize; 2],
    pub undefined: Undefined,
}

impl Body for Attend {
    fn trace(&self, frame: &Frame) {
        let ([result, query, key, value, row], mask) = (frame.operands(), frame.accesses.get(5));
        let ty = query.dtype.widened().ty();
        let ([keys, key_stride, value_stride, seen_by_first, last_of_mask], [scale]) =
            (frame.settings(Type::U32), frame.settings(ty));
        let seen = (seen_by_first + row.start).cast(Type::I32).max(0).cast(Type::U32).min(keys);
        let places = |vectors: usize| (0..vectors).step_by(frame.invocations).map(|first| frame.local + first as u32);
        // This invocation's part of a row, with zeros beyond its end.
        let part = |access: Access, start: Node, vectors: usize| -> Nodes {
            let read = |place: Node| {
                if vectors.is_multiple_of(frame.invocations) {
                    return access.read_all(start + place);
                }
                let clamped = access.read_all(start + place.min(vectors as u32 - 1));
                clamped.into_iter().map(|x| place.lt(vectors as u32).select(x, 0)).collect()
            };
            places(vectors).flat_map(read).collect()
        };
        let (held, zero) = (part(query, query.start, self.vectors[0]), Node::zero(ty));
        let start =
            trace::join(&[lowest(ty), zero], &vec![zero; self.vectors[1].div_ceil(frame.invocations) * value.width]);
        let end = fold((keys + (KEYS as u32 - 1)) / KEYS as u32, &start, |state, iteration| {
            let scores: [_; KEYS] = std::array::from_fn(|step| {
                let index = iteration * KEYS as u32 + step as u32;
                let (is_seen, index) = (index.lt(seen), index.min(keys - 1));
                let products = held.iter().zip(part(key, key.start + index * key_stride, self.vectors[0]));
                let score =
                    frame.all_reduce(products.fold(zero, |sum, (&q, k)| q.mul_add(k, sum)), |a, b| a + b) * scale;
                let added = mask.map_or(zero, |mask| mask.read(mask.start + index.min(last_of_mask)));
                // A mask of -∞ hides a key without arithmetic on it, which WebGPU lacks; but not a score that is NaN or ∞.
                let is_seen = is_seen & (!added.lt(lowest(ty)) | score.is_nan() | score.gt(-lowest(ty)));
                (index, is_seen, is_seen.select(score + added, lowest(ty)))
            });
            let greatest = scores.iter().fold(state[0], |greatest, &(.., score)| greatest.max(score));
            let shrink = (state[0] - greatest).exp_nonpositive();
            let mut sums: Nodes = state[1..].iter().map(|&sum| sum * shrink).collect();
            for (index, is_seen, score) in scores {
                let weight = is_seen.select((score - greatest).exp_nonpositive(), 0);
                sums[0] = sums[0] + weight;
                let terms = part(value, value.start + index * value_stride, self.vectors[1]);
                sums[1..].iter_mut().zip(terms).for_each(|(sum, term)| *sum = weight.mul_add(term, *sum));
            }
            trace::join(&[greatest], &sums)
        });
        let (sees_none, factor) = (end[1].eq(0), Node::number(ty, 1) / end[1].unless(end[1].eq(0), 1));
        let weighted = |default: Option<f64>| {
            let of = |&sum: &Node| default.map_or(sum * factor, |default| (sum * factor).unless(sees_none, default));
            end[2..].iter().map(of).collect::<Nodes>()
        };
        let unweighted = || {
            fold(keys, &start[2..], |sums, key| {
                let terms = part(value, value.start + key * value_stride, self.vectors[1]);
                sums.iter().zip(terms).map(|(&sum, term)| sum + term * 0.0).collect()
            })
        };
        let results = match self.undefined {
            Undefined::Zeros => weighted(Some(0.0)),
            Undefined::Nan => weighted(Some(f64::NAN)),
            Undefined::Unweighted => trace::branch(end[1].is_nan(), unweighted, || weighted(None)),
        };
        for (place, values) in places(self.vectors[1]).zip(results.chunks(value.width)) {
            only_if(frame.is_live & place.lt(self.vectors[1] as u32), || result.write(result.start + place, values));
        }
    }
}

/// Fills `region` of `result`.
pub(super) fn run(problem: &Problem, result: &mut Tensor, region: &Layout) -> Result<()> {
    let Sizes { keys, depth, value_depth, .. } = problem.sizes;
    let (query, key, value) = (problem.query.in_rows()?, problem.key.in_rows()?, problem.value.in_rows()?);
    let (mask, rows) = (problem.mask_rows()?, query.rank() - 2);
    let last_of_mask = mask.as_ref().map_or(0, |mask| mask.shape()[rows + 1] - 1);
    let items = &query.shape()[..=rows];
    let is_aligned = |layout: &Layout| {
        let strides = layout.strides[..=rows].iter().map(|&stride| stride as usize);
        strides.chain([layout.offset, layout.shape[rows + 1]]).all(|number| number.is_multiple_of(VECTOR))
    };
    let width =
        if [&query.layout, &key.layout, &value.layout, region].into_iter().all(is_aligned) { VECTOR } else { 1 };
    let [key_stride, value_stride] = [&key, &value].map(|tensor| tensor.layout.strides[rows] as usize);
    let of_query = |layout: &Layout| layout.permuted(0..=rows);
    let of_head = |layout: &Layout| of_query(layout).narrowed(rows, 0..1).broadcast_to(items);
    let mut row_numbers = Layout { shape: items.into(), strides: Strides::from_elem(0, rows), offset: 0 };
    row_numbers.strides.push(1);

    let job = Job::new(query.session(), items).write(result, &of_query(region))?.reaching(value_depth - 1).by(width);
    let job = job.read(&query, &of_query(&query.layout)).reaching(depth - 1).by(width);
    let job = job.read(&key, &of_head(&key.layout)?).reaching((keys - 1) * key_stride + depth - 1).by(width);
    let job = job.read(&value, &of_head(&value.layout)?).reaching((keys - 1) * value_stride + value_depth - 1);
    let mut job = job.by(width).count(&row_numbers);
    if let Some(mask) = &mask {
        job = job.read(mask, &of_query(&mask.layout)).reaching(last_of_mask);
    }
    job.settings([keys, key_stride / width, value_stride / width, problem.seen_by_first as usize, last_of_mask])
        .bits([Number::Float(problem.scale).bits(query.dtype().widened())?])
        .costing(keys * (depth + value_depth))
        .shared_by(depth.max(value_depth).div_ceil(HELD).next_power_of_two())
        .run(&Attend { vectors: [depth / width, value_depth / width], undefined: problem.undefined })
}
