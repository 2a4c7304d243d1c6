//! The operators on quantised values.

use anylane_core::Result;

use super::call::invalid;
use super::{Call, Eval, Operator, Results};
use crate::gemm::integer;
use crate::layout::{Shape, axis_of};
use crate::nn::quantize::dequantized;
use crate::proto::types::dtype_of;
use crate::{DType, Tensor, nn};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::one("DequantizeLinear", [2, 3], "axis block_size output_dtype", dequantize),
    Operator::new("DynamicQuantizeLinear", [1, 1], "", 3, Eval::Several(quantize_dynamically)),
    Operator::one("MatMulInteger", [2, 4], "", multiply).heavy(),
    Operator::one("QuantizeLinear", [2, 3], "axis block_size output_dtype precision saturate", quantize),
];

fn named_type(call: &Call<'_>, attribute: &str) -> Result<Option<DType>> {
    call.int(attribute).filter(|&code| code != 0).map(dtype_of).transpose()
}

/// Scales or zero points, which are one, or one for each index or each block of an axis, under the input's shape.
fn spread(call: &Call<'_>, numbers: &Tensor) -> Result<Tensor> {
    let x = call.tensor(0)?;
    if numbers.len() == 1 {
        return numbers.reshape(&[]);
    }
    let (axis, block) = (axis_of(call.axis(1), x.rank())?, call.int("block_size").unwrap_or(0).max(0) as usize);
    let len = x.shape()[axis];
    let spread = match numbers.shape() {
        &[count] if block == 0 => {
            numbers.reshape(&(0..x.rank()).map(|other| if other == axis { count } else { 1 }).collect::<Shape>())?
        }
        shape if block > 0 && shape.get(axis) == Some(&len.div_ceil(block)) => {
            call.picked(numbers, axis, len, |index| index / block)?
        }
        shape => bail!(invalid, "scales or zero points of {shape:?} do not fit axis {axis} of {:?}", x.shape()),
    };
    spread.broadcast_to(x.shape())
}

fn zero_point(call: &Call<'_>, dtype: DType) -> Result<Tensor> {
    call.optional(2).map_or_else(|| Tensor::repeated(call.session, &[], dtype, 0.0.into()), |zeros| spread(call, zeros))
}

fn quantize(call: &Call<'_>) -> Result<Tensor> {
    let precision = named_type(call, "precision")?.unwrap_or(call.tensor(1)?.dtype());
    let (x, scale) = (call.tensor(0)?.cast(precision)?, spread(call, &call.tensor(1)?.cast(precision)?)?);
    let zero = zero_point(call, named_type(call, "output_dtype")?.unwrap_or(DType::U8))?;
    Ok(nn::quantize_with(&x, &scale, &zero)?.values().clone())
}

fn dequantize(call: &Call<'_>) -> Result<Tensor> {
    let (x, scale) = (call.tensor(0)?, call.tensor(1)?);
    let dtype = named_type(call, "output_dtype")?.unwrap_or(scale.dtype());
    let scale = if dtype == scale.dtype() { scale.clone() } else { scale.widened()? };
    dequantized(x, &spread(call, &scale)?, &zero_point(call, x.dtype())?)?.cast(dtype)
}

fn quantize_dynamically(call: &Call<'_>) -> Result<Results> {
    let quantized = nn::quantize(call.tensor(0)?, 8)?;
    Ok([quantized.values(), quantized.scale(), quantized.zero_point()].into_iter().cloned().collect())
}

fn multiply(call: &Call<'_>) -> Result<Tensor> {
    let column = |zeros: &Tensor| if zeros.rank() == 1 { zeros.unsqueeze(1) } else { Ok(zeros.clone()) };
    let of_rows = call.optional(2).map(column).transpose()?;
    integer::multiply([call.tensor(0)?, call.tensor(1)?], [of_rows.as_ref(), call.optional(3)])
}
