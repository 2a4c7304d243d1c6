//! Reading a node's attributes, once, into what its operator needs. What is not read is something that Anylane lacks.

use std::fmt::Display;

use super::{ABSENT, Id};
use crate::DType;
use crate::layout::Shape;
use crate::proto::Attribute;
use crate::proto::types::lookup;

#[derive(Clone, Default)]
pub(in crate::onnx) struct Attributes {
    /// The version of the standard by which they are read.
    pub opset: i64,
    pub list: Vec<Attribute>,
}

/// A getter that meets a fault notes it, and gives some value all the same.
pub(in crate::onnx) struct Parser<'a> {
    operator: &'a str,
    list: &'a [Attribute],
    pub opset: i64,
    pub inputs: &'a [Id],
    pub outputs: &'a [Id],
    is_read: Vec<bool>,
    lacking: Vec<String>,
    /// The first thing that breaks the standard.
    pub fault: Option<String>,
}

impl<'a> Parser<'a> {
    pub fn new(
        operator: &'a str,
        Attributes { opset, list }: &'a Attributes,
        inputs: &'a [Id],
        outputs: &'a [Id],
    ) -> Self {
        Self {
            operator,
            list,
            opset: *opset,
            inputs,
            outputs,
            is_read: vec![false; list.len()],
            lacking: Vec::new(),
            fault: None,
        }
    }

    /// In words, all that the node needs and Anylane lacks.
    pub fn lacking(mut self) -> Vec<String> {
        let unread = self.list.iter().zip(&self.is_read).filter(|(_, is_read)| !**is_read);
        self.lacking.extend(
            unread
                .map(|(attribute, _)| format!("the attribute {} of {}", attribute.name.escape_debug(), self.operator)),
        );
        self.lacking
    }

    pub fn lack(&mut self, what: impl Display) {
        self.lacking.push(format!("{what} of {}", self.operator));
    }

    pub fn require(&mut self, holds: bool, fault: impl Display) {
        self.fault = self.fault.take().or_else(|| (!holds).then(|| fault.to_string()));
    }

    pub fn has_input(&self, index: usize) -> bool {
        self.inputs.get(index).is_some_and(|&id| id != ABSENT)
    }

    pub fn wants(&self, output: usize) -> bool {
        self.outputs.get(output).is_some_and(|&id| id != ABSENT)
    }

    /// Accepts attributes that change nothing here.
    pub fn ignore(&mut self, names: &[&str]) {
        self.list
            .iter()
            .zip(&mut self.is_read)
            .for_each(|(attribute, is_read)| *is_read |= names.contains(&attribute.name.as_str()));
    }

    /// Those of these attributes that it has, for another node.
    pub fn forward(&mut self, names: &[&str]) -> Vec<Attribute> {
        self.ignore(names);
        self.list.iter().filter(|attribute| names.contains(&attribute.name.as_str())).cloned().collect()
    }

    fn get(&mut self, name: &str, kind: i32) -> Option<&'a Attribute> {
        self.ignore(&[name]);
        let attribute = self.list.iter().find(|attribute| attribute.name == name)?;
        self.require(attribute.kind == kind, format_args!("the attribute {name} has the wrong type"));
        Some(attribute)
    }

    pub fn int(&mut self, name: &str) -> Option<i64> {
        self.get(name, Attribute::INT).map(Attribute::single_int)
    }

    pub fn required<T: Default>(&mut self, name: &str, get: impl FnOnce(&mut Self, &str) -> Option<T>) -> T {
        let value = get(self, name);
        self.require(value.is_some(), format_args!("the attribute {name} is missing"));
        value.unwrap_or_default()
    }

    /// An integer that is at least 1. Without a default, it is required.
    pub fn count(&mut self, name: &str, default: Option<usize>) -> usize {
        let count = self.required(name, |node, name| node.int(name).or(default.map(|default| default as i64)));
        self.require((1..1 << 40).contains(&count), format_args!("the attribute {name} is {count}"));
        count.clamp(1, 1 << 40) as usize
    }

    pub fn flag(&mut self, name: &str, default: bool) -> bool {
        self.int(name).map_or(default, |int| int != 0)
    }

    /// Accepts an attribute only with this value, which is its default.
    pub fn only(&mut self, name: &str, default: i64) {
        if let Some(other) = self.int(name).filter(|&int| int != default) {
            self.lack(format_args!("{name} = {other}"));
        }
    }

    pub fn axis(&mut self, default: isize) -> isize {
        self.int("axis").map_or(default, |axis| axis as isize)
    }

    pub fn optional_float(&mut self, name: &str) -> Option<f64> {
        self.get(name, Attribute::FLOAT).map(|attribute| attribute.single_float().into())
    }

    pub fn float(&mut self, name: &str, default: f32) -> f64 {
        self.optional_float(name).unwrap_or(default.into())
    }

    pub fn floats(&mut self, name: &str) -> Option<Vec<f64>> {
        self.get(name, Attribute::FLOATS).map(|attribute| attribute.floats.iter().map(|&float| float.into()).collect())
    }

    pub fn ints(&mut self, name: &str) -> Option<Vec<i64>> {
        self.get(name, Attribute::INTS).map(|attribute| attribute.ints.clone())
    }

    /// Integers, none of which is negative.
    pub fn sizes(&mut self, name: &str) -> Option<Shape> {
        let ints = self.ints(name)?;
        self.require(ints.iter().all(|&int| int >= 0), format_args!("the attribute {name} has a negative size"));
        Some(ints.iter().map(|&int| int.max(0) as usize).collect())
    }

    pub fn text(&mut self, name: &str) -> Option<String> {
        self.get(name, Attribute::TEXT).map(|attribute| String::from_utf8_lossy(&attribute.text).into_owned())
    }

    pub fn texts(&mut self, name: &str) -> Option<Vec<String>> {
        self.get(name, Attribute::TEXTS)
            .map(|attribute| attribute.texts.iter().map(|text| String::from_utf8_lossy(text).into_owned()).collect())
    }

    /// What the attribute names among `choices`; without it, the first.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> T {
        let Some(text) = self.text(name) else { return choices[0].1 };
        let found = choices.iter().find(|choice| choice.0 == text);
        if found.is_none() {
            self.lack(format_args!("the {name} {text:?}"));
        }
        found.unwrap_or(&choices[0]).1
    }

    /// The type that the attribute names, unless that is none.
    pub fn dtype(&mut self, name: &str) -> Option<DType> {
        lookup(self.int(name).filter(|&code| code != 0)?).map_err(|lacking| self.lacking.push(lacking)).ok()
    }

    /// The place of a graph among the node's.
    pub fn graph(&mut self, name: &str) -> usize {
        self.required(name, |node, name| {
            node.get(name, Attribute::GRAPH)?;
            node.list
                .iter()
                .filter(|attribute| attribute.kind == Attribute::GRAPH)
                .position(|attribute| attribute.name == name)
        })
    }
}
