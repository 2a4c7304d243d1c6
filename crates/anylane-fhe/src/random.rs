//! The randomness of keys and encryptions, all from ChaCha20.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use anylane_core::{Error, ErrorExt, Result};
use rand_chacha::ChaCha20Rng;
use rand_core::{CryptoRng, Rng, SeedableRng};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::sample;

pub(crate) type Seed = [u8; 32];
/// Tells one key generation from another.
pub(crate) type Identity = [u8; 16];

/// A secret from which any number of independent streams are drawn.
pub(crate) struct Entropy {
    seed: Zeroizing<Seed>,
    drawn: AtomicU64,
    /// From the system. Without it, the seed decides every draw.
    salt: OnceLock<Zeroizing<Seed>>,
}

fn system_seed() -> Result<Zeroizing<Seed>> {
    let mut seed = Zeroizing::new(Seed::default());
    getrandom::fill(&mut *seed)
        .map_err(|cause| Error::unavailable("keygen", format_args!("the system gives no randomness: {cause}")))?;
    Ok(seed)
}

impl Entropy {
    pub fn from_system() -> Result<Self> {
        Ok(Self { salt: system_seed()?.into(), ..Self::from_seed(system_seed()?) })
    }

    pub fn from_generator(generator: &mut (impl CryptoRng + ?Sized)) -> Self {
        let mut seed = Zeroizing::new(Seed::default());
        generator.fill_bytes(&mut *seed);
        Self::from_seed(seed)
    }

    fn from_seed(seed: Zeroizing<Seed>) -> Self {
        Self { seed, drawn: AtomicU64::new(0), salt: OnceLock::new() }
    }

    /// Makes all that is drawn depend on `context`, so that one seed gives unrelated keys under other parameters.
    pub fn bound_to(self, context: &[u8]) -> Self {
        let seed = Sha256::new().chain_update(*self.seed).chain_update(context).finalize().into();
        Self { seed: Zeroizing::new(seed), ..self }
    }

    /// Makes later draws differ from those of any other run with this seed.
    pub fn stir(&self) -> Result<()> {
        system_seed().map(|salt| drop(self.salt.set(salt)))
    }

    pub fn child(&self) -> Self {
        Self { salt: self.salt.clone(), ..Self::from_seed(self.seed()) }
    }

    /// A new secret.
    pub fn seed(&self) -> Zeroizing<Seed> {
        let number = self.drawn.fetch_add(1, Ordering::Relaxed);
        let mut hasher = Sha256::new().chain_update(*self.seed).chain_update(number.to_le_bytes());
        if let Some(salt) = self.salt.get() {
            // A fork, or a copy of a virtual machine, has our whole state, so only fresh bytes tell it from us.
            hasher = hasher.chain_update(**salt).chain_update(*system_seed().unwrap_or_default());
        }
        Zeroizing::new(hasher.finalize().into())
    }

    pub fn identity(&self) -> Identity {
        let seed = self.seed();
        std::array::from_fn(|at| seed[at])
    }

    pub fn stream(&self) -> Stream {
        Stream::new(&self.seed(), 0)
    }
}

/// Stored keys hold only the seed of their masks, so what this gives for `word` and `below` can never change.
pub(crate) struct Stream(ChaCha20Rng);

impl Stream {
    pub fn new(seed: &Seed, number: usize) -> Self {
        let mut generator = ChaCha20Rng::from_seed(*seed);
        generator.set_stream(number as u64);
        Self(generator)
    }

    pub fn word(&mut self) -> u32 {
        self.0.next_u32()
    }

    /// Uniform, by rejection. It is for masks, which are public.
    pub fn below(&mut self, end: u64) -> u64 {
        loop {
            let candidate = self.0.next_u64() >> end.leading_zeros();
            if candidate < end {
                return candidate;
            }
        }
    }

    /// -1, 0 or 1.
    pub fn ternary(&mut self) -> f64 {
        sample::ternary(self.0.next_u64())
    }

    /// A normal variable, rounded to an integer.
    pub fn noise(&mut self, deviation: f64) -> f64 {
        sample::rounded_normal([self.0.next_u64(), self.0.next_u64()], deviation)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // Drawing a word overwrites what the generator had buffered.
        self.0 = ChaCha20Rng::from_seed(Seed::default());
        self.word();
        std::hint::black_box(&self.0);
    }
}
