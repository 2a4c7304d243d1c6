//! The node tests that `scripts/write_node_tests.py` has `onnx` write, and the models of
//! `scripts/export_models.py` with ONNX Runtime's outputs.

use std::fs;
use std::path::{Path, PathBuf};

use anylane::onnx::{Model, Value};
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use super::folder::{run, values};
use crate::support::{Executor, skip};
use crate::tensor::twin::Twin;

on!(node_tests: serial, skylake, simulator, cuda; slow: webgpu, opencl);
on!(exported_models: haswell, icelake, webgpu, opencl, onnx);

/// The cases in the directory that `variable` names, in order.
pub fn folders(variable: &str, needed: &str) -> Vec<PathBuf> {
    let Some(root) = std::env::var_os(variable) else {
        skip(needed, &format!("{variable} is not set"));
        return Vec::new();
    };
    let mut folders: Vec<_> = fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()).collect();
    folders.sort();
    folders
}

/// Each tensor among the outputs with its type, beside the one that is expected.
fn outcomes(model: &Model, folder: &Path, set: usize) -> Result<Vec<(DType, Twin, Twin)>> {
    let cpu = Session::on(&Device::cpu())?;
    let found = run(model, &values(model.session(), folder, set, "input")?)?;
    let expected = values(&cpu, folder, set, "output")?;
    let kind = |value: &Value| {
        let tensors = value.tensors().iter().map(|tensor| (tensor.dtype(), tensor.shape().to_vec()));
        (std::mem::discriminant(value), tensors.collect::<Vec<_>>())
    };
    let [kinds, expected_kinds] = [&found, &expected].map(|all| all.iter().map(kind).collect::<Vec<_>>());
    assert_eq!(kinds, expected_kinds, "{}", folder.display());
    let twin = |tensor: &Tensor| tensor.to_session(&cpu)?.cast(DType::F64).map(|wide| Twin::of(&wide));
    let pairs = found.iter().flat_map(Value::tensors).zip(expected.iter().flat_map(Value::tensors));
    pairs.map(|(found, expected)| Ok((found.dtype(), twin(found)?, twin(expected)?))).collect()
}

/// By the tolerance of ONNX's own runner, which is 1e-7 plus a thousandth, or 2^-6 for `bf16`.
fn difference(model: &Model, folder: &Path) -> Result<Option<String>> {
    Ok(outcomes(model, folder, 0)?.into_iter().find_map(|(dtype, found, expected)| {
        let share = if dtype == DType::BF16 {
            1.0 / 64.0
        } else if dtype.is_float() {
            1e-3
        } else {
            0.0
        };
        let agree = |x: f64, y: f64| {
            x == y || (x.is_nan() && y.is_nan()) || (y.is_finite() && (x - y).abs() <= 1e-7 + share * y.abs())
        };
        found.values.into_iter().zip(expected.values).find(|&(x, y)| !agree(x, y)).map(|(x, y)| format!("{x}, not {y}"))
    }))
}

/// The cases in which we differ from `onnx`'s reference on purpose. docs/models.md says why.
const DIFFERING: [&str; 4] = [
    "test_attention_4d_causal_fp16_expanded",
    "test_dft_inverse",
    "test_dft_inverse_opset19",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
];

/// These expect the very numbers that NumPy's generator draws.
const RANDOM: [&str; 2] = ["test_bernoulli", "test_training_dropout"];

fn node_tests(session: &Executor) -> Result<()> {
    let (all, has_f64) = (folders("ANYLANE_ONNX_NODES", "onnx"), session.has_f64());
    let (mut passed, mut left_out, mut failures) = (0, Vec::new(), Vec::new());
    for (_, folder) in all.iter().enumerate().filter(|(number, _)| session.samples(*number)) {
        let name = folder.file_name().unwrap().to_string_lossy();
        match Model::load(session, folder.join("model.onnx")).and_then(|model| difference(&model, folder)) {
            Ok(None) => passed += 1,

            Err(error) if error.code() == -12 && error.operation() == "load" => {
                left_out.push(format!("{name}: {}", error.message().split("lacks: ").last().unwrap()))
            }
            Err(error) if !has_f64 && error.message().contains("`f64`") => {}
            Ok(Some(_)) if DIFFERING.contains(&&*name) || RANDOM.iter().any(|start| name.starts_with(start)) => {}
            Ok(Some(difference)) => failures.push(format!("{name}: {difference}")),
            Err(error) => failures.push(format!("{name}: {error}")),
        }
    }
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
    if session.device().backend() == Backend::Cpu && !all.is_empty() {
        assert_eq!(
            (passed, left_out.len()),
            (2147, 67),
            "docs/models.md has these counts; left out are\n{}",
            left_out.join("\n")
        );
    }
    Ok(())
}

/// The cosine between the mean of the states that `mask` keeps and the same of `other`, for each line of the batch.
fn cosines([states, other]: [&Twin; 2], mask: &Twin) -> Twin {
    let pooled = |states: &Twin, line, axis| {
        (0..mask.shape[1]).map(|token| mask.at(&[line, token]) * states.at(&[line, token, axis])).sum::<f64>()
    };
    let dot = |a, b, line| (0..states.shape[2]).map(|axis| pooled(a, line, axis) * pooled(b, line, axis)).sum::<f64>();
    Twin::new(&mask.shape[..1], |line| {
        dot(states, other, line[0]) / (dot(states, states, line[0]) * dot(other, other, line[0])).sqrt()
    })
}

fn exported_models(session: &Executor) -> Result<()> {
    let is_software_gpu = session.device().is_software();
    for folder in folders("ANYLANE_ONNX_MODELS", "models") {
        let name = folder.file_name().unwrap().to_string_lossy();
        if is_software_gpu && ["gpt2-14", "gpt2-18", "resnet-11"].contains(&&*name) {
            continue;
        }
        let model = Model::load(session, folder.join("model.onnx"))?;
        for set in (0..2).filter(|set| folder.join(format!("test_data_set_{set}")).exists()) {
            for (_, found, expected) in outcomes(&model, &folder, set)? {
                let error = found
                    .values
                    .iter()
                    .zip(&expected.values)
                    .map(|(x, y)| (x - y).abs())
                    .max_by(f64::total_cmp)
                    .unwrap();
                let largest = expected.values.iter().fold(0.0, |largest, x| x.abs().max(largest));
                println!("{name}, set {set}: the largest error is {error:.1e}, among values of up to {largest:.1}");
                if name.contains("quantised") {
                    let mask = model.inputs().iter().position(|port| port.name() == "attention_mask").unwrap();
                    let cosines = cosines(
                        [&found, &expected],
                        &Twin::of(&values(session, &folder, set, "input")?[mask].tensors()[0]),
                    );
                    assert!(cosines.values.iter().all(|&cosine| cosine > 0.995), "{name}: {cosines:?}");
                } else {
                    // The logits of GPT-2 are about 100, where an `f32` has steps of 1e-5.
                    let budget = if name.contains("float16") {
                        3e-2
                    } else if name.contains("gpt2") {
                        1e-5 * largest
                    } else {
                        1e-4
                    };
                    assert!(error <= budget, "{name}, set {set}: {error}");
                }
            }
        }
    }
    Ok(())
}
