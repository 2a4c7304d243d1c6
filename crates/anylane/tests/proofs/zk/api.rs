//! The calls whose spelling outside programs rely on, and where a session that chose its own GPU runs them.

use anylane::prelude::*;

#[test]
fn fields_curves_fft_and_msm() -> Result<()> {
    use anylane::curve::bls12_381::{Fr, G1Affine, G2Affine};
    use anylane::zk::{self, Bases, Fft};

    let session = Session::auto()?;
    let (bytes, encoded): ([u8; 32], &[u8]) =
        (std::array::from_fn(|index| u8::from(index == 31) * 9), &G1Affine::generator().to_uncompressed());
    let scalar = Fr::from_be_bytes(&bytes)?;
    let back: [u8; 32] = (scalar * Fr::from(5u64) - Fr::ONE).to_be_bytes();
    let point = G1Affine::from_bytes(encoded)?;
    let compressed: [u8; 48] = point.to_compressed();
    let twin: [u8; 96] = G2Affine::generator().to_compressed();
    assert_eq!((back[31], compressed[0], twin[0]), (44, 0x97, 0x93));

    let (points, scalars) = (vec![point; 2], vec![scalar, Fr::ONE - scalar]);
    let sum: G1Affine = zk::msm(&session, &points, &scalars)?;
    let bases = Bases::new(&session, &points)?;
    assert_eq!([bases.msm(&scalars)?, point], [sum; 2]);

    let mut values = scalars.clone();
    let fft = Fft::<Fr>::new(&session, values.len())?;
    fft.forward(&mut values)?;
    assert_eq!(values, [Fr::ONE, Fr::from(17)]);
    fft.inverse(&mut values)?;
    assert_eq!(values, scalars);

    anylane::prime_field!(pub Mersenne127, modulus = "170141183460469231731687303715884105727", generator = 43);
    let cube = anylane::kernel::Function::map(|x: anylane::kernel::Val<Mersenne127>| x * x * x);
    assert_eq!(cube.run(&session, &[Mersenne127::from(3u64)])?, [Mersenne127::from(27u64)]);

    fn can_be_shared<T: Send + Sync + 'static>(_: T) {}
    can_be_shared((bases, fft));
    Ok(())
}

#[test]
#[cfg(all(feature = "cuda", target_os = "linux"))]
fn small_jobs_stay_on_the_cpu_beside_a_gpu_that_was_not_asked_for() -> Result<()> {
    use anylane::Executor;
    use anylane::curve::bls12_381::{Fr, G1Affine};
    use anylane::zk::{self, Bases, Fft};

    crate::support::stand_in::run(Backend::Cuda, |control| {
        let session = Session::builder().threads(1).open()?;
        assert_eq!(session.device().backend(), Backend::Cuda);
        let (points, mut scalars) = (vec![G1Affine::generator(); 256], super::elements(1, 256));
        let (bases, fft) = (Bases::new(&session, &points)?, Fft::<Fr>::new(&session, 256)?);
        assert_eq!(zk::msm(&session, &points, &scalars)?, bases.msm(&scalars)?);
        fft.forward(&mut scalars)?;
        let stats = session.stats();
        assert_eq!((stats.launches_on(Executor::Native), stats.bytes_uploaded()), (stats.launches(), 0));

        // A buffer is worked on where it lies, and a large job that the GPU has no room for is still done.
        fft.inverse(&mut Buffer::from_slice(&session, &scalars)?)?;
        assert_eq!(session.stats().last_executor(), Some(Executor::Device));
        control.set_memory(1 << 20);
        let sum = zk::msm(&session, &vec![G1Affine::generator(); 1 << 16], &vec![Fr::ONE; 1 << 16])?;
        assert_eq!(sum, (G1Affine::generator() * Fr::from(1 << 16)).to_affine());
        Ok(())
    })
}

#[cfg(feature = "mainnet-setup")]
#[test]
fn signatures_kzg_and_hashing() -> Result<()> {
    use anylane::bls::{self, PublicKey, Signature};
    use anylane::curve::bn254::Fr;
    use anylane::kzg::Ethereum;
    use anylane::zk::{Hasher, Instance};

    let (session, secret) = (Session::auto()?, bls::SecretKey::generate()?);
    let (key_bytes, signature_bytes) = (secret.public_key().to_bytes(), secret.sign(b"message").to_bytes());
    let key = PublicKey::from_bytes(&key_bytes)?;
    let signature = Signature::from_bytes(&signature_bytes)?;
    let valid: bool = bls::verify(&key, b"message", &signature);
    let (keys, messages, signatures) = (vec![key], vec![String::from("message")], vec![signature]);
    let each: Vec<bool> = bls::verify_batch(&session, &keys, &messages, &signatures)?;
    let aggregate: [u8; 96] = bls::aggregate(&signatures)?.to_bytes();
    assert_eq!((valid, each, aggregate), (true, vec![true], signature_bytes));

    let blob: Vec<u8> = (0..131_072).map(|at| (at % 101) as u8).collect();
    let kzg = Ethereum::mainnet(&session)?;
    let commitment: [u8; 48] = kzg.blob_to_kzg_commitment(&blob)?;
    let proof: [u8; 48] = kzg.compute_blob_kzg_proof(&blob, &commitment)?;
    assert!(kzg.verify_blob_kzg_proof_batch(&[&blob], &[commitment], &[proof])?);
    let (cells, proofs): (Vec<[u8; 2048]>, Vec<[u8; 48]>) = kzg.compute_cells_and_kzg_proofs(&blob)?;
    assert_eq!((&cells[0][..], proofs.len()), (&blob[..2048], 128));

    let [left, right, leaves] = [vec![Fr::ONE], vec![Fr::from(2)], vec![Fr::ONE, Fr::from(2)]];
    let hasher = Hasher::new(&session, Instance::Poseidon2Gnark)?;
    let parents: Vec<Fr> = hasher.hash_pairs(&left, &right)?;
    let root: Fr = hasher.merkle_root(&leaves)?;
    assert_eq!([hasher.merkle_tree(&leaves)?.root(), parents[0]], [root; 2]);
    let notes = hasher.commitments(&left, &right, &left)?;
    let spent = hasher.nullifiers(&left, &right, &left)?;
    assert_eq!([notes, spent], [hasher.hash_pairs(&parents, &left)?, hasher.hash_pairs(&[root], &left)?]);
    Ok(())
}
