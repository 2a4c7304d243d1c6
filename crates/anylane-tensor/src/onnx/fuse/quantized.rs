//! Operators between `DequantizeLinear` and `QuantizeLinear`, which can work on the integers themselves.

use anylane_core::Result;
use anylane_runtime::Session;
use anylane_runtime::internal::context;

use super::convolution::weights_of;
use super::{activation, fused};
use crate::dtype::Number;
use crate::nn::window::QuantizedConvolution;
use crate::onnx::graph::Graph;
use crate::onnx::operators::quantize::{Affine, Conversion};
use crate::onnx::operators::windows::Conv;
use crate::onnx::operators::{self, ABSENT, Id, Node, Operator};
use crate::{DType, Tensor};

static CONV: Operator = Operator::fused("QLinearConv").heavy();

/// The one scale and zero point of a node that makes bytes from `f32`, or the reverse.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    scale: f32,
    zero: (DType, Number),
}

impl Grid {
    pub fn of(graph: &Graph, node: &Node) -> Option<Self> {
        let [scale, zero] =
            [1, 2].map(|index| graph.constant(node.input(index)).filter(|one| one.len() == 1 && one.rank() <= 1));
        let (scale, zero, affine) = (scale?.to_scalar::<f32>().ok()?, zero?, Affine::parse(&mut node.parser()));
        let is_plain = affine.precision.is_none()
            && affine.output.is_none_or(|dtype| dtype == DType::F32 || dtype == zero.dtype());
        let grid = Self { scale, zero: (zero.dtype(), zero.numbers(Ok).ok()?[0]) };
        (is_plain && zero.dtype().is_byte() && (1e-20..1e20).contains(&scale)).then_some(grid)
    }

    fn is(self, other: Self) -> bool {
        let key = |Self { scale, zero: (dtype, zero) }| (scale, dtype, zero.to_f64());
        key(self) == key(other)
    }
}

/// The zero points and the scales, each one or a list, of constant bytes that vary along `axis` at most.
pub(super) fn constants(graph: &Graph, dequantize: &Node, axis: usize) -> Option<[Tensor; 2]> {
    let (values, affine) = (graph.constant(dequantize.input(0))?, Affine::parse(&mut dequantize.parser()));
    let is_along = affine.block == 0 && crate::layout::axis_of(affine.axis, values.rank()).ok() == Some(axis);
    let list = |id: Id, dtype: DType| {
        let list = graph.constant(id).filter(|list| list.dtype() == dtype)?;
        (list.len() == 1 || (is_along && list.shape() == [values.shape()[axis]])).then(|| list.reshape(&[-1]).ok())?
    };
    let zeros = match dequantize.input(2) {
        ABSENT => Tensor::zeros(&graph.host, &[1], values.dtype()).ok()?,
        id => list(id, values.dtype())?,
    };
    (values.dtype().is_byte() && affine.output.is_none_or(|dtype| dtype == DType::F32))
        .then_some([zeros, list(dequantize.input(1), DType::F32)?])
}

/// What only moves or picks elements gives the same bytes without their floats.
pub(super) fn moved(graph: &Graph, last: &Node) -> Option<Node> {
    const MOVES: [&str; 6] = ["Flatten", "MaxPool", "Reshape", "Squeeze", "Transpose", "Unsqueeze"];
    let node = graph.before(last.input(0)).filter(|node| last.is("QuantizeLinear") && node.outputs.len() == 1)?;
    let first = graph.producer(node.input(0), "DequantizeLinear").filter(|_| MOVES.iter().any(|name| node.is(name)))?;
    let inputs = [&[first.input(0)], &node.inputs[1..]].concat();
    Grid::of(graph, first)?.is(Grid::of(graph, last)?).then(|| Node {
        inputs,
        outputs: last.outputs.clone(),
        ..node.clone()
    })
}

/// Only the rows that are taken from a table become floats.
pub(super) fn looked_up(graph: &Graph, last: &Node) -> Option<Node> {
    static GATHER: Operator = Operator::fused("Gather").host_from(3);
    let first = graph.producer(last.input(0), "DequantizeLinear").filter(|_| last.is("Gather"))?;
    Grid::of(graph, first)?;
    let (inputs, nodes) =
        (vec![first.input(0), first.input(1), first.input(2), last.input(1)], [last.clone(), first.clone()]);
    Some(fused(last, &GATHER, inputs, move |call| {
        let [table, scale, zero, indices] = [0, 1, 2, 3].map(|index| call.optional(index).cloned());
        let rows = nodes[0].run(&[table, indices], call.session, call.host)?.pop();
        Ok(nodes[1].run(&[rows, scale, zero], call.session, call.host)?.remove(0))
    }))
}

/// With one scale, a conversion is a step of a formula.
pub(super) fn pointwise(graph: &mut Graph, node: &Node) -> Result<Option<Node>> {
    let convert: Conversion = match node.operator.name {
        "DequantizeLinear" => Affine::dequantize,
        "QuantizeLinear" => Affine::quantize,
        _ => return Ok(None),
    };
    let (mut inputs, affine) = (node.inputs.clone(), Affine::parse(&mut node.parser()));
    for id in inputs[1..].iter_mut().filter(|id| **id != ABSENT) {
        let Some(one) = graph.constant(*id).filter(|one| one.len() == 1) else { return Ok(None) };
        *id = graph.add(Some(one.reshape(&[])?));
    }
    let body = operators::pointwise(move |call| {
        convert(affine, call.formula, [call.term(0)?, call.term(1)?], call.optional(2))
    });
    Ok(Some(Node { inputs, body, is_fused: true, ..node.clone() }))
}

/// A convolution of bytes with constant ones, in one group, on the CPU.
pub(super) fn convolution(graph: &mut Graph, last: &Node, session: &Session) -> Result<Option<Node>> {
    let Some(cores) = context(session).cores_for_work() else { return Ok(None) };
    let output = last.is("QuantizeLinear").then(|| Grid::of(graph, last)).flatten();
    let end = if output.is_some() { graph.before(last.input(0)) } else { Some(last) };
    let Some((node, activation)) = end.and_then(|end| activation::split(graph, end)) else { return Ok(None) };
    let bounds = activation.map_or(Some([f32::NEG_INFINITY, f32::INFINITY]), |any| any.bounds());
    let is_integer = last.is("ConvInteger");
    if !(node.is("Conv") || is_integer) || (output.is_some() && bounds.is_none()) {
        return Ok(None);
    }
    let geometry = Conv::parse(&mut node.parser());
    let found = if is_integer { of_integers(graph, node) } else { between_grids(graph, node) };
    let Some(Operands { inputs, weights, zeros, floats }) =
        found.filter(|found| geometry.groups == 1 && graph.afford(&found.weights))
    else {
        return Ok(None);
    };
    let (layer, divisor) = (QuantizedConvolution::new(cores, &weights, &zeros)?, output.map_or(1.0, |grid| grid.scale));
    let floats =
        floats.map(|lists| lists.map(|list| list.into_iter().map(|number| number / divisor).collect::<Vec<_>>()));
    Ok(Some(fused(last, &CONV, inputs.into(), move |call| {
        let x = call.tensor(0)?;
        let zero = call.optional(1).cloned().map_or_else(|| Tensor::zeros(call.session, &[], x.dtype()), Ok)?;
        let (input, slides) = ([x, &zero], geometry.slides(x, layer.shape())?);
        match (&floats, output.zip(bounds)) {
            (None, _) => layer.sums(input, &slides),
            (Some([scales, bias]), None) => layer.floats(input, &slides, [scales, bias], activation),
            (Some([scales, bias]), Some((grid, bounds))) => {
                layer.bytes(input, &slides, [scales, bias], bounds.map(|bound| bound / divisor), grid.zero)
            }
        }
    })))
}

struct Operands {
    /// The bytes and their zero point.
    inputs: [Id; 2],
    weights: Tensor,
    zeros: Tensor,
    /// The scale and the bias of each filter, if the sums become floats.
    floats: Option<[Vec<f32>; 2]>,
}

fn of_integers(graph: &Graph, node: &Node) -> Option<Operands> {
    let weights = weights_of(graph, node.input(1)).filter(|weights| weights.dtype().is_byte())?.clone();
    let fits = |zeros: &&Tensor| {
        zeros.dtype() == weights.dtype() && (zeros.len() == 1 || zeros.shape() == &weights.shape()[..1])
    };
    let zeros = match node.input(3) {
        ABSENT => Tensor::zeros(&graph.host, &[1], weights.dtype()).ok()?,
        id => graph.constant(id).filter(fits)?.reshape(&[-1]).ok()?,
    };
    Some(Operands { inputs: [node.input(0), node.input(2)], weights, zeros, floats: None })
}

fn between_grids(graph: &Graph, node: &Node) -> Option<Operands> {
    let [input, stored] = [0, 1].map(|index| graph.producer(node.input(index), "DequantizeLinear"));
    let (input, grid, weights) = (input?, Grid::of(graph, input?)?, weights_of(graph, stored?.input(0))?.clone());
    let ([zeros, scales], filters) = (constants(graph, stored?, 0)?, weights.shape()[0]);
    let bias = match node.input(2) {
        ABSENT => vec![0.0; filters],
        id => graph.constant(id).filter(|bias| bias.shape() == [filters])?.to_vec().ok()?,
    };
    let scales = scales
        .broadcast_to(&[filters])
        .ok()?
        .to_vec::<f32>()
        .ok()?
        .into_iter()
        .map(|scale| scale * grid.scale)
        .collect();
    // No sum may pass `i32`, since the model has it as a float.
    let is_exact = weights.len() / filters <= crate::gemm::integer::SAFE_DEPTH;
    is_exact.then(|| Operands {
        inputs: [input.input(0), input.input(2)],
        weights,
        zeros,
        floats: Some([scales, bias]),
    })
}
