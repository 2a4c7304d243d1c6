//! Activations.

use anylane_core::{Result, during};

use crate::activation::Activation;
use crate::cpu::{self, Real, SimdFor, Work};
use crate::elementwise::{Binary, Formula, Unary};
use crate::operation::Operation;
use crate::{DType, Tensor};

/// The floats in a cache line, which no two threads share.
const LINE: usize = 16;

/// The form of [`gelu`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Gelu {
    /// `x / 2 * (1 + erf(x / √2))`, as in BERT.
    Erf,
    /// `x / 2 * (1 + tanh(√(2 / π) * (x + 0.044715 x³)))`, as in GPT-2.
    Tanh,
}

/// The Gaussian error linear unit of each float.
pub fn gelu(input: &Tensor, form: Gelu) -> Result<Tensor> {
    let activation = if form == Gelu::Erf { Activation::Gelu } else { Activation::GeluTanh };
    during("gelu", || Activate::run(input.session(), (input, activation)))
}

/// Applies an activation to each element.
pub(crate) struct Activate;

impl Operation for Activate {
    type Operands<'a> = (&'a Tensor, Activation);
    type Output = Tensor;

    fn portable((input, activation): Self::Operands<'_>) -> Result<Tensor> {
        input.unary("activate", Unary::Activate(activation))
    }

    fn native((input, activation): Self::Operands<'_>) -> Result<Tensor> {
        struct Part<'a>(Activation, &'a [f32], &'a mut [f32]);
        impl Work<f32> for Part<'_> {
            type Output = ();

            fn run<S: SimdFor<f32>>(self, simd: S) {
                cpu::activate(simd, self.0, Some(self.1), self.2);
            }
        }
        if input.dtype() != DType::F32 || !input.layout.is_dense() {
            return Self::portable((input, activation));
        }
        let (result, all) = (Tensor::blank(input.session(), input.shape(), DType::F32)?, input.host_elements()?);
        cpu::fill(result, LINE, 2 * LINE, &|level, first, part| {
            f32::dispatch(level, Part(activation, &all[first * LINE..][..part.len()], part));
        })
    }
}

/// Each number, or 0 if it is negative.
pub fn relu(input: &Tensor) -> Result<Tensor> {
    input.unary("relu", Unary::Activate(Activation::Relu))
}

/// `1 / (1 + exp(-x))` of each float.
pub fn sigmoid(input: &Tensor) -> Result<Tensor> {
    input.unary("sigmoid", Unary::Sigmoid)
}

/// `x * sigmoid(x)` of each float.
pub fn silu(input: &Tensor) -> Result<Tensor> {
    during("silu", || {
        Formula::of([input], |formula, [x]| {
            x.dtype.require_float()?;
            let wide = formula.cast(x, x.dtype.widened());
            let gate = formula.unary(Unary::Sigmoid, wide)?;
            formula.binary(Binary::Mul, wide, gate).map(|product| formula.cast(product, x.dtype))
        })
    })
}
