//! A model's layers of constant weights, with their bias and activation. On the CPU the weights are packed once.

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::Session;
use anylane_runtime::internal::context;

use super::cpu::{Epilogue, Packed};
use super::integer::{self, Factor, Results};
use crate::elementwise::{Binary, Formula, Term, Unary};
use crate::layout::Shape;
use crate::smooth::Activation;
use crate::{DType, Tensor};

/// What both kinds of layer have. The weights are `[k, n]`, and neither is 0.
struct Layer {
    sizes: [usize; 2],
    /// `[n]`, in the type of the arithmetic.
    bias: Tensor,
    activation: Option<Activation>,
}

impl Layer {
    fn new(
        session: &Session,
        weights: &Tensor,
        bias: Option<&Tensor>,
        activation: Option<Activation>,
        dtype: DType,
    ) -> Result<Self> {
        let sizes = [weights.shape()[0], weights.shape()[1]];
        let bias = match bias {
            Some(bias) => bias.cast(dtype)?.to_session(session)?.broadcast_to(&sizes[1..])?.contiguous()?,
            None => Tensor::zeros(session, &sizes[1..], dtype)?,
        };
        Ok(Self { sizes, bias, activation })
    }

    fn result_shape(&self, input: &Tensor) -> Result<Shape> {
        match input.shape().split_last() {
            Some((&k, rows)) if k == self.sizes[0] => Ok(rows.iter().copied().chain([self.sizes[1]]).collect()),
            _ => Err(Error::argument(
                "matmul",
                format_args!("{:?} x {:?}: the inner sizes differ", input.shape(), self.sizes),
            )),
        }
    }

    fn epilogue(&self) -> Result<Epilogue<'_>> {
        Ok(Epilogue { bias: self.bias.host_elements()?, activation: self.activation })
    }

    fn finish(&self, formula: &mut Formula, product: Term) -> Result<Term> {
        let bias = formula.input(&self.bias)?;
        let sum = formula.binary(Binary::Add, product, bias)?;
        self.activation.map_or(Ok(sum), |activation| formula.unary(Unary::Activate(activation), sum))
    }
}

enum Weights<P, T> {
    Packed(P),
    Plain(T),
}

/// `activation(input × weights + bias)`, for floats.
pub(crate) struct Linear {
    layer: Layer,
    weights: Weights<Packed, Tensor>,
    dtype: DType,
}

impl Linear {
    /// The constants are in host memory.
    pub fn new(
        session: &Session,
        weights: &Tensor,
        bias: Option<&Tensor>,
        activation: Option<Activation>,
    ) -> Result<Self> {
        let (dtype, wide) = (weights.dtype(), weights.widened()?.dense()?);
        let layer = Layer::new(session, weights, bias, activation, wide.dtype())?;
        let weights = match context(session).cores_for_work().filter(|_| wide.dtype() == DType::F32) {
            Some(cores) => Weights::Packed(Packed::new(cores.level(), wide.host_elements()?, layer.sizes)?),
            None => Weights::Plain(wide.to_session(session)?),
        };
        Ok(Self { layer, weights, dtype })
    }

    pub fn apply(&self, input: &Tensor) -> Result<Tensor> {
        input.dtype().require_same(self.dtype)?;
        let (shape, input) = (self.layer.result_shape(input)?, input.widened()?.dense()?);
        match &self.weights {
            Weights::Plain(weights) => Formula::of([&input.matmul(weights)?], |formula, [product]| {
                self.layer.finish(formula, product).map(|result| formula.cast(result, self.dtype))
            }),
            Weights::Packed(weights) => {
                let mut result = Tensor::blank(input.session(), &shape, DType::F32)?;
                if !result.is_empty() {
                    let (a, c, epilogue) = (input.host_elements()?, result.host_mut()?, self.layer.epilogue()?);
                    context(input.session()).run_natively(|cores| weights.multiply(cores.threads(), a, c, epilogue))?;
                }
                result.cast(self.dtype)
            }
        }
    }
}

/// The same in `f32`, for an input and weights that are quantised to bytes.
pub(crate) struct QuantizedLinear {
    layer: Layer,
    /// With their zero points.
    weights: Weights<integer::Packed, [Tensor; 2]>,
    scales: Tensor,
}

impl QuantizedLinear {
    /// The constants are in host memory. The zero points and the scales are one, or one for each column.
    pub fn new(
        session: &Session,
        [weights, zeros, scales]: [&Tensor; 3],
        bias: Option<&Tensor>,
        activation: Option<Activation>,
    ) -> Result<Self> {
        let layer = Layer::new(session, weights, bias, activation, DType::F32)?;
        let weights = match context(session).cores_for_work() {
            Some(cores) => Weights::Packed(integer::Packed::new(
                cores.level(),
                Factor::new(&weights.dense()?, &zeros.dense()?)?,
                layer.sizes,
            )?),
            None => Weights::Plain([weights.to_session(session)?, zeros.to_session(session)?]),
        };
        Ok(Self { scales: scales.to_session(session)?.broadcast_to(&layer.sizes[1..])?.contiguous()?, layer, weights })
    }

    /// The input is `u8`, and its zero point and scale are scalars.
    pub fn apply(&self, [input, zero, scale]: [&Tensor; 3]) -> Result<Tensor> {
        let shape = self.layer.result_shape(input)?;
        match &self.weights {
            Weights::Plain([weights, zeros]) => {
                let sums = integer::multiply([input, weights], [Some(zero), Some(zeros)])?;
                Formula::of([&sums, scale, &self.scales], |formula, [sum, scale, column_scale]| {
                    let (sum, scale) =
                        (formula.cast(sum, DType::F32), formula.binary(Binary::Mul, scale, column_scale)?);
                    let product = formula.binary(Binary::Mul, sum, scale)?;
                    self.layer.finish(formula, product)
                })
            }
            Weights::Packed(weights) => {
                let (mut result, input, scale) =
                    (Tensor::blank(input.session(), &shape, DType::F32)?, input.dense()?, scale.to_scalar::<f32>()?);
                let scales: Vec<f32> =
                    self.scales.host_elements::<f32>()?.iter().map(|column| scale * column).collect();
                if !result.is_empty() {
                    let (a, results) = (
                        Factor::new(&input, zero)?,
                        Results::Scaled(result.host_mut()?, &scales, self.layer.epilogue()?),
                    );
                    context(input.session()).run_natively(|cores| weights.multiply(cores.threads(), a, results))?;
                }
                Ok(result)
            }
        }
    }
}
