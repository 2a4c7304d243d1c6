//! Signing and verifying under one tag: the entry points.

use std::borrow::{Borrow, Cow};

use anylane_core::{ErrorExt, Result};
use anylane_field::curve::bls12_381::{G1Affine, G2, G2Affine};
use anylane_runtime::{Session, watch};

use super::batch::{Batch, sum_keys};
use super::hash::{check_tag, hash_to_field};
use super::{PublicKey, SecretKey, Signature, aggregate_keys};
use crate::lists::{borrow_all, same_lengths};
use crate::pairing::by_blst::{self, Group};
use crate::pairing::{Engine, few_pairings_are_one};

/// The scheme with proofs of possession, under one tag. The module's functions are those of [`Scheme::ETHEREUM`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scheme(Cow<'static, [u8]>);

pub(super) const POSSESSION: Scheme = Scheme(Cow::Borrowed(b"BLS_POP_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_"));

impl Scheme {
    /// The tag `BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_`.
    pub const ETHEREUM: Self = Self(Cow::Borrowed(b"BLS_SIG_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_"));

    /// Your own tag, which is not empty. Only the tag changes: where keys come without proofs of possession, see to it
    /// yourself that the messages of an aggregate differ.
    pub fn with_tag(tag: &[u8]) -> Result<Self> {
        check_tag("with_tag", tag).map(|()| Self(tag.to_vec().into()))
    }

    /// The signature of `message`.
    pub fn sign(&self, key: &SecretKey, message: &[u8]) -> Signature {
        Signature(by_blst::sign(&key.0, &self.0, message))
    }

    /// As [`verify`].
    pub fn verify(&self, key: &PublicKey, message: &[u8], signature: &Signature) -> bool {
        let mut elements = Vec::new();
        hash_to_field::<G2>(&self.0, message, 2, &mut elements);
        few_pairings_are_one([(key.0, G2::map(&elements)), (-G1Affine::generator(), signature.0)])
    }

    /// As [`fast_aggregate_verify`].
    pub fn fast_aggregate_verify(
        &self,
        keys: &[impl Borrow<PublicKey>],
        message: &[u8],
        signature: &Signature,
    ) -> bool {
        aggregate_keys(keys).is_ok_and(|key| self.verify(&key, message, signature))
    }

    /// As [`aggregate_verify`].
    pub fn aggregate_verify(
        &self,
        session: &Session,
        keys: &[impl Borrow<PublicKey>],
        messages: &[impl AsRef<[u8]>],
        signature: &Signature,
    ) -> Result<bool> {
        self.check_aggregate(session, &key_points(keys), &borrow_all(messages), signature.0)
    }

    /// As [`verify_batch`].
    pub fn verify_batch(
        &self,
        session: &Session,
        keys: &[impl Borrow<PublicKey>],
        messages: &[impl AsRef<[u8]>],
        signatures: &[impl Borrow<Signature>],
    ) -> Result<Vec<bool>> {
        let (keys, signatures) = (key_points(keys), signature_points(signatures));
        self.check_each("verify_batch", session, &keys, &borrow_all(messages), &signatures)
    }

    /// As [`fast_aggregate_verify_batch`].
    pub fn fast_aggregate_verify_batch<K: Borrow<PublicKey> + Sync>(
        &self,
        session: &Session,
        keys: &[impl AsRef<[K]> + Sync],
        messages: &[impl AsRef<[u8]>],
        signatures: &[impl Borrow<Signature>],
    ) -> Result<Vec<bool>> {
        const OPERATION: &str = "fast_aggregate_verify_batch";
        let sums = watch::stage(0.3, || sum_keys(session, keys.len(), &|item| key_points(keys[item].as_ref())));
        let sums = sums.map_err(|error| error.during(OPERATION))?;
        self.check_each(OPERATION, session, &sums, &borrow_all(messages), &signature_points(signatures))
    }

    fn check_aggregate(
        &self,
        session: &Session,
        keys: &[G1Affine],
        messages: &[&[u8]],
        signature: G2Affine,
    ) -> Result<bool> {
        const OPERATION: &str = "aggregate_verify";
        let len = same_lengths(OPERATION, [("keys", keys.len()), ("messages", messages.len())])?;
        Engine::run(session, |engine, cores| {
            Ok(len > 0 && Batch::new(engine, cores, &self.0, keys, messages)?.verify_aggregate(signature)?)
        })
        .map_err(|error| error.during(OPERATION))
    }

    fn check_each(
        &self,
        operation: &'static str,
        session: &Session,
        keys: &[G1Affine],
        messages: &[&[u8]],
        signatures: &[G2Affine],
    ) -> Result<Vec<bool>> {
        let lengths = [("keys", keys.len()), ("messages", messages.len()), ("signatures", signatures.len())];
        same_lengths(operation, lengths)?;
        Engine::run(session, |engine, cores| {
            Batch::new(engine, cores, &self.0, keys, messages)?.verify_each(signatures)
        })
        .map_err(|error| error.during(operation))
    }
}

impl SecretKey {
    /// Signs under Ethereum's tag. [`Scheme::sign`] takes another.
    pub fn sign(&self, message: &[u8]) -> Signature {
        Scheme::ETHEREUM.sign(self, message)
    }

    /// A proof for [`verify_possession`](super::verify_possession).
    pub fn prove_possession(&self) -> Signature {
        POSSESSION.sign(self, &self.public_key().to_bytes())
    }
}

fn key_points(keys: &[impl Borrow<PublicKey>]) -> Vec<G1Affine> {
    keys.iter().map(|key| key.borrow().0).collect()
}

fn signature_points(signatures: &[impl Borrow<Signature>]) -> Vec<G2Affine> {
    signatures.iter().map(|signature| signature.borrow().0).collect()
}

/// Whether `signature` is that of `message` under `key`.
pub fn verify(key: &PublicKey, message: &[u8], signature: &Signature) -> bool {
    Scheme::ETHEREUM.verify(key, message, signature)
}

/// Whether `proof` shows that someone has the secret of `key`. Aggregation is safe only for keys that passed this.
pub fn verify_possession(key: &PublicKey, proof: &Signature) -> bool {
    POSSESSION.verify(key, &key.to_bytes(), proof)
}

/// Whether `signature` is the aggregate of those of `message` under each of `keys`. It is not, if there are none or
/// they add up to the identity.
pub fn fast_aggregate_verify(keys: &[impl Borrow<PublicKey>], message: &[u8], signature: &Signature) -> bool {
    Scheme::ETHEREUM.fast_aggregate_verify(keys, message, signature)
}

/// Whether `signature` is the aggregate of that of each message under its key. It is not, if there are none.
pub fn aggregate_verify(
    session: &Session,
    keys: &[impl Borrow<PublicKey>],
    messages: &[impl AsRef<[u8]>],
    signature: &Signature,
) -> Result<bool> {
    Scheme::ETHEREUM.aggregate_verify(session, keys, messages, signature)
}

/// What [`verify`] says of each item, except with a probability below 2^-64 for each. Items that share a message
/// share its work.
///
/// The items are checked together under random weights. If that fails, groups of them are, under new ones, and then
/// the items of each group that failed one by one.
pub fn verify_batch(
    session: &Session,
    keys: &[impl Borrow<PublicKey>],
    messages: &[impl AsRef<[u8]>],
    signatures: &[impl Borrow<Signature>],
) -> Result<Vec<bool>> {
    Scheme::ETHEREUM.verify_batch(session, keys, messages, signatures)
}

/// As [`verify_batch`] for [`fast_aggregate_verify`]: each item has a list of keys, which may be borrowed.
pub fn fast_aggregate_verify_batch<K: Borrow<PublicKey> + Sync>(
    session: &Session,
    keys: &[impl AsRef<[K]> + Sync],
    messages: &[impl AsRef<[u8]>],
    signatures: &[impl Borrow<Signature>],
) -> Result<Vec<bool>> {
    Scheme::ETHEREUM.fast_aggregate_verify_batch(session, keys, messages, signatures)
}
