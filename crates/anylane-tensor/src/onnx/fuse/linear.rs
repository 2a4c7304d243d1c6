//! A product with constant weights, plain or quantised, with the bias and the activation after it.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use anylane_core::Result;
use anylane_runtime::Session;

use super::{either, fused};
use crate::activation::Activation;
use crate::gemm::Linear;
use crate::onnx::graph::Graph;
use crate::onnx::operators::pointwise::gelu_form;
use crate::onnx::operators::{ABSENT, Fused, Id, LAYER, Node};
use crate::proto::types::code;
use crate::{DType, Tensor};

/// The constants of a layer.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Constants {
    weights: Id,
    is_transposed: bool,
    /// Of quantised weights.
    zeros: Id,
    scales: Id,
    bias: Id,
    activation: Option<Activation>,
}

/// The layers that have been made, since some models use one many times.
pub(super) type Layers = HashMap<Constants, Fused>;

/// The inputs and the constants of the product that `node` ends.
fn product(graph: &Graph, node: &Node) -> Option<(Vec<Id>, Constants)> {
    let plain = Constants { weights: node.input(1), ..Constants::default() };
    let is_one = |name| node.attributes.float(name).is_none_or(|factor| factor == 1.0);
    let flag = |name| node.attributes.flag(name, false);
    match node.operator.name {
        "MatMul" => Some((vec![node.input(0)], plain)),
        "Gemm" if is_one("alpha") && is_one("beta") && !flag("transA") => {
            Some((vec![node.input(0)], Constants { is_transposed: flag("transB"), bias: node.input(2), ..plain }))
        }
        "Mul" => either(node, |floats, both_scales| {
            let is_to_f32 = |cast: &&Node| cast.attributes.int("to") == Some(code(DType::F32).into());
            let cast = graph.fusable(floats, "Cast").filter(is_to_f32)?;
            let integers = graph.fusable(cast.input(0), "MatMulInteger")?;
            let quantize = graph.producer(integers.input(0), "DynamicQuantizeLinear")?;
            let &[values, scale, zero] = &quantize.outputs[..] else { return None };
            let scales =
                either(graph.producer(both_scales, "Mul")?, |of_input, scales| (of_input == scale).then_some(scales))?;
            let constants =
                Constants { weights: integers.input(1), zeros: integers.input(3), scales, ..Constants::default() };
            (zero != ABSENT && integers.input(2) == zero).then_some((vec![values, zero, scale], constants))
        }),
        _ => None,
    }
}

/// The node before `node`, if nothing else uses its result.
fn before(graph: &Graph, id: Id) -> Option<&Node> {
    graph.nodes[graph.values[id].producer?].as_ref().filter(|_| graph.values[id].uses == 1)
}

fn layer(graph: &Graph, last: &Node) -> Option<(Vec<Id>, Constants)> {
    let relu = last.is("Relu").then_some(Activation::Relu);
    let activation = if last.is("Gelu") { Some(gelu_form(&last.attributes).ok()?) } else { relu };
    let node = if activation.is_some() { before(graph, last.input(0))? } else { last };
    let biased = |x: Id, bias: Id| {
        let (inputs, constants) =
            product(graph, before(graph, x)?).filter(|(_, constants)| constants.bias == ABSENT)?;
        graph.constant(bias).map(|_| (inputs, Constants { bias, ..constants }))
    };
    let (inputs, constants) = if node.is("Add") { either(node, biased) } else { product(graph, node) }?;
    Some((inputs, Constants { activation, ..constants }))
}

/// The weights as `[k, n]`, if the constants have the shapes and types of a layer.
fn checked_weights(graph: &Graph, constants: Constants) -> Option<Tensor> {
    let stored = graph.constant(constants.weights).filter(|weights| weights.rank() == 2 && !weights.is_empty())?;
    let is_stored_whole = stored.len() <= stored.bytes.len();
    let weights = stored.transpose(0, constants.is_transposed.into()).ok().filter(|_| is_stored_whole)?;
    let fits = |id: Id, dtype: DType| {
        let is_row = |row: &Tensor| row.rank() <= 1 && [1, weights.shape()[1]].contains(&row.len());
        graph.constant(id).is_some_and(|row| row.dtype() == dtype && is_row(row))
    };
    let (is_sound, float) = match weights.dtype() {
        dtype if constants.scales == ABSENT => (dtype.is_float(), dtype),
        dtype => (dtype.is_byte() && fits(constants.zeros, dtype) && fits(constants.scales, DType::F32), DType::F32),
    };
    (is_sound && (constants.bias == ABSENT || fits(constants.bias, float))).then_some(weights)
}

pub(super) fn fuse(graph: &mut Graph, last: &Node, session: &Session, layers: &mut Layers) -> Result<Option<Node>> {
    let Some((inputs, constants)) = layer(graph, last) else { return Ok(None) };
    if let Entry::Vacant(entry) = layers.entry(constants) {
        let Some(weights) = checked_weights(graph, constants).filter(|weights| graph.afford(weights)) else {
            return Ok(None);
        };
        let quantization = graph.constant(constants.zeros).zip(graph.constant(constants.scales));
        let layer = Linear::new(session, &weights, quantization, graph.constant(constants.bias), constants.activation)?;
        entry.insert(Arc::new(move |call| layer.apply(call.tensor(0)?, call.optional(1).zip(call.optional(2)))));
    }
    Ok(Some(fused(last, &LAYER, inputs, Arc::clone(&layers[&constants]))))
}
