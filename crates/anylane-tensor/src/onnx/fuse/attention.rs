//! Attention, as two matrix products around a softmax.

use std::sync::Arc;

use anylane_core::Result;

use super::{Coefficient, either, fused, scaled};
use crate::Tensor;
use crate::layout::{axis_of, broadcast};
use crate::nn::attention::{Problem, Undefined};
use crate::onnx::graph::Graph;
use crate::onnx::operators::layers::{softmax, softmax_axis};
use crate::onnx::operators::{ABSENT, Attributes, Call, Id, LAYER, Node};

/// What a value is before its NaNs become 0, which is how a query that sees no key is made to give zeros.
fn unguarded(graph: &Graph, id: Id) -> Option<Id> {
    let choice = graph.fusable(id, "Where")?;
    let zero = graph.constant(choice.input(1)).filter(|zero| zero.len() == 1 && zero.rank() <= 1)?.numbers(Ok).ok()?[0];
    (graph.producer(choice.input(0), "IsNaN")?.input(0) == choice.input(2) && zero.to_f64() == 0.0)
        .then_some(choice.input(2))
}

/// The query, the transposed keys and the scale that make these scores.
fn scores(graph: &Graph, id: Id) -> Option<(Id, Id, f64)> {
    let (after, product) = scaled(graph, id);
    let product = graph.fusable(product, "MatMul")?;
    let [(of_query, query), (of_keys, keys)] = [0, 1].map(|side| scaled(graph, product.input(side)));
    Some((query, keys, [after, of_query, of_keys].map(|by: Coefficient| by.value).iter().product()))
}

pub(super) fn attention(graph: &Graph, last: &Node) -> Option<Node> {
    let guarded = unguarded(graph, last.input(0));
    let weights = graph.producer(guarded.unwrap_or(last.input(0)), "Softmax").filter(|_| last.is("MatMul"))?;
    let masked =
        graph.fusable(weights.input(0), "Add").and_then(|sum| either(sum, |id, mask| Some((scores(graph, id)?, mask))));
    let ((query, keys, scale), mask) = masked.or_else(|| Some((scores(graph, weights.input(0))?, ABSENT)))?;
    let (inputs, softmax) = (vec![query, keys, last.input(1), mask], weights.attributes.clone());
    Some(fused(last, &LAYER, inputs, Arc::new(move |call| run(call, &softmax, scale, guarded.is_some()))))
}

/// Only now are the shapes known. If they are not those of attention, it runs as it was written.
fn run(call: &Call<'_>, of_softmax: &Attributes, scale: f64, is_guarded: bool) -> Result<Tensor> {
    let (query, keys, value, mask) = (call.tensor(0)?, call.tensor(1)?, call.tensor(2)?, call.optional(3));
    let rank = query.rank();
    if rank >= 2
        && [keys.rank(), value.rank()] == [rank; 2]
        && [keys, value].iter().all(|other| broadcast(&query.shape()[..rank - 2], &other.shape()[..rank - 2]).is_ok())
        && axis_of(softmax_axis(of_softmax), rank).ok() == Some(rank - 1)
        && let Ok(mut problem) = Problem::new([query, &keys.transpose(-1, -2)?, value], mask, Some(scale))
    {
        problem.undefined = if is_guarded { Undefined::Unweighted } else { Undefined::Nan };
        return problem.solve(rank > 3);
    }
    // The scale may have come before the product, to keep half floats in range.
    [keys].into_iter().chain(mask).try_for_each(|other| query.check_partner(other))?;
    let scores = query.widened()?.matmul(&keys.widened()?)?.mul(scale)?;
    let shares = softmax(of_softmax, &mask.map_or(Ok(scores.clone()), |mask| scores.add(&mask.widened()?))?)?;
    if is_guarded { shares.is_nan()?.select(0.0, &shares)? } else { shares }.cast(query.dtype())?.matmul(value)
}
