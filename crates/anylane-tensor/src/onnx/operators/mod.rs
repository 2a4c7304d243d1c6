//! The operators: what each takes, and how it is computed from tensor operations.

mod attention;
mod call;
mod control;
mod detection;
mod expansion;
mod indexing;
pub(super) mod layers;
mod losses;
mod microsoft;
mod node;
mod packing;
mod parser;
pub(super) mod pointwise;
mod qlinear;
pub(super) mod quantize;
mod random;
mod recurrent;
mod reductions;
mod resampling;
mod searching;
mod sequences;
pub(super) mod shapes;
mod signals;
mod stateful;
mod transformers;
pub(super) mod windows;

use std::collections::HashMap;
use std::sync::LazyLock;

use anylane_core::{Error, ErrorExt, Result};

pub(super) use self::call::{ABSENT, Call, Id, PointwiseCall, Results};
pub(super) use self::control::Flow;
pub(super) use self::expansion::Expansion;
pub(super) use self::node::{Body, Inner, Node, one, pointwise};
use self::node::{flow, function, several};
pub(super) use self::parser::{Attributes, Parser};

/// The latest opset.
pub(super) const LATEST: i64 = 29;

/// One definition serves all the opsets, with the inputs and attributes of any of them.
pub(super) struct Operator {
    /// One outside the standard has its domain and a dot before it.
    pub name: &'static str,
    /// The least and the most.
    inputs: [usize; 2],
    outputs: usize,
    /// A bit for each input that is only read on the host, or only for its shape or type. The last is for all the rest.
    parameters: u32,
    /// Whether it takes more than a few steps for each element. Such a one always runs on the device.
    pub is_heavy: bool,
    pub is_random: bool,
    pub parse: fn(&mut Parser<'_>) -> Body,
}

const ANY: usize = usize::MAX;

impl Operator {
    const fn new(name: &'static str, inputs: [usize; 2], parse: fn(&mut Parser<'_>) -> Body) -> Self {
        Self { name, inputs, outputs: 1, parameters: 0, is_heavy: false, is_random: false, parse }
    }

    /// What stands for several nodes that have been fused. It is never parsed.
    pub const fn fused(name: &'static str) -> Self {
        Self::new(name, [0, ANY], |_| one(|_| Err(Error::internal("run", "a fused node has no body"))))
    }

    const fn outputs(self, outputs: usize) -> Self {
        Self { outputs, ..self }
    }

    /// Makes parameters of the inputs from `first` on, so that they may stay on the host.
    pub const fn host_from(self, first: usize) -> Self {
        Self { parameters: self.parameters | u32::MAX << first, ..self }
    }

    /// Likewise, for one input.
    const fn host(self, input: usize) -> Self {
        Self { parameters: self.parameters | 1 << input, ..self }
    }

    pub const fn heavy(self) -> Self {
        Self { is_heavy: true, ..self }
    }

    const fn random(self) -> Self {
        Self { is_random: true, ..self }
    }

    pub fn is_parameter(&self, input: usize) -> bool {
        self.parameters >> input.min(31) & 1 == 1
    }

    /// Whether a node of it may have these inputs and outputs.
    pub fn admits(&self, inputs: &[Id], outputs: &[Id]) -> bool {
        let [least, most] = self.inputs;
        (least..=most).contains(&inputs.len())
            && !inputs[..least].contains(&ABSENT)
            && (1..=self.outputs).contains(&outputs.len())
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        find("", name).ok_or_else(|| Error::internal("load", format_args!("there is no operator {name}")))
    }
}

pub(super) fn all() -> impl Iterator<Item = &'static Operator> {
    let tables = [
        attention::OPERATORS,
        control::OPERATORS,
        detection::OPERATORS,
        indexing::OPERATORS,
        layers::OPERATORS,
        losses::OPERATORS,
        microsoft::OPERATORS,
        packing::OPERATORS,
        pointwise::OPERATORS,
        qlinear::OPERATORS,
        quantize::OPERATORS,
        random::OPERATORS,
        recurrent::OPERATORS,
        reductions::OPERATORS,
        resampling::OPERATORS,
        searching::OPERATORS,
        sequences::OPERATORS,
        shapes::OPERATORS,
        signals::OPERATORS,
        stateful::OPERATORS,
        transformers::OPERATORS,
        windows::OPERATORS,
    ];
    tables.into_iter().flatten()
}

pub(super) fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

pub(super) fn find(domain: &str, name: &str) -> Option<&'static Operator> {
    static BY_NAME: LazyLock<HashMap<&str, &Operator>> =
        LazyLock::new(|| all().map(|operator| (operator.name, operator)).collect());
    if is_standard(domain) { BY_NAME.get(name) } else { BY_NAME.get(format!("{domain}.{name}").as_str()) }.copied()
}
