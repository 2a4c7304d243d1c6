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

/// The moves that an invocation has in flight in each turn, and its most turns.
const IN_FLIGHT: usize = 4;
const MOST_TURNS: usize = 16;
/// An invocation takes more turns only where this many are still left: an H100 holds 270,000.
const MANY_INVOCATIONS: usize = 1 << 19;

/// The operands are the elements, a counter of where the segment starts, and the results. Where the results are
/// narrower than the moves, each move holds terms of one result; otherwise, one term for each.
#[derive(Hash)]
pub(crate) struct Reduce {
    pub reduction: Reduction,
    pub lanes: usize,
}

impl Body for Reduce {
    fn lanes(&self) -> usize {
        self.lanes
    }

    fn trace(&self, frame: &Frame) {
        let ([elements, first, results], [len, segment, stride, turns]) = (frame.operands(), frame.settings(Type::U32));
        let (count, ty) = ((len - first.start).min(segment), results.dtype.ty());
        let operation = match self.reduction {
            Reduction::Sum | Reduction::ScaledSum => Binary::Add,
            Reduction::Product => Binary::Mul,
            Reduction::Max => Binary::Max,
            Reduction::Min => Binary::Min,
            Reduction::Norm => Binary::Hypot,
        };
        let (join, identity) =
            (|a, b| operation.trace(a, b), self.reduction.identity().map(|value| Node::number(ty, value)));
        let terms = |place: Node| {
            let terms =
                elements.read_all(elements.start + place.min(count - 1) * stride).into_iter().map(|term| term.cast(ty));
            terms
                .map(|term| identity.map_or(term, |identity| place.lt(count).select(term, identity)))
                .collect::<Nodes>()
        };
        let start = identity.map_or_else(|| terms(frame.lane), |identity| Nodes::from_elem(identity, elements.width));
        // This lane's value for each element of a move, which `take` is given the number of.
        let pass = |take: &dyn Fn(usize, Node, Node) -> Node| {
            fold(turns, &start, |running, turn| {
                let place = |step: usize| (turn * IN_FLIGHT as u32 + step as u32) * self.lanes as u32 + frame.lane;
                let moves: [Nodes; IN_FLIGHT] = std::array::from_fn(|step| terms(place(step)));
                let taken = |index| moves.iter().fold(running[index], |value, terms| take(index, value, terms[index]));
                (0..elements.width).map(taken).collect()
            })
        };
        let joined = |mut running: Nodes| {
            if results.width < elements.width {
                running = running.into_iter().reduce(join).into_iter().collect();
            }
            running.into_iter().map(|value| frame.across_lanes(value, join)).collect::<Nodes>()
        };
        let joined = match self.reduction {
            Reduction::Norm => {
                joined(norm::lengths(|scale| pass(&|at, sum, x| scale(at, x).mul_add(scale(at, x), sum))))
            }
            // Scaled first, huge terms do not overflow; scaled last, tiny ones do not vanish.
            Reduction::ScaledSum => {
                let ([share], sums) = (frame.settings(ty), pass(&|_, sum, x| sum + x));
                let is_huge = |sum: Node| sum.is_nan() | sum.abs().gt(norm::extreme_squares(ty));
                let is_any_huge = sums.iter().fold(Node::truth(false), |any, &sum| any | is_huge(sum));
                let scaled = trace::branch(
                    is_any_huge,
                    || pass(&|_, sum, x| sum + x * share),
                    || sums.iter().map(|&sum| sum * share).collect(),
                );
                let both = joined(sums).into_iter().zip(joined(scaled));
                both.map(|(sum, scaled)| is_huge(sum).select(scaled, sum * share)).collect()
            }
            _ => joined(pass(&|_, value, x| join(value, x))),
        };
        only_if(frame.is_live & frame.lane.eq(0), || results.store(results.start, &joined));
    }
}

/// Reduces the middle axis of a dense `[outer, len, inner]` that is not empty, in `dtype`. A scaled sum is divided by
/// `divisor`.
pub(super) fn reduce(elements: Tensor, reduction: Reduction, divisor: f64, dtype: DType) -> Result<Tensor> {
    let (session, &[outer, len, inner]) = (elements.session(), elements.shape()) else { return Ok(elements) };
    let aligned =
        [elements.layout.offset, if inner == 1 { len } else { inner }].iter().all(|count| count.is_multiple_of(VECTOR));
    let width = if aligned { VECTOR } else { 1 };
    // A move lies along the axis if that is the last, and else across it.
    let (along, across) = if inner == 1 { (width, 1) } else { (1, width) };
    let moves = len / along;
    if u32::try_from(moves).is_err() {
        return Err(Error::limit("reduce", format_args!("an axis of {len} is over the limit of {}", u32::MAX)));
    }
    let lanes = if inner == 1 { moves.div_ceil(IN_FLIGHT).next_power_of_two().min(GROUP) } else { 1 };
    let turns = (elements.len() / width / IN_FLIGHT / MANY_INVOCATIONS)
        .clamp(if lanes > 1 { 2 } else { IN_FLIGHT }, MOST_TURNS);
    let room = Job::room(session, elements.dtype()) / 2 / (along * inner);
    let segment = (lanes * IN_FLIGHT * turns).min(room.max(2)).min(moves);
    let items = [outer, moves.div_ceil(segment), inner / across];
    let share = if items[1] == 1 { divisor } else { super::divisor(segment * along) };
    let factor = (reduction == Reduction::ScaledSum).then(|| Number::Float(share.recip()).bits(dtype)).transpose()?;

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
        .settings([moves, segment, inner / across, segment.div_ceil(lanes * IN_FLIGHT)])
        .bits(factor)
        .run(&Reduce { reduction, lanes })?;
    if items[1] == 1 { Ok(partial) } else { reduce(partial, reduction, divisor / share, dtype) }
}
