//! A model's layer of constant weights, with its bias and activation. On the CPU the weights are packed once.

use std::sync::Arc;

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::Session;
use anylane_runtime::internal::{Threads, context};

use super::Product;
use super::blocks::Blocks;
use super::cpu::{Epilogue, Packed};
use super::integer::{self, Finish, Int8Matrix};
use crate::activation::Activation;
use crate::cpu::windows::Windows;
use crate::elementwise::{Binary, Formula, Unary};
use crate::layout::Shape;
use crate::{DType, Tensor};

/// With up to so many rows, weights that lie in columns are read in place, and the rows are packed.
const FEW_ROWS: usize = 256;

/// Multiplies by packed weights, into the result.
type Multiply<'a> = &'a (dyn Fn(Threads<'_>, &mut [f32], Epilogue<'_>) -> Result<()> + Sync);

/// Quantised weights have a scale for each column.
enum Form {
    Floats(Tensor),
    Blocks(Blocks),
    Packed(Packed),
    Int8 { values: Tensor, zeros: Tensor, scales: Tensor },
    PackedInt8 { values: integer::Packed, scales: Tensor },
}

/// A matrix as its session multiplies by it.
pub(crate) struct Weights {
    form: Form,
    /// `[k, n]`, neither of which is 0.
    sizes: [usize; 2],
    /// Of the product.
    dtype: DType,
}

impl Weights {
    /// From floats in host memory. The CPU packs them, unless that takes more bytes than there is `room` for.
    pub fn floats(session: &Session, weights: &Tensor, room: usize) -> Result<Self> {
        let form = match context(session).cores_for_work().filter(|_| weights.dtype().widened() == DType::F32) {
            Some(_) if weights.dtype() == DType::F32 && Packed::size_for(weights)? > room => {
                Form::Floats(weights.to_session(session)?)
            }
            Some(cores) => Form::Packed(Packed::new(cores.level(), weights)?),
            None if context(session).cores_for_work().is_some() => {
                Form::Floats(weights.widened()?.dense()?.to_session(session)?)
            }
            None => Form::Floats(weights.dense()?.to_session(session)?),
        };
        Ok(Self { form, sizes: [weights.shape()[0], weights.shape()[1]], dtype: weights.dtype() })
    }

    /// From codes in host memory, for an input of floats.
    pub fn blocks(session: &Session, blocks: &Blocks) -> Result<Self> {
        let form = match context(session).cores_for_work().filter(|_| blocks.dtype().widened() == DType::F32) {
            Some(cores) => Form::Packed(blocks.packed(cores.level())?),
            None => Form::Blocks(blocks.to_session(session)?),
        };
        Ok(Self { form, sizes: blocks.sizes(), dtype: blocks.dtype() })
    }

    /// From bytes in host memory, for an input of bytes. The zero points and the scales are one, or one for each column.
    pub fn bytes(session: &Session, weights: &Tensor, zeros: &Tensor, scales: &Tensor) -> Result<Self> {
        let sizes = [weights.shape()[0], weights.shape()[1]];
        let scales = scales.to_session(session)?.broadcast_to(&sizes[1..])?.contiguous()?;
        let form = match context(session).cores_for_work() {
            Some(cores) => {
                let values =
                    integer::Packed::new(cores.level(), Int8Matrix::new(&weights.dense()?, &zeros.dense()?)?, sizes)?;
                Form::PackedInt8 { values, scales }
            }
            None => Form::Int8 { values: weights.to_session(session)?, zeros: zeros.to_session(session)?, scales },
        };
        Ok(Self { form, sizes, dtype: DType::F32 })
    }

    /// The columns at `indices` of weights that [`Self::blocks`] made, each along a last axis.
    pub fn columns(&self, session: &Session, indices: &Tensor) -> Result<Tensor> {
        let [k, n] = self.sizes;
        let columns = indices.checked_indices(&[n])?;
        let rows = match &self.form {
            Form::Blocks(blocks) => blocks.columns(&|all| all.take(0, &columns, &[columns.len()]), self.dtype)?,
            Form::Packed(weights) => {
                let mut rows = Tensor::blank(session, &[columns.len(), k], DType::F32)?;
                for (&column, row) in columns.iter().zip(rows.host_mut::<f32>()?.chunks_exact_mut(k)) {
                    weights.column(column, row)?;
                }
                rows.cast(self.dtype)?
            }
            _ => return Err(Error::internal("gather", "the weights are not codes")),
        };
        rows.reshape(&[indices.shape(), &[k]].concat())
    }
}

/// `activation(x + bias + residual)` as `dtype`, from `x` and a bias in the type of its arithmetic.
pub(crate) fn finished(
    x: &Tensor,
    bias: Option<&Tensor>,
    residual: Option<&Tensor>,
    activation: Option<Activation>,
    dtype: DType,
) -> Result<Tensor> {
    residual.map(|residual| dtype.require_same(residual.dtype())).transpose()?;
    Formula::in_any_order([x], |formula, [mut sum]| {
        for addend in bias.into_iter().chain(residual) {
            let addend = formula.input(addend).map(|addend| formula.cast(addend, sum.dtype))?;
            sum = formula.binary(Binary::Add, sum, addend)?;
        }
        let result = activation.map_or(Ok(sum), |activation| formula.unary(Unary::Activate(activation), sum))?;
        Ok(formula.cast(result, dtype))
    })
}

/// `activation(input × weights + bias + residual)`: for floats, or in `f32` from an int8 GEMM.
pub(crate) struct Linear {
    weights: Arc<Weights>,
    /// `[n]`, in the type of the arithmetic.
    bias: Tensor,
    activation: Option<Activation>,
}

impl Linear {
    /// The bias is in host memory, and is one number or one for each column.
    pub fn new(
        session: &Session,
        weights: Arc<Weights>,
        bias: Option<&Tensor>,
        activation: Option<Activation>,
    ) -> Result<Self> {
        let (row, wide) = ([weights.sizes[1]], weights.dtype.widened());
        let given = |bias: &Tensor| {
            bias.cast(wide)?.to_session(session)?.reshape(&[bias.len()])?.broadcast_to(&row)?.contiguous()
        };
        Ok(Self { bias: bias.map_or_else(|| Tensor::zeros(session, &row, wide), given)?, weights, activation })
    }

    /// Beside weights of bytes the input has bytes too, with one zero point and one scale.
    pub fn apply(
        &self,
        input: &Tensor,
        quantization: Option<(&Tensor, &Tensor)>,
        residual: Option<&Tensor>,
    ) -> Result<Tensor> {
        let Weights { ref form, sizes: sizes @ [k, n], dtype } = *self.weights;
        match quantization {
            Some((zero, _)) => ensure!(
                input.dtype().is_byte() && zero.dtype() == input.dtype(),
                "matmul",
                "the input holds {}",
                input.dtype()
            ),
            None => input.dtype().require_same(dtype)?,
        }
        let shape: Shape = match input.shape().split_last() {
            Some((&depth, rows)) if depth == k => rows.iter().copied().chain([n]).collect(),
            _ => bail!("matmul", "{:?} x {sizes:?}: the inner sizes differ", input.shape()),
        };
        let (rows, finish) =
            (input.len() / k, |product: Tensor| finished(&product, Some(&self.bias), residual, self.activation, dtype));
        match (form, quantization) {
            (Form::Floats(weights), _)
                if weights.cores().is_some() && weights.layout.strides[0] == 1 && (2..=FEW_ROWS).contains(&rows) =>
            {
                let columns = input.widened()?.reshape(&[rows, k])?.transpose(0, 1)?;
                finish(weights.transpose(0, 1)?.matmul(&columns)?.transpose(0, 1)?.contiguous()?.reshape(&shape)?)
            }
            (Form::Floats(weights), _) => {
                finish(super::unrounded(Product::new(&input.dense()?, weights, [false; 2])?)?)
            }
            (Form::Blocks(blocks), _) => finish(blocks.multiply(&input.widened()?)?),
            (Form::Packed(weights), _) => {
                let input = input.widened()?.dense()?;
                self.on_cores(&shape, residual, &|threads, c, epilogue| {
                    weights.multiply(threads, (input.host_elements()?, &Windows::rows(rows, k)), (c, n), epilogue)
                })
            }
            (Form::Int8 { values, zeros, scales }, Some((zero, scale))) => finish(
                integer::multiply([input, values], [Some(zero), Some(zeros)])?
                    .cast(DType::F32)?
                    .mul(&scales.mul(scale)?)?,
            ),
            (Form::PackedInt8 { values, scales }, Some((zero, scale))) => {
                let (input, scale) = (input.dense()?, scale.to_scalar::<f32>()?);
                let scales: Vec<f32> = scales.host_elements::<f32>()?.iter().map(|column| scale * column).collect();
                self.on_cores(&shape, residual, &|threads, c, epilogue| {
                    let a = (Int8Matrix::new(&input, zero)?, &Windows::rows(rows, k));
                    values.multiply(threads, a, bytemuck::cast_slice_mut(c), Finish::Floats(&scales, epilogue))
                })
            }
            (_, None) => Err(Error::internal("matmul", "quantised weights have an input of floats")),
        }
    }

    fn on_cores(&self, shape: &[usize], residual: Option<&Tensor>, multiply: Multiply<'_>) -> Result<Tensor> {
        let (session, dtype) = (self.bias.session(), self.weights.dtype);
        let is_fused = |other: &Tensor| {
            other.shape() == shape && other.dtype() == dtype && dtype == DType::F32 && other.layout.is_dense()
        };
        let late = residual.filter(|other| !is_fused(other));
        let mut result = Tensor::blank(session, shape, DType::F32)?;
        if !result.is_empty() {
            let residual = residual.filter(|_| late.is_none()).map(Tensor::host_elements).transpose()?;
            let epilogue = Epilogue {
                bias: self.bias.host_elements()?,
                residual,
                activation: self.activation.filter(|_| late.is_none()),
            };
            let c = result.host_mut()?;
            context(session).run_natively(|cores| multiply(cores.threads(), c, epilogue))?;
        }
        if late.is_some() { finished(&result, None, late, self.activation, dtype) } else { result.cast(dtype) }
    }
}
