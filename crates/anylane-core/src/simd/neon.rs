//! The NEON tokens.

use std::arch::aarch64::*;

use super::{dots, lanes, simd};

simd!(Neon, 32, []);

lanes! {
    Neon, f32, float32x4_t;
    fn splat(value: f32) -> float32x4_t { vdupq_n_f32(value) }
    fn add(a: float32x4_t, b: float32x4_t) -> float32x4_t { vaddq_f32(a, b) }
    fn sub(a: float32x4_t, b: float32x4_t) -> float32x4_t { vsubq_f32(a, b) }
    fn div(a: float32x4_t, b: float32x4_t) -> float32x4_t { vdivq_f32(a, b) }
    fn at_least(a: float32x4_t, low: float32x4_t) -> float32x4_t { vmaxq_f32(a, low) }
    fn at_most(a: float32x4_t, high: float32x4_t) -> float32x4_t { vminq_f32(a, high) }
    fn abs(a: float32x4_t) -> float32x4_t { vabsq_f32(a) }
    fn low_bits_as_exponent(a: float32x4_t) -> float32x4_t { vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(a))) }
    fn load_bf16(from: &[u16]) -> float32x4_t { vreinterpretq_f32_u32(vshll_n_u16::<16>(vld1_u16(from[..4].as_ptr()))) }
    fn load_bits(from: &[u32], shift: u32, mask: u32) -> float32x4_t {
        let words = vshlq_u32(vld1q_u32(from[..4].as_ptr()), vdupq_n_s32(-(shift as i32)));
        vcvtq_f32_u32(vandq_u32(words, vdupq_n_u32(mask)))
    }
    fn greatest(vector: float32x4_t) -> f32 { vmaxvq_f32(vector) }
    fn mul(a: float32x4_t, b: float32x4_t) -> float32x4_t { vmulq_f32(a, b) }
    fn mul_add(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t { vfmaq_f32(c, a, b) }
    fn sum(vector: float32x4_t) -> f32 { vaddvq_f32(vector) }
    fn interleave(a: float32x4_t, b: float32x4_t) -> [float32x4_t; 2] { [vzip1q_f32(a, b), vzip2q_f32(a, b)] }
}

lanes! {
    Neon, f64, float64x2_t;
    fn splat(value: f64) -> float64x2_t { vdupq_n_f64(value) }
    fn add(a: float64x2_t, b: float64x2_t) -> float64x2_t { vaddq_f64(a, b) }
    fn sub(a: float64x2_t, b: float64x2_t) -> float64x2_t { vsubq_f64(a, b) }
    fn div(a: float64x2_t, b: float64x2_t) -> float64x2_t { vdivq_f64(a, b) }
    fn at_least(a: float64x2_t, low: float64x2_t) -> float64x2_t { vmaxq_f64(a, low) }
    fn at_most(a: float64x2_t, high: float64x2_t) -> float64x2_t { vminq_f64(a, high) }
    fn abs(a: float64x2_t) -> float64x2_t { vabsq_f64(a) }
    fn low_bits_as_exponent(a: float64x2_t) -> float64x2_t { vreinterpretq_f64_u64(vshlq_n_u64::<52>(vreinterpretq_u64_f64(a))) }
    fn greatest(vector: float64x2_t) -> f64 { vmaxvq_f64(vector) }
    fn mul(a: float64x2_t, b: float64x2_t) -> float64x2_t { vmulq_f64(a, b) }
    fn mul_add(a: float64x2_t, b: float64x2_t, c: float64x2_t) -> float64x2_t { vfmaq_f64(c, a, b) }
    fn sum(vector: float64x2_t) -> f64 { vaddvq_f64(vector) }
    fn interleave(a: float64x2_t, b: float64x2_t) -> [float64x2_t; 2] { [vzip1q_f64(a, b), vzip2q_f64(a, b)] }
}

dots! {
    Sdot: Neon, ["dotprod"], SignedBytes, int32x4_t, vdupq_n_s32,
    |sums, a, b| sdot(sums, a, b);
}

/// The oldest Rust that is supported has no stable intrinsic for this instruction.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    // SAFETY: it touches only these registers.
    unsafe {
        std::arch::asm!(
            "sdot {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}
