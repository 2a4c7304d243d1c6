//! A node with its inputs, as an operator sees it.

use std::fmt::Display;
use std::ops::Deref;

use anylane_core::memory::vec_with_capacity;
use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::Session;
use anylane_runtime::internal::context;
use smallvec::SmallVec;

use super::Attributes;
use crate::Tensor;
use crate::dtype::Number;
use crate::elementwise::{Formula, Term};
use crate::layout::Shape;

/// The index of a value in its graph.
pub(in crate::onnx) type Id = usize;
/// Stands for an optional input or output that is left out.
pub(in crate::onnx) const ABSENT: Id = 0;

/// The most numbers in a list of sizes or axes.
const LONGEST_LIST: usize = 1 << 16;

/// The outputs in order, up to the last that is wanted.
pub(in crate::onnx) type Results = SmallVec<[Tensor; 1]>;

pub(in crate::onnx) struct Call<'a> {
    pub attributes: &'a Attributes,
    pub inputs: &'a [Option<Tensor>],
    pub outputs: &'a [Id],
    /// Where the inputs are, apart from the parameters.
    pub session: &'a Session,
    pub host: &'a Session,
}

/// A node within a formula.
pub(in crate::onnx) struct PointwiseCall<'a> {
    pub formula: &'a mut Formula,
    pub attributes: &'a Attributes,
    pub terms: &'a [Option<Term>],
}

impl Deref for Call<'_> {
    type Target = Attributes;

    fn deref(&self) -> &Attributes {
        self.attributes
    }
}

pub(super) fn invalid(cause: impl Display) -> Error {
    Error::argument("run", cause)
}

pub(super) fn sizes(numbers: &[i64]) -> Result<Shape> {
    let negative = |_| invalid(format_args!("{numbers:?} has a negative size"));
    numbers.iter().map(|&size| size.try_into().map_err(negative)).collect()
}

pub(super) fn axes(numbers: &[i64]) -> Vec<isize> {
    numbers.iter().map(|&axis| axis as isize).collect()
}

impl Call<'_> {
    pub fn optional(&self, index: usize) -> Option<&Tensor> {
        self.inputs.get(index)?.as_ref()
    }

    pub fn tensor(&self, index: usize) -> Result<&Tensor> {
        self.optional(index).ok_or_else(|| invalid(format_args!("input {index} is missing")))
    }

    pub fn tensors(&self) -> Result<Vec<&Tensor>> {
        (0..self.inputs.len()).map(|index| self.tensor(index)).collect()
    }

    pub fn wants(&self, output: usize) -> bool {
        self.outputs.get(output).is_some_and(|&id| id != ABSENT)
    }

    /// The elements of an input, which are a few integers.
    pub fn integers(&self, index: usize) -> Result<Vec<i64>> {
        let tensor = self.tensor(index)?;
        if !tensor.dtype().is_integer() || tensor.len() > LONGEST_LIST {
            bail!(invalid, "input {index} is {}{:?}, not a list of integers", tensor.dtype(), tensor.shape());
        }
        tensor.numbers(|number| Ok(number.whole().unwrap_or(0).min(i64::MAX.into()) as i64))
    }

    /// A list that older opsets have as an attribute, and newer ones as an input.
    pub fn list(&self, index: usize, attribute: &str) -> Result<Option<Vec<i64>>> {
        let from_input = self.optional(index).map(|_| self.integers(index)).transpose()?;
        Ok(from_input.or_else(|| self.ints(attribute).map(<[i64]>::to_vec)))
    }

    /// The element of an input that has just one.
    pub fn number(&self, index: usize) -> Result<Number> {
        let tensor = self.tensor(index)?;
        ensure!(tensor.len() == 1, invalid, "input {index} is {:?}, not one number", tensor.shape());
        Ok(tensor.numbers(Ok)?[0])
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
