//! Products of [`WordLanes`] in AVX2 registers.

use std::arch::x86_64::*;

use anylane_core::Capabilities;
use anylane_core::simd::Level;

use super::digits::{self, Constants, Digits, MASK, MOST_LIMBS, with_avx2};
use crate::Montgomery;
use crate::limbs::{Array, Limbs, SHORT_DIGIT_BITS};
use crate::packed::WordLanes;

pub(in crate::packed) struct WordMultiplier {
    constants: Box<Constants>,
    has_spare_bit: bool,
    multiply: unsafe fn(&Self, WordLanes<'_>),
}

impl WordMultiplier {
    /// One for `field`, if nothing at `level` is faster.
    pub fn new(field: &Montgomery, level: Level) -> Option<Self> {
        let is_best = level.has(Capabilities::HASWELL)
            && !level.has(Capabilities::ICELAKE)
            && super::serves(field)
            && super::pays(field);
        is_best.then(|| Self {
            constants: Box::new(Constants::new(field)),
            has_spare_bit: field.has_spare_bit(),
            multiply: [multiply::<[u64; 4]>, multiply::<[u64; 5]>, multiply::<[u64; MOST_LIMBS]>][field.len - 4],
        })
    }

    /// # Safety
    /// As for `WordArithmetic::apply`.
    pub unsafe fn multiply(&self, lanes: WordLanes<'_>) {
        // SAFETY: the level had AVX2, and the caller vouches for the places.
        unsafe { (self.multiply)(self, lanes) }
    }
}

with_avx2! {
    /// The first factor is shifted up, to make up for the digits' greater radix. With `R` the radix of the limbs, the
    /// result is then below `p (b / R + 1 + 2^-29)`, which passes `2p` only if `p` has no spare bit.
    unsafe fn multiply<L: Limbs>(multiplier: &WordMultiplier, lanes: WordLanes<'_>) {
        let (field, mut words) = (&*multiplier.constants, [MASK; 2 * MOST_LIMBS]);
        let (words, [mut a, mut b]) = (&mut words[..2 * L::LEN], [Digits::<L>::from_fn(|_| MASK); 2]);
        macro_rules! read {
            ($operand:literal, $digits:ident, $shift:expr) => {{
                for (index, word) in words.iter_mut().enumerate() {
                    // SAFETY: the caller vouches for the places.
                    *word = unsafe { _mm256_loadu_si256(lanes.word::<L>($operand, index).cast()) };
                }
                // SAFETY: AVX2 is enabled here.
                unsafe { digits::repack(words, 32, $digits.as_mut(), SHORT_DIGIT_BITS, $shift) };
            }};
        }
        read!(0, a, Digits::<L>::LEN * SHORT_DIGIT_BITS - 64 * L::LEN);
        read!(1, b, 0);
        let mut product = super::products::multiply::<L>(field, &a, &b);
        if !multiplier.has_spare_bit {
            product = digits::reduce::<L>(product, field.times(2));
        }
        // SAFETY: AVX2 is enabled here.
        unsafe { digits::repack(digits::reduce::<L>(product, field.times(1)).as_ref(), SHORT_DIGIT_BITS, words, 32, 0) };
        for (index, &word) in words.iter().enumerate() {
            // SAFETY: as above.
            unsafe { _mm256_storeu_si256(lanes.word::<L>(2, index).cast(), word) };
        }
    }
}
