//! Eight elements of a prime field in AVX-512 IFMA registers.
//!
//! Each `unsafe` call of a function in `digits` or `products` rests on one fact: only `widest` names the type, on a
//! CPU with IFMA.
#![allow(unsafe_code)]

mod digits;
mod loose;
mod products;
mod words;

use std::arch::x86_64::*;

use super::in_digits::packed_in_digits;
use crate::limbs::{Array, DIGIT_BITS, Integer, MOST_LIMBS};
use crate::{Fp, Modulus, Montgomery};
use digits::{Digits, with_ifma};

pub(super) use words::in_vectors;

/// Each lane holds `x * D` modulo `p`, below `2p`, where `D` is the radix of the digits.
#[derive(Clone, Copy)]
pub(super) struct Ifma<M: Modulus>(Digits<M::Limbs>);

packed_in_digits!(Ifma, with_ifma, fewest = 3);

impl<M: Modulus> Ifma<M> {
    const FIELD: &Montgomery = M::FIELD;
    const ONE: &Integer = &M::FIELD.digit_one;
    const TO_RADIX: &Integer = &M::FIELD.to_digit_radix;

    with_ifma! {
        #[inline]
        fn from_memory(values: &[Fp<M>; 8]) -> Self {
            let (mut vectors, mut digits) = ([_mm512_setzero_si512(); MOST_LIMBS], digits::zero::<M::Limbs>());
            for (index, vector) in vectors[..M::Limbs::LEN].iter_mut().enumerate() {
                // SAFETY: eight elements are as many vectors as one has limbs.
                *vector = unsafe { values.as_ptr().cast::<__m512i>().add(index).read_unaligned() };
            }
            let limbs = digits::transpose::<M::Limbs, false>(vectors);
            digits::repack(&limbs[..M::Limbs::LEN], 64, digits.as_mut(), DIGIT_BITS, 0);
            Self(digits)
        }

        #[allow(clippy::manual_memcpy, reason = "the limbs are to stay in registers")]
        #[inline]
        fn from_rows(rows: [&Fp<M>; 8]) -> Self {
            if M::Limbs::LEN < 4 {
                return Self::from_memory(&rows.map(|&row| row));
            }
            let (mut limbs, mut digits) = ([_mm512_setzero_si512(); MOST_LIMBS], digits::zero::<M::Limbs>());
            for quarter in 0..M::Limbs::LEN.div_ceil(4) {
                let (start, mut vectors) = ((4 * quarter).min(M::Limbs::LEN - 4), [_mm256_setzero_si256(); 8]);
                for (vector, row) in vectors.iter_mut().zip(rows) {
                    // SAFETY: four limbs are as long as the vector.
                    *vector = unsafe { row.residue().as_ref()[start..][..4].as_ptr().cast::<__m256i>().read_unaligned() };
                }
                let transposed = digits::transpose_four(vectors);
                for index in 4 * quarter..start + 4 {
                    limbs[index] = transposed[index - start];
                }
            }
            digits::repack(&limbs[..M::Limbs::LEN], 64, digits.as_mut(), DIGIT_BITS, 0);
            Self(digits)
        }

        #[inline]
        fn to_memory(self, values: &mut [Fp<M>; 8]) {
            let (digits, mut limbs) = (digits::reduce::<M::Limbs>(M::FIELD, self.0, 1), [_mm512_setzero_si512(); MOST_LIMBS]);
            digits::repack(digits.as_ref(), DIGIT_BITS, &mut limbs[..M::Limbs::LEN], 64, 0);
            for (index, &vector) in digits::transpose::<M::Limbs, true>(limbs)[..M::Limbs::LEN].iter().enumerate() {
                // SAFETY: eight elements are as many vectors as one has limbs.
                unsafe { values.as_mut_ptr().cast::<__m512i>().add(index).write_unaligned(vector) };
            }
        }
    }
}
