//! A product with constant weights, plain or quantised, with the bias, the residual and the activation after it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use anylane_core::Result;
use anylane_runtime::Session;

use super::quantized::{self, Grid};
use super::{activation, either, fused};
use crate::gemm::blocks::Blocks;
use crate::gemm::integer::SAFE_DEPTH;
use crate::gemm::{Linear, Weights};
use crate::layout::{Layout, axis_of};
use crate::onnx::graph::Graph;
use crate::onnx::operators::layers::Gemm;
use crate::onnx::operators::quantize::{Affine, FewBits};
use crate::onnx::operators::{ABSENT, Id, Node, Operator};
use crate::tensor::Storage;
use crate::{DType, Tensor};

/// The inputs are the rows, their zero point and scale if they are bytes, and the residual.
static LINEAR: Operator = Operator::fused("Linear").heavy();

/// A layer may take so many bytes beside its stored weights, however small the model is.
const LEAST_ROOM: usize = 32 << 20;

/// The constants from which a layer's weights are made.
pub(super) enum Source {
    Floats(Tensor),
    /// With their zero points and scales, for an input of bytes.
    Bytes([Tensor; 3]),
    /// With their scales and zero points, along rows and in blocks of so many, for an input of floats.
    Integers([Tensor; 2], Option<Tensor>, usize),
    Codes(FewBits, [Tensor; 2], Option<Tensor>),
}

impl Source {
    pub fn tensors(&self) -> Vec<&Tensor> {
        match self {
            Self::Floats(weights) => vec![weights],
            Self::Bytes(all) => all.iter().collect(),
            Self::Integers(both, zeros, _) | Self::Codes(_, both, zeros) => both.iter().chain(zeros).collect(),
        }
    }

    /// The columns and the type of the product.
    fn product(&self) -> (usize, DType) {
        match self {
            Self::Floats(weights) => (weights.shape()[1], weights.dtype()),
            Self::Bytes([weights, ..]) => (weights.shape()[1], DType::F32),
            Self::Integers([weights, scales], ..) => (weights.shape()[1], scales.dtype()),
            Self::Codes(format, [_, scales], _) => (format.sizes[1], scales.dtype()),
        }
    }
}

/// A constant, by where it lies.
type Place = (usize, Layout);

/// The weights that have been prepared, since a model may use one in many nodes, and in several of its graphs.
#[derive(Default)]
pub(in crate::onnx) struct Shared {
    weights: HashMap<(Vec<Place>, [usize; 5]), Arc<Weights>>,
    /// What keeps the addresses of those constants from being used again.
    held: Vec<Weak<Storage>>,
    /// The addresses of constants that a `Gather` reads, and the bytes of all constants.
    tables: HashSet<usize>,
    stored: usize,
}

pub(super) fn address(tensor: &Tensor) -> usize {
    Arc::as_ptr(&tensor.storage).addr()
}

impl Shared {
    pub(super) fn survey(&mut self, graph: &Graph) {
        let gathers = graph.nodes.iter().flatten().filter(|node| node.is("Gather"));
        for table in gathers.filter_map(|node| graph.constant(node.input(0))) {
            self.tables.insert(address(table));
            self.held.push(Arc::downgrade(&table.storage));
        }
        let constants = graph.values.iter().filter_map(|value| value.constant.as_ref());
        let sizes: HashMap<_, _> =
            constants.map(|constant| (address(constant), constant.storage.bytes.size())).collect();
        self.stored = self.stored.max(sizes.values().sum());
    }

    /// The bytes that a packed copy of weights may take: a quarter of the model's; and less than their own, if they stay.
    fn room(&self, weights: &Tensor) -> usize {
        let own = if self.tables.contains(&address(weights)) { weights.storage.bytes.size() / 2 } else { usize::MAX };
        own.min(self.stored / 4).max(LEAST_ROOM)
    }

    /// Weights that are wrong, or beyond the budget, are left for the run.
    pub(super) fn weights(
        &mut self,
        graph: &mut Graph,
        session: &Session,
        source: &Source,
    ) -> Result<Option<Arc<Weights>>> {
        let tensors = source.tensors();
        let format = match *source {
            Source::Integers(_, _, block) => [0, block, 0, 0, 0],
            Source::Codes(FewBits { format: [bits, block], sizes: [k, n], may_round }, ..) => {
                [bits, block, k, n, may_round.into()]
            }
            _ => [0; 5],
        };
        let key = (tensors.iter().map(|tensor| (address(tensor), tensor.layout.clone())).collect(), format);
        if let Some(weights) = self.weights.get(&key) {
            return Ok(Some(Arc::clone(weights)));
        }
        if !tensors[0].is_stored_whole() || !graph.afford(tensors[0]) {
            return Ok(None);
        }
        let blocks = |blocks: Result<Blocks>| blocks.ok().map(|blocks| Weights::blocks(session, &blocks));
        let weights = match source {
            Source::Floats(weights) => Some(Weights::floats(session, weights, self.room(weights))),
            Source::Bytes([weights, zeros, scales]) => Some(Weights::bytes(session, weights, zeros, scales)),
            Source::Integers([values, scales], zeros, block) => {
                blocks(Blocks::of_integers(values, scales, zeros.as_ref(), *block))
            }
            Source::Codes(format, [codes, scales], zeros) => blocks(format.blocks(codes, scales, zeros.as_ref())),
        };
        let weights = weights.transpose()?.map(Arc::new);
        self.held.extend(tensors.iter().map(|tensor| Arc::downgrade(&tensor.storage)));
        self.weights.extend(weights.clone().map(|weights| (key, weights)));
        Ok(weights)
    }
}

/// A product: its rows with any zero point and scale, its weights, and its bias.
type Product = ([Id; 3], Source, Id);

/// A constant as `[k, n]`.
fn matrix(graph: &Graph, id: Id, is_transposed: bool) -> Option<Tensor> {
    graph
        .constant(id)
        .filter(|weights| weights.rank() == 2 && !weights.is_empty())?
        .transpose(0, is_transposed.into())
        .ok()
}

/// An input that may be left out, if it is constant.
pub(super) fn optional(graph: &Graph, id: Id) -> Option<Option<Tensor>> {
    if id == ABSENT { Some(None) } else { graph.constant(id).cloned().map(Some) }
}

/// The product of the floats `x` with `weights`.
fn of_floats(graph: &Graph, [x, weights]: [Id; 2], is_transposed: bool) -> Option<([Id; 3], Source)> {
    let Some(stored) = graph.producer(weights, "DequantizeLinear") else {
        let weights = matrix(graph, weights, is_transposed)
            .filter(|weights| weights.dtype().is_float() && weights.dtype().is_rust());
        return Some(([x, ABSENT, ABSENT], Source::Floats(weights?)));
    };
    let (values, columns) = (matrix(graph, stored.input(0), is_transposed)?, usize::from(!is_transposed));
    let input = graph.producer(x, "DequantizeLinear").filter(|input| Grid::of(graph, input).is_some());
    if let Some((input, [zeros, scales])) = input.zip(quantized::constants(graph, stored, columns))
        && values.shape()[0] <= SAFE_DEPTH
    {
        return Some(([0, 2, 1].map(|index| input.input(index)), Source::Bytes([values, zeros, scales])));
    }
    let affine = Affine::parse(&mut stored.parser());
    let is_along = |axis| axis_of(affine.axis, 2).ok() == Some(axis);
    let grid = |numbers: Tensor| match numbers.shape() {
        _ if numbers.len() == 1 => numbers.reshape(&[1, 1]).ok(),
        [_] if affine.block == 0 && is_along(columns) => numbers.unsqueeze(0).ok(),
        [_, _] if affine.block > 0 && is_along(1 - columns) => numbers.transpose(0, is_transposed.into()).ok(),
        _ => None,
    };
    let scales = graph
        .constant(stored.input(1))
        .filter(|scales| scales.dtype().is_rust() && affine.output.is_none_or(|dtype| dtype == scales.dtype()));
    let zeros = optional(graph, stored.input(2))?.map_or(Some(None), |zeros| grid(zeros).map(Some))?;
    Some(([x, ABSENT, ABSENT], Source::Integers([values, grid(scales?.clone())?], zeros, affine.block)))
}

/// The sums of bytes that were quantised in this run, times both scales.
fn of_bytes(graph: &Graph, floats: Id, both_scales: Id) -> Option<Product> {
    let cast = graph.fusable(floats, "Cast").filter(|cast| cast.parser().dtype("to") == Some(DType::F32))?;
    let integers = graph.fusable(cast.input(0), "MatMulInteger")?;
    let &[values, scale, zero] = &graph.producer(integers.input(0), "DynamicQuantizeLinear")?.outputs[..] else {
        return None;
    };
    let scales = either(graph.producer(both_scales, "Mul")?, |of_input, scales| (of_input == scale).then_some(scales))?;
    let weights = matrix(graph, integers.input(1), false).filter(|weights| weights.dtype().is_byte())?;
    let zeros =
        optional(graph, integers.input(3))?.or_else(|| Tensor::zeros(&graph.host, &[], weights.dtype()).ok())?;
    let (scales, columns) = (graph.constant(scales)?.clone(), weights.shape()[1]);
    let fits = is_row(&zeros, columns, weights.dtype()) && is_row(&scales, columns, DType::F32);
    (fits && zero != ABSENT && integers.input(2) == zero).then_some((
        [values, zero, scale],
        Source::Bytes([weights, zeros, scales]),
        ABSENT,
    ))
}

fn is_row(row: &Tensor, columns: usize, dtype: DType) -> bool {
    row.dtype() == dtype && row.rank() <= 1 && [1, columns].contains(&row.len())
}

fn product(graph: &Graph, node: &Node) -> Option<Product> {
    let operands = [node.input(0), node.input(1)];
    match node.operator.name {
        _ if node.is_fused => None,
        "MatMul" => of_floats(graph, operands, false).map(|(inputs, source)| (inputs, source, ABSENT)),
        "Gemm" => match Gemm::parse(&mut node.parser()) {
            Gemm { factors: [1.0, 1.0], transposes: [false, is_transposed] } => {
                of_floats(graph, operands, is_transposed).map(|(inputs, source)| (inputs, source, node.input(2)))
            }
            _ => None,
        },
        "Mul" => either(node, |floats, both_scales| of_bytes(graph, floats, both_scales)),
        "com.microsoft.MatMulNBits" => {
            let both = [graph.constant(node.input(1))?.clone(), graph.constant(node.input(2))?.clone()];
            let source = Source::Codes(FewBits::parse(&mut node.parser()), both, optional(graph, node.input(3))?);
            Some(([node.input(0), ABSENT, ABSENT], source, node.input(5)))
        }
        _ => None,
    }
}

/// The product that `node` is, or adds a bias to.
pub(super) fn biased(graph: &Graph, node: &Node) -> Option<Product> {
    let beside = |x: Id, bias: Id| match product(graph, graph.before(x)?)? {
        (inputs, source, ABSENT) => Some((inputs, source, bias)),
        _ => None,
    };
    let fits = |(_, source, bias): &Product| {
        let (columns, dtype) = source.product();
        *bias == ABSENT || graph.constant(*bias).is_some_and(|bias| is_row(bias, columns, dtype))
    };
    if node.is("Add") {
        either(node, |x, bias| beside(x, bias).filter(fits))
    } else {
        product(graph, node).filter(fits)
    }
}

pub(super) fn fuse(graph: &mut Graph, last: &Node, session: &Session, shared: &mut Shared) -> Result<Option<Node>> {
    let Some((node, activation)) = activation::split(graph, last) else { return Ok(None) };
    let beside = |x: Id, residual: Id| Some((biased(graph, graph.before(x)?)?, residual));
    let found = biased(graph, node)
        .map(|product| (product, ABSENT))
        .or_else(|| node.is("Add").then(|| either(node, beside))?);
    let Some(((inputs, source, bias), residual)) = found else { return Ok(None) };
    let Some(weights) = shared.weights(graph, session, &source)? else { return Ok(None) };
    let layer = Linear::new(session, weights, graph.constant(bias), activation)?;
    Ok(Some(fused(last, &LINEAR, [&inputs[..], &[residual]].concat(), move |call| {
        layer.apply(call.tensor(0)?, call.optional(1).zip(call.optional(2)), call.optional(3))
    })))
}
