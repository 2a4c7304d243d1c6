//! The fixed calls of tensors, matrices and models, as users write them.

use anylane::nn::{self, Gelu};
use anylane::onnx::Model;
use anylane::prelude::*;
use anylane::tensor::{DType, Matrix, Tensor};

use super::writer::{FLOAT, Graph, INT64};

#[test]
fn the_fixed_calls() -> Result<()> {
    let session = Session::on(&Device::cpu())?;
    let a = Tensor::from_slice(&session, &[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
    let ones = Tensor::ones(&session, &[2, 2], DType::F32)?;
    let mut c = a.matmul(&ones)?;
    a.matmul_into(&a, &mut c)?;
    let columns: Vec<f32> = (&c + &a)?.sum(&[0])?.to_vec()?;
    assert_eq!(columns, [26.0, 38.0]);

    let m: Matrix<f64> = Matrix::upload(&session, &[1.0, 2.0, 3.0, 4.0], &[2, 2])?;
    let half_square: Vec<f64> = (&(&m * &m)? * 0.5)?.to_vec()?;
    assert_eq!(half_square, [3.5, 5.0, 7.5, 11.0]);

    let gain = Tensor::ones(&session, &[2], DType::F32)?;
    let bias = Tensor::zeros(&session, &[2], DType::F32)?;
    let hidden = nn::gelu(&nn::layer_norm(&a, &gain, &bias, 1e-5)?, Gelu::Tanh)?;
    let weights = nn::softmax(&hidden.cast(DType::F16)?, -1)?;
    let attended = nn::attention(&a, &a, &a, None)?;
    // GELU at 1 and at -1 differ by 1, and the first query's two scores by 6 over the root of 2.
    let sigmoid = |x: f32| 1.0 / (1.0 + (-x).exp());
    assert!((weights.cast(DType::F32)?.to_vec::<f32>()?[1] - sigmoid(1.0)).abs() < 1e-3);
    assert!((attended.to_vec::<f32>()?[0] - 1.0 - 2.0 * sigmoid(6.0 / 2f32.sqrt())).abs() < 1e-5);

    let graph = ["input_ids", "attention_mask", "token_type_ids"]
        .iter()
        .fold(Graph::default(), |graph, name| graph.input(name, INT64, &[-1]));
    let graph =
        graph.nodes("a = Mul input_ids attention_mask; b = Add a token_type_ids; last_hidden_state = Cast b to=1");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, graph.output("last_hidden_state", FLOAT).file(13)).unwrap();
    let [ids, mask, types] =
        [[5i64, 7], [1, 0], [0, 1]].map(|values| Tensor::from_slice(&session, &values, &[2]).unwrap());

    let model = Model::load(&session, file.path())?;
    let inputs = [("input_ids", &ids), ("attention_mask", &mask), ("token_type_ids", &types)];
    let outputs = model.run(&inputs)?;
    let states: &Tensor = &outputs["last_hidden_state"];
    states.to_vec::<f32>().map(|states| assert_eq!(states, [5.0, 1.0]))
}
