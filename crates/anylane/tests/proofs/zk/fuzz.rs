//! The decoders of signatures and KZG on damaged input: each gives the verdict of blst or c-kzg, and never panics.
//!
//! `ANYLANE_SOAK` multiplies the number of cases.

use anylane::bls::{PublicKey, SecretKey, Signature};
use anylane::curve::bls12_381::{Fq, Fr, G1Affine, G2Affine};
use anylane::kzg::Ethereum;
use anylane::prelude::*;
use blst::min_pk;
use c_kzg::{Bytes32, Bytes48};

use crate::support::Random;

fn cases(usual: usize) -> usize {
    usual * std::env::var("ANYLANE_SOAK").map_or(1, |factor| factor.parse().unwrap())
}

/// One of `seeds`, with up to two changes.
fn mutant(random: &mut Random, seeds: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = random.pick(seeds);
    for _ in 0..random.below(3) {
        let (at, byte) = (random.below(bytes.len() + 1), random.bits() as u8);
        match (random.below(7), &mut bytes[..]) {
            (0, _) => bytes.truncate(at),
            (1, _) => bytes.insert(at, byte),
            (2, [first, ..]) => *first ^= byte & 0xe0,
            (3, all) => all[at..].fill(random.pick(&[0, 0xff])),
            (4, all) => all[at / 48 * 48..].iter_mut().zip((-Fq::ONE).to_be_bytes()).for_each(|(to, from)| *to = from),
            (_, all) => all[at..].iter_mut().take(1).for_each(|old| *old ^= 1 << (byte % 8)),
        }
    }
    bytes
}

#[test]
fn keys_and_signatures() -> Result<()> {
    let (session, secret, mut random) = (Session::on(&Device::cpu())?, SecretKey::from_seed(&[1; 32])?, Random::new(1));
    let (key, signature) = (secret.public_key().to_point(), secret.sign(b"").to_point());
    let mut seeds = vec![secret.to_bytes().to_vec(), key.to_uncompressed().into(), signature.to_uncompressed().into()];
    seeds.extend([key, G1Affine::identity()].map(|point| point.to_compressed().into()));
    seeds.extend([signature, G2Affine::identity()].map(|point| point.to_compressed().into()));
    let inputs: Vec<_> = (0..cases(3000)).map(|_| mutant(&mut random, &seeds)).collect();
    let batches = PublicKey::from_bytes_batch(&session, &inputs)?
        .into_iter()
        .zip(Signature::from_bytes_batch(&session, &inputs)?);
    for (bytes, (key, signature)) in inputs.iter().zip(batches) {
        let theirs =
            min_pk::PublicKey::uncompress(bytes).ok().filter(|key| key.validate().is_ok()).map(|key| key.to_bytes());
        assert_eq!(key.ok().map(|key| key.to_bytes()), theirs, "{bytes:02x?}");
        let ours = G1Affine::from_bytes(bytes).ok().filter(|point| bytes.len() == 48 && !point.is_identity());
        assert_eq!(ours.map(G1Affine::to_compressed), theirs, "{bytes:02x?}");
        let theirs = min_pk::Signature::uncompress(bytes)
            .ok()
            .filter(|point| point.validate(false).is_ok())
            .map(|point| point.to_bytes());
        assert_eq!(signature.ok().map(|signature| signature.to_bytes()), theirs, "{bytes:02x?}");
        assert_eq!(
            G2Affine::from_bytes(bytes).ok().filter(|_| bytes.len() == 96).map(G2Affine::to_compressed),
            theirs,
            "{bytes:02x?}"
        );
        assert_eq!(
            SecretKey::from_bytes(bytes).is_ok(),
            Fr::from_be_bytes(bytes).is_ok_and(|scalar| !scalar.is_zero())
        );
    }
    Ok(())
}

#[test]
fn proofs_and_cells() -> Result<()> {
    let (kzg, peer) = (Ethereum::mainnet(&Session::on(&Device::cpu())?)?, c_kzg::ethereum_kzg_settings(0));
    let (mut random, mut seen) = (Random::new(2), std::collections::BTreeSet::new());
    let points = [G1Affine::identity(), G1Affine::generator()].map(|point| point.to_compressed().to_vec());
    let scalars = [Fr::ZERO, Fr::ONE, -Fr::ONE].map(|scalar| scalar.to_be_bytes().to_vec());
    let cells = scalars.each_ref().map(|scalar| scalar.repeat(64));
    for _ in 0..cases(600) {
        let [commitment, proof, z, y, cell] =
            [&points[..], &points, &scalars, &scalars, &cells].map(|seeds| mutant(&mut random, seeds));
        let theirs = || {
            let [z, y] = [&z, &y].map(|bytes| Bytes32::from_bytes(bytes));
            peer.verify_kzg_proof(&Bytes48::from_bytes(&commitment)?, &z?, &y?, &Bytes48::from_bytes(&proof)?)
        };
        assert_eq!(kzg.verify_kzg_proof(&commitment, &z, &y, &proof).ok(), theirs().ok());
        let any = random.varied();
        let index = [random.pick(&[0, 77, 127, 128, any])];
        let theirs = || {
            let (commitment, proof) = (Bytes48::from_bytes(&commitment)?, Bytes48::from_bytes(&proof)?);
            peer.verify_cell_kzg_proof_batch(&[commitment], &index, &[c_kzg::Cell::from_bytes(&cell)?], &[proof])
        };
        let verdict = kzg.verify_cell_kzg_proof_batch(&[&commitment], &index, &[&cell], &[&proof]).ok();
        assert_eq!(verdict, theirs().ok());
        seen.insert(verdict);
    }
    assert_eq!(seen.len(), 3);
    Ok(())
}

#[test]
fn setup_files() -> Result<()> {
    let (session, mut random) = (Session::on(&Device::cpu())?, Random::new(3));
    let point = hex::encode(G1Affine::generator().to_compressed());
    let texts = [
        format!("4096\n65\n{point}\n"),
        format!(r#"{{"g1_lagrange": ["0x{point}", 1], "g2_monomial": [], "g1_monomial": {{}}}}"#),
    ];
    let wide = format!("\u{feff}{}", texts[0]).encode_utf16().flat_map(u16::to_be_bytes).collect();
    let seeds = [texts[0].clone().into(), texts[1].clone().into(), wide];
    (0..cases(3000))
        .for_each(|_| assert_eq!(Ethereum::from_setup(&session, &mutant(&mut random, &seeds)).unwrap_err().code(), -8));
    Ok(())
}
