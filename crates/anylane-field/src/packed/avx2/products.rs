//! Montgomery products of [`Digits`], under the bounds that their module states.
//!
//! The multiplier takes the even lanes alone, so a product is two *halves*: those lanes, and the odd ones moved down.
//! No column of a half gets more than 57 terms below 2^58.

use std::arch::x86_64::*;

use super::columns::{EMPTY, add_row, carried, clear, round};
use super::digits::{BITS, Constants, Digits, MASK, add_digits, carry, digits, with_avx2};
use crate::limbs::{Array, Limbs};
use crate::packed::in_digits::{for_rows, unrolled};

/// A factor `w`, as the digits of `w * 2^(29 * (i + 2))` modulo `p` for each digit `i`.
pub(super) type Multiples<L> = <L as Limbs>::ShortDigits<<L as Limbs>::ShortDigits<u32>>;

with_avx2! {
    #[inline]
    fn odd_lanes<L: Limbs>(value: &Digits<L>) -> Digits<L> {
        digits!(|index| _mm256_shuffle_epi32::<0b11_11_01_01>(value.as_ref()[index]))
    }

    /// The digits of two halves, whose columns have their carries.
    #[inline]
    fn join<L: Limbs>(even: &Digits<L>, odd: &Digits<L>) -> Digits<L> {
        digits!(|index| {
            let odd = _mm256_shuffle_epi32::<0b10_10_00_00>(odd.as_ref()[index]);
            _mm256_and_si256(_mm256_blend_epi32::<0b1010_1010>(even.as_ref()[index], odd), MASK)
        })
    }

    /// A half of `(a * b + addend) / D`, where `addend` has the columns of a product.
    #[inline(never)]
    fn half_product<L: Limbs, const ADDS: bool>(field: &Constants, a: &Digits<L>, b: &Digits<L>, addend: &[Digits<L>]) -> Digits<L> {
        let (len, mut columns) = (Digits::<L>::LEN, EMPTY);
        if ADDS {
            assert_eq!(addend.len(), 2);
            for_rows!(row, { columns[row].add(addend[0].as_ref()[row]) });
        }
        for_rows!(row, {
            if ADDS && row > 0 {
                columns[len - 1 + row].add(addend[1].as_ref()[row - 1]);
            }
            add_row!(columns[row].add_product(a.as_ref(), b.as_ref()[row]), 0);
            round!(field, columns[row]);
        });
        carried!(columns[len])
    }

    /// `a * b / D`. It is enough that `a * b` is at most `24p^2`, as it is for operands up to `4p`.
    #[inline(never)]
    pub(super) fn multiply<L: Limbs>(field: &Constants, a: &Digits<L>, b: &Digits<L>) -> Digits<L> {
        let (odd_a, odd_b) = (odd_lanes::<L>(a), odd_lanes::<L>(b));
        join::<L>(&half_product::<L, false>(field, a, b, &[]), &half_product::<L, false>(field, &odd_a, &odd_b, &[]))
    }

    /// A half of `a * a / D`, where each digit is multiplied only by itself, and twice by those above it.
    #[inline(never)]
    fn half_square<L: Limbs>(field: &Constants, a: &Digits<L>) -> Digits<L> {
        let (a, mut columns) = (a.as_ref(), EMPTY);
        for_rows!(row, {
            columns[2 * row].add(_mm256_mul_epu32(a[row], a[row]));
            add_row!(columns[row].add_product(a, _mm256_add_epi32(a[row], a[row])), row + 1);
            round!(field, columns[row]);
        });
        carried!(columns[a.len()])
    }

    #[inline(never)]
    pub(super) fn square<L: Limbs>(field: &Constants, a: &Digits<L>) -> Digits<L> {
        let odd = odd_lanes::<L>(a);
        join::<L>(&half_square::<L>(field, a), &half_square::<L>(field, &odd))
    }

    /// The columns of a half of `a * b`.
    #[inline(never)]
    fn half_columns<L: Limbs>(a: &Digits<L>, b: &Digits<L>) -> [Digits<L>; 2] {
        let (mut columns, mut done) = (EMPTY, [Digits::<L>::from_fn(|_| MASK); 2]);
        for_rows!(row, {
            add_row!(columns[row].add_product(a.as_ref(), b.as_ref()[row]), 0);
            done[0].as_mut()[row] = columns[row].sum();
        });
        for_rows!(row, { done[1].as_mut()[row] = columns[Digits::<L>::LEN + row].sum() });
        done
    }

    /// `(a + bi) * (c + di) / D`, by Gauss's three products and two reductions: to `(a + b) * c`, the real part adds
    /// `b * (4p - c - d)` and the imaginary one `a * (2p - c + d)`. `a` and `b` may be up to `4p`.
    #[inline(never)]
    pub(super) fn multiply_complex<L: Limbs>(field: &Constants, [a, b]: [&Digits<L>; 2], [c, d]: [&Digits<L>; 2]) -> [Digits<L>; 2] {
        let (sum, less) = (add_digits::<L>(a, b), |multiple, index: usize| _mm256_sub_epi32(field.times(multiple)[index], c.as_ref()[index]));
        let for_real = carry::<L>(digits!(|index| _mm256_sub_epi32(less(4, index), d.as_ref()[index])));
        let for_imaginary = carry::<L>(digits!(|index| _mm256_add_epi32(less(2, index), d.as_ref()[index])));
        let common = [half_columns::<L>(&sum, c), half_columns::<L>(&odd_lanes::<L>(&sum), &odd_lanes::<L>(c))];
        let part = |a, b| {
            let (odd_a, odd_b) = (odd_lanes::<L>(a), odd_lanes::<L>(b));
            join::<L>(&half_product::<L, true>(field, a, b, &common[0]), &half_product::<L, true>(field, &odd_a, &odd_b, &common[1]))
        };
        [part(b, &for_real), part(a, &for_imaginary)]
    }

    #[inline(never)]
    fn half_by_multiples<L: Limbs>(field: &Constants, a: &Digits<L>, multiples: &Multiples<L>) -> Digits<L> {
        let mut columns = EMPTY;
        for_rows!(row, { add_row!(columns[0].add_multiple(multiples.as_ref()[row].as_ref(), a.as_ref()[row]), 0) });
        clear!(field, columns[0]);
        clear!(field, columns[1]);
        carried!(columns[2])
    }

    /// `a * w`. The digits of `a` times the multiples add up to little more than one digit too many, which two of
    /// Montgomery's rounds reduce: 101 multiplications for nine digits, where a product of two variables takes 171.
    #[inline(never)]
    pub(super) fn multiply_by_multiples<L: Limbs>(field: &Constants, a: &Digits<L>, multiples: &Multiples<L>) -> Digits<L> {
        let odd = odd_lanes::<L>(a);
        join::<L>(&half_by_multiples::<L>(field, a, multiples), &half_by_multiples::<L>(field, &odd, multiples))
    }
}
