//! Matrix products, softmax and the norms.

use anylane_core::Result;
use smallvec::smallvec;

use super::call::invalid;
use super::reductions::kept;
use super::shapes::flattened;
use super::{Body, Call, Operator, Results};
use crate::elementwise::{Binary, Formula, Unary};
use crate::layout::axis_of;
use crate::nn::rows::{Rows, Scaling};
use crate::onnx::graph::Node;
use crate::onnx::types::dtype_of;
use crate::{Tensor, nn};

/// A fused layer norm has this input too, which is added to the first.
pub(in crate::onnx) const RESIDUAL: usize = 3;

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("BatchNormalization", [5, 5], "epsilon momentum training_mode", 3, Body::Several(batch_norm)),
    Operator::one("Gemm", [2, 3], "alpha beta transA transB", gemm).heavy(),
    Operator::new("LayerNormalization", [2, 3], "axis epsilon stash_type", 3, Body::Several(layer_norm)),
    Operator::one("MatMul", [2, 2], "", |call| call.tensor(0)?.matmul(call.tensor(1)?)).heavy(),
    Operator::one("RMSNormalization", [2, 2], "axis epsilon stash_type", |call| norm(call, Scaling::RmsNorm)),
    Operator::one("Softmax", [1, 1], "axis", |call| softmax(call, call.tensor(0)?)),
];

fn epsilon(node: &Node) -> f64 {
    node.float("epsilon").unwrap_or(1e-5f32.into())
}

fn gemm(call: &Call<'_>) -> Result<Tensor> {
    let matrix = |index, flag| match call.tensor(index)? {
        matrix if matrix.rank() != 2 => Err(invalid(format_args!("{:?} is not a matrix", matrix.shape()))),
        matrix if call.flag(flag, false) => matrix.widened()?.transpose(0, 1),
        matrix => matrix.widened(),
    };
    let (product, beta) = (matrix(0, "transA")?.matmul(&matrix(1, "transB")?)?, call.float("beta").unwrap_or(1.0));
    Formula::of([&product], |formula, [term]| {
        let mut sum = formula.with(Binary::Mul, term, call.float("alpha").unwrap_or(1.0))?;
        if let Some(addend) = call.optional(2).filter(|_| beta != 0.0) {
            let addend = formula.input(&addend.widened()?.broadcast_to(product.shape())?)?;
            let addend = formula.with(Binary::Mul, addend, beta)?;
            sum = formula.binary(Binary::Add, sum, addend)?;
        }
        Ok(formula.cast(sum, call.tensor(0)?.dtype()))
    })
}

/// The axis of a softmax. Before opset 13, all the later ones go with it.
pub(in crate::onnx) fn softmax_axis(node: &Node) -> isize {
    node.axis(if node.opset < 13 { 1 } else { -1 })
}

pub(in crate::onnx) fn softmax(node: &Node, x: &Tensor) -> Result<Tensor> {
    let axis = softmax_axis(node);
    if node.opset < 13 { nn::softmax(&flattened(x, axis)?, 1)?.reshape(x.shape()) } else { nn::softmax(x, axis) }
}

fn norm(call: &Call<'_>, scaling: Scaling) -> Result<Tensor> {
    let (mut input, mut residual, gain, bias) =
        (call.tensor(0)?.clone(), call.optional(RESIDUAL), call.tensor(1)?, call.optional(2));
    if let Some(other) = residual.take_if(|other| other.shape() != input.shape()) {
        input = input.add(other)?;
    }
    let axes = &input.shape()[axis_of(call.axis(-1), input.rank())?..];
    let run = |weights: &[&Tensor]| Rows { scaling, input: &input, residual, weights, epsilon: epsilon(call) }.run();
    let weights: Vec<&Tensor> = [gain].into_iter().chain(bias).collect();
    let neutral = |value: f64| Tensor::repeated(call.session, axes, input.dtype(), value.into());
    let is_whole = scaling == Scaling::RmsNorm || bias.is_some();
    if is_whole && weights.iter().all(|weight| weight.shape() == axes && weight.dtype() == input.dtype()) {
        return run(&weights);
    }
    let scaled = run(&[&neutral(1.0)?, &neutral(0.0)?][..if scaling == Scaling::RmsNorm { 1 } else { 2 }])?
        .cast(gain.dtype())?
        .mul(gain)?;
    bias.map_or(Ok(scaled.clone()), |bias| scaled.add(bias))
}

/// The mean and the variance over `axes`, which keep size 1.
fn moments(x: &Tensor, axes: &[isize]) -> Result<[Tensor; 2]> {
    let (x, shape) = (x.widened()?, kept(x, axes)?);
    let mean = x.mean(axes)?.reshape(&shape)?;
    let differences = x.sub(&mean)?;
    Ok([mean, differences.mul(&differences)?.mean(axes)?.reshape(&shape)?])
}

fn layer_norm(call: &Call<'_>) -> Result<Results> {
    let (x, mut results): (_, Results) = (call.tensor(0)?, smallvec![norm(call, Scaling::LayerNorm)?]);
    if call.wants(1) || call.wants(2) {
        let [mean, variance] =
            moments(x, &(axis_of(call.axis(-1), x.rank())? as isize..x.rank() as isize).collect::<Vec<_>>())?;
        let dtype = dtype_of(call.int("stash_type").unwrap_or(1))?;
        results.extend([mean.cast(dtype)?, (1.0 / &variance.add(epsilon(call))?.sqrt()?)?.cast(dtype)?]);
    }
    Ok(results)
}

fn batch_norm(call: &Call<'_>) -> Result<Results> {
    let x = call.tensor(0)?;
    let (others, wide): (Vec<_>, _) = ((0..x.rank() as isize).filter(|&axis| axis != 1).collect(), x.dtype().widened());
    let of_channel = |index| call.tensor(index)?.cast(wide)?.reshape(&kept(x, &others)?);
    let (stored, is_training) = ([of_channel(3)?, of_channel(4)?], call.flag("training_mode", false));
    if !is_training && call.outputs.len() > 1 {
        return Err(invalid("it has one output, unless training_mode is set"));
    }
    let [mean, variance] = if is_training { moments(x, &others)? } else { stored.clone() };
    let factor = of_channel(1)?.div(&variance.add(epsilon(call))?.unary("sqrt", Unary::Sqrt)?)?;
    let mut results: Results =
        smallvec![Formula::of([x, &mean, &factor, &of_channel(2)?], |formula, [element, mean, factor, bias]| {
            let start = formula.cast(element, wide);
            let steps = [(Binary::Sub, mean), (Binary::Mul, factor), (Binary::Add, bias)];
            steps
                .into_iter()
                .try_fold(start, |x, (operation, term)| formula.binary(operation, x, term))
                .map(|y| formula.cast(y, x.dtype()))
        })?];
    let momentum = call.float("momentum").unwrap_or(0.9);
    for ((old, new), index) in stored.iter().zip([mean, variance]).zip(3..).filter(|_| is_training) {
        let like = call.tensor(index)?;
        results.push(old.mul(momentum)?.add(&new.mul(1.0 - momentum)?)?.cast(like.dtype())?.reshape(like.shape())?);
    }
    Ok(results)
}
