//! The interpreter's arithmetic on lanes of words, in IFMA registers.

use std::arch::x86_64::*;

use super::digits::{self, Digits, with_ifma};
use crate::Montgomery;
use crate::limbs::{Array, DIGIT_BITS, Limbs, MOST_LIMBS};
use crate::packed::{FieldOperation, WordLanes};

with_ifma! {
    pub(in crate::packed) unsafe fn in_vectors<L: Limbs>(field: &Montgomery, operation: FieldOperation, lanes: WordLanes<'_>) {
        let mut words = [_mm512_setzero_si512(); 2 * MOST_LIMBS];
        let words = &mut words[..2 * L::LEN];
        let [mut a, mut b] = [digits::zero::<L>(); 2];
        macro_rules! read {
            ($operand:literal, $digits:ident, $shift:expr) => {{
                for (index, word) in words.iter_mut().enumerate() {
                    // SAFETY: the caller vouches for the places.
                    *word = _mm512_cvtepu32_epi64(unsafe { lanes.word::<L>($operand, index).cast::<__m256i>().read_unaligned() });
                }
                digits::repack(words, 32, $digits.as_mut(), DIGIT_BITS, $shift);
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
        digits::repack(digits::reduce::<L>(field, result, 1).as_ref(), DIGIT_BITS, words, 32, 0);
        for (index, &word) in words.iter().enumerate() {
            // SAFETY: as above.
            unsafe { lanes.word::<L>(2, index).cast::<__m256i>().write_unaligned(_mm512_cvtepi64_epi32(word)) };
        }
    }
}
