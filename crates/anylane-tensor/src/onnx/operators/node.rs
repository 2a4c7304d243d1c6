//! An operator with its attributes, and the numbers of the values that it reads and writes.

use std::sync::Arc;

use anylane_core::{Error, ErrorExt, Result};

use super::{Call, Operator};
use crate::Tensor;
use crate::proto::Attribute;

pub(in crate::onnx) type Id = usize;
/// Stands for an optional input or output that is left out.
pub(in crate::onnx) const ABSENT: Id = 0;

/// What several nodes were fused into.
pub(in crate::onnx) type Fused = Arc<dyn Fn(&Call<'_>) -> Result<Tensor> + Send + Sync>;

#[derive(Clone)]
pub(in crate::onnx) struct Node {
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
