//! Eight integers as 29-bit digits in AVX2 registers, and their arithmetic modulo an odd number `p`.
//!
//! The radix `D` of the digits is at least `32p`. Unless a function says otherwise, its operands and its result have
//! every digit below 2^29 and are below `2p`. The code is generic over the number of limbs alone. A call of a sum
//! copies its operands, which costs Poseidon a third of its speed, so each unit of code generation may inline these.

use std::arch::x86_64::*;
use std::mem::transmute;

use crate::Montgomery;
use crate::limbs::{self, Array, Integer, Limbs, SHORT_DIGIT_BITS, short_digit_count};
use crate::packed::in_digits::unrolled;

/// The digits of eight integers of `L` limbs.
pub(super) type Digits<L> = <L as Limbs>::ShortDigits<__m256i>;

pub(super) const BITS: i32 = SHORT_DIGIT_BITS as i32;
pub(super) const MASK: __m256i = splat((1 << BITS) - 1);

/// The columns of a product of more limbs would not fit in the registers.
pub(super) const MOST_LIMBS: usize = 6;
pub(super) const MOST_DIGITS: usize = short_digit_count(MOST_LIMBS);

/// Marks functions as compiled for AVX2, so that they are inlined only where that is enabled.
macro_rules! with_avx2 {
    ($($function:item)*) => {$(
        #[target_feature(enable = "avx2,bmi2")]
        $function
    )*};
}
pub(super) use with_avx2;

/// What is derived from the modulus, in every lane, since an AVX2 operand cannot be broadcast from memory.
#[repr(C)]
pub(super) struct Constants {
    /// The digits of `p`, `2p` and `4p`.
    pub multiples: [[__m256i; MOST_DIGITS]; 3],
    /// Those of `2^-29` modulo `p`.
    pub over_digit: [__m256i; MOST_DIGITS],
    /// `-1 / p`, modulo 2^32.
    pub inverse: __m256i,
    pub mask: __m256i,
}

impl Constants {
    pub const fn new(field: &Montgomery) -> Self {
        const fn in_lanes(integer: &Integer) -> [__m256i; MOST_DIGITS] {
            let (mut digits, mut index) = ([MASK; MOST_DIGITS], 0);
            while index < MOST_DIGITS {
                (digits[index], index) = (splat(digit(integer, index)), index + 1);
            }
            digits
        }
        const fn twice(integer: Integer) -> Integer {
            let mut sum = integer;
            limbs::add(&mut sum, &integer);
            sum
        }
        let (p, unit) = (field.modulus, limbs::widen(&[1]));
        let over_digit = field.product(&field.doubled(unit, 64 * field.len - SHORT_DIGIT_BITS), &unit);
        Self {
            multiples: [in_lanes(&p), in_lanes(&twice(p)), in_lanes(&twice(twice(p)))],
            over_digit: in_lanes(&over_digit),
            inverse: splat(field.inverse as u32),
            mask: MASK,
        }
    }

    /// The digits of `multiple * p`, for 1, 2 or 4.
    #[inline(always)]
    pub fn times(&self, multiple: u32) -> &[__m256i; MOST_DIGITS] {
        &self.multiples[multiple.ilog2() as usize]
    }
}

#[inline(always)]
pub(super) const fn splat(value: u32) -> __m256i {
    // SAFETY: both types are any 32 bytes.
    unsafe { transmute([value; 8]) }
}

/// One digit of the integer with these limbs.
#[inline(always)]
pub(super) const fn digit(limbs: &[u64], index: usize) -> u32 {
    limbs::bits(limbs, index * SHORT_DIGIT_BITS, SHORT_DIGIT_BITS) as u32
}

/// The digits that `$digit` gives for each `$index`. A closure would not be compiled for AVX2 in every build.
macro_rules! digits {
    (|$index:ident| $digit:expr) => {{
        let mut digits = Digits::<L>::from_fn(|_| MASK);
        for $index in 0..Digits::<L>::LEN {
            digits.as_mut()[$index] = $digit;
        }
        digits
    }};
}
pub(super) use digits;

/// Cuts integers that are in pieces of `from_bits` bits into pieces of `to_bits`, after a `shift` up. Only in line and
/// unrolled are its shifts constants.
///
/// # Safety
/// The CPU has AVX2.
#[inline(always)]
pub(super) unsafe fn repack(from: &[__m256i], from_bits: usize, to: &mut [__m256i], to_bits: usize, shift: usize) {
    // SAFETY: the caller vouches for the instructions.
    unsafe {
        unrolled!(index < MOST_DIGITS, {
            let (start, mut joined) = (index * to_bits, _mm256_setzero_si256());
            let first = start.saturating_sub(shift) / from_bits;
            for source in first..first + 3 {
                let at = source * from_bits + shift;
                if source < from.len() && at < start + to_bits {
                    let moved = match at.checked_sub(start) {
                        Some(up) => _mm256_sllv_epi32(from[source], splat(up as u32)),
                        None => _mm256_srlv_epi32(from[source], splat((start - at) as u32)),
                    };
                    joined = _mm256_or_si256(joined, moved);
                }
            }
            if let Some(piece) = to.get_mut(index) {
                *piece = _mm256_and_si256(joined, splat(u32::MAX >> (32 - to_bits)));
            }
        });
    }
}

with_avx2! {
    /// The integer with these limbs, in every lane.
    #[inline]
    pub(super) fn broadcast<L: Limbs>(limbs: &[u64]) -> Digits<L> {
        digits!(|index| splat(digit(limbs, index)))
    }

    /// Swaps the rows and the columns of four words by four, in each half of the vectors.
    #[inline]
    pub(super) fn transpose([a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
        let (low, high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
        let (next_low, next_high) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
        [
            _mm256_unpacklo_epi64(low, next_low),
            _mm256_unpackhi_epi64(low, next_low),
            _mm256_unpacklo_epi64(high, next_high),
            _mm256_unpackhi_epi64(high, next_high),
        ]
    }

    /// The bit of each lane, as its sign.
    #[inline]
    fn signs(mask: u8) -> __m256i {
        _mm256_sllv_epi32(splat(mask.into()), _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24))
    }

    /// Moves the signed carries up, so that all digits but the top one are in range. That one keeps the sign.
    #[inline]
    pub(super) fn carry<L: Limbs>(mut value: Digits<L>) -> Digits<L> {
        let digits = value.as_mut();
        for index in 1..digits.len() {
            digits[index] = _mm256_add_epi32(digits[index], _mm256_srai_epi32::<BITS>(digits[index - 1]));
            digits[index - 1] = _mm256_and_si256(digits[index - 1], MASK);
        }
        value
    }

    /// Adds `modulus` to the lanes of `value` that are negative. Its digits may be signed, and up to 2^30.
    #[inline]
    fn add_if_negative<L: Limbs>(value: Digits<L>, modulus: &[__m256i]) -> Digits<L> {
        let mut top = value.as_ref()[0];
        for &digit in &value.as_ref()[1..] {
            top = _mm256_add_epi32(digit, _mm256_srai_epi32::<BITS>(top));
        }
        let negative = _mm256_srai_epi32::<31>(top);
        carry::<L>(digits!(|index| _mm256_add_epi32(value.as_ref()[index], _mm256_and_si256(negative, modulus[index]))))
    }

    /// Brings `value` from below twice `modulus` to below it. Its digits may be up to 2^30.
    #[inline]
    pub(super) fn reduce<L: Limbs>(value: Digits<L>, modulus: &[__m256i]) -> Digits<L> {
        add_if_negative::<L>(digits!(|index| _mm256_sub_epi32(value.as_ref()[index], modulus[index])), modulus)
    }

    /// The sums of the digits, with no carries.
    #[inline]
    pub(super) fn add_digits<L: Limbs>(a: &Digits<L>, b: &Digits<L>) -> Digits<L> {
        digits!(|index| _mm256_add_epi32(a.as_ref()[index], b.as_ref()[index]))
    }

    #[inline]
    pub(super) fn add<L: Limbs>(field: &Constants, a: Digits<L>, b: &Digits<L>) -> Digits<L> {
        reduce::<L>(add_digits::<L>(&a, b), field.times(2))
    }

    #[inline]
    pub(super) fn subtract<L: Limbs>(field: &Constants, a: Digits<L>, b: &Digits<L>) -> Digits<L> {
        add_if_negative::<L>(digits!(|index| _mm256_sub_epi32(a.as_ref()[index], b.as_ref()[index])), field.times(2))
    }

    /// `a - b`, or `-a - b` in the lanes of `negated`. The result is only at most `4p`.
    #[inline]
    pub(super) fn subtract_loosely<L: Limbs>(field: &Constants, a: Digits<L>, negated: u8, b: &Digits<L>) -> Digits<L> {
        let (signs, twice) = (_mm256_or_si256(signs(negated), splat(1)), field.times(2));
        let negated = _mm256_srai_epi32::<31>(signs);
        carry::<L>(digits!(|index| {
            let first = _mm256_add_epi32(_mm256_sign_epi32(a.as_ref()[index], signs), _mm256_and_si256(negated, twice[index]));
            _mm256_add_epi32(first, _mm256_sub_epi32(twice[index], b.as_ref()[index]))
        }))
    }

    /// The lanes that hold 0 or `p`.
    #[inline]
    pub(super) fn zeros<L: Limbs>(field: &Constants, value: &Digits<L>) -> u8 {
        let [nothing, mut from_zero, mut from_modulus] = [_mm256_setzero_si256(); 3];
        for (&digit, &modulus) in value.as_ref().iter().zip(field.times(1)) {
            from_zero = _mm256_or_si256(from_zero, digit);
            from_modulus = _mm256_or_si256(from_modulus, _mm256_xor_si256(digit, modulus));
        }
        _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(_mm256_min_epu32(from_zero, from_modulus), nothing))) as u8
    }

    #[inline]
    pub(super) fn select<L: Limbs>(mask: u8, then: Digits<L>, otherwise: &Digits<L>) -> Digits<L> {
        let mask = _mm256_srai_epi32::<31>(signs(mask));
        digits!(|index| _mm256_blendv_epi8(otherwise.as_ref()[index], then.as_ref()[index], mask))
    }
}
