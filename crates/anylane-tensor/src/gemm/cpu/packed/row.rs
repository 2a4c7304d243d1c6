//! The product with one row, whose speed is that of reading the weights. Several panels are read at once, since memory
//! serves several streams faster than one.

use anylane_core::Result;
use anylane_core::memory::ALIGNMENT;
use anylane_core::simd::prefetch;

use super::super::tile;
use super::{DEPTH, Epilogue, Kept, Packed};
use crate::activation::Arithmetic;
use crate::cpu::{SimdFor, Wide, activate};

pub(super) const STREAMS: usize = 4;
/// How far ahead the weights are asked for, in bytes.
const AHEAD: usize = 512;

/// Of so many panels, those that are read at once. Each stream has a run of them, and the last may repeat its end.
#[inline(always)]
pub(super) fn streams(panels: usize) -> impl Iterator<Item = [usize; STREAMS]> {
    let share = panels.div_ceil(STREAMS);
    (0..share).map(move |step| std::array::from_fn(|stream| (stream * share + step).min(panels - 1)))
}

impl Packed {
    /// Fills `results` with the columns from `first` on, which starts a panel.
    pub(super) fn multiply_row<S: SimdFor<f32>>(
        &self,
        simd: S,
        row: (&[f32], usize),
        results: &mut [f32],
        epilogue: Epilogue<'_>,
    ) -> Result<()> {
        let halves = || bytemuck::cast_slice(self.bytes());
        match self.kept {
            Kept::Floats => dots(
                simd,
                self.floats(),
                row,
                results,
                #[inline(always)]
                |floats| Wide::load(simd, floats, 0.0),
            ),
            Kept::F16 => dots(
                simd,
                halves(),
                row,
                results,
                #[inline(always)]
                |halves| Wide::from_halves(simd, halves, false),
            ),
            Kept::Bf16 => dots(
                simd,
                halves(),
                row,
                results,
                #[inline(always)]
                |halves| Wide::from_halves(simd, halves, true),
            ),
            Kept::Codes(format) => format.multiply_row(simd, self, row, results)?,
        }
        for addends in [epilogue.bias].into_iter().chain(epilogue.residual) {
            results.iter_mut().zip(&addends[row.1..]).for_each(|(result, addend)| *result += addend);
        }
        epilogue.activation.into_iter().for_each(|activation| activate(simd, activation, None, results));
        Ok(())
    }
}

#[inline(never)]
#[allow(clippy::needless_range_loop)]
fn dots<S: SimdFor<f32>, W>(
    simd: S,
    weights: &[W],
    (row, first): (&[f32], usize),
    results: &mut [f32],
    load: impl Fn(&[W]) -> Wide<f32, S>,
) {
    simd.vectorize(
        #[inline(always)]
        || {
            let (width, vectors, zero) = (tile::width::<f32, S>(), S::REGISTERS / 8, Wide::splat(simd, 0f32));

            let (panels, len) = (results.len().div_ceil(width), row.len() * width);
            let weights = &weights[first * row.len()..][..panels * len];
            for own in streams(panels) {
                let mut totals = [[zero; 4]; STREAMS];
                for (block, terms) in row.chunks(DEPTH).enumerate() {
                    let (starts, mut sums) = (
                        own.map(|panel| weights[panel * len + block * DEPTH * width..].as_ptr()),
                        [[zero; 4]; STREAMS],
                    );
                    for (at, &term) in terms.iter().enumerate() {
                        for stream in 0..STREAMS {
                            // SAFETY: the panel has a row for each term.
                            let weights = unsafe { std::slice::from_raw_parts(starts[stream].add(at * width), width) };
                            for line in (0..size_of_val(weights)).step_by(ALIGNMENT) {
                                prefetch(weights.as_ptr().wrapping_byte_add(line + AHEAD));
                            }
                            for vector in 0..vectors {
                                sums[stream][vector] = load(&weights[vector * S::COUNT..])
                                    .mul_add(Wide::splat(simd, term), sums[stream][vector]);
                            }
                        }
                    }
                    for stream in 0..STREAMS {
                        for vector in 0..vectors {
                            totals[stream][vector] = totals[stream][vector] + sums[stream][vector];
                        }
                    }
                }
                for (panel, totals) in own.into_iter().zip(totals) {
                    results[panel * width..]
                        .chunks_mut(S::COUNT)
                        .zip(&totals[..vectors])
                        .for_each(|(results, total)| total.store(results));
                }
            }
        },
    )
}
