//! The operators: what each takes, and how it is computed from tensor operations.

mod attention;
mod attributes;
mod call;
mod indexing;
pub(super) mod layers;
mod node;
pub(super) mod pointwise;
mod quantize;
mod reductions;
mod shapes;
mod windows;

use anylane_core::Result;

pub(super) use self::attributes::Attributes;
pub(super) use self::call::{ABSENT, Call, Id, PointwiseCall, Results};
pub(super) use self::node::{Fused, Node};
use crate::Tensor;
use crate::elementwise::Term;

type Pointwise = fn(&mut PointwiseCall<'_>) -> Result<Term>;
type OneOutput = fn(&Call<'_>) -> Result<Tensor>;

/// How an operator is computed.
pub(super) enum Eval {
    /// It can be a step of a formula.
    Pointwise(Pointwise),
    One(OneOutput),
    Several(fn(&Call<'_>) -> Result<Results>),
    /// Each node has its own.
    Fused,
}

/// One definition serves all the opsets, with the inputs and attributes of any of them.
pub(super) struct Operator {
    pub name: &'static str,
    /// The least and the most.
    pub inputs: [usize; 2],
    pub outputs: usize,
    /// Their names, with spaces between.
    pub attributes: &'static str,
    /// A bit for each input that is only read on the host, or only for its shape or type.
    parameters: u8,
    /// Whether it takes more than a few steps for each element. Such a one always runs on the device.
    pub is_heavy: bool,
    pub body: Eval,
}

const ANY: usize = usize::MAX;

impl Operator {
    const fn new(name: &'static str, inputs: [usize; 2], attributes: &'static str, outputs: usize, body: Eval) -> Self {
        Self { name, inputs, outputs, attributes, parameters: 0, is_heavy: false, body }
    }

    const fn one(name: &'static str, inputs: [usize; 2], attributes: &'static str, body: OneOutput) -> Self {
        Self::new(name, inputs, attributes, 1, Eval::One(body))
    }

    /// Makes parameters of the inputs from `first` on, so that they may stay on the host.
    const fn host_from(self, first: usize) -> Self {
        Self { parameters: u8::MAX << first, ..self }
    }

    const fn heavy(self) -> Self {
        Self { is_heavy: true, ..self }
    }

    pub fn is_parameter(&self, input: usize) -> bool {
        self.parameters >> input.min(7) & 1 == 1
    }
}

/// What stands for a fused chain of element-wise nodes, and for any other fused nodes.
pub(super) static CHAIN: Operator = Operator::new("a chain", [0, ANY], "", 1, Eval::Fused);
pub(super) static LAYER: Operator = Operator::new("a layer", [0, ANY], "", 1, Eval::Fused).heavy();

pub(super) fn all() -> impl Iterator<Item = &'static Operator> {
    let tables = [
        pointwise::OPERATORS,
        shapes::OPERATORS,
        indexing::OPERATORS,
        reductions::OPERATORS,
        layers::OPERATORS,
        windows::OPERATORS,
        quantize::OPERATORS,
        attention::OPERATORS,
    ];
    tables.into_iter().flatten()
}

pub(super) fn find(name: &str) -> Option<&'static Operator> {
    all().find(|operator| operator.name == name)
}
