//! The microkernel of depthwise convolutions and pools: a fold over the taps, for a block of vectors of results.
#![allow(unsafe_code)]

use anylane_core::simd::prefetch;

use crate::activation::Arithmetic;
use crate::cpu::{SimdFor, Wide};
use crate::gemm::cpu::Epilogue;
use crate::reduce::divisor;

/// Some neighbouring channels: the first, and their number.
type Lanes = (usize, usize);

/// A fold over the taps, with two running vectors.
pub(super) trait Fold: Copy {
    /// Whether the second only repeats the first, so that twice as many fit the registers.
    const IS_LIGHT: bool = true;

    /// # Safety
    /// The channels are the image's, and so is the tap.
    unsafe fn start<S: SimdFor<f32>>(self, simd: S, lanes: Lanes) -> [Wide<f32, S>; 2];
    /// What all pixels share of a tap.
    #[inline(always)]
    unsafe fn weight<S: SimdFor<f32>>(self, simd: S, _tap: usize, _: Lanes) -> Wide<f32, S> {
        Wide::splat(simd, 0.0)
    }
    #[inline(always)]
    fn step<S: SimdFor<f32>>(
        self,
        running: [Wide<f32, S>; 2],
        x: Wide<f32, S>,
        weight: Wide<f32, S>,
    ) -> [Wide<f32, S>; 2] {
        [x.mul_add(weight, running[0]); 2]
    }
    #[inline(always)]
    fn end<S: SimdFor<f32>>(self, running: [Wide<f32, S>; 2]) -> Wide<f32, S> {
        running[0]
    }
}

#[derive(Clone, Copy)]
pub(super) struct Weighing<'a> {
    weights: &'a [f32],
    bias: &'a [f32],
    bounds: [f32; 2],
}

impl<'a> Weighing<'a> {
    pub fn new(pixels: &Pixels<'_>, weights: &'a [f32], Epilogue { bias, residual, activation }: Epilogue<'a>) -> Self {
        assert!(pixels.taps.last().is_none_or(|tap| (tap.0 + 1) * pixels.channels <= weights.len()));
        let bounds = activation.filter(|_| residual.is_none()).and_then(|any| any.bounds());
        Self { weights, bias: &bias[..pixels.channels], bounds: bounds.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]) }
    }
}

impl Fold for Weighing<'_> {
    #[inline(always)]
    unsafe fn start<S: SimdFor<f32>>(self, simd: S, (first, count): Lanes) -> [Wide<f32, S>; 2] {
        // SAFETY: there is a bias for each channel.
        [unsafe { Wide::read(simd, self.bias.as_ptr().add(first), count) }; 2]
    }

    #[inline(always)]
    unsafe fn weight<S: SimdFor<f32>>(self, simd: S, tap: usize, (first, count): Lanes) -> Wide<f32, S> {
        // SAFETY: `new` checked the last tap.
        unsafe { Wide::read(simd, self.weights.as_ptr().add(tap * self.bias.len() + first), count) }
    }

    #[inline(always)]
    fn end<S: SimdFor<f32>>(self, [sum, _]: [Wide<f32, S>; 2]) -> Wide<f32, S> {
        sum.at_least(sum.constant(self.bounds[0].into())).at_most(sum.constant(self.bounds[1].into()))
    }
}

/// As [`Weighing`], where all the lanes are of one channel.
#[derive(Clone, Copy)]
pub(super) struct WeighingAlike<'a> {
    pub weights: &'a [f32],
    pub bias: f32,
}

impl Fold for WeighingAlike<'_> {
    #[inline(always)]
    unsafe fn start<S: SimdFor<f32>>(self, simd: S, _: Lanes) -> [Wide<f32, S>; 2] {
        [Wide::splat(simd, self.bias); 2]
    }

    #[inline(always)]
    unsafe fn weight<S: SimdFor<f32>>(self, simd: S, tap: usize, _: Lanes) -> Wide<f32, S> {
        Wide::splat(simd, self.weights[tap])
    }
}

/// For elements among which is no NaN.
#[derive(Clone, Copy)]
pub(super) struct GreatestNumber;

impl Fold for GreatestNumber {
    #[inline(always)]
    unsafe fn start<S: SimdFor<f32>>(self, simd: S, _: Lanes) -> [Wide<f32, S>; 2] {
        [Wide::splat(simd, f32::NEG_INFINITY); 2]
    }

    #[inline(always)]
    fn step<S: SimdFor<f32>>(
        self,
        [greatest, _]: [Wide<f32, S>; 2],
        x: Wide<f32, S>,
        _: Wide<f32, S>,
    ) -> [Wide<f32, S>; 2] {
        [x.at_least(greatest); 2]
    }
}

/// Beside the greatest runs the sum of the magnitudes, which is NaN just if an element is.
#[derive(Clone, Copy)]
pub(super) struct Greatest;

impl Fold for Greatest {
    const IS_LIGHT: bool = false;

    #[inline(always)]
    unsafe fn start<S: SimdFor<f32>>(self, simd: S, _: Lanes) -> [Wide<f32, S>; 2] {
        [Wide::splat(simd, f32::NEG_INFINITY), Wide::splat(simd, 0.0)]
    }

    #[inline(always)]
    fn step<S: SimdFor<f32>>(
        self,
        [greatest, sum]: [Wide<f32, S>; 2],
        x: Wide<f32, S>,
        _: Wide<f32, S>,
    ) -> [Wide<f32, S>; 2] {
        [x.at_least(greatest), sum + x.abs()]
    }

    #[inline(always)]
    fn end<S: SimdFor<f32>>(self, [greatest, sum]: [Wide<f32, S>; 2]) -> Wide<f32, S> {
        greatest - sum.at_most(sum.constant(0.0))
    }
}

/// The terms are scaled by a power of two, so that their sum cannot overflow.
#[derive(Clone, Copy)]
pub(super) struct Mean {
    scale: f32,
    scaled_count: f32,
}

impl Mean {
    pub fn of(count: usize) -> Self {
        Self { scale: divisor(count).recip() as f32, scaled_count: (count as f64 / divisor(count)) as f32 }
    }
}

impl Fold for Mean {
    #[inline(always)]
    unsafe fn start<S: SimdFor<f32>>(self, simd: S, _: Lanes) -> [Wide<f32, S>; 2] {
        [Wide::splat(simd, 0.0); 2]
    }

    #[inline(always)]
    fn step<S: SimdFor<f32>>(self, [sum, _]: [Wide<f32, S>; 2], x: Wide<f32, S>, _: Wide<f32, S>) -> [Wide<f32, S>; 2] {
        [x.mul_add(x.constant(self.scale.into()), sum); 2]
    }

    #[inline(always)]
    fn end<S: SimdFor<f32>>(self, [sum, _]: [Wide<f32, S>; 2]) -> Wide<f32, S> {
        sum / sum.constant(self.scaled_count.into())
    }
}

/// Windows at even steps, all of whose taps lie in the image's memory.
pub(super) struct Pixels<'a> {
    start: *const f32,
    step: isize,
    count: usize,
    taps: &'a [(usize, isize)],
    channels: usize,
    /// Where a window's elements lie that are not in a cache yet.
    pub fresh: &'a [isize],
}

impl<'a> Pixels<'a> {
    pub fn new(
        image: &'a [f32],
        [first, step]: [isize; 2],
        count: usize,
        taps: &'a [(usize, isize)],
        channels: usize,
    ) -> Self {
        for start in [first, first.wrapping_add(step.wrapping_mul(count as isize - 1))] {
            assert!(taps.iter().all(|tap| start.wrapping_add(tap.1) as usize <= image.len() - channels));
        }
        Self { start: image.as_ptr().wrapping_offset(first), step, count, taps, channels, fresh: &[] }
    }

    #[inline(never)]
    pub fn fold<S: SimdFor<f32>, F: Fold>(&self, simd: S, fold: F, results: &mut [f32]) {
        let (results, channels) = (results[..self.count * self.channels].as_mut_ptr(), self.channels);
        // SAFETY: each block lies within the pixels and the channels.
        simd.vectorize(
            #[inline(always)]
            || unsafe {
                if channels < S::COUNT {
                    return (0..self.count)
                        .for_each(|pixel| self.block::<S, F, 1, 1>(simd, fold, pixel, (0, channels), results));
                }
                // A block that would cross an end moves back inside, and computes some results again.
                macro_rules! in_blocks {
                    ($pixels:literal, $vectors:literal) => {
                        for pixel in (0..self.count).step_by($pixels) {
                            for channel in (0..channels).step_by($vectors * S::COUNT) {
                                let lanes = (channel.min(channels - $vectors * S::COUNT), S::COUNT);
                                self.block::<S, F, $pixels, $vectors>(
                                    simd,
                                    fold,
                                    pixel.min(self.count - $pixels),
                                    lanes,
                                    results,
                                );
                            }
                        }
                    };
                }
                match (self.count, channels / S::COUNT) {
                    (_, 16..) if F::IS_LIGHT && self.count < 4 => in_blocks!(1, 8),
                    (4.., 2 | 4..) if F::IS_LIGHT => in_blocks!(4, 2),
                    (4.., _) => in_blocks!(4, 1),
                    (_, 4..) => in_blocks!(1, 4),
                    _ => in_blocks!(1, 1),
                }
            },
        )
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn block<S: SimdFor<f32>, F: Fold, const PIXELS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        fold: F,
        pixel: usize,
        (channel, count): Lanes,
        results: *mut f32,
    ) {
        // SAFETY: the caller vouches for the block, and `new` has checked its taps.
        unsafe {
            let mut running = [[[Wide::splat(simd, 0.0); 2]; PIXELS]; VECTORS];
            for vector in 0..VECTORS {
                running[vector] = [fold.start(simd, (channel + vector * S::COUNT, count)); PIXELS];
            }
            let first = self.start.wrapping_offset(self.step.wrapping_mul(pixel as isize)).wrapping_add(channel);
            if PIXELS > 1 {
                for own in PIXELS..2 * PIXELS {
                    let ahead = first.wrapping_offset(self.step.wrapping_mul(own as isize));
                    self.fresh.iter().for_each(|&offset| prefetch(ahead.wrapping_offset(offset)));
                    prefetch(results.wrapping_add((pixel + own) * self.channels + channel));
                }
            }
            for &(tap, offset) in self.taps {
                for vector in 0..VECTORS {
                    let weight = fold.weight(simd, tap, (channel + vector * S::COUNT, count));
                    for own in 0..PIXELS {
                        let from = first.wrapping_offset(offset).wrapping_offset(self.step.wrapping_mul(own as isize));
                        running[vector][own] = fold.step(
                            running[vector][own],
                            Wide::read(simd, from.add(vector * S::COUNT), count),
                            weight,
                        );
                    }
                }
            }
            for own in 0..PIXELS {
                for vector in 0..VECTORS {
                    fold.end(running[vector][own])
                        .write(results.add((pixel + own) * self.channels + channel + vector * S::COUNT), count);
                }
            }
        }
    }
}
