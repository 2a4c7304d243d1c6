//! Matrix products, softmax and the norms.

use anylane_core::Result;
use smallvec::smallvec;

use super::call::invalid;
use super::reductions::kept;
use super::shapes::flattened;
use super::{Attributes, Call, Eval, Operator, Results};
use crate::elementwise::{Binary, Formula};
use crate::layout::axis_of;
use crate::nn::rows::{Rows, Scaling};
use crate::proto::types::dtype_of;
use crate::reduce::{Reduction, divisor};
use crate::{Tensor, nn};

/// A fused layer norm has this input too, which is added to the first.
pub(in crate::onnx) const RESIDUAL: usize = 3;

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("BatchNormalization", [5, 5], "epsilon momentum training_mode", 3, Eval::Several(batch_norm)),
    Operator::one("Gemm", [2, 3], "alpha beta transA transB", gemm).heavy(),
    Operator::new("LayerNormalization", [2, 3], "axis epsilon stash_type", 3, Eval::Several(layer_norm)),
    Operator::one("MatMul", [2, 2], "", |call| call.tensor(0)?.matmul(call.tensor(1)?)).heavy(),
    Operator::one("RMSNormalization", [2, 2], "axis epsilon stash_type", |call| norm(call, Scaling::RmsNorm)),
    Operator::one("Softmax", [1, 1], "axis", |call| softmax(call, call.tensor(0)?)),
];

fn epsilon(attributes: &Attributes) -> f64 {
    attributes.float("epsilon").unwrap_or(1e-5f32.into())
}

fn gemm(call: &Call<'_>) -> Result<Tensor> {
    let matrix = |index, flag| match call.tensor(index)? {
        // From opset 29 on, A may be a vector or a stack of matrices.
        matrix if matrix.rank() != 2 && index == 1 => bail!(invalid, "{:?} is not a matrix", matrix.shape()),
        matrix if matrix.rank() > 1 && call.flag(flag, false) => matrix.widened()?.transpose(-2, -1),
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
pub(in crate::onnx) fn softmax_axis(attributes: &Attributes) -> isize {
    attributes.axis(if attributes.opset < 13 { 1 } else { -1 })
}

pub(in crate::onnx) fn softmax(attributes: &Attributes, x: &Tensor) -> Result<Tensor> {
    let axis = softmax_axis(attributes);
    if attributes.opset < 13 { nn::softmax(&flattened(x, axis)?, 1)?.reshape(x.shape()) } else { nn::softmax(x, axis) }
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
    let (ones, zeros, count) = (neutral(1.0)?, neutral(0.0)?, if scaling == Scaling::RmsNorm { 1 } else { 2 });
    let scaled = run(&[&ones, &zeros][..count])?.cast(gain.dtype())?.mul(gain)?;
    bias.map_or(Ok(scaled.clone()), |bias| scaled.add(bias))
}

/// The mean and the standard deviation over `axes`, which keep size 1.
fn moments(x: &Tensor, axes: &[isize]) -> Result<[Tensor; 2]> {
    let (x, shape) = (x.widened()?, kept(x, axes)?);
    let rough = x.mean(axes)?.reshape(&shape)?;
    // So scaled, no difference overflows, nor does their length.
    let count = (x.len() / rough.len().max(1)).max(1);
    let scale = 0.5 / divisor(count.isqrt() + 1);
    let differences = |mean: &Tensor| {
        Formula::of([&x, mean], |formula, [x, mean]| {
            let (x, mean) = (formula.with(Binary::Mul, x, scale)?, formula.with(Binary::Mul, mean, scale)?);
            formula.binary(Binary::Sub, x, mean)
        })
    };
    // The correction makes the mean of equal values exact. One that is not finite has none.
    let correction = differences(&rough)?.mean(axes)?.reshape(&shape)?.div(scale)?;
    let mean = rough.add(&correction.is_nan()?.select(0.0, &correction)?)?;
    let length = differences(&mean)?.reduced(Reduction::Norm, axes)?.reshape(&shape)?;
    Ok([mean, length.div(scale * (count as f64).sqrt())?])
}

/// `√(deviation² + epsilon)`.
fn smoothed(deviation: &Tensor, epsilon: f64) -> Result<Tensor> {
    Formula::of([deviation], |formula, [deviation]| formula.with(Binary::Hypot, deviation, epsilon.sqrt()))
}

fn layer_norm(call: &Call<'_>) -> Result<Results> {
    let (x, mut results): (_, Results) = (call.tensor(0)?, smallvec![norm(call, Scaling::LayerNorm)?]);
    if call.wants(1) || call.wants(2) {
        let [mean, deviation] =
            moments(x, &(axis_of(call.axis(-1), x.rank())? as isize..x.rank() as isize).collect::<Vec<_>>())?;
        let dtype = dtype_of(call.int("stash_type").unwrap_or(1))?;
        results.extend([mean.cast(dtype)?, (1.0 / &smoothed(&deviation, epsilon(call))?)?.cast(dtype)?]);
    }
    Ok(results)
}

fn batch_norm(call: &Call<'_>) -> Result<Results> {
    let x = call.tensor(0)?;
    let (others, wide): (Vec<_>, _) = ((0..x.rank() as isize).filter(|&axis| axis != 1).collect(), x.dtype().widened());
    let of_channel = |index| call.tensor(index)?.cast(wide)?.reshape(&kept(x, &others)?);
    let (stored, is_training) = ([of_channel(3)?, of_channel(4)?], call.flag("training_mode", false));
    ensure!(is_training || call.outputs.len() == 1, invalid, "it has one output, unless training_mode is set");
    let [mean, variance, spread] = if is_training {
        let [mean, deviation] = moments(x, &others)?;
        [mean, deviation.mul(&deviation)?, smoothed(&deviation, epsilon(call))?]
    } else {
        [stored[0].clone(), stored[1].clone(), stored[1].add(epsilon(call))?.sqrt()?]
    };
    let factor = of_channel(1)?.div(&spread)?;
    let normalized = Formula::of([x, &mean, &factor, &of_channel(2)?], |formula, [element, mean, factor, bias]| {
        let element = formula.cast(element, wide);
        let centred = formula.binary(Binary::Sub, element, mean)?;
        let scaled = formula.binary(Binary::Mul, centred, factor)?;
        formula.binary(Binary::Add, scaled, bias).map(|y| formula.cast(y, x.dtype()))
    })?;
    let mut results: Results = smallvec![normalized];
    let momentum = call.float("momentum").unwrap_or(0.9);
    for ((old, new), index) in stored.iter().zip([mean, variance]).zip(3..).filter(|_| is_training) {
        let like = call.tensor(index)?;
        results.push(old.mul(momentum)?.add(&new.mul(1.0 - momentum)?)?.cast(like.dtype())?.reshape(like.shape())?);
    }
    Ok(results)
}
