//! Ethereum's cases for BLS signatures, and those of RFC 9380.

use anylane::bls::{self, PublicKey, SecretKey, Signature};
use anylane::curve::Affine;
use anylane::curve::bls12_381::{G1Affine, G2Affine};
use anylane::prelude::*;
use serde_json::Value;

use super::precompiles::Group;
use super::{bytes, each_line, in_hex, json, list, strings};
use crate::support::Executor;

on!(verification: serial, haswell, icelake, neon);
on!(hashing: serial, haswell, icelake, neon);

fn keys(session: &Session, encodings: &Value) -> Result<Vec<PublicKey>> {
    PublicKey::from_bytes_batch(session, &strings(encodings))?.into_iter().collect()
}

fn signatures(session: &Session, encodings: &Value) -> Result<Vec<Signature>> {
    Signature::from_bytes_batch(session, &strings(encodings))?.into_iter().collect()
}

/// Input that is malformed does not verify.
fn verdicts(name: &str, count: usize, verify: impl Fn(&Value) -> Result<bool>) {
    each_line(&format!("bls/{name}.jsonl"), count, |input| Ok(verify(input).unwrap_or(false).into()));
}

fn verification(session: &Executor) -> Result<()> {
    let signature = |input: &Value| Signature::from_bytes(&bytes(&input["signature"]));
    each_line("bls/sign.jsonl", 7, |input| {
        Ok(in_hex(SecretKey::from_bytes(&bytes(&input["privkey"]))?.sign(&bytes(&input["message"])).to_bytes()))
    });
    each_line("bls/aggregate.jsonl", 5, |input| Ok(in_hex(bls::aggregate(&signatures(session, input)?)?.to_bytes())));
    verdicts("deserialization_G1", 13, |input| G1Affine::from_bytes(&bytes(&input["pubkey"])).map(|_| true));
    verdicts("deserialization_G2", 15, |input| G2Affine::from_bytes(&bytes(&input["signature"])).map(|_| true));
    verdicts("deserialization_G2", 15, |input| signature(input).map(|_| true));
    verdicts("verify", 20, |input| {
        let (key, message) = (PublicKey::from_bytes(&bytes(&input["pubkey"]))?, bytes(&input["message"]));
        let verdict = bls::verify(&key, &message, &signature(input)?);
        assert_eq!(
            bls::verify_batch(session, &[key; 9], &[&message; 9], &[signature(input)?; 9]).unwrap(),
            [verdict; 9]
        );
        Ok(verdict)
    });
    verdicts("fast_aggregate_verify", 9, |input| {
        let (keys, message, signature) =
            (keys(session, &input["pubkeys"])?, bytes(&input["message"]), signature(input)?);
        let verdict = bls::fast_aggregate_verify(&keys, &message, &signature);
        assert_eq!(bls::fast_aggregate_verify_batch(session, &[keys], &[message], &[signature]).unwrap(), [verdict]);
        Ok(verdict)
    });
    verdicts("aggregate_verify", 5, |input| {
        bls::aggregate_verify(
            session,
            &keys(session, &input["pubkeys"])?,
            &strings(&input["messages"]),
            &signature(input)?,
        )
    });
    verdicts("batch_verify", 2, |input| {
        let (keys, signatures) = (keys(session, &input["pubkeys"])?, signatures(session, &input["signatures"])?);
        Ok(!bls::verify_batch(session, &keys, &strings(&input["messages"]), &signatures)?.contains(&false))
    });
    Ok(())
}

/// A point as these files write it.
fn written<G: Group>(point: Affine<G>) -> Value {
    let (x, y) = point.coordinates().unwrap();
    let [x, y] = [x, y]
        .map(|value| G::coefficients(value).iter().map(|part| format!("{part:#098x}")).collect::<Vec<_>>().join(","));
    serde_json::json!({ "x": x, "y": y })
}

fn suite<G: Group>(variant: &str, hash: impl Fn(&[u8], &[&str]) -> Result<Vec<Affine<G>>>) -> Result<()> {
    let Some(suite) = json(&format!("rfc9380/BLS12381{}_XMD_SHA-256_SSWU_{variant}_.json", G::TITLE)) else {
        return Ok(());
    };
    let (messages, points): (Vec<_>, Vec<_>) =
        list(&suite["vectors"]).map(|case| (case["msg"].as_str().unwrap(), case["P"].clone())).unzip();
    let found: Vec<_> = hash(suite["dst"].as_str().unwrap().as_bytes(), &messages)?.into_iter().map(written).collect();
    assert_eq!((found, messages.len()), (points, 5));
    Ok(())
}

fn hashing(session: &Executor) -> Result<()> {
    each_line("bls/hash_to_G2.jsonl", 4, |input| {
        let tag = b"QUUX-V01-CS02-with-BLS12381G2_XMD:SHA-256_SSWU_RO_";
        Ok(written(bls::hash_to_g2(session, tag, &[input["msg"].as_str().unwrap(); 8])?[7]))
    });
    suite("RO", |tag, messages| bls::hash_to_g1(session, tag, messages))?;
    suite("NU", |tag, messages| bls::encode_to_g1(session, tag, messages))?;
    suite("RO", |tag, messages| bls::hash_to_g2(session, tag, messages))?;
    suite("NU", |tag, messages| bls::encode_to_g2(session, tag, messages))
}

#[test]
fn expanding_messages() {
    for file in [38, 256].into_iter().filter_map(|len| json(&format!("rfc9380/expand_message_xmd_SHA256_{len}.json"))) {
        assert_eq!(list(&file["tests"]).count(), 10);
        for case in list(&file["tests"]) {
            let ([tag, message], expected) =
                ([&file["DST"], &case["msg"]].map(|text| text.as_str().unwrap()), bytes(&case["uniform_bytes"]));
            let mut found = vec![0; expected.len()];
            anylane_zk::bls::expand_message(tag.as_bytes(), message.as_bytes(), &mut found);
            assert_eq!(found, expected);
        }
    }
}
