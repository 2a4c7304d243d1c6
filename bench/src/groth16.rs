//! The example's Groth16 prover against that of `ark-groth16`. With one key and one randomness, the proofs are equal.

#[path = "../../crates/anylane/examples/groth16/circuit.rs"]
mod circuit;
#[path = "../../crates/anylane/examples/groth16/prover.rs"]
mod prover;

use std::ffi::c_void;

use ark_bn254::Fr;
use ark_ff::UniformRand;
use ark_serialize::CanonicalSerialize;
use ark_std::rand::SeedableRng;
use ark_std::rand::rngs::StdRng;
use circuit::{Chain, Statement};
use prover::Prover;

use crate::table::{alone, same, time};
use crate::{Bench, Outcome, symbol};

const SEED: u64 = 1;

pub fn rows(bench: &Bench) -> Outcome {
    // With its two public rows the first just fills a power of two, and the second wastes half of the next.
    row(bench, "2^16 - 2", (1 << 16) - 2).and_then(|()| row(bench, "2^16", 1 << 16))
}

fn row(bench: &Bench, size: &str, rounds: u64) -> Outcome {
    let work = &format!("Groth16, {size} constraints");
    if !bench.table.wants(work) {
        return Ok(());
    }
    let mut generator = StdRng::seed_from_u64(SEED);
    let Statement { key, matrices, assignment } = Chain { secret: SEED.into(), rounds }.statement(&mut generator)?;
    let ([r, s], mut made) = ([(); 2].map(|()| Fr::rand(&mut generator)), None);
    let set_up = time(|| Ok(Prover::new(&bench.session, &key, &matrices).map(|prover| made = Some(prover))?))?;
    alone(&format!("{work}: set-up"), &mut [set_up]);
    let (prover, mut ours, mut theirs) = (made.ok_or("no prover")?, [0; 128], [1; 128]);

    let new: extern "C" fn(u64, u64) -> *mut c_void = symbol(&bench.peers, "groth16_new")?;
    let prove: unsafe extern "C" fn(*mut c_void, &Fr, &Fr, &mut [u8; 128]) = symbol(&bench.peers, "groth16_prove")?;
    let free: unsafe extern "C" fn(*mut c_void) = symbol(&bench.peers, "groth16_free")?;
    let statement = new(rounds, SEED);
    let run = || Ok(prover.prove(&assignment, r, s)?.serialize_compressed(&mut ours[..])?);
    // SAFETY: the statement is the peer's own, and is freed after its last use.
    unsafe {
        bench.table.compare(work, run, "ark-groth16", || {
            prove(statement, &r, &s, &mut theirs);
            Ok(())
        })?;
        free(statement);
    }
    same(work, ours, theirs)
}
