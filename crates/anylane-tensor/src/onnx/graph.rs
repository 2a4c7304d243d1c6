//! A model while it is being prepared: nodes in an order in which they can run, over numbered values.

use anylane_runtime::Session;

use super::operators::{ABSENT, Id, Node};
use crate::dtype::Number;
use crate::{DType, Tensor};

#[derive(Clone, Default)]
pub(super) struct Slot {
    pub constant: Option<Tensor>,
    /// The place of the node that computes it.
    pub producer: Option<usize>,
    /// How often it is an input of a node or an output of the graph.
    pub uses: usize,
    pub is_input: bool,
    pub is_output: bool,
    /// Its type if that is known, and the axes that it has at least.
    pub dtype: Option<DType>,
    pub least_rank: usize,
}

#[derive(Clone)]
pub(super) struct Graph {
    /// `None` where one has been removed.
    pub nodes: Vec<Option<Node>>,
    pub values: Vec<Slot>,
    pub inputs: Vec<Id>,
    pub outputs: Vec<Id>,
    /// The type and the shape that each output is declared with, where a size that varies is 0.
    pub declared: Vec<(DType, Vec<usize>)>,
    /// Holds the constants: the model's own session, if that is on the CPU.
    pub host: Session,
    /// The most bytes of an array that is computed while loading: a few times the largest that the model stores.
    pub cap: usize,
    /// The bytes that may still go to folded constants and packed weights.
    pub budget: usize,
}

fn is_dead(node: &Node, values: &[Slot]) -> bool {
    node.outputs.iter().all(|&id| id == ABSENT || values[id].uses == 0)
}

impl Graph {
    /// A new value, which is a constant or is yet to be defined.
    pub fn add(&mut self, constant: Option<Tensor>) -> Id {
        self.values.push(Slot { constant, ..Slot::default() });
        self.values.len() - 1
    }

    /// The node whose first output it is, if nothing else uses that.
    pub fn before(&self, id: Id) -> Option<&Node> {
        self.nodes[self.values[id].producer?].as_ref().filter(|node| self.values[id].uses == 1 && node.outputs[0] == id)
    }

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

    /// Whether sizes and constants alone decide a value, within so many nodes.
    pub fn is_from_shapes(&self, id: Id, depth: usize) -> bool {
        let node = self.values[id].producer.and_then(|place| self.nodes[place].as_ref()).filter(|_| depth > 0);
        let is_derived = |node: &Node| {
            node.is_pure() && node.inputs.len() <= 5 && node.inputs.iter().all(|&id| self.is_from_shapes(id, depth - 1))
        };
        id == ABSENT || self.constant(id).is_some() || node.is_some_and(|node| node.is("Shape") || is_derived(node))
    }

    /// Takes the size of `tensor` from the budget, if it is there.
    pub fn afford(&mut self, tensor: &Tensor) -> bool {
        let left = self.budget.checked_sub(tensor.len().saturating_mul(tensor.dtype().size()));
        left.inspect(|&left| self.budget = left).is_some()
    }

    /// Counts the uses, and eliminates dead nodes and constants.
    pub fn count_uses(&mut self) {
        self.values.iter_mut().for_each(|value| (value.uses, value.is_output) = (0, false));
        self.inputs.iter().for_each(|&id| self.values[id].is_input = true);
        for &id in &self.outputs {
            self.values[id].uses += 1;
            self.values[id].is_output = true;
        }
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
