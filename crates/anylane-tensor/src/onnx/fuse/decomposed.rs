//! GELU, layer norm and the logarithm of a sum, as exporters write them for opsets that lack them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::{Coefficient, either, scaled};
use crate::onnx::graph::Graph;
use crate::onnx::operators::layers::RESIDUAL;
use crate::onnx::operators::{self, ABSENT, Attributes, Id, Node};
use crate::proto::Attribute;

fn standard(last: &Node, operator: &str, inputs: Vec<Id>, attribute: Attribute) -> Option<Node> {
    let attributes = Attributes { opset: last.attributes.opset, list: vec![attribute] };
    Some(Node { operator: operators::find(operator)?, inputs, attributes, ..last.clone() })
}

/// The other input of a node that has `number` for one.
fn beside(graph: &Graph, node: &Node, number: f64) -> Option<Id> {
    either(node, |x, constant| (Coefficient::of(graph, constant)?.value == number).then_some(x))
}

/// The product of two values as a constant and at most four factors.
fn product(graph: &Graph, mut pending: Vec<Id>) -> Option<(Coefficient, Vec<Id>)> {
    let (mut all, mut factors) = (Coefficient::ONE, Vec::new());
    for _ in 0..16 {
        let Some(id) = pending.pop() else { return Some((all, factors)) };
        let (by, rest) = Coefficient::of(graph, id).map_or_else(|| scaled(graph, id), |constant| (constant, ABSENT));
        all = Coefficient { value: all.value * by.value, precision: all.precision + by.precision };
        let power =
            graph.fusable(id, "Pow").and_then(|node| Some((node.input(0), graph.scalar(node.input(1))?.to_f64())));
        match (graph.fusable(id, "Mul"), power) {
            _ if rest != id => pending.extend((rest != ABSENT).then_some(rest)),
            (Some(node), _) => pending.extend(&node.inputs),
            (_, Some((base, times @ (2.0 | 3.0)))) => factors.extend(vec![base; times as usize]),
            _ => factors.push(id),
        }
    }
    None
}

/// The factors of a value, if its constant is `exact`.
fn factors(graph: &Graph, id: Id, exact: f64) -> Option<Vec<Id>> {
    product(graph, vec![id]).filter(|(constant, _)| constant.is(exact)).map(|(_, factors)| factors)
}

pub(super) fn gelu(graph: &Graph, last: &Node) -> Option<Node> {
    let (half, both) = last.is("Mul").then(|| product(graph, last.inputs.clone()))??;
    let form = |x: Id, gate: Id| {
        let curve = beside(graph, graph.producer(gate, "Add")?, 1.0)?;
        if let Some(erf) = graph.producer(curve, "Erf") {
            return (factors(graph, erf.input(0), FRAC_1_SQRT_2)? == [x]).then_some((x, "none"));
        }
        let &[sum] = &factors(graph, graph.producer(curve, "Tanh")?.input(0), FRAC_2_PI.sqrt())?[..] else {
            return None;
        };
        either(graph.producer(sum, "Add")?, |linear, cubic| {
            (linear == x && factors(graph, cubic, 0.044715)? == [x; 3]).then_some((x, "tanh"))
        })
    };
    let (&[a, b], 0.5) = (&both[..], half.value) else { return None };
    let (x, form) = form(a, b).or_else(|| form(b, a))?;
    standard(last, "Gelu", vec![x], Attribute::text("approximate", form))
}

/// What a value is the mean of, along the last axis.
fn mean_of(graph: &Graph, id: Id) -> Option<Id> {
    let node = graph.producer(id, "ReduceMean").filter(|node| node.attributes.flag("keepdims", true))?;
    let from_input = || graph.constant(node.input(1)).filter(|axes| axes.len() == 1)?.to_vec::<i64>().ok();
    (node.attributes.ints("axes").map(<[i64]>::to_vec).or_else(from_input)? == [-1]).then_some(node.input(0))
}

/// What a value is the normalised form of, and the epsilon.
fn normalised(graph: &Graph, id: Id) -> Option<(Id, f64)> {
    let quotient = graph.producer(id, "Div")?;
    let (centred, sum) =
        (quotient.input(0), graph.producer(graph.producer(quotient.input(1), "Sqrt")?.input(0), "Add")?);
    let (squares, epsilon) =
        either(sum, |variance, epsilon| Some((mean_of(graph, variance)?, Coefficient::of(graph, epsilon)?.value)))?;
    let difference = graph.producer(centred, "Sub")?;
    let is_norm =
        mean_of(graph, difference.input(1))? == difference.input(0) && factors(graph, squares, 1.0)? == [centred; 2];
    // The attribute holds an `f32`. With no epsilon the separate operators give NaN for a constant row.
    (is_norm && epsilon > 0.0 && f64::from(epsilon as f32) == epsilon).then_some((difference.input(0), epsilon))
}

pub(super) fn layer_norm(graph: &Graph, last: &Node) -> Option<Node> {
    let weight = |id: Id| graph.constant(id).filter(|weight| weight.rank() == 1).map(|_| id);
    let scaled = |node: &Node| either(node, |x, gain| Some((weight(gain)?, normalised(graph, x)?)));
    let (bias, (gain, (x, epsilon))) = match last.operator.name {
        "Add" => either(last, |x, bias| Some((weight(bias)?, scaled(graph.producer(x, "Mul")?)?)))?,
        "Mul" => (ABSENT, scaled(last)?),
        _ => return None,
    };
    standard(last, "LayerNormalization", vec![x, gain, bias], Attribute::float("epsilon", epsilon as f32))
}

/// The logarithm of a sum that is near 1 needs the digits that a half float would drop.
pub(super) fn log_sum(graph: &Graph, last: &Node) -> Option<Node> {
    let sum = graph.fusable(last.input(0), "ReduceSum").filter(|_| last.is("Log"))?;
    Some(Node { operator: operators::find("ReduceLogSum")?, outputs: last.outputs.clone(), ..sum.clone() })
}

/// A layer norm takes over the sum before it.
pub(super) fn residual(graph: &Graph, last: &Node) -> Option<Node> {
    let sum =
        graph.fusable(last.input(0), "Add").filter(|_| last.is("LayerNormalization") && last.outputs.len() == 1)?;
    let inputs: [Id; RESIDUAL + 1] = [sum.input(0), last.input(1), last.input(2), sum.input(1)];
    sum.inputs.iter().all(|&id| graph.constant(id).is_none()).then(|| Node { inputs: inputs.into(), ..last.clone() })
}
