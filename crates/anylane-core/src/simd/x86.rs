//! The AVX2 and AVX-512 tokens.

use std::arch::x86_64::*;

use super::{dots, lanes, simd};

simd!(Avx2, 16, ["avx2,fma,f16c,bmi2"]);
simd!(Avx512, 32, ["avx2,fma,f16c,bmi2", "avx512f,avx512dq,avx512bw,avx512vl"]);

dots! {
    Avx2Halves: Avx2, ["avx2,fma,f16c,bmi2"], Halves, __m256i, _mm256_set1_epi32,
    |sums, a, b| _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
    Avx2Bytes: Avx2, ["avx2,fma,f16c,bmi2"], MixedBytes, __m256i, _mm256_set1_epi32,
    |sums, a, b| _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_maddubs_epi16(a, b), _mm256_set1_epi16(1)));
    Avx512Halves: Avx512, ["avx2,fma,f16c,bmi2", "avx512f,avx512dq,avx512bw,avx512vl"], Halves, __m512i, _mm512_set1_epi32,
    |sums, a, b| _mm512_add_epi32(sums, _mm512_madd_epi16(a, b));
    Vnni: Avx512, ["avx2,fma,f16c,bmi2", "avx512f,avx512dq,avx512bw,avx512vl,avx512vnni"], MixedBytes, __m512i,
    _mm512_set1_epi32, |sums, a, b| _mm512_dpbusd_epi32(sums, a, b);
}

// AVX2 keeps the portable `store_first`: its masked store is microcoded on AMD chips.
lanes! {
    Avx2, f32, __m256;
    fn splat(value: f32) -> __m256 { _mm256_set1_ps(value) }
    fn add(a: __m256, b: __m256) -> __m256 { _mm256_add_ps(a, b) }
    fn sub(a: __m256, b: __m256) -> __m256 { _mm256_sub_ps(a, b) }
    fn div(a: __m256, b: __m256) -> __m256 { _mm256_div_ps(a, b) }
    fn at_least(a: __m256, low: __m256) -> __m256 { _mm256_max_ps(low, a) }
    fn at_most(a: __m256, high: __m256) -> __m256 { _mm256_min_ps(high, a) }
    fn abs(a: __m256) -> __m256 { _mm256_andnot_ps(_mm256_set1_ps(-0.0), a) }
    fn low_bits_as_exponent(a: __m256) -> __m256 { _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a))) }
    fn load_f16(from: &[u16]) -> __m256 { _mm256_cvtph_ps(_mm_loadu_si128(from[..8].as_ptr().cast())) }
    fn load_bf16(from: &[u16]) -> __m256 {
        _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(from[..8].as_ptr().cast()))))
    }
    fn load_bits(from: &[u32], shift: u32, mask: u32) -> __m256 {
        let words = _mm256_srl_epi32(_mm256_loadu_si256(from[..8].as_ptr().cast()), _mm_cvtsi32_si128(shift as i32));
        _mm256_cvtepi32_ps(_mm256_and_si256(words, _mm256_set1_epi32(mask as i32)))
    }
    fn dot_halves(sums: __m256, from: &[u32], shift: u32, mask: u32, pair: [i16; 2]) -> __m256 {
        let words = _mm256_srl_epi32(_mm256_loadu_si256(from[..8].as_ptr().cast()), _mm_cvtsi32_si128(shift as i32));
        let products = _mm256_madd_epi16(_mm256_and_si256(words, _mm256_set1_epi32(mask as i32)), _mm256_set1_epi32(paired(pair)));
        _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(sums), products))
    }
    fn finish_halves(sums: __m256) -> __m256 { _mm256_cvtepi32_ps(_mm256_castps_si256(sums)) }
    fn greatest(vector: __m256) -> f32 {
        let four = _mm_max_ps(_mm256_castps256_ps128(vector), _mm256_extractf128_ps::<1>(vector));
        let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
    }
    fn mul(a: __m256, b: __m256) -> __m256 { _mm256_mul_ps(a, b) }
    fn mul_add(a: __m256, b: __m256, c: __m256) -> __m256 { _mm256_fmadd_ps(a, b, c) }
    fn sum(vector: __m256) -> f32 {
        let four = _mm_add_ps(_mm256_castps256_ps128(vector), _mm256_extractf128_ps::<1>(vector));
        let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
    }
    fn interleave(a: __m256, b: __m256) -> [__m256; 2] {
        let (low, high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
        [_mm256_permute2f128_ps::<0x20>(low, high), _mm256_permute2f128_ps::<0x31>(low, high)]
    };
    unsafe fn load_first(from: *const f32, count: usize) -> __m256 {
        let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
        _mm256_maskload_ps(from, _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), lanes))
    }
}

lanes! {
    Avx2, f64, __m256d;
    fn splat(value: f64) -> __m256d { _mm256_set1_pd(value) }
    fn add(a: __m256d, b: __m256d) -> __m256d { _mm256_add_pd(a, b) }
    fn sub(a: __m256d, b: __m256d) -> __m256d { _mm256_sub_pd(a, b) }
    fn div(a: __m256d, b: __m256d) -> __m256d { _mm256_div_pd(a, b) }
    fn at_least(a: __m256d, low: __m256d) -> __m256d { _mm256_max_pd(low, a) }
    fn at_most(a: __m256d, high: __m256d) -> __m256d { _mm256_min_pd(high, a) }
    fn abs(a: __m256d) -> __m256d { _mm256_andnot_pd(_mm256_set1_pd(-0.0), a) }
    fn low_bits_as_exponent(a: __m256d) -> __m256d { _mm256_castsi256_pd(_mm256_slli_epi64::<52>(_mm256_castpd_si256(a))) }
    fn greatest(vector: __m256d) -> f64 {
        let two = _mm_max_pd(_mm256_castpd256_pd128(vector), _mm256_extractf128_pd::<1>(vector));
        _mm_cvtsd_f64(_mm_max_sd(two, _mm_unpackhi_pd(two, two)))
    }
    fn mul(a: __m256d, b: __m256d) -> __m256d { _mm256_mul_pd(a, b) }
    fn mul_add(a: __m256d, b: __m256d, c: __m256d) -> __m256d { _mm256_fmadd_pd(a, b, c) }
    fn sum(vector: __m256d) -> f64 {
        let two = _mm_add_pd(_mm256_castpd256_pd128(vector), _mm256_extractf128_pd::<1>(vector));
        _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
    }
    fn interleave(a: __m256d, b: __m256d) -> [__m256d; 2] {
        let (low, high) = (_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b));
        [_mm256_permute2f128_pd::<0x20>(low, high), _mm256_permute2f128_pd::<0x31>(low, high)]
    }
    fn deinterleave(a: __m256d, b: __m256d) -> [__m256d; 2] {
        let (low, high) = (_mm256_permute2f128_pd::<0x20>(a, b), _mm256_permute2f128_pd::<0x31>(a, b));
        [_mm256_unpacklo_pd(low, high), _mm256_unpackhi_pd(low, high)]
    };
    unsafe fn load_repeating(from: *const f64, count: usize) -> __m256d {
        match count {
            1 => _mm256_set1_pd(*from),
            2 => _mm256_broadcast_pd(&_mm_loadu_pd(from)),
            _ => _mm256_loadu_pd(from),
        }
    }
    unsafe fn load_first(from: *const f64, count: usize) -> __m256d {
        let lanes = _mm256_setr_epi64x(0, 1, 2, 3);
        _mm256_maskload_pd(from, _mm256_cmpgt_epi64(_mm256_set1_epi64x(count as i64), lanes))
    }
}

lanes! {
    Avx512, f32, __m512;
    fn splat(value: f32) -> __m512 { _mm512_set1_ps(value) }
    fn add(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
    fn sub(a: __m512, b: __m512) -> __m512 { _mm512_sub_ps(a, b) }
    fn div(a: __m512, b: __m512) -> __m512 { _mm512_div_ps(a, b) }
    fn at_least(a: __m512, low: __m512) -> __m512 { _mm512_max_ps(low, a) }
    fn at_most(a: __m512, high: __m512) -> __m512 { _mm512_min_ps(high, a) }
    fn abs(a: __m512) -> __m512 { _mm512_andnot_ps(_mm512_set1_ps(-0.0), a) }
    fn low_bits_as_exponent(a: __m512) -> __m512 { _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a))) }
    fn load_f16(from: &[u16]) -> __m512 { _mm512_cvtph_ps(_mm256_loadu_si256(from[..16].as_ptr().cast())) }
    fn load_bf16(from: &[u16]) -> __m512 {
        let halves = _mm256_loadu_si256(from[..16].as_ptr().cast());
        _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(halves)))
    }
    fn load_bits(from: &[u32], shift: u32, mask: u32) -> __m512 {
        let words = _mm512_srl_epi32(_mm512_loadu_si512(from[..16].as_ptr().cast()), _mm_cvtsi32_si128(shift as i32));
        _mm512_cvtepi32_ps(_mm512_and_si512(words, _mm512_set1_epi32(mask as i32)))
    }
    fn dot_halves(sums: __m512, from: &[u32], shift: u32, mask: u32, pair: [i16; 2]) -> __m512 {
        let words = _mm512_srl_epi32(_mm512_loadu_si512(from[..16].as_ptr().cast()), _mm_cvtsi32_si128(shift as i32));
        let products = _mm512_madd_epi16(_mm512_and_si512(words, _mm512_set1_epi32(mask as i32)), _mm512_set1_epi32(paired(pair)));
        _mm512_castsi512_ps(_mm512_add_epi32(_mm512_castps_si512(sums), products))
    }
    fn finish_halves(sums: __m512) -> __m512 { _mm512_cvtepi32_ps(_mm512_castps_si512(sums)) }
    fn greatest(vector: __m512) -> f32 { _mm512_reduce_max_ps(vector) }
    fn mul(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
    fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
    fn sum(vector: __m512) -> f32 { _mm512_reduce_add_ps(vector) }
    fn interleave(a: __m512, b: __m512) -> [__m512; 2] {
        let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
        [_mm512_permutex2var_ps(a, low, b), _mm512_permutex2var_ps(a, high, b)]
    };
    unsafe fn load_first(from: *const f32, count: usize) -> __m512 {
        _mm512_maskz_loadu_ps(((1u32 << count) - 1) as __mmask16, from)
    }
    unsafe fn store_first(to: *mut f32, count: usize, vector: __m512) {
        _mm512_mask_storeu_ps(to, ((1u32 << count) - 1) as __mmask16, vector)
    }
}

lanes! {
    Avx512, f64, __m512d;
    fn splat(value: f64) -> __m512d { _mm512_set1_pd(value) }
    fn add(a: __m512d, b: __m512d) -> __m512d { _mm512_add_pd(a, b) }
    fn sub(a: __m512d, b: __m512d) -> __m512d { _mm512_sub_pd(a, b) }
    fn div(a: __m512d, b: __m512d) -> __m512d { _mm512_div_pd(a, b) }
    fn at_least(a: __m512d, low: __m512d) -> __m512d { _mm512_max_pd(low, a) }
    fn at_most(a: __m512d, high: __m512d) -> __m512d { _mm512_min_pd(high, a) }
    fn abs(a: __m512d) -> __m512d { _mm512_andnot_pd(_mm512_set1_pd(-0.0), a) }
    fn low_bits_as_exponent(a: __m512d) -> __m512d { _mm512_castsi512_pd(_mm512_slli_epi64::<52>(_mm512_castpd_si512(a))) }
    fn greatest(vector: __m512d) -> f64 { _mm512_reduce_max_pd(vector) }
    fn mul(a: __m512d, b: __m512d) -> __m512d { _mm512_mul_pd(a, b) }
    fn mul_add(a: __m512d, b: __m512d, c: __m512d) -> __m512d { _mm512_fmadd_pd(a, b, c) }
    fn sum(vector: __m512d) -> f64 { _mm512_reduce_add_pd(vector) }
    fn interleave(a: __m512d, b: __m512d) -> [__m512d; 2] {
        let low = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
        let high = _mm512_add_epi64(low, _mm512_set1_epi64(4));
        [_mm512_permutex2var_pd(a, low, b), _mm512_permutex2var_pd(a, high, b)]
    }
    fn deinterleave(a: __m512d, b: __m512d) -> [__m512d; 2] {
        let even = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14);
        let odd = _mm512_add_epi64(even, _mm512_set1_epi64(1));
        [_mm512_permutex2var_pd(a, even, b), _mm512_permutex2var_pd(a, odd, b)]
    };
    unsafe fn load_repeating(from: *const f64, count: usize) -> __m512d {
        match count {
            1 => _mm512_set1_pd(*from),
            2 => _mm512_broadcast_f64x2(_mm_loadu_pd(from)),
            4 => _mm512_broadcast_f64x4(_mm256_loadu_pd(from)),
            _ => _mm512_loadu_pd(from),
        }
    }
    unsafe fn load_first(from: *const f64, count: usize) -> __m512d {
        _mm512_maskz_loadu_pd(((1u32 << count) - 1) as __mmask8, from)
    }
    unsafe fn store_first(to: *mut f64, count: usize, vector: __m512d) {
        _mm512_mask_storeu_pd(to, ((1u32 << count) - 1) as __mmask8, vector)
    }
}

#[inline(always)]
fn paired([low, high]: [i16; 2]) -> i32 {
    i32::from(high) << 16 | i32::from(low.cast_unsigned())
}
