//! Proves a circuit of 2^16 constraints, or of `groth16 CONSTRAINTS`, and has `ark-groth16` verify the proof.
//!
//! Run it with `cargo run --release --example groth16 --features ark-0_6`. `docs/groth16.md` is the guide.

mod circuit;
mod prover;

use std::error::Error;
use std::num::NonZeroU64;
use std::time::Instant;

use anylane::Session;
use ark_bn254::{Bn254, Fr};
use ark_ff::{Field, UniformRand};
use ark_groth16::{Groth16, prepare_verifying_key};
use ark_std::rand::SeedableRng;
use ark_std::rand::rngs::StdRng;
use circuit::{Chain, Statement};
use prover::Prover;

fn main() -> Result<(), Box<dyn Error>> {
    let given = std::env::args().nth(1).map(|text| text.parse::<NonZeroU64>()).transpose();
    let rounds = given.map_err(|cause| format!("the number of constraints: {cause}"))?.map_or(1 << 16, u64::from);
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).map_err(|cause| cause.to_string())?;
    let mut generator = StdRng::from_seed(seed);

    eprintln!("ark-groth16 is making a key for {rounds} constraints");
    let Statement { key, matrices, assignment } =
        Chain { secret: Fr::rand(&mut generator), rounds }.statement(&mut generator)?;
    let session = Session::auto()?;
    let prover = Prover::new(&session, &key, &matrices)?;
    let start = Instant::now();
    let proof = prover.prove(&assignment, Fr::rand(&mut generator), Fr::rand(&mut generator))?;
    println!("proved {rounds} constraints on {} in {:.1?}", session.device(), start.elapsed());

    let verify = |public| Groth16::<Bn254>::verify_proof(&prepare_verifying_key(&key.vk), &proof, &[public]);
    if !verify(assignment[1])? || verify(assignment[1] + Fr::ONE)? {
        return Err("ark-groth16 does not take the proof for its statement alone".into());
    }
    println!("ark-groth16 accepts the proof, and refuses it for another statement");
    Ok(())
}
