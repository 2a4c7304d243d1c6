//! Activations, norms and the logarithm of a sum, as exporters write them for opsets that lack them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::{Coefficient, activation, either, scaled};
use crate::DType;
use crate::onnx::graph::Graph;
use crate::onnx::operators::layers::RESIDUAL;
use crate::onnx::operators::{ABSENT, Attributes, Id, LATEST, Node, Operator};
use crate::proto::Attribute;

pub(super) const PATTERNS: [fn(&Graph, &Node) -> Option<Node>; 7] =
    [gelu, swish, hard_swish, layer_norm, rms_norm, residual, log_sum];

/// A node of the standard that takes the place of `last`.
fn standard(last: &Node, operator: &str, inputs: Vec<Id>, list: Vec<Attribute>) -> Option<Node> {
    let (operator, attributes) = (Operator::named(operator).ok()?, Attributes { opset: LATEST, list });
    Node::parse(operator, last.label.clone(), attributes, inputs, last.outputs.clone()).ok()
}

/// The other input of a node that has `number` for one.
fn beside(graph: &Graph, node: &Node, number: f64) -> Option<Id> {
    either(node, |x, constant| (Coefficient::of(graph, constant)?.value == number).then_some(x))
}

/// A product as a constant and a few factors.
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

fn gelu(graph: &Graph, last: &Node) -> Option<Node> {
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
    standard(last, "Gelu", vec![x], vec![Attribute::text("approximate", form)])
}

fn swish(graph: &Graph, last: &Node) -> Option<Node> {
    let (x, slope) = either(Some(last).filter(|last| last.is("Mul"))?, |x, gate| {
        let steep = graph.fusable(gate, "Sigmoid")?.input(0);
        let (slope, inner) = if steep == x { (Coefficient::ONE, x) } else { scaled(graph, steep) };
        (inner == x && is_single(slope.value)).then_some((x, slope.value))
    })?;
    standard(last, "Swish", vec![x], vec![Attribute::float("alpha", slope as f32)])
}

/// Whether an attribute, which is an `f32`, can hold it.
fn is_single(value: f64) -> bool {
    f64::from(value as f32) == value
}

fn hard_swish(graph: &Graph, last: &Node) -> Option<Node> {
    let (by, both) = match last.operator.name {
        "Mul" => product(graph, last.inputs.clone())?,
        "Div" => {
            let ((by, both), divisor) = (product(graph, vec![last.input(0)])?, Coefficient::of(graph, last.input(1))?);
            (Coefficient { value: by.value / divisor.value, precision: by.precision + divisor.precision }, both)
        }
        _ => return None,
    };
    let form = |x: Id, gate: Id| {
        if let Some(curve) = graph.producer(gate, "HardSigmoid") {
            let [slope, offset] =
                [("alpha", 0.2), ("beta", 0.5)].map(|(name, default)| curve.parser().float(name, default));
            return (curve.input(0) == x && by.value == 1.0 && slope as f32 == 1.0 / 6.0 && offset == 0.5).then_some(x);
        }
        let (sum, Some(clamp)) = activation::split(graph, graph.producer(gate, "Clip")?)? else { return None };
        (sum.is("Add") && beside(graph, sum, 3.0)? == x && clamp.bounds()? == [0.0, 6.0] && by.is(1.0 / 6.0))
            .then_some(x)
    };
    let &[a, b] = &both[..] else { return None };
    standard(last, "HardSwish", vec![form(a, b).or_else(|| form(b, a))?], vec![])
}

/// What a value is the mean of, along the last axis.
fn mean_of(graph: &Graph, id: Id) -> Option<Id> {
    let node = graph.producer(id, "ReduceMean").filter(|node| node.parser().flag("keepdims", true))?;
    let from_input = || graph.constant(node.input(1)).filter(|axes| axes.len() == 1)?.to_vec::<i64>().ok();
    (node.parser().ints("axes").or_else(from_input)? == [-1]).then_some(node.input(0))
}

/// What a value is, over the root of its mean square and an epsilon; and that epsilon.
fn over_root(graph: &Graph, id: Id) -> Option<(Id, f64)> {
    let inverted = |id: Id| match graph.producer(id, "Div") {
        Some(node) => (Coefficient::of(graph, node.input(0))?.value == 1.0).then_some(node.input(1)),
        None => Some(graph.producer(id, "Reciprocal")?.input(0)),
    };
    let (x, root) = match graph.producer(id, "Div") {
        Some(quotient) => (quotient.input(0), quotient.input(1)),
        None => either(graph.producer(id, "Mul")?, |x, factor| Some((x, inverted(factor)?)))?,
    };
    let sum = graph.producer(graph.producer(root, "Sqrt")?.input(0), "Add")?;
    let (squares, epsilon) =
        either(sum, |variance, epsilon| Some((mean_of(graph, variance)?, Coefficient::of(graph, epsilon)?.value)))?;
    let base = |id: Id| {
        // An exporter may square a copy in `f32` of what is one already, or of half floats.
        let widened = graph.producer(id, "Cast").filter(|cast| cast.parser().dtype("to") == Some(DType::F32));
        if id == x { id } else { widened.map_or(id, |cast| cast.input(0)) }
    };
    let &[a, b] = &factors(graph, squares, 1.0)?[..] else { return None };
    // With no epsilon the separate operators give NaN for a constant row.
    (a == b && base(a) == x && epsilon > 0.0 && is_single(epsilon)).then_some((x, epsilon))
}

/// What a value is the normalised form of, and the epsilon.
fn normalised(graph: &Graph, id: Id) -> Option<(Id, f64)> {
    let (centred, epsilon) = over_root(graph, id)?;
    let difference = graph.producer(centred, "Sub")?;
    (mean_of(graph, difference.input(1))? == difference.input(0)).then_some((difference.input(0), epsilon))
}

fn layer_norm(graph: &Graph, last: &Node) -> Option<Node> {
    let weight = |id: Id| graph.constant(id).filter(|weight| weight.rank() == 1).map(|_| id);
    let scaled = |node: &Node| either(node, |x, gain| Some((weight(gain)?, normalised(graph, x)?)));
    let (bias, (gain, (x, epsilon))) = match last.operator.name {
        "Add" => either(last, |x, bias| Some((weight(bias)?, scaled(graph.producer(x, "Mul")?)?)))?,
        "Mul" => (ABSENT, scaled(last)?),
        _ => return None,
    };
    standard(last, "LayerNormalization", vec![x, gain, bias], vec![Attribute::float("epsilon", epsilon as f32)])
}

/// The operator itself brings its rows to the type of the gain.
fn rms_norm(graph: &Graph, last: &Node) -> Option<Node> {
    let (gain, (x, epsilon)) = either(Some(last).filter(|last| last.is("Mul"))?, |x, gain| {
        let dtype = graph.constant(gain).filter(|weight| weight.rank() == 1)?.dtype();
        let cast = graph.producer(x, "Cast").filter(|cast| cast.parser().dtype("to") == Some(dtype));
        Some((gain, over_root(graph, cast.map_or(x, |cast| cast.input(0)))?))
    })?;
    standard(last, "RMSNormalization", vec![x, gain], vec![Attribute::float("epsilon", epsilon as f32)])
}

/// The logarithm of a sum that is near 1 needs the digits that a half float would drop.
fn log_sum(graph: &Graph, last: &Node) -> Option<Node> {
    let sum = graph.fusable(last.input(0), "ReduceSum").filter(|_| last.is("Log"))?;
    Node::parse(
        Operator::named("ReduceLogSum").ok()?,
        last.label.clone(),
        sum.attributes.clone(),
        sum.inputs.clone(),
        last.outputs.clone(),
    )
    .ok()
}

/// A layer norm takes over the sum before it.
fn residual(graph: &Graph, last: &Node) -> Option<Node> {
    let sum =
        graph.fusable(last.input(0), "Add").filter(|_| last.is("LayerNormalization") && last.outputs.len() == 1)?;
    let inputs: [Id; RESIDUAL + 1] = [sum.input(0), last.input(1), last.input(2), sum.input(1)];
    sum.inputs.iter().all(|&id| graph.constant(id).is_none()).then(|| Node { inputs: inputs.into(), ..last.clone() })
}
