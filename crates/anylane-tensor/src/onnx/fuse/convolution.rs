//! A convolution with constant weights, and what follows it: a norm or other constants for each channel, a residual,
//! and an activation.

use anylane_core::Result;
use anylane_runtime::Session;

use super::{activation, either, fused};
use crate::Tensor;
use crate::create::capped;
use crate::nn::window::{Convolution, along_channels};
use crate::onnx::graph::Graph;
use crate::onnx::operators::layers::epsilon;
use crate::onnx::operators::windows::{Conv, ConvTranspose};
use crate::onnx::operators::{ABSENT, Id, Node, Operator};

pub(super) static CONV: Operator = Operator::fused("Conv").heavy();
static TRANSPOSED: Operator = Operator::fused("ConvTranspose").heavy();

/// The most nodes of constants that are folded into one convolution.
const MOST_STEPS: usize = 8;

/// A convolution, and the nodes after it that have constants for all their other inputs.
fn with_steps<'a>(graph: &'a Graph, mut node: &'a Node) -> Option<(&'a Node, Vec<&'a Node>)> {
    let mut steps = Vec::new();
    while !node.is("Conv") && !node.is("ConvTranspose") {
        let variable = match node.operator.name {
            "Add" | "Mul" => either(node, |x, other| graph.constant(other).map(|_| x))?,
            "BatchNormalization" if node.parser().flag("training_mode", false) => return None,
            "BatchNormalization" | "Div" | "Sub" => node.input(0),
            _ => return None,
        };
        steps.insert(0, node);
        node = graph.before(variable).filter(|_| steps.len() <= MOST_STEPS)?;
    }
    Some((node, steps))
}

/// The weights of a convolution, if they are constant and stored whole.
pub(super) fn weights_of(graph: &Graph, id: Id) -> Option<&Tensor> {
    graph.constant(id).filter(|weights| weights.rank() > 2 && !weights.is_empty() && weights.is_stored_whole())
}

/// What the steps multiply each filter's sums by, and what is then added.
fn folded(graph: &Graph, conv: &Node, steps: &[&Node], weights: &Tensor, filters: usize) -> Option<[Vec<f64>; 2]> {
    let numbers = |constant: &Tensor| {
        constant
            .reshape(&[-1])
            .ok()
            .filter(|_| constant.dtype() == weights.dtype())?
            .broadcast_to(&[filters])
            .ok()?
            .numbers(|number| Ok(number.to_f64()))
            .ok()
    };
    let listed = |id: Id| numbers(graph.constant(id).filter(|list| list.shape() == [filters])?);
    let of_channels = |id: Id| {
        let (constant, axes) = (graph.constant(id)?, weights.rank() - 2);
        let channels = constant.rank().checked_sub(axes + 1).map_or(1, |axis| constant.shape()[axis]);
        numbers(Some(constant).filter(|_| constant.len() == channels && constant.rank() <= weights.rank())?)
    };
    let (mut scales, mut bias) =
        (vec![1.0; filters], if conv.input(2) == ABSENT { vec![0.0; filters] } else { listed(conv.input(2))? });
    for step in steps {
        let maps: Vec<[f64; 2]> = if step.is("BatchNormalization") {
            let ([gain, shift, mean, variance], epsilon) =
                ([1, 2, 3, 4].map(|index| listed(step.input(index))), epsilon(&mut step.parser()));
            let (gain, shift, mean, variance) = (gain?, shift?, mean?, variance?);
            let factor = |at: usize| gain[at] / (variance[at] + epsilon).sqrt();
            (0..filters).map(|at| [factor(at), shift[at] - mean[at] * factor(at)]).collect()
        } else {
            let map = |number: f64| match step.operator.name {
                "Add" => [1.0, number],
                "Sub" => [1.0, -number],
                "Mul" => [number, 0.0],
                _ => [number.recip(), 0.0],
            };
            either(step, |_, constant| of_channels(constant))?.into_iter().map(map).collect()
        };
        for ((scale, bias), [factor, addend]) in scales.iter_mut().zip(&mut bias).zip(maps) {
            (*scale, *bias) = (*scale * factor, *bias * factor + addend);
        }
    }
    // Half floats would be rounded again, and a wild factor could take a weight out of range.
    let is_tame = |&scale: &f64| {
        scale == 1.0 || (weights.dtype().size() > 2 && (scale == 0.0 || (1e-20..1e20).contains(&scale.abs())))
    };
    scales.iter().all(is_tame).then_some([scales, bias])
}

pub(super) fn fuse(graph: &mut Graph, last: &Node, session: &Session) -> Result<Option<Node>> {
    let Some((node, activation)) = activation::split(graph, last) else { return Ok(None) };
    let beside = |x: Id, residual: Id| {
        Some((with_steps(graph, graph.before(x)?).filter(|(conv, _)| conv.is("Conv"))?, residual))
    };
    let plain = with_steps(graph, node).map(|found| (found, ABSENT));
    let Some(((conv, steps), residual)) = plain.or_else(|| node.is("Add").then(|| either(node, beside))?) else {
        return Ok(None);
    };
    let Some(weights) =
        weights_of(graph, conv.input(1)).filter(|weights| weights.dtype().is_float() && weights.dtype().is_rust())
    else {
        return Ok(None);
    };
    let (geometry, is_transposed, shape) = (Conv::parse(&mut conv.parser()), conv.is("ConvTranspose"), weights.shape());
    let (groups, axes) = (geometry.groups, weights.rank() - 2);
    if !shape[0].is_multiple_of(groups) {
        return Ok(None);
    }
    let filters = if is_transposed { shape[1] * groups } else { shape[0] };
    let Some([scales, bias]) = folded(graph, conv, &steps, weights, filters) else { return Ok(None) };
    let [factors, bias] = [&scales, &bias].map(|numbers| Tensor::from_slice(&graph.host, numbers, &[filters]));
    let (bias, factors) = (bias?.cast(weights.dtype().widened())?, factors?.cast(weights.dtype())?);
    let weights = match is_transposed {
        _ if scales.iter().all(|&scale| scale == 1.0) => weights.clone(),
        false => weights.mul(along_channels(&factors, axes + 1)?)?,
        true => {
            let grouped =
                weights.reshape(&[groups, shape[0] / groups, shape[1], weights.len() / shape[0] / shape[1]])?;
            grouped.mul(factors.reshape(&[groups, 1, shape[1], 1])?)?.reshape(shape)?
        }
    };
    let (conv, input) = (conv.clone(), conv.input(0));
    if !graph.afford(&weights) {
        return Ok(None);
    }
    if is_transposed {
        let geometry = ConvTranspose::parse(&mut conv.parser());
        // One that is too large, or wrong, is left for the run to report.
        let prepared = capped(graph.cap, || geometry.prepare(session, &weights, Some(&bias), activation));
        return Ok(prepared
            .ok()
            .map(|layer| fused(last, &TRANSPOSED, vec![input], move |call| geometry.apply(&layer, call.tensor(0)?))));
    }
    let layer = Convolution::new(session, &weights, groups, Some(&bias), activation)?;
    Ok(Some(fused(last, &CONV, vec![input, residual], move |call| {
        layer.apply(call.tensor(0)?, &geometry.slides(call.tensor(0)?, layer.shape())?, call.optional(1))
    })))
}
