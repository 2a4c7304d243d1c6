//! The operators that make, read or change a shape.

use anylane_core::Result;

use super::call::{axes, invalid, sizes};
use super::{ANY, Body, Call, Operator, Parser, flow, one, several};
use crate::layout::{Shape, axes_of, axis_of, broadcast, volume};
use crate::{DType, Tensor};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("CenterCropPad", [2, 2], crop_or_pad).host_from(1),
    Operator::new("Concat", [1, ANY], |node| {
        let axis = node.required("axis", Parser::int) as isize;
        one(move |call| Tensor::joined_in_any_order(&call.tensors()?, axis))
    }),
    // The reader turns these into constants.
    Operator::new("Constant", [0, 0], |node| {
        node.ignore(&["value", "value_float", "value_floats", "value_int", "value_ints"]);
        one(|call| call.tensor(0).cloned())
    }),
    Operator::new("ConstantOfShape", [1, 1], |node| {
        node.ignore(&["value"]);
        one(constant_of_shape)
    })
    .host_from(0),
    Operator::new("DepthToSpace", [1, 1], |node| blocks(node, true)),
    Operator::new("Expand", [2, 2], |_| {
        one(|call| call.tensor(0)?.broadcast_to(&broadcast(call.tensor(0)?.shape(), &sizes(&call.integers(1)?)?)?))
    })
    .host_from(1),
    Operator::new("EyeLike", [1, 1], |node| {
        let (dtype, diagonal) = (node.dtype("dtype"), node.int("k").unwrap_or(0));
        one(move |call| {
            let (x, shape) = call.shaped::<2>(0)?;
            Tensor::repeated(call.session, &shape, dtype.unwrap_or(x.dtype()), 1.0.into())?.band(diagonal..=diagonal)
        })
    }),
    Operator::new("Flatten", [1, 1], |node| {
        let axis = node.axis(1);
        one(move |call| flattened(call.tensor(0)?, axis))
    }),
    Operator::new("Identity", [1, 1], |_| flow(|flow| Ok(flow.inputs))),
    Operator::new("Range", [3, 3], |node| {
        node.ignore(&["stash_type"]);
        one(|call| {
            Tensor::range(call.session, call.tensor(0)?.dtype(), [call.number(0)?, call.number(1)?, call.number(2)?])
        })
    })
    .host_from(0),
    Operator::new("Reshape", [2, 2], |node| {
        let allows_zero = node.flag("allowzero", false);
        one(move |call| call.tensor(0)?.reshape(&reshaped(call.tensor(0)?, &call.integers(1)?, allows_zero)?))
    })
    .host_from(1),
    Operator::new("Shape", [1, 1], |node| {
        let part = Part::parse(node);
        one(move |call| part.of(call, call.tensor(0)?.shape()))
    })
    .host_from(0),
    Operator::new("Size", [1, 1], |_| one(|call| Tensor::from_slice(call.host, &[call.tensor(0)?.len() as i64], &[])))
        .host_from(0),
    Operator::new("SpaceToDepth", [1, 1], |node| blocks(node, false)),
    Operator::new("Split", [1, 2], split).outputs(ANY).host_from(1),
    Operator::new("Squeeze", [1, 2], |node| {
        let stated = node.ints("axes");
        one(move |call| {
            let x = call.tensor(0)?;
            let all = || (0..x.rank() as isize).filter(|&axis| x.shape()[axis as usize] == 1).collect();
            x.squeezed(&call.list(1, &stated)?.filter(|named| !named.is_empty()).map_or_else(all, |named| axes(&named)))
        })
    })
    .host_from(1),
    Operator::new("Tile", [2, 2], |_| one(|call| call.tensor(0)?.tile(&sizes(&call.integers(1)?)?))).host_from(1),
    Operator::new("Transpose", [1, 1], |node| {
        let order = node.ints("perm").map(|order| axes(&order));
        one(move |call| {
            let x = call.tensor(0)?;
            order
                .as_ref()
                .map_or_else(|| Ok(x.ordered(&(0..x.rank()).rev().collect::<Shape>())), |order| x.permute(order))
        })
    }),
    Operator::new("Unsqueeze", [1, 2], |node| {
        let stated = node.ints("axes");
        one(move |call| {
            unsqueeze(call.tensor(0)?, &call.list(1, &stated)?.ok_or_else(|| invalid("its axes are missing"))?)
        })
    })
    .host_from(1),
];

fn constant_of_shape(call: &Call<'_>) -> Result<Tensor> {
    let shape = sizes(&call.integers(0)?)?;
    match call.optional(1) {
        Some(value) => value.reshape(&[])?.to_session(call.session)?.broadcast_to(&shape),
        None => Tensor::repeated(call.session, &shape, DType::F32, 0.0.into()),
    }
}

/// As a matrix whose rows begin at `axis`.
pub(super) fn flattened(x: &Tensor, axis: isize) -> Result<Tensor> {
    let (before, after) =
        x.shape().split_at(if axis == x.rank() as isize { x.rank() } else { axis_of(axis, x.rank())? });
    x.reshape(&[before.iter().product::<usize>(), after.iter().product()])
}

/// The shape that `Reshape` gives `x`. Unless it `allows_zero`, that stands for the size that is there.
pub(in crate::onnx) fn reshaped(x: &Tensor, asked: &[i64], allows_zero: bool) -> Result<Shape> {
    let refuse = || invalid(format_args!("{:?} cannot take the shape {asked:?}", x.shape()));
    let size = |(axis, &size): (usize, &i64)| match size {
        -1 => Some(1),
        0 if !allows_zero => x.shape().get(axis).copied(),
        _ => size.try_into().ok(),
    };
    let mut shape = asked.iter().enumerate().map(size).collect::<Option<Shape>>().ok_or_else(refuse)?;
    let mut free = (0..asked.len()).filter(|&axis| asked[axis] == -1);
    if let Some(axis) = free.next() {
        shape[axis] = x.len().checked_div(volume(&shape)?).ok_or_else(refuse)?;
    }
    if volume(&shape)? == x.len() && free.next().is_none() { Ok(shape) } else { Err(refuse()) }
}

/// The axes whose sizes `Shape` gives.
#[derive(Clone, Copy)]
pub(in crate::onnx) struct Part([i64; 2]);

impl Part {
    pub fn parse(node: &mut Parser<'_>) -> Self {
        Self([node.int("start").unwrap_or(0), node.int("end").unwrap_or(i64::MAX)])
    }

    pub fn of(self, call: &Call<'_>, shape: &[usize]) -> Result<Tensor> {
        let rank = shape.len() as i64;
        let [start, end] = self.0.map(|place| if place < 0 { place + rank } else { place }.clamp(0, rank) as usize);
        let sizes: Vec<i64> = shape.get(start..end).unwrap_or(&[]).iter().map(|&size| size as i64).collect();
        Tensor::from_slice(call.host, &sizes, &[sizes.len()])
    }
}

fn split(node: &mut Parser<'_>) -> Body {
    let (axis, stated, count) = (node.axis(0), node.ints("split"), node.outputs.len());
    let promised = node.int("num_outputs").unwrap_or(count as i64);
    node.require(promised == count as i64, format_args!("its num_outputs is {promised}, and it has {count} outputs"));
    several(move |call| {
        let x = call.tensor(0)?;
        let len = x.shape()[axis_of(axis, x.rank())?];
        let even =
            || (0..count).map(|part| len.div_ceil(count).min(len.saturating_sub(part * len.div_ceil(count)))).collect();
        let parts = call.list(1, &stated)?.map_or_else(|| Ok(even()), |parts| sizes(&parts))?;
        ensure!(parts.len() == count, invalid, "{:?} is not a split into {count}", &parts[..]);
        x.split(axis, &parts).map(Into::into)
    })
}

fn unsqueeze(x: &Tensor, named: &[i64]) -> Result<Tensor> {
    let rank = x.rank() + named.len();
    volume(&Shape::from_elem(1, rank))?;
    let (added, mut sizes) = (axes_of(&axes(named), rank)?, x.shape().iter().copied());
    x.reshape(
        &(0..rank).map(|axis| if added.contains(&axis) { 1 } else { sizes.next().unwrap_or(1) }).collect::<Shape>(),
    )
}

/// Moves channels into blocks of pixels if it `spreads`, and else the other way.
fn blocks(node: &mut Parser<'_>, spreads: bool) -> Body {
    let side = node.count("blocksize", None).min(1 << 31);
    // The axes of `[batch, channels, height, side, width, side]` as the deeper image has them.
    let order = node.choice("mode", &[("DCR", [0, 3, 5, 1, 2, 4]), ("CRD", [0, 1, 3, 5, 2, 4])]);
    one(move |call| {
        let (x, [batch, channels, height, width]) = call.shaped(0)?;
        if spreads {
            let split = [batch, channels / (side * side), height, side, width, side];
            let spread = x.reshape(&order.map(|axis| split[axis]))?.restored(&order);
            spread.reshape(&[batch, split[1], height * side, width * side])
        } else {
            let gathered = x.reshape(&[batch, channels, height / side, side, width / side, side])?.ordered(&order);
            gathered.reshape(&[batch, channels * side * side, height / side, width / side])
        }
    })
}

fn crop_or_pad(node: &mut Parser<'_>) -> Body {
    let named = node.ints("axes").map(|named| axes(&named));
    one(move |call| {
        let (mut x, wanted) = (call.tensor(0)?.clone(), sizes(&call.integers(1)?)?);
        let named = named.as_ref().map_or_else(|| Ok((0..x.rank()).collect()), |named| axes_of(named, x.rank()))?;
        ensure!(
            named.len() == wanted.len(),
            invalid,
            "{:?} is not a size for each of {} axes",
            &wanted[..],
            named.len()
        );
        let mut widths = vec![[0; 2]; x.rank()];
        for (&axis, &size) in named.iter().zip(&wanted) {
            let (start, more) = (x.shape()[axis].saturating_sub(size) / 2, size.saturating_sub(x.shape()[axis]));
            (x, widths[axis]) = (x.narrowed(axis, start..start + size - more), [more / 2, more.div_ceil(2)]);
        }
        x.padded(&widths, 0.0.into())
    })
}
