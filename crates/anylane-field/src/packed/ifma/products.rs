//! Montgomery products of [`Digits`], under the bounds that their module states.
//!
//! A product is summed in columns, of which none gets more than 2^7 terms below 2^52. Its rows are unrolled by a
//! macro, since only then does the compiler keep the columns in registers.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::*;

use super::digits::{BITS, Digits, add_if_negative, carry, splat, with_ifma, zero};
use crate::Montgomery;
use crate::limbs::{Array, Limbs, MOST_LIMBS, digit_count};
use crate::packed::in_digits::{for_rows, unrolled};

type Columns = [__m512i; 2 * digit_count(MOST_LIMBS)];

with_ifma! {
    #[inline]
    fn empty() -> Columns {
        [_mm512_setzero_si512(); _]
    }

    /// Adds `a * b` at `column`. Assembly keeps its order, whereas the compiler sorts intrinsics into one chain for each
    /// column, which waits on their latency.
    #[inline]
    fn accumulate(columns: &mut Columns, column: usize, a: __m512i, b: __m512i) {
        // SAFETY: the instructions are enabled here, and touch only these registers.
        unsafe {
            asm!(
                "vpmadd52luq {low}, {a}, {b}",
                "vpmadd52huq {high}, {a}, {b}",
                low = inout(zmm_reg) columns[column],
                high = inout(zmm_reg) columns[column + 1],
                a = in(zmm_reg) a,
                b = in(zmm_reg) b,
                options(nomem, nostack, preserves_flags)
            );
        }
    }

    /// Adds `a * factor` from column `row` up.
    #[inline]
    fn add_row<L: Limbs>(columns: &mut Columns, row: usize, a: &Digits<L>, factor: __m512i) {
        for (index, &digit) in a.as_ref().iter().enumerate() {
            accumulate(columns, row + index, digit, factor);
        }
    }

    /// Montgomery's multiple of `p` that clears `column`, and what the lowest digit of `p` then carries into the next.
    #[inline]
    fn reduction_step(field: &Montgomery, column: __m512i) -> [__m512i; 2] {
        let mut multiple = _mm512_setzero_si512();
        // SAFETY: as in `accumulate`.
        unsafe {
            asm!(
                "vpmadd52luq {}, {}, {}",
                inout(zmm_reg) multiple,
                in(zmm_reg) column,
                in(zmm_reg) splat(field.inverse),
                options(nomem, nostack, preserves_flags)
            );
        }
        // The multiple rounds the column up, be it negative, so the carry need not wait for the low product.
        let carry = _mm512_srai_epi64::<BITS>(_mm512_add_epi64(column, splat((1 << BITS) - 1)));
        [multiple, _mm512_madd52hi_epu64(carry, multiple, splat(field.digits[0]))]
    }

    /// Clears column `row`, given its [`reduction_step`].
    #[inline]
    fn clear<L: Limbs>(field: &Montgomery, columns: &mut Columns, row: usize, [multiple, carry]: [__m512i; 2]) {
        for index in 1..Digits::<L>::LEN {
            accumulate(columns, row + index, multiple, splat(field.digits[index]));
        }
        columns[row + 1] = _mm512_add_epi64(columns[row + 1], carry);
    }

    /// The columns above those that were cleared.
    #[inline]
    fn upper<L: Limbs>(columns: &Columns) -> Digits<L> {
        let mut digits = zero::<L>();
        for_rows!(row, { digits.as_mut()[row] = columns[Digits::<L>::LEN + row] });
        digits
    }

    /// `a * b / D`. It is enough that `a * b` is at most `p * D`, as it is for operands up to `4p`.
    #[inline(never)]
    pub(super) fn multiply<L: Limbs>(field: &Montgomery, a: &Digits<L>, b: &Digits<L>) -> Digits<L> {
        let (b, mut columns) = (b.as_ref(), empty());
        add_row::<L>(&mut columns, 0, a, b[0]);
        for_rows!(row, {
            // The next row fills the wait for the multiple.
            let step = reduction_step(field, columns[row]);
            if let Some(&factor) = b.get(row + 1) {
                add_row::<L>(&mut columns, row + 1, a, factor);
            }
            clear::<L>(field, &mut columns, row, step);
        });
        carry::<L>(upper::<L>(&columns))
    }

    /// `a * a / D`, where each digit is multiplied only by itself and by twice the integer above it.
    #[inline(never)]
    pub(super) fn square<L: Limbs>(field: &Montgomery, a: &Digits<L>) -> Digits<L> {
        let (a, mut columns) = (a.as_ref(), empty());
        for_rows!(row, {
            // Column `row` is complete before this row, unless that is the first.
            let early = if row > 0 { Some(reduction_step(field, columns[row])) } else { None };
            accumulate(&mut columns, 2 * row, a[row], a[row]);
            for index in row + 1..a.len() {
                // The multiplier ignores a digit's 53rd bit, so the next digit takes it. The top one has none.
                let (twice, spilled) = (_mm512_add_epi64(a[index], a[index]), _mm512_srli_epi64::<51>(a[index - 1]));
                let twice = if index == row + 1 { twice } else { _mm512_or_si512(twice, spilled) };
                accumulate(&mut columns, row + index, twice, a[row]);
            }
            let step = match early {
                Some(early) => early,
                None => reduction_step(field, columns[row]),
            };
            clear::<L>(field, &mut columns, row, step);
        });
        carry::<L>(upper::<L>(&columns))
    }

    /// The product of two complex numbers over `D`, by Karatsuba's three products and two reductions. The parts of one
    /// operand may be up to `4p`: the real part then lies between `-p / 2` and `3p / 2` before `p` is added.
    #[inline(never)]
    pub(super) fn multiply_complex<L: Limbs>(field: &Montgomery, a: [&Digits<L>; 2], b: [&Digits<L>; 2]) -> [Digits<L>; 2] {
        let sum = |[real, imaginary]: [&Digits<L>; 2]| {
            let mut sum = *real;
            for_rows!(row, { sum.as_mut()[row] = _mm512_add_epi64(sum.as_ref()[row], imaginary.as_ref()[row]) });
            carry::<L>(sum)
        };
        let (sum_a, sum_b, mut real, mut imaginary) = (sum(a), sum(b), empty(), empty());
        for_rows!(row, { add_row::<L>(&mut real, row, a[0], b[0].as_ref()[row]) });
        for_rows!(row, { add_row::<L>(&mut imaginary, row, a[1], b[1].as_ref()[row]) });
        for_rows!(row, {
            for column in [2 * row, 2 * row + 1] {
                let both = _mm512_add_epi64(real[column], imaginary[column]);
                real[column] = _mm512_sub_epi64(real[column], imaginary[column]);
                imaginary[column] = _mm512_sub_epi64(_mm512_setzero_si512(), both);
            }
        });
        for_rows!(row, { add_row::<L>(&mut imaginary, row, &sum_a, sum_b.as_ref()[row]) });
        for_rows!(row, {
            let steps = [reduction_step(field, real[row]), reduction_step(field, imaginary[row])];
            clear::<L>(field, &mut real, row, steps[0]);
            clear::<L>(field, &mut imaginary, row, steps[1]);
        });
        [add_if_negative::<L>(field, upper::<L>(&real), 1), carry::<L>(upper::<L>(&imaginary))]
    }
}
