//! Butterflies in IFMA lanes, on digits whose carries are left where they arise.
//!
//! A twiddle `w` is held as `w * 2^(52 * i)` modulo `p` for each digit `i`. The digits of a value times those add up to
//! a product that is only one digit too long, so one or two of Montgomery's rounds reduce it: 61 multiplications for
//! five digits, where a product of two variables takes 105.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::Ifma;
use super::digits::{self, BITS, Digits, splat, with_ifma};
use crate::limbs::{self, Array, DIGIT_BITS, Limbs, narrow, widen};
use crate::packed::Butterflies;
use crate::packed::in_digits::with_target;
use crate::{Fp, Modulus};

/// Eight integers from 0 to `(2 + 3 * TERM) * p`, which is at most the radix. The digits are signed, and below 2^60.
#[derive(Clone, Copy)]
pub(in crate::packed) struct Loose<M: Modulus>(Digits<M::Limbs>);

type Multiple<M> = <<M as Modulus>::Limbs as Limbs>::Digits<u64>;
type Twiddle<M> = <<M as Modulus>::Limbs as Limbs>::Digits<Multiple<M>>;

impl<M: Modulus> Loose<M> {
    const LEN: usize = Digits::<M::Limbs>::LEN;
    /// One round leaves a product below `(LEN + 1) * p`, which serves if the radix has the room. Two leave it below `2p`.
    const ROUNDS: usize = {
        let needed = (2 + 3 * (Self::LEN + 1)).next_power_of_two().ilog2() as usize;
        if M::FIELD.bits + needed <= Self::LEN * DIGIT_BITS { 1 } else { 2 }
    };
    /// A term is below this multiple of `p`.
    const TERM: u64 = if Self::ROUNDS == 1 && Self::LEN > 3 { Self::LEN as u64 + 1 } else { 4 };
    /// A quotient by `p` is estimated from the bits above this one, of which `p` has twelve.
    const WINDOW: isize = M::FIELD.bits as isize - 12;
    /// Slightly less than `2^30` over those twelve bits.
    const RECIPROCAL: u64 = {
        let top = match Self::WINDOW {
            ..0 => M::FIELD.modulus[0] << -Self::WINDOW,
            window => limbs::bits(&M::FIELD.modulus, window as usize, 12),
        };
        (1 << 30) / (top + 2)
    };

    with_ifma! {
        /// The quotient is at most 50 and too low by less than 1.1, so what is left is below `2p`.
        #[inline]
        fn settle(mut self) -> Ifma<M> {
            let mut top = _mm512_setzero_si512();
            for (index, &digit) in self.0.as_ref().iter().enumerate() {
                top = match (index * DIGIT_BITS) as isize - Self::WINDOW {
                    up @ 0..64 => _mm512_add_epi64(top, _mm512_sllv_epi64(digit, splat(up as u64))),
                    up @ -63..0 => _mm512_add_epi64(top, _mm512_srav_epi64(digit, splat(-up as u64))),
                    _ => top,
                };
            }
            let quotient = _mm512_srai_epi64::<30>(_mm512_mul_epi32(top, splat(Self::RECIPROCAL)));
            for (digit, &modulus) in self.0.as_mut().iter_mut().zip(&M::FIELD.digits) {
                *digit = _mm512_sub_epi64(*digit, _mm512_mullo_epi64(quotient, splat(modulus)));
            }
            Ifma(digits::carry::<M::Limbs>(self.0))
        }

        #[inline]
        fn turn(self, twiddle: &Twiddle<M>) -> Self {
            let nothing = _mm512_setzero_si512();
            // `high[i]` weighs as much as `low[i + 1]`.
            let ([mut low, mut high], mut carry) = ([digits::zero::<M::Limbs>(); 2], nothing);
            for (&digit, multiple) in self.0.as_ref().iter().zip(twiddle.as_ref()) {
                // A multiplication ignores the bits that are carried on.
                let digit = _mm512_add_epi64(digit, carry);
                carry = _mm512_srai_epi64::<BITS>(digit);
                Self::accumulate(&mut low, &mut high, digit, multiple.as_ref());
            }
            for _ in 0..Self::ROUNDS {
                let multiple = _mm512_madd52lo_epu64(nothing, low.as_ref()[0], splat(M::FIELD.inverse));
                Self::accumulate(&mut low, &mut high, multiple, &M::FIELD.digits);
                low.as_mut()[1] = _mm512_add_epi64(low.as_ref()[1], _mm512_srli_epi64::<BITS>(low.as_ref()[0]));
                for index in 1..Self::LEN {
                    high.as_mut()[index - 1] = _mm512_add_epi64(high.as_ref()[index - 1], low.as_ref()[index]);
                }
                (low, high) = (high, digits::zero::<M::Limbs>());
            }
            Self(low)
        }

        #[inline]
        fn accumulate(low: &mut Digits<M::Limbs>, high: &mut Digits<M::Limbs>, digit: __m512i, factor: &[u64]) {
            for ((low, high), &factor) in low.as_mut().iter_mut().zip(high.as_mut()).zip(factor) {
                *low = _mm512_madd52lo_epu64(*low, digit, splat(factor));
                *high = _mm512_madd52hi_epu64(*high, digit, splat(factor));
            }
        }

        /// The difference gains `TERM * p`, which keeps it from being negative.
        #[inline]
        fn butterfly(self, term: Self) -> [Self; 2] {
            let [mut sum, mut difference] = [self; 2];
            for index in 0..Self::LEN {
                let (value, term) = (self.0.as_ref()[index], term.0.as_ref()[index]);
                sum.0.as_mut()[index] = _mm512_add_epi64(value, term);
                let raised = _mm512_add_epi64(value, splat(Self::TERM * M::FIELD.digits[index]));
                difference.0.as_mut()[index] = _mm512_sub_epi64(raised, term);
            }
            [sum, difference]
        }
    }
}

impl<M: Modulus> Butterflies for Ifma<M> {
    type Loose = Loose<M>;
    type Twiddle = Twiddle<M>;

    fn twiddle(factor: Fp<M>) -> Twiddle<M> {
        // Each residue here is the integer that is wanted, and each round will divide by one more digit.
        let (digit, integer) = (Fp::from(1 << DIGIT_BITS), factor * Fp::from_residue(narrow(&widen(&[1]))));
        let mut multiple = (1..Loose::<M>::ROUNDS).fold(integer, |multiple, _| multiple * digit);
        Array::from_fn(|_| {
            multiple *= digit;
            Array::from_fn(|index| limbs::bits(multiple.residue().as_ref(), index * DIGIT_BITS, DIGIT_BITS))
        })
    }

    #[inline(always)]
    fn loosen(self) -> Loose<M> {
        Loose(self.0)
    }

    #[inline(always)]
    fn settle(value: Loose<M>) -> Self {
        with_target!(value.settle())
    }

    #[inline(always)]
    fn turn(value: &Loose<M>, twiddle: &Twiddle<M>) -> Loose<M> {
        with_target!(value.turn(twiddle))
    }

    #[inline(always)]
    fn butterfly(value: Loose<M>, term: Loose<M>) -> [Loose<M>; 2] {
        with_target!(value.butterfly(term))
    }
}
