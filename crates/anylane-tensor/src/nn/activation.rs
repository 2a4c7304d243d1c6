//! Activations.

use anylane_core::Result;
use anylane_runtime::internal::context;

use crate::cpu::{self, Machine, Real, Wide, Work, each_vector};
use crate::elementwise::{Activation, Binary, Formula, Unary};
use crate::tensor::during;
use crate::{DType, Tensor, vendor};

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
    if input.cores().is_none()
        || vendor::is_wanted(input.session())
        || input.dtype() != DType::F32
        || !input.layout.is_dense()
    {
        return input.unary("gelu", Unary::Activate(activation));
    }
    struct Part<'a>(Activation, &'a [f32], &'a mut [f32]);
    impl Work<f32> for Part<'_> {
        type Output = ();

        fn run<S: Machine<f32>>(self, simd: S) {
            activate(simd, self.0, Some(self.1), self.2);
        }
    }
    during("gelu", || {
        let (mut result, all) = (Tensor::blank(input.session(), input.shape(), DType::F32)?, input.host_elements()?);
        context(input.session()).run_natively(|cores| {
            const LINE: usize = 16;
            cpu::share(cores.threads(), result.host_mut()?, LINE, 2 * LINE, &|first, part| {
                f32::dispatch(cores.level(), Part(activation, &all[first * LINE..][..part.len()], part));
                Ok(())
            })
        })?;
        Ok(result)
    })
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

/// Fills `values` from `source`, or else changes them where they are.
#[inline(never)]
pub(crate) fn activate<S: Machine<f32>>(simd: S, activation: Activation, source: Option<&[f32]>, values: &mut [f32]) {
    macro_rules! with {
        ($activation:expr) => {
            each_vector(
                simd,
                values.len(),
                #[inline(always)]
                |lanes| {
                    $activation
                        .apply(Wide::load(simd, &source.unwrap_or(values)[lanes.clone()], 0.0))
                        .store(&mut values[lanes])
                },
            )
        };
    }
    simd.vectorize(
        #[inline(always)]
        || match activation {
            Activation::Relu => with!(Activation::Relu),
            Activation::Gelu => with!(Activation::Gelu),
            Activation::GeluTanh => with!(Activation::GeluTanh),
        },
    )
}
