//! Element-wise nodes that feed only each other, as one formula.

use std::collections::HashMap;

use anylane_core::Result;
use smallvec::SmallVec;

use super::fused;
use crate::dtype::Number;
use crate::elementwise::{Formula, MOST_INPUTS, Step};
use crate::layout::{Shape, broadcast};
use crate::onnx::graph::Graph;
use crate::onnx::operators::{ABSENT, Body, Call, Id, Node, Operator, PointwiseCall};
use crate::{DType, Tensor};

/// A longer kernel would save little more, and take longer to compile.
const MOST_NODES: usize = 24;
/// From so many elements on, it pays to compute apart what is then broadcast.
const MANY: usize = 1 << 13;

static CHAIN: Operator = Operator::fused("Pointwise");

#[derive(Clone)]
struct Chain {
    nodes: Vec<Node>,
    inputs: Vec<Id>,
    /// The constants with no axes, which need no buffer.
    numbers: Vec<(Id, DType, Number)>,
}

impl Chain {
    fn new(graph: &Graph, nodes: Vec<Node>, known: &[(Id, DType, Number)]) -> Self {
        let (mut inputs, mut numbers, mut seen) = (Vec::new(), Vec::new(), vec![ABSENT]);
        for node in &nodes {
            for &id in &node.inputs {
                if !seen.contains(&id) {
                    let fresh = || Some((id, graph.constant(id)?.dtype(), graph.scalar(id)?));
                    match known.iter().copied().find(|number| number.0 == id).or_else(fresh) {
                        Some(number) => numbers.push(number),
                        None => inputs.push(id),
                    }
                    seen.push(id);
                }
            }
            seen.push(node.outputs[0]);
        }
        Self { nodes, inputs, numbers }
    }

    fn run(&self, call: &Call<'_>) -> Result<Tensor> {
        let mut known: Vec<(Id, Tensor)> =
            self.inputs.iter().copied().zip(call.inputs.iter().flatten().cloned()).collect();
        let shape = |known: &[(Id, Tensor)], ids: &[Id]| {
            known
                .iter()
                .filter(|(id, _)| ids.contains(id))
                .try_fold(Shape::new(), |shape, (_, input)| broadcast(&shape, input.shape()))
        };
        let volume = |shape: Shape| shape.iter().fold(1usize, |len, &size| len.saturating_mul(size));
        let len = if self.nodes.len() > 1 && known.len() > 1 { volume(shape(&known, &self.inputs)?) } else { 0 };
        let mut rest: Vec<&Node> = Vec::new();
        for node in &self.nodes {
            let is_ready = !rest.iter().any(|earlier| node.inputs.contains(&earlier.outputs[0]));
            if len >= MANY && known.len() < MOST_INPUTS && is_ready && volume(shape(&known, &node.inputs)?) <= len / 8 {
                known.push((node.outputs[0], self.evaluate(call, &[node], &known)?));
            } else {
                rest.push(node);
            }
        }
        self.evaluate(call, &rest, &known)
    }

    /// The result of the last of `nodes`.
    fn evaluate(&self, call: &Call<'_>, nodes: &[&Node], known: &[(Id, Tensor)]) -> Result<Tensor> {
        let (mut formula, mut terms) = (Formula::with_shape(call.session, &[]), SmallVec::<[_; 8]>::new());
        let is_read = |id: &Id| nodes.iter().any(|node| node.inputs.contains(id));
        for (id, input) in known.iter().filter(|(id, _)| is_read(id)) {
            terms.push((*id, formula.input(input)?));
        }
        for &(id, dtype, number) in self.numbers.iter().filter(|(id, ..)| is_read(id)) {
            terms.push((id, formula.number(dtype, number)?));
        }
        for node in nodes {
            let Body::Pointwise(body) = &node.body else { continue };
            let inputs: SmallVec<[_; 3]> =
                node.inputs.iter().map(|id| terms.iter().find(|term| term.0 == *id).map(|term| term.1)).collect();
            terms.push((node.outputs[0], body(&mut PointwiseCall { formula: &mut formula, terms: &inputs })?));
        }
        match (&formula.steps[..], &formula.inputs[..]) {
            // Casts to the same type.
            ([(Step::Input(_), _)], [only]) => Ok(only.clone()),
            _ => formula.evaluate_in_any_order(terms[terms.len() - 1].1),
        }
    }
}

pub(super) fn run(graph: &mut Graph) {
    let mut chains: HashMap<Id, Chain> = HashMap::new();
    for place in 0..graph.nodes.len() {
        let is_pointwise = |node: &Node| matches!(node.body, Body::Pointwise(_));
        let Some(last) = graph.nodes[place].clone().filter(is_pointwise) else { continue };
        let mut chain = Chain::new(graph, vec![last.clone()], &[]);
        for &id in &last.inputs {
            let is_fusable = graph.values[id].uses == last.inputs.iter().filter(|&&input| input == id).count();
            let Some(earlier) = chains.remove(&id).filter(|_| is_fusable) else { continue };
            let known = [earlier.numbers, chain.numbers.clone()].concat();
            let longer = Chain::new(graph, [earlier.nodes, chain.nodes.clone()].concat(), &known);
            if longer.inputs.len() <= MOST_INPUTS && longer.nodes.len() <= MOST_NODES {
                chain = longer;
            }
        }
        chains.insert(last.outputs[0], chain.clone());
        let label = if chain.nodes.len() == 1 { Some(last.label.clone()) } else { None };
        let node = fused(&last, &CHAIN, chain.inputs.clone(), move |call| chain.run(call));
        graph.replace(place, Node { label: label.unwrap_or(node.label.clone()), ..node });
    }
}
