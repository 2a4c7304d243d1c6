//! Constant folding, and the elimination of common subexpressions.

use std::collections::HashMap;

use anylane_core::Result;
use prost::Message;

use super::graph::Graph;
use super::operators::{ABSENT, Id, Node, Results};
use crate::Tensor;
use crate::create::capped;

/// Equal constants of up to this many elements become one, so that the nodes which use them can too.
const FEW: usize = 8;

/// Quantised weights stay so, unless it `dequantizes`.
pub(super) fn run(graph: &mut Graph, dequantizes: bool) -> Result<()> {
    graph.count_uses();
    let mut same_as: Vec<Id> = (0..graph.values.len()).collect();
    let (mut constants, mut computed) = (HashMap::new(), HashMap::new());
    let mut first_like = |graph: &Graph, id: Id| match graph.constant(id).filter(|constant| constant.len() <= FEW) {
        Some(few) => few.with_bytes(|bytes| {
            Ok(*constants.entry((few.dtype(), few.shape().to_vec(), bytes.to_vec())).or_insert(id))
        }),
        None => Ok(id),
    };
    for place in 0..graph.nodes.len() {
        let Some(mut node) = graph.nodes[place].take() else { continue };
        for input in &mut node.inputs {
            *input = first_like(graph, same_as[*input])?;
        }
        let attributes: Vec<_> = node.attributes.list.iter().map(Message::encode_to_vec).collect();
        let wanted: Vec<_> = node.outputs.iter().map(|&id| id != ABSENT).collect();
        let outputs = match node.is("Identity") {
            true => &node.inputs,
            false if !node.is_pure() || node.is_fused => &node.outputs,
            false => &*computed
                .entry((node.operator.name, node.inputs.clone(), attributes, wanted))
                .or_insert(node.outputs.clone()),
        };
        if *outputs != node.outputs {
            node.outputs.iter().zip(outputs).for_each(|(&id, &earlier)| same_as[id] = earlier);
        } else if (dequantizes
            || !node.is("DequantizeLinear")
            || graph.constant(node.input(0)).is_none_or(|values| values.rank() < 2))
            && let Some(results) = folded(graph, &node)
        {
            for (&id, result) in node.outputs.iter().zip(results).filter(|(id, _)| **id != ABSENT) {
                graph.values[id].constant = Some(result);
            }
        } else {
            graph.nodes[place] = Some(node);
        }
    }
    graph.outputs.iter_mut().for_each(|id| *id = same_as[*id]);
    graph.count_uses();
    Ok(())
}

/// A node that is too large for that, or that fails, is left for the run.
fn folded(graph: &mut Graph, node: &Node) -> Option<Results> {
    let most = graph.cap;
    let input = |&id: &Id| match id {
        ABSENT => Some(None),
        _ => graph.constant(id).filter(|constant| constant.len() <= most).cloned().map(Some),
    };
    // A node with many inputs makes a pass for each of them, unless it only joins them.
    let is_light =
        node.is_pure() && !node.is_fused && !node.operator.is_heavy && (node.inputs.len() <= FEW || node.is("Concat"));
    let inputs = node.inputs.iter().map(input).collect::<Option<Vec<_>>>().filter(|_| is_light && graph.budget > 0)?;
    let outcome = capped(most, || node.run(&inputs, &graph.host, &graph.host));
    // All the work counts, so that no number of nodes can take long. So does a view, which may be copied to a device.
    let is_view =
        |result: &Tensor| inputs.iter().flatten().any(|input| std::sync::Arc::ptr_eq(&input.storage, &result.storage));
    let view_bytes = |view: &Tensor| view.unbroadcast().len().saturating_mul(view.dtype().size());
    let work = match &outcome {
        Ok(views) if views.iter().all(is_view) => views.iter().map(view_bytes).fold(0, usize::saturating_add),
        Ok(results) => results
            .iter()
            .map(|result| result.storage.bytes.size())
            .chain(inputs.iter().flatten().map(Tensor::len))
            .max()?,
        Err(_) => most,
    };
    graph.budget = graph.budget.saturating_sub(work);
    outcome.ok()
}
