//! The prover of `ark-groth16`, on one thread, from the matrices and the assignment on.

#[path = "../../../crates/anylane/examples/groth16/circuit.rs"]
mod circuit;

use ark_bn254::{Bn254, Fr};
use ark_groth16::Groth16;
use ark_serialize::CanonicalSerialize;
use ark_std::rand::SeedableRng;
use ark_std::rand::rngs::StdRng;
use circuit::{Chain, Statement};

/// Makes the key from `seed`.
#[unsafe(no_mangle)]
pub extern "C" fn groth16_new(rounds: u64, seed: u64) -> *mut Statement {
    Box::into_raw(Box::new(Chain { secret: seed.into(), rounds }.statement(&mut StdRng::seed_from_u64(seed)).unwrap()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn groth16_prove(statement: &Statement, r: &Fr, s: &Fr, proof: &mut [u8; 128]) {
    let Statement { key, matrices, assignment } = statement;
    let made = Groth16::<Bn254>::create_proof_with_reduction_and_matrices(
        key,
        *r,
        *s,
        matrices,
        2,
        matrices[0].len(),
        assignment,
    );
    made.unwrap().serialize_compressed(&mut proof[..]).unwrap();
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn groth16_free(statement: *mut Statement) {
    drop(unsafe { Box::from_raw(statement) });
}
