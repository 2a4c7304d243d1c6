//! Decryption, on the host: it refuses a result that has outgrown its level, and hides the noise of any other.

use anylane_core::{Error, ErrorExt, Result, during, stack};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::client::{Encryptor, Secret};
use super::encoding::to_floats;
use super::flooding::largest;
use super::poly::Poly;
use super::{Ciphertext, ClientKey, Complex, Flooding};
use crate::random::{Seed, Stream};

fn real_parts(slots: Vec<Complex>) -> Vec<f64> {
    Zeroizing::new(slots).iter().map(|slot| slot.re).collect()
}

impl ClientKey {
    /// The real part of every slot, with added noise that keeps the key from those who see the result and saw the
    /// ciphertext. The same ciphertext always gives the same result.
    ///
    /// A ciphertext under another key is an error, and so is one that has outgrown its [headroom](Ciphertext::headroom)
    /// or is swamped by noise.
    pub fn decrypt(&self, ciphertext: &Ciphertext) -> Result<Vec<f64>> {
        self.decrypt_with(ciphertext, Flooding::default())
    }

    /// As [`decrypt`](Self::decrypt), with the imaginary parts.
    pub fn decrypt_complex(&self, ciphertext: &Ciphertext) -> Result<Vec<Complex>> {
        self.decrypt_complex_with(ciphertext, Flooding::default())
    }

    /// As [`decrypt`](Self::decrypt), with another amount of noise.
    pub fn decrypt_with(&self, ciphertext: &Ciphertext, flooding: Flooding) -> Result<Vec<f64>> {
        self.decrypt_complex_with(ciphertext, flooding).map(real_parts)
    }

    /// As [`decrypt_with`](Self::decrypt_with), with the imaginary parts.
    pub fn decrypt_complex_with(&self, ciphertext: &Ciphertext, flooding: Flooding) -> Result<Vec<Complex>> {
        during("decrypt", || self.0.decrypt(ciphertext, Some(flooding)))
    }

    /// As [`decrypt`](Self::decrypt), with no noise added. **It is for the key's owner alone**: the result and the
    /// ciphertext together give the key away.
    pub fn decrypt_raw(&self, ciphertext: &Ciphertext) -> Result<Vec<f64>> {
        self.decrypt_raw_complex(ciphertext).map(real_parts)
    }

    /// As [`decrypt_raw`](Self::decrypt_raw), with the imaginary parts.
    pub fn decrypt_raw_complex(&self, ciphertext: &Ciphertext) -> Result<Vec<Complex>> {
        during("decrypt", || self.0.decrypt(ciphertext, None))
    }
}

impl Secret {
    fn decrypt(&self, ciphertext: &Ciphertext, flooding: Option<Flooding>) -> Result<Vec<Complex>> {
        let Encryptor { owner, rns, encoder, .. } = &self.encryptor;
        let parts = ciphertext.parts_for(owner, rns)?;
        // Horner's rule, in the secret.
        let plain = rns.one_by_limbs(&parts[0].primes, &|primes| {
            let step = |sum: Poly, part| rns.add(primes, part, 1.0, &rns.dot(primes, &[[&sum, &self.secret]])?);
            parts.iter().rev().skip(1).try_fold(parts[parts.len() - 1].clone(), step)
        })?;
        let mut coefficients = stack::for_operation(|| to_floats(rns, &plain))?;
        let exact = Zeroizing::new(encoder.decode(&coefficients, ciphertext.scale())?);
        let (level, headroom) = (ciphertext.rescaled_level(), ciphertext.headroom());
        if largest(exact.iter().copied()) > owner.chain.range(level) {
            let cause = format_args!("a value has outgrown level {level}, whose headroom is {headroom:.3e}");
            let cure = "make the keys with more `headroom_bits` or a greater `depth`, or scale the values down";
            return Err(Error::limit("decrypt", format_args!("{cause}: {cure}")));
        }
        let Some(flooding) = flooding else { return Ok(exact.to_vec()) };
        let half_octaves = flooding.half_octaves(ciphertext, &exact)?;
        let mut stream = Stream::new(&*self.flooding_seed(&parts[1..], half_octaves)?, 0);
        let deviation = (f64::from(half_octaves) / 2.0).exp2();
        coefficients.iter_mut().for_each(|coefficient| *coefficient += stream.noise(deviation));
        encoder.decode(&coefficients, ciphertext.scale())
    }

    /// Plain terms change only the body, so with this seed they draw no new noise to average. The amount is part of it,
    /// since two multiples of one noise would cancel.
    fn flooding_seed(&self, masks: &[Poly], half_octaves: i32) -> Result<Zeroizing<Seed>> {
        let secret = Zeroizing::new(Vec::from_iter(self.coefficients.iter().map(|&value| value as i8 as u8)));
        let mut hasher = Sha256::new_with_prefix("CKKS flooding").chain_update(&*secret);
        hasher.update(half_octaves.to_le_bytes());
        for mask in masks {
            hasher.update(Vec::from_iter(mask.limb(mask.primes.start)?.iter().flat_map(|word| word.to_le_bytes())));
        }
        Ok(Zeroizing::new(hasher.finalize().into()))
    }
}
