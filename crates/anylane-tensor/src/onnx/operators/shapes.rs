//! The operators that make, read or change a shape.

use anylane_core::Result;

use super::call::{axes, invalid, sizes};
use super::{ANY, Call, Eval, Operator, Results};
use crate::layout::{Shape, axes_of, axis_of, broadcast, volume};
use crate::{DType, Tensor};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::one("Concat", [1, ANY], "axis", |call| Tensor::concat(&call.tensors()?, call.required("axis")? as isize)),
    // The reader turns these into constants.
    Operator::one("Constant", [0, 0], "value value_float value_floats value_int value_ints", |call| {
        call.tensor(0).cloned()
    }),
    Operator::one("ConstantOfShape", [1, 1], "value", constant_of_shape).host_from(0),
    Operator::one("Expand", [2, 2], "", |call| {
        call.tensor(0)?.broadcast_to(&broadcast(call.tensor(0)?.shape(), &sizes(&call.integers(1)?)?)?)
    })
    .host_from(1),
    Operator::one("Flatten", [1, 1], "axis", |call| flattened(call.tensor(0)?, call.axis(1))),
    Operator::one("Identity", [1, 1], "", |call| call.tensor(0).cloned()),
    Operator::one("Range", [3, 3], "stash_type", |call| {
        Tensor::range(call.session, call.tensor(0)?.dtype(), [call.number(0)?, call.number(1)?, call.number(2)?])
    })
    .host_from(0),
    Operator::one("Reshape", [2, 2], "allowzero", reshape).host_from(1),
    Operator::one("Shape", [1, 1], "start end", shape).host_from(0),
    Operator::one("Size", [1, 1], "", |call| Tensor::from_slice(call.host, &[call.tensor(0)?.len() as i64], &[]))
        .host_from(0),
    Operator::new("Split", [1, 2], "axis split num_outputs", ANY, Eval::Several(split)).host_from(1),
    Operator::one("Squeeze", [1, 2], "axes", squeeze).host_from(1),
    Operator::one("Tile", [2, 2], "", tile).host_from(1),
    Operator::one("Transpose", [1, 1], "perm", |call| {
        let x = call.tensor(0)?;
        x.permute(&call.ints("perm").map_or_else(|| (0..x.rank() as isize).rev().collect(), axes))
    }),
    Operator::one("Unsqueeze", [1, 2], "axes", unsqueeze).host_from(1),
];

fn constant_of_shape(call: &Call<'_>) -> Result<Tensor> {
    let (dtype, value) = match call.optional(1) {
        Some(value) => (value.dtype(), call.number(1)?),
        None => (DType::F32, 0.0.into()),
    };
    Tensor::repeated(call.session, &sizes(&call.integers(0)?)?, dtype, value)
}

/// As a matrix whose rows begin at `axis`.
pub(super) fn flattened(x: &Tensor, axis: isize) -> Result<Tensor> {
    let (before, after) =
        x.shape().split_at(if axis == x.rank() as isize { x.rank() } else { axis_of(axis, x.rank())? });
    x.reshape(&[before.iter().product(), after.iter().product()])
}

fn reshape(call: &Call<'_>) -> Result<Tensor> {
    let (x, asked) = (call.tensor(0)?, call.integers(1)?);
    let refuse = || invalid(format_args!("{:?} cannot take the shape {asked:?}", x.shape()));
    let size = |(axis, &size): (usize, &i64)| match size {
        -1 => Some(1),
        0 if !call.flag("allowzero", false) => x.shape().get(axis).copied(),
        _ => size.try_into().ok(),
    };
    let mut shape = asked.iter().enumerate().map(size).collect::<Option<Shape>>().ok_or_else(refuse)?;
    match asked.iter().enumerate().filter(|(_, size)| **size == -1).collect::<Vec<_>>()[..] {
        [] => {}
        [(free, _)] => shape[free] = x.len().checked_div(volume(&shape)?).ok_or_else(refuse)?,
        _ => return Err(refuse()),
    }
    if volume(&shape)? == x.len() { x.reshape(&shape) } else { Err(refuse()) }
}

fn shape(call: &Call<'_>) -> Result<Tensor> {
    let (shape, rank) = (call.tensor(0)?.shape(), call.tensor(0)?.rank() as i64);
    let place = |name, default| {
        call.int(name).map_or(default, |place| if place < 0 { place + rank } else { place }).clamp(0, rank) as usize
    };
    let sizes: Vec<i64> =
        shape.get(place("start", 0)..place("end", rank)).unwrap_or(&[]).iter().map(|&size| size as i64).collect();
    Tensor::from_slice(call.host, &sizes, &[sizes.len()])
}

fn split(call: &Call<'_>) -> Result<Results> {
    let (x, count) = (call.tensor(0)?, call.outputs.len());
    if let Some(stated) = call.int("num_outputs").filter(|&stated| stated != count as i64) {
        bail!(invalid, "its num_outputs is {stated}, and it has {count} outputs");
    }
    let axis = axis_of(call.axis(0), x.rank())?;
    let (len, even) = (x.shape()[axis], x.shape()[axis].div_ceil(count));
    let parts = match call.list(1, "split")? {
        Some(parts) => sizes(&parts)?,
        None => (0..count).map(|part| even.min(len.saturating_sub(part * even))).collect(),
    };
    if parts.len() != count || parts.iter().copied().fold(0, usize::saturating_add) != len {
        bail!(invalid, "{:?} is not a split of an axis of {len} into {count}", &parts[..]);
    }
    let mut end = 0;
    let part = |&size: &usize| {
        end += size;
        x.narrowed(axis, end - size..end)
    };
    Ok(parts.iter().map(part).collect())
}

fn squeeze(call: &Call<'_>) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let dropped = match call.list(1, "axes")?.filter(|named| !named.is_empty()) {
        Some(named) => axes_of(&axes(&named), x.rank())?,
        None => (0..x.rank()).filter(|&axis| x.shape()[axis] == 1).collect(),
    };
    (0..x.rank()).rev().filter(|axis| dropped.contains(axis)).try_fold(x.clone(), |x, axis| x.squeeze(axis as isize))
}

fn unsqueeze(call: &Call<'_>) -> Result<Tensor> {
    let (x, named) = (call.tensor(0)?, call.list(1, "axes")?.ok_or_else(|| invalid("its axes are missing"))?);
    let rank = x.rank() + named.len();
    volume(&vec![1; rank])?;
    let added = axes_of(&axes(&named), rank)?;
    (0..rank).filter(|axis| added.contains(axis)).try_fold(x.clone(), |x, axis| x.unsqueeze(axis as isize))
}

fn tile(call: &Call<'_>) -> Result<Tensor> {
    let (x, repeats) = (call.tensor(0)?, sizes(&call.integers(1)?)?);
    ensure!(repeats.len() == x.rank(), invalid, "{:?} are not repeats for each axis of {:?}", &repeats[..], x.shape());
    let axes = || repeats.iter().zip(x.shape());
    let spaced = x.reshape(&axes().flat_map(|(_, &size)| [1, size]).collect::<Shape>())?;
    let repeated = spaced.broadcast_to(&axes().flat_map(|(&times, &size)| [times, size]).collect::<Shape>())?;
    repeated.reshape(&axes().map(|(times, size)| times * size).collect::<Shape>())
}
