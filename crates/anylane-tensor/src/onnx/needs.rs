//! All that a model needs and Anylane lacks, found before any of it is loaded.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anylane_core::{Error, ErrorExt, Result};

use super::{operators, proto};
use crate::proto::types;

const OPSETS: RangeInclusive<i64> = 11..=29;
/// The operators that were last defined before those, and when. A model of these alone may be as old.
const OLDER: [(&str, i64); 5] = [("Not", 1), ("And", 7), ("Or", 7), ("Xor", 7), ("MatMulInteger", 10)];
/// The attributes that hold a type, or 0 for none.
const TYPED: [&str; 5] = ["to", "output_dtype", "precision", "softmax_precision", "stash_type"];

pub(super) fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// Without an `opset`, the graph is for ONNX Runtime, and only its inputs and outputs concern us.
pub(super) fn check(graph: &proto::Graph, opset: Option<i64>) -> Result<()> {
    let mut lacking = BTreeSet::new();
    for value in graph.inputs.iter().chain(&graph.outputs) {
        lacking.extend(match value.kind.as_ref().and_then(|kind| kind.tensor.as_ref()) {
            Some(tensor) => types::lookup(tensor.element.into()).err(),
            None => Some(format!("the type of {:?}, which is not a tensor", value.name)),
        });
    }
    if let Some(opset) = opset {
        let is_unchanged = |node: &proto::Node| {
            OLDER.iter().any(|&(name, since)| name == node.operator && (since..*OPSETS.start()).contains(&opset))
        };
        if !OPSETS.contains(&opset) && !graph.nodes.iter().all(is_unchanged) {
            lacking.insert(format!("opset {opset} (it has {} to {})", OPSETS.start(), OPSETS.end()));
        }
        lacking.extend((!graph.sparse_initializers.is_empty()).then(|| "sparse tensors".to_owned()));
        lacking.extend(graph.tensors().filter_map(|stored| types::lookup(stored.element.into()).err()));
        graph.with_inner().iter().flat_map(|graph| &graph.nodes).for_each(|node| of_node(node, &mut lacking));
    }
    if lacking.is_empty() {
        return Ok(());
    }
    let lacking = Vec::from_iter(lacking).join(", ");
    let advice = opset.map_or("", |_| "; ONNX Runtime may run it, with `--backend onnx` or `Backend::Onnx`");
    Err(Error::unsupported("load", format_args!("it needs what Anylane lacks: {lacking}{advice}")))
}

fn of_node(node: &proto::Node, lacking: &mut BTreeSet<String>) {
    let name = node.operator.escape_debug();
    if !is_standard(&node.domain) {
        lacking.insert(format!("the operator {}.{name}", node.domain.escape_debug()));
        return;
    }
    let Some(operator) = operators::find(&node.operator) else {
        lacking.insert(format!("the operator {name}"));
        return;
    };
    for attribute in &node.attributes {
        if !operator.attributes.split(' ').any(|known| known == attribute.name) {
            lacking.insert(format!("the attribute {} of {name}", attribute.name.escape_debug()));
        } else if TYPED.contains(&attribute.name.as_str()) {
            lacking.extend(attribute.single_int.filter(|&code| code != 0).and_then(|code| types::lookup(code).err()));
        }
    }
}
