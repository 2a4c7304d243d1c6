//! Fields in kernels, FFTs, MSMs, polynomials, hashes, signatures and KZG, against their peers.

/// As `everywhere!`, for the two kinds of lane that fields have on the CPU.
macro_rules! in_all_lanes {
    ($($test:ident),* $(,)?) => {
        $(on!($test: serial, haswell, icelake, neon, simulator, webgpu, cuda; slow: webgpu_core, opencl);)*
    };
}

mod api;
mod fft;
mod fields;
#[cfg(all(
    feature = "ark-0_6",
    feature = "blst-0_3",
    feature = "blstrs-0_8",
    feature = "halo2curves-0_10",
    feature = "pasta_curves-0_6"
))]
mod foreign;
#[cfg(feature = "mainnet-setup")]
mod fuzz;
mod groth16;
mod hashes;
#[cfg(feature = "mainnet-setup")]
mod kzg;
mod msm;
mod polynomial;
mod pool;
mod signatures;
mod small_fields;
mod trees;
mod watch;

use anylane::field::{Fp, Modulus};
use anylane::prelude::*;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::SeedableRng;

fn elements<M: Modulus>(seed: u64, len: usize) -> Vec<Fp<M>> {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    (0..len).map(|_| Fp::random(&mut generator)).collect()
}

fn to_ark<M: Modulus, F: ark_ff::PrimeField>(values: &[Fp<M>]) -> Vec<F> {
    values.iter().map(|value| F::from_le_bytes_mod_order(value.to_le_bytes().as_ref())).collect()
}

fn is_cpu(session: &Session) -> bool {
    session.device().backend() == Backend::Cpu
}

/// Fails unless all that the session has run so far ran where its device says.
#[track_caller]
fn assert_ran_on_its_device(session: &Session) {
    let (stats, native) = (session.stats(), session.stats().launches_on(anylane::Executor::Native));
    assert!(stats.launches() > 0);
    assert_eq!(native, if is_cpu(session) { stats.launches() } else { 0 });
}
