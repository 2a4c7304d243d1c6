//! Products, softmax and the norms.

use anylane_core::Result;
use anylane_kernel::math;
use smallvec::smallvec;

use super::call::{axes, invalid};
use super::shapes::flattened;
use super::{ANY, Body, Call, Operator, Parser, Results, one, several};
use crate::activation::Activation;
use crate::elementwise::{Binary, Formula, Function, Unary};
use crate::layout::axis_of;
use crate::nn::rows::{Rows, Scaling};
use crate::nn::window::{Slide, average_pool};
use crate::reduce::Reduction;
use crate::{DType, Tensor, nn};

/// A fused layer norm has this input too, which is added to the first.
pub(in crate::onnx) const RESIDUAL: usize = 3;

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("BatchNormalization", [5, 5], batch_norm).outputs(5),
    Operator::new("Einsum", [1, ANY], |node| {
        let equation = node.required("equation", Parser::text);
        one(move |call| Tensor::einsum(&equation, &call.tensors()?))
    })
    .heavy(),
    Operator::new("Gemm", [2, 3], |node| {
        let gemm = Gemm::parse(node);
        one(move |call| gemm.run(call))
    })
    .heavy(),
    Operator::new("GroupedMatMul", [3, 4], |node| {
        let is_transposed = node.flag("transB", false);
        one(move |call| by_experts(call, is_transposed))
    })
    .host(2)
    .heavy(),
    Operator::new("GroupNormalization", [3, 3], |node| {
        let (groups, epsilon, is_by_group) = (node.count("num_groups", None), epsilon(node), node.opset < 21);
        one(move |call| {
            let x = call.image(0)?;
            let weight =
                |index| call.shaped::<1>(index)?.0.repeat_each(0, if is_by_group { x.shape()[1] / groups } else { 1 });
            nn::group_norm(x, groups, &weight(1)?, &weight(2)?, epsilon)
        })
    }),
    Operator::new("InstanceNormalization", [3, 3], |node| {
        let epsilon = epsilon(node);
        one(move |call| {
            nn::group_norm(call.tensor(0)?, call.image(0)?.shape()[1].max(1), call.tensor(1)?, call.tensor(2)?, epsilon)
        })
    }),
    Operator::new("LayerNormalization", [2, 3], |node| norm(node, Scaling::LayerNorm)).outputs(3),
    Operator::new("LogSoftmax", [1, 1], |node| along_rows(node, nn::log_softmax)),
    Operator::new("LpNormalization", [1, 1], |node| {
        const SCALED: Function = Function::new("over a norm", |x| (x[0] / x[1]).unless(x[1].eq(0), 0));
        let (axes, power) = ([node.axis(-1)], node.int("p").unwrap_or(2));
        node.require(matches!(power, 1 | 2), "its p is not 1 or 2");
        one(move |call| {
            let x = call.tensor(0)?.widened()?;
            x.dtype().require_float()?;
            let norm = if power == 1 { x.abs()?.sum(&axes) } else { x.reduced(Reduction::Norm, &axes) }?;
            SCALED.of([&x, &norm.reshape(&x.kept_shape(&axes)?)?])?.converted(call.tensor(0)?.dtype())
        })
    }),
    Operator::new("LRN", [1, 1], local_response).heavy(),
    Operator::new("MatMul", [2, 2], |_| one(|call| call.tensor(0)?.matmul(call.tensor(1)?))).heavy(),
    Operator::new("MeanVarianceNormalization", [1, 1], |node| {
        const STANDARD: Function = Function::new("standard score", |x| (x[0] - x[1]) / (x[2] + x[3]));
        let (named, epsilon) = (axes(&node.ints("axes").unwrap_or(vec![0, 2, 3])), node.float("epsilon", 1e-9));
        one(move |call| {
            let x = call.tensor(0)?;
            x.dtype().require_float()?;
            let [mean, deviation] =
                x.moments(&if named.is_empty() { (0..x.rank() as isize).collect() } else { named.clone() })?;
            STANDARD.with([&x.widened()?, &mean, &deviation], &[epsilon])?.converted(x.dtype())
        })
    }),
    Operator::new("RMSNormalization", [2, 2], |node| norm(node, Scaling::RmsNorm)),
    // ONNX Runtime keeps this one in the standard's domain.
    Operator::new("SimplifiedLayerNormalization", [2, 2], |node| norm(node, Scaling::RmsNorm)),
    Operator::new("Softmax", [1, 1], |node| along_rows(node, nn::softmax)),
];

pub(in crate::onnx) fn epsilon(node: &mut Parser<'_>) -> f64 {
    node.ignore(&["stash_type"]);
    node.float("epsilon", 1e-5)
}

#[derive(Clone, Copy)]
pub(in crate::onnx) struct Gemm {
    pub factors: [f64; 2],
    pub transposes: [bool; 2],
}

impl Gemm {
    pub fn parse(node: &mut Parser<'_>) -> Self {
        Self {
            factors: ["alpha", "beta"].map(|name| node.float(name, 1.0)),
            transposes: ["transA", "transB"].map(|name| node.flag(name, false)),
        }
    }

    fn run(self, call: &Call<'_>) -> Result<Tensor> {
        let matrix = |index: usize| match call.tensor(index)? {
            // From opset 29 on, A may be a vector or a stack of matrices.
            matrix if matrix.rank() != 2 && index == 1 => bail!(invalid, "{:?} is not a matrix", matrix.shape()),
            matrix if matrix.rank() > 1 && self.transposes[index] => matrix.widened()?.transpose(-2, -1),
            matrix => matrix.widened(),
        };
        let (product, [alpha, beta]) = (matrix(0)?.matmul(&matrix(1)?)?, self.factors);
        Formula::of([&product], |formula, [term]| {
            let mut sum = formula.with(Binary::Mul, term, alpha)?;
            if let Some(addend) = call.optional(2).filter(|_| beta != 0.0) {
                let addend = formula.input(&addend.widened()?.broadcast_to(product.shape())?)?;
                let addend = formula.with(Binary::Mul, addend, beta)?;
                sum = formula.binary(Binary::Add, sum, addend)?;
            }
            Ok(formula.cast(sum, call.tensor(0)?.dtype()))
        })
    }
}

/// The rows that chose one expert are multiplied together.
fn by_experts(call: &Call<'_>, is_transposed: bool) -> Result<Tensor> {
    let ((x, [rows, _]), (weights, [experts, ..]), (indices, [lines, picks])) =
        (call.shaped(0)?, call.shaped::<3>(1)?, call.shaped(2)?);
    let weights = weights.transpose(1, if is_transposed { 2 } else { 1 })?;
    let (chosen, columns) = (indices.checked_indices(&[experts])?, weights.shape()[2]);
    ensure!(lines == rows, invalid, "the indices {:?} do not fit {:?}", indices.shape(), x.shape());
    let bias = call.optional(3).map(|bias| bias.broadcast_to(&[experts, columns])?.widened()).transpose()?;
    let mut order: Vec<usize> = (0..chosen.len()).collect();
    order.sort_by_key(|&pick| chosen[pick]);
    let mut products = vec![Tensor::zeros(call.session, &[0, columns], x.dtype().widened())?];
    for group in order.chunk_by(|&a, &b| chosen[a] == chosen[b]) {
        let product = x
            .picked(0, group.len(), &|at| group[at] / picks)?
            .widened()?
            .matmul(&weights.at(0, chosen[group[0]]).widened()?)?;
        products.push(bias.as_ref().map_or(Ok(product.clone()), |bias| product.add(bias.at(0, chosen[group[0]])))?);
    }
    let sorted = Tensor::concat(&products, 0)?;
    sorted.put(&order, &sorted, columns, None)?.reshape(&[rows, picks, columns])?.cast(x.dtype())
}

/// The axis of a softmax or its kin. Before opset 13, all the later ones go with it.
#[derive(Clone, Copy)]
pub(in crate::onnx) struct RowAxis {
    pub axis: isize,
    takes_rest: bool,
}

impl RowAxis {
    pub fn parse(node: &mut Parser<'_>) -> Self {
        Self { axis: node.axis(if node.opset < 13 { 1 } else { -1 }), takes_rest: node.opset < 13 }
    }

    pub fn apply(self, x: &Tensor, body: fn(&Tensor, isize) -> Result<Tensor>) -> Result<Tensor> {
        if self.takes_rest { body(&flattened(x, self.axis)?, 1)?.reshape(x.shape()) } else { body(x, self.axis) }
    }
}

pub(super) fn along_rows(node: &mut Parser<'_>, body: fn(&Tensor, isize) -> Result<Tensor>) -> Body {
    let axis = RowAxis::parse(node);
    one(move |call| axis.apply(call.tensor(0)?, body))
}

fn norm(node: &mut Parser<'_>, scaling: Scaling) -> Body {
    let (axis, stash, epsilon) = (node.axis(-1), node.dtype("stash_type").unwrap_or(DType::F32), epsilon(node));
    several(move |call| {
        let (x, mut results): (_, Results) = (call.tensor(0)?, smallvec![normalized(call, scaling, axis, epsilon)?]);
        if call.wants(1) || call.wants(2) {
            let [mean, deviation] =
                x.moments(&(axis_of(axis, x.rank())? as isize..x.rank() as isize).collect::<Vec<_>>())?;
            results.extend([mean.cast(stash)?, (1.0 / &smoothed(&deviation, epsilon)?)?.cast(stash)?]);
        }
        Ok(results)
    })
}

fn normalized(call: &Call<'_>, scaling: Scaling, axis: isize, epsilon: f64) -> Result<Tensor> {
    let (mut input, mut residual, gain, bias) =
        (call.tensor(0)?.clone(), call.optional(RESIDUAL), call.tensor(1)?, call.optional(2));
    if let Some(other) = residual.take_if(|other| other.shape() != input.shape()) {
        input = input.add(other)?;
    }
    let axes = &input.shape()[axis_of(axis, input.rank())?..];
    let run = |weights: &[&Tensor]| Rows { scaling, input: &input, residual, weights, epsilon }.run();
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

/// `√(deviation² + epsilon)`.
fn smoothed(deviation: &Tensor, epsilon: f64) -> Result<Tensor> {
    Formula::of([deviation], |formula, [deviation]| formula.with(Binary::Hypot, deviation, epsilon.sqrt()))
}

/// `activation((x - mean) * factor + bias)`, where the others are in the type of the arithmetic, and broadcast.
pub(in crate::onnx) fn standardized(
    x: &Tensor,
    [mean, factor, bias]: [&Tensor; 3],
    activation: Option<Activation>,
) -> Result<Tensor> {
    Formula::in_any_order([x, mean, factor, bias], |formula, [element, mean, factor, bias]| {
        let element = formula.cast(element, x.dtype().widened());
        let centred = formula.binary(Binary::Sub, element, mean)?;
        let scaled = formula.binary(Binary::Mul, centred, factor)?;
        let y = formula.binary(Binary::Add, scaled, bias)?;
        activation
            .map_or(Ok(y), |activation| formula.unary(Unary::Activate(activation), y))
            .map(|y| formula.cast(y, x.dtype()))
    })
}

fn batch_norm(node: &mut Parser<'_>) -> Body {
    let (epsilon, momentum, is_training) =
        (epsilon(node), node.float("momentum", 0.9), node.flag("training_mode", false));
    // Before opset 9, there may be statistics for each element of an image.
    let is_by_channel = node.flag("spatial", true);
    node.require(
        !(if is_training { 3 } else { 1 }..5).any(|output| node.wants(output)),
        "it has one output, or three with training_mode",
    );
    several(move |call| {
        let x = call.tensor(0)?;
        x.dtype().require_float()?;
        let (others, wide): (Vec<_>, _) = (
            (0..x.rank() as isize).filter(|&axis| axis == 0 || (axis > 1 && is_by_channel)).collect(),
            x.dtype().widened(),
        );
        let of_channel = |index| call.tensor(index)?.cast(wide)?.reshape(&x.kept_shape(&others)?);
        let stored = [of_channel(3)?, of_channel(4)?];
        let [mean, variance, spread] = if is_training {
            let [mean, deviation] = x.moments(&others)?;
            [mean, deviation.mul(&deviation)?, smoothed(&deviation, epsilon)?]
        } else {
            [stored[0].clone(), stored[1].clone(), stored[1].add(epsilon)?.sqrt()?]
        };
        let mut results: Results =
            smallvec![standardized(x, [&mean, &of_channel(1)?.div(&spread)?, &of_channel(2)?], None)?];
        for ((old, new), index) in stored.iter().zip([mean, variance]).zip(3..).filter(|_| is_training) {
            let like = call.tensor(index)?;
            results.push(old.mul(momentum)?.add(&new.mul(1.0 - momentum)?)?.cast(like.dtype())?.reshape(like.shape())?);
        }
        Ok(results)
    })
}

/// The mean of the squares of neighbouring channels is a pool, whose channels are the pixels.
fn local_response(node: &mut Parser<'_>) -> Body {
    const DAMPED: Function = Function::new("local response", |x| x[0] / math::powf(x[1] * x[2] + x[3], x[4]));
    let (size, numbers) =
        (node.count("size", None), [node.float("alpha", 1e-4), node.float("bias", 1.0), node.float("beta", 0.75)]);
    let slide = Slide { size, stride: 1, dilation: 1, padding: [(size - 1) / 2, size / 2] };
    one(move |call| {
        let x = call.image(0)?.widened()?;
        let squares = x.mul(&x)?.around(1)?.transpose(1, 2)?;
        let means = average_pool(&squares, &[slide], &[slide.padding])?.transpose(1, 2)?.reshape(x.shape())?;
        DAMPED.with([&x, &means], &numbers)?.converted(call.tensor(0)?.dtype())
    })
}
