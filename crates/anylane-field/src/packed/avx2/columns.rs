//! The columns of 64 bits in which a product of digits is summed, for the even lanes, which the multiplier takes.
//!
//! As many columns are open at a time as there are digits. That leaves two registers, so the other operands stay in
//! memory. Assembly keeps the order that this needs, and the loops are macros, since the columns stay in registers only
//! if all is unrolled and in line.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::offset_of;

use super::digits::{BITS, Constants, MOST_DIGITS, with_avx2};

/// A sum of at most 64 terms below 2^58. Whether it has any yet is known while compiling.
#[derive(Clone, Copy)]
pub(super) struct Column(Option<__m256i>);

pub(super) const EMPTY: [Column; 2 * MOST_DIGITS] = [Column(None); _];

/// Adds the `{term}` that `$multiply` makes of `{factor}` and of entry `{index}` at `{address}`.
macro_rules! add_term {
    ($column:expr, $multiply:literal, $factor:expr, $entries:expr, $index:expr) => {{
        let address = $entries[..=$index].as_ptr();
        // SAFETY: the instructions are enabled here, and read only that entry.
        unsafe {
            match &mut $column.0 {
                Some(sum) => asm!(
                    $multiply,
                    "vpaddq {sum}, {sum}, {term}",
                    sum = inout(ymm_reg) *sum,
                    term = out(ymm_reg) _,
                    factor = in(ymm_reg) $factor,
                    address = in(reg) address,
                    index = const $index,
                    options(readonly, nostack, preserves_flags)
                ),
                sum => asm!(
                    $multiply,
                    term = out(ymm_reg) *sum.insert($factor),
                    factor = in(ymm_reg) $factor,
                    address = in(reg) address,
                    index = const $index,
                    options(readonly, nostack, preserves_flags)
                ),
            }
        }
    }};
}

impl Column {
    with_avx2! {
        #[inline]
        pub fn sum(self) -> __m256i {
            self.0.unwrap_or(_mm256_setzero_si256())
        }

        #[inline]
        pub fn add(&mut self, term: __m256i) {
            match &mut self.0 {
                // SAFETY: the instruction is enabled here, and touches only these registers.
                Some(sum) => unsafe {
                    asm!("vpaddq {0}, {0}, {1}", inout(ymm_reg) *sum, in(ymm_reg) term, options(nomem, nostack, preserves_flags));
                },
                sum => *sum = Some(term),
            }
        }

        /// Adds `digits[INDEX] * factor`.
        #[inline]
        pub fn add_product<const INDEX: usize>(&mut self, digits: &[__m256i], factor: __m256i) {
            add_term!(self, "vpmuludq {term}, {factor}, [{address} + 32 * {index}]", factor, digits, INDEX);
        }

        /// The same, with one digit for all lanes.
        #[inline]
        pub fn add_multiple<const INDEX: usize>(&mut self, digits: &[u32], factor: __m256i) {
            add_term!(self, "vpbroadcastd {term}, [{address} + 4 * {index}]\n vpmuludq {term}, {term}, {factor}", factor, digits, INDEX);
        }

        /// Montgomery's multiple of `p` that clears the column, and what the lowest digit of `p` then carries on.
        #[inline]
        pub fn reduction_step(self, field: &Constants) -> [__m256i; 2] {
            let (multiple, carry);
            // SAFETY: the instructions are enabled here, and read only `field`.
            unsafe {
                asm!(
                    "vpmuludq {multiple}, {sum}, [{field} + {inverse}]",
                    "vpand {multiple}, {multiple}, [{field} + {mask}]",
                    "vpmuludq {term}, {multiple}, [{field} + {modulus}]",
                    "vpaddq {sum}, {sum}, {term}",
                    "vpsrlq {sum}, {sum}, {bits}",
                    sum = inout(ymm_reg) self.sum() => carry,
                    multiple = out(ymm_reg) multiple,
                    term = out(ymm_reg) _,
                    field = in(reg) field,
                    inverse = const offset_of!(Constants, inverse),
                    mask = const offset_of!(Constants, mask),
                    modulus = const offset_of!(Constants, multiples),
                    bits = const BITS,
                    options(readonly, nostack, preserves_flags)
                );
            }
            [multiple, carry]
        }

        /// The lowest digit, and what is above it.
        #[inline]
        pub fn split(self, field: &Constants) -> [__m256i; 2] {
            let (digit, carry);
            // SAFETY: as above.
            unsafe {
                asm!(
                    "vpand {digit}, {sum}, [{field} + {mask}]",
                    "vpsrlq {sum}, {sum}, {bits}",
                    sum = inout(ymm_reg) self.sum() => carry,
                    digit = out(ymm_reg) digit,
                    field = in(reg) field,
                    mask = const offset_of!(Constants, mask),
                    bits = const BITS,
                    options(readonly, nostack, preserves_flags)
                );
            }
            [digit, carry]
        }
    }
}

/// Calls `$add` of each column from `$row + $first` on with a digit of `L`, from `$first` on.
macro_rules! add_row {
    ($columns:ident[$row:expr].$add:ident($digits:expr, $factor:expr), $first:expr) => {{
        let (digits, factor, taken) = ($digits, $factor, $first..);
        add_row!($columns, $row, $add, digits, factor, taken; 0 1 2 3 4 5 6 7 8 9 10 11 12 13);
    }};
    ($columns:ident, $row:expr, $add:ident, $digits:ident, $factor:ident, $taken:ident; $($index:literal)*) => {$(
        if const { $index < Digits::<L>::LEN } && $taken.contains(&$index) {
            $columns[$row..][$index].$add::<$index>($digits, $factor);
        }
    )*};
}
pub(super) use add_row;

/// Adds the multiple of `p` that clears column `$row`, and carries the rest of that into the next.
macro_rules! clear {
    ($field:ident, $columns:ident[$row:expr]) => {{
        let [multiple, carry] = $columns[$row].reduction_step($field);
        add_row!($columns[$row].add_product($field.times(1), multiple), 1);
        $columns[$row + 1].add(carry);
    }};
}
pub(super) use clear;

/// One round of the reduction of a product. All but the last two move the column's digit up, times `2^-29` modulo `p`,
/// which waits for one multiplication where `clear!` waits for two. Together they add less than `p / 2^29` to the result.
macro_rules! round {
    ($field:ident, $columns:ident[$row:expr]) => {
        if $row + 2 < Digits::<L>::LEN {
            let [digit, carry] = $columns[$row].split($field);
            $columns[$row + 1].add(carry);
            add_row!($columns[$row + 1].add_product(&$field.over_digit, digit), 0);
        } else {
            clear!($field, $columns[$row]);
        }
    };
}
pub(super) use round;

/// A column for each digit of `L` from `$first` on, with the carry of the one before. That one keeps those bits too.
macro_rules! carried {
    ($columns:ident[$first:expr]) => {{
        let mut half = Digits::<L>::from_fn(|_| MASK);
        for_rows!(row, {
            half.as_mut()[row] = $columns[$first + row].sum();
            if row + 1 < Digits::<L>::LEN {
                $columns[$first + row + 1].add(_mm256_srli_epi64::<BITS>(half.as_ref()[row]));
            }
        });
        half
    }};
}
pub(super) use carried;
