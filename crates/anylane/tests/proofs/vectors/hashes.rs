//! The known answers of each Poseidon's upstream.

use anylane::curve::bn254::Fr;
use anylane::prelude::*;
use anylane::zk::{Hasher, Instance};
use serde_json::Value;

use super::{json, list};
use crate::support::Executor;

on!(known_answers: serial, haswell, icelake, neon, simulator, cuda);

fn element(value: &Value) -> Fr {
    value.as_str().unwrap().parse().unwrap()
}

fn elements(value: &Value) -> Vec<Fr> {
    list(value).map(element).collect()
}

/// The state after the permutation, from the last of enough copies to fill lanes.
fn permuted(hasher: &Hasher, state: &[Fr]) -> Result<Vec<Fr>> {
    let mut states = state.repeat(3);
    hasher.permute(&mut states, state.len()).map(|()| states.split_off(2 * state.len()))
}

fn known_answers(session: &Executor) -> Result<()> {
    let Some(answers) = json("poseidon/known_answers.json") else { return Ok(()) };
    let (circom, mut count) = (Hasher::new(session, Instance::PoseidonCircom)?, 0);
    for case in list(&answers["poseidon"]["cases"]) {
        let (first, inputs, outputs) =
            (element(&case["initial_state"]), elements(&case["inputs"]), elements(&case["outputs"]));
        assert_eq!(permuted(&circom, &[&[first][..], &inputs].concat())?[..outputs.len()], outputs);
        assert!(first != Fr::ZERO || circom.hash(&inputs)? == outputs[0]);
        count += 1;
    }
    for (name, instance) in [
        ("horizen-bn254-t3", Instance::Poseidon2Horizen),
        ("barretenberg-bn254-t4", Instance::Poseidon2Noir),
        ("gnark-bn254-t2", Instance::Poseidon2Gnark),
    ] {
        let hasher = Hasher::new(session, instance)?;
        let answers = list(&answers["poseidon2"]["instances"]).find(|answers| answers["name"] == name).unwrap();
        for kind in ["permutation", "compress", "hash"] {
            for case in answers[kind].as_array().into_iter().flatten() {
                let (input, output) = (elements(&case["input"]), &case["output"]);
                match kind {
                    "permutation" => assert_eq!(permuted(&hasher, &input)?, elements(output), "{name}"),
                    "compress" => assert_eq!(permuted(&hasher, &input)?[1] + input[1], element(output)),
                    _ => assert_eq!(hasher.hash(&input)?, element(output), "{name}"),
                }
                count += 1;
            }
        }
    }
    assert_eq!(count, 12 + 1 + 4 + 8);
    Ok(())
}
