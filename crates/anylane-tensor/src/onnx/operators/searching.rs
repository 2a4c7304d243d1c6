//! The operators that sort, or whose results have sizes that the data decide. Those wait for the data.

use std::cmp::Ordering;

use anylane_core::Result;
use anylane_core::memory::filled_vec;
use smallvec::smallvec;

use super::call::invalid;
use super::{Body, Call, Operator, Parser, one, several};
use crate::Tensor;
use crate::create::host_list;
use crate::dtype::Number;
use crate::layout::axis_of;

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("Compress", [2, 2], |node| {
        let axis = node.int("axis");
        one(move |call| {
            let ((x, axis), kept) = (along(call.tensor(0)?, axis)?, call.tensor(1)?.true_places()?);
            x.take(axis, &kept, &[kept.len()])
        })
    })
    .host(1),
    Operator::new("Det", [1, 1], |_| one(determinants)).heavy(),
    Operator::new("NonZero", [1, 1], |_| one(|call| call.tensor(0)?.nonzero()?.transpose(0, 1))),
    Operator::new("TopK", [1, 2], |node| {
        let (axis, is_descending, stated) = (node.axis(-1), node.flag("largest", true), node.int("k"));
        node.ignore(&["sorted"]);
        several(move |call| {
            let (x, count) = (call.tensor(0)?, stated.map_or_else(|| call.size(1), |count| Ok(count as usize))?);
            let indices = x.ranked(axis_of(axis, x.rank())?, count, is_descending)?;
            Ok(smallvec![x.taken_along(&indices, axis)?, indices])
        })
    })
    .outputs(2)
    .host(1),
    Operator::new("Unique", [1, 1], unique).outputs(4),
];

/// `x` and its axis; without one, `x` as a vector.
fn along(x: &Tensor, axis: Option<i64>) -> Result<(Tensor, usize)> {
    axis.map_or_else(|| Ok((x.reshape(&[x.len()])?, 0)), |axis| Ok((x.clone(), axis_of(axis as isize, x.rank())?)))
}

/// Zeros of both signs are equal, and NaN is the greatest.
fn order(a: &Number, b: &Number) -> Ordering {
    match (a, b) {
        (Number::Integer(a), Number::Integer(b)) => a.cmp(b),
        _ => a.to_f64().partial_cmp(&b.to_f64()).unwrap_or_else(|| a.to_f64().is_nan().cmp(&b.to_f64().is_nan())),
    }
}

fn unique(node: &mut Parser<'_>) -> Body {
    let (axis, is_sorted) = (node.int("axis"), node.flag("sorted", true));
    several(move |call| {
        let (x, axis) = along(call.tensor(0)?, axis)?;
        let (all, len) = (x.moved(axis, 0).numbers(Ok)?, x.shape()[axis]);
        let slice = |index: usize| all[index * (all.len() / len)..][..all.len() / len].iter();
        let compare = |&a: &usize, &b: &usize| {
            slice(a).zip(slice(b)).map(|(a, b)| order(a, b)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        };
        let mut indices = host_list(call.session, len)?;
        indices.extend(0..len);
        indices.sort_unstable_by(|a, b| compare(a, b).then(a.cmp(b)));
        let mut groups: Vec<&[usize]> = indices.chunk_by(|a, b| compare(a, b).is_eq()).collect();
        if !is_sorted {
            groups.sort_unstable_by_key(|group| group[0]);
        }
        let mut inverse = filled_vec(len, 0)?;
        (0..).zip(&groups).for_each(|(number, group)| group.iter().for_each(|&index| inverse[index] = number));
        let lists = [
            groups.iter().map(|group| group[0] as i64).collect(),
            inverse,
            groups.iter().map(|group| group.len() as i64).collect(),
        ];
        let lists = lists.into_iter().map(|list: Vec<i64>| Tensor::from_slice(call.session, &list, &[list.len()]));
        [x.picked(axis, groups.len(), &|number| groups[number][0])].into_iter().chain(lists).collect()
    })
}

/// By Gaussian elimination with partial pivoting, on the host and in `f64`.
fn determinants(call: &Call<'_>) -> Result<Tensor> {
    let x = call.tensor(0)?;
    x.dtype().require_float()?;
    let (batch, side) = match x.shape().split_last_chunk() {
        Some((batch, &[_, 0])) => return Tensor::ones(call.session, batch, x.dtype()),
        Some((batch, &[rows, columns])) if rows == columns => (batch, rows),
        _ => bail!(invalid, "{:?} is not square matrices", x.shape()),
    };
    let determinant = |matrix: &mut [f64]| {
        let (mut rows, mut product): (Vec<_>, _) = (matrix.chunks_exact_mut(side).collect(), 1.0);
        for column in 0..side {
            let best = (column..side)
                .max_by(|&a, &b| rows[a][column].abs().total_cmp(&rows[b][column].abs()))
                .unwrap_or(column);
            rows.swap(column, best);
            let (above, below) = rows.split_at_mut(column + 1);
            let pivot = &above[column][column..];
            product *= if best == column { pivot[0] } else { -pivot[0] };
            for row in below.iter_mut().filter(|_| pivot[0] != 0.0) {
                let factor = row[column] / pivot[0];
                row[column..].iter_mut().zip(pivot).for_each(|(element, above)| *element -= factor * above);
            }
            anylane_runtime::watch::poll()?;
        }
        Ok(product)
    };
    let all = x
        .numbers(|number| Ok(number.to_f64()))?
        .chunks_exact_mut(side * side)
        .map(determinant)
        .collect::<Result<Vec<_>>>()?;
    Tensor::from_floats(call.session, &all, batch, x.dtype())
}
