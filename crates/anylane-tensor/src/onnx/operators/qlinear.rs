//! The operators that take and give quantised values, as functions: each dequantises its inputs, computes on floats, and
//! quantises the result. A pass then turns those with constant weights into products of bytes.

use super::windows::ATTRIBUTES;
use super::{ABSENT, ANY, Body, Expansion, Id, Operator, Parser, function};
use crate::DType;
use crate::proto::Attribute;

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("QLinearConv", [8, 9], convolution),
    Operator::new("QLinearMatMul", [8, 8], |_| {
        function(|graph| {
            let [a, a_scale, a_zero, b, b_scale, b_zero, scale, zero] = graph.inputs();
            let operands = [dequantize(graph, [a, a_scale, a_zero], -2), dequantize(graph, [b, b_scale, b_zero], -1)];
            let product = graph.node("MatMul", &operands, &[]);
            vec![quantize(graph, product, [scale, zero, a])]
        })
    }),
    Operator::new("com.microsoft.DequantizeLinear", [2, 3], |node| same(node, "DequantizeLinear")),
    Operator::new("com.microsoft.DynamicQuantizeMatMul", [3, 5], |_| {
        function(|graph| {
            let [a, b, b_scale, b_zero, bias] = graph.inputs();
            let quantized = graph.nodes("DynamicQuantizeLinear", &[a], &[], 3);
            vec![graph.node(
                "com.microsoft.MatMulIntegerToFloat",
                &[quantized[0], b, quantized[1], b_scale, quantized[2], b_zero, bias],
                &[],
            )]
        })
    }),
    Operator::new("com.microsoft.MatMulIntegerToFloat", [4, 7], |_| {
        function(|graph| {
            let [a, b, a_scale, b_scale, a_zero, b_zero, bias] = graph.inputs();
            let sums = graph.node("MatMulInteger", &[a, b, a_zero, b_zero], &[]);
            let factors = [graph.cast(sums, DType::F32), graph.node("Mul", &[a_scale, b_scale], &[])];
            let product = graph.node("Mul", &factors, &[]);
            vec![graph.plus(product, bias)]
        })
    }),
    Operator::new("com.microsoft.QGemm", [6, 9], |node| {
        let (attributes, is_transposed) = (node.forward(&["alpha", "transA", "transB"]), node.flag("transB", false));
        let attributes = [attributes, vec![Attribute::float("beta", node.float("alpha", 1.0) as f32)]].concat();
        function(move |graph| {
            let [a, a_scale, a_zero, b, b_scale, b_zero, bias, scale, zero] = graph.inputs();
            let operands = [
                dequantize(graph, [a, a_scale, a_zero], 0),
                dequantize(graph, [b, b_scale, b_zero], (!is_transposed).into()),
                dequantize_bias(graph, bias, [a_scale, b_scale], -1),
            ];
            let product = graph.node("Gemm", &operands, &attributes);
            vec![if scale == ABSENT { product } else { quantize(graph, product, [scale, zero, a]) }]
        })
    }),
    Operator::new("com.microsoft.QLinearAdd", [2, 8], |_| around("Add", 2, vec![], false)),
    Operator::new("com.microsoft.QLinearAveragePool", [2, 5], |node| {
        let attributes = [node.forward(&ATTRIBUTES), node.forward(&["ceil_mode", "count_include_pad"])].concat();
        around("AveragePool", 1, attributes, node.flag("channels_last", false))
    }),
    Operator::new("com.microsoft.QLinearConcat", [5, ANY], |node| {
        let attributes = node.forward(&["axis"]);
        function(move |graph| {
            let ([scale, zero, first], parts) = (graph.inputs(), graph.all_inputs()[2..].as_chunks().0);
            let parts: Vec<Id> = parts.iter().map(|&part| dequantize(graph, part, 1)).collect();
            let whole = graph.node("Concat", &parts, &attributes);
            vec![quantize(graph, whole, [scale, zero, first])]
        })
    }),
    Operator::new("com.microsoft.QLinearGlobalAveragePool", [5, 5], |node| {
        around("GlobalAveragePool", 1, vec![], node.flag("channels_last", false))
    }),
    Operator::new("com.microsoft.QLinearLeakyRelu", [2, 5], |node| {
        around("LeakyRelu", 1, node.forward(&["alpha"]), false)
    }),
    Operator::new("com.microsoft.QLinearMul", [2, 8], |_| around("Mul", 2, vec![], false)),
    Operator::new("com.microsoft.QLinearReduceMean", [2, 5], |node| {
        around("ReduceMean", 1, node.forward(&["axes", "keepdims"]), false)
    }),
    Operator::new("com.microsoft.QLinearSigmoid", [2, 5], |_| around("Sigmoid", 1, vec![], false)),
    Operator::new("com.microsoft.QLinearSoftmax", [2, 5], |node| {
        let (axis, takes_rest) =
            ([Attribute::int("axis", node.axis(-1) as i64)], node.required("opset", Parser::int) < 13);
        function(move |graph| {
            let [x, x_scale, x_zero, scale, zero] = graph.inputs();
            let floats = dequantize(graph, [x, x_scale, x_zero], 1);
            let shares = if takes_rest {
                let rows = graph.node("Flatten", &[floats], &axis);
                let operands = [graph.node("Softmax", &[rows], &[]), graph.node("Shape", &[x], &[])];
                graph.node("Reshape", &operands, &[])
            } else {
                graph.node("Softmax", &[floats], &axis)
            };
            vec![quantize(graph, shares, [scale, zero, x])]
        })
    }),
    Operator::new("com.microsoft.QLinearWhere", [9, 9], |_| {
        function(|graph| {
            let [condition, a, a_scale, a_zero, b, b_scale, b_zero, scale, zero] = graph.inputs();
            let operands =
                [condition, dequantize(graph, [a, a_scale, a_zero], 1), dequantize(graph, [b, b_scale, b_zero], 1)];
            let chosen = graph.node("Where", &operands, &[]);
            vec![quantize(graph, chosen, [scale, zero, a])]
        })
    }),
    Operator::new("com.microsoft.QuantizeLinear", [2, 3], |node| same(node, "QuantizeLinear")),
];

fn same(node: &mut Parser<'_>, operator: &'static str) -> Body {
    let attributes = node.forward(&["axis"]);
    function(move |graph| vec![graph.node(operator, graph.all_inputs(), &attributes)])
}

fn dequantize(graph: &mut Expansion<'_>, [x, scale, zero]: [Id; 3], axis: i64) -> Id {
    let scale = graph.cast(scale, DType::F32);
    graph.node("DequantizeLinear", &[x, scale, zero], &[Attribute::int("axis", axis)])
}

/// A bias has the product of its operands' scales.
fn dequantize_bias(graph: &mut Expansion<'_>, bias: Id, scales: [Id; 2], axis: i64) -> Id {
    if bias == ABSENT {
        return ABSENT;
    }
    let scale = graph.node("Mul", &scales, &[]);
    dequantize(graph, [bias, scale, ABSENT], axis)
}

/// Without a zero point, the result has the type of `like`.
fn quantize(graph: &mut Expansion<'_>, floats: Id, [scale, mut zero, like]: [Id; 3]) -> Id {
    if zero == ABSENT {
        zero = graph.constant(&[0u8], &[]);
        zero = graph.node("CastLike", &[zero, like], &[]);
    }
    let scale = graph.cast(scale, DType::F32);
    graph.node("QuantizeLinear", &[floats, scale, zero], &[])
}

/// `operator` on so many inputs, each of which comes with its scale and zero point, as the result does after them.
fn around(operator: &'static str, count: usize, attributes: Vec<Attribute>, has_channels_last: bool) -> Body {
    function(move |graph| {
        let inputs: [Id; 8] = graph.inputs();
        let turned = |graph: &mut Expansion<'_>, x: Id, order: [i64; 4]| {
            if has_channels_last {
                graph.node("Transpose", &[x], &[Attribute::ints("perm", order.into_iter())])
            } else {
                x
            }
        };
        let floats = |&operand: &[Id; 3]| {
            let x = dequantize(graph, operand, 1);
            turned(graph, x, [0, 3, 1, 2])
        };
        let operands: Vec<Id> = inputs.as_chunks().0[..count].iter().map(floats).collect();
        let result = graph.node(operator, &operands, &attributes);
        let result = turned(graph, result, [0, 2, 3, 1]);
        vec![quantize(graph, result, [inputs[3 * count], inputs[3 * count + 1], inputs[0]])]
    })
}

fn convolution(node: &mut Parser<'_>) -> Body {
    let attributes = node.forward(&ATTRIBUTES);
    function(move |graph| {
        let [x, x_scale, x_zero, weights, weight_scale, weight_zero, scale, zero, bias] = graph.inputs();
        let operands = [
            dequantize(graph, [x, x_scale, x_zero], 1),
            dequantize(graph, [weights, weight_scale, weight_zero], 0),
            dequantize_bias(graph, bias, [x_scale, weight_scale], 0),
        ];
        let result = graph.node("Conv", &operands, &attributes);
        vec![quantize(graph, result, [scale, zero, x])]
    })
}
