//! Operator fusion: replaces the nodes into which an operation was decomposed with one node for it.
//!
//! A pattern is matched backwards from its last node, and only that node is replaced: the others go when nothing else
//! uses them.

mod attention;
mod chains;
mod decomposed;
mod linear;

use anylane_core::{ErrorExt, Result};
use anylane_runtime::Session;

use self::attention::attention;
use self::decomposed::{gelu, layer_norm, log_sum, residual};
use super::graph::Graph;
use super::operators::{Attributes, Fused, Id, Node, Operator};
use crate::DType;

pub(super) fn run(graph: &mut Graph, session: &Session) -> Result<()> {
    for pattern in [gelu, layer_norm, residual, log_sum, attention] {
        rewrite(graph, |graph, node| Ok(pattern(graph, node)))?;
    }
    let mut layers = linear::Layers::new();
    rewrite(graph, |graph, node| linear::fuse(graph, node, session, &mut layers))?;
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
fn fused(last: &Node, operator: &'static Operator, inputs: Vec<Id>, body: Fused) -> Node {
    let label = format!("{} that ends in {}", operator.name, last.label);
    Node { operator, label, attributes: Attributes::default(), inputs, fused: Some(body), ..last.clone() }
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
