//! Spelled-out operations run as one, and what only looks like them runs as it is written.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use anylane::nn::{self, Gelu, Quantized};
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use super::load;
use super::writer::{FLOAT, Graph, INT64, bytes};
use crate::support::{Executor, Random};
use crate::tensor::twin::Twin;

on!(patterns: serial, haswell, icelake, neon, webgpu, webgpu_core, cuda, rocm; slow: opencl);
on!(a_second_run_allocates_and_compiles_nothing: serial, webgpu);
on!(a_tied_table_is_read_from_its_layer: serial, haswell, icelake, neon, webgpu);

const WIDTH: usize = 20;
const OUTPUTS: usize = 70;

const LAYER_NORM: &str = "s = Add x x; m = ReduceMean s axes=-1,; d = Sub s m; p = Pow d two; v = ReduceMean p axes=-1,; \
    e = Add v epsilon; r = Sqrt e; n = Div d r; g = Mul n row; y = Add row g";
const ATTENTION: &str =
    "k = Transpose x perm=0,2,1; s = MatMul x k; d = Div s two; m = Add mask d; p = Softmax m axis=2; y = MatMul p x";
const QUANTISED: &str = "q s z = DynamicQuantizeLinear x; i = MatMulInteger q bytes z zeros; f = Cast i to=1; b = Mul s scales; \
    m = Mul f b; a = Add scales m; y = Relu a";

/// The constants that the cases use, in a graph and as twins.
fn constants() -> (Graph, [Twin; 5]) {
    let mut random = Random::new(17);
    let [row, mask, weights, scales] = [&[WIDTH][..], &[7], &[WIDTH, OUTPUTS], &[OUTPUTS]]
        .map(|shape| Twin::random(&mut random, shape, DType::F32, -0.5..0.5));
    let integers = Twin::random(&mut random, &[WIDTH, OUTPUTS], DType::I8, -128.0..128.0);
    let scalars = [
        ("one", 1.0),
        ("two", 2.0),
        ("three", 3.0),
        ("half", 0.5),
        ("root", SQRT_2),
        ("epsilon", 0.125),
        ("slope", FRAC_2_PI.sqrt()),
        ("cubic", 0.044715),
    ];
    let mut graph =
        scalars.into_iter().fold(Graph::default(), |graph, (name, value)| graph.floats(name, &[], &[value]));
    for (name, twin) in [("row", &row), ("mask", &mask), ("weights", &weights), ("scales", &scales)] {
        graph = graph.floats(name, &twin.shape.iter().map(|&size| size as i64).collect::<Vec<_>>(), &twin.values);
    }
    let stored = bytes(9, integers.values.iter().map(|&value| value as i8 as u8).collect::<Vec<_>>());
    graph = graph.stored("bytes", 3, &[WIDTH as i64, OUTPUTS as i64], stored).stored("zeros", 3, &[], bytes(9, [5]));
    (graph.input("x", FLOAT, &[-1, 7, WIDTH as i64]).output("y", FLOAT), [row, mask, weights, scales, integers])
}

/// Models that use all the fusions, for fuzzing.
pub fn samples() -> [Vec<u8>; 3] {
    let small = [("two", &[][..], 1), ("epsilon", &[], 1), ("row", &[2], 2), ("mask", &[2], 2), ("scales", &[2], 2)];
    let graph = small
        .into_iter()
        .fold(Graph::default(), |graph, (name, shape, len)| graph.floats(name, shape, &vec![2.0; len]));
    let graph = graph.stored("bytes", 3, &[2, 2], bytes(9, [1; 4])).stored("zeros", 3, &[], bytes(9, [5])).input(
        "x",
        FLOAT,
        &[-1, 2, 2],
    );
    [LAYER_NORM, ATTENTION, QUANTISED].map(|nodes| graph.clone().nodes(nodes).output("y", FLOAT).file(11))
}

/// The tensor operations that the results are compared with have their own twins.
fn patterns(session: &Executor) -> Result<()> {
    let ((graph, twins), cpu) = (constants(), Session::on(&Device::cpu())?);
    let [row, mask, weights, scales, integers] = twins.map(|twin| twin.tensor(&cpu, DType::F64));
    let input = Twin::random(&mut Random::new(18), &[3, 7, WIDTH], DType::F32, -2.0..2.0);
    let x = input.tensor(&cpu, DType::F64);
    let scores = (&(&x.matmul(&x.transpose(1, 2)?)? / 2)? + &mask)?;
    let quantised = nn::quantize(&x.cast(DType::F32)?, 8)?;
    let restored = nn::dequantize(&Quantized::new(
        quantised.values().clone(),
        quantised.scale().cast(DType::F64)?,
        quantised.zero_point().clone(),
    )?)?;
    // The nodes, the result, and the launches on the CPU.
    let cases = [
        (LAYER_NORM, nn::layer_norm(&(&x * 2)?, &row, &row, 0.125)?, Some(1)),
        ("d = Div x root; e = Erf d; a = Add e one; m = Mul x a; y = Mul m half", nn::gelu(&x, Gelu::Erf)?, Some(1)),
        (
            "d = Div x two; e = Erf d; a = Add e one; m = Mul x a; y = Mul m half",
            (&(&(&x / 2)?.erf()? + 1)? * &(&x / 2)?)?,
            Some(1),
        ),
        (
            "w = MatMul x weights; b = Add scales w; h = Mul b half; p = Pow b three; c = Mul p cubic; s = Add b c; i = Mul s slope; \
             t = Tanh i; a = Add t one; y = Mul h a",
            nn::gelu(&(&x.matmul(&weights)? + &scales)?, Gelu::Tanh)?,
            Some(1),
        ),
        (
            "w = MatMul x weights; b = Add w scales; r = Relu b; y = Sub r w",
            (&nn::relu(&(&x.matmul(&weights)? + &scales)?)? - &x.matmul(&weights)?)?,
            Some(2),
        ),
        (
            "t = Transpose row; u = Exp t; v = Mul x u; w = Mul x u; a = Add v w; y = Neg a",
            (&(&x * &row.exp()?)? * -2)?,
            Some(1),
        ),
        (ATTENTION, nn::softmax(&scores, 2)?.matmul(&x)?, Some(1)),
        (
            &ATTENTION.replace("axis=2", "axis=1"),
            nn::softmax(&scores.reshape(&[3, 49])?, 1)?.reshape(&[3, 7, 7])?.matmul(&x)?,
            None,
        ),
        (QUANTISED, nn::relu(&restored.matmul(&integers.sub(5)?)?.add(1)?.mul(&scales)?)?, None),
    ];
    for (nodes, expected, launches) in cases {
        let (model, input) = (load(session, &graph.clone().nodes(nodes).file(11))?, input.tensor(session, DType::F32));
        let (before, found) = (session.stats().launches(), model.run(&[("x", &input)])?);
        let launched = session.stats().launches() - before;
        Twin::of(&expected).assert_near(&found["y"], DType::F32, 32.0, nodes);
        assert!(
            session.device().backend() != Backend::Cpu || launches.is_none_or(|launches| launches == launched),
            "{nodes}: {launched}"
        );
        assert_eq!(model.run(&[("x", &input.slice(0, ..0)?)])?["y"].len(), 0);
    }
    Ok(())
}

fn a_second_run_allocates_and_compiles_nothing(session: &Executor) -> Result<()> {
    let nodes = format!(
        "n = Shape x; h = Slice n starts ends; c = Concat h rest axis=0; {}; w = MatMul z weights; y = Reshape w c",
        ATTENTION.replace("y =", "z =")
    );
    let graph = constants().0.integers("starts", &[0]).integers("ends", &[1]).integers("rest", &[-1]).nodes(&nodes);
    let (model, x) = (load(session, &graph.file(13))?, Tensor::ones(session, &[2, 7, WIDTH], DType::F32)?);
    let run = || model.run(&[("x", &x)]).map(|outputs| (outputs["y"].shape().to_vec(), session.stats()));
    let ((_, first), (shape, second)) = (run()?, run()?);
    assert_eq!((shape, second.compilations()), (vec![2, 7 * OUTPUTS], first.compilations()));
    // On the CPU, the shape itself is a new tensor; beside a GPU, it never leaves the host.
    let shapes = u64::from(session.device().backend() == Backend::Cpu);
    assert_eq!(second.allocations() - first.allocations(), shapes);
    assert!(
        shapes == 1
            || (second.bytes_uploaded(), second.bytes_downloaded())
                == (first.bytes_uploaded(), first.bytes_downloaded())
    );
    Ok(())
}

fn a_tied_table_is_read_from_its_layer(session: &Executor) -> Result<()> {
    const ROWS: i64 = 70;
    let stored: Vec<u8> = (0..ROWS * 16).map(|at| (at * 37 % 251) as u8).collect();
    let scales: Vec<f64> = (1..=ROWS).map(|row| row as f64 / 4.0).collect();
    for bits in [2, 4, 8] {
        let (in_byte, k) = (8 / bits, 16 * 8 / bits);
        let graph = Graph::default().stored("codes", 2, &[ROWS, 1, 16], bytes(9, stored.clone()));
        let graph = graph.floats("scales", &[ROWS, 1], &scales).integers("flat", &[ROWS, 16]).nodes(&format!(
            "t = Reshape codes flat; y = com.microsoft.GatherBlockQuantized t i scales bits={bits} block_size={k}; \
             z = com.microsoft.MatMulNBits y codes scales K={k} N={ROWS} bits={bits} block_size={k}"
        ));
        let model = load(session, &graph.input("i", INT64, &[-1]).output("y", FLOAT).output("z", FLOAT).file(21))?;
        let run = |indices: &[i64]| model.profile(&[("i", &Tensor::from_slice(session, indices, &[indices.len()])?)]);
        let weight = |row: usize, at: usize| {
            let code = usize::from(stored[row * 16 + at / in_byte]) >> (at % in_byte * bits) & ((1 << bits) - 1);
            ((code as f64 - f64::from(1 << (bits - 1))) * scales[row]) as f32
        };
        let (outputs, profile) = run(&[0, 17, -1, 64])?;
        let expected = [0, 17, 69, 64].map(|row| Vec::from_iter((0..k).map(|at| weight(row, at)))).concat();
        assert_eq!(outputs["y"].to_vec::<f32>()?, expected);
        assert!(profile.iter().all(|(name, ..)| ["Gather", "Linear"].contains(&name)), "{profile}");
        assert_eq!(run(&[])?.0["y"].shape(), [0, k]);
        let message = run(&[ROWS]).unwrap_err().to_string();
        assert!(message.contains("index 70"), "{message}");
    }
    Ok(())
}
