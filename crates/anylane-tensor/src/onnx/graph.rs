//! A model while it is being prepared: nodes in an order in which they can run, over numbered values.

use anylane_runtime::Session;

use super::operators::{ABSENT, Id, Node};
use crate::Tensor;
use crate::dtype::Number;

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

fn is_dead(node: &Node, values: &[Value]) -> bool {
    node.outputs.iter().all(|&id| id == ABSENT || values[id].uses == 0)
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
    pub fn producer(&self, id: Id, operator: &str) -> Option<&Node> {
        self.nodes[self.values[id].producer?].as_ref().filter(|node| node.is(operator) && node.outputs[0] == id)
    }

    /// As [`Self::producer`], for a value that is used just once.
    pub fn fusable(&self, id: Id, operator: &str) -> Option<&Node> {
        self.producer(id, operator).filter(|_| self.values[id].uses == 1)
    }

    /// Takes the size of `tensor` from the budget, if it is there.
    pub fn afford(&mut self, tensor: &Tensor) -> bool {
        let left = self.budget.checked_sub(tensor.len().saturating_mul(tensor.dtype().size()));
        left.inspect(|&left| self.budget = left).is_some()
    }

    /// Counts the uses, and eliminates dead nodes and constants.
    pub fn count_uses(&mut self) {
        self.values.iter_mut().for_each(|value| value.uses = 0);
        self.outputs.iter().for_each(|&id| self.values[id].uses += 1);
        for slot in self.nodes.iter_mut().rev() {
            slot.take_if(|node| is_dead(node, &self.values));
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
                let producer = self.values[id].producer;
                let dead = producer.and_then(|place| self.nodes[place].take_if(|node| is_dead(node, &self.values)));
                released.extend(dead.into_iter().flat_map(|node| node.inputs));
            }
        }
    }
}
