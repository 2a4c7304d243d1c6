//! Corners of operators that the standard's own cases miss. Each expected value follows from the operator's definition.

use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use super::load;
use super::writer::{FLOAT, Graph, bytes};
use crate::support::{Executor, Random, assert_refused};

on!(values: serial, haswell, simulator, webgpu, opencl, cuda);
on!(weights_of_a_few_bits: serial, haswell, skylake, neon, simulator; slow: webgpu, opencl, cuda);
on!(lengths_and_deviations: serial, haswell, simulator, webgpu, opencl, cuda);
on!(fusion_keeps_each_nan: serial, haswell, simulator, opencl, cuda);
on!(a_default_gives_way: serial, simulator, onnx);

fn run(session: &Session, graph: Graph, opset: i64, shape: &[usize], x: &[f32]) -> Result<Tensor> {
    let graph = graph.input("x", FLOAT, &vec![-1; shape.len()]).output("y", FLOAT);
    Ok(load(session, &graph.file(opset))?.run(&[("x", &Tensor::from_slice(session, x, shape)?)])?["y"].clone())
}

fn values(session: &Executor) -> Result<()> {
    let constants = Graph::default()
        .floats("tiny", &[], &[1e-8])
        .floats("hundredth", &[], &[1.0 / 128.0])
        .floats("column", &[2, 1], &[0.0, 0.0])
        .stored("hundred", 3, &[1], bytes(9, [100]))
        .stored("pairs", 3, &[2, 2], bytes(9, [1, 254, 3, 4]))
        .floats("steps", &[2], &[0.5, 0.25])
        .floats("nine", &[], &[9.0])
        .floats("query", &[1, 1, 1, 1], &[0.0])
        .integers("three", &[3])
        .integers("crop", &[-3, 3])
        .integers("odd", &[16_777_217])
        .integers("bias", &[-1000, 0, -1000, 0])
        .integers("huge", &[1 << 32]);
    let cases: [(_, &[_], &[_], &[_]); _] = [
        ("h = Cast x to=10; m = Mean h h; y = Cast m to=1", &[1], &[60_000.0], &[60_000.0]),
        // 1e-6 is 17 times the least `f16`, and the scale alone rounds to 0.
        ("h = DequantizeLinear hundred tiny output_dtype=10; y = Cast h to=1", &[1], &[0.0], &[17.0 / 16_777_216.0]),
        ("i = Cast x to=6; p = Pow i huge; y = Cast p to=1", &[2], &[0.0, -1.0], &[0.0, 1.0]),
        (
            "b = Cast x to=2; m i = MaxPool b kernel_shape=2, dilations=2, pads=1,1,; y = Cast i to=1",
            &[1, 1, 3],
            &[0.0; 3],
            &[1.0, 0.0, 1.0],
        ),
        ("z = Sub x x; y = Attention z z x column", &[1, 1, 2, 1], &[1.0, 3.0], &[2.0, 2.0]),
        ("w = DequantizeLinear pairs steps axis=1; y = MatMul x w", &[1, 2], &[2.0, 4.0], &[7.0, 3.0]),
        ("y = Pow x odd", &[2], &[-1.0, 1.0], &[-1.0, 1.0]),
        ("y = Pad x crop nine", &[2], &[1.0, 2.0], &[9.0, 9.0]),
        ("y = Mean x x x", &[1], &[1.5 * 2f32.powi(127)], &[1.5 * 2f32.powi(127)]),
        // What `ceil_mode` adds beyond the padding is never counted, as in PyTorch and ONNX Runtime.
        (
            "y = AveragePool x kernel_shape=2, strides=2, ceil_mode=1 count_include_pad=1",
            &[1, 1, 3],
            &[1.0, 3.0, 8.0],
            &[2.0, 8.0],
        ),
        ("z = Sub x x; y = Attention query z x bias", &[1, 1, 4, 1], &[10.0, 20.0, 30.0, 40.0], &[30.0]),
        (
            "z = Sub x x; y = Attention z z x left_window_size=1 right_window_size=0",
            &[1, 1, 3, 1],
            &[10.0, 20.0, 40.0],
            &[10.0, 15.0, 30.0],
        ),
        (
            "z = Sub x x; y = Attention query z x _ _ _ three is_causal=1",
            &[1, 1, 4, 1],
            &[10.0, 20.0, 30.0, 40.0],
            &[20.0],
        ),
        // Unscaled, these scores are beyond `f16`; and a softmax over the queries is not attention.
        (
            "h = Cast x to=10; f = Cast hundredth to=10; q = Mul h f; t = Transpose h; k = Mul t f; s = MatMul q k; \
             p = Softmax s axis=0; o = MatMul p h; y = Cast o to=1",
            &[2, 1],
            &[512.0; 2],
            &[512.0; 2],
        ),
    ];
    for (nodes, shape, x, expected) in cases {
        let opset = if nodes.contains("column") { 23 } else { 25 };
        assert_eq!(
            run(session, constants.clone().nodes(nodes), opset, shape, x)?.to_vec::<f32>()?,
            expected,
            "{nodes}"
        );
    }
    let no_heads = constants.clone().floats("none", &[1, 0, 2, 1], &[]).nodes("o k v y = Attention x none x");
    assert_refused(run(session, no_heads, 23, &[1, 1, 2, 1], &[1.0, 3.0]), -1, &["Attention", "size 0"]);
    let ramp = Vec::from_iter((0..20).map(|x| x as f32));
    let ties = constants.clone().integers("six", &[6]).nodes("y = Resize x _ _ six nearest_mode=round_prefer_ceil");
    assert_eq!(run(session, ties, 19, &[20], &ramp)?.to_vec::<f32>()?, [1.0, 5.0, 8.0, 11.0, 15.0, 18.0]);
    // The scale is for each group, and later for each channel.
    for (opset, scale, expected) in [(18, &[2.0][..], [-2.0, 2.0]), (21, &[2.0, 3.0], [-2.0, 3.0])] {
        let shape = [scale.len() as i64];
        let graph = Graph::default().floats("s", &shape, scale).floats("b", &shape, &vec![0.0; scale.len()]);
        let graph = graph.nodes("y = GroupNormalization x s b num_groups=1 epsilon=0.0");
        let found = run(session, graph, opset, &[1, 2, 1], &[1.0, 3.0])?.to_vec::<f32>()?;
        assert!(found.iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-6), "{found:?}");
    }
    Ok(())
}

fn weights_of_a_few_bits(session: &Executor) -> Result<()> {
    let nines = Graph::default().stored("b", 2, &[1, 3, 8], bytes(9, [0x99; 24])).floats("s", &[3], &[1.0; 3]);
    let nines = nines.nodes("y = com.microsoft.MatMulNBits x b s K=40 N=1 bits=4 block_size=16");
    for rows in [1, 5] {
        assert_eq!(
            run(session, nines.clone(), 21, &[rows, 40], &vec![1.0; rows * 40])?.to_vec::<f32>()?,
            vec![40.0; rows]
        );
    }
    // Rounded to 16 bits, a term is off by at most 2^-16 of the largest in its block.
    let mut random = Random::new(26);
    for bits in [2, 4, 8] {
        let codes = Vec::from_iter((0..70 * 64 * bits / 8).map(|_| random.bits() as u8));
        let weight = |column: usize, term: usize| {
            let bit = (column * 64 + term) * bits;
            f32::from(codes[bit / 8] >> (bit % 8) & u8::MAX >> (8 - bits)) / (1 << (bits - 1)) as f32 - 1.0
        };
        let graph = Graph::default().stored("b", 2, &[70, 2, 4 * bits as i64], bytes(9, &codes));
        let graph = graph.floats("s", &[140], &[0.5f64.powi(bits as i32 - 1); 140]);
        let graph = graph.nodes(&format!(
            "y = com.microsoft.MatMulNBits x b s K=64 N=70 bits={bits} block_size=32 accuracy_level=4"
        ));
        for size in [0.0, 1e-30, 3.0, 1e30] {
            let x = Vec::from_iter((0..64).map(|_| size * random.between(-1.0, 1.0) as f32));
            for (column, found) in
                run(session, graph.clone(), 21, &[1, 64], &x)?.to_vec::<f32>()?.into_iter().enumerate()
            {
                let expected: f32 = (0..64).map(|term| x[term] * weight(column, term)).sum();
                assert!((found - expected).abs() <= size * 64.0 / 65536.0, "{bits} bits: {found}, not {expected}");
            }
        }
    }
    Ok(())
}

fn lengths_and_deviations(session: &Executor) -> Result<()> {
    let constants = Graph::default().floats("one", &[1], &[1.0]).floats("zero", &[1], &[0.0]);
    let cases: [(_, &[_], &[_], &[_]); _] = [
        ("y = ReduceL2 x", &[2], &[3e20, 4e20], &[5e20]),
        ("y = ReduceL2 x", &[2], &[3e-30, 4e-30], &[5e-30]),
        ("y = ReduceL2 x", &[10_000], &[3e35; 10_000], &[3e37]),
        ("y = ReduceL2 x axes=0,", &[100, 4], &[1e-25; 400], &[1e-24; 4]),
        ("y = ReduceMean x", &[4], &[3e38, 3e38, -3e38, 1e38], &[1e38]),
        ("n m y = LayerNormalization x one", &[2], &[1e20, -1e20], &[1e-20]),
        ("y m v = BatchNormalization x one zero zero one training_mode=1", &[2, 1], &[1e20, -1e20], &[1.0, -1.0]),
        (
            "y m v = BatchNormalization x one one zero one training_mode=1 epsilon=1e-12",
            &[384, 1],
            &[3.3; 384],
            &[1.0; 384],
        ),
    ];
    for (nodes, shape, x, expected) in cases {
        let found = run(session, constants.clone().nodes(nodes), 17, shape, x)?.to_vec::<f32>()?;
        let is_near = |(found, expected): (&f32, &f32)| (found / expected - 1.0).abs() < 2e-6;
        assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_near), "{nodes}: {found:?}");
    }
    Ok(())
}

/// The input is a mask for two queries, over two keys with the values 1 and 3.
fn fusion_keeps_each_nan(session: &Executor) -> Result<()> {
    const NAN: f32 = f32::NAN;
    const HIDDEN: f32 = f32::NEG_INFINITY;
    let (bare, guarded) = ("y = MatMul p v", "n = IsNaN p; g = Where n zero p; y = MatMul g v");
    // The second key, the second value, the mask, and the results without the guard and with it.
    let cases = [
        (0.0, 3.0, [NAN, 0.0, 0.0, 0.0], [NAN, 2.0], [0.0, 2.0]),
        (0.0, 3.0, [HIDDEN, HIDDEN, HIDDEN, 0.0], [NAN, 3.0], [0.0, 3.0]),
        (0.0, 3.0, [-HIDDEN, 0.0, 0.0, HIDDEN], [NAN, 1.0], [0.0, 1.0]),
        (f64::NAN, 3.0, [0.0, HIDDEN, 0.0, 0.0], [NAN; 2], [0.0; 2]),
        (0.0, f64::INFINITY, [NAN, 0.0, HIDDEN, HIDDEN], [NAN; 2], [NAN; 2]),
    ];
    for (key, value, mask, without, with) in cases {
        let constants = Graph::default().floats("q", &[2, 1], &[1.0; 2]).floats("k", &[1, 2], &[0.0, key]);
        let constants = constants.floats("v", &[2, 1], &[1.0, value]).floats("zero", &[], &[0.0]);
        for (end, expected) in [(bare, without), (guarded, with)] {
            let graph = constants.clone().nodes(&format!("s = MatMul q k; m = Add s x; p = Softmax m; {end}"));
            let found = run(session, graph, 13, &[2, 2], &mask)?.to_vec::<f32>()?;
            assert_eq!(format!("{found:?}"), format!("{expected:?}"), "{mask:?}, {end}");
        }
    }
    let constants = [("one", 1.0), ("half", 0.5), ("root", std::f64::consts::SQRT_2), ("zero", 0.0)];
    let constants = constants.iter().fold(Graph::default(), |graph, &(name, value)| graph.floats(name, &[], &[value]));
    let gelu = "d = Div x root; e = Erf d; a = Add e one; m = Mul x a; y = Mul m half";
    let norm = "m = ReduceMean x axes=-1,; d = Sub x m; p = Mul d d; v = ReduceMean p axes=-1,; e = Add v zero; \
        r = Sqrt e; n = Div d r; y = Mul n gain";
    for (nodes, x) in [(gelu, HIDDEN), (norm, 2.0)] {
        let graph = constants.clone().floats("gain", &[1], &[1.0]).nodes(nodes);
        assert!(run(session, graph, 13, &[1], &[x])?.to_scalar::<f32>()?.is_nan(), "{nodes}");
    }
    Ok(())
}

fn a_default_gives_way(session: &Executor) -> Result<()> {
    let graph = Graph::default().input("x", FLOAT, &[1]).input("w", FLOAT, &[1]).floats("w", &[1], &[2.0]);
    let model = load(session, &graph.nodes("s = Mul w w; y = Add x s").output("y", FLOAT).file(13))?;
    let (x, other) = (Tensor::full(session, &[1], 1f32)?, Tensor::full(session, &[1], 5f32)?);
    assert_eq!((model.inputs().len(), model.optional_inputs()[0].name()), (1, "w"));
    for (inputs, expected) in [(&[("x", &x)][..], 5.0), (&[("w", &other), ("x", &x)], 26.0), (&[("x", &x)], 5.0)] {
        assert_eq!(model.run(inputs)?["y"].to_scalar::<f32>()?, expected);
    }
    assert_refused(model.run(&[("x", &x), ("w", &x.cast(DType::I32)?)]), -1, &["i32[1], not f32[1]"]);
    Ok(())
}

#[test]
fn a_pool_of_nothing_is_prompt_and_wrong_attributes_are_named() -> Result<()> {
    let cpu = Session::on(&Device::cpu())?;
    let of = |nodes: &str, shape: &[usize]| {
        let x = vec![0.0; shape.iter().product()];
        run(&cpu, Graph::default().nodes(nodes), 18, shape, &x)
    };
    for shape in [[0, 1 << 24, 1 << 36], [1 << 50, 0, 1]] {
        let pooled = of("y = MaxPool x kernel_shape=1,", &shape)?;
        assert_eq!((pooled.shape(), pooled.dtype()), (&shape[..], DType::F32));
    }
    assert_refused(of("y z = Split x num_outputs=3", &[6]), -11, &["num_outputs is 3"]);
    assert_refused(of("y = Conv x x kernel_shape=3,", &[1, 1, 2]), -1, &["kernel_shape is [3]"]);
    Ok(())
}
