//! Products of bytes, less their zero points, summed in `i32`.

mod cpu;

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::internal::context;

use super::cpu::steps;
use super::{Pairwise, Product};
use crate::operation::Operation;
use crate::{DType, Tensor};

pub(super) use cpu::{Factor, Packed, Results};

/// So many products of 255 and 255 fit in an `i32`.
const SAFE_DEPTH: usize = 1 << 15;

/// As [`multiply`], where a sum that does not fit is an error.
pub(crate) fn multiply_exactly([a, b]: [&Tensor; 2], zeros: [Option<&Tensor>; 2]) -> Result<Tensor> {
    let product = Product::new(a, b, [false; 2])?;
    let depth = product.sizes()[2];
    if depth <= SAFE_DEPTH || product.shape.contains(&0) {
        return multiply([a, b], zeros);
    }
    let sums = steps(depth, SAFE_DEPTH).try_fold(Tensor::zeros(a.session(), &[], DType::I64)?, |sums, terms| {
        let (a, b) = (a.narrowed(a.rank() - 1, terms.clone()), b.narrowed(b.rank().saturating_sub(2), terms));
        sums.add(&multiply([&a, &b], zeros)?.cast(DType::I64)?)
    })?;
    let extremes = [sums.min_all()?.to_scalar::<i64>()?, sums.max_all()?.to_scalar()?];
    match extremes.into_iter().find(|&sum| i32::try_from(sum).is_err()) {
        None => sums.cast(DType::I32),
        Some(sum) => Err(Error::limit(
            "matmul",
            format_args!("with an inner size of {depth}, a sum of {sum} does not fit in i32; cast the operands to i64"),
        )),
    }
}

/// As [`Tensor::matmul`], but it wraps, as ONNX's `MatMulInteger` may. A zero point has its operand's type, and
/// broadcasts to it with size 1 along the summed axis.
pub(crate) fn multiply(operands: [&Tensor; 2], zeros: [Option<&Tensor>; 2]) -> Result<Tensor> {
    let (product, session) = (Product::new(operands[0], operands[1], [false; 2])?, operands[0].session());
    let (shape, last) = (product.full_shape(), product.a.rank() - 1);
    let zero_of = |side: usize| {
        let operand = operands[side];
        if !operand.dtype().is_byte() {
            return Err(Error::argument(
                "matmul",
                format_args!("it takes i8 or u8, and an operand holds {}", operand.dtype()),
            ));
        }
        context(session).owns(operand.session())?;
        let zero = zeros[side]
            .map_or_else(|| Tensor::repeated(session, &[], operand.dtype(), 0.0.into()), |zero| Ok(zero.clone()))?;
        let mut lines = shape.clone();
        lines[last - side] = 1;
        operand.check_partner(&zero).and_then(|()| zero.broadcast_to(&lines))
    };
    IntegerProduct::run(session, (&product, [&zero_of(0)?, &zero_of(1)?]))
}

/// Multiplies bytes less their zero points.
pub(crate) struct IntegerProduct;

impl Operation for IntegerProduct {
    type Operands<'a> = (&'a Product, [&'a Tensor; 2]);
    type Output = Tensor;

    fn portable((product, zeros): Self::Operands<'_>) -> Result<Tensor> {
        product.shaped(Pairwise::CentredProducts.run(product, zeros.map(Some), DType::I32)?)
    }

    fn native(operands @ (product, zeros): Self::Operands<'_>) -> Result<Tensor> {
        if product.sizes()[2] == 0 || product.shape.contains(&0) {
            Self::portable(operands)
        } else {
            on_cores(product, zeros)
        }
    }
}

fn on_cores(product: &Product, [zero_a, zero_b]: [&Tensor; 2]) -> Result<Tensor> {
    let (session, [m, n, k], last) = (product.a.session(), product.sizes(), product.a.rank() - 1);
    let mut result = Tensor::blank(session, &product.shape, DType::I32)?;
    let matrix = |tensor: &Tensor, number: usize| {
        let offset = tensor.layout.permuted(0..last - 1).place(number);
        tensor.view(crate::layout::Layout { offset, ..tensor.layout.permuted(last - 1..=last) }).dense()
    };
    let is_shared = |tensor: &Tensor| tensor.unbroadcast().shape()[..last - 1].iter().all(|&size| size == 1);
    context(session).run_natively(|cores| {
        let mut kept = None;
        for (number, sums) in result.host_mut::<i32>()?.chunks_exact_mut(m * n).enumerate() {
            let b = match kept.take() {
                Some(b) if is_shared(&product.b) && is_shared(zero_b) => b,
                _ => Packed::new(
                    cores.level(),
                    Factor::new(&matrix(&product.b, number)?, &matrix(zero_b, number)?)?,
                    [k, n],
                )?,
            };
            b.multiply(
                cores.threads(),
                Factor::new(&matrix(&product.a, number)?, &matrix(zero_a, number)?)?,
                Results::Sums(sums),
            )?;
            kept = Some(b);
        }
        Ok(())
    })?;
    Ok(result)
}
