//! The primes of a key, and the scale at each level.

use std::ops::{Range, RangeInclusive};

use anylane_core::{Error, Result};

use crate::modular::{is_prime, primes_below, primes_from};
use crate::stored::{Reader, Writer, damaged};

/// Each degree, with the most bits of modulus for 128 bits of classical security under a uniform ternary secret, from
/// table 1 of the Homomorphic Encryption Standard (2018).
pub(super) const BOUNDS: [(usize, u32); 4] = [(4096, 109), (8192, 218), (16_384, 438), (32_768, 881)];
/// For tests alone: a ring so small hides nothing.
pub(super) const INSECURE: (usize, u32) = (32, 300);
pub(super) const SCALE_BITS: RangeInclusive<u32> = 20..=50;
pub(super) const MOST_PRIME_BITS: u32 = 60;

/// The place of the prime that only key switching uses.
pub(super) const SPECIAL: usize = 0;

/// The places of the primes of a ciphertext at `level`.
pub(super) fn primes_at(level: usize) -> Range<usize> {
    1..level + 2
}

#[derive(Debug, PartialEq)]
pub(super) struct Chain {
    pub degree: usize,
    pub scale_bits: u32,
    /// The special prime, that of level 0, and then the one that each level adds.
    pub primes: Vec<u64>,
    /// Each is the square of the next divided by that level's prime, so that a product has just its level's scale.
    pub scales: Vec<f64>,
}

impl Chain {
    /// Each level gets the prime that brings the scale below it nearest to `2^scale_bits` (Kim, Papadimitriou and Polyakov,
    /// 2022). The first two primes have `outer_bits`.
    pub fn search(degree: usize, depth: usize, scale_bits: u32, outer_bits: u32) -> Result<Self> {
        let (order, nominal) = (2 * degree as u64, 2f64.powi(scale_bits as i32));
        let (mut primes, mut scale) = (Vec::from_iter(primes_below(1 << outer_bits, order).take(2)), nominal);
        for _ in 0..depth {
            let (ideal, is_new) =
                ((scale * scale / nominal).clamp(nominal / 4.0, nominal * 4.0) as u64, |prime: &u64| {
                    !primes.contains(prime)
                });
            let nearest = [primes_below(ideal, order).find(is_new), primes_from(ideal, order).find(is_new)];
            let prime = nearest.into_iter().flatten().min_by_key(|prime| prime.abs_diff(ideal)).unwrap_or_default();
            primes.insert(2, prime);
            scale = scale * scale / prime as f64;
        }
        let few = format_args!(
            "too few primes near 2^{scale_bits} serve for {depth} levels at degree {degree}: raise `scale_bits`"
        );
        Self::new(degree, scale_bits, primes).ok_or_else(|| Error::argument("build", few))
    }

    /// None, if a scale would be over twice the nominal one or under half of it.
    fn new(degree: usize, scale_bits: u32, primes: Vec<u64>) -> Option<Self> {
        let nominal = 2f64.powi(scale_bits as i32);
        let mut scales = vec![nominal];
        primes[2..].iter().rev().for_each(|&prime| scales.insert(0, scales[0] * scales[0] / prime as f64));
        scales.iter().all(|scale| (nominal / 2.0..=nominal * 2.0).contains(scale)).then_some(Self {
            degree,
            scale_bits,
            primes,
            scales,
        })
    }

    pub fn depth(&self) -> usize {
        self.primes.len() - 2
    }

    pub fn slots(&self) -> usize {
        self.degree / 2
    }

    /// Of the product of all the primes.
    pub fn bits(&self) -> u32 {
        self.primes.iter().map(|&prime| prime as f64).product::<f64>().log2().ceil() as u32
    }

    /// No coefficient is larger than the largest slot, and a hundredth of the modulus is left for noise.
    pub fn headroom(&self, level: usize) -> f64 {
        0.49 * self.primes[primes_at(level)].iter().map(|&prime| prime as f64).product::<f64>() / self.scales[level]
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        [self.degree, self.scale_bits as usize, self.primes.len()]
            .into_iter()
            .try_for_each(|number| writer.number(number))?;
        writer.words(&self.primes)
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (degree, scale_bits, count) = (reader.number()?, reader.word::<u32>()?, reader.number()?);
        let primes = reader.words::<u64>(count)?;
        let checked = || {
            let (_, bound) = BOUNDS.into_iter().chain([INSECURE]).find(|&(known, _)| known == degree)?;
            let serves = |(at, prime): (usize, &u64)| {
                prime >> MOST_PRIME_BITS == 0
                    && prime % (2 * degree as u64) == 1
                    && is_prime(*prime)
                    && !primes[..at].contains(prime)
            };
            let is_sound =
                SCALE_BITS.contains(&scale_bits) && (2..=64).contains(&count) && primes.iter().enumerate().all(serves);
            is_sound.then(|| Self::new(degree, scale_bits, primes.clone()))?.filter(|chain| chain.bits() <= bound)
        };
        checked().ok_or_else(|| damaged("it is damaged: its parameters are impossible, or insecure"))
    }
}
