//! Eight elements of a prime field in AVX2 registers.
//!
//! Each `unsafe` call of a function in `digits` or `products` rests on one fact: only `widest` names the type, on a
//! CPU with AVX2.
#![allow(unsafe_code)]

mod columns;
mod digits;
mod products;
mod words;

use std::arch::x86_64::*;

use super::Butterflies;
use super::butterflies::always_reduced;
use super::in_digits::packed_in_digits;
use crate::limbs::{Array, Integer, SHORT_DIGIT_BITS, widen};
use crate::{Fp, Modulus, Montgomery};
use digits::{Constants, Digits, MASK, MOST_LIMBS, with_avx2};
pub(super) use words::WordMultiplier;

/// Whether a field has these lanes. Shorter elements are as fast one by one.
pub(super) const fn serves(field: &Montgomery) -> bool {
    matches!(field.len, 4..=MOST_LIMBS)
}

/// Whether they beat one element at a time on this CPU. Beyond four limbs that takes two vector multiplications a cycle.
pub(super) fn pays(field: &Montgomery) -> bool {
    field.len == 4 || anylane_core::detect::has_two_vector_multipliers()
}

/// Each lane holds `x * D` modulo `p`, below `2p`, where `D` is the radix of the digits.
#[derive(Clone, Copy)]
pub(super) struct Avx2<M: Modulus>(Digits<M::Limbs>);

packed_in_digits!(Avx2, with_avx2, fewest = 6);

impl<M: Modulus> Avx2<M> {
    const FIELD: &Constants = &Constants::new(M::FIELD);
    const SPARE_BITS: usize = Digits::<M::Limbs>::LEN * SHORT_DIGIT_BITS - 64 * M::Limbs::LEN;
    const ONE: &Integer = &M::FIELD.doubled(M::FIELD.one, Self::SPARE_BITS);
    const TO_RADIX: &Integer = &M::FIELD.doubled(*Self::ONE, Self::SPARE_BITS);

    /// The first of each pair of limbs that move together. The last pair of an odd number overlaps the one before.
    #[inline(always)]
    fn pairs() -> impl Iterator<Item = usize> {
        (0..M::Limbs::LEN.div_ceil(2)).map(|pair| (2 * pair).min(M::Limbs::LEN - 2))
    }

    with_avx2! {
        #[inline]
        fn from_memory(values: &[Fp<M>; 8]) -> Self {
            Self::from_rows(values.each_ref())
        }

        #[inline]
        fn from_rows(rows: [&Fp<M>; 8]) -> Self {
            let (mut words, mut digits) = ([MASK; 2 * MOST_LIMBS], Digits::<M::Limbs>::from_fn(|_| MASK));
            for limb in Self::pairs() {
                let (at, mut vectors) = (|lane: usize| rows[lane].residue().as_ref()[limb..][..2].as_ptr().cast(), [MASK; 4]);
                for (lane, vector) in vectors.iter_mut().enumerate() {
                    // SAFETY: two limbs are as long as half of the vector.
                    *vector = unsafe { _mm256_loadu2_m128i(at(lane + 4), at(lane)) };
                }
                words[2 * limb..][..4].copy_from_slice(&digits::transpose(vectors));
            }
            // SAFETY: AVX2 is enabled here.
            unsafe { digits::repack(&words[..2 * M::Limbs::LEN], 32, digits.as_mut(), SHORT_DIGIT_BITS, 0) };
            Self(digits)
        }

        #[inline(never)]
        fn to_memory(self, values: &mut [Fp<M>; 8]) {
            let (digits, mut words) = (digits::reduce::<M::Limbs>(self.0, Self::FIELD.times(1)), [MASK; 2 * MOST_LIMBS]);
            // SAFETY: AVX2 is enabled here.
            unsafe { digits::repack(digits.as_ref(), SHORT_DIGIT_BITS, &mut words[..2 * M::Limbs::LEN], 32, 0) };
            let start = values.as_mut_ptr().cast::<u64>();
            for limb in Self::pairs() {
                let at = |lane: usize| start.wrapping_add(lane * M::Limbs::LEN + limb).cast();
                for (lane, vector) in digits::transpose(words[2 * limb..].as_chunks().0[0]).into_iter().enumerate() {
                    // SAFETY: an element is its limbs, of which two are as long as half of the vector.
                    unsafe { _mm256_storeu2_m128i(at(lane + 4), at(lane), vector) };
                }
            }
        }
    }
}

impl<M: Modulus> Butterflies for Avx2<M> {
    always_reduced!();

    type Twiddle = products::Multiples<M::Limbs>;

    fn twiddle(factor: Fp<M>) -> Self::Twiddle {
        // Each residue here is the integer that is wanted.
        let digit = Fp::from(1 << SHORT_DIGIT_BITS);
        let mut multiple = factor * Fp::from_residue(narrow(&widen(&[1 << SHORT_DIGIT_BITS])));
        Array::from_fn(|_| {
            multiple *= digit;
            Array::from_fn(|index| digits::digit(multiple.residue().as_ref(), index))
        })
    }

    #[inline(always)]
    fn turn(value: &Self, twiddle: &Self::Twiddle) -> Self {
        Self(with_target!(products::multiply_by_multiples::<M::Limbs>(Self::FIELD, &value.0, twiddle)))
    }
}
