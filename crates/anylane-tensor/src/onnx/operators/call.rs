//! A node with its inputs, as an operator sees it.

use std::fmt::Display;

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::Session;
use smallvec::SmallVec;

use crate::Tensor;
use crate::dtype::Number;
use crate::elementwise::{Formula, Function, Term};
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
    pub inputs: &'a [Option<Tensor>],
    pub outputs: &'a [Id],
    /// Where the inputs are, apart from the parameters.
    pub session: &'a Session,
    pub host: &'a Session,
}

/// A node within a formula.
pub(in crate::onnx) struct PointwiseCall<'a> {
    pub formula: &'a mut Formula,
    pub terms: &'a [Option<Term>],
}

impl PointwiseCall<'_> {
    pub fn optional(&self, index: usize) -> Option<Term> {
        *self.terms.get(index)?
    }

    pub fn term(&self, index: usize) -> Result<Term> {
        self.optional(index).ok_or_else(|| invalid(format_args!("input {index} is missing")))
    }

    /// `function` of all the inputs, and then of `numbers`.
    pub fn apply(&mut self, function: Function, numbers: &[f64]) -> Result<Term> {
        let terms = (0..self.terms.len()).map(|index| self.term(index)).collect::<Result<SmallVec<[_; 2]>>>()?;
        self.formula.apply(function, &terms, numbers)
    }
}

pub(in crate::onnx) fn invalid(cause: impl Display) -> Error {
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

    /// As [`Self::integers`], for an input that is optional, or that older opsets have as an `attribute`.
    pub fn list(&self, index: usize, attribute: &Option<Vec<i64>>) -> Result<Option<Vec<i64>>> {
        Ok(self.optional(index).map(|_| self.integers(index)).transpose()?.or_else(|| attribute.clone()))
    }

    /// The elements of an input, which are a few numbers; none, if it is left out.
    pub fn floats(&self, index: usize) -> Result<Vec<f64>> {
        let Some(tensor) = self.optional(index) else { return Ok(Vec::new()) };
        ensure!(tensor.len() <= LONGEST_LIST, invalid, "input {index} is {:?}, not a list of numbers", tensor.shape());
        tensor.numbers(|number| Ok(number.to_f64()))
    }

    /// The element of an input that has just one, or else `default` if it is left out.
    pub fn float_or(&self, index: usize, default: f64) -> Result<f64> {
        self.optional(index).map_or(Ok(default), |_| self.number(index).map(Number::to_f64))
    }

    /// The element of an input that has just one, which is not negative.
    pub fn size(&self, index: usize) -> Result<usize> {
        let number = self.number(index)?;
        number
            .whole()
            .and_then(|whole| isize::try_from(whole).ok()?.try_into().ok())
            .ok_or_else(|| invalid(format_args!("input {index} is {number}, not a size")))
    }

    /// An input that has `N` axes, with their sizes.
    pub fn shaped<const N: usize>(&self, index: usize) -> Result<(&Tensor, [usize; N])> {
        let tensor = self.tensor(index)?;
        let sizes = tensor
            .shape()
            .try_into()
            .map_err(|_| invalid(format_args!("input {index} is {:?}, and needs {N} axes", tensor.shape())))?;
        Ok((tensor, sizes))
    }

    /// An input that is a batch of channels, with any further axes.
    pub fn image(&self, index: usize) -> Result<&Tensor> {
        let tensor = self.tensor(index)?;
        ensure!(tensor.rank() >= 2, invalid, "input {index} is {:?}, not a batch of channels", tensor.shape());
        Ok(tensor)
    }

    /// The element of an input that has just one.
    pub fn number(&self, index: usize) -> Result<Number> {
        let tensor = self.tensor(index)?;
        ensure!(tensor.len() == 1, invalid, "input {index} is {:?}, not one number", tensor.shape());
        Ok(tensor.numbers(Ok)?[0])
    }
}
