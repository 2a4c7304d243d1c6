//! What circom, snarkjs and zk-kit wrote.

use std::path::PathBuf;

use anylane::curve::bn254::Fr;
use anylane::groth16::{Proof, ProvingKey, PublicSignals, VerifyingKey, Witness};
use anylane::prelude::*;
use anylane::zk::{Hasher, Instance, TreeShape};
use serde_json::{Value, json};

use super::{json, list, read};
use crate::support::assert_refused;

#[test]
fn proofs_of_snarkjs_and_with_its_keys() -> Result<()> {
    let session = Session::on(&Device::cpu())?;
    let path = |name: &str, file: &str| {
        PathBuf::from(std::env::var_os("ANYLANE_VECTORS").unwrap()).join("circom").join(name).join(file)
    };
    for name in ["small", "small_bls", "private"] {
        let texts = ["verification_key", "public", "proof"].map(|file| read(&format!("circom/{name}/{file}.json")));
        let [Some(key), Some(public), Some(proof)] = &texts else { return Ok(()) };
        let (key, public) = (VerifyingKey::from_json(key)?, PublicSignals::from_json(public)?);
        assert!(key.verify(&public, &Proof::from_json(proof)?)?);
        let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        assert_eq!(parsed(&Proof::from_json(proof)?.to_json()), parsed(proof));

        // rapidsnark names no curve, and writes `null` for no signals.
        let mut unnamed = parsed(proof);
        unnamed.as_object_mut().unwrap().remove("curve");
        let signals = if name == "private" { PublicSignals::from_json("null")? } else { public.clone() };
        assert!(key.verify(&signals, &Proof::from_json(&unnamed.to_string())?)?);
        unnamed["pi_c"] = unnamed["pi_a"].clone();
        assert!(!key.verify(&signals, &Proof::from_json(&unnamed.to_string())?)?);
        unnamed["pi_a"][0] = json!("5");
        assert_refused(key.verify(&signals, &Proof::from_json(&unnamed.to_string())?), -9, &["pi_a"]);

        let prover = ProvingKey::load(&session, path(name, "circuit.zkey"))?;
        let (ours, signals) = prover.prove(&Witness::load(path(name, "witness.wtns"))?)?;
        assert!(signals == public && key.verify(&public, &ours)?);
    }
    let prove = |name: &str| {
        ProvingKey::load(&session, path("small", "circuit.zkey"))?.prove(&Witness::load(path(name, "witness.wtns"))?)
    };
    assert_refused(prove("small_bls"), -1, &["witness is for the curve BLS12-381"]);
    assert_refused(prove("private"), -1, &["another circuit"]);
    Ok(())
}

#[test]
fn trees_of_zk_kit() -> Result<()> {
    let Some(known) = json("circom/trees.json") else { return Ok(()) };
    let hasher = Hasher::new(&Session::on(&Device::cpu())?, Instance::PoseidonCircom)?;
    let (number, fixed) = (|value: &Value| value.as_str().unwrap().parse::<Fr>().unwrap(), TreeShape::fixed);
    let shapes = [
        ("imt3", fixed(3)),
        ("imt20", fixed(20)),
        ("imt32", fixed(32)),
        ("imt20zero7", fixed(20).zero(7.into())),
        ("lean", TreeShape::lean()),
    ];
    for (name, shape) in shapes {
        let (mut tree, known) = (hasher.incremental_tree(shape, &[1, 2, 3, 4, 5].map(Fr::from))?, &known[name]);
        let (siblings, index) =
            if name == "lean" { (&known["proof4"]["siblings"], 1) } else { (&known["siblings4"], 4) };
        let proof = tree.proof(4)?;
        assert_eq!(
            (tree.root(), proof.index, proof.siblings),
            (number(&known["root"]), index, list(siblings).map(number).collect())
        );
        tree.append(&[6.into()])?;
        assert_eq!(tree.root(), number(&known["rootWith6"]));
    }
    assert_eq!(hasher.incremental_tree(fixed(20), &[])?.root(), number(&known["imt20empty"]));
    Ok(())
}
