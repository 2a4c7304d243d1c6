//! The device body of reductions: each pass gives a value for every segment of the axis, until one is left.

use anylane_core::{Error, ErrorExt, Result};
use anylane_kernel::ir::Type;
use anylane_kernel::math::norm;
use anylane_kernel::trace::{self, Node, Nodes};

use super::Reduction;
use crate::device::{Body, Frame, GROUP, Job, VECTOR, fold, only_if};
use crate::dtype::Number;
use crate::elementwise::Binary;
use crate::layout::Layout;
use crate::{DType, Tensor};

/// The vector loads that an invocation has in flight in each iteration, and its most iterations.
const UNROLL: usize = 4;
const MOST_ITERATIONS: usize = 16;
/// An invocation takes more iterations only where this many are still left: an H100 holds 270,000.
const MANY_INVOCATIONS: usize = 1 << 19;

/// The operands are the elements, a counter of where the segment starts, and the results. Where the results are
/// narrower than the vectors, each vector holds terms of one result; otherwise, one term for each.
#[derive(Hash)]
pub(crate) struct Reduce(pub Reduction);

impl Body for Reduce {
    fn trace(&self, frame: &Frame) {
        let ([elements, first, results], [len, segment, stride, iterations]) =
            (frame.operands(), frame.settings(Type::U32));
        let (count, ty, invocations) = ((len - first.start).min(segment), results.dtype.ty(), frame.invocations as u32);
        let operation = match self.0 {
            Reduction::Sum | Reduction::ScaledSum => Binary::Add,
            Reduction::Product => Binary::Mul,
            Reduction::Max => Binary::Max,
            Reduction::Min => Binary::Min,
            Reduction::Norm => Binary::Hypot,
        };
        let (join, identity) = (|a, b| operation.trace(a, b), self.0.identity().map(|value| Node::number(ty, value)));
        let terms = |place: Node| {
            let padded = |term| identity.map_or(term, |identity| place.lt(count).select(term, identity));
            let terms = elements.read_all(elements.start + place.min(count - 1) * stride);
            terms.into_iter().map(|term| padded(term.cast(ty))).collect::<Nodes>()
        };
        let start = identity.map_or_else(|| terms(frame.local), |identity| Nodes::from_elem(identity, elements.width));
        // This invocation's value for each element of a vector; `take` is given that element's index.
        let pass = |take: &dyn Fn(usize, Node, Node) -> Node| {
            fold(iterations, &start, |running, iteration| {
                let place = |step: usize| (iteration * UNROLL as u32 + step as u32) * invocations + frame.local;
                let vectors: [Nodes; UNROLL] = std::array::from_fn(|step| terms(place(step)));
                let taken =
                    |index| vectors.iter().fold(running[index], |value, terms| take(index, value, terms[index]));
                (0..elements.width).map(taken).collect()
            })
        };
        let joined = |mut running: Nodes| {
            if results.width < elements.width {
                running = running.into_iter().reduce(join).into_iter().collect();
            }
            running.into_iter().map(|value| frame.all_reduce(value, join)).collect::<Nodes>()
        };
        let joined = match self.0 {
            Reduction::Norm => {
                joined(norm::lengths(|scale| pass(&|at, sum, x| scale(at, x).mul_add(scale(at, x), sum))))
            }
            // Scaled first, huge terms do not overflow; scaled last, tiny ones do not vanish.
            Reduction::ScaledSum => {
                let ([scale], sums) = (frame.settings(ty), pass(&|_, sum, x| sum + x));
                let is_huge = |sum: Node| sum.is_nan() | sum.abs().gt(norm::extreme_squares(ty));
                let is_any_huge = sums.iter().fold(Node::truth(false), |any, &sum| any | is_huge(sum));
                let scaled = trace::branch(
                    is_any_huge,
                    || pass(&|_, sum, x| sum + x * scale),
                    || sums.iter().map(|&sum| sum * scale).collect(),
                );
                let both = joined(sums).into_iter().zip(joined(scaled));
                both.map(|(sum, scaled)| is_huge(sum).select(scaled, sum * scale)).collect()
            }
            _ => joined(pass(&|_, value, x| join(value, x))),
        };
        only_if(frame.is_live & frame.local.eq(0), || results.store(results.start, &joined));
    }
}

/// Reduces the middle axis of a dense `[outer, len, inner]` that is not empty, in `dtype`. A scaled sum is divided by
/// `divisor`.
pub(super) fn reduce(elements: Tensor, reduction: Reduction, divisor: f64, dtype: DType) -> Result<Tensor> {
    let (session, &[outer, len, inner]) = (elements.session(), elements.shape()) else { return Ok(elements) };
    let aligned =
        [elements.layout.offset, if inner == 1 { len } else { inner }].iter().all(|count| count.is_multiple_of(VECTOR));
    let width = if aligned { VECTOR } else { 1 };
    // A vector lies along the axis if that is the last, and else across it.
    let (along, across) = if inner == 1 { (width, 1) } else { (1, width) };
    let vectors = len / along;
    if u32::try_from(vectors).is_err() {
        return Err(Error::limit("reduce", format_args!("an axis of {len} is over the limit of {}", u32::MAX)));
    }
    let invocations = if inner == 1 { vectors.div_ceil(UNROLL).next_power_of_two().min(GROUP) } else { 1 };
    let iterations = (elements.len() / width / UNROLL / MANY_INVOCATIONS)
        .clamp(if invocations > 1 { 2 } else { UNROLL }, MOST_ITERATIONS);
    let room = Job::room(session, elements.dtype()) / 2 / (along * inner);
    let segment = (invocations * UNROLL * iterations).min(room.max(2)).min(vectors);
    let items = [outer, vectors.div_ceil(segment), inner / across];
    let partial_divisor = if items[1] == 1 { divisor } else { super::divisor(segment * along) };
    let factor =
        (reduction == Reduction::ScaledSum).then(|| Number::Float(partial_divisor.recip()).bits(dtype)).transpose()?;

    let mut partial = Tensor::blank(session, &[outer, items[1], inner], dtype)?;
    let starts = |offset, strides: [usize; 3]| Layout {
        shape: items[..].into(),
        strides: strides.iter().map(|&stride| stride as isize).collect(),
        offset,
    };
    Job::new(session, &items)
        .read(&elements, &starts(elements.layout.offset, [len * inner, segment * along * inner, across]))
        .reaching((segment - 1) * along * inner)
        .by(width)
        .count(&starts(0, [0, segment, 0]))
        .write(&mut partial, &starts(0, [items[1] * inner, inner, across]))?
        .by(across)
        .settings([vectors, segment, inner / across, segment.div_ceil(invocations * UNROLL)])
        .bits(factor)
        .shared_by(invocations)
        .run(&Reduce(reduction))?;
    if items[1] == 1 { Ok(partial) } else { reduce(partial, reduction, divisor / partial_divisor, dtype) }
}
