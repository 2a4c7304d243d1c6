//! A model while it is being prepared: nodes in an order in which they can run, over numbered values.

use std::sync::Arc;

use anylane_core::{Error, Result};
use anylane_runtime::Session;

use super::operators::{Call, Operator};
use super::proto::Attribute;
use crate::Tensor;
use crate::dtype::Number;

pub(super) type Id = usize;
/// Stands for an optional input or output that is left out.
pub(super) const ABSENT: Id = 0;

/// What several nodes were fused into.
pub(super) type Fused = Arc<dyn Fn(&Call<'_>) -> Result<Tensor> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Node {
    pub operator: &'static Operator,
    /// How errors name it.
    pub label: String,
    pub opset: i64,
    pub attributes: Vec<Attribute>,
    pub inputs: Vec<Id>,
    /// There is at least one.
    pub outputs: Vec<Id>,
    pub fused: Option<Fused>,
}

impl Node {
    pub fn is(&self, operator: &str) -> bool {
        self.operator.name == operator
    }

    pub fn input(&self, index: usize) -> Id {
        self.inputs.get(index).copied().unwrap_or(ABSENT)
    }

    fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.attribute(name).map(Attribute::single_int)
    }

    pub fn required(&self, name: &str) -> Result<i64> {
        self.int(name).ok_or_else(|| Error::argument("run", format_args!("the attribute {name} is missing")))
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.int(name).map_or(default, |int| int != 0)
    }

    pub fn axis(&self, default: isize) -> isize {
        self.int("axis").map_or(default, |axis| axis as isize)
    }

    pub fn float(&self, name: &str) -> Option<f64> {
        self.attribute(name).map(|attribute| attribute.single_float().into())
    }

    pub fn ints(&self, name: &str) -> Option<&[i64]> {
        self.attribute(name).map(|attribute| &attribute.ints[..])
    }

    /// The attribute, which is one of `choices`; without it, the first.
    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Result<&'static str> {
        let Some(Attribute { text, .. }) = self.attribute(name) else { return Ok(choices[0]) };
        let unknown = || {
            Error::argument("run", format_args!("{name} is \"{}\", and not one of {choices:?}", text.escape_ascii()))
        };
        choices.iter().copied().find(|choice| choice.as_bytes() == text).ok_or_else(unknown)
    }
}

#[derive(Clone, Default)]
pub(super) struct Value {
    pub constant: Option<Tensor>,
    /// The place of the node that computes it.
    pub producer: Option<usize>,
    /// How often it is an input of a node or an output of the graph.
    pub uses: usize,
}

#[derive(Clone)]
pub(super) struct Graph {
    /// `None` where one has been removed.
    pub nodes: Vec<Option<Node>>,
    pub values: Vec<Value>,
    pub inputs: Vec<Id>,
    pub outputs: Vec<Id>,
    /// Holds the constants. Its buffers are limited to a few times the largest that the model stores.
    pub host: Session,
    /// The bytes that may still go to folded constants and packed weights.
    pub budget: usize,
}

impl Graph {
    pub fn constant(&self, id: Id) -> Option<&Tensor> {
        self.values[id].constant.as_ref()
    }

    /// The value of a constant with no axes.
    pub fn scalar(&self, id: Id) -> Option<Number> {
        self.constant(id).filter(|constant| constant.rank() == 0)?.numbers(Ok).ok()?.pop()
    }

    /// The node whose first output it is, if that has this operator.
    pub fn made_by(&self, id: Id, operator: &str) -> Option<&Node> {
        self.nodes[self.values[id].producer?].as_ref().filter(|node| node.is(operator) && node.outputs[0] == id)
    }

    /// As [`Self::made_by`], for a value that is used just once.
    pub fn only_for_this(&self, id: Id, operator: &str) -> Option<&Node> {
        self.made_by(id, operator).filter(|_| self.values[id].uses == 1)
    }

    /// Takes the size of `tensor` from the budget, if it is there.
    pub fn afford(&mut self, tensor: &Tensor) -> bool {
        let left = self.budget.checked_sub(tensor.len().saturating_mul(tensor.dtype().size()));
        left.inspect(|&left| self.budget = left).is_some()
    }

    /// Counts the uses, and removes what no output needs.
    pub fn count_uses(&mut self) {
        self.values.iter_mut().for_each(|value| value.uses = 0);
        self.outputs.iter().for_each(|&id| self.values[id].uses += 1);
        for slot in self.nodes.iter_mut().rev() {
            slot.take_if(|node| node.outputs.iter().all(|&id| id == ABSENT || self.values[id].uses == 0));
            slot.iter().flat_map(|node| &node.inputs).for_each(|&id| self.values[id].uses += 1);
        }
        self.values.iter_mut().filter(|value| value.uses == 0).for_each(|value| value.constant = None);
    }

    /// Puts `node`, with the same outputs, in a place, and removes what only the old one needed.
    pub fn replace(&mut self, place: usize, node: Node) {
        node.inputs.iter().for_each(|&id| self.values[id].uses += 1);
        let mut released = self.nodes[place].replace(node).map_or(Vec::new(), |old| old.inputs);
        while let Some(id) = released.pop() {
            self.values[id].uses -= 1;
            if self.values[id].uses == 0 {
                self.values[id].constant = None;
                let is_idle =
                    |node: &mut Node| node.outputs.iter().all(|&id| id == ABSENT || self.values[id].uses == 0);
                let idle = self.values[id].producer.and_then(|place| self.nodes[place].take_if(is_idle));
                released.extend(idle.into_iter().flat_map(|node| node.inputs));
            }
        }
    }
}
