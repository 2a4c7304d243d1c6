//! Corners of operators that the standard's own cases miss. Each expected value follows from the operator's definition.

use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use super::load;
use super::writer::{FLOAT, Graph, bytes};
use crate::support::{Executor, assert_refused};

on!(values: serial, simulator, webgpu);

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
        assert_eq!(run(session, constants.clone().nodes(nodes), 23, shape, x)?.to_vec::<f32>()?, expected, "{nodes}");
    }
    let no_heads = constants.floats("none", &[1, 0, 2, 1], &[]).nodes("o k v y = Attention x none x");
    assert_refused(run(session, no_heads, 23, &[1, 1, 2, 1], &[1.0, 3.0]), -1, &["Attention", "size 0"]);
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
    assert_refused(of("y z = Split x num_outputs=3", &[6]), -1, &["num_outputs is 3"]);
    assert_refused(of("y = Conv x x kernel_shape=3,", &[1, 1, 2]), -1, &["kernel_shape is [3]"]);
    Ok(())
}
