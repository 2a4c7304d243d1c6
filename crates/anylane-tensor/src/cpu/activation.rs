//! Activations on vectors.

use super::{SimdFor, Wide, each_vector};
use crate::activation::Activation;

/// Fills `values` from `source`, or else changes them where they are.
#[inline(never)]
pub(crate) fn activate<S: SimdFor<f32>>(simd: S, activation: Activation, source: Option<&[f32]>, values: &mut [f32]) {
    macro_rules! with {
        ($activation:expr) => {
            each_vector(
                simd,
                values.len(),
                #[inline(always)]
                |lanes| {
                    $activation
                        .apply(Wide::load(simd, &source.unwrap_or(values)[lanes.clone()], 0.0))
                        .store(&mut values[lanes])
                },
            )
        };
    }
    simd.vectorize(
        #[inline(always)]
        || match activation {
            Activation::Relu => with!(Activation::Relu),
            Activation::Gelu => with!(Activation::Gelu),
            Activation::GeluTanh => with!(Activation::GeluTanh),
        },
    )
}
