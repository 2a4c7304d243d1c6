//! Proofs cross with snarkjs on circomlib's circuits, and trees follow zk-kit's. `ANYLANE_NODE` names the folder in which
//! npm has installed them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anylane::curve::bn254::Fr;
use anylane::curve::{Curve, bls12_381, bn254};
use anylane::groth16::{Proof, ProvingKey, PublicSignals, VerifyingKey, Witness};
use anylane::prelude::*;
use anylane::zk::{Hasher, IncrementalTree, Instance, TreeShape};
use serde_json::{Value, json};

use crate::circom::Circuit;
use crate::support::{Random, skip};

fn installed() -> Option<PathBuf> {
    let root = std::env::var_os("ANYLANE_NODE").map(PathBuf::from);
    if root.is_none() {
        skip("node", "ANYLANE_NODE is not set");
    }
    root
}

/// What a command prints.
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{command:?}: {printed}{}", String::from_utf8_lossy(&output.stderr));
    printed
}

fn call(root: &Path, folder: &Path, line: &str) -> String {
    let (program, arguments) = line.split_once(' ').unwrap();
    output(Command::new(root.join("node_modules/.bin").join(program)).args(arguments.split(' ')).current_dir(folder))
}

fn evaluate(root: &Path, script: &str, argument: &Value) -> Value {
    let text = "const text = value => JSON.stringify(value, (_, x) => typeof x == 'bigint' ? String(x) : x);";
    let script = format!("{text} console.log(text(({script})(JSON.parse(process.argv[1]))))");
    serde_json::from_str(&output(Command::new("node").args(["-e", &script, &argument.to_string()]).current_dir(root)))
        .unwrap()
}

fn cross<G1: Curve, G2: Curve<Order = G1::Order>>(root: &Path, circuit: &Circuit<G1::Order>) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, snarkjs) =
        (|name: &str| folder.path().join(name), |line: &str| call(root, folder.path(), &format!("snarkjs {line}")));
    fs::write(path("k.zkey"), circuit.zkey::<G1, G2>()).and(fs::write(path("w.wtns"), circuit.wtns())).unwrap();
    snarkjs("zkey export verificationkey k.zkey key.json");
    snarkjs("groth16 prove k.zkey w.wtns proof.json public.json");
    let [key, public, proof] =
        ["key.json", "public.json", "proof.json"].map(|name| fs::read_to_string(path(name)).unwrap());
    assert!(VerifyingKey::from_json(&key)?.verify(&PublicSignals::from_json(&public)?, &Proof::from_json(&proof)?)?);

    let (proof, public) =
        ProvingKey::load(&Session::on(&Device::cpu())?, path("k.zkey"))?.prove(&Witness::load(path("w.wtns"))?)?;
    fs::write(path("proof.json"), proof.to_json()).and(fs::write(path("public.json"), public.to_json())).unwrap();
    assert!(snarkjs("groth16 verify key.json public.json proof.json").contains("OK!"));
    assert_eq!(
        snarkjs("zkey export soliditycalldata public.json proof.json").trim(),
        proof.solidity_arguments(&public)
    );
    Ok(())
}

fn circuits<G1: Curve, G2: Curve<Order = G1::Order>>(prime: &str) -> Result<()> {
    let Some(root) = installed() else { return Ok(()) };
    for (constraints, public) in [(1020, 2), (1021, 2), (1022, 2), (100, 0)] {
        cross::<G1, G2>(&root, &Circuit::chain(constraints, public, false))?;
    }
    let sign = "M => { const eddsa = require('@zk-kit/eddsa-poseidon'), [Ax, Ay] = eddsa.derivePublicKey('secret'), \
        { R8: [R8x, R8y], S } = eddsa.signMessage('secret', M); return { Ax, Ay, R8x, R8y, S, M } }";
    // The signature's curve lies over BN254's scalars, so on the other field the circuit runs with its check turned off.
    // There its splitting into bits fails for some messages, though not for this one.
    let mut signed = evaluate(&root, sign, &json!(1));
    signed["enabled"] = json!(u8::from(prime == "bn128"));
    let cases = [
        ("poseidon", "= Poseidon(2)", json!({"inputs": [1, 2]})),
        (
            "sha256/sha256",
            "= Sha256(24)",
            json!({"in": Vec::from_iter((0..24).map(|bit| 0x61_62_63 >> (23 - bit) & 1))}),
        ),
        ("eddsaposeidon", "{public [Ax, Ay, M]} = EdDSAPoseidonVerifier()", signed),
    ];
    for (file, main, inputs) in cases {
        // circom's build for WebAssembly reaches only files below its working directory.
        let folder = tempfile::tempdir_in(&root).unwrap();
        let (path, name) = (|name: &str| folder.path().join(name), folder.path().file_name().unwrap().display());
        let source = format!(
            "pragma circom 2.0.0; include \"../node_modules/circomlib/circuits/{file}.circom\"; component main {main};"
        );
        fs::write(path("c.circom"), source).and(fs::write(path("input.json"), inputs.to_string())).unwrap();
        call(&root, &root, &format!("circom2 {name}/c.circom --r1cs --wasm --prime {prime} -o {name}"));
        call(&root, folder.path(), "snarkjs wtns calculate c_js/c.wasm input.json w.wtns");
        cross::<G1, G2>(&root, &Circuit::read(&fs::read(path("c.r1cs")).unwrap(), &fs::read(path("w.wtns")).unwrap()))?;
    }
    Ok(())
}

#[test]
#[ignore = "slow"]
fn proofs_on_bn254() -> Result<()> {
    circuits::<bn254::G1, bn254::G2>("bn128")
}

#[test]
#[ignore = "slow"]
fn proofs_on_bls12_381() -> Result<()> {
    circuits::<bls12_381::G1, bls12_381::G2>("bls12381")
}

/// After each step, the root and the proof of a leaf. A step appends leaves, and then sets one.
const HISTORY: &str = "({ depth, arity, zero, steps }) => {
    const hash = children => require('poseidon-lite')['poseidon' + children.length](children);
    const tree = depth ? new (require('@zk-kit/imt').IMT)(hash, depth, BigInt(zero), arity)
        : new (require('@zk-kit/lean-imt').LeanIMT)((a, b) => hash([a, b]));
    return steps.map(([leaves, index, leaf, proved]) => {
        leaves.forEach(leaf => tree.insert(BigInt(leaf)));
        tree.update(index, BigInt(leaf));
        const proof = depth ? tree.createProof(proved) : tree.generateProof(proved);
        return [tree.root, proof.siblings.flat(), depth ? proof.pathIndices.reduceRight((all, x) => all * arity + x) : proof.index];
    });
}";

#[test]
#[ignore = "slow"]
fn random_histories_of_trees() -> Result<()> {
    let Some(root) = installed() else { return Ok(()) };
    let (session, mut random) = (Session::on(&Device::cpu())?, Random::new(31));
    for (depth, arity, zero) in [(0, 2, 0), (32, 2, 0), (9, 2, 7), (4, 5, 1), (3, 16, 0)] {
        let shape = if depth == 0 { TreeShape::lean() } else { TreeShape::fixed(depth).arity(arity).zero(zero.into()) };
        let mut tree = Hasher::new(&session, Instance::PoseidonCircom)?.incremental_tree(shape, &[])?;
        let (mut steps, mut found) = (Vec::new(), Vec::new());
        for step in 0..60 {
            let leaves = Vec::from_iter(
                (0..random.below(1 + step % 12).max(usize::from(step == 0))).map(|_| 1 + random.bits() % 1000),
            );
            tree.append(&Vec::from_iter(leaves.iter().map(|&leaf| Fr::from(leaf))))?;
            let ([index, proved], leaf) = ([0; 2].map(|_| random.below(tree.leaves().len())), 1001 + step as u64);
            tree.update(&[(index, leaf.into())])?;
            if step % 5 == 0 {
                tree = IncrementalTree::from_bytes(&session, &tree.to_bytes()?)?;
            }
            let proof = tree.proof(proved)?;
            found.push(json!([
                tree.root().to_string(),
                Vec::from_iter(proof.siblings.iter().map(Fr::to_string)),
                proof.index
            ]));
            steps.push(json!([leaves, index, leaf, proved]));
        }
        assert_eq!(
            json!(found),
            evaluate(&root, HISTORY, &json!({"depth": depth, "arity": arity, "zero": zero, "steps": steps}))
        );
    }
    Ok(())
}
