//! Eight integers as 52-bit digits in AVX-512 registers, and their arithmetic modulo an odd number `p`.
//!
//! The radix `D` of the digits is at least `16p`. Unless a function says otherwise, its operands and its result have
//! every digit below 2^52 and are below `2p`. The code is generic over the number of limbs alone.

use std::arch::x86_64::*;

use crate::Montgomery;
use crate::limbs::{self, Array, DIGIT_BITS, Limbs, MOST_LIMBS};
use crate::packed::in_digits::unrolled;

/// The digits of eight integers of `L` limbs.
pub(super) type Digits<L> = <L as Limbs>::Digits<__m512i>;

pub(super) const BITS: u32 = DIGIT_BITS as u32;

/// Marks functions as compiled for IFMA, so that they are inlined only where that is enabled.
macro_rules! with_ifma {
    ($($function:item)*) => {$(
        #[target_feature(enable = "avx2,bmi2,avx512f,avx512dq,avx512bw,avx512vl,avx512ifma,avx512vbmi2")]
        $function
    )*};
}
pub(super) use with_ifma;

/// For each vector that `transpose` gives, the place of each lane in a pair of vectors, and the lanes from each pair.
const fn origins(len: usize, back: bool) -> [([i64; 8], [u8; MOST_LIMBS / 2]); MOST_LIMBS] {
    let (mut origins, mut place) = ([([0; 8], [0; MOST_LIMBS / 2]); MOST_LIMBS], 0);
    while place < 8 * len {
        let origin = if back { place % len * 8 + place / len } else { place % 8 * len + place / 8 };
        origins[place / 8].0[place % 8] = (origin % 16) as i64;
        origins[place / 8].1[origin / 16] |= 1 << (place % 8);
        place += 1;
    }
    origins
}

with_ifma! {
    #[inline]
    pub(super) fn splat(value: u64) -> __m512i {
        _mm512_set1_epi64(value as i64)
    }

    #[inline]
    pub(super) fn zero<L: Limbs>() -> Digits<L> {
        let zero = _mm512_setzero_si512();
        Array::from_fn(|_| zero)
    }

    /// The integer with these limbs, in every lane.
    #[inline]
    pub(super) fn broadcast<L: Limbs>(limbs: &[u64]) -> Digits<L> {
        let mut digits = zero::<L>();
        for (index, digit) in digits.as_mut().iter_mut().enumerate() {
            *digit = splat(limbs::bits(limbs, index * DIGIT_BITS, DIGIT_BITS));
        }
        digits
    }

    /// Cuts integers that are in pieces of `from_bits` bits into pieces of `to_bits`, shifted left by `shift`.
    #[inline]
    pub(super) fn repack(from: &[__m512i], from_bits: usize, to: &mut [__m512i], to_bits: usize, shift: usize) {
        for (index, piece) in to.iter_mut().enumerate() {
            let (start, mut joined) = (index * to_bits, _mm512_setzero_si512());
            let first = start.saturating_sub(shift) / from_bits;
            for source in first..first + to_bits.div_ceil(from_bits) + 1 {
                let at = source * from_bits + shift;
                if source < from.len() && at < start + to_bits {
                    let moved = match at.checked_sub(start) {
                        Some(up) => _mm512_sllv_epi64(from[source], splat(up as u64)),
                        None => _mm512_srlv_epi64(from[source], splat((start - at) as u64)),
                    };
                    joined = _mm512_or_si512(joined, moved);
                }
            }
            *piece = _mm512_and_si512(joined, splat(u64::MAX >> (64 - to_bits)));
        }
    }

    /// Moves the signed carries up, so that all digits but the top one are in range. That one keeps the sign.
    #[inline]
    pub(super) fn carry<L: Limbs>(mut value: Digits<L>) -> Digits<L> {
        let digits = value.as_mut();
        for index in 1..digits.len() {
            digits[index] = _mm512_add_epi64(digits[index], _mm512_srai_epi64::<BITS>(digits[index - 1]));
            digits[index - 1] = _mm512_and_si512(digits[index - 1], splat((1 << BITS) - 1));
        }
        value
    }

    /// Adds `multiple * p` to the lanes of `value` that are negative. Its digits may be signed and out of range.
    #[inline]
    pub(super) fn add_if_negative<L: Limbs>(field: &Montgomery, mut value: Digits<L>, multiple: u64) -> Digits<L> {
        let digits = value.as_mut();
        let mut top = digits[0];
        for &digit in &digits[1..] {
            top = _mm512_add_epi64(digit, _mm512_srai_epi64::<BITS>(top));
        }
        let negative = _mm512_movepi64_mask(top);
        for (digit, &modulus) in digits.iter_mut().zip(&field.digits) {
            *digit = _mm512_mask_add_epi64(*digit, negative, *digit, splat(multiple * modulus));
        }
        carry::<L>(value)
    }

    /// Brings `value` from below `2 * multiple * p` to below `multiple * p`. Its digits may be out of range.
    #[inline]
    pub(super) fn reduce<L: Limbs>(field: &Montgomery, mut value: Digits<L>, multiple: u64) -> Digits<L> {
        for (digit, &modulus) in value.as_mut().iter_mut().zip(&field.digits) {
            *digit = _mm512_sub_epi64(*digit, splat(multiple * modulus));
        }
        add_if_negative::<L>(field, value, multiple)
    }

    #[inline]
    pub(super) fn add<L: Limbs>(field: &Montgomery, mut a: Digits<L>, b: &Digits<L>) -> Digits<L> {
        for (a, &b) in a.as_mut().iter_mut().zip(b.as_ref()) {
            *a = _mm512_add_epi64(*a, b);
        }
        reduce::<L>(field, a, 2)
    }

    #[inline]
    pub(super) fn subtract<L: Limbs>(field: &Montgomery, mut a: Digits<L>, b: &Digits<L>) -> Digits<L> {
        for (a, &b) in a.as_mut().iter_mut().zip(b.as_ref()) {
            *a = _mm512_sub_epi64(*a, b);
        }
        add_if_negative::<L>(field, a, 2)
    }

    /// `a - b`, or `-a - b` in the lanes of `negated`. The result is only at most `4p`.
    #[inline]
    pub(super) fn subtract_loosely<L: Limbs>(field: &Montgomery, mut a: Digits<L>, negated: __mmask8, b: &Digits<L>) -> Digits<L> {
        for ((a, &b), &modulus) in a.as_mut().iter_mut().zip(b.as_ref()).zip(&field.digits) {
            let twice = splat(2 * modulus);
            *a = _mm512_add_epi64(_mm512_mask_sub_epi64(*a, negated, twice, *a), _mm512_sub_epi64(twice, b));
        }
        carry::<L>(a)
    }

    /// The lanes that hold 0 or `p`.
    #[inline]
    pub(super) fn zeros<L: Limbs>(field: &Montgomery, value: &Digits<L>) -> __mmask8 {
        let (mut from_zero, mut from_modulus) = (_mm512_setzero_si512(), _mm512_setzero_si512());
        for (&digit, &modulus) in value.as_ref().iter().zip(&field.digits) {
            from_zero = _mm512_or_si512(from_zero, digit);
            from_modulus = _mm512_or_si512(from_modulus, _mm512_xor_si512(digit, splat(modulus)));
        }
        _mm512_testn_epi64_mask(from_zero, from_zero) | _mm512_testn_epi64_mask(from_modulus, from_modulus)
    }

    #[inline]
    pub(super) fn select<L: Limbs>(mask: __mmask8, mut then: Digits<L>, otherwise: &Digits<L>) -> Digits<L> {
        for (then, &otherwise) in then.as_mut().iter_mut().zip(otherwise.as_ref()) {
            *then = _mm512_mask_blend_epi64(mask, otherwise, *then);
        }
        then
    }

    /// A vector for each of the four limbs that each lane has in `rows`.
    #[inline]
    pub(super) fn transpose_four(rows: [__m256i; 8]) -> [__m512i; 4] {
        let join = |low: usize| _mm512_inserti64x4::<1>(_mm512_castsi256_si512(rows[low]), rows[low + 2]);
        let [a, b, c, d] = [join(0), join(1), join(4), join(5)];
        let even = [_mm512_unpacklo_epi64(a, b), _mm512_unpacklo_epi64(c, d)];
        let odd = [_mm512_unpackhi_epi64(a, b), _mm512_unpackhi_epi64(c, d)];
        let low = |[first, second]: [__m512i; 2]| _mm512_shuffle_i64x2::<0b10_00_10_00>(first, second);
        let high = |[first, second]: [__m512i; 2]| _mm512_shuffle_i64x2::<0b11_01_11_01>(first, second);
        [low(even), low(odd), high(even), high(odd)]
    }

    /// Turns eight integers that lie end to end in `vectors` into a vector for each limb, or with `BACK` the reverse.
    #[inline]
    pub(super) fn transpose<L: Limbs, const BACK: bool>(vectors: [__m512i; MOST_LIMBS]) -> [__m512i; MOST_LIMBS] {
        let mut result = [_mm512_setzero_si512(); MOST_LIMBS];
        unrolled!(index < L::LEN, {
            let ([a, b, c, d, e, f, g, h], lanes) = const { &origins(L::LEN, BACK) }[index];
            let indices = _mm512_setr_epi64(a, b, c, d, e, f, g, h);
            for pair in 0..L::LEN.div_ceil(2) {
                let picked = _mm512_permutex2var_epi64(vectors[2 * pair], indices, vectors[2 * pair + 1]);
                result[index] = _mm512_mask_blend_epi64(lanes[pair], result[index], picked);
            }
        });
        result
    }
}
