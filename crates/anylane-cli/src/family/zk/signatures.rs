//! Signatures, hashing to the curve and pairings in batches, against what is done for one item, which is blst's work.

use std::path::Path;

use anylane::bls::{self, PublicKey, SecretKey, Signature};
use anylane::curve::bls12_381::{Fq, Fq2, Fr, G1Affine, G2Affine};
use anylane::prelude::*;

use super::elements;
use crate::compare;
use crate::failure::Outcome;
use crate::family::{Check, Demonstrated};
use crate::timing::{Timing, measure};

pub const CHECKS: &[Check] =
    &[("bls/batch", batch), ("bls/committees", committees), ("bls/hash-to-curve", hashing), ("bls/pairings", pairings)];

struct Signed {
    keys: Vec<PublicKey>,
    messages: Vec<String>,
    signatures: Vec<Signature>,
}

impl Signed {
    fn new(len: usize) -> Result<Self> {
        let secrets = elements(1, len).into_iter().map(|secret: Fr| SecretKey::from_bytes(&secret.to_be_bytes()));
        let secrets = secrets.collect::<Result<Vec<_>>>()?;
        let messages: Vec<_> = (0..len).map(|item| format!("message {item}")).collect();
        let signatures = secrets.iter().zip(&messages).map(|(secret, text)| secret.sign(text.as_bytes())).collect();
        Ok(Self { keys: secrets.iter().map(SecretKey::public_key).collect(), messages, signatures })
    }

    fn verify(&self, session: &Session) -> Result<Vec<bool>> {
        bls::verify_batch(session, &self.keys, &self.messages, &self.signatures)
    }
}

fn batch(session: &Session) -> Outcome {
    let mut signed = Signed::new(21)?;
    let encodings: Vec<_> = signed.signatures.iter().map(Signature::to_bytes).collect();
    let decoded = Signature::from_bytes_batch(session, &encodings)?.into_iter().collect::<Result<Vec<_>>>()?;
    compare::equal(&decoded, signed.signatures.clone())?;
    // Two swapped signatures each fail, and their aggregate still verifies.
    signed.signatures.swap(3, 4);
    let aggregate = bls::aggregate(&signed.signatures)?;
    compare::equal(&[bls::aggregate_verify(session, &signed.keys, &signed.messages, &aggregate)?], [true])?;
    compare::equal(&signed.verify(session)?, (0..21).map(|item| item != 3 && item != 4))
}

fn committees(session: &Session) -> Outcome {
    let secrets = (0..40).map(|seed| SecretKey::from_seed(&[seed; 32])).collect::<Result<Vec<_>>>()?;
    let (keys, votes): (Vec<_>, Vec<_>) =
        secrets.iter().map(|secret| (secret.public_key(), secret.sign(b"head"))).unzip();
    let proof = secrets[0].prove_possession();
    compare::equal(&[0, 1].map(|key| bls::verify_possession(&keys[key], &proof)), [true, false])?;
    let (committees, signature) = ([&keys[..], &keys[1..]], bls::aggregate(&votes)?);
    compare::equal(&committees.map(|keys| bls::fast_aggregate_verify(keys, b"head", &signature)), [true, false])?;
    let verdicts = bls::fast_aggregate_verify_batch(session, &committees, &["head"; 2], &[signature; 2])?;
    compare::equal(&verdicts, [true, false])
}

fn hashing(session: &Session) -> Outcome {
    let (first, second): (Vec<Fq>, Vec<Fq2>) =
        elements(1, 5).into_iter().map(|c0: Fq| (c0, Fq2::new(c0, c0.square()))).unzip();
    compare::equal(&bls::map_to_g1(session, &first)?[4..], bls::map_to_g1(session, &first[4..])?)?;
    compare::equal(&bls::map_to_g2(session, &second)?[4..], bls::map_to_g2(session, &second[4..])?)?;
    let messages: Vec<_> = (0..13).map(|len| vec![len; 11 * usize::from(len)]).collect();
    let one_by_one = messages.iter().map(|message| bls::hash_to_g1(session, b"check", &[message]));
    compare::equal(&bls::hash_to_g1(session, b"check", &messages)?, one_by_one.collect::<Result<Vec<_>>>()?.concat())?;
    let (scheme, one) = (bls::Scheme::with_tag(b"check")?, SecretKey::from_bytes(&Fr::ONE.to_be_bytes())?);
    let signed = messages.iter().map(|message| scheme.sign(&one, message).to_point());
    compare::equal(&bls::hash_to_g2(session, b"check", &messages)?, signed)
}

fn pairings(session: &Session) -> Outcome {
    let (mut a, mut b): (Vec<Fr>, Vec<Fr>) = (elements(1, 12), elements(2, 12));
    a.push(a.iter().zip(&b).map(|(&a, &b)| a * b).sum());
    b.push(-Fr::ONE);
    let pair = |(a, b): (Fr, Fr)| ((G1Affine::generator() * a).into(), (G2Affine::generator() * b).into());
    let pairs: Vec<_> = a.into_iter().zip(b).map(pair).collect();
    compare::equal(&[bls::pairing_check(session, &pairs)?, bls::pairing_check(session, &pairs[1..])?], [true, false])
}

pub fn demonstrate(session: &Session, _: &Path) -> Outcome<Demonstrated> {
    let (signed, mut verdicts) = (Signed::new(64)?, Vec::new());
    let timing = measure(session, || signed.verify(session).map(|found| verdicts = found))?;
    compare::equal(&verdicts, [true; 64])?;
    Ok(Demonstrated { job: "64 signatures verified, on the host".into(), timing })
}

pub fn time(session: &Session, len: usize) -> Result<Timing> {
    let signed = Signed::new(len)?;
    measure(session, || signed.verify(session))
}
