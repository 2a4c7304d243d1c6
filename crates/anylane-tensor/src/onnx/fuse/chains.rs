//! Element-wise nodes that feed only each other, as one formula.

use std::collections::HashMap;
use std::sync::Arc;

use anylane_core::Result;

use super::fused;
use crate::dtype::Number;
use crate::elementwise::{Formula, MOST_INPUTS, Step};
use crate::onnx::graph::Graph;
use crate::onnx::operators::{ABSENT, CHAIN, Call, Eval, Id, Node, PointwiseCall};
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
            let Eval::Pointwise(body) = node.operator.body else { continue };
            let inputs: Vec<_> =
                node.inputs.iter().map(|id| terms.iter().find(|term| term.0 == *id).map(|term| term.1)).collect();
            let result =
                body(&mut PointwiseCall { formula: &mut formula, attributes: &node.attributes, terms: &inputs })?;
            terms.push((node.outputs[0], result));
        }
        match (&formula.steps[..], &formula.inputs[..]) {
            // Casts to the same type.
            ([(Step::Input(_), _)], [only]) => Ok(only.clone()),
            _ => formula.evaluate(terms[terms.len() - 1].1),
        }
    }
}

pub(super) fn run(graph: &mut Graph) {
    let mut chains: HashMap<Id, Chain> = HashMap::new();
    for place in 0..graph.nodes.len() {
        let is_pointwise = |node: &Node| matches!(node.operator.body, Eval::Pointwise(_));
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
        let node = fused(&last, &CHAIN, chain.inputs.clone(), Arc::new(move |call| chain.run(call)));
        graph.replace(place, Node { label: label.unwrap_or(node.label.clone()), ..node });
    }
}
