//! Activations on vectors.
#![allow(unsafe_code, clippy::needless_range_loop)]

use super::{CHAINS, Chains, SimdFor, Wide};
use crate::activation::Activation;

/// Fills `values` from `source`, or else changes them where they are.
#[inline(always)]
pub(crate) fn activate<S: SimdFor<f32>>(simd: S, activation: Activation, source: Option<&[f32]>, values: &mut [f32]) {
    // SAFETY: it is one row, in both.
    unsafe {
        activate_rows(
            simd,
            activation,
            source.map(|all| all[..values.len()].as_ptr()),
            values.as_mut_ptr(),
            [1, values.len(), 0],
        )
    }
}

/// As [`activate`], for so many rows of a length, so far apart.
///
/// # Safety
/// Those of `source` are readable, and those of `values` writable and used by nothing else.
#[inline(never)]
pub(crate) unsafe fn activate_rows<S: SimdFor<f32>>(
    simd: S,
    activation: Activation,
    source: Option<*const f32>,
    values: *mut f32,
    [rows, len, stride]: [usize; 3],
) {
    let (source, [rows, len]) = (source.unwrap_or(values), if len == stride { [1, rows * len] } else { [rows, len] });
    let whole = len - len % S::COUNT;
    macro_rules! with {
        ($activation:expr) => {
            // SAFETY: the lanes lie in the rows. The last whole vector may be in several chains, which all read it first.
            unsafe {
                let (mut start, mut column, mut left) = (0, 0, rows * (whole / S::COUNT));
                while left > 0 {
                    let (mut places, mut chains) = ([0; CHAINS], [Wide::splat(simd, 0.0); CHAINS]);
                    for chain in 0..CHAINS {
                        places[chain] = start + column;
                        chains[chain] = Wide::read(simd, source.add(start + column), S::COUNT);
                        left = left.saturating_sub(1);
                        if left > 0 {
                            (start, column) = if column + S::COUNT < whole { (start, column + S::COUNT) } else { (start + stride, 0) };
                        }
                    }
                    let results = $activation.apply(Chains(chains)).0;
                    for chain in 0..CHAINS {
                        results[chain].write(values.add(places[chain]), S::COUNT);
                    }
                }
                for row in 0..if whole < len { rows } else { 0 } {
                    let at = row * stride + whole;
                    $activation.apply(Wide::read(simd, source.add(at), len - whole)).write(values.add(at), len - whole);
                }
            }
        };
    }
    simd.vectorize(
        #[inline(always)]
        || match activation {
            Activation::Relu => with!(Activation::Relu),
            Activation::Gelu => with!(Activation::Gelu),
            Activation::GeluTanh => with!(Activation::GeluTanh),
            Activation::Clamp(bounds) => with!(Activation::Clamp(bounds)),
            Activation::Leaky(slope) => with!(Activation::Leaky(slope)),
            Activation::Swish(slope) => with!(Activation::Swish(slope)),
            Activation::HardSwish => with!(Activation::HardSwish),
        },
    )
}
