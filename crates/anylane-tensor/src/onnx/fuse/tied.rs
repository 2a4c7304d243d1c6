//! A quantised table of embeddings that is also the weights of a layer is held once, as that layer has it.

use std::collections::HashMap;

use anylane_core::Result;
use anylane_runtime::Session;

use super::linear::{Shared, Source, address, biased, optional};
use super::{fused, rewrite};
use crate::layout::axis_of;
use crate::onnx::graph::Graph;
use crate::onnx::operators::quantize::BlockTable;
use crate::onnx::operators::{Node, Operator};
use crate::{DType, Tensor};

static GATHER: Operator = Operator::fused("Gather").host_from(0).heavy();

/// A matrix of codes: its format, its sizes, and the elements of its codes, scales and zero points, in whatever shapes.
type Identity = ([usize; 2], [usize; 2], Vec<([usize; 3], DType)>);

fn identity(format: [usize; 2], sizes: [usize; 2], parts: &[&Tensor]) -> Option<Identity> {
    let elements = |part: &&Tensor| {
        part.layout.is_dense().then(|| ([address(part), part.layout.offset, part.len()], part.dtype()))
    };
    Some((format, sizes, parts.iter().map(elements).collect::<Option<_>>()?))
}

fn of_layer(graph: &Graph, node: &Node) -> Option<(Identity, Source)> {
    let (_, source, _) = node.is("com.microsoft.MatMulNBits").then(|| biased(graph, node))??;
    let Source::Codes(codes, ..) = source else { return None };
    Some((identity(codes.format, codes.sizes, &source.tensors())?, source))
}

/// The rows of the table are the columns of the matrix.
fn of_table(graph: &Graph, node: &Node) -> Option<Identity> {
    let BlockTable { format, axes } =
        node.is("com.microsoft.GatherBlockQuantized").then(|| BlockTable::parse(&mut node.parser()))?;
    let (codes, scales) = (graph.constant(node.input(0))?, graph.constant(node.input(2))?);
    let (&[n, bytes], zeros) = (codes.shape(), optional(graph, node.input(3))?) else { return None };
    let parts: Vec<_> = [codes, scales].into_iter().chain(&zeros).collect();
    let fits = axes.map(|axis| axis_of(axis, 2).ok()) == [Some(0), Some(1)]
        && parts.iter().all(|part| part.rank() == 2 && part.shape()[0] == n)
        && zeros.as_ref().is_none_or(|zeros| zeros.dtype() == DType::U8);
    identity(format, [bytes.checked_mul(8 / format[0])?, n], &parts).filter(|_| fits)
}

/// It goes before the layers are fused, so that the stored table is dropped as soon as its layer is.
pub(super) fn run(graph: &mut Graph, session: &Session, shared: &mut Shared) -> Result<()> {
    let layers: HashMap<_, _> = graph.nodes.iter().flatten().filter_map(|node| of_layer(graph, node)).collect();
    rewrite(graph, |graph, node| {
        let Some(source) = of_table(graph, node).and_then(|table| layers.get(&table)) else { return Ok(None) };
        Ok(shared.weights(graph, session, source)?.map(|weights| {
            fused(node, &GATHER, vec![node.input(1)], move |call| weights.columns(call.session, call.tensor(0)?))
        }))
    })
}
