//! The family of provers' operations: fields, FFTs, multi-scalar multiplications, hashes, signatures and KZG.

mod fft;
pub(super) mod fields;
mod hashes;
mod kzg;
mod msm;
mod signatures;

use anylane::curve::{bls12_381, bn254};
use anylane::field::{Fp, Modulus};
use anylane::zk::Instance;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::SeedableRng;

use self::msm::Held;
use super::scale::{each, few, size_for};
use super::{Benchmark, Family};

pub const FAMILY: Family = Family {
    demos: &[
        ("fft", fft::demonstrate),
        ("msm", msm::demonstrate),
        ("merkle", hashes::demonstrate),
        ("bls", signatures::demonstrate),
        ("kzg", kzg::demonstrate),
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

fn elements<M: Modulus>(seed: u64, len: usize) -> Vec<Fp<M>> {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    (0..len).map(|_| Fp::random(&mut generator)).collect()
}
