//! BLS signatures, against blst.

use anylane::bls::{self, PublicKey, Scheme, SecretKey, Signature};
use anylane::curve::bls12_381::{Fq, Fr, G1Affine, G2Affine};
use anylane::prelude::*;
use blst::{BLST_ERROR, min_pk};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;

use crate::support::{Executor, Random, assert_refused};

on!(verdicts: serial, haswell, icelake, neon, simulator);
on!(several_keys: serial, haswell, icelake);

const TAG: &[u8] = b"BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_";

fn secrets(len: usize) -> Vec<SecretKey> {
    let mut generator = ChaCha20Rng::seed_from_u64(1);
    (0..len).map(|_| SecretKey::generate_with(&mut generator).unwrap()).collect()
}

fn blst_verifies(key: &PublicKey, message: &[u8], signature: &Signature) -> bool {
    let signature = min_pk::Signature::from_bytes(&signature.to_bytes()).unwrap();
    signature.verify(true, message, TAG, &[], &min_pk::PublicKey::from_bytes(&key.to_bytes()).unwrap(), true)
        == BLST_ERROR::BLST_SUCCESS
}

fn verdicts(session: &Executor) -> Result<()> {
    let (secrets, mut random) = (secrets(80), Random::new(1));
    // The items, their distinct messages, and how many are spoilt.
    for (len, distinct, spoilt) in
        [(0, 1, 0), (1, 1, 1), (2, 2, 0), (3, 3, 1), (9, 9, 20), (27, 27, 0), (27, 5, 2), (80, 2, 0), (80, 2, 1)]
    {
        let keys: Vec<_> = secrets[..len].iter().map(SecretKey::public_key).collect();
        let messages: Vec<_> = (0..len).map(|item| vec![7; item % distinct]).collect();
        let mut signatures: Vec<_> =
            secrets.iter().zip(&messages).map(|(secret, message)| secret.sign(message)).collect();
        let sum = bls::aggregate(&signatures).unwrap_or(Signature::from_point(G2Affine::identity())?);
        assert_eq!(bls::aggregate_verify(session, &keys, &messages, &sum)?, len > 0);
        for _ in 0..spoilt {
            signatures[random.below(len)] =
                Signature::from_point(random.pick(&[G2Affine::identity(), G2Affine::generator()]))?;
        }
        let expected: Vec<_> =
            (0..len).map(|item| blst_verifies(&keys[item], &messages[item], &signatures[item])).collect();
        assert_eq!(bls::verify_batch(session, &keys, &messages, &signatures)?, expected, "{len} items");
        assert_eq!(expected.contains(&false), spoilt > 0);
    }

    // Two errors that cancel in a plain sum, on one message and on two.
    for messages in [["a"; 12], ["a", "b", "c"].repeat(4).try_into().unwrap()] {
        let keys: Vec<_> = secrets[..12].iter().map(SecretKey::public_key).collect();
        let mut signatures: Vec<_> =
            secrets.iter().zip(messages).map(|(secret, message)| secret.sign(message.as_bytes())).collect();
        for (item, error) in [(1, G2Affine::generator()), (2, -G2Affine::generator())] {
            signatures[item] = Signature::from_point((signatures[item].to_point() + error).into())?;
        }
        assert!(bls::aggregate_verify(session, &keys, &messages, &bls::aggregate(&signatures)?)?);
        assert!(!bls::aggregate_verify(session, &keys[1..], &messages[1..], &bls::aggregate(&signatures)?)?);
        assert_eq!(
            bls::verify_batch(session, &keys, &messages, &signatures)?,
            (0..12).map(|item| item != 1 && item != 2).collect::<Vec<_>>()
        );
    }
    Ok(())
}

fn several_keys(session: &Executor) -> Result<()> {
    let (secrets, identity) = (secrets(40), Signature::from_point(G2Affine::identity())?);
    let mut keys: Vec<_> = secrets.iter().map(SecretKey::public_key).collect();
    keys.push(PublicKey::from_point(-keys[0].to_point())?);
    let signed =
        |signers: &[usize]| bls::aggregate(&signers.iter().map(|&at| secrets[at].sign(b"head")).collect::<Vec<_>>());
    let everyone: Vec<_> = (0..40).collect();
    let items: [(&[usize], _, _); 6] = [
        (&everyone, signed(&everyone)?, true),
        (&[3, 3, 5], signed(&[5, 3, 3])?, true),
        (&[3, 5], signed(&[3, 4])?, false),
        (&[], identity, false),
        (&[0, 40], identity, false),
        (&[9], signed(&[9])?, true),
    ];
    let borrowed = items.map(|(signers, ..)| signers.iter().map(|&at| &keys[at]).collect::<Vec<_>>());
    let (signatures, expected) = (items.map(|item| item.1), items.map(|item| item.2));
    assert_eq!(bls::fast_aggregate_verify_batch(session, &borrowed, &[b"head"; 6], &signatures)?, expected);
    assert_eq!(
        std::array::from_fn(|item| bls::fast_aggregate_verify(&borrowed[item], b"head", &signatures[item])),
        expected
    );
    Ok(())
}

#[test]
fn keys_tags_and_possession() -> Result<()> {
    let (ours, theirs) = (SecretKey::from_seed(&[9; 40])?, min_pk::SecretKey::key_gen(&[9; 40], &[]).unwrap());
    let (key, long_tag) = (ours.public_key(), [b't'; 300]);
    assert_eq!((ours.to_bytes(), key.to_bytes()), (theirs.to_bytes(), theirs.sk_to_pk().to_bytes()));
    let (proof, scheme) = (ours.prove_possession(), Scheme::with_tag(&long_tag)?);
    assert_eq!(
        proof.to_bytes(),
        theirs.sign(&key.to_bytes(), b"BLS_POP_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_", &[]).to_bytes()
    );
    assert!(bls::verify_possession(&key, &proof) && !bls::verify_possession(&key, &ours.sign(&key.to_bytes())));
    let signature = Signature::from_bytes(&theirs.sign(b"", &long_tag, &[]).to_bytes())?;
    assert!(
        scheme.sign(&ours, b"") == signature
            && scheme.verify(&key, b"", &signature)
            && !bls::verify(&key, b"", &signature)
    );
    assert_eq!(format!("{ours:?}"), "SecretKey { .. }");
    assert_ne!(SecretKey::generate()?.to_bytes(), SecretKey::generate()?.to_bytes());
    Ok(())
}

#[test]
fn refusals() -> Result<()> {
    let (session, key) = (Session::on(&Device::cpu())?, secrets(1)[0].public_key());
    let outside = G1Affine::new_unchecked(Fq::ZERO, Fq::from(2))?;
    assert_refused(SecretKey::from_seed(&[0; 31]), -1, &["at least 32 bytes, not 31"]);
    assert_refused(SecretKey::from_bytes(&Fr::ZERO.to_be_bytes()), -8, &["above zero"]);
    assert_refused(SecretKey::from_bytes(&[0xff; 32]), -8, &["below the order"]);
    assert_refused(PublicKey::from_point(outside), -10, &["from_point"]);
    assert_refused(Scheme::with_tag(b""), -1, &["empty"]);
    assert_refused(bls::aggregate_keys(&[key, PublicKey::from_point(-key.to_point())?]), -1, &["identity"]);
    assert_refused(bls::verify_batch(&session, &[key], &["a"], &[] as &[Signature]), -1, &["1 keys and 0 signatures"]);

    let (identity, outside, uncompressed) =
        (G1Affine::identity().to_compressed(), outside.to_compressed(), key.to_point().to_uncompressed());
    let encodings = [&key.to_bytes()[..], &identity, &outside, &uncompressed, &[]];
    let codes = PublicKey::from_bytes_batch(&session, &encodings)?
        .into_iter()
        .map(|key| key.map_err(|error| (error.code(), error.index())));
    assert_eq!(
        codes.collect::<Vec<_>>(),
        [Ok(key), Err((-1, Some(1))), Err((-10, Some(2))), Err((-8, Some(3))), Err((-8, Some(4)))]
    );
    Ok(())
}
