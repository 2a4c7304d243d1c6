//! Softmax, layer norm, GELU and all-MiniLM-L6-v2 against ONNX Runtime, with all of its optimisations.

use std::path::{Path, PathBuf};

use anylane::nn::{self, Gelu};
use anylane::onnx::Model;
use anylane::prelude::*;
use anylane::tensor::Tensor;
use ort::environment::Environment;
use ort::session::SessionInputValue;
use ort::session::builder::GraphOptimizationLevel;
use ort::value::DynValue;

use crate::ceiling::Ceiling;
use crate::table::{agree, noise, same};
use crate::{Bench, Outcome};

const MATRIX: [usize; 2] = [4096, 1024];
const TOKENS: usize = 128;
const HIDDEN: usize = 384;
/// For each token in each of six layers: four projections, two layers that are four times as wide, and attention.
const MULTIPLY_ADDS: usize = 6 * HIDDEN * (12 * HIDDEN + 2 * TOKENS);

type Operation = fn(&[Tensor]) -> Result<Tensor>;

struct Peer {
    environment: Environment,
    models: PathBuf,
}

pub fn rows(bench: &Bench) -> Outcome {
    let (Some(library), Some(models)) = (std::env::var_os("ORT_DYLIB_PATH"), std::env::var_os("ANYLANE_ONNX_MODELS"))
    else {
        eprintln!("the rows beside ONNX Runtime are left out: they need the settings of `.ci/install onnx models`");
        return Ok(());
    };
    // ONNX Runtime cannot be kept to an instruction set.
    if std::env::var_os("ANYLANE_CAPABILITIES").is_some() {
        return Ok(());
    }
    let peer = Peer { environment: ort::init_from(Path::new(&library))?.build()?, models: models.into() };
    operation(bench, &peer, ("Softmax", "Softmax"), 1, |inputs| nn::softmax(&inputs[0], -1))?;
    operation(bench, &peer, ("Layer norm", "LayerNormalization"), 3, |inputs| {
        nn::layer_norm(&inputs[0], &inputs[1], &inputs[2], 1e-5)
    })?;
    operation(bench, &peer, ("GELU", "Gelu"), 1, |inputs| nn::gelu(&inputs[0], Gelu::Erf))?;
    for (name, folder) in [("MiniLM", "minilm"), ("MiniLM, quantised", "minilm-quantised")] {
        for batch in [1, 32] {
            encoder(bench, &peer, (name, folder), batch)?;
        }
    }
    Ok(())
}

impl Peer {
    fn path(&self, folder: &str) -> PathBuf {
        self.models.join(folder).join("model.onnx")
    }

    /// Times `ours` beside the model on one thread, and gives the results of both.
    fn race(
        &self,
        bench: &Bench,
        (work, folder, ceiling): (&str, &str, Option<Ceiling>),
        inputs: &[DynValue],
        ours: impl Fn() -> Result<Tensor>,
    ) -> Outcome<[Vec<f32>; 2]> {
        let builder =
            ort::session::Session::builder(&self.environment)?.with_optimization_level(GraphOptimizationLevel::All)?;
        let mut theirs = builder.with_intra_threads(1)?.commit_from_file(self.path(folder))?;
        let inputs: Vec<SessionInputValue> = inputs.iter().map(Into::into).collect();
        bench.table.compare_under(
            ceiling,
            work,
            || Ok(ours().map(drop)?),
            "ONNX Runtime",
            || Ok(theirs.run(&inputs[..]).map(drop)?),
        )?;
        Ok([ours()?.to_vec()?, theirs.run(&inputs[..])?[0].try_extract_tensor::<f32>()?.1.to_vec()])
    }
}

fn operation(bench: &Bench, peer: &Peer, (name, folder): (&str, &str), inputs: usize, operation: Operation) -> Outcome {
    let work = &format!("{name}, 4096 × 1024");
    if !bench.table.wants(work) {
        return Ok(());
    }
    let (mut tensors, mut values) = (Vec::new(), Vec::new());
    for (seed, shape) in [&MATRIX[..], &MATRIX[1..], &MATRIX[1..]].into_iter().take(inputs).enumerate() {
        let numbers: Vec<f32> = noise(shape.iter().product(), seed as u32 * 0x5555).map(|x| x * 4.0).collect();
        tensors.push(Tensor::from_slice(&bench.session, &numbers, shape)?);
        values.push(ort::value::Tensor::from_array((shape, numbers))?.into_dyn());
    }
    let copy = Some(Ceiling::Copy(MATRIX[0] * MATRIX[1] * size_of::<f32>()));
    let [ours, theirs] = peer.race(bench, (work, folder, copy), &values, || operation(&tensors))?;
    agree(work, &ours, &theirs, 1e-5)
}

fn encoder(bench: &Bench, peer: &Peer, (name, folder): (&str, &str), batch: usize) -> Outcome {
    let (work, shape) = (&format!("{name}, {batch} × {TOKENS}"), [batch, TOKENS]);
    if !bench.table.wants(work) {
        return Ok(());
    }
    let ids = noise(batch * TOKENS, 1).map(|x| (15_000.0 + 13_000.0 * x) as i64).collect();
    let arrays: [Vec<i64>; 3] = [ids, vec![1; batch * TOKENS], vec![0; batch * TOKENS]];
    let values = arrays
        .iter()
        .map(|array| Ok(ort::value::Tensor::from_array((shape, array.clone()))?.into_dyn()))
        .collect::<Outcome<Vec<_>>>()?;
    let run = |model: &Model| {
        let tensors = arrays
            .iter()
            .map(|array| Tensor::from_slice(model.session(), array, &shape))
            .collect::<Result<Vec<_>>>()?;
        let inputs: Vec<_> = model.inputs().iter().map(|port| port.name()).zip(&tensors).collect();
        Ok(model.run(&inputs)?["last_hidden_state"].clone())
    };
    let model = Model::load(&bench.session, peer.path(folder))?;
    let ceiling = Ceiling::MultiplyAdds { count: batch * TOKENS * MULTIPLY_ADDS, bytes: size_of::<f32>() };
    let [ours, theirs] =
        peer.race(bench, (work, folder, (folder == "minilm").then_some(ceiling)), &values, || run(&model))?;
    if folder == "minilm" {
        agree(work, &ours, &theirs, 1e-4)?;
    } else {
        // One different rounding moves all that follows it: on these random tokens, ONNX Runtime's own embeddings with
        // and without its optimisations have a cosine of 0.9905.
        let pooled =
            |states: &[f32]| (0..HIDDEN).map(|axis| states[axis..].iter().step_by(HIDDEN).sum()).collect::<Vec<f32>>();
        let dot = |a: &[f32], b: &[f32]| pooled(a).iter().zip(pooled(b)).map(|(x, y)| x * y).sum::<f32>();
        let mut pairs = ours.chunks(TOKENS * HIDDEN).zip(theirs.chunks(TOKENS * HIDDEN));
        same(work, pairs.all(|(a, b)| dot(a, b) > 0.98 * (dot(a, a) * dot(b, b)).sqrt()), true)?;
    }
    if batch > 1 {
        let shared = Model::load(&bench.two_threads, peer.path(folder))?;
        let time = |model| Ok(run(model).map(drop)?);
        bench.table.compare(&format!("{work}, on two threads"), || time(&shared), "one thread", || time(&model))?;
        same(work, run(&shared)?.to_vec()?, ours)?;
    }
    Ok(())
}
