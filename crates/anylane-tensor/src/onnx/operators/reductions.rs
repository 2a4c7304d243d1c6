//! The operators that combine the elements along axes.

use anylane_core::Result;
use anylane_kernel::math;

use super::call::axes;
use super::layers::along_rows;
use super::{Body, Operator, Parser, one};
use crate::elementwise::Function;
use crate::layout::axis_of;
use crate::reduce::Reduction;
use crate::scan::{PRODUCT, SUM};
use crate::{DType, Tensor};

macro_rules! reduction {
    ($name:literal, $body:expr) => {
        Operator::new($name, [1, 2], |node| reduce(node, $body)).host_from(1)
    };
}

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("ArgMax", [1, 1], |node| arg_extreme(node, Reduction::Max)),
    Operator::new("ArgMin", [1, 1], |node| arg_extreme(node, Reduction::Min)),
    Operator::new("CumProd", [2, 2], |node| cumulative(node, PRODUCT, 1.0)).host_from(1),
    Operator::new("CumSum", [2, 2], |node| cumulative(node, SUM, 0.0)).host_from(1),
    Operator::new("Hardmax", [1, 1], |node| {
        along_rows(node, |x, axis| {
            let axis = axis_of(axis, x.rank())?;
            let (rows, places) =
                (x.moved(axis, x.rank() - 1), Tensor::indices(x.session(), DType::I64, x.shape()[axis])?);
            rows.argmax_keepdims(&[-1])?.eq(&places)?.cast(x.dtype()).map(|hot| hot.moved(x.rank() - 1, axis))
        })
    }),
    Operator::new("LogCumSumExp", [1, 1], |node| {
        const LOG_ADD_EXP: Function = Function::new("log add exp", |x| {
            let gap = (x[0] - x[1]).abs().unless(x[0].eq(x[1]), 0);
            x[0].max(x[1]) + math::ln_1p(math::exp(-gap))
        });
        let axis = node.axis(0);
        one(move |call| call.tensor(0)?.scanned(axis_of(axis, call.tensor(0)?.rank())?, LOG_ADD_EXP))
    }),
    reduction!("ReduceL1", |x, axes| x.abs()?.reduced(Reduction::Sum, axes)),
    reduction!("ReduceL2", |x, axes| x.to_floats()?.reduced(Reduction::Norm, axes)),
    reduction!("ReduceLogSum", |x, axes| x.to_floats()?.reduced(Reduction::Sum, axes)?.ln()),
    reduction!("ReduceLogSumExp", Tensor::logsumexp),
    reduction!("ReduceMax", |x, axes| x.extreme(Reduction::Max, axes)),
    reduction!("ReduceMean", Tensor::mean),
    reduction!("ReduceMin", |x, axes| x.extreme(Reduction::Min, axes)),
    reduction!("ReduceProd", |x, axes| x.reduced(Reduction::Product, axes)),
    reduction!("ReduceSum", |x, axes| x.reduced(Reduction::Sum, axes)),
    reduction!("ReduceSumSquare", |x, axes| x.widened().and_then(|x| x.mul(&x))?.reduced(Reduction::Sum, axes)),
];

fn shaped(x: &Tensor, result: Tensor, axes: &[isize], keeps_axes: bool) -> Result<Tensor> {
    if keeps_axes { result.reshape(&x.kept_shape(axes)?) } else { Ok(result) }
}

fn reduce(node: &mut Parser<'_>, body: fn(&Tensor, &[isize]) -> Result<Tensor>) -> Body {
    let (stated, keeps_axes, none_is_none) =
        (node.ints("axes"), node.flag("keepdims", true), node.flag("noop_with_empty_axes", false));
    one(move |call| {
        let (x, mut named) = (call.tensor(0)?, axes(&call.list(1, &stated)?.unwrap_or_default()));
        if named.is_empty() && !none_is_none {
            named.extend(0..x.rank() as isize);
        }
        shaped(x, body(x, &named)?.cast(x.dtype())?, &named, keeps_axes)
    })
}

fn arg_extreme(node: &mut Parser<'_>, extreme: Reduction) -> Body {
    let (axes, keeps_axes) = ([node.axis(0)], node.flag("keepdims", true));
    let tie = if node.flag("select_last_index", false) { Reduction::Max } else { Reduction::Min };
    one(move |call| shaped(call.tensor(0)?, call.tensor(0)?.arg_extreme(extreme, &axes, tie)?, &axes, keeps_axes))
}

fn cumulative(node: &mut Parser<'_>, join: Function, identity: f64) -> Body {
    let (delay, step) = (usize::from(node.flag("exclusive", false)), if node.flag("reverse", false) { -1 } else { 1 });
    one(move |call| {
        let x = call.tensor(0)?;
        let (axis, mut widths) = (axis_of(call.number(1)?.to_f64() as isize, x.rank())?, vec![[0; 2]; x.rank()]);
        widths[axis][0] = delay.min(x.shape()[axis]);
        let delayed = x
            .step_by(axis as isize, step)?
            .narrowed(axis, 0..x.shape()[axis] - widths[axis][0])
            .padded(&widths, identity.into())?;
        delayed.scanned(axis, join)?.step_by(axis as isize, step)
    })
}
