//! Eight elements of a prime field in AVX-512 IFMA registers.
//!
//! Each `unsafe` call of a function in `digits` or `products` rests on one fact: only `dispatch` names the type, on a
//! CPU with IFMA.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::ops::{Add, Mul, Neg, Sub};

use super::digits::{self, Digits, with_ifma};
use super::{MOST_LANES, Packed, products};
use crate::algebra::{Algebra, Bundle, Prime, select};
use crate::limbs::{Array, DIGIT_BITS, MOST_LIMBS, narrow};
use crate::{Fp, Modulus};

/// Each lane holds `x * D` modulo `p`, below `2p`, where `D` is the radix of the digits.
#[derive(Clone, Copy)]
pub(super) struct Ifma<M: Modulus>(pub(super) Digits<M::Limbs>);

/// Calls a function that is compiled for IFMA.
macro_rules! ifma {
    ($call:expr) => {
        // SAFETY: the type proves that the CPU has the instructions.
        unsafe { $call }
    };
}

impl<M: Modulus> Ifma<M> {
    with_ifma! {
        #[inline]
        fn from_memory(values: &[Fp<M>; 8]) -> Self {
            let (mut vectors, mut digits) = ([_mm512_setzero_si512(); MOST_LIMBS], digits::zero::<M::Limbs>());
            for (index, vector) in vectors[..M::Limbs::LEN].iter_mut().enumerate() {
                // SAFETY: eight elements are as many vectors as one has limbs.
                *vector = unsafe { values.as_ptr().cast::<__m512i>().add(index).read_unaligned() };
            }
            let limbs = digits::transpose::<M::Limbs, false>(vectors);
            digits::recut(&limbs[..M::Limbs::LEN], 64, digits.as_mut(), DIGIT_BITS, 0);
            Self(digits)
        }

        /// For elements of at least four limbs.
        #[allow(clippy::manual_memcpy, reason = "the limbs are to stay in registers")]
        #[inline]
        fn from_rows(rows: [&Fp<M>; 8]) -> Self {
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
            digits::recut(&limbs[..M::Limbs::LEN], 64, digits.as_mut(), DIGIT_BITS, 0);
            Self(digits)
        }

        #[inline]
        fn to_memory(self, values: &mut [Fp<M>; 8]) {
            let (digits, mut limbs) = (digits::reduce::<M::Limbs>(M::FIELD, self.0, 1), [_mm512_setzero_si512(); MOST_LIMBS]);
            digits::recut(digits.as_ref(), DIGIT_BITS, &mut limbs[..M::Limbs::LEN], 64, 0);
            for (index, &vector) in digits::transpose::<M::Limbs, true>(limbs)[..M::Limbs::LEN].iter().enumerate() {
                // SAFETY: eight elements are as many vectors as one has limbs.
                unsafe { values.as_mut_ptr().cast::<__m512i>().add(index).write_unaligned(vector) };
            }
        }
    }

    #[inline(always)]
    fn broadcast(limbs: &[u64]) -> Self {
        Self(ifma!(digits::broadcast::<M::Limbs>(limbs)))
    }
}

impl<M: Modulus> Bundle for Ifma<M> {
    type Prime = Self;

    #[inline(always)]
    fn zip(self, other: Self, function: &mut impl FnMut(Self, Self) -> Self) -> Self {
        function(self, other)
    }
}

impl<M: Modulus> Algebra for Ifma<M> {
    type Scalar = Fp<M>;

    #[inline(always)]
    fn splat(value: Fp<M>) -> Self {
        // The residue of the digits' radix over that of the limbs.
        let ratio = const { Fp::from_residue(narrow(&M::FIELD.digit_one)) };
        Self::broadcast(
            if value.zeros() {
                value
            } else if value == Fp::ONE {
                ratio
            } else {
                value * ratio
            }
            .residue()
            .as_ref(),
        )
    }

    #[inline(always)]
    fn from_coefficients(mut coefficient: impl FnMut(usize) -> Self) -> Self {
        coefficient(0)
    }

    #[inline(always)]
    fn coefficient(self, _: usize) -> Self {
        self
    }

    #[inline(always)]
    fn zeros(self) -> u8 {
        ifma!(digits::zeros::<M::Limbs>(M::FIELD, &self.0))
    }

    #[inline(always)]
    fn times(&self, other: &Self) -> Self {
        Self(ifma!(products::multiply::<M::Limbs>(M::FIELD, &self.0, &other.0)))
    }

    #[inline(always)]
    fn square(self) -> Self {
        Self(ifma!(products::square::<M::Limbs>(M::FIELD, &self.0)))
    }

    #[inline(always)]
    fn loose_difference(self, negated: Option<u8>, other: Self) -> Self {
        Self(ifma!(digits::subtract_loosely::<M::Limbs>(M::FIELD, self.0, negated.unwrap_or(0), &other.0)))
    }
}

impl<M: Modulus> Prime for Ifma<M> {
    type Mask = u8;

    #[inline(always)]
    fn select(mask: u8, then: Self, otherwise: Self) -> Self {
        Self(ifma!(digits::select::<M::Limbs>(mask, then.0, &otherwise.0)))
    }

    #[inline(always)]
    fn branch<T: Bundle<Prime = Self>>(mask: u8, then: impl FnOnce() -> T, otherwise: impl FnOnce() -> T) -> T {
        if mask == u8::MAX {
            return then();
        }
        let otherwise = otherwise();
        if mask == 0 { otherwise } else { select(mask, then(), otherwise) }
    }

    #[inline(always)]
    fn complex_product([a, b]: [&Self; 2], [c, d]: [&Self; 2]) -> Option<[Self; 2]> {
        let [real, imaginary] = ifma!(products::multiply_complex::<M::Limbs>(M::FIELD, [&a.0, &b.0], [&c.0, &d.0]));
        Some([Self(real), Self(imaginary)])
    }
}

impl<M: Modulus> Packed for Ifma<M> {
    const LANES: usize = 8;

    #[inline(always)]
    fn vectorize<R>(work: impl FnOnce() -> R) -> R {
        with_ifma! {
            fn with_features<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
        }
        ifma!(with_features(work))
    }

    #[inline(always)]
    fn load_scaled(values: &[Fp<M>]) -> Self {
        ifma!(Self::from_memory(&values.as_chunks().0[0]))
    }

    #[inline(always)]
    fn gather_scaled(rows: [&Fp<M>; MOST_LANES]) -> Self {
        if M::Limbs::LEN < 4 { Self::load_scaled(&rows.map(|&row| row)) } else { ifma!(Self::from_rows(rows)) }
    }

    #[inline(always)]
    fn store_scaled(self, values: &mut [Fp<M>]) {
        ifma!(self.to_memory(&mut values.as_chunks_mut().0[0]));
    }

    #[inline(always)]
    fn load(values: &[Fp<M>]) -> Self {
        Self::load_scaled(values) * Self::broadcast(&M::FIELD.to_digit_radix)
    }

    #[inline(always)]
    fn store(self, values: &mut [Fp<M>]) {
        (self * Self::broadcast(&M::FIELD.one)).store_scaled(values);
    }

    #[inline(always)]
    fn to_bits(mask: u8) -> u32 {
        mask.into()
    }

    #[inline(always)]
    fn from_bits(bits: u32) -> u8 {
        bits as u8
    }
}

impl<M: Modulus> Add for Ifma<M> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(ifma!(digits::add::<M::Limbs>(M::FIELD, self.0, &other.0)))
    }
}

impl<M: Modulus> Sub for Ifma<M> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(ifma!(digits::subtract::<M::Limbs>(M::FIELD, self.0, &other.0)))
    }
}

impl<M: Modulus> Mul for Ifma<M> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        self.times(&other)
    }
}

impl<M: Modulus> Neg for Ifma<M> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self::broadcast(&[]) - self
    }
}
