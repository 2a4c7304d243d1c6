//! The NEON token.

use std::arch::aarch64::*;

use super::{Simd, lanes};

#[derive(Clone, Copy)]
pub(super) struct Neon;

impl Simd for Neon {
    const REGISTERS: usize = 32;

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }
}

lanes! {
    Neon, f32, float32x4_t;
    fn splat(value: f32) -> float32x4_t { vdupq_n_f32(value) }
    fn add(a: float32x4_t, b: float32x4_t) -> float32x4_t { vaddq_f32(a, b) }
    fn mul(a: float32x4_t, b: float32x4_t) -> float32x4_t { vmulq_f32(a, b) }
    fn mul_add(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t { vfmaq_f32(c, a, b) }
    fn sum(vector: float32x4_t) -> f32 { vaddvq_f32(vector) }
    fn interleave(a: float32x4_t, b: float32x4_t) -> [float32x4_t; 2] { [vzip1q_f32(a, b), vzip2q_f32(a, b)] }
}

lanes! {
    Neon, f64, float64x2_t;
    fn splat(value: f64) -> float64x2_t { vdupq_n_f64(value) }
    fn add(a: float64x2_t, b: float64x2_t) -> float64x2_t { vaddq_f64(a, b) }
    fn mul(a: float64x2_t, b: float64x2_t) -> float64x2_t { vmulq_f64(a, b) }
    fn mul_add(a: float64x2_t, b: float64x2_t, c: float64x2_t) -> float64x2_t { vfmaq_f64(c, a, b) }
    fn sum(vector: float64x2_t) -> f64 { vaddvq_f64(vector) }
    fn interleave(a: float64x2_t, b: float64x2_t) -> [float64x2_t; 2] { [vzip1q_f64(a, b), vzip2q_f64(a, b)] }
}
