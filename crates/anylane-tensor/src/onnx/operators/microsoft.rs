//! The operators of `com.microsoft` that are functions of the standard's. ONNX Runtime's optimiser writes them.

use super::windows::ATTRIBUTES;
use super::{ABSENT, Body, Expansion, Id, Operator, Parser, function};
use crate::DType;
use crate::proto::Attribute;

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("com.microsoft.Attention", [2, 7], |node| attention(node, false)).outputs(2),
    Operator::new("com.microsoft.BiasGelu", [2, 2], |_| gelu("none")),
    Operator::new("com.microsoft.EmbedLayerNormalization", [1, 9], embedding).outputs(3),
    Operator::new("com.microsoft.FastGelu", [1, 2], |_| gelu("tanh")),
    Operator::new("com.microsoft.FusedConv", [2, 4], |node| {
        let numbers = node.floats("activation_params").unwrap_or_default();
        let (attributes, activation) = (node.forward(&ATTRIBUTES), Activation::parse(node, &numbers));
        function(move |graph| {
            let [x, weights, bias, residual] = graph.inputs();
            let sums = graph.node("Conv", &[x, weights, bias], &attributes);
            let sums = graph.plus(sums, residual);
            vec![activation.apply(graph, sums)]
        })
    }),
    Operator::new("com.microsoft.FusedGemm", [2, 3], |node| {
        let numbers: Vec<f64> = ["activation_alpha", "activation_beta", "activation_gamma"]
            .iter()
            .filter_map(|name| node.optional_float(name))
            .collect();
        let (attributes, activation) =
            (node.forward(&["alpha", "beta", "transA", "transB"]), Activation::parse(node, &numbers));
        function(move |graph| {
            let product = graph.node("Gemm", graph.all_inputs(), &attributes);
            vec![activation.apply(graph, product)]
        })
    }),
    Operator::new("com.microsoft.FusedMatMul", [2, 2], |node| {
        let (alpha, turns) = (
            node.float("alpha", 1.0),
            [["transA", "transBatchA"], ["transB", "transBatchB"]]
                .map(|names| names.map(|name| node.flag(name, false))),
        );
        function(move |graph| {
            let turned = |side: usize, graph: &mut Expansion<'_>| match (graph.inputs::<2>()[side], turns[side]) {
                (x, [false, false]) => x,
                (x, [true, false]) => graph.node("Einsum", &[x], &[Attribute::text("equation", "...ij->...ji")]),
                (x, [false, true]) => graph.node("Einsum", &[x], &[Attribute::text("equation", "i...j->...ij")]),
                (x, [true, true]) => graph.node("Einsum", &[x], &[Attribute::text("equation", "i...j->...ji")]),
            };
            let operands = [turned(0, graph), turned(1, graph)];
            let product = graph.node("MatMul", &operands, &[]);
            vec![graph.times(product, alpha)]
        })
    }),
    Operator::new("com.microsoft.Gelu", [1, 1], |_| gelu("none")),
    Operator::new("com.microsoft.QAttention", [5, 9], |node| attention(node, true)).outputs(2),
    Operator::new("com.microsoft.QuickGelu", [1, 1], |node| {
        let slope = [Attribute::float("alpha", node.float("alpha", 1.702) as f32)];
        function(move |graph| vec![graph.node("Swish", graph.all_inputs(), &slope)])
    }),
    Operator::new("com.microsoft.SkipLayerNormalization", [3, 5], |node| skip_norm(node, true)).outputs(4),
    Operator::new("com.microsoft.SkipSimplifiedLayerNormalization", [3, 4], |node| skip_norm(node, false)).outputs(4),
];

fn gelu(form: &'static str) -> Body {
    function(move |graph| {
        let [x, bias] = graph.inputs();
        let sum = graph.plus(x, bias);
        vec![graph.node("Gelu", &[sum], &[Attribute::text("approximate", form)])]
    })
}

/// An operator that follows a product, with its attributes.
struct Activation(Option<(&'static str, Vec<Attribute>)>);

impl Activation {
    fn parse(node: &mut Parser<'_>, numbers: &[f64]) -> Self {
        let names = [
            "",
            "Clip",
            "Elu",
            "HardSigmoid",
            "HardSwish",
            "LeakyRelu",
            "Relu",
            "Selu",
            "Sigmoid",
            "Softplus",
            "Softsign",
            "Tanh",
            "ThresholdedRelu",
        ];
        let name = node.choice("activation", &names.map(|name| (name, name)));
        let attributes: &[&str] = match name {
            "Clip" => &["min", "max"],
            "HardSigmoid" => &["alpha", "beta"],
            "Selu" => &["alpha", "gamma"],
            "Elu" | "LeakyRelu" | "ThresholdedRelu" => &["alpha"],
            _ => &[],
        };
        Self((!name.is_empty()).then(|| {
            (
                name,
                attributes.iter().zip(numbers).map(|(name, &number)| Attribute::float(name, number as f32)).collect(),
            )
        }))
    }

    fn apply(&self, graph: &mut Expansion<'_>, x: Id) -> Id {
        self.0.as_ref().map_or(x, |(name, attributes)| graph.node(name, &[x], attributes))
    }
}

fn epsilon(node: &mut Parser<'_>) -> [Attribute; 1] {
    [Attribute::float("epsilon", node.float("epsilon", 1e-12) as f32)]
}

fn skip_norm(node: &mut Parser<'_>, is_centred: bool) -> Body {
    let (epsilon, outputs) = (epsilon(node), if is_centred && (node.wants(1) || node.wants(2)) { 3 } else { 1 });
    function(move |graph| {
        let [x, skip, gain, fourth, fifth] = graph.inputs();
        let biased = graph.plus(x, if is_centred { fifth } else { fourth });
        let sum = graph.plus(biased, skip);
        let mut results = match is_centred {
            true => graph.nodes("LayerNormalization", &[sum, gain, fourth], &epsilon, outputs),
            false => graph.nodes("RMSNormalization", &[sum, gain], &epsilon, 1),
        };
        results.resize(3, ABSENT);
        [results, vec![sum]].concat()
    })
}

fn embedding(node: &mut Parser<'_>) -> Body {
    let epsilon = epsilon(node);
    node.ignore(&["mask_index_type"]);
    function(move |graph| {
        let [ids, segments, words, places, kinds, gain, bias, mask, positions] = graph.inputs();
        let size = |graph: &mut Expansion<'_>, axis: i64| {
            graph.node("Shape", &[ids], &[Attribute::int("start", axis), Attribute::int("end", axis + 1)])
        };
        let (of_words, start, end) =
            (graph.node("Gather", &[words, ids], &[]), graph.constant(&[0i64], &[1]), size(graph, 1));
        let of_places = if positions == ABSENT {
            graph.node("Slice", &[places, start, end], &[])
        } else {
            graph.node("Gather", &[places, positions], &[])
        };
        let of_kinds = if segments == ABSENT { ABSENT } else { graph.node("Gather", &[kinds, segments], &[]) };
        let sum = [of_places, of_kinds].into_iter().fold(of_words, |sum, addend| graph.plus(sum, addend));
        let lengths = match mask {
            ABSENT => {
                let batch = size(graph, 0);
                graph.node("ConstantOfShape", &[batch], &[])
            }
            _ => graph.node(
                "ReduceSum",
                &[mask],
                &[Attribute::ints("axes", [1].into_iter()), Attribute::int("keepdims", 0)],
            ),
        };
        vec![graph.node("LayerNormalization", &[sum, gain, bias], &epsilon), graph.cast(lengths, DType::I32), sum]
    })
}

/// One product for the queries, the keys and the values, and then attention. Its past holds the keys and the values.
fn attention(node: &mut Parser<'_>, is_quantized: bool) -> Body {
    ["do_rotary", "past_present_share_buffer"].iter().for_each(|name| node.only(name, 0));
    node.ignore(&["rotary_embedding_dim"]);
    let (attributes, has_present) =
        (node.forward(&["mask_filter_value", "num_heads", "scale", "unidirectional"]), node.wants(1));
    let split = [
        vec![Attribute::int("axis", 2)],
        Vec::from_iter(node.ints("qkv_hidden_sizes").map(|sizes| Attribute::ints("split", sizes.into_iter()))),
    ]
    .concat();
    function(move |graph| {
        let (all, mask, past, added) = if is_quantized {
            let [x, weights, bias, x_scale, weight_scale, mask, x_zero, weight_zero, past] = graph.inputs();
            (
                graph.node(
                    "com.microsoft.MatMulIntegerToFloat",
                    &[x, weights, x_scale, weight_scale, x_zero, weight_zero, bias],
                    &[],
                ),
                mask,
                past,
                ABSENT,
            )
        } else {
            let [x, weights, bias, mask, past, added] = graph.inputs();
            let product = graph.node("MatMul", &[x, weights], &[]);
            (graph.plus(product, bias), mask, past, added)
        };
        let (parts, halves) =
            (graph.nodes("Split", &[all], &split, 3), [0i64, 1].map(|half| graph.constant(&[half], &[])));
        let cached = halves.map(|half| if past == ABSENT { ABSENT } else { graph.node("Gather", &[past, half], &[]) });
        let inputs = [&parts[..], &[ABSENT, mask, added], &cached].concat();
        let results =
            graph.nodes("com.microsoft.MultiHeadAttention", &inputs, &attributes, if has_present { 3 } else { 1 });
        let layers: Vec<Id> = results[1..]
            .iter()
            .map(|&half| graph.node("Unsqueeze", &[half], &[Attribute::ints("axes", [0].into_iter())]))
            .collect();
        vec![results[0], if has_present { graph.node("Concat", &layers, &[Attribute::int("axis", 0)]) } else { ABSENT }]
    })
}
