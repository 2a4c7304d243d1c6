//! The Julia set in hand-written intrinsics, for the widest instruction set of the build.
//!
//! It rounds as the scalar loop does: the one fused product is by 2, and so is exact.

use std::array::from_fn;

#[cfg(target_feature = "avx512f")]
mod lanes {
    use std::arch::x86_64::*;
    pub use std::arch::x86_64::{
        _mm512_add_ps as add, _mm512_div_ps as div, _mm512_fmadd_ps as mul_add, _mm512_loadu_ps as load,
    };
    pub use std::arch::x86_64::{_mm512_mul_ps as mul, _mm512_set1_ps as splat, _mm512_sub_ps as sub};

    pub const COUNT: usize = 16;

    #[derive(Clone, Copy)]
    pub struct Counter(pub __m512i, __mmask16);

    impl Counter {
        pub fn new() -> Self {
            Self(unsafe { _mm512_setzero_si512() }, !0)
        }

        /// Counts a step for the lanes that are still below 4, and says whether there are any.
        pub fn step(&mut self, norm: __m512) -> bool {
            unsafe {
                self.1 = _mm512_mask_cmp_ps_mask::<_CMP_LT_OQ>(self.1, norm, splat(4.0));
                self.0 = _mm512_mask_add_epi32(self.0, self.1, self.0, _mm512_set1_epi32(1));
            }
            self.1 != 0
        }
    }
}

#[cfg(not(target_feature = "avx512f"))]
mod lanes {
    use std::arch::x86_64::*;
    pub use std::arch::x86_64::{
        _mm256_add_ps as add, _mm256_div_ps as div, _mm256_fmadd_ps as mul_add, _mm256_loadu_ps as load,
    };
    pub use std::arch::x86_64::{_mm256_mul_ps as mul, _mm256_set1_ps as splat, _mm256_sub_ps as sub};

    pub const COUNT: usize = 8;

    #[derive(Clone, Copy)]
    pub struct Counter(pub __m256i, __m256);

    impl Counter {
        pub fn new() -> Self {
            unsafe { Self(_mm256_setzero_si256(), splat(f32::from_bits(!0))) }
        }

        pub fn step(&mut self, norm: __m256) -> bool {
            unsafe {
                self.1 = _mm256_and_ps(self.1, _mm256_cmp_ps::<_CMP_LT_OQ>(norm, splat(4.0)));
                self.0 = _mm256_sub_epi32(self.0, _mm256_castps_si256(self.1));
                _mm256_movemask_ps(self.1) != 0
            }
        }
    }
}

use lanes::*;

/// `VECTORS` at a time, of which `side` is a multiple.
unsafe fn julia<const VECTORS: usize>(side: usize, c: &[f32; 2], steps: *mut u32) {
    unsafe {
        let axis = |n| sub(mul(div(n, splat(side as f32)), splat(3.0)), splat(1.5));
        let lanes = load(from_fn::<f32, COUNT, _>(|lane| lane as f32).as_ptr());
        for row in 0..side {
            for column in (0..side).step_by(COUNT * VECTORS) {
                let mut x: [_; VECTORS] = from_fn(|vector| axis(add(lanes, splat((column + vector * COUNT) as f32))));
                let mut y = [axis(splat(row as f32)); VECTORS];
                let mut counters = [Counter::new(); VECTORS];
                for _ in 0..256 {
                    let mut any = false;
                    for vector in 0..VECTORS {
                        let (xx, yy) = (mul(x[vector], x[vector]), mul(y[vector], y[vector]));
                        any |= counters[vector].step(add(xx, yy));
                        y[vector] = mul_add(mul(x[vector], y[vector]), splat(2.0), splat(c[1]));
                        x[vector] = add(sub(xx, yy), splat(c[0]));
                    }
                    if !any {
                        break;
                    }
                }
                std::ptr::write_unaligned(steps.add(row * side + column).cast(), counters.map(|counter| counter.0));
            }
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn julia_one_vector(side: usize, c: &[f32; 2], steps: *mut u32) {
    unsafe { julia::<1>(side, c, steps) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn julia_two_vectors(side: usize, c: &[f32; 2], steps: *mut u32) {
    unsafe { julia::<2>(side, c, steps) }
}
