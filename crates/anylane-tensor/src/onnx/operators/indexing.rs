//! The operators that pick or place elements by their indices.

use anylane_core::Result;

use super::call::{axes, invalid};
use super::{Body, Call, Operator, Parser, one};
use crate::create::host_list;
use crate::dtype::Number;
use crate::elementwise::{Binary, Formula, Function};
use crate::layout::{Shape, axes_of, axis_of};
use crate::{DType, Padding, Tensor};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("Gather", [2, 2], |node| {
        let axis = node.axis(0);
        one(move |call| call.tensor(0)?.taken(call.tensor(1)?, axis))
    })
    .host_from(1),
    Operator::new("GatherElements", [2, 2], |node| {
        let axis = node.axis(0);
        one(move |call| call.tensor(0)?.taken_along(call.tensor(1)?, axis))
    })
    .host_from(1),
    Operator::new("GatherND", [2, 2], |node| {
        let shared = node.int("batch_dims").unwrap_or(0) as usize;
        one(move |call| {
            let (x, indices) = (call.tensor(0)?, call.tensor(1)?);
            let (rows, indexed) = named_rows(x, indices, shared)?;
            let table = x.reshape(&[&[x.shape()[..indexed].iter().product()], &x.shape()[indexed..]].concat())?;
            table.take(0, &rows, &indices.shape()[..indices.rank() - 1])
        })
    })
    .host_from(1),
    Operator::new("OneHot", [3, 3], one_hot).host(1),
    Operator::new("Pad", [1, 4], |node| {
        let modes = [
            ("constant", None),
            ("edge", Some(Padding::Edge)),
            ("reflect", Some(Padding::Reflect)),
            ("wrap", Some(Padding::Wrap)),
        ];
        let (padding, stated, value) = (node.choice("mode", &modes), node.ints("pads"), node.float("value", 0.0));
        one(move |call| {
            pad(call, &call.list(1, &stated)?.ok_or_else(|| invalid("its pads are missing"))?, padding, value)
        })
    })
    .host_from(1),
    Operator::new("ReverseSequence", [2, 2], reverse_sequence).host_from(1),
    Operator::new("Scatter", [3, 3], scatter_elements).host(1),
    Operator::new("ScatterElements", [3, 3], scatter_elements).host(1),
    Operator::new("ScatterND", [3, 3], |node| {
        let reduction = Reduction::parse(node);
        one(move |call| {
            let (x, indices, updates) = (call.tensor(0)?, call.tensor(1)?, call.tensor(2)?);
            let (rows, indexed) = named_rows(x, indices, 0)?;
            let wanted = [&indices.shape()[..indices.rank() - 1], &x.shape()[indexed..]].concat();
            ensure!(updates.shape() == wanted, invalid, "the updates are {:?}, not {wanted:?}", updates.shape());
            let width = x.shape()[indexed..].iter().product();
            reduction.apply([x, updates], &|[x, updates], join| x.put(&rows, updates, width, join))
        })
    })
    .host(1),
    Operator::new("Slice", [1, 5], |node| {
        let stated = ["starts", "ends", "axes"].map(|name| node.ints(name));
        one(move |call| slice(call, &stated))
    })
    .host_from(1),
    Operator::new("TensorScatter", [2, 3], write_to_cache).host(2),
    Operator::new("Trilu", [1, 2], |node| {
        let is_upper = node.flag("upper", true);
        one(move |call| {
            let diagonal = call.float_or(1, 0.0)? as i64;
            call.tensor(0)?.band(if is_upper { diagonal..=i64::MAX } else { i64::MIN..=diagonal })
        })
    })
    .host_from(1),
];

/// The slices of `x` that the last axis of `indices` names, after some `shared` axes; and the axes before a slice.
fn named_rows(x: &Tensor, indices: &Tensor, shared: usize) -> Result<(Vec<usize>, usize)> {
    let refuse = || invalid(format_args!("indices of {:?} do not fit {:?}", indices.shape(), x.shape()));
    let (&depth, picks) = indices.shape().split_last().filter(|(depth, _)| **depth > 0).ok_or_else(refuse)?;
    let (_, rest) =
        x.shape().split_at_checked(shared).filter(|(batch, _)| picks.starts_with(batch)).ok_or_else(refuse)?;
    let (indexed, in_batch) = (rest.get(..depth).ok_or_else(refuse)?, picks[shared..].iter().product::<usize>());
    let row = |(number, index): (usize, &[usize])| {
        index.iter().zip(indexed).fold(number / in_batch, |row, (index, size)| row * size + index)
    };
    Ok((indices.checked_indices(indexed)?.chunks(depth).enumerate().map(row).collect(), shared + depth))
}

/// How an element is joined with its updates.
#[derive(Clone, Copy)]
enum Reduction {
    By(Option<Binary>),
    Mean,
}

type Scatter<'a> = &'a dyn Fn([&Tensor; 2], Option<Binary>) -> Result<Tensor>;

impl Reduction {
    fn parse(node: &mut Parser<'_>) -> Self {
        let by = |operation| Self::By(Some(operation));
        let [add, mul, max, min] = [Binary::Add, Binary::Mul, Binary::Max, Binary::Min].map(by);
        node.choice(
            "reduction",
            &[("none", Self::By(None)), ("add", add), ("mul", mul), ("max", max), ("min", min), ("mean", Self::Mean)],
        )
    }

    fn apply(self, [x, updates]: [&Tensor; 2], scatter: Scatter<'_>) -> Result<Tensor> {
        const FLOORED: Function =
            Function::new("floored quotient", |x| x[0] / x[1] - (x[0] % x[1]).lt(0).cast(x[0].ty())).of_integers();
        if let Self::By(join) = self {
            return scatter([x, updates], join);
        }
        x.check_partner(updates)?;
        let wide = match x.dtype() {
            DType::U64 | DType::Bool => x.dtype(),
            dtype if dtype.is_float() => dtype.widened(),
            _ => DType::I64,
        };
        let sums = scatter([&x.cast(wide)?, &updates.cast(wide)?], Some(Binary::Add))?;
        let [own, each] = [x, updates].map(|tensor| Tensor::ones(x.session(), tensor.shape(), wide));
        let counts = scatter([&own?, &each?], Some(Binary::Add))?;
        if wide.is_float() { sums.div(&counts) } else { FLOORED.of([&sums, &counts]) }?.cast(x.dtype())
    }
}

fn scatter_elements(node: &mut Parser<'_>) -> Body {
    let (axis, reduction) = (node.axis(0), Reduction::parse(node));
    one(move |call| {
        let (operands, indices) = ([call.tensor(0)?, call.tensor(2)?], call.tensor(1)?);
        reduction.apply(operands, &|[x, updates], join| x.put_along(indices, updates, axis, join))
    })
}

/// The axes that are `named`, or else the first `count`.
fn named_axes(named: Option<Vec<i64>>, count: usize, rank: usize) -> Result<Shape> {
    axes_of(&named.map_or_else(|| (0..count as isize).collect(), |named| axes(&named)), rank)
}

/// Without a `padding`, it is with a constant.
fn pad(call: &Call<'_>, amounts: &[i64], padding: Option<Padding>, value: f64) -> Result<Tensor> {
    let mut x = call.tensor(0)?.clone();
    let (named, mut pads) = (named_axes(call.list(3, &None)?, x.rank(), x.rank())?, vec![[0; 2]; x.rank()]);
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
            let left = usize::try_from(left).ok().filter(|_| padding.is_none()).ok_or_else(|| refuse(&x))?;
            (x, pads[axis]) = (x.narrowed(axis, 0..0), [left, 0]);
            continue;
        };
        (x, pads[axis]) = (x.narrowed(axis, start..end), sides.map(|amount| amount.max(0) as usize));
    }
    let order = x.layout.order();
    let (x, pads) = (x.ordered(&order), order.iter().map(|&axis| pads[axis]).collect::<Vec<_>>());
    let value = if call.optional(2).is_some_and(|value| !value.is_empty()) { call.number(2)? } else { value.into() };
    Ok(padding.map_or_else(|| x.padded(&pads, value), |padding| x.extended(&pads, padding))?.restored(&order))
}

/// Before opset 10, the starts, the ends and the axes are `stated` as attributes.
fn slice(call: &Call<'_>, stated: &[Option<Vec<i64>>; 3]) -> Result<Tensor> {
    let [starts, ends] =
        [0, 1].map(|at| call.list(1 + at, &stated[at])?.ok_or_else(|| invalid("its starts or ends are missing")));
    let (mut x, starts, ends) = (call.tensor(0)?.clone(), starts?, ends?);
    let named = named_axes(call.list(3, &stated[2])?, starts.len(), x.rank())?;
    let steps = call.list(4, &None)?.unwrap_or_else(|| vec![1; starts.len()]);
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

fn one_hot(node: &mut Parser<'_>) -> Body {
    let axis = node.axis(-1);
    one(move |call| {
        let (indices, depth, values) = (
            call.tensor(0)?.cast(DType::I64)?.unsqueeze(axis)?,
            call.number(1)?.to_f64() as usize,
            call.tensor(2)?.reshape(&[2usize])?,
        );
        let after = indices.rank() - 1 - axis_of(axis, indices.rank())?;
        let classes =
            Tensor::indices(call.session, DType::I64, depth)?.reshape(&[&[depth][..], &vec![1; after]].concat())?;
        Formula::of([&indices, &classes, &values.at(0, 0), &values.at(0, 1)], |formula, [index, class, off, on]| {
            let from_end = formula.with(Binary::Sub, class, Number::Integer(depth as i128))?;
            let [direct, wrapped] = [class, from_end].map(|named| formula.binary(Binary::Eq, index, named));
            let is_hot = formula.binary(Binary::Or, direct?, wrapped?)?;
            formula.select(is_hot, on, off)
        })
    })
}

/// Reverses the first `lengths` steps of each line in `[steps, lines, ..]`.
pub(super) fn reversed(x: &Tensor, lengths: &[usize]) -> Result<Tensor> {
    let (steps, lines) = (x.shape()[0], x.shape()[1]);
    let fits = lengths.len() == lines && lengths.iter().all(|&length| length <= steps);
    ensure!(fits, invalid, "{lengths:?} are not lengths for {lines} lines of {steps} steps");
    let source = |row: usize| match (row / lines, lengths[row % lines]) {
        (step, length) if step < length => (length - 1 - step) * lines + row % lines,
        _ => row,
    };
    x.reshape(&[&[steps * lines], &x.shape()[2..]].concat())?
        .picked(0, if x.is_empty() { 0 } else { steps * lines }, &source)?
        .reshape(x.shape())
}

fn reverse_sequence(node: &mut Parser<'_>) -> Body {
    let [time, batch] = [("time_axis", 0), ("batch_axis", 1)].map(|(name, default)| node.int(name).unwrap_or(default));
    node.require(matches!([time, batch], [0, 1] | [1, 0]), "its axes of time and of the batch are not the first two");
    one(move |call| {
        reversed(&call.image(0)?.transpose(0, time as isize)?, &super::call::sizes(&call.integers(1)?)?)?
            .transpose(0, time as isize)
    })
}

fn write_to_cache(node: &mut Parser<'_>) -> Body {
    let (axis, is_circular) = (node.axis(-2), node.choice("mode", &[("linear", false), ("circular", true)]));
    one(move |call| {
        let (cache, update) = (call.tensor(0)?, call.tensor(1)?);
        let axis = axis_of(axis, cache.rank())?;
        let fits = axis > 0
            && update.rank() == cache.rank()
            && update.shape_with(axis, cache.shape()[axis])[..] == *cache.shape();
        ensure!(
            fits,
            invalid,
            "the update {:?} does not fit the cache {:?} on axis {axis}",
            update.shape(),
            cache.shape()
        );
        let (batch, len, steps) = (cache.shape()[0], cache.shape()[axis] as i128, update.shape()[axis] as i128);
        let (starts, lines) = (call.list(2, &None)?, cache.shape()[..axis].iter().product::<usize>());
        if update.is_empty() {
            return Ok(cache.clone());
        }
        let is_inside = |&start: &i64| start >= 0 && (is_circular || i128::from(start) + steps <= len);
        let fits =
            steps <= len && starts.as_ref().is_none_or(|starts| starts.len() == batch && starts.iter().all(is_inside));
        ensure!(fits, invalid, "{steps} steps from {starts:?} do not fit the cache {:?}", cache.shape());
        let mut rows = host_list(call.session, lines * steps as usize)?;
        for line in 0..lines {
            let start = starts.as_ref().map_or(0, |starts| starts[line / (lines / batch)].into());
            rows.extend((start..start + steps).map(|step| line * len as usize + (step % len) as usize));
        }
        cache.put(&rows, update, cache.shape()[axis + 1..].iter().product(), None)
    })
}
