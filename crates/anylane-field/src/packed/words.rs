//! Arithmetic on lanes of 32-bit words, for the interpreter, which learns the modulus only when it runs.
#![allow(unsafe_code)]

use anylane_core::Capabilities;

use crate::Montgomery;
use crate::limbs::{self, ForLimbs, Limbs};

/// What the IR can do to two residues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum FieldOperation {
    Add,
    Sub,
    Mul,
}

/// Eight lanes of two operands and a result. Each word of each has a place of its own, with its lanes side by side.
pub struct WordLanes<'a> {
    /// What the places count from.
    pub start: *mut u8,
    /// The byte at which each word's lanes lie: those of both operands, then those of the result.
    pub places: &'a [usize],
}

/// # Safety
/// The places are readable, aligned to 4, and those of the result writable. There are six for each limb.
pub type WordLoop = unsafe fn(&Montgomery, FieldOperation, WordLanes<'_>);

impl WordLanes<'_> {
    #[inline(always)]
    fn word<L: Limbs>(&self, operand: usize, word: usize) -> *mut u32 {
        self.start.wrapping_add(self.places[operand * 2 * L::LEN + word]).cast()
    }
}

/// The fastest loop for `field` among the instruction sets that are `allowed`.
pub fn word_loop(field: &Montgomery, allowed: Capabilities) -> WordLoop {
    struct Pick(Capabilities);
    impl ForLimbs for Pick {
        type Output = WordLoop;

        fn run<L: Limbs>(self) -> WordLoop {
            #[cfg(target_arch = "x86_64")]
            if super::has_ifma(self.0) {
                return all_at_once::<L>;
            }
            let _ = self.0;
            one_by_one::<L>
        }
    }
    limbs::with_len(field.len, Pick(allowed))
}

unsafe fn one_by_one<L: Limbs>(field: &Montgomery, operation: FieldOperation, lanes: WordLanes<'_>) {
    for lane in 0..8 {
        // SAFETY: the caller vouches for the places.
        let word = |operand, word| u64::from(unsafe { lanes.word::<L>(operand, word).add(lane).read() });
        let [a, b] =
            [0, 1].map(|operand| L::from_fn(|limb| word(operand, 2 * limb) | word(operand, 2 * limb + 1) << 32));
        let result = match operation {
            FieldOperation::Add => field.add(a, b),
            FieldOperation::Sub => field.subtract(a, b),
            FieldOperation::Mul => field.multiply(&a, &b),
        };
        for word in 0..2 * L::LEN {
            // SAFETY: as above.
            unsafe { lanes.word::<L>(2, word).add(lane).write(limbs::bits(result.as_ref(), 32 * word, 32) as u32) };
        }
    }
}

#[cfg(target_arch = "x86_64")]
super::digits::with_ifma! {
    unsafe fn all_at_once<L: Limbs>(field: &Montgomery, operation: FieldOperation, lanes: WordLanes<'_>) {
        use std::arch::x86_64::*;

        use super::digits::{self, Digits};
        use crate::limbs::{Array, DIGIT_BITS, MOST_LIMBS};

        let mut words = [_mm512_setzero_si512(); 2 * MOST_LIMBS];
        let words = &mut words[..2 * L::LEN];
        let [mut a, mut b] = [digits::zero::<L>(); 2];
        macro_rules! read {
            ($operand:literal, $digits:ident, $shift:expr) => {{
                for (index, word) in words.iter_mut().enumerate() {
                    // SAFETY: the caller vouches for the places.
                    *word = _mm512_cvtepu32_epi64(unsafe { lanes.word::<L>($operand, index).cast::<__m256i>().read_unaligned() });
                }
                digits::recut(words, 32, $digits.as_mut(), DIGIT_BITS, $shift);
            }};
        }
        read!(1, b, 0);
        let result = if operation == FieldOperation::Mul {
            // The shift makes up for the digits' greater radix.
            read!(0, a, Digits::<L>::LEN * DIGIT_BITS - 64 * L::LEN);
            super::products::multiply::<L>(field, &a, &b)
        } else {
            read!(0, a, 0);
            if operation == FieldOperation::Add { digits::add::<L>(field, a, &b) } else { digits::subtract::<L>(field, a, &b) }
        };
        digits::recut(digits::reduce::<L>(field, result, 1).as_ref(), DIGIT_BITS, words, 32, 0);
        for (index, &word) in words.iter().enumerate() {
            // SAFETY: as above.
            unsafe { lanes.word::<L>(2, index).cast::<__m256i>().write_unaligned(_mm512_cvtepi64_epi32(word)) };
        }
    }
}
