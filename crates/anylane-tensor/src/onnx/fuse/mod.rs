//! Operator fusion: replaces the nodes into which an operation was decomposed with one node for it.
//!
//! A pattern is matched backwards from its last node, and only that node is replaced: the others go when nothing else
//! uses them.

mod activation;
mod attention;
mod chains;
mod convolution;
mod decomposed;
mod inference;
mod linear;
mod quantized;
mod tied;

use anylane_core::{ErrorExt, Result};
use anylane_runtime::Session;

pub(super) use self::linear::Shared;
use super::graph::Graph;
use super::operators::{Attributes, Call, Id, Node, Operator, Parser, one};
use super::simplify;
use crate::{DType, Tensor};

/// Simplifies a graph, and prepares its layers for `session`.
pub(super) fn run(graph: &mut Graph, session: &Session, shared: &mut Shared) -> Result<()> {
    simplify::run(graph, false)?;
    inference::run(graph)?;
    rewrite(graph, |graph, node| Ok(attention::shape_of_repeated(graph, node)))?;
    for pattern in decomposed::PATTERNS.into_iter().chain([attention::fuse, quantized::moved, quantized::looked_up]) {
        rewrite(graph, |graph, node| Ok(pattern(graph, node)))?;
    }
    rewrite(graph, |graph, node| quantized::convolution(graph, node, session))?;
    shared.survey(graph);
    tied::run(graph, session, shared)?;
    rewrite(graph, |graph, node| linear::fuse(graph, node, session, shared))?;
    // The quantised weights that no layer has taken become floats.
    if graph.nodes.iter().flatten().any(|node| node.is("DequantizeLinear") && graph.constant(node.input(0)).is_some()) {
        simplify::run(graph, true)?;
        rewrite(graph, |graph, node| linear::fuse(graph, node, session, shared))?;
    }
    rewrite(graph, |graph, node| convolution::fuse(graph, node, session))?;
    rewrite(graph, quantized::pointwise)?;
    rewrite(graph, |graph, node| Ok(cache(graph, node)))?;
    chains::run(graph);
    Ok(())
}

/// The last nodes come first, so that the longest pattern wins.
fn rewrite(graph: &mut Graph, mut pattern: impl FnMut(&mut Graph, &Node) -> Result<Option<Node>>) -> Result<()> {
    for place in (0..graph.nodes.len()).rev() {
        let Some(node) = graph.nodes[place].clone() else { continue };
        if let Some(fused) = pattern(graph, &node).map_err(|error| error.within(&node.label))? {
            graph.replace(place, fused);
        }
    }
    Ok(())
}

/// A node that takes the place of `last`.
fn fused(
    last: &Node,
    operator: &'static Operator,
    inputs: Vec<Id>,
    body: impl Fn(&Call<'_>) -> Result<Tensor> + Send + Sync + 'static,
) -> Node {
    let label = if last.operator.name == operator.name {
        last.label.clone()
    } else {
        format!("{} that ends in {}", operator.name, last.label)
    };
    let (attributes, outputs) = (Attributes::default(), last.outputs.clone());
    Node { operator, label, attributes, inputs, outputs, body: one(body), inner: Vec::new(), is_fused: true }
}

/// An output that is an input with more after it may come back as that input, as a decoder's cache of keys does.
fn cache(graph: &Graph, node: &Node) -> Option<Node> {
    static APPEND: Operator = Operator::fused("Append");
    let &[past, _] = &node.inputs[..] else { return None };
    let is_cache = node.is("Concat") && graph.values[past].is_input && graph.values[node.outputs[0]].is_output;
    let axis = is_cache.then(|| node.parser().required("axis", Parser::int) as isize)?;
    Some(fused(node, &APPEND, node.inputs.clone(), move |call| call.tensor(0)?.appended(call.tensor(1)?, axis)))
}

/// What `matches` finds in the two inputs of a node, in either order.
fn either<T>(node: &Node, matches: impl Fn(Id, Id) -> Option<T>) -> Option<T> {
    matches(node.input(0), node.input(1)).or_else(|| matches(node.input(1), node.input(0)))
}

/// A constant, or a product of them, and how far its rounding may have moved it.
#[derive(Clone, Copy)]
struct Coefficient {
    value: f64,
    precision: f64,
}

impl Coefficient {
    const ONE: Self = Self { value: 1.0, precision: 0.0 };

    /// The value of a float with no axes.
    fn of(graph: &Graph, id: Id) -> Option<Self> {
        let bits = match graph.constant(id)?.dtype() {
            DType::BF16 => 7,
            DType::F16 => 10,
            DType::F32 => 23,
            DType::F64 => 52,
            _ => return None,
        };
        Some(Self { value: graph.scalar(id)?.to_f64(), precision: 0.5f64.powi(bits) })
    }

    fn is(self, exact: f64) -> bool {
        (self.value - exact).abs() <= self.precision * exact.abs()
    }
}

/// A value as a constant times another value.
fn scaled(graph: &Graph, id: Id) -> (Coefficient, Id) {
    let times = graph.fusable(id, "Mul").and_then(|node| either(node, |x, by| Some((Coefficient::of(graph, by)?, x))));
    let over = || {
        let node = graph.fusable(id, "Div")?;
        Coefficient::of(graph, node.input(1)).map(|by| (Coefficient { value: 1.0 / by.value, ..by }, node.input(0)))
    };
    times.or_else(over).unwrap_or((Coefficient::ONE, id))
}
