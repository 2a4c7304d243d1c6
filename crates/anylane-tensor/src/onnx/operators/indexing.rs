//! The operators that pick or place elements by their indices.

use anylane_core::Result;

use super::call::{axes, invalid};
use super::{Call, Operator};
use crate::elementwise::{Binary, Formula};
use crate::layout::{Shape, axes_of, axis_of};
use crate::{DType, Tensor};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::one("Gather", [2, 2], "axis", |call| call.tensor(0)?.taken(call.tensor(1)?, call.axis(0))).host_from(1),
    Operator::one("GatherElements", [2, 2], "axis", |call| call.tensor(0)?.taken_along(call.tensor(1)?, call.axis(0)))
        .host_from(1),
    Operator::one("GatherND", [2, 2], "batch_dims", gather_nd).host_from(1),
    Operator::one("Pad", [2, 4], "mode", pad).host_from(1),
    Operator::one("Slice", [3, 5], "", slice).host_from(1),
    Operator::one("Trilu", [1, 2], "upper", triangle).host_from(1),
];

fn gather_nd(call: &Call<'_>) -> Result<Tensor> {
    let (x, indices, shared) = (call.tensor(0)?, call.tensor(1)?, call.int("batch_dims").unwrap_or(0) as usize);
    let refuse = || invalid(format_args!("indices of {:?} do not fit {:?}", indices.shape(), x.shape()));
    let (&depth, picks) = indices.shape().split_last().filter(|(depth, _)| **depth > 0).ok_or_else(refuse)?;
    let (batch, rest) =
        x.shape().split_at_checked(shared).filter(|(batch, _)| picks.starts_with(batch)).ok_or_else(refuse)?;
    let (indexed, slice) = rest.split_at_checked(depth).ok_or_else(refuse)?;
    let in_batch: usize = picks[shared..].iter().product();
    let row = |(number, index): (usize, &[usize])| {
        index.iter().zip(indexed).fold(number / in_batch, |row, (index, size)| row * size + index)
    };
    let rows: Vec<usize> = indices.checked_indices(indexed)?.chunks(depth).enumerate().map(row).collect();
    x.reshape(&[&[batch.iter().chain(indexed).product()], slice].concat())?.take(0, &rows, picks)
}

/// The axes that an optional input names, or else the first `count`.
fn named_axes(call: &Call<'_>, input: usize, count: usize) -> Result<Shape> {
    let named = call.list(input, "")?.map_or_else(|| (0..count as isize).collect(), |named| axes(&named));
    axes_of(&named, call.tensor(0)?.rank())
}

fn pad(call: &Call<'_>) -> Result<Tensor> {
    let (mut x, amounts, mode) =
        (call.tensor(0)?.clone(), call.integers(1)?, call.choice("mode", &["constant", "edge", "reflect", "wrap"])?);
    let (named, mut pads) = (named_axes(call, 3, x.rank())?, vec![[0; 2]; x.rank()]);
    let refuse = |x: &Tensor| invalid(format_args!("{:?} cannot have the pads {amounts:?}", x.shape()));
    if amounts.len() != 2 * named.len() {
        return Err(refuse(&x));
    }
    for (number, &axis) in named.iter().enumerate() {
        let sides = [amounts[number], amounts[number + named.len()]];
        let [start, cut] = sides.map(|amount| amount.min(0).unsigned_abs() as usize);
        let Some(end) = x.shape()[axis].checked_sub(cut).filter(|&end| end >= start) else {
            // One side is cropped into the padding of the other, which is all that is left.
            let left = x.shape()[axis] as i128 + i128::from(sides[0]) + i128::from(sides[1]);
            let left = usize::try_from(left).ok().filter(|_| mode == "constant").ok_or_else(|| refuse(&x))?;
            (x, pads[axis]) = (x.narrowed(axis, 0..0), [left, 0]);
            continue;
        };
        (x, pads[axis]) = (x.narrowed(axis, start..end), sides.map(|amount| amount.max(0) as usize));
    }
    if mode == "constant" {
        return x.padded(&pads, if call.optional(2).is_some() { call.number(2)? } else { 0.0.into() });
    }
    for (axis, [before, after]) in pads.into_iter().enumerate().filter(|(_, pad)| *pad != [0; 2]) {
        let last = x.shape()[axis].checked_sub(1).ok_or_else(|| refuse(&x))? as i128;
        let source = |place: usize| match (mode, place as i128 - before as i128) {
            ("wrap", place) => place.rem_euclid(last + 1),
            ("reflect", place) if last > 0 => last - (place.rem_euclid(2 * last) - last).abs(),
            (_, place) => place.clamp(0, last),
        };
        let len = x.shape()[axis].saturating_add(before).saturating_add(after);
        x = call.picked(&x, axis, len, |place| source(place) as usize)?;
    }
    Ok(x)
}

fn slice(call: &Call<'_>) -> Result<Tensor> {
    let (mut x, starts, ends) = (call.tensor(0)?.clone(), call.integers(1)?, call.integers(2)?);
    let (named, steps) =
        (named_axes(call, 3, starts.len())?, call.list(4, "")?.unwrap_or_else(|| vec![1; starts.len()]));
    if [ends.len(), named.len(), steps.len()] != [starts.len(); 3] {
        bail!(invalid, "its starts, ends, axes and steps differ in number");
    }
    for (number, &axis) in named.iter().enumerate() {
        let (size, is_back) = (x.shape()[axis] as i64, steps[number] < 0);
        // Going back, both bounds move to the far side of their elements.
        let [start, end] = [starts[number], ends[number]].map(|place| {
            if place < 0 { place + size } else { place }.saturating_add(is_back.into()).clamp(0, size) as usize
        });
        let [low, high] = if is_back { [end, start.max(1).min(size as usize)] } else { [start, end] };
        x = x.narrowed(axis, low..high.max(low)).step_by(axis as isize, steps[number] as isize)?;
    }
    Ok(x)
}

fn triangle(call: &Call<'_>) -> Result<Tensor> {
    let (x, diagonal) = (call.tensor(0)?, if call.optional(1).is_some() { call.number(1)? } else { 0.0.into() });
    if x.is_empty() {
        return Ok(x.clone());
    }
    let count = |axis| Tensor::indices(call.session, DType::I64, x.shape()[axis_of(axis, x.rank())?]);
    Formula::of([x, &count(-2)?.unsqueeze(1)?, &count(-1)?], |formula, [x, row, column]| {
        let (above, zero) = (formula.binary(Binary::Sub, column, row)?, formula.number(x.dtype, 0.0)?);
        let is_kept = formula.with(if call.flag("upper", true) { Binary::Ge } else { Binary::Le }, above, diagonal)?;
        formula.select(is_kept, x, zero)
    })
}
