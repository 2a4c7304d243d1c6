//! From the messages of a file to a graph: names become numbers, functions are expanded, and nodes are parsed and put
//! in order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use anylane_core::{ErrorExt, Result, memory};
use anylane_runtime::Session;
use anylane_runtime::internal::Threads;

use super::graph::{Graph, Slot};
use super::needs::{self, Functions};
use super::operators::{self, ABSENT, Attributes, Body, Expansion, Id, Inner, LATEST, Node, Operator};
use super::weights::{Folder, claims};
use super::{PART_BYTES, Port};
use crate::files::damaged;
use crate::proto::{self, Attribute};
use crate::{DType, Tensor};

/// What a model may compute while it loads, beyond a few times the weights that it stores.
const ALLOWANCE: usize = 16 << 20;
/// The most graphs and functions within each other.
const DEEPEST: usize = 32;
/// The most nodes, names and attributes that functions may expand to.
const MOST_EXPANDED: usize = super::skim::MOST_PARTS;

struct Reader<'a> {
    functions: Functions<'a>,
    folder: Folder,
    /// A graph with no values.
    blank: Graph,
    /// The tensors in functions, by the address of their message, so that all calls share them.
    shared: HashMap<usize, Tensor>,
    expanded: usize,
}

/// What the nodes of a graph or a function are read by.
#[derive(Clone, Copy)]
struct Context<'a, 'b> {
    opset: i64,
    depth: usize,
    /// In a function, its attributes.
    bound: Option<&'b HashMap<&'a str, &'a Attribute>>,
}

/// A graph that is being read.
struct Draft {
    graph: Graph,
    nodes: Vec<Node>,
}

/// The values of a graph or a function, by name.
struct Scope<'a> {
    ids: HashMap<&'a str, Id>,
    /// In a graph within a node: the names that it takes from outside, as its last inputs.
    captured: Option<Vec<&'a str>>,
}

impl<'a> Scope<'a> {
    fn new(is_inner: bool) -> Self {
        Self { ids: HashMap::from([("", ABSENT)]), captured: is_inner.then(Vec::new) }
    }

    fn define(&mut self, name: &'a str, id: Id) -> Result<Id> {
        match self.ids.insert(name, id) {
            None => Ok(id),
            Some(_) if name.is_empty() => Err(damaged("a value has no name")),
            Some(_) => Err(damaged(format_args!("the value {name:?} is defined twice"))),
        }
    }

    fn find(&mut self, name: &'a str, graph: &mut Graph) -> Result<Id> {
        if let Some(&id) = self.ids.get(name) {
            return Ok(id);
        }
        self.captured.as_mut().ok_or_else(|| damaged(format_args!("nothing defines the value {name:?}")))?.push(name);
        let id = graph.add(None);
        graph.inputs.push(id);
        self.define(name, id)
    }
}

/// The model has passed `needs::check`. Its inputs are followed by the weights that are `optional` ones.
pub(super) fn graph(
    model: &proto::Model,
    stored: &proto::Graph,
    optional: &[Port],
    host: Session,
    folder: Folder,
) -> Result<Graph> {
    // These claims are checked against the files before anything is computed.
    let sizes = model.tensors().map(|tensor| Ok(claims(tensor)?.2)).collect::<Result<Vec<_>>>()?;
    let allow = |bytes: usize| bytes.saturating_mul(8).saturating_add(ALLOWANCE);
    let (cap, budget) = (
        allow(sizes.iter().copied().max().unwrap_or(0)),
        allow(sizes.into_iter().fold(ALLOWANCE / 2, usize::saturating_add)),
    );
    let blank = Graph {
        nodes: vec![],
        values: vec![Slot::default()],
        inputs: vec![],
        outputs: vec![],
        declared: vec![],
        host,
        cap,
        budget,
    };
    let mut reader = Reader { functions: needs::functions(model), folder, blank, shared: HashMap::new(), expanded: 0 };
    let (context, mut scope) =
        (Context { opset: needs::opset(&model.opsets).unwrap_or(LATEST), depth: 0, bound: None }, Scope::new(false));
    let mut graph = reader.graph(stored, &mut scope, context)?;
    graph.inputs.extend(optional.iter().filter_map(|port| scope.ids.get(port.name())));
    Ok(graph)
}

impl<'a> Reader<'a> {
    fn graph(&mut self, stored: &'a proto::Graph, scope: &mut Scope<'a>, context: Context<'a, '_>) -> Result<Graph> {
        let mut draft = Draft { graph: self.blank.clone(), nodes: Vec::new() };
        for tensor in &stored.initializers {
            scope.define(&tensor.name, draft.graph.add(Some(self.tensor(tensor, context)?)))?;
        }
        let weights = draft.graph.values.len();
        for input in &stored.inputs {
            if !scope.ids.get(input.name.as_str()).is_some_and(|id| (1..weights).contains(id)) {
                let id = scope.define(&input.name, draft.graph.add(None))?;
                draft.graph.inputs.push(id);
            }
        }
        self.nodes(&stored.nodes, &mut draft, scope, context)?;
        for output in &stored.outputs {
            ensure!(!output.name.is_empty(), damaged, "an output has no name");
            let id = scope.find(&output.name, &mut draft.graph)?;
            draft.graph.outputs.push(id);
            let sizes = |port: &Port| port.shape().into_iter().flatten().map(|size| size.unwrap_or(0)).collect();
            draft
                .graph
                .declared
                .push(Port::new(output).map_or((DType::F32, Vec::new()), |port| (port.dtype(), sizes(&port))));
        }
        in_order(draft)
    }

    fn tensor(&mut self, stored: &proto::Tensor, context: Context<'_, '_>) -> Result<Tensor> {
        let address = std::ptr::from_ref(stored).addr();
        let tensor =
            self.shared.get(&address).cloned().map_or_else(|| self.folder.read(&self.blank.host, stored), Ok)?;
        self.shared.extend(context.bound.map(|_| (address, tensor.clone())));
        Ok(tensor)
    }

    fn constant(&mut self, attribute: &Attribute, context: Context<'_, '_>) -> Result<Tensor> {
        let host = &self.blank.host;
        match attribute.kind {
            Attribute::FLOAT => Tensor::from_slice(host, &[attribute.single_float()], &[]),
            Attribute::INT => Tensor::from_slice(host, &[attribute.single_int()], &[]),
            Attribute::FLOATS => Tensor::from_slice(host, &attribute.floats, &[attribute.floats.len()]),
            Attribute::INTS => Tensor::from_slice(host, &attribute.ints, &[attribute.ints.len()]),
            _ => self.tensor(attribute.tensor.as_ref().ok_or_else(|| damaged("its value is missing"))?, context),
        }
    }

    fn nodes(
        &mut self,
        stored: &'a [proto::Node],
        draft: &mut Draft,
        scope: &mut Scope<'a>,
        context: Context<'a, '_>,
    ) -> Result<()> {
        ensure!(context.depth <= DEEPEST, damaged, "its graphs and functions lie over {DEEPEST} deep");
        let label = |number: usize| match &stored[number] {
            node if node.name.is_empty() => format!("node {number} ({})", node.operator),
            node => format!("node {:?} ({})", node.name, node.operator),
        };
        for (number, node) in stored.iter().enumerate() {
            for name in node.outputs.iter().filter(|name| !name.is_empty()) {
                scope.define(name, draft.graph.add(None)).map_err(|error| error.within(label(number)))?;
            }
        }
        Threads::ONE.together(|| {
            stored.iter().enumerate().try_for_each(|(number, node)| {
                let label = label(number);
                self.node(node, &label, draft, scope, context).map_err(|error| error.within(&label))
            })
        })
    }

    fn node(
        &mut self,
        stored: &'a proto::Node,
        label: &str,
        draft: &mut Draft,
        scope: &mut Scope<'a>,
        context: Context<'a, '_>,
    ) -> Result<()> {
        let mut find = |names: &'a [String]| {
            names.iter().map(|name| scope.find(name, &mut draft.graph)).collect::<Result<Vec<_>>>()
        };
        let (mut inputs, outputs) = (find(&stored.inputs)?, find(&stored.outputs)?);
        let resolved = |attribute: &'a Attribute| match attribute.reference.as_str() {
            "" => Some((attribute.name.as_str(), attribute)),
            reference => Some((attribute.name.as_str(), *context.bound?.get(reference)?)),
        };
        let attributes: Vec<_> = stored.attributes.iter().filter_map(resolved).collect();
        if context.bound.is_some() {
            let listed = attributes.iter().map(|(_, value)| {
                1 + (value.ints.len() + value.floats.len() + value.texts.len() + value.text.len()) / 32
            });
            self.count(1 + inputs.len() + outputs.len() + listed.sum::<usize>() + label.len() / 256)?;
        }
        if let Some(function) = needs::called(&self.functions, stored) {
            let bound =
                function.defaults.iter().map(|default| (default.name.as_str(), default)).chain(attributes).collect();
            let opset = needs::opset(&function.opsets).unwrap_or(context.opset);
            return self.call(
                function,
                [&inputs, &outputs],
                label,
                draft,
                Context { opset, depth: context.depth + 1, bound: Some(&bound) },
            );
        }
        let operator = operators::find(&stored.domain, &stored.operator)
            .ok_or_else(|| needs::refusal(vec![needs::unknown(stored)], true))?;
        if !operator.admits(&inputs, &outputs) {
            bail!(damaged, "it cannot have the inputs {:?} and the outputs {:?}", stored.inputs, stored.outputs);
        }
        if operator.name == "Constant" {
            let ([(_, value)], id @ 1..) = (&attributes[..], outputs[0]) else {
                bail!(damaged, "it does not have just one value")
            };
            draft.graph.values[id].constant = Some(self.constant(value, context)?);
            return Ok(());
        }
        let mut inner = Vec::new();
        for (_, attribute) in attributes.iter().filter(|(_, attribute)| attribute.kind == Attribute::TENSOR) {
            inputs.push(draft.graph.add(Some(self.constant(attribute, context)?)));
        }
        let list = attributes.iter().map(|(name, attribute)| attribute.shallow(name)).collect();
        let mut node = Node::parse(operator, label.into(), Attributes { opset: context.opset, list }, inputs, outputs)?;
        for (_, attribute) in attributes.iter().filter(|(_, attribute)| attribute.kind == Attribute::GRAPH) {
            let (stored, mut own) =
                (attribute.graph.as_deref().ok_or_else(|| damaged("its graph is missing"))?, Scope::new(true));
            let (graph, first) =
                (self.graph(stored, &mut own, Context { depth: context.depth + 1, ..context })?, node.inputs.len());
            for name in own.captured.into_iter().flatten() {
                node.inputs.push(scope.find(name, &mut draft.graph)?);
            }
            inner.push(Inner { graph, captured: first..node.inputs.len() });
        }
        draft.add(Node { inner, ..node })
    }

    /// Counts what a function expands to.
    fn count(&mut self, parts: usize) -> Result<()> {
        const BETWEEN_CHECKS: usize = 1 << 14;
        if (self.expanded + parts) / BETWEEN_CHECKS > self.expanded / BETWEEN_CHECKS {
            memory::require((BETWEEN_CHECKS + parts + self.expanded / 2) * PART_BYTES)?;
        }
        self.expanded += parts;
        ensure!(
            self.expanded <= MOST_EXPANDED,
            damaged,
            "its functions expand to over {MOST_EXPANDED} nodes, names and attributes"
        );
        Ok(())
    }

    fn call(
        &mut self,
        function: &'a proto::Function,
        [inputs, outputs]: [&[Id]; 2],
        label: &str,
        draft: &mut Draft,
        context: Context<'a, '_>,
    ) -> Result<()> {
        let fits = inputs.len() <= function.inputs.len() && outputs.len() <= function.outputs.len();
        ensure!(fits, damaged, "it has more inputs or outputs than its function");
        self.count(function.inputs.len() + function.defaults.len())?;
        let mut scope = Scope::new(false);
        for (index, name) in function.inputs.iter().enumerate() {
            scope.define(name, inputs.get(index).copied().unwrap_or(ABSENT))?;
        }
        self.nodes(&function.nodes, draft, &mut scope, context)?;
        let results =
            function.outputs.iter().map(|name| scope.find(name, &mut draft.graph)).collect::<Result<Vec<_>>>()?;
        draft.bind(&results, outputs, label)
    }
}

impl Draft {
    /// Adds `node`, or the nodes that it is a function of.
    fn add(&mut self, node: Node) -> Result<()> {
        let Body::Function(expand) = &node.body else {
            self.nodes.push(node);
            return Ok(());
        };
        let mut expansion = Expansion::new(&mut self.graph, &node);
        let (results, nodes) = (expand(&mut expansion), expansion.finish()?);
        nodes.into_iter().try_for_each(|node| self.add(node))?;
        self.bind(&results, &node.outputs, &node.label)
    }

    /// Makes `outputs` other names of `results`.
    fn bind(&mut self, results: &[Id], outputs: &[Id], label: &str) -> Result<()> {
        for (index, &output) in outputs.iter().enumerate().filter(|(_, id)| **id != ABSENT) {
            let result = results
                .get(index)
                .filter(|&&id| id != ABSENT)
                .ok_or_else(|| damaged(format_args!("it has no output {index}")))?;
            self.nodes.push(Node::parse(
                Operator::named("Identity")?,
                label.into(),
                Attributes::default(),
                vec![*result],
                vec![output],
            )?);
        }
        Ok(())
    }
}

/// Kahn's topological sort, which keeps the order of the file as far as that is one in which the nodes can run.
fn in_order(Draft { mut graph, nodes }: Draft) -> Result<Graph> {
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
