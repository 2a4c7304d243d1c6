//! Greedy decoding, in which each side feeds its cache of keys back to itself. Both must choose the same tokens.

use std::path::Path;

use anylane::onnx::Model;
use anylane::tensor::{DType, Tensor};
use ort::session::SessionInputValue;

use super::{PEER, Race, theirs};
use crate::Outcome;
use crate::table::{noise, same, time};

/// The tokens that are timed after each prompt.
const STEPS: usize = 24;

/// The inputs for `tokens` after `seen` others, but for the cache.
fn inputs(model: &Model, tokens: &[i64], seen: usize) -> Outcome<Vec<(&'static str, Tensor)>> {
    let (session, all) = (model.session(), seen + tokens.len());
    let inputs = [
        ("input_ids", Tensor::from_slice(session, tokens, &[1, tokens.len()])?),
        ("attention_mask", Tensor::ones(session, &[1, all], DType::I64)?),
        (
            "position_ids",
            Tensor::from_slice(session, &(seen as i64..all as i64).collect::<Vec<_>>(), &[1, tokens.len()])?,
        ),
    ];
    Ok(inputs.into_iter().filter(|(name, _)| model.inputs().iter().any(|port| port.name() == *name)).collect())
}

/// The likeliest token after the last of so many.
fn greedy(logits: &[f32], tokens: usize) -> i64 {
    let last = &logits[logits.len() / tokens * (tokens - 1)..];
    (0..last.len()).max_by(|&a, &b| last[a].total_cmp(&last[b])).unwrap_or(0) as i64
}

fn row(race: &Race<'_>, folder: &Path, work: &str, prompt: usize) -> Outcome {
    let (model, mut peer) = (Model::load(race.session, folder.join("model.onnx"))?, race.peer(folder)?);
    let (mut our_cache, mut their_cache) = (Vec::new(), Vec::new());
    for port in model.inputs().iter().filter(|port| port.name().starts_with("past")) {
        let heads = port.shape().and_then(|shape| shape[1]).ok_or("the number of heads varies")?;
        let empty = Tensor::zeros(race.session, &[1, heads, 0, 64], DType::F32)?;
        their_cache.push((port.name(), theirs(&empty)?));
        our_cache.push((port.name(), empty));
    }
    let present = |past: &str| past.replace("past_key_values", "present");
    let (mut tokens, mut seen) = (noise(prompt, 1).map(|x| (3000.0 + 2000.0 * x) as i64).collect::<Vec<_>>(), 0);
    let (mut our_times, mut their_times) = (Vec::new(), Vec::new());
    for _ in 0..=STEPS {
        let (fresh, mut logits) = (inputs(&model, &tokens, seen)?, [vec![], vec![]]);
        our_times.push(time(|| {
            let outputs =
                model.run(&fresh.iter().chain(&our_cache).map(|(name, tensor)| (*name, tensor)).collect::<Vec<_>>())?;
            our_cache.iter_mut().for_each(|(name, past)| *past = outputs[&present(name)].clone());
            Ok(outputs["logits"].to_vec().map(|all| logits[0] = all)?)
        })?);
        let copies = fresh.iter().map(|(name, tensor)| Ok((*name, theirs(tensor)?))).collect::<Outcome<Vec<_>>>()?;
        their_times.push(time(|| {
            let all: Vec<(&str, SessionInputValue)> =
                copies.iter().chain(&their_cache).map(|(name, value)| (*name, value.into())).collect();
            let mut outputs = peer.run(all)?;
            logits[1] = outputs["logits"].try_extract_tensor::<f32>()?.1.to_vec();
            their_cache.iter_mut().try_for_each(|(name, past)| {
                Ok(outputs.remove(present(name)).map(|value| *past = value).ok_or("no cache")?)
            })
        })?);
        let [ours, theirs] = logits.map(|logits| greedy(&logits, tokens.len()));
        // Beside weights of 4 bits the peer rounds its inputs to bytes.
        same(work, ours == theirs || work.contains("int4"), true)?;
        (seen, tokens) = (seen + tokens.len(), vec![theirs]);
    }
    race.table.row(None, work, &mut our_times[1..], PEER, &mut their_times[1..]).map(drop)
}

pub fn rows(race: &Race<'_>, zoo: &Path) -> Outcome {
    for name in ["gpt2", "smollm2", "smollm2-built", "smollm2-int4"] {
        for prompt in [32, 512] {
            let work = format!("A token of {name}, after {prompt}");
            if race.table.wants(&work) {
                row(race, &zoo.join(format!("decoder-{name}")), &work, prompt)?;
            }
        }
    }
    Ok(())
}
