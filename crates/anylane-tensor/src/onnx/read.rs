//! From the messages of a file to a graph: names become numbers, and nodes are checked and put in order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use anylane_core::{ErrorExt, Result};
use anylane_runtime::internal::{Restrictions, restricted};
use anylane_runtime::{Device, Session};

use super::graph::{Graph, Value};
use super::operators::{ABSENT, Attributes, Id, Node};
use super::weights::{Folder, claims};
use super::{Port, operators};
use crate::Tensor;
use crate::files::damaged;
use crate::proto::{self, Attribute};

/// What a model may compute while it loads, beyond a few times the weights that it stores.
const ALLOWANCE: usize = 16 << 20;

struct Reader {
    graph: Graph,
    ids: HashMap<String, Id>,
    folder: Folder,
}

/// The graph has passed `needs::check`. Its inputs are followed by the weights that are `optional` ones.
pub(super) fn graph(stored: proto::Graph, optional: &[Port], opset: i64, folder: Folder) -> Result<Graph> {
    // These claims are checked against the files before anything is computed.
    let sizes = stored.tensors().map(|tensor| Ok(claims(tensor)?.2)).collect::<Result<Vec<_>>>()?;
    let allow = |bytes: usize| bytes.saturating_mul(4).saturating_add(ALLOWANCE);
    let restrictions =
        Restrictions { buffer_bytes: sizes.iter().copied().max().or(Some(0)).map(allow), ..Default::default() };
    let host = restricted(Session::builder().device(&Device::cpu()).threads(1), restrictions).open()?;
    let budget = allow(sizes.into_iter().fold(ALLOWANCE, usize::saturating_add));
    let graph = Graph { nodes: vec![], values: vec![Value::default()], inputs: vec![], outputs: vec![], host, budget };
    let mut reader = Reader { graph, ids: HashMap::from([(String::new(), ABSENT)]), folder };

    for tensor in &stored.initializers {
        let constant = reader.folder.read(&reader.graph.host, tensor)?;
        reader.define(&tensor.name, Some(constant))?;
    }
    reader.graph.inputs = stored.inputs.iter().map(|input| reader.define(&input.name, None)).collect::<Result<_>>()?;
    for port in optional {
        reader.graph.inputs.push(reader.find(port.name())?);
    }
    let mut nodes = Vec::new();
    for (number, node) in stored.nodes.iter().enumerate() {
        let name = if node.name.is_empty() { number.to_string() } else { format!("{:?}", node.name) };
        let label = format!("node {name} ({})", node.operator);
        let read = reader.node(node, &label, opset).map_err(|error| error.within(&label))?;
        nodes.extend(read.map(|read| (read, &node.inputs)));
    }
    for (node, names) in &mut nodes {
        let named = names.iter().map(|name| reader.find(name)).collect::<Result<Vec<_>>>();
        node.inputs.splice(0..0, named.map_err(|error| error.within(&node.label))?);
    }
    let output = |value: &proto::Value| {
        if value.name.is_empty() { Err(damaged("an output has no name")) } else { reader.find(&value.name) }
    };
    reader.graph.outputs = stored.outputs.iter().map(output).collect::<Result<_>>()?;
    in_order(reader.graph, nodes.into_iter().map(|(node, _)| node).collect())
}

/// Each name has one type in all of our operators.
fn kind_of(attribute: &str) -> i32 {
    match attribute {
        "alpha" | "beta" | "epsilon" | "momentum" | "scale" | "softcap" | "value_float" => Attribute::FLOAT,
        "approximate" | "auto_pad" | "mode" | "round_mode" => Attribute::TEXT,
        "axes" | "dilations" | "kernel_shape" | "pads" | "perm" | "split" | "strides" | "value_ints" => Attribute::INTS,
        "value" => Attribute::TENSOR,
        "value_floats" => Attribute::FLOATS,
        _ => Attribute::INT,
    }
}

impl Reader {
    fn add(&mut self, constant: Option<Tensor>) -> Id {
        self.graph.values.push(Value { constant, ..Value::default() });
        self.graph.values.len() - 1
    }

    fn define(&mut self, name: &str, constant: Option<Tensor>) -> Result<Id> {
        let id = self.add(constant);
        match self.ids.insert(name.to_owned(), id) {
            None => Ok(id),
            Some(ABSENT) => Err(damaged("a value has no name")),
            Some(_) => Err(damaged(format_args!("the value {name:?} is defined twice"))),
        }
    }

    fn find(&self, name: &str) -> Result<Id> {
        self.ids.get(name).copied().ok_or_else(|| damaged(format_args!("nothing defines the value {name:?}")))
    }

    fn constant(&mut self, attribute: &Attribute) -> Result<Tensor> {
        let host = &self.graph.host;
        match attribute.kind {
            Attribute::FLOAT => Tensor::from_slice(host, &[attribute.single_float()], &[]),
            Attribute::INT => Tensor::from_slice(host, &[attribute.single_int()], &[]),
            Attribute::FLOATS => Tensor::from_slice(host, &attribute.floats, &[attribute.floats.len()]),
            Attribute::INTS => Tensor::from_slice(host, &attribute.ints, &[attribute.ints.len()]),
            _ => self.folder.read(host, attribute.tensor.as_ref().ok_or_else(|| damaged("its value is missing"))?),
        }
    }

    /// The node without its named inputs, or `None` for a constant. A tensor in an attribute becomes its last input.
    fn node(&mut self, stored: &proto::Node, label: &str, opset: i64) -> Result<Option<Node>> {
        let operator = operators::find(&stored.operator).ok_or_else(|| damaged("its operator is unknown"))?;
        let (proto::Node { inputs, outputs, .. }, [least, most]) = (stored, operator.inputs);
        let has_inputs = (least..=most).contains(&inputs.len()) && !inputs[..least].iter().any(String::is_empty);
        let has_outputs = (1..=operator.outputs).contains(&outputs.len());
        ensure!(has_inputs && has_outputs, damaged, "it cannot have the inputs {inputs:?} and the outputs {outputs:?}");
        if let Some(attribute) = stored.attributes.iter().find(|attribute| attribute.kind != kind_of(&attribute.name)) {
            bail!(damaged, "the attribute {} has the wrong type", attribute.name);
        }
        if operator.name == "Constant" {
            let [attribute] = &stored.attributes[..] else { bail!(damaged, "it does not have just one value") };
            let constant = self.constant(attribute)?;
            return self.define(&stored.outputs[0], Some(constant)).map(|_| None);
        }
        let (tensors, list): (Vec<_>, _) =
            stored.attributes.iter().cloned().partition(|attribute| attribute.kind == Attribute::TENSOR);
        let inputs = tensors.iter().map(|tensor| self.constant(tensor).map(|constant| self.add(Some(constant))));
        let (inputs, attributes) = (inputs.collect::<Result<_>>()?, Attributes { opset, list });
        let outputs = outputs.iter().map(|name| if name.is_empty() { Ok(ABSENT) } else { self.define(name, None) });
        let outputs = outputs.collect::<Result<_>>()?;
        Ok(Some(Node { operator, label: label.into(), attributes, inputs, outputs, fused: None }))
    }
}

/// Kahn's topological sort, which keeps the order of the file as far as that is one in which the nodes can run.
fn in_order(mut graph: Graph, nodes: Vec<Node>) -> Result<Graph> {
    let (mut readers, mut is_computed) = (vec![Vec::new(); graph.values.len()], vec![false; graph.values.len()]);
    nodes.iter().flat_map(|node| &node.outputs).for_each(|&id| is_computed[id] = id != ABSENT);
    let awaited = |(number, node): (usize, &Node)| {
        node.inputs.iter().filter(|&&id| is_computed[id]).map(|&id| readers[id].push(number)).count()
    };
    let mut waiting: Vec<usize> = nodes.iter().enumerate().map(awaited).collect();
    let mut ready: BinaryHeap<_> = (0..nodes.len()).filter(|&number| waiting[number] == 0).map(Reverse).collect();
    let mut nodes: Vec<_> = nodes.into_iter().map(Some).collect();
    while let Some(node) = ready.pop().and_then(|Reverse(number)| nodes[number].take()) {
        for &id in node.outputs.iter().filter(|&&id| id != ABSENT) {
            graph.values[id].producer = Some(graph.nodes.len());
            for &reader in &readers[id] {
                waiting[reader] -= 1;
                ready.extend((waiting[reader] == 0).then_some(Reverse(reader)));
            }
        }
        graph.nodes.push(Some(node));
    }
    match nodes.into_iter().flatten().next() {
        Some(node) => Err(damaged(format_args!("the graph has a cycle, which {} waits for", node.label))),
        None => Ok(graph),
    }
}
