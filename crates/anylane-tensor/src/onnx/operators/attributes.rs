//! The attributes of a node.

use anylane_core::{Error, ErrorExt, Result};

use crate::proto::Attribute;

#[derive(Clone, Default)]
pub(in crate::onnx) struct Attributes {
    /// The version of the standard by which they are read.
    pub opset: i64,
    pub list: Vec<Attribute>,
}

impl Attributes {
    fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.list.iter().find(|attribute| attribute.name == name)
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
