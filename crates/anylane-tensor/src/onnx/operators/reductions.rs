//! The operators that combine the elements along axes.

use anylane_core::Result;

use super::call::axes;
use super::{Call, Operator};
use crate::Tensor;
use crate::dtype::Number;
use crate::layout::{Shape, axes_of, axis_of};
use crate::nn::window::least;
use crate::reduce::Reduction;

macro_rules! reduction {
    ($name:literal, $body:expr) => {
        Operator::one($name, [1, 2], "axes keepdims noop_with_empty_axes", |call| reduce(call, $body)).host_from(1)
    };
}

pub(super) static OPERATORS: &[Operator] = &[
    Operator::one("ArgMax", [1, 1], "axis keepdims select_last_index", |call| arg_extreme(call, Reduction::Max)),
    Operator::one("ArgMin", [1, 1], "axis keepdims select_last_index", |call| arg_extreme(call, Reduction::Min)),
    Operator::one("CumSum", [2, 2], "exclusive reverse", cumulative_sum).host_from(1),
    reduction!("ReduceL2", |x, axes| x.to_floats()?.reduced(Reduction::Norm, axes)),
    reduction!("ReduceLogSum", |x, axes| x.to_floats()?.reduced(Reduction::Sum, axes)?.ln()),
    reduction!("ReduceMax", |x, axes| extreme(x, axes, Reduction::Max)),
    reduction!("ReduceMean", Tensor::mean),
    reduction!("ReduceMin", |x, axes| extreme(x, axes, Reduction::Min)),
    reduction!("ReduceProd", |x, axes| x.reduced(Reduction::Product, axes)),
    reduction!("ReduceSum", |x, axes| x.reduced(Reduction::Sum, axes)),
];

/// The shape of `x` with size 1 along `axes`.
pub(super) fn kept(x: &Tensor, axes: &[isize]) -> Result<Shape> {
    let mut shape = Shape::from_slice(x.shape());
    axes_of(axes, x.rank())?.iter().for_each(|&axis| shape[axis] = 1);
    Ok(shape)
}

fn shaped(call: &Call<'_>, result: Tensor, axes: &[isize]) -> Result<Tensor> {
    if call.flag("keepdims", true) { result.reshape(&kept(call.tensor(0)?, axes)?) } else { Ok(result) }
}

fn reduce(call: &Call<'_>, body: fn(&Tensor, &[isize]) -> Result<Tensor>) -> Result<Tensor> {
    let (x, mut named) = (call.tensor(0)?, axes(&call.list(1, "axes")?.unwrap_or_default()));
    if named.is_empty() && !call.flag("noop_with_empty_axes", false) {
        named.extend(0..x.rank() as isize);
    }
    shaped(call, body(x, &named)?.cast(x.dtype())?, &named)
}

/// That of no elements is what loses to every element.
fn extreme(x: &Tensor, axes: &[isize], reduction: Reduction) -> Result<Tensor> {
    if !x.is_empty() {
        return x.reduced(reduction, axes);
    }
    let loser = match least(x.dtype()) {
        least if reduction == Reduction::Max => least,
        Number::Float(least) => Number::Float(-least),
        Number::Integer(_) => Number::Integer(x.dtype().range()[1]),
    };
    Tensor::filled(x.session(), x.sum(axes)?.shape(), x.dtype(), loser)
}

fn arg_extreme(call: &Call<'_>, extreme: Reduction) -> Result<Tensor> {
    let (axes, tie) =
        ([call.axis(0)], if call.flag("select_last_index", false) { Reduction::Max } else { Reduction::Min });
    shaped(call, call.tensor(0)?.arg_extreme(extreme, &axes, tie)?, &axes)
}

/// Hillis and Steele's scan: each round doubles the number of elements in a sum.
fn cumulative_sum(call: &Call<'_>) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let axis = axis_of(call.number(1)?.to_f64() as isize, x.rank())?;
    let (len, step) = (x.shape()[axis], if call.flag("reverse", false) { -1 } else { 1 });
    let delayed = |sums: &Tensor, by: usize| {
        let pads: Vec<_> = (0..x.rank()).map(|other| [if other == axis { by } else { 0 }, 0]).collect();
        sums.narrowed(axis, 0..len - by).padded(&pads, 0.0.into())
    };
    let mut sums =
        delayed(&x.widened()?.step_by(axis as isize, step)?, usize::from(call.flag("exclusive", false)).min(len))?;
    for by in (0..usize::BITS).map(|round| 1 << round).take_while(|&by| by < len) {
        sums = sums.add(&delayed(&sums, by)?)?;
    }
    sums.step_by(axis as isize, step)?.cast(x.dtype())
}
