//! Attention, as two matrix products around a softmax.

use anylane_core::Result;

use super::{either, fused};
use crate::layout::{Shape, axis_of, broadcast};
use crate::nn::attention::{Problem, Undefined};
use crate::onnx::graph::Graph;
use crate::onnx::operators::layers::RowAxis;
use crate::onnx::operators::shapes::{Part, reshaped};
use crate::onnx::operators::{ABSENT, Call, Id, Node, Operator};
use crate::{Tensor, nn};

/// The inputs are the query, the keys, the values and the mask; then the shapes that the keys and the values are given;
/// and then the factors of the query, the keys and the scores.
static ATTENTION: Operator = Operator::fused("Attention").host_from(SHAPES).heavy();
const SHAPES: usize = 4;
const FACTORS: usize = 6;

/// How far back a factor is followed to find that it comes from sizes.
const DEPTH: usize = 10;

/// What a value is before its NaNs become 0, which is how a query that sees no key is made to give zeros.
fn unguarded(graph: &Graph, id: Id) -> Option<Id> {
    let choice = graph.fusable(id, "Where")?;
    let zero = graph.constant(choice.input(1)).filter(|zero| zero.len() == 1 && zero.rank() <= 1)?.numbers(Ok).ok()?[0];
    (graph.producer(choice.input(0), "IsNaN")?.input(0) == choice.input(2) && zero.to_f64() == 0.0)
        .then_some(choice.input(2))
}

/// A value as another, with what that is multiplied by, or else divided by.
fn scaled(graph: &Graph, id: Id) -> (Id, (Id, bool)) {
    let is_factor =
        |by: Id| graph.constant(by).map_or_else(|| graph.is_from_shapes(by, DEPTH), |constant| constant.len() == 1);
    let times =
        graph.fusable(id, "Mul").and_then(|node| either(node, |x, by| is_factor(by).then_some((x, (by, false)))));
    let over = || {
        graph
            .fusable(id, "Div")
            .filter(|node| is_factor(node.input(1)))
            .map(|node| (node.input(0), (node.input(1), true)))
    };
    times.or_else(over).unwrap_or((id, (ABSENT, false)))
}

/// The `Reshape` by which heads that an `Expand` has repeated become one axis.
fn repeated(graph: &Graph, id: Id) -> Option<&Node> {
    graph
        .producer(id, "Reshape")
        .filter(|node| graph.producer(node.input(0), "Expand").is_some() && !node.parser().flag("allowzero", false))
}

/// The shape of repeated heads is known without copying them.
pub(super) fn shape_of_repeated(graph: &Graph, last: &Node) -> Option<Node> {
    static SHAPE: Operator = Operator::fused("Shape").host_from(0);
    let inputs = repeated(graph, last.input(0)).filter(|_| last.is("Shape"))?.inputs.clone();
    let part = Part::parse(&mut last.parser());
    Some(fused(last, &SHAPE, inputs, move |call| part.of(call, &reshaped(call.tensor(0)?, &call.integers(1)?, false)?)))
}

#[derive(Clone, Copy)]
struct Pattern {
    softmax: RowAxis,
    is_guarded: bool,
    /// For each factor, whether it is a divisor.
    divides: [bool; 3],
}

pub(super) fn fuse(graph: &Graph, last: &Node) -> Option<Node> {
    let guarded = unguarded(graph, last.input(0));
    let weights = graph.producer(guarded.unwrap_or(last.input(0)), "Softmax").filter(|_| last.is("MatMul"))?;
    let scores = |id: Id| {
        let (product, after) = scaled(graph, id);
        Some((graph.fusable(product, "MatMul")?, after))
    };
    let masked =
        graph.fusable(weights.input(0), "Add").and_then(|sum| either(sum, |id, mask| Some((scores(id)?, mask))));
    let ((product, after), mask) = masked.or_else(|| Some((scores(weights.input(0))?, ABSENT)))?;
    let [(query, of_query), (keys, of_keys)] = [0, 1].map(|side| scaled(graph, product.input(side)));
    let turned = graph
        .producer(keys, "Transpose")
        .filter(|node| node.parser().ints("perm").is_some_and(|order| order == [0, 1, 3, 2]));
    let [(keys, key_shape), (values, value_shape)] =
        [(turned.map_or(ABSENT, |node| node.input(0)), keys), (last.input(1), last.input(1))]
            .map(|(id, plain)| repeated(graph, id).map_or((plain, ABSENT), |node| (node.input(0), node.input(1))));
    let (factors, softmax) = ([of_query, of_keys, after], RowAxis::parse(&mut weights.parser()));
    let pattern = Pattern { softmax, is_guarded: guarded.is_some(), divides: factors.map(|factor| factor.1) };
    let inputs = [query, keys, values, mask, key_shape, value_shape].into_iter().chain(factors.map(|factor| factor.0));
    Some(fused(last, &ATTENTION, inputs.collect(), move |call| pattern.run(call)))
}

/// Keys or values with each head once, if that is possible; and their shape as the model has it.
fn heads(call: &Call<'_>, index: usize) -> Result<(Tensor, Shape)> {
    let (x, asked) = (call.tensor(index)?, call.list(SHAPES + index - 1, &None)?);
    let Some(shape) = asked.map(|asked| reshaped(x, &asked, false)).transpose()? else {
        return Ok((x.clone(), x.layout.shape.clone()));
    };
    match *x.shape() {
        [batch, heads, group @ (1..), tokens, depth]
            if x.layout.strides[2] == 0 && shape[..] == [batch, heads * group, tokens, depth] =>
        {
            Ok((x.at(2, 0), shape))
        }
        _ => Ok((x.reshape(&shape)?, shape)),
    }
}

impl Pattern {
    /// Only now are the shapes known. If they are not those of attention, it runs as it was written.
    fn run(self, call: &Call<'_>) -> Result<Tensor> {
        let (query, mask, (keys, of_keys), (values, of_values)) =
            (call.tensor(0)?, call.optional(3), heads(call, 1)?, heads(call, 2)?);
        let (rank, is_turned) = (query.rank(), call.optional(SHAPES).is_none());
        let mut scale = Some(1.0);
        for (index, divides) in (FACTORS..).zip(self.divides) {
            scale = match call.optional(index) {
                None => scale,
                Some(by) if by.len() == 1 && by.rank() <= rank && by.dtype() == query.dtype() => {
                    let by = call.number(index)?.to_f64();
                    scale.map(|scale| if divides { scale / by } else { scale * by })
                }
                Some(_) => None,
            };
        }
        if rank >= 2
            && scale.is_some()
            && [of_keys.len(), of_values.len()] == [rank; 2]
            && [&of_keys, &of_values]
                .iter()
                .all(|other| broadcast(&query.shape()[..rank - 2], &other[..rank - 2]).is_ok())
            && axis_of(self.softmax.axis, rank).ok() == Some(rank - 1)
            && let key = if is_turned { keys.transpose(-1, -2)? } else { keys.clone() }
            && let Ok(mut problem) = Problem::new([query, &key, &values], mask, scale)
        {
            problem.undefined = if self.is_guarded { Undefined::Unweighted } else { Undefined::Nan };
            return problem.solve(rank > 3);
        }
        let (keys, values) = (call.tensor(1)?.reshape(&of_keys)?, call.tensor(2)?.reshape(&of_values)?);
        self.as_written(call, &if is_turned { keys } else { keys.permute(&[0, 1, 3, 2])? }, &values)
    }

    /// But for half floats, which are rounded only before the second product.
    fn as_written(self, call: &Call<'_>, keys: &Tensor, values: &Tensor) -> Result<Tensor> {
        let (query, mask) = (call.tensor(0)?, call.optional(3));
        [keys].into_iter().chain(mask).try_for_each(|other| query.check_partner(other))?;
        let scaled = |x: Tensor, which: usize| match call
            .optional(FACTORS + which)
            .map(|by| by.to_session(call.session)?.widened())
        {
            None => Ok(x),
            Some(by) if self.divides[which] => x.div(by?),
            Some(by) => x.mul(by?),
        };
        let scores = scaled(scaled(query.widened()?, 0)?.matmul(&scaled(keys.widened()?, 1)?)?, 2)?;
        let shares =
            self.softmax.apply(&mask.map_or(Ok(scores.clone()), |mask| scores.add(&mask.widened()?))?, nn::softmax)?;
        if self.is_guarded { shares.is_nan()?.select(0.0, &shares)? } else { shares }
            .cast(query.dtype())?
            .matmul(values)
    }
}
