//! Damaged models and odd inputs give results or errors, and never a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use anylane::Watch;
use anylane::onnx::{Model, Value};
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};
use anylane_runtime::internal::{Restrictions, restricted};

use super::cases::folders;
use super::folder::{run, values};
use super::{fusion, load, peer};
use crate::support::Random;
use crate::tensor::fuzz_rounds;
use crate::tensor::twin::Twin;

/// An input of the same type, and of the same or another shape. Integers, which are often axes or sizes, change too.
fn odd(random: &mut Random, value: &Value) -> Result<Value> {
    let Value::Tensor(input) = value else { return Ok(value.clone()) };
    let mut shape = input.shape().to_vec();
    match (random.below(8), random.below(shape.len() + 1)) {
        (0, axis) => shape.insert(axis, random.below(3)),
        (1, axis) if axis < shape.len() => drop(shape.remove(axis)),
        (2, axis) if axis < shape.len() => shape[axis] = random.below(3),
        (3 | 4, _) if input.dtype() == DType::I64 => {}
        _ => return Ok(value.clone()),
    }
    let extremes = [i64::MIN, i64::MAX, 1 << 31, 1 << 62, -(1 << 40), 1000];
    let values: Vec<i64> = (0..shape.iter().product())
        .map(|_| if random.below(6) == 0 { random.pick(&extremes) } else { random.below(8) as i64 - 3 })
        .collect();
    Tensor::from_slice(input.session(), &values, &shape)?.cast(input.dtype()).map(Value::from)
}

/// The same file with no declared shapes, since the field of each `TypeProto.Tensor` gets an unused number.
fn shapeless(file: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    for at in 0..file.len().saturating_sub(6) {
        if let [0x0a, len, 0x08, _, 0x12, inner, ..] = file[at..]
            && len == inner.wrapping_add(4)
        {
            file[at + 4] = 0x7a;
        }
    }
    file
}

#[test]
fn fuzzed_models_and_inputs_run_or_are_refused() -> Result<()> {
    let limit = Restrictions { buffer_bytes: Some(1 << 20), ..Default::default() };
    let (session, mut random) =
        (restricted(Session::builder().device(&Device::cpu()).threads(1), limit).open()?, Random::new(19));
    let mut seeds = Vec::new();
    for folder in folders("ANYLANE_ONNX_NODES", "onnx") {
        let (path, name) = (folder.join("model.onnx"), folder.display().to_string());
        if Model::load(&session, &path).is_ok() && !name.contains("expanded") {
            let inputs = values(&session, &folder, 0, "input")
                .ok()
                .filter(|inputs| inputs.iter().flat_map(Value::tensors).all(|input| input.len() < 5000));
            seeds.extend(inputs.map(|inputs| (name, shapeless(&std::fs::read(path).unwrap()), inputs)));
        }
    }
    let x = Twin::random(&mut random, &[3, 2, 2], DType::F32, -1.0..1.0).tensor(&session, DType::F32);
    seeds.extend(
        (0..50)
            .flat_map(|_| fusion::samples())
            .map(|file| ("a fusion".into(), shapeless(&file), vec![x.clone().into()])),
    );

    for case in peer::cases() {
        let (file, inputs) = peer::written(&session, &case)?;
        let inputs: Vec<_> = inputs.into_iter().map(Value::from).collect();
        seeds.extend(vec![(case.nodes, shapeless(&file), inputs); if file.len() < 20_000 { 5 } else { 0 }]);
    }

    let (rounds, mut ran, mut panics) = (fuzz_rounds(8000), 0, Vec::new());
    for round in 0..rounds {
        let (name, file, inputs) = &seeds[random.below(seeds.len())];
        let file = if random.below(3) == 0 { file.clone() } else { random.damage(file) };
        let inputs = inputs.iter().map(|input| odd(&mut random, input)).collect::<Result<Vec<_>>>()?;
        // An odd count or a damaged condition can ask for a loop without end.
        let polls = AtomicUsize::new(0);
        let watch = Watch::new().cancel_when(|| polls.fetch_add(1, Ordering::Relaxed) > 100_000);
        match catch_unwind(AssertUnwindSafe(|| watch.run(|| run(&load(&session, &file)?, &inputs)))) {
            Ok(Ok(_)) => ran += 1,
            Ok(Err(error)) => {
                assert!(!error.message().contains("internal error"), "round {round}, from {name}: {error}")
            }
            Err(_) => panics.push(format!("round {round}, from {name}, with {inputs:?}")),
        }
    }
    assert!(panics.is_empty() && ran > rounds / 20, "{ran} ran; these panicked:\n{}", panics.join("\n"));
    Ok(())
}
