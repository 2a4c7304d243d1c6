//! BN254's pairing check against arkworks; and whole processes that prove from circom's files, each on one core.
//!
//! `ANYLANE_PROGRAM` names the release build of `anylane`, `SNARKJS` that program, and `RAPIDSNARK` its prover.

#[path = "../../crates/anylane/tests/support/circom.rs"]
mod files;

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use anylane::curve::bn254::{Fr, FrModulus, G1, G1Affine, G2, G2Affine, pairing_check};
use anylane::groth16::{Proof, ProvingKey, PublicSignals};

use crate::table::{same, time};
use crate::{Bench, Outcome, symbol};

const RUNS: usize = 3;

pub fn rows(bench: &Bench) -> Outcome {
    pairing(bench)?;
    for (log, of_bits) in [(16, false), (16, true), (20, false)] {
        let work = format!(
            "`groth16 prove`, 2^{log} constraints, {}",
            if of_bits { "signals of 0 and 1" } else { "full-size signals" }
        );
        match env::var_os("ANYLANE_PROGRAM") {
            _ if !bench.table.wants(&work) => {}
            Some(program) => proofs(bench, &work, &program, log, of_bits)?,
            None => eprintln!("{work} is left out: ANYLANE_PROGRAM is not set"),
        }
    }
    Ok(())
}

fn pairing(bench: &Bench) -> Outcome {
    let work = "BN254 pairing check, four pairs";
    if !bench.table.wants(work) {
        return Ok(());
    }
    let pair = |[a, b]: [Fr; 2]| ((G1Affine::generator() * a).to_affine(), (G2Affine::generator() * b).to_affine());
    let [a, b, c] = [3, 5, 7].map(|base| Fr::from(base).pow([999]));
    let pairs = [[a, b], [b, c], [c, a], [-(a * b + b * c + c * a), Fr::ONE]].map(pair);
    let bytes = pairs.map(|(p, q)| [files::stored(p), files::stored(q)].concat()).concat();
    let words = Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
    let check: unsafe extern "C" fn(*const u64, usize) -> bool = symbol(&bench.peers, "arkworks_pairing_check")?;
    // SAFETY: there are four pairs, and both libraries keep coordinates in one form.
    let theirs = || same(work, unsafe { check(words.as_ptr(), 4) }, true);
    bench.table.compare(work, || same(work, pairing_check(&pairs), true), "arkworks", theirs)
}

/// The seconds and the peak of memory, in KiB, of a prover on one core.
fn prove(folder: &Path, call: &[&OsStr]) -> Outcome<(f64, u64)> {
    let mut command = Command::new("time");
    command.args(["--format=%M", "--output=peak", "taskset", "--cpu-list", "0"]).args(call).current_dir(folder);
    command
        .args(["key.zkey", "witness.wtns", "proof.json", "public.json"])
        .env("OMP_NUM_THREADS", "1")
        .stdout(Stdio::null());
    ["proof.json", "public.json"].iter().for_each(|name| drop(fs::remove_file(folder.join(name))));
    let seconds = time(|| same("a prover's status", command.status()?.success(), true))?;
    Ok((seconds, fs::read_to_string(folder.join("peak"))?.trim().parse()?))
}

fn proofs(bench: &Bench, work: &str, program: &OsStr, log: u32, of_bits: bool) -> Outcome {
    let folder = &Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("target/circom-{log}-{of_bits}"));
    if !folder.join("witness.wtns").exists() {
        let circuit = files::Circuit::<FrModulus>::chain((1 << log) - 8, 2, of_bits);
        fs::create_dir_all(folder).and_then(|()| fs::write(folder.join("key.zkey"), circuit.zkey::<G1, G2>()))?;
        fs::write(folder.join("witness.wtns"), circuit.wtns())?;
    }
    let key = ProvingKey::open(&bench.session, folder.join("key.zkey"), 0)?.verifying_key();
    let [snarkjs, rapidsnark] = ["SNARKJS", "RAPIDSNARK"].map(env::var_os);
    let [groth16, verb] = ["groth16", "prove"].map(OsStr::new);
    let mut provers = vec![("Anylane", vec![program, groth16, verb, OsStr::new("--backend=cpu")])];
    // snarkjs would take ten minutes for each of the largest.
    provers.extend(snarkjs.as_deref().filter(|_| log < 20).map(|program| ("snarkjs", vec![program, groth16, verb])));
    provers.extend(rapidsnark.as_deref().map(|program| ("rapidsnark", vec![program])));
    let mut runs = vec![(Vec::new(), 0); provers.len()];
    for _ in 0..if log < 20 { RUNS } else { 1 } {
        for ((_, call), (times, peak)) in provers.iter().zip(&mut runs) {
            let seconds;
            (seconds, *peak) = prove(folder, call)?;
            times.push(seconds);
            let [public, proof] = ["public.json", "proof.json"].map(|name| fs::read_to_string(folder.join(name)));
            let (public, proof) = (PublicSignals::from_json(&public?)?, Proof::from_json(&proof?)?);
            same(work, key.verify(&public, &proof)?, true)?;
        }
    }
    let ((ours, our_peak), theirs) = runs.split_first_mut().ok_or("there is no prover")?;
    for ((name, _), (times, peak)) in provers[1..].iter().zip(theirs) {
        bench.table.row(
            None,
            &format!("{work}; {} MiB at the peak beside {}", *our_peak >> 10, *peak >> 10),
            ours,
            name,
            times,
        )?;
    }
    Ok(())
}
