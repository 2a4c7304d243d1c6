//! `anylane groth16`.

#[path = "../../../anylane/tests/support/circom.rs"]
mod circom;

use std::fs;
use std::process::Command;

use anylane::curve::bn254::{FrModulus, G1, G1Affine, G2, G2Affine};
use serde_json::{Value, json};
use tempfile::TempDir;

use self::circom::{Circuit, section};
use crate::support::{Expect, anylane, savings};

/// A key, its verification key, a witness, and one that is wrong.
fn files() -> TempDir {
    let (folder, mut circuit) = (tempfile::tempdir().unwrap(), Circuit::<FrModulus>::chain(9, 2, false));
    let (key, write) =
        (circuit.zkey::<G1, G2>(), |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap());
    let g1 = |bytes: &[u8]| {
        let (x, y) = G1Affine::from_montgomery_bytes(&bytes[..64]).unwrap().coordinates().unwrap();
        json!([x.to_string(), y.to_string(), "1"])
    };
    let g2 = |at: usize| {
        let (x, y) =
            G2Affine::from_montgomery_bytes(&key[section(&key, 2)][at..][..128]).unwrap().coordinates().unwrap();
        json!([x, y, 1.into()].map(|value| [value.c0.to_string(), value.c1.to_string()]))
    };
    let (alpha, inputs) = (g1(&key[section(&key, 2)][84..]), Vec::from_iter(key[section(&key, 3)].chunks(64).map(g1)));
    let verification = json!({"curve": "bn128", "vk_alpha_1": alpha, "vk_beta_2": g2(212), "vk_gamma_2": g2(340), "vk_delta_2": g2(532), "IC": inputs});
    write("vk.json", verification.to_string().as_bytes());
    write("k.zkey", &key);
    write("w.wtns", &circuit.wtns());
    circuit.witness[7] = 7.into();
    write("bad.wtns", &circuit.wtns());
    folder
}

fn groth16(folder: &TempDir, arguments: &str) -> Command {
    let mut command = anylane(&format!("groth16 {arguments} --backend cpu"));
    command.current_dir(folder);
    command
}

#[test]
fn proves_and_verifies() {
    let (folder, verify) = (files(), "verify vk.json public.json proof.json");
    groth16(&folder, "prove k.zkey w.wtns proof.json public.json --pool").exits(0);
    let printed = groth16(&folder, "prove k.zkey w.wtns proof.json public.json --solidity").exits(0).results;
    assert!(printed.ends_with(&format!(",[\"0x{:064}\",\"0x{:064}\"]\n", 0, 1)), "{printed}");
    let public = folder.path().join("public.json");
    assert_eq!(serde_json::from_slice::<Value>(&fs::read(&public).unwrap()).unwrap(), json!(["0", "1"]));
    for saved in savings(&["[\"0\",".into(), "1]".into()]).into_iter().filter(|saved| !saved.contains(&0xa0)) {
        fs::write(&public, saved).unwrap();
        assert_eq!(groth16(&folder, verify).exits(0).results, "valid\n");
    }
    for (signals, cause) in
        [("[1, 1]", "does not hold"), ("[0]", "takes 2"), (&format!("[0, {}]", "9".repeat(80)), "modulus")]
    {
        fs::write(&public, signals).unwrap();
        let printed = groth16(&folder, verify).exits(1);
        assert!(printed.results == "invalid\n" && printed.messages.contains(cause), "{}", printed.messages);
    }
    groth16(&folder, "verify vk.json proof.json public.json").refuses(1, &["proof.json", "it holds a proof"]);
    groth16(&folder, "verify k.zkey public.json proof.json")
        .refuses(1, &["k.zkey", "not a verification key", "proving key"]);
}

#[test]
fn a_refusal_leaves_every_file_as_it_was() {
    let folder = files();
    let contents = || {
        let mut all =
            Vec::from_iter(fs::read_dir(&folder).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap()));
        all.sort();
        all
    };
    let before = contents();
    let cases = [
        ("k.zkey bad.wtns proof.json public.json", 1, "does not satisfy"),
        ("w.wtns k.zkey proof.json public.json", 1, "not a proving key: it holds a witness"),
        ("k.zkey w.wtns ./w.wtns public.json", 2, "named twice"),
        ("k.zkey w.wtns proof.json proof.json", 2, "named twice"),
        ("k.zkey w.wtns vk.json public.json", 1, "verification key, and is not overwritten"),
        ("k.zkey w.wtns proof.json bad.wtns", 1, "not overwritten"),
        ("k.zkey w.wtns proof.json absent/public.json", 1, "cannot write"),
    ];
    for (arguments, status, cause) in cases {
        groth16(&folder, &format!("prove {arguments}")).refuses(status, &[cause]);
        assert!(contents() == before, "{arguments}");
    }
}
