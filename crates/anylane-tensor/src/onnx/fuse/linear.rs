//! A product with constant weights, plain or quantised, with the bias and the activation after it.

use std::collections::HashMap;
use std::sync::Arc;

use anylane_core::Result;
use anylane_runtime::Session;

use super::{either, fused};
use crate::gemm::{Linear, QuantizedLinear};
use crate::onnx::graph::Graph;
use crate::onnx::operators::pointwise::gelu_form;
use crate::onnx::operators::{ABSENT, Call, Fused, Id, LAYER, Node};
use crate::proto::types::code;
use crate::smooth::Activation;
use crate::{DType, Tensor};

/// The constants of a layer.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Constants {
    weights: Id,
    is_transposed: bool,
    /// Of quantised weights.
    zeros: Id,
    scales: Id,
    bias: Id,
    activation: Option<Activation>,
}

/// Those that have been made, since some models use one many times.
pub(super) struct Layers<'a> {
    session: &'a Session,
    made: HashMap<Constants, Fused>,
}

/// The inputs and the constants of the product that `node` ends.
fn product(graph: &Graph, node: &Node) -> Option<(Vec<Id>, Constants)> {
    let plain = Constants { weights: node.input(1), ..Constants::default() };
    let is_one = |name| node.float(name).is_none_or(|factor| factor == 1.0);
    match node.operator.name {
        "MatMul" => Some((vec![node.input(0)], plain)),
        "Gemm" if is_one("alpha") && is_one("beta") && !node.flag("transA", false) => Some((
            vec![node.input(0)],
            Constants { is_transposed: node.flag("transB", false), bias: node.input(2), ..plain },
        )),
        "Mul" => either(node, |floats, both_scales| {
            let cast =
                graph.only_for_this(floats, "Cast").filter(|cast| cast.int("to") == Some(code(DType::F32).into()))?;
            let integers = graph.only_for_this(cast.input(0), "MatMulInteger")?;
            let &[values, scale, zero] = &graph.made_by(integers.input(0), "DynamicQuantizeLinear")?.outputs[..] else {
                return None;
            };
            let scales =
                either(graph.made_by(both_scales, "Mul")?, |of_input, scales| (of_input == scale).then_some(scales))?;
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
    let activation =
        if last.is("Gelu") { Some(gelu_form(last).ok()?) } else { last.is("Relu").then_some(Activation::Relu) };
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
    let weights = stored
        .transpose(0, constants.is_transposed.into())
        .ok()
        .filter(|weights| weights.len() <= weights.bytes.len())?;
    let fits = |id: Id, dtype: DType| {
        graph
            .constant(id)
            .is_some_and(|row| row.dtype() == dtype && row.rank() <= 1 && [1, weights.shape()[1]].contains(&row.len()))
    };
    let (is_sound, float) = match weights.dtype() {
        dtype if constants.scales == ABSENT => (dtype.is_float(), dtype),
        dtype => (dtype.is_byte() && fits(constants.zeros, dtype) && fits(constants.scales, DType::F32), DType::F32),
    };
    (is_sound && (constants.bias == ABSENT || fits(constants.bias, float))).then_some(weights)
}

impl<'a> Layers<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, made: HashMap::new() }
    }

    pub fn fuse(&mut self, graph: &mut Graph, last: &Node) -> Result<Option<Node>> {
        let Some((inputs, constants)) = layer(graph, last) else { return Ok(None) };
        if !self.made.contains_key(&constants) {
            let Some(weights) = checked_weights(graph, constants).filter(|weights| graph.afford(weights)) else {
                return Ok(None);
            };
            self.made.insert(constants, self.make(graph, &weights, constants)?);
        }
        let body = Arc::clone(&self.made[&constants]);
        Ok(Some(fused(last, &LAYER, inputs, move |call| body(call))))
    }

    fn make(&self, graph: &Graph, weights: &Tensor, constants: Constants) -> Result<Fused> {
        let bias = graph.constant(constants.bias);
        let Some((zeros, scales)) = graph.constant(constants.zeros).zip(graph.constant(constants.scales)) else {
            let layer = Linear::new(self.session, weights, bias, constants.activation)?;
            return Ok(Arc::new(move |call: &Call<'_>| layer.apply(call.tensor(0)?)));
        };
        let layer = QuantizedLinear::new(self.session, [weights, zeros, scales], bias, constants.activation)?;
        Ok(Arc::new(move |call: &Call<'_>| layer.apply([call.tensor(0)?, call.tensor(1)?, call.tensor(2)?])))
    }
}
