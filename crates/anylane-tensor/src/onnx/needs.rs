//! All that a model needs and Anylane lacks, found before any of it is loaded.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use anylane_core::{Error, ErrorExt, Result};

use super::operators::{self, Attributes, Parser};
use super::port::declared;
use crate::proto::{self, types};

const OPSETS: RangeInclusive<i64> = 7..=operators::LATEST;

/// The model's own functions, by domain, name and overload.
pub(super) type Functions<'a> = HashMap<[&'a str; 3], &'a proto::Function>;

pub(super) fn functions(model: &proto::Model) -> Functions<'_> {
    model
        .functions
        .iter()
        .map(|function| ([&function.domain, &function.name, &function.overload].map(String::as_str), function))
        .collect()
}

pub(super) fn called<'a>(functions: &Functions<'a>, node: &'a proto::Node) -> Option<&'a proto::Function> {
    functions.get(&[&node.domain, &node.operator, &node.overload].map(String::as_str)).copied()
}

/// The version of the standard operators, if any is named.
pub(super) fn opset(opsets: &[proto::Opset]) -> Option<i64> {
    opsets.iter().find(|opset| operators::is_standard(&opset.domain)).map(|opset| opset.version)
}

/// Unless it `is_ours`, the model is for ONNX Runtime, and only its inputs and outputs concern us.
pub(super) fn check(model: &proto::Model, is_ours: bool) -> Result<()> {
    let mut lacking = BTreeSet::new();
    for value in model.graph.iter().flat_map(|graph| graph.inputs.iter().chain(&graph.outputs)) {
        lacking.extend(match declared(value) {
            (Some(tensor), around) if is_ours || around == [false; 2] => types::lookup(tensor.element.into()).err(),
            _ => Some(format!("the type of {:?}, which is not a tensor", value.name)),
        });
    }
    if is_ours {
        let (nodes, functions, own) = (model.nodes(), functions(model), opset(&model.opsets));
        // `Not` has not changed since the first.
        let is_unchanged =
            |version: i64| (1..*OPSETS.start()).contains(&version) && nodes.iter().all(|node| node.operator == "Not");
        let versions = own.into_iter().chain(model.functions.iter().filter_map(|function| opset(&function.opsets)));
        for version in versions.filter(|&version| !OPSETS.contains(&version) && !is_unchanged(version)) {
            lacking.insert(format!("opset {version} (it has {} to {})", OPSETS.start(), OPSETS.end()));
        }
        lacking.extend(
            model.graphs().any(|graph| !graph.sparse_initializers.is_empty()).then(|| "sparse tensors".to_owned()),
        );
        lacking.extend(model.tensors().filter_map(|stored| types::lookup(stored.element.into()).err()));
        for node in nodes.into_iter().filter(|node| called(&functions, node).is_none()) {
            lacking.extend(of_node(node, own.unwrap_or(operators::LATEST)));
        }
    }
    if lacking.is_empty() { Ok(()) } else { Err(refusal(Vec::from_iter(lacking), is_ours)) }
}

pub(super) fn refusal(lacking: Vec<String>, is_ours: bool) -> Error {
    let advice = if is_ours { "; ONNX Runtime may run it, with `--backend onnx` or `Backend::Onnx`" } else { "" };
    Error::unsupported("load", format_args!("it needs what Anylane lacks: {}{advice}", lacking.join(", ")))
}

pub(super) fn unknown(node: &proto::Node) -> String {
    let domain =
        if operators::is_standard(&node.domain) { String::new() } else { format!("{}.", node.domain.escape_debug()) };
    format!("the operator {domain}{}", node.operator.escape_debug())
}

fn of_node(node: &proto::Node, opset: i64) -> Vec<String> {
    let Some(operator) = operators::find(&node.domain, &node.operator) else { return vec![unknown(node)] };
    let own = node.attributes.iter().filter(|attribute| attribute.reference.is_empty());
    let attributes = Attributes { opset, list: own.map(|attribute| attribute.shallow(&attribute.name)).collect() };
    let present = |names: &[String]| names.iter().map(|name| usize::from(!name.is_empty())).collect::<Vec<_>>();
    let (inputs, outputs) = (present(&node.inputs), present(&node.outputs));
    let mut parser = Parser::new(operator.name, &attributes, &inputs, &outputs);
    (operator.parse)(&mut parser);
    parser.lacking()
}
