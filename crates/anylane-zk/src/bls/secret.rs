//! Secret keys, whose arithmetic is blst's and takes constant time.

use std::fmt;

use anylane_core::{Error, ErrorExt, Result};
use blst::min_pk;
use rand_core::CryptoRng;
use zeroize::Zeroizing;

use super::PublicKey;
use crate::pairing::{by_blst, fill_randomly};

/// A scalar other than zero. It is wiped when it is dropped, and `Debug` does not show it.
#[derive(Clone)]
pub struct SecretKey(pub(super) Box<min_pk::SecretKey>);

impl SecretKey {
    /// A new key from the operating system's generator.
    pub fn generate() -> Result<Self> {
        let mut seed = Zeroizing::new([0; 32]);
        fill_randomly("generate", &mut *seed).and_then(|()| Self::from_seed(&*seed))
    }

    /// A new key from your own generator.
    pub fn generate_with(generator: &mut (impl CryptoRng + ?Sized)) -> Result<Self> {
        let mut seed = Zeroizing::new([0; 32]);
        generator.fill_bytes(&mut *seed);
        Self::from_seed(&*seed)
    }

    /// The key that `KeyGen` derives from at least 32 secret bytes, as in version 4 of the IETF draft and for the
    /// master key of EIP-2333.
    pub fn from_seed(seed: &[u8]) -> Result<Self> {
        let short = |_| Error::argument("from_seed", format_args!("a seed has at least 32 bytes, not {}", seed.len()));
        min_pk::SecretKey::key_gen(seed, &[]).map(|key| Self(Box::new(key))).map_err(short)
    }

    /// Reads 32 big-endian bytes. It refuses zero, and the group's order and above.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let cause = match bytes.len() {
            32 => "a secret key lies above zero and below the order of the group".into(),
            len => format!("a secret key has 32 bytes, not {len}"),
        };
        min_pk::SecretKey::from_bytes(bytes)
            .map(|key| Self(Box::new(key)))
            .map_err(|_| Error::encoding("from_bytes", cause))
    }

    /// The big-endian bytes, which are yours to wipe.
    pub fn to_bytes(&self) -> [u8; 32] {
        self.0.to_bytes()
    }

    /// Its public key.
    pub fn public_key(&self) -> PublicKey {
        PublicKey(by_blst::public_key(&self.0))
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretKey").finish_non_exhaustive()
    }
}
