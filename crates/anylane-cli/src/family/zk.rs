//! The family of provers' operations: fields, FFTs, multi-scalar multiplications, hashes, signatures and KZG.

mod fft;
mod fields;
mod hashes;
mod kzg;
mod msm;
mod signatures;

use std::sync::OnceLock;

use anylane::curve::{bls12_381, bn254};
use anylane::field::{Fp, Modulus};
use anylane::prelude::*;
use anylane::zk::Instance;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::SeedableRng;

use self::msm::Held;
use super::{Benchmark, Family};
use crate::timing::Timing;

pub const FAMILY: Family = Family {
    demos: &[
        ("fft", fft::demonstrate),
        ("msm", msm::demonstrate),
        ("merkle", hashes::demonstrate),
        ("bls", signatures::demonstrate),
    ],
    checks: &[fields::CHECKS, fft::CHECKS, msm::CHECKS, hashes::CHECKS, signatures::CHECKS, kzg::CHECKS],
    benchmarks: &[
        Benchmark {
            work: |len| (len * fields::CHAIN) as f64 / 1e6,
            unit: "Mproduct/s",
            ..each("field/255", SHORT, fields::time::<bls12_381::FrModulus>)
        },
        Benchmark {
            work: |len| (len * fields::CHAIN) as f64 / 1e6,
            unit: "Mproduct/s",
            ..each("field/381", SHORT, fields::time::<bls12_381::FqModulus>)
        },
        each("fft/bls12-381/resident", LONG, fft::time_resident::<bls12_381::FrModulus>),
        each("fft/bn254/resident", LONG, fft::time_resident::<bn254::FrModulus>),
        each("fft/bn254/host", LONG, fft::time_from_host::<bn254::FrModulus>),
        each("msm/bls12-381/host", SHORT, |session, len| msm::time::<bls12_381::G1>(session, len, Held::Nothing)),
        each("msm/bls12-381/bases", SHORT, |session, len| msm::time::<bls12_381::G1>(session, len, Held::Bases)),
        each("msm/bls12-381/resident", SHORT, |session, len| msm::time::<bls12_381::G1>(session, len, Held::Both)),
        each("msm/bls12-381/witness", SHORT, msm::time_witness::<bls12_381::G1>),
        each("msm/bls12-381-g2/bases", SHORT, |session, len| msm::time::<bls12_381::G2>(session, len, Held::Bases)),
        each("msm/bn254/bases", SHORT, |session, len| msm::time::<bn254::G1>(session, len, Held::Bases)),
        each("poseidon/circom", SHORT, |session, len| hashes::time_pairs(session, Instance::PoseidonCircom, len)),
        each("poseidon/horizen", SHORT, |session, len| hashes::time_pairs(session, Instance::Poseidon2Horizen, len)),
        each("merkle/horizen/resident", LONG, hashes::time_root),
        few("bls/verify", &[64, 1024], signatures::time),
        few("kzg/commit", &[1, 16], |session, count| {
            kzg::time_blobs(session, count, |kzg, blobs| kzg.blob_to_kzg_commitment_batch(blobs).map(drop))
        }),
        few("kzg/cells", &[1, 16], |session, count| {
            kzg::time_blobs(session, count, |kzg, blobs| kzg.compute_cells_and_kzg_proofs_batch(blobs).map(drop))
        }),
    ],
    kernels: &[],
};

const SHORT: &[usize] = &[1 << 8, 1 << 12, 1 << 16, 1 << 20];
const LONG: &[usize] = &[1 << 8, 1 << 12, 1 << 16, 1 << 20, 1 << 24];

/// An operation on as many entries as its size.
const fn each(name: &'static str, sizes: &'static [usize], run: fn(&Session, usize) -> Result<Timing>) -> Benchmark {
    Benchmark { name, sizes, work: |len| len as f64 / 1e6, unit: "Mentry/s", ceiling: |_| None, run }
}

/// As [`each`], where each item is much work.
const fn few(name: &'static str, sizes: &'static [usize], run: fn(&Session, usize) -> Result<Timing>) -> Benchmark {
    Benchmark { work: |len| len as f64, unit: "item/s", ..each(name, sizes, run) }
}

fn elements<M: Modulus>(seed: u64, len: usize) -> Vec<Fp<M>> {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    (0..len).map(|_| Fp::random(&mut generator)).collect()
}

/// The size for a slow device such as an emulated one, for one as fast as a CPU, or for a large GPU.
fn size_for(session: &Session, sizes: [usize; 3]) -> Result<usize> {
    // A command opens one session.
    static KIND: OnceLock<usize> = OnceLock::new();
    let kind = KIND.get().map_or_else(|| kind_of(session), |&kind| Ok(kind))?;
    Ok(sizes[*KIND.get_or_init(|| kind)])
}

fn kind_of(session: &Session) -> Result<usize> {
    /// The elements of a probe, the seconds that it may take, and the kind of a device that takes longer.
    const PROBES: [(usize, f64, usize); 3] = [(1 << 2, 0.02, 0), (1 << 10, 0.02, 0), (1 << 16, 0.005, 1)];
    if session.device().is_software() {
        return Ok(0);
    }
    for (len, seconds, kind) in PROBES {
        if fields::time::<bls12_381::FrModulus>(session, len)?.best > seconds {
            return Ok(kind);
        }
    }
    Ok(2)
}
