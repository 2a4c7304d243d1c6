//! A step of a formula that is written as a closure over traced numbers.

use std::hash::{Hash, Hasher};

use anylane_core::Result;
use anylane_kernel::trace::Node;

use super::Formula;
use crate::{DType, Tensor};

/// What the arguments of a function hold.
#[derive(Clone, Copy)]
enum Domain {
    /// All one type of floats.
    Floats,
    /// All one type, which is not `bool`.
    Numbers,
    /// All one type of integers.
    Integers,
}

/// A function of elements in the type of their arithmetic. Its name is its own, since kernels are cached by that.
#[derive(Clone, Copy)]
pub(crate) struct Function {
    name: &'static str,
    domain: Domain,
    body: fn(&[Node]) -> Node,
}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Function {
    /// One of floats.
    pub const fn new(name: &'static str, body: fn(&[Node]) -> Node) -> Self {
        Self { name, domain: Domain::Floats, body }
    }

    pub const fn of_numbers(self) -> Self {
        Self { domain: Domain::Numbers, ..self }
    }

    pub const fn of_integers(self) -> Self {
        Self { domain: Domain::Integers, ..self }
    }

    pub fn trace(self, arguments: &[Node]) -> Node {
        (self.body)(arguments)
    }

    pub fn check(self, mut dtypes: impl Iterator<Item = DType>) -> Result<()> {
        let Some(first) = dtypes.next() else { return Ok(()) };
        match self.domain {
            Domain::Floats => first.require_float()?,
            Domain::Numbers => ensure!(first != DType::Bool, "check", "it takes numbers, and the tensor holds bool"),
            Domain::Integers => ensure!(first.is_integer(), "check", "it takes integers, and the tensor holds {first}"),
        }
        dtypes.try_for_each(|other| first.require_same(other))
    }

    /// Applies it to the elements of `tensors`. The result may lie in any order.
    pub fn of<const N: usize>(self, tensors: [&Tensor; N]) -> Result<Tensor> {
        self.with(tensors, &[])
    }

    /// As [`Self::of`], with `numbers` for its last arguments.
    pub fn with<const N: usize>(self, tensors: [&Tensor; N], numbers: &[f64]) -> Result<Tensor> {
        Formula::in_any_order(tensors, |formula, terms| formula.apply(self, &terms, numbers))
    }
}
