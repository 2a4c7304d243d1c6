//! Writing an operator as a function of others, in the latest opset.

use anylane_core::{Error, Result};

use super::{ABSENT, Attributes, Id, LATEST, Node, Operator};
use crate::onnx::graph::Graph;
use crate::proto::Attribute;
use crate::proto::types::code;
use crate::{DType, Tensor, TensorElement};

/// The nodes so far. A call that fails notes its error, and gives some value all the same.
pub(in crate::onnx) struct Expansion<'a> {
    graph: &'a mut Graph,
    of: &'a Node,
    nodes: Vec<Node>,
    error: Option<Error>,
}

impl<'a> Expansion<'a> {
    pub fn new(graph: &'a mut Graph, of: &'a Node) -> Self {
        Self { graph, of, nodes: Vec::new(), error: None }
    }

    pub fn finish(self) -> Result<Vec<Node>> {
        self.error.map_or(Ok(self.nodes), Err)
    }

    fn checked<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.error.get_or_insert(error)).ok()
    }

    /// The first inputs of the node that is expanded.
    pub fn inputs<const N: usize>(&self) -> [Id; N] {
        std::array::from_fn(|index| self.of.input(index))
    }

    pub fn all_inputs(&self) -> &'a [Id] {
        &self.of.inputs
    }

    pub fn constant<T: TensorElement>(&mut self, values: &[T], shape: &[usize]) -> Id {
        let tensor = self.checked(Tensor::from_slice(&self.graph.host, values, shape));
        self.graph.add(tensor)
    }

    /// Adds a node with so many outputs.
    pub fn nodes(&mut self, operator: &str, inputs: &[Id], attributes: &[Attribute], outputs: usize) -> Vec<Id> {
        let outputs: Vec<Id> = (0..outputs).map(|_| self.graph.add(None)).collect();
        let attributes = Attributes { opset: LATEST, list: attributes.to_vec() };
        let node = Operator::named(operator).and_then(|operator| {
            ensure!(operator.admits(inputs, &outputs), crate::files::damaged, "an input that it needs is missing");
            Node::parse(operator, self.of.label.clone(), attributes, inputs.to_vec(), outputs.clone())
        });
        let node = self.checked(node);
        self.nodes.extend(node);
        outputs
    }

    pub fn node(&mut self, operator: &str, inputs: &[Id], attributes: &[Attribute]) -> Id {
        self.nodes(operator, inputs, attributes, 1)[0]
    }

    pub fn cast(&mut self, value: Id, dtype: DType) -> Id {
        self.node("Cast", &[value], &[Attribute::int("to", code(dtype).into())])
    }

    /// `value`, plus `addend` if that is there.
    pub fn plus(&mut self, value: Id, addend: Id) -> Id {
        if addend == ABSENT { value } else { self.node("Add", &[value, addend], &[]) }
    }

    /// `value` times a number, in its own type.
    pub fn times(&mut self, value: Id, factor: f64) -> Id {
        if factor == 1.0 {
            return value;
        }
        let factor = self.constant(&[factor as f32], &[]);
        let factor = self.node("CastLike", &[factor, value], &[]);
        self.node("Mul", &[value, factor], &[])
    }
}
