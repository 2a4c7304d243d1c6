//! Softmax, layer norm, GELU and all-MiniLM-L6-v2.

use std::path::Path;

use anylane::nn::{self, Gelu};
use anylane::onnx::Model;
use anylane::prelude::*;
use anylane::tensor::Tensor;
use ort::session::SessionInputValue;
use ort::value::DynValue;

use super::{PEER, Race};
use crate::Outcome;
use crate::ceiling::Ceiling;
use crate::table::{agree, noise, same};

const MATRIX: [usize; 2] = [4096, 1024];
const TOKENS: usize = 128;
const HIDDEN: usize = 384;
/// For each token in each of six layers: four projections, two layers that are four times as wide, and attention.
const MULTIPLY_ADDS: usize = 6 * HIDDEN * (12 * HIDDEN + 2 * TOKENS);

type Operation = fn(&[Tensor]) -> Result<Tensor>;

pub fn rows(race: &Race<'_>, two_threads: &Session, models: &Path) -> Outcome {
    operation(race, ("Softmax", &models.join("Softmax")), 1, |inputs| nn::softmax(&inputs[0], -1))?;
    operation(race, ("Layer norm", &models.join("LayerNormalization")), 3, |inputs| {
        nn::layer_norm(&inputs[0], &inputs[1], &inputs[2], 1e-5)
    })?;
    operation(race, ("GELU", &models.join("Gelu")), 1, |inputs| nn::gelu(&inputs[0], Gelu::Erf))?;
    for (name, folder) in [("MiniLM", "minilm"), ("MiniLM, quantised", "minilm-quantised")] {
        for batch in [1, 32] {
            encoder(race, two_threads, (name, &models.join(folder)), batch)?;
        }
    }
    Ok(())
}

impl Race<'_> {
    /// Times `ours` beside the model in a folder, and gives the results of both.
    fn compare(
        &self,
        (work, folder, ceiling): (&str, &Path, Option<Ceiling>),
        inputs: &[DynValue],
        ours: impl Fn() -> Result<Tensor>,
    ) -> Outcome<[Vec<f32>; 2]> {
        let mut theirs = self.peer(folder)?;
        let inputs: Vec<SessionInputValue> = inputs.iter().map(Into::into).collect();
        self.table.compare_under(
            ceiling,
            work,
            || Ok(ours().map(drop)?),
            PEER,
            || Ok(theirs.run(&inputs[..]).map(drop)?),
        )?;
        Ok([ours()?.to_vec()?, theirs.run(&inputs[..])?[0].try_extract_tensor::<f32>()?.1.to_vec()])
    }
}

fn operation(race: &Race<'_>, (name, folder): (&str, &Path), inputs: usize, operation: Operation) -> Outcome {
    let work = &format!("{name}, 4096 × 1024");
    if !race.table.wants(work) {
        return Ok(());
    }
    let (mut tensors, mut values) = (Vec::new(), Vec::new());
    for (seed, shape) in [&MATRIX[..], &MATRIX[1..], &MATRIX[1..]].into_iter().take(inputs).enumerate() {
        let numbers: Vec<f32> = noise(shape.iter().product(), seed as u32 * 0x5555).map(|x| x * 4.0).collect();
        tensors.push(Tensor::from_slice(race.session, &numbers, shape)?);
        values.push(ort::value::Tensor::from_array((shape, numbers))?.into_dyn());
    }
    let copy = Some(Ceiling::Copy(MATRIX[0] * MATRIX[1] * size_of::<f32>()));
    let [ours, theirs] = race.compare((work, folder, copy), &values, || operation(&tensors))?;
    agree(work, &ours, &theirs, 1e-5)
}

fn encoder(race: &Race<'_>, two_threads: &Session, (name, folder): (&str, &Path), batch: usize) -> Outcome {
    let (work, shape) = (&format!("{name}, {batch} × {TOKENS}"), [batch, TOKENS]);
    if !race.table.wants(work) {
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
    let model = Model::load(race.session, folder.join("model.onnx"))?;
    let ceiling = Ceiling::MultiplyAdds { count: batch * TOKENS * MULTIPLY_ADDS, bytes: size_of::<f32>() };
    let [ours, theirs] =
        race.compare((work, folder, folder.ends_with("minilm").then_some(ceiling)), &values, || run(&model))?;
    if folder.ends_with("minilm") {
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
        let shared = Model::load(two_threads, folder.join("model.onnx"))?;
        let time = |model| Ok(run(model).map(drop)?);
        race.table.compare(&format!("{work}, on two threads"), || time(&shared), "one thread", || time(&model))?;
        same(work, run(&shared)?.to_vec()?, ours)?;
    }
    Ok(())
}
