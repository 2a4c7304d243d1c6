//! Words in the registers of AVX2 and AVX-512. Only `dispatch` names these tokens, for a multiplier that the CPU has.

use std::arch::x86_64::*;

use pastey::paste;

use super::{Factor, Packed, Ring, WideningMul, Words, integer_products};

/// Methods whose bodies are intrinsics.
macro_rules! methods {
    ($(fn $name:ident $arguments:tt -> $output:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name $arguments -> $output {
            // SAFETY: the token proves that the instructions exist.
            unsafe { $body }
        }
    )*};
}

/// Declares a token, with all but its multiplier.
macro_rules! token {
    ($token:ident, $width:tt, $bits:tt, $features:literal, { $($multiplier:tt)* }) => {paste! {
        #[derive(Clone, Copy)]
        pub(super) struct $token;

        impl Words for $token {
            type Value = [<__m $width i>];

            methods! {
                fn add(self, a: Self::Value, b: Self::Value) -> Self::Value { [<_mm $width _add_epi $bits>](a, b) }
                fn sub(self, a: Self::Value, b: Self::Value) -> Self::Value { [<_mm $width _sub_epi $bits>](a, b) }
                fn reduce_once(self, x: Self::Value, bound: Self::Value) -> Self::Value {
                    let less = self.sub(x, bound);
                    token!(@least $width $bits x less)
                }
            }

            $($multiplier)*
        }

        impl Packed for $token {
            type Word = [<u $bits>];

            #[inline(always)]
            fn vectorize(self, work: impl FnOnce()) {
                #[target_feature(enable = $features)]
                fn with_features(work: impl FnOnce()) {
                    work();
                }
                // SAFETY: the token proves that the CPU has these features.
                unsafe { with_features(work) }
            }

            #[inline(always)]
            unsafe fn repeat(self, from: *const Self::Word, count: usize) -> Self::Value {
                // SAFETY: the token proves that the instructions exist, and the caller vouches for the bytes.
                unsafe { [<repeat_ $width>](from.cast(), count * size_of::<Self::Word>()) }
            }

            methods! {
                fn interleave(self, a: Self::Value, b: Self::Value) -> [Self::Value; 2] { token!(@interleave $width $bits a b) }
                fn deinterleave(self, a: Self::Value, b: Self::Value) -> [Self::Value; 2] { token!(@deinterleave $width $bits a b) }
            }
        }
    }};
    // AVX2 has no minimum of 64 bits. The bound is at most `2q < 2^63`, so the difference's sign tells which is less.
    (@least 256 64 $x:ident $less:ident) => {
        _mm256_castpd_si256(_mm256_blendv_pd(_mm256_castsi256_pd($less), _mm256_castsi256_pd($x), _mm256_castsi256_pd($less)))
    };
    (@least $width:tt $bits:tt $x:ident $less:ident) => { paste!([<_mm $width _min_epu $bits>]($x, $less)) };
    (@interleave 256 $bits:tt $a:ident $b:ident) => {
        paste!(swap_halves([<_mm256_unpacklo_epi $bits>]($a, $b), [<_mm256_unpackhi_epi $bits>]($a, $b)))
    };
    (@deinterleave 256 64 $a:ident $b:ident) => {{
        let [low, high] = swap_halves($a, $b);
        [_mm256_unpacklo_epi64(low, high), _mm256_unpackhi_epi64(low, high)]
    }};
    (@deinterleave 256 32 $a:ident $b:ident) => {{
        let [low, high] = swap_halves($a, $b);
        let (low, high) = (_mm256_castsi256_ps(low), _mm256_castsi256_ps(high));
        [_mm256_castps_si256(_mm256_shuffle_ps::<0x88>(low, high)), _mm256_castps_si256(_mm256_shuffle_ps::<0xdd>(low, high))]
    }};
    (@interleave 512 $bits:tt $a:ident $b:ident) => { token!(@pick $bits $a $b |place| place / 2 + place % 2 * (512 / $bits)) };
    (@deinterleave 512 $bits:tt $a:ident $b:ident) => { token!(@pick $bits $a $b |place| place % (512 / $bits) * 2 + place / (512 / $bits)) };
    // Each place of two registers gets the lane that `source` names.
    (@pick $bits:tt $a:ident $b:ident |$place:ident| $source:expr) => {paste! {{
        let [first, second] = const {
            let (mut sources, mut $place) = ([0 as [<u $bits>]; 1024 / $bits], 0);
            while $place < sources.len() {
                sources[$place] = $source as _;
                $place += 1;
            }
            std::mem::transmute::<[[<u $bits>]; 1024 / $bits], [__m512i; 2]>(sources)
        };
        [[<_mm512_permutex2var_epi $bits>]($a, first, $b), [<_mm512_permutex2var_epi $bits>]($a, second, $b)]
    }}};
}

/// The low halves of both, and their high ones.
#[inline]
#[target_feature(enable = "avx2")]
fn swap_halves(a: __m256i, b: __m256i) -> [__m256i; 2] {
    [_mm256_permute2x128_si256::<0x20>(a, b), _mm256_permute2x128_si256::<0x31>(a, b)]
}

#[inline(always)]
unsafe fn repeat_256(from: *const u8, bytes: usize) -> __m256i {
    // SAFETY: the caller vouches for AVX2 and for the bytes.
    unsafe {
        match bytes {
            4 => _mm256_set1_epi32(from.cast::<i32>().read_unaligned()),
            8 => _mm256_set1_epi64x(from.cast::<i64>().read_unaligned()),
            16 => _mm256_broadcastsi128_si256(from.cast::<__m128i>().read_unaligned()),
            _ => from.cast::<__m256i>().read_unaligned(),
        }
    }
}

#[inline(always)]
unsafe fn repeat_512(from: *const u8, bytes: usize) -> __m512i {
    // SAFETY: the caller vouches for AVX-512 and for the bytes.
    unsafe {
        match bytes {
            4 => _mm512_set1_epi32(from.cast::<i32>().read_unaligned()),
            8 => _mm512_set1_epi64(from.cast::<i64>().read_unaligned()),
            16 => _mm512_broadcast_i32x4(from.cast::<__m128i>().read_unaligned()),
            32 => _mm512_broadcast_i64x4(from.cast::<__m256i>().read_unaligned()),
            _ => from.cast::<__m512i>().read_unaligned(),
        }
    }
}

token!(Narrow256, 256, 32, "avx2,fma", {
    integer_products!();
});
token!(Narrow512, 512, 32, "avx512f,avx512dq,avx512bw,avx512vl", {
    integer_products!();
});

impl WideningMul for Narrow256 {
    methods! {
        fn low(self, a: __m256i, b: __m256i) -> __m256i { _mm256_mullo_epi32(a, b) }
        fn high(self, a: __m256i, b: __m256i) -> __m256i {
            let odd = _mm256_mul_epu32(_mm256_shuffle_epi32::<0xf5>(a), _mm256_shuffle_epi32::<0xf5>(b));
            _mm256_blend_epi32::<0x55>(odd, _mm256_shuffle_epi32::<0xf5>(_mm256_mul_epu32(a, b)))
        }
    }
}

impl WideningMul for Narrow512 {
    methods! {
        fn low(self, a: __m512i, b: __m512i) -> __m512i { _mm512_mullo_epi32(a, b) }
        fn high(self, a: __m512i, b: __m512i) -> __m512i {
            upper_halves(_mm512_mul_epu32(a, b), _mm512_mul_epu32(Wide512.upper(a), Wide512.upper(b)))
        }
    }
}

/// The upper half of each 64 bits of `even` and of `odd`, in turn. From intrinsics, the compiler makes a slower shuffle.
#[inline]
#[target_feature(enable = "avx512f")]
fn upper_halves(even: __m512i, mut odd: __m512i) -> __m512i {
    // SAFETY: it touches only these registers.
    unsafe {
        std::arch::asm!(
            "vpshufd {}{{{}}}, {}, 0xf5",
            inout(zmm_reg) odd, in(kreg) 0x5555u16, in(zmm_reg) even, options(pure, nomem, nostack, preserves_flags),
        );
    }
    odd
}

/// Declares a token that multiplies 64 bits from products of 32, given the low half of such a product.
macro_rules! wide {
    ($token:ident, $width:tt, $features:literal, |$this:ident, $a:ident, $b:ident| $low:expr) => {paste! {
        token!($token, $width, 64, $features, {
            // Shoup's product with a truncated quotient. The three low parts that it drops carry at most 2 into the
            // high half, so the remainder is below `2q + 2q`, and takes one conditional subtraction.
            #[inline(always)]
            fn mul_factor(ring: Ring<Self>, y: Self::Value, [value, quotient]: Factor<Self::Value>) -> Self::Value {
                let this = ring.words;
                let (first, second) = (this.mul(this.upper(y), quotient), this.mul(y, this.upper(quotient)));
                let crossed = this.add(this.carry(first), this.carry(second));
                let times = this.add(this.mul(this.upper(y), this.upper(quotient)), crossed);
                ring.reduce_to_2q(this.sub(this.low(y, value), this.low(times, ring.modulus)))
            }

            #[inline(always)]
            fn product(ring: Ring<Self>, a: Self::Value, b: Self::Value) -> Self::Value {
                ring.montgomery(a, b)
            }
        });

        impl $token {
            methods! {
                fn mul(self, a: [<__m $width i>], b: [<__m $width i>]) -> [<__m $width i>] { [<_mm $width _mul_epu32>](a, b) }
                // The upper half of each 64 bits, where `mul` reads it. A shuffle leaves the shifters free.
                fn upper(self, x: [<__m $width i>]) -> [<__m $width i>] { [<_mm $width _shuffle_epi32>]::<0xf5>(x) }
                fn carry(self, x: [<__m $width i>]) -> [<__m $width i>] { [<_mm $width _srli_epi64>]::<32>(x) }
            }
        }

        impl WideningMul for $token {
            methods! {
                fn low(self, $a: Self::Value, $b: Self::Value) -> Self::Value {
                    let $this = self;
                    $low
                }
                fn high(self, a: Self::Value, b: Self::Value) -> Self::Value {
                    let first = self.add(self.mul(self.upper(a), b), self.carry(self.mul(a, b)));
                    let lower = [<_mm $width _and_si $width>](first, self.splat(u32::MAX.into()));
                    let second = self.add(self.mul(a, self.upper(b)), lower);
                    self.add(self.mul(self.upper(a), self.upper(b)), self.add(self.carry(first), self.carry(second)))
                }
            }
        }
    }};
}

wide!(Wide256, 256, "avx2,fma", |this, a, b| {
    let crossed = this.add(this.mul(this.upper(a), b), this.mul(a, this.upper(b)));
    this.add(this.mul(a, b), _mm256_slli_epi64::<32>(crossed))
});
wide!(Wide512, 512, "avx512f,avx512dq,avx512bw,avx512vl", |_this, a, b| _mm512_mullo_epi64(a, b));

// IFMA reads only 52 bits, and no other step of a transform looks at the rest, so nothing clears them until its end.
token!(Ifma, 512, 64, "avx512f,avx512dq,avx512bw,avx512vl,avx512ifma", {
    methods! {
        fn normalize(ring: Ring<Self>, x: __m512i, is_inverse: bool, one: Factor<__m512i>) -> __m512i {
            // Shoup's product by 1 is Barrett's reduction, which takes any 52 bits below `2q`.
            let x = if is_inverse { x } else { Self::less_multiple(ring, x, ring.words.high(x, one[1])) };
            _mm512_and_si512(x, _mm512_set1_epi64((1 << 52) - 1))
        }
    }

    #[inline(always)]
    fn mul_twiddle(ring: Ring<Self>, y: __m512i, factor: Factor<__m512i>) -> __m512i {
        Self::less_multiple(ring, ring.words.low(y, factor[0]), ring.words.high(y, factor[1]))
    }

    /// The forward transform's values take up all 52 bits. `2q < 2^51`, so one below 2^51 has room for `2q` more, and
    /// any other can spare it.
    #[inline(always)]
    fn guard(ring: Ring<Self>, x: __m512i) -> __m512i {
        ring.words.sub(x, Self::twice_if_top(ring, x))
    }

    /// Bit 51 is the sign, since `2q < 2^51`.
    #[inline(always)]
    fn add_if_negative(ring: Ring<Self>, x: __m512i) -> __m512i {
        ring.words.add(x, Self::twice_if_top(ring, x))
    }

    #[inline(always)]
    fn mul_factor(ring: Ring<Self>, y: __m512i, factor: Factor<__m512i>) -> __m512i {
        Self::normalize(ring, Self::mul_twiddle(ring, y, factor), true, factor)
    }

    #[inline(always)]
    fn product(ring: Ring<Self>, a: __m512i, b: __m512i) -> __m512i {
        ring.montgomery(a, b)
    }
});

impl Ifma {
    methods! {
        // `2q` where bit 51 is set, and otherwise 0. On Zen 4 a test or a minimum would wait for the multipliers' ports.
        fn twice_if_top(ring: Ring<Self>, x: __m512i) -> __m512i {
            let choices = _mm512_castsi512_pd(_mm512_maskz_mov_epi64(0xaa, ring.twice()));
            _mm512_castpd_si512(_mm512_permutevar_pd(choices, _mm512_srli_epi64::<50>(x)))
        }
        fn less_multiple(ring: Ring<Self>, x: __m512i, times: __m512i) -> __m512i {
            _mm512_madd52lo_epu64(x, times, ring.words.sub(_mm512_setzero_si512(), ring.modulus))
        }
    }
}

impl WideningMul for Ifma {
    methods! {
        fn low(self, a: __m512i, b: __m512i) -> __m512i { _mm512_madd52lo_epu64(_mm512_setzero_si512(), a, b) }
        fn high(self, a: __m512i, b: __m512i) -> __m512i { _mm512_madd52hi_epu64(_mm512_setzero_si512(), a, b) }
    }
}

/// From here to twice as much, the floats are the integers, and their low bits count from 0.
const INTEGERS: f64 = (1u64 << 52) as f64;

/// Barrett's reduction in floats. A fused multiply-add gives what a product rounded away, so the remainder is exact.
/// The quotient is off by a half for its rounding to an integer, and by about a quarter for the roundings of its
/// factors: `2^52 * 2^-54` by a constant, and otherwise `2 * 2^50 * 2^-53`. So the remainder plus `q` is positive and
/// below `2q`.
macro_rules! floats {
    ($token:ident, $width:tt, $features:literal) => {paste! {
        token!($token, $width, 64, $features, {
            methods! {
                fn mul_factor(ring: Ring<Self>, y: Self::Value, factor: Factor<Self::Value>) -> Self::Value {
                    let (value, quotient) = ([<_mm $width _castsi $width _pd>](factor[0]), [<_mm $width _castsi $width _pd>](factor[1]));
                    Self::remainder(ring, ring.words.float(y), value, [ring.words.float(y), quotient])
                }
                fn product(ring: Ring<Self>, a: Self::Value, b: Self::Value) -> Self::Value {
                    let (a, b) = (ring.words.float(a), ring.words.float(b));
                    Self::remainder(ring, a, b, [[<_mm $width _mul_pd>](a, b), [<_mm $width _castsi $width _pd>](ring.inverse)])
                }
            }
        });

        impl $token {
            methods! {
                fn float(self, x: [<__m $width i>]) -> [<__m $width d>] {
                    let start = [<_mm $width _set1_pd>](INTEGERS);
                    [<_mm $width _sub_pd>]([<_mm $width _or_pd>]([<_mm $width _castsi $width _pd>](x), start), start)
                }
                // `a * b`, less `q` times the rounded product of `estimate`, plus `q`.
                fn remainder(ring: Ring<Self>, a: [<__m $width d>], b: [<__m $width d>], estimate: [[<__m $width d>]; 2]) -> [<__m $width i>] {
                    let (start, modulus, rounded) = ([<_mm $width _set1_pd>](INTEGERS), ring.words.float(ring.modulus), [<_mm $width _mul_pd>](a, b));
                    let times = [<_mm $width _sub_pd>]([<_mm $width _fmadd_pd>](estimate[0], estimate[1], start), start);
                    let lost = [<_mm $width _add_pd>]([<_mm $width _fmsub_pd>](a, b, rounded), modulus);
                    let rest = [<_mm $width _add_pd>]([<_mm $width _fnmadd_pd>](times, modulus, rounded), lost);
                    [<_mm $width _castpd_si $width>]([<_mm $width _xor_pd>]([<_mm $width _add_pd>](rest, start), start))
                }
            }
        }
    }};
}

floats!(Floats256, 256, "avx2,fma");
floats!(Floats512, 512, "avx512f,avx512dq,avx512bw,avx512vl");
