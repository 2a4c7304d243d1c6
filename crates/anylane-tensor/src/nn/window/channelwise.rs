//! The CPU body of depthwise convolutions and pools, where each channel is a lane. Taps on the padding are left out.

use anylane_core::Result;
use anylane_runtime::internal::Cores;

use super::folds::{Greatest, Mean, Pixels, Weighing};
use crate::cpu::windows::Windows;
use crate::cpu::{Real, SimdFor, Work, activate, task_size};
use crate::gemm::cpu::Epilogue;

/// The results that are finished at once, while they are in the nearest cache.
const FINISHED: usize = 2048;

/// Whole lines of results are finished at once, up to this length.
const MOST_PIXELS: usize = 256;

/// What is made of a window's elements in one channel.
#[derive(Clone, Copy)]
pub(super) enum Combine<'a> {
    /// Their sum, by a row of weights for each tap.
    Weigh(&'a [f32], Epilogue<'a>),
    /// The greatest, or NaN.
    Greatest,
    /// The mean, with so much of the padding along each axis.
    Mean(&'a [[usize; 2]]),
}

/// Fills `results` with the channels of each window.
pub(super) fn run(
    cores: &Cores,
    (image, windows): (&[f32], &Windows),
    combine: Combine<'_>,
    results: &mut [f32],
) -> Result<()> {
    let share = task_size(cores.threads(), windows.count(), windows.terms() / 4);
    cores.threads().for_chunks(results, share * windows.depth, &|first, results| {
        f32::dispatch(cores.level(), Part { image, windows, combine, first, results });
        Ok(())
    })
}

struct Part<'a> {
    image: &'a [f32],
    windows: &'a Windows,
    combine: Combine<'a>,
    /// The number of the first result.
    first: usize,
    results: &'a mut [f32],
}

impl Work<f32> for Part<'_> {
    type Output = ();

    fn run<S: SimdFor<f32>>(self, simd: S) {
        let (Self { image, windows, combine, first, results }, mut taps) = (self, Vec::new());
        let (channels, fresh, mut has_all) = (windows.depth, windows.fresh_taps(), false);
        let len = FINISHED.next_multiple_of(channels * windows.line().min(MOST_PIXELS));
        for (first, results) in (first..).step_by(len).zip(results.chunks_mut(len)) {
            windows.for_each_stretch(first / channels..(first + results.len()) / channels, &mut |stretch| {
                if !(std::mem::replace(&mut has_all, stretch.is_whole) && stretch.is_whole) {
                    windows.list_taps(stretch, &mut taps);
                }
                let results =
                    &mut results[stretch.windows.start * channels - first..][..stretch.windows.len() * channels];
                let mut pixels =
                    Pixels::new(image, [stretch.start, stretch.step], stretch.windows.len(), &taps, channels);
                pixels.fresh = &fresh;
                match combine {
                    Combine::Weigh(weights, epilogue) => {
                        pixels.fold(simd, Weighing::new(&pixels, weights, epilogue), results)
                    }
                    Combine::Greatest => pixels.fold(simd, Greatest, results),
                    Combine::Mean(counted) => {
                        pixels.fold(simd, Mean::of(windows.count_taps(stretch, counted)), results)
                    }
                }
            });
            if let Combine::Weigh(_, Epilogue { residual, activation, .. }) = combine {
                residual.into_iter().for_each(|all| {
                    results.iter_mut().zip(&all[first..]).for_each(|(result, addend)| *result += addend)
                });
                activation
                    .filter(|any| residual.is_some() || any.bounds().is_none())
                    .into_iter()
                    .for_each(|curve| activate(simd, curve, None, results));
            }
        }
    }
}
