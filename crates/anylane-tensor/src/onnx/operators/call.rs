//! A node with its inputs, as an operator sees it.

use std::fmt::Display;
use std::ops::Deref;

use anylane_core::memory::vec_with_capacity;
use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::Session;
use anylane_runtime::internal::context;
use smallvec::{SmallVec, smallvec};

use super::{ABSENT, Body, Node};
use crate::Tensor;
use crate::dtype::Number;
use crate::elementwise::{Formula, Term};
use crate::layout::Shape;

/// The most numbers in a list of sizes or axes.
const LONGEST_LIST: usize = 1 << 16;

/// The outputs in order, up to the last that is wanted.
pub(in crate::onnx) type Results = SmallVec<[Tensor; 1]>;

pub(in crate::onnx) struct Call<'a> {
    pub node: &'a Node,
    pub inputs: &'a [Option<Tensor>],
    /// Where the inputs are, apart from the parameters.
    pub session: &'a Session,
    pub host: &'a Session,
}

/// A node within a formula.
pub(in crate::onnx) struct Point<'a> {
    pub formula: &'a mut Formula,
    pub node: &'a Node,
    pub terms: &'a [Option<Term>],
}

impl Deref for Call<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.node
    }
}

pub(super) fn invalid(cause: impl Display) -> Error {
    Error::argument("run", cause)
}

pub(super) fn sizes(numbers: &[i64]) -> Result<Shape> {
    numbers
        .iter()
        .map(|&size| size.try_into().map_err(|_| invalid(format_args!("{numbers:?} has a negative size"))))
        .collect()
}

pub(super) fn axes(numbers: &[i64]) -> Vec<isize> {
    numbers.iter().map(|&axis| axis as isize).collect()
}

impl Call<'_> {
    pub fn run(&self) -> Result<Results> {
        match self.operator.body {
            Body::Pointwise(body) => {
                let mut formula = Formula::with_shape(self.session, &[]);
                let terms =
                    self.inputs.iter().map(|input| input.as_ref().map(|input| formula.input(input)).transpose());
                let terms = terms.collect::<Result<Vec<_>>>()?;
                let result = body(&mut Point { formula: &mut formula, node: self.node, terms: &terms })?;
                Ok(smallvec![formula.evaluate(result)?])
            }
            Body::One(body) => Ok(smallvec![body(self)?]),
            Body::Several(body) => body(self),
        }
    }

    pub(super) fn run_fused(call: &Call<'_>) -> Result<Tensor> {
        call.fused.as_ref().ok_or_else(|| Error::internal("run", "a fused node has no body"))?(call)
    }

    pub fn optional(&self, index: usize) -> Option<&Tensor> {
        self.inputs.get(index)?.as_ref()
    }

    pub fn tensor(&self, index: usize) -> Result<&Tensor> {
        self.optional(index).ok_or_else(|| invalid(format_args!("input {index} is missing")))
    }

    pub fn wants(&self, output: usize) -> bool {
        self.outputs.get(output).is_some_and(|&id| id != ABSENT)
    }

    /// The elements of an input, which are a few integers.
    pub fn integers(&self, index: usize) -> Result<Vec<i64>> {
        let tensor = self.tensor(index)?;
        if !tensor.dtype().is_integer() || tensor.len() > LONGEST_LIST {
            return Err(invalid(format_args!(
                "input {index} is {}{:?}, not a list of integers",
                tensor.dtype(),
                tensor.shape()
            )));
        }
        tensor.numbers(|number| {
            Ok(if let Number::Integer(integer) = number { integer.min(i64::MAX.into()) as i64 } else { 0 })
        })
    }

    /// A list that older opsets have as an attribute, and newer ones as an input.
    pub fn list(&self, index: usize, attribute: &str) -> Result<Option<Vec<i64>>> {
        if self.optional(index).is_some() {
            self.integers(index).map(Some)
        } else {
            Ok(self.ints(attribute).map(<[i64]>::to_vec))
        }
    }

    /// The element of an input that has just one.
    pub fn number(&self, index: usize) -> Result<Number> {
        match self.tensor(index)? {
            tensor if tensor.len() == 1 => Ok(tensor.numbers(Ok)?[0]),
            tensor => Err(invalid(format_args!("input {index} is {:?}, not one number", tensor.shape()))),
        }
    }

    /// The slices of `tensor` along `axis` that `index` names for each number below `len`.
    pub fn picked(&self, tensor: &Tensor, axis: usize, len: usize, index: impl Fn(usize) -> usize) -> Result<Tensor> {
        if len > context(self.host).limits().buffer_bytes / size_of::<usize>() {
            return Err(Error::limit("run", format_args!("an axis of {len} is too long for the host's memory")));
        }
        let mut indices = vec_with_capacity(len)?;
        indices.extend((0..len).map(index));
        tensor.take(axis, &indices, &[len])
    }
}
