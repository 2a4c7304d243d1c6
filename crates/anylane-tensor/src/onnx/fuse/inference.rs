//! What can be told of each value before a run: its type, and how many axes it has at least. So a cast to the same type
//! goes, and a constant loses the axes of size 1 that only line it up.

use anylane_core::Result;

use crate::onnx::graph::Graph;
use crate::onnx::operators::{ABSENT, Body, Id, Node};
use crate::{DType, Tensor};

/// The operators whose result has the type and the number of axes of their first input.
const ALIKE: [&str; 17] = [
    "AveragePool",
    "BatchNormalization",
    "Concat",
    "Conv",
    "ConvTranspose",
    "GlobalAveragePool",
    "GroupNormalization",
    "InstanceNormalization",
    "LayerNormalization",
    "MaxPool",
    "Pad",
    "Pow",
    "Resize",
    "Slice",
    "Softmax",
    "Split",
    "Transpose",
];

fn dtype(graph: &Graph, node: &Node) -> Option<DType> {
    let of = |index: usize| graph.values[node.input(index)].dtype;
    match node.operator.name {
        "Cast" => node.parser().dtype("to"),
        "Shape" | "Size" => Some(DType::I64),
        "Add" | "Div" | "Gemm" | "MatMul" | "Max" | "Min" | "Mod" | "Mul" | "Sub" => of(0).or(of(1)),
        "Where" => of(1).or(of(2)),
        "Erf" | "Expand" | "Flatten" | "Gather" | "Neg" | "Range" | "ReduceMean" | "Relu" | "Reshape" | "Sigmoid"
        | "Sqrt" | "Squeeze" | "Tanh" | "Unsqueeze" => of(0),
        name => of(0).filter(|_| ALIKE.contains(&name)),
    }
}

fn least_rank(graph: &Graph, node: &Node) -> usize {
    let of = |index: usize| graph.values[node.input(index)].least_rank;
    match node.operator.name {
        _ if matches!(node.body, Body::Pointwise(_)) => (0..node.inputs.len()).map(of).max().unwrap_or(0),
        "Conv" | "ConvInteger" | "ConvTranspose" => of(1),
        name if ALIKE.contains(&name) => of(0),
        "DequantizeLinear" | "DynamicQuantizeLinear" | "QuantizeLinear" | "RMSNormalization" => of(0),
        "Gather" if of(0) > 0 => of(0) + of(1) - 1,
        "Flatten" => 2,
        "Gemm" => of(0).min(2),
        "MatMul" | "MatMulInteger" if of(1) >= 2 => of(0),
        "ReduceMean" if node.parser().flag("keepdims", true) => of(0),
        "Reshape" => match (graph.constant(node.input(1)), graph.producer(node.input(1), "Concat")) {
            (Some(sizes), _) => sizes.len(),
            (_, Some(joined)) => joined.inputs.iter().map(|&id| least_len(graph, id)).sum(),
            _ => 0,
        },
        _ => 0,
    }
}

/// Of a list of sizes. One that comes from a single size of a shape has that size.
fn least_len(graph: &Graph, id: Id) -> usize {
    let is_one_size = || {
        let gather = graph.producer(graph.producer(id, "Unsqueeze")?.input(0), "Gather")?;
        graph.producer(gather.input(0), "Shape").and(graph.scalar(gather.input(1)))
    };
    graph.constant(id).map_or_else(|| is_one_size().is_some().into(), Tensor::len)
}

pub(super) fn run(graph: &mut Graph) -> Result<()> {
    for value in &mut graph.values {
        if let Some(constant) = &value.constant {
            (value.dtype, value.least_rank) = (Some(constant.dtype()), constant.rank());
        }
    }
    let mut same_as: Vec<Id> = (0..graph.values.len()).collect();
    for place in 0..graph.nodes.len() {
        let Some(mut node) = graph.nodes[place].take() else { continue };
        node.inputs.iter_mut().for_each(|id| *id = same_as[*id]);
        let (output, known) = (node.outputs[0], (dtype(graph, &node), least_rank(graph, &node)));
        if output != ABSENT {
            (graph.values[output].dtype, graph.values[output].least_rank) = known;
            if node.is("Cast") && known.0 == graph.values[node.input(0)].dtype && known.0.is_some_and(DType::is_rust) {
                same_as[output] = node.input(0);
            }
        }
        if matches!(node.body, Body::Pointwise(_)) {
            trim_constants(graph, &mut node)?;
        }
        graph.nodes[place] = Some(node);
    }
    graph.count_uses();
    Ok(())
}

fn trim_constants(graph: &mut Graph, node: &mut Node) -> Result<()> {
    let variables = node.inputs.iter().map(|&id| &graph.values[id]).filter(|value| value.constant.is_none());
    let known = variables.map(|value| value.least_rank).max().unwrap_or(0);
    for input in &mut node.inputs {
        let Some(constant) = graph.constant(*input).filter(|constant| constant.rank() <= known) else { continue };
        let ones = constant.shape().iter().take_while(|&&size| size == 1).count();
        if ones > 0 {
            *input = graph.add(Some(constant.reshape(&constant.shape()[ones..])?));
        }
    }
    Ok(())
}
