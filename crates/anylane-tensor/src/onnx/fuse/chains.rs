//! Element-wise nodes that feed only each other, as one formula.

use std::collections::HashMap;

use anylane_core::Result;

use super::fused;
use crate::dtype::Number;
use crate::elementwise::{Formula, MOST_INPUTS, Step};
use crate::onnx::graph::Graph;
use crate::onnx::operators::{ABSENT, Body, CHAIN, Call, Id, Node, Point};
use crate::{DType, Tensor};

/// A longer kernel would save little more, and take longer to compile.
const MOST_NODES: usize = 24;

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
        let (mut formula, mut terms) = (Formula::with_shape(call.session, &[]), Vec::new());
        for (index, &id) in self.inputs.iter().enumerate() {
            terms.push((id, formula.input(call.tensor(index)?)?));
        }
        for &(id, dtype, number) in &self.numbers {
            terms.push((id, formula.number(dtype, number)?));
        }
        for node in &self.nodes {
            let Body::Pointwise(body) = node.operator.body else { continue };
            let inputs: Vec<_> =
                node.inputs.iter().map(|id| terms.iter().find(|term| term.0 == *id).map(|term| term.1)).collect();
            terms.push((node.outputs[0], body(&mut Point { formula: &mut formula, node, terms: &inputs })?));
        }
        match (&formula.steps.0[..], &formula.inputs[..]) {
            // Casts to the same type.
            ([(Step::Input, _)], [only]) => Ok(only.clone()),
            _ => formula.evaluate(terms[terms.len() - 1].1),
        }
    }
}

pub(super) fn run(graph: &mut Graph) {
    let mut chains: HashMap<Id, Chain> = HashMap::new();
    for place in 0..graph.nodes.len() {
        let Some(last) = graph.nodes[place].clone().filter(|node| matches!(node.operator.body, Body::Pointwise(_)))
        else {
            continue;
        };
        let mut chain = Chain::new(graph, vec![last.clone()], &[]);
        for &id in &last.inputs {
            let is_only_for_this = graph.values[id].uses == last.inputs.iter().filter(|&&input| input == id).count();
            let Some(earlier) = chains.remove(&id).filter(|_| is_only_for_this) else { continue };
            let longer = Chain::new(
                graph,
                [earlier.nodes, chain.nodes.clone()].concat(),
                &[earlier.numbers, chain.numbers.clone()].concat(),
            );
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
