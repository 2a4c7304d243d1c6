//! Progress and cancellation of tensors' operations and of models.

use anylane::nn;
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use crate::onnx::load;
use crate::onnx::writer::{FLOAT, Graph};
use crate::support::{Executor, watched};

fn long_calls(executor: &Executor) -> Result<()> {
    let is_cpu = executor.device().backend() == Backend::Cpu;
    let (session, side) = if is_cpu { (executor.reopen()?, 1024) } else { (executor.shrunk(1 << 10, 64)?, 32) };
    let ones = Tensor::ones(&session, &[side, side], DType::F32)?;
    watched(|watch| watch.run(|| ones.matmul(&ones)).map(drop))?;
    let many = Tensor::ones(&session, &[8 * side, side], DType::F32)?;
    watched(|watch| watch.run(|| many.exp()).map(drop))?;
    watched(|watch| watch.run(|| many.sum(&[1])).map(drop))?;
    watched(|watch| watch.run(|| nn::softmax(&many, -1)).map(drop))?;
    assert_eq!(ones.matmul(&ones)?.to_vec::<f32>()?, vec![side as f32; side * side]);
    Ok(())
}

on!(long_calls: haswell, neon, simulator);

#[test]
fn a_model_counts_its_nodes() -> Result<()> {
    let session = Session::on(&Device::cpu())?;
    let chain: Vec<_> = (0..30).map(|node| format!("v{} = MatMul v{node} v0", node + 1)).collect();
    let graph = Graph::default().input("v0", FLOAT, &[2, 2]).nodes(&chain.join("; ")).output("v30", FLOAT);
    let (model, input) = (load(&session, &graph.file(17))?, Tensor::ones(&session, &[2, 2], DType::F32)?);
    watched(|watch| watch.run(|| model.run(&[("v0", &input)])).map(drop))
}
