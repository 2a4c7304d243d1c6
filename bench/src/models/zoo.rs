//! Each model that `scripts/export_zoo.py` writes. It is checked on both sets of inputs, and timed on the first.

use std::path::Path;

use anylane::onnx::{Model, Value};
use anylane::tensor::DType;
use ort::session::SessionInputValue;

use super::{PEER, Race, cases, theirs};
use crate::Outcome;

/// The root of the squares of the errors, over that of the squares of what is expected.
fn error(found: &Value, expected: &Value) -> Outcome<f64> {
    let [found, expected] = [found, expected].map(|value| value.tensors()[0].cast(DType::F64));
    let (found, expected) = (found?, expected?);
    if found.shape() != expected.shape() {
        return Err(format!("the shape is {:?}, not {:?}", found.shape(), expected.shape()).into());
    }
    let pairs = found.to_vec::<f64>()?.into_iter().zip(expected.to_vec::<f64>()?);
    let (errors, squares) =
        pairs.fold((0.0, 0.0), |(errors, squares), (x, y)| (errors + (x - y) * (x - y), squares + y * y));
    Ok(if errors == 0.0 { 0.0 } else { (errors / squares).sqrt() })
}

/// Where values are rounded to a few bits, one different rounding moves all that follows it.
fn budget(name: &str) -> f64 {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    if has(&["int8"]) {
        0.15
    } else if has(&["f16", "int4", "qdq", "qlinear"]) {
        2e-2
    } else {
        2e-4
    }
}

fn row(race: &Race<'_>, folder: &Path, work: &str) -> Outcome<f64> {
    let model = Model::load(race.session, folder.join("model.onnx"))?;
    for set in 0..2 {
        let [inputs, expected] = ["input", "output"].map(|kind| cases::values(race.session, folder, set, kind));
        for (found, expected) in cases::run(&model, &inputs?)?.iter().zip(&expected?) {
            match error(found, expected)? {
                error if error <= budget(work) => {}
                error => return Err(format!("set {set} has a relative error of {error:.1e}").into()),
            }
        }
    }
    let (inputs, mut peer) = (cases::values(race.session, folder, 0, "input")?, race.peer(folder)?);
    let copies = inputs.iter().map(|input| theirs(&input.tensors()[0])).collect::<Outcome<Vec<_>>>()?;
    let copies: Vec<SessionInputValue> = copies.iter().map(Into::into).collect();
    race.table.ratio(
        None,
        work,
        || Ok(cases::run(&model, &inputs).map(drop)?),
        PEER,
        || Ok(peer.run(&copies[..]).map(drop)?),
    )
}

pub fn rows(race: &Race<'_>, zoo: &Path) -> Outcome {
    let mut names = std::fs::read_dir(zoo)?
        .map(|entry| Ok(entry?.file_name().display().to_string()))
        .collect::<Outcome<Vec<_>>>()?;
    names.sort();
    let mut ratios = Vec::new();
    for name in names {
        // One operator alone is no model of the zoo.
        let is_model = !name.starts_with("operator");
        let work = if is_model { format!("Zoo: {name}") } else { name.replacen("operator-", "One operator: ", 1) };
        if race.table.wants(&work) {
            let ratio = row(race, &zoo.join(name), &work).map_err(|error| format!("{work}: {error}"))?;
            ratios.extend(is_model.then_some(ratio));
        }
    }
    if ratios.len() > 1 {
        let (mean, worst) = (
            ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64,
            ratios.iter().copied().fold(f64::MAX, f64::min),
        );
        println!(
            "| Zoo: the geometric mean of {}; the worst | {PEER} | | | | {:.2}×; {worst:.2}× |",
            ratios.len(),
            mean.exp()
        );
    }
    Ok(())
}
