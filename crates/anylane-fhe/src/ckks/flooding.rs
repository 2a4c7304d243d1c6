//! Noise flooding: how much noise a decryption adds. A result without it gives the secret key to whoever saw its
//! ciphertext (Li and Micciancio, 2021).

use anylane_core::{Error, ErrorExt, Result};

use super::noise::{self, Noise};
use super::{Ciphertext, Complex};

/// The noise that is added, over that which it hides.
const RATIO: f64 = 16.0;

/// The noise that [`decrypt_with`](super::ClientKey::decrypt_with) adds, so that its result may be shown to others.
///
/// The default is 16 times the ciphertext's own noise, as in [`decrypt`](super::ClientKey::decrypt).
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Flooding {
    /// The bits of statistical security, and the decryptions.
    proof: Option<(u32, u64)>,
    factor_bound: f64,
}

impl Default for Flooding {
    fn default() -> Self {
        Self { proof: None, factor_bound: 1.0 }
    }
}

/// The greatest magnitude, or infinity if one is NaN.
pub(super) fn largest(slots: impl IntoIterator<Item = Complex>) -> f64 {
    let sizes = slots.into_iter().map(|slot| slot.re.hypot(slot.im));
    sizes.fold(0.0, |largest, size| if size.is_nan() { f64::INFINITY } else { size.max(largest) })
}

impl Flooding {
    /// The amount with which Li, Micciancio, Schultz and Sorrell (2022) prove `security_bits` of statistical security for
    /// so many `decryptions` under one key: `√(12 × decryptions) × 2^(security_bits / 2)` times a bound on the length of
    /// the noise. The proof needs a true [`factor_bound`](Self::factor_bound).
    ///
    /// For 30 bits and one decryption that takes about 21 bits of precision more than the default.
    pub fn provable(security_bits: u32, decryptions: u64) -> Self {
        Self { proof: Some((security_bits, decryptions)), ..Self::default() }
    }

    /// No slot of a ciphertext that was multiplied by another exceeds this. It is 1 unless you set it.
    pub fn factor_bound(self, factor_bound: f64) -> Self {
        Self { factor_bound, ..self }
    }

    /// The standard deviation to add to each coefficient of `ciphertext`, whose decrypted slots these are, as a power
    /// of √2. With so few to choose from, a change of the plain terms draws few different noises to average.
    pub(super) fn half_octaves(self, ciphertext: &Ciphertext, slots: &[Complex]) -> Result<i32> {
        if !(self.factor_bound >= 0.0 && self.factor_bound.is_finite()) {
            return Err(Error::argument("decrypt", format_args!("the factor bound is {}", self.factor_bound)));
        }
        let (chain, Noise { deviation, addends, products, is_real }) = (&ciphertext.owner.chain, ciphertext.noise);
        let (size, scale) = (largest(slots.iter().copied()), ciphertext.scale());
        // Each part of a slot is a sum of all the coefficients, each times a cosine.
        let in_slots = (slots.len() as f64).sqrt();
        let estimate = deviation * self.factor_bound.max(1.0).powf(products.into());

        // The server does not know how large the factors were. Real results show it, and others have only their size.
        let measured = match is_real {
            true => slots.iter().fold(0.0, |length: f64, slot| length.hypot(slot.im)) / in_slots / in_slots,
            false if products > 0 => deviation * (size + addends),
            false => 0.0,
        };
        let rounding = size * f64::EPSILON / in_slots;
        let floor = (noise::DEVIATION / chain.scales[ciphertext.level()]).max(measured).max(rounding);

        let proved = self.proof.map_or(0.0, |(bits, decryptions)| {
            let length = 2.0 * (chain.degree as f64).sqrt() * estimate;
            (12.0 * decryptions as f64).sqrt() * (f64::from(bits) / 2.0).exp2() * length
        });
        let added = (RATIO * estimate.max(floor)).max(proved);
        let kept_bits = if self.proof.is_some() { 4.0 } else { f64::from(chain.scale_bits) / 4.0 };
        if added * in_slots > size.max(1.0) / kept_bits.exp2() {
            let cure = "make the keys with more `scale_bits`, or keep values and factors nearer to 1";
            return Err(Error::limit("decrypt", format_args!("noise would swamp the result: {cure}")));
        }
        Ok((2.0 * (added * scale).log2()).ceil() as i32)
    }
}
