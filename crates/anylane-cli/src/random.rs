//! Inputs that look random and are the same in every run.

use std::ops::Range;

use anylane::field::{Fp, Modulus};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

pub fn words(seed: u64) -> impl Iterator<Item = u64> {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    std::iter::repeat_with(move || generator.next_u64())
}

pub fn uniform(seed: u64, range: Range<f64>) -> impl Iterator<Item = f64> {
    words(seed).map(move |word| range.start + (range.end - range.start) * (word as f64 / u64::MAX as f64))
}

pub fn elements<M: Modulus>(seed: u64, len: usize) -> Vec<Fp<M>> {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    (0..len).map(|_| Fp::random(&mut generator)).collect()
}
