//! A model's layer of constant weights, with its bias and activation. On the CPU the weights are packed once.

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::Session;
use anylane_runtime::internal::{Threads, context};

use super::cpu::{Epilogue, Packed};
use super::integer::{self, Int8Matrix, Results};
use crate::activation::Activation;
use crate::elementwise::{Binary, Formula, Term, Unary};
use crate::layout::Shape;
use crate::{DType, Tensor};

/// The zero points and the scales of an operand of `i8` or `u8`, or `None` for one of floats.
type Quantization<'a> = Option<(&'a Tensor, &'a Tensor)>;
/// Multiplies by packed weights, into the result.
type Multiply<'a> = &'a (dyn Fn(Threads<'_>, &mut [f32], Epilogue<'_>) -> Result<()> + Sync);

/// Quantised weights have a scale for each column.
enum Weights {
    Floats(Tensor),
    PackedFloats(Packed),
    Int8 { values: Tensor, zeros: Tensor, scales: Tensor },
    PackedInt8 { values: integer::Packed, scales: Tensor },
}

/// `activation(input × weights + bias)`: for floats, or in `f32` from an int8 GEMM.
pub(crate) struct Linear {
    weights: Weights,
    /// Of the weights: `[k, n]`, neither of which is 0.
    sizes: [usize; 2],
    /// `[n]`, in the type of the arithmetic.
    bias: Tensor,
    activation: Option<Activation>,
    /// Of the result.
    dtype: DType,
}

impl Linear {
    /// The constants are in host memory. The zero points and the scales are one, or one for each column.
    pub fn new(
        session: &Session,
        weights: &Tensor,
        quantization: Quantization<'_>,
        bias: Option<&Tensor>,
        activation: Option<Activation>,
    ) -> Result<Self> {
        let sizes = [weights.shape()[0], weights.shape()[1]];
        let dtype = if quantization.is_some() { DType::F32 } else { weights.dtype() };
        let row =
            |row: &Tensor| row.cast(dtype.widened())?.to_session(session)?.broadcast_to(&sizes[1..])?.contiguous();
        let bias = bias.map_or_else(|| Tensor::zeros(session, &sizes[1..], dtype.widened()), row)?;
        let cores = context(session).cores_for_work().filter(|_| dtype.widened() == DType::F32);
        let floats = || weights.widened()?.dense();
        let weights = match (quantization, cores.map(|cores| cores.level())) {
            (None, None) => Weights::Floats(floats()?.to_session(session)?),
            (None, Some(level)) => Weights::PackedFloats(Packed::new(level, floats()?.host_elements()?, sizes)?),
            (Some((zeros, scales)), None) => {
                let (values, zeros) = (weights.to_session(session)?, zeros.to_session(session)?);
                Weights::Int8 { values, zeros, scales: row(scales)? }
            }
            (Some((zeros, scales)), Some(level)) => {
                let values = integer::Packed::new(level, Int8Matrix::new(&weights.dense()?, &zeros.dense()?)?, sizes)?;
                Weights::PackedInt8 { values, scales: row(scales)? }
            }
        };
        Ok(Self { weights, sizes, bias, activation, dtype })
    }

    /// Beside quantised weights the input is `u8`, and its zero point and scale are scalars.
    pub fn apply(&self, input: &Tensor, quantization: Quantization<'_>) -> Result<Tensor> {
        if quantization.is_none() {
            input.dtype().require_same(self.dtype)?;
        }
        let shape: Shape = match input.shape().split_last() {
            Some((&k, rows)) if k == self.sizes[0] => rows.iter().copied().chain([self.sizes[1]]).collect(),
            _ => bail!("matmul", "{:?} x {:?}: the inner sizes differ", input.shape(), self.sizes),
        };
        match (&self.weights, quantization) {
            (Weights::Floats(weights), _) => {
                let product = input.widened()?.dense()?.matmul(weights)?;
                Formula::of([&product], |formula, [product]| self.epilogue(formula, product))
            }
            (Weights::PackedFloats(weights), _) => {
                let input = input.widened()?.dense()?;
                self.on_cores(&shape, &|threads, c, epilogue| {
                    weights.multiply(threads, input.host_elements()?, c, epilogue)
                })
            }
            (Weights::Int8 { values, zeros, scales }, Some((zero, scale))) => {
                let sums = integer::multiply([input, values], [Some(zero), Some(zeros)])?;
                Formula::of([&sums, scale, scales], |formula, [sum, scale, column_scale]| {
                    let sum = formula.cast(sum, DType::F32);
                    let scale = formula.binary(Binary::Mul, scale, column_scale)?;
                    let product = formula.binary(Binary::Mul, sum, scale)?;
                    self.epilogue(formula, product)
                })
            }
            (Weights::PackedInt8 { values, scales }, Some((zero, scale))) => {
                let (input, scale) = (input.dense()?, scale.to_scalar::<f32>()?);
                let scales: Vec<f32> = scales.host_elements::<f32>()?.iter().map(|column| scale * column).collect();
                self.on_cores(&shape, &|threads, c, epilogue| {
                    values.multiply(threads, Int8Matrix::new(&input, zero)?, Results::Scaled(c, &scales, epilogue))
                })
            }
            (_, None) => Err(Error::internal("matmul", "quantised weights have an input of floats")),
        }
    }

    fn epilogue(&self, formula: &mut Formula, product: Term) -> Result<Term> {
        let bias = formula.input(&self.bias)?;
        let sum = formula.binary(Binary::Add, product, bias)?;
        let result = self.activation.map_or(Ok(sum), |activation| formula.unary(Unary::Activate(activation), sum))?;
        Ok(formula.cast(result, self.dtype))
    }

    fn on_cores(&self, shape: &[usize], multiply: Multiply<'_>) -> Result<Tensor> {
        let (session, activation) = (self.bias.session(), self.activation);
        let mut result = Tensor::blank(session, shape, DType::F32)?;
        if !result.is_empty() {
            let (c, epilogue) = (result.host_mut()?, Epilogue { bias: self.bias.host_elements()?, activation });
            context(session).run_natively(|cores| multiply(cores.threads(), c, epilogue))?;
        }
        result.cast(self.dtype)
    }
}
