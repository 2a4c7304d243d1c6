//! The lanes of AVX2 and AVX-512, with the formulas of `arithmetic`.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::*;

use anylane_core::Capabilities;
use anylane_core::simd::Level;
use anylane_field::paste;

use super::arithmetic::{Arithmetic, Lanes, MOST_LANES, Shoup, Solinas, Twiddle, Word};
use super::loops::Loops;

/// Each is a proof that the CPU has its instructions.
#[derive(Clone, Copy)]
pub(super) struct Avx2<A>(A);
#[derive(Clone, Copy)]
pub(super) struct Avx512<A>(A);

pub(super) fn loops<A: Arithmetic>(field: A, level: Level) -> Option<Box<dyn Loops<A::Word>>>
where
    Avx2<A>: Lanes<Field = A>,
    Avx512<A>: Lanes<Field = A>,
{
    match level.capability() {
        Capabilities::SKYLAKE => Some(Box::new(Avx512(field))),
        Capabilities::HASWELL => Some(Box::new(Avx2(field))),
        _ => None,
    }
}

macro_rules! lanes {
    ($token:ident<$field:ident>, $features:literal, $vector:ty, $splat:ident;
        $(fn $name:ident($this:tt $(, $argument:tt: $type:ty)*) $(-> $result:ty)? $body:block)*) => {
        // SAFETY: a register is just its lanes.
        unsafe impl Lanes for $token<$field> {
            type Field = $field;
            type Vector = $vector;
            const COUNT: usize = size_of::<$vector>() / size_of::<Word<Self>>();
            const SHIFTS: bool = size_of::<Word<Self>>() == 8;

            #[inline(always)]
            fn field(self) -> $field {
                self.0
            }

            #[inline(always)]
            fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
                #[target_feature(enable = $features)]
                fn with_features<R>(work: impl FnOnce() -> R) -> R {
                    work()
                }
                // SAFETY: the token is made only where detection found these features.
                unsafe { with_features(work) }
            }

            #[inline(always)]
            fn splat(self, word: Word<Self>) -> $vector {
                // SAFETY: as above.
                unsafe { $splat(word.cast_signed()) }
            }

            $(#[inline(always)]
            fn $name($this $(, $argument: $type)*) $(-> $result)? {
                // SAFETY: as above.
                unsafe { $body }
            })*
        }
    };
}

/// Exchanges parts between each two vectors that lie `distance` apart.
macro_rules! exchange {
    ($rows:ident, $distance:literal, |$a:ident, $b:ident| $exchanged:expr) => {
        for pair in 0..Self::COUNT / 2 {
            let low = 2 * pair - pair.rem_euclid($distance);
            let ($a, $b) = ($rows[low], $rows[low + $distance]);
            [$rows[low], $rows[low + $distance]] = $exchanged;
        }
    };
}

/// Copies the high half of each 64 bits to the low one, on a port that products leave free.
macro_rules! odd {
    (256, $x:expr) => {
        _mm256_castps_si256(_mm256_movehdup_ps(_mm256_castsi256_ps($x)))
    };
    (512, $x:expr) => {
        _mm512_castps_si512(_mm512_movehdup_ps(_mm512_castsi512_ps($x)))
    };
}

/// The product of the low halves of each 64 bits. The intrinsic masks them first, and once the compiler has moved that out
/// of a loop, it multiplies all 64 bits there, in three instructions.
macro_rules! half_product {
    ($($name:ident: $vector:ty, $register:ident, $features:literal;)*) => {$(
        #[inline]
        #[target_feature(enable = $features)]
        fn $name(a: $vector, b: $vector) -> $vector {
            let product;
            // SAFETY: it reads and writes only these registers.
            unsafe { asm!("vpmuludq {}, {}, {}", lateout($register) product, in($register) a, in($register) b, options(pure, nomem, nostack, preserves_flags)) };
            product
        }
    )*};
}

half_product! {
    half_product_256: __m256i, ymm_reg, "avx2";
    half_product_512: __m512i, zmm_reg, "avx512f";
}

/// The product with a twiddle, or with 2^16 in its place: the difference of the product's high word, and that of the
/// multiple of the prime which has its low word.
macro_rules! montgomery {
    ($width:tt, $this:ident, $value:ident, $twiddle:ident) => {
        paste! {{
            let (high, mask) = (odd!($width, $value), $this.splat(Solinas::CARRY));
            let lowest = [<half_product_ $width>]($value, $twiddle[0]);
            let first = [<_mm $width _add_epi64>]([<half_product_ $width>](high, $twiddle[0]), [<_mm $width _srli_epi64>]::<32>(lowest));
            let second = [<_mm $width _add_epi64>]([<half_product_ $width>]($value, $twiddle[1]), [<_mm $width _and_si $width>](first, mask));
            let carries = [<_mm $width _add_epi64>]([<_mm $width _srli_epi64>]::<32>(first), [<_mm $width _srli_epi64>]::<32>(second));
            let top = [<_mm $width _add_epi64>]([<half_product_ $width>](high, $twiddle[1]), carries);
            montgomery!(@reduce $width, $this, top, lowest, [<_mm $width _and_si $width>](second, mask))
        }}
    };
    ($width:tt, $this:ident, $value:ident) => {
        paste! {{
            let (top, bottom) = ([<_mm $width _srli_epi64>]::<48>($value), [<_mm $width _slli_epi64>]::<16>($value));
            montgomery!(@reduce $width, $this, top, bottom, [<_mm $width _srli_epi64>]::<32>(bottom))
        }}
    };
    (@reduce $width:tt, $this:ident, $top:ident, $lowest:ident, $middle:expr) => {
        paste! {{
            let mask = $this.splat(Solinas::CARRY);
            let low = [<_mm $width _and_si $width>]($lowest, mask);
            let halves = [<_mm $width _add_epi64>](low, $middle);
            let rest = [<_mm $width _sub_epi64>](low, [<_mm $width _srli_epi64>]::<32>(halves));
            $this.difference($top, [<_mm $width _add_epi64>]([<half_product_ $width>](halves, mask), rest))
        }}
    };
}

lanes! {
    Avx2<Shoup>, "avx2", __m256i, _mm256_set1_epi32;
    fn turn(self, value: __m256i, twiddle: Twiddle<__m256i>) -> __m256i {
        let (even, odd) = (half_product_256(value, twiddle[1]), half_product_256(odd!(256, value), odd!(256, twiddle[1])));
        let (quotient, prime) = (_mm256_blend_epi32::<0xaa>(odd!(256, even), odd), self.splat(self.0.0));
        let rest = _mm256_sub_epi32(_mm256_mullo_epi32(value, twiddle[0]), _mm256_mullo_epi32(quotient, prime));
        _mm256_min_epu32(rest, _mm256_sub_epi32(rest, prime))
    }
    fn butterfly(self, value: __m256i, term: __m256i) -> [__m256i; 2] {
        let (sum, difference, prime) = (_mm256_add_epi32(value, term), _mm256_sub_epi32(value, term), self.splat(self.0.0));
        [_mm256_min_epu32(sum, _mm256_sub_epi32(sum, prime)), _mm256_min_epu32(difference, _mm256_add_epi32(difference, prime))]
    }
    fn transpose(self, rows: &mut [__m256i; MOST_LANES]) {
        exchange!(rows, 1, |a, b| [_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)]);
        exchange!(rows, 2, |a, b| [_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)]);
        exchange!(rows, 4, |a, b| [_mm256_permute2x128_si256::<0x20>(a, b), _mm256_permute2x128_si256::<0x31>(a, b)]);
        // The first two steps leave the middle two of each four columns in each other's place.
        rows.swap(1, 2);
        rows.swap(5, 6);
    }
}

lanes! {
    Avx512<Shoup>, "avx512f", __m512i, _mm512_set1_epi32;
    fn turn(self, value: __m512i, twiddle: Twiddle<__m512i>) -> __m512i {
        let (even, odd) = (half_product_512(value, twiddle[1]), half_product_512(odd!(512, value), odd!(512, twiddle[1])));
        let (quotient, prime) = (_mm512_mask_blend_epi32(0xaaaa, odd!(512, even), odd), self.splat(self.0.0));
        let rest = _mm512_sub_epi32(_mm512_mullo_epi32(value, twiddle[0]), _mm512_mullo_epi32(quotient, prime));
        _mm512_min_epu32(rest, _mm512_sub_epi32(rest, prime))
    }
    fn butterfly(self, value: __m512i, term: __m512i) -> [__m512i; 2] {
        let (sum, difference, prime) = (_mm512_add_epi32(value, term), _mm512_sub_epi32(value, term), self.splat(self.0.0));
        [_mm512_min_epu32(sum, _mm512_sub_epi32(sum, prime)), _mm512_min_epu32(difference, _mm512_add_epi32(difference, prime))]
    }
    fn transpose(self, rows: &mut [__m512i; MOST_LANES]) {
        exchange!(rows, 1, |a, b| [_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b)]);
        exchange!(rows, 2, |a, b| [_mm512_unpacklo_epi64(a, b), _mm512_unpackhi_epi64(a, b)]);
        exchange!(rows, 4, |a, b| [_mm512_shuffle_i64x2::<0x88>(a, b), _mm512_shuffle_i64x2::<0xdd>(a, b)]);
        exchange!(rows, 8, |a, b| [_mm512_shuffle_i64x2::<0x88>(a, b), _mm512_shuffle_i64x2::<0xdd>(a, b)]);
        for first in [1, 5, 9, 13] {
            rows.swap(first, first + 1);
        }
    }
}

impl Avx2<Solinas> {
    /// Only signed words can be compared, so the top bits are flipped for that.
    #[inline(always)]
    fn difference(self, a: __m256i, b: __m256i) -> __m256i {
        // SAFETY: it is the token.
        unsafe {
            let top = self.splat(1 << 63);
            let borrows = _mm256_cmpgt_epi64(_mm256_xor_si256(b, top), _mm256_xor_si256(a, top));
            _mm256_sub_epi64(_mm256_sub_epi64(a, b), _mm256_and_si256(borrows, self.splat(Solinas::CARRY)))
        }
    }
}

lanes! {
    Avx2<Solinas>, "avx2", __m256i, _mm256_set1_epi64x;
    fn turn(self, value: __m256i, twiddle: Twiddle<__m256i>) -> __m256i {
        montgomery!(256, self, value, twiddle)
    }
    fn shift(self, value: __m256i) -> __m256i {
        montgomery!(256, self, value)
    }
    fn settle(self, value: __m256i) -> __m256i {
        self.difference(value, _mm256_set1_epi64x(Solinas::PRIME.cast_signed()))
    }
    fn butterfly(self, value: __m256i, term: __m256i) -> [__m256i; 2] {
        [self.difference(value, _mm256_sub_epi64(self.splat(Solinas::PRIME), term)), self.difference(value, term)]
    }
    fn transpose(self, rows: &mut [__m256i; MOST_LANES]) {
        exchange!(rows, 1, |a, b| [_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)]);
        exchange!(rows, 2, |a, b| [_mm256_permute2x128_si256::<0x20>(a, b), _mm256_permute2x128_si256::<0x31>(a, b)]);
    }
}

impl Avx512<Solinas> {
    #[inline(always)]
    fn difference(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: it is the token.
        unsafe {
            let difference = _mm512_sub_epi64(a, b);
            _mm512_mask_sub_epi64(difference, _mm512_cmplt_epu64_mask(a, b), difference, self.splat(Solinas::CARRY))
        }
    }
}

lanes! {
    Avx512<Solinas>, "avx512f", __m512i, _mm512_set1_epi64;
    fn turn(self, value: __m512i, twiddle: Twiddle<__m512i>) -> __m512i {
        montgomery!(512, self, value, twiddle)
    }
    fn shift(self, value: __m512i) -> __m512i {
        montgomery!(512, self, value)
    }
    fn settle(self, value: __m512i) -> __m512i {
        _mm512_min_epu64(value, _mm512_sub_epi64(value, self.splat(Solinas::PRIME)))
    }
    fn butterfly(self, value: __m512i, term: __m512i) -> [__m512i; 2] {
        [self.difference(value, _mm512_sub_epi64(self.splat(Solinas::PRIME), term)), self.difference(value, term)]
    }
    fn transpose(self, rows: &mut [__m512i; MOST_LANES]) {
        exchange!(rows, 1, |a, b| [_mm512_unpacklo_epi64(a, b), _mm512_unpackhi_epi64(a, b)]);
        exchange!(rows, 2, |a, b| [_mm512_shuffle_i64x2::<0x88>(a, b), _mm512_shuffle_i64x2::<0xdd>(a, b)]);
        exchange!(rows, 4, |a, b| [_mm512_shuffle_i64x2::<0x88>(a, b), _mm512_shuffle_i64x2::<0xdd>(a, b)]);
    }
}
