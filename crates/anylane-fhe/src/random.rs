//! The randomness of keys and encryptions, all from ChaCha20.

use std::f64::consts::TAU;
use std::sync::atomic::{AtomicU64, Ordering};

use anylane_core::{Error, Result};
use rand_chacha::ChaCha20Rng;
use rand_core::{CryptoRng, Rng, SeedableRng};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

pub(crate) type Seed = [u8; 32];

/// A secret from which any number of independent streams are drawn.
pub(crate) struct Entropy {
    seed: Zeroizing<Seed>,
    drawn: AtomicU64,
    process: u32,
}

impl Entropy {
    pub fn from_system() -> Result<Self> {
        let mut seed = Zeroizing::new(Seed::default());
        getrandom::fill(&mut *seed)
            .map_err(|cause| Error::unavailable("keygen", format_args!("the system gives no randomness: {cause}")))?;
        Ok(Self::from_seed(seed))
    }

    pub fn from_generator(generator: &mut (impl CryptoRng + ?Sized)) -> Self {
        let mut seed = Zeroizing::new(Seed::default());
        generator.fill_bytes(&mut *seed);
        Self::from_seed(seed)
    }

    pub fn from_seed(seed: Zeroizing<Seed>) -> Self {
        Self { seed, drawn: AtomicU64::new(0), process: std::process::id() }
    }

    /// Makes all that is drawn depend on `context`, so that one seed gives unrelated keys under other parameters.
    pub fn bound_to(self, context: &[u8]) -> Self {
        Self::from_seed(Zeroizing::new(Sha256::new().chain_update(*self.seed).chain_update(context).finalize().into()))
    }

    /// A new secret. A process that was forked does not repeat those of its parent.
    pub fn seed(&self) -> Zeroizing<Seed> {
        let (number, fork) = (self.drawn.fetch_add(1, Ordering::Relaxed), std::process::id() ^ self.process);
        let hasher = Sha256::new().chain_update(*self.seed).chain_update(number.to_le_bytes());
        Zeroizing::new(hasher.chain_update(fork.to_le_bytes()).finalize().into())
    }

    pub fn stream(&self) -> Stream {
        Stream::new(&self.seed(), 0)
    }
}

/// Stored keys hold only the seed of their masks, so what this gives for `words` and `below` can never change.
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

    /// Uniform, by rejection.
    pub fn below(&mut self, end: u64) -> u64 {
        loop {
            let candidate = self.0.next_u64() >> end.leading_zeros();
            if candidate < end {
                return candidate;
            }
        }
    }

    /// A normal variable, by Box and Muller's method, rounded to an integer.
    pub fn noise(&mut self, deviation: f64) -> f64 {
        let mut uniform = || ((self.0.next_u64() >> 11) + 1) as f64 / (1u64 << 53) as f64;
        (deviation * (-2.0 * uniform().ln()).sqrt() * (TAU * uniform()).cos()).round()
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
