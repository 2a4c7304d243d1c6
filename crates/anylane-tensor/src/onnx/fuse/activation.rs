//! The activations that a layer applies to its own results.

use super::Coefficient;
use crate::activation::{Activation, Parameter};
use crate::onnx::graph::Graph;
use crate::onnx::operators::pointwise::gelu;
use crate::onnx::operators::{ABSENT, Node};

fn of(graph: &Graph, node: &Node) -> Option<Activation> {
    let exact = |value: f64| Some(Parameter::new(value)).filter(|parameter| parameter.get() == value);
    let bound = |index: usize, name: &str, default: f64| match node.input(index) {
        ABSENT => exact(node.parser().optional_float(name).unwrap_or(default)),
        id => exact(Coefficient::of(graph, id)?.value),
    };
    match node.operator.name {
        _ if node.is_fused => None,
        "Clip" => Some(Activation::Clamp([bound(1, "min", f64::NEG_INFINITY)?, bound(2, "max", f64::INFINITY)?])),
        "Gelu" => Some(gelu(&mut node.parser())),
        "HardSwish" => Some(Activation::HardSwish),
        "LeakyRelu" => {
            exact(node.parser().float("alpha", 0.01)).filter(|slope| slope.get().is_finite()).map(Activation::Leaky)
        }
        "Relu" => Some(Activation::Relu),
        "Swish" => exact(node.parser().float("alpha", 1.0))
            .filter(|slope| slope.get().is_normal() && slope.get() > 0.0)
            .map(Activation::Swish),
        _ => None,
    }
}

/// The node before `last` and its activation, if it is one; or else `last`.
pub(super) fn split<'a>(graph: &'a Graph, last: &'a Node) -> Option<(&'a Node, Option<Activation>)> {
    match of(graph, last) {
        None => Some((last, None)),
        activation => Some((graph.before(last.input(0))?, activation)),
    }
}
