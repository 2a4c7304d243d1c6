//! Convolutions of 3 × 3 by Winograd's minimal filters (Lavin and Gray, 2016). A tile of 4 × 4 results takes 36
//! products for each channel and filter in the place of 144, and one of 2 × 2 takes 16 in the place of 36.
//!
//! The points of interpolation are 0, ±1 and ∞, or 0, ±3/4, ±3/2 and ∞, which round less than the usual ones.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use anylane_core::Result;
use anylane_core::memory::filled_vec;
use anylane_core::simd::Level;
use anylane_runtime::internal::Cores;

use super::Slide;
use crate::Tensor;
use crate::activation::Arithmetic;
use crate::cpu::scratch::{self, Scratch};
use crate::cpu::{Real, SimdFor, Wide, Work, activate_rows};
use crate::gemm::cpu::tile::{self, ROWS};
use crate::gemm::cpu::{Epilogue, Packed, Run, Strip, even_step, panel_width, steps};

/// The two positive points of the larger tile.
const NEAR: f64 = 0.75;
const FAR: f64 = 1.5;
/// The most bytes of a layer's transformed weights.
const MOST_BYTES: usize = 20 << 20;
/// The most tiles that are transformed together.
const MOST_TILES: usize = 5 * ROWS;
/// Between the matrices of two points, so that they do not share the sets of a cache.
const GAP: usize = 16;

pub(super) struct Winograd {
    /// For each point of a tile, its matrix of channels by filters.
    weights: Vec<Packed>,
    /// The side of a tile of results.
    tile: usize,
    channels: usize,
    filters: usize,
}

/// A filter of three taps at each point.
fn filter_rows(tile: usize) -> Vec<[f64; 3]> {
    let points: &[f64] = if tile == 2 { &[0.0, 1.0, -1.0] } else { &[0.0, NEAR, -NEAR, FAR, -FAR] };
    let row = |&point: &f64| {
        let scale: f64 = points.iter().filter(|&&other| other != point).map(|other| point - other).product();
        [1.0, point, point * point].map(|power| power / scale)
    };
    points.iter().map(row).chain([[0.0, 0.0, 1.0]]).collect()
}

/// For each point, the product of `x - other` over the other finite points, with the inputs for the powers of `x`.
#[inline(always)]
fn to_points<A: Arithmetic, const SIDE: usize>(d: [A; SIDE]) -> [A; SIDE] {
    let (mut points, c) = (d, |value: f64| d[0].constant(value));
    if SIDE == 4 {
        [points[0], points[1], points[2], points[3]] = [d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]];
        return points;
    }
    let (sum, product) = (NEAR * NEAR + FAR * FAR, NEAR * NEAR * FAR * FAR);
    points[0] = d[0].mul_add(c(product), d[2].mul_add(c(-sum), d[SIDE - 2]));
    points[SIDE - 1] = d[1].mul_add(c(product), d[3].mul_add(c(-sum), d[SIDE - 1]));
    for (at, own, other) in [(1, NEAR, FAR), (3, FAR, NEAR)] {
        let (even, odd) = (d[2].mul_add(c(-other * other), d[SIDE - 2]), d[1].mul_add(c(-other * other), d[3]));
        (points[at], points[at + 1]) = (odd.mul_add(c(own), even), odd.mul_add(c(-own), even));
    }
    points
}

/// The results, from the products at the points: the first `SIDE - 2` of what this gives.
#[inline(always)]
fn from_points<A: Arithmetic, const SIDE: usize>(m: [A; SIDE]) -> [A; 4] {
    let (sum, difference, c) = (m[1] + m[2], m[1] - m[2], |value: f64| m[0].constant(value));
    if SIDE == 4 {
        return [m[0] + sum, difference + m[3], sum, sum];
    }
    let (far_sum, far_difference) = (m[3] + m[SIDE - 2], m[3] - m[SIDE - 2]);
    [
        m[0] + sum + far_sum,
        difference.mul_add(c(NEAR), far_difference * c(FAR)),
        sum.mul_add(c(NEAR * NEAR), far_sum * c(FAR * FAR)),
        difference.mul_add(c(NEAR * NEAR * NEAR), far_difference.mul_add(c(FAR * FAR * FAR), m[SIDE - 1])),
    ]
}

impl Winograd {
    /// The side of the tile that is fastest for these weights and results, unless the plain sum is.
    pub fn tile_for(
        weights: &[usize],
        slides: &[Slide],
        (batch, counts): (usize, &[usize]),
        is_reused: bool,
    ) -> Option<usize> {
        let (&[filters, channels @ (16..), 3, 3], &[height, width]) = (weights, counts) else { return None };
        let pairs = channels * filters;
        // In cycles of Zen 3: products, or the weights' way from memory if that takes longer; and the transforms.
        let products = |rows: usize, matrices: usize| {
            (matrices * pairs) as f64 * (rows.next_multiple_of(3) as f64 / 15.0).max(0.8)
        };
        let cycles = |tile: usize| {
            let (tiles, points) = (batch * height.div_ceil(tile) * width.div_ceil(tile), (tile + 2).pow(2));
            let making = if is_reused { 0.0 } else { 2.0 * (points * pairs) as f64 };
            1.1 * products(tiles, points) + 0.45 * (tiles * points * (channels + filters)) as f64 + making
        };
        let fits = |&tile: &usize| {
            let points = (tile + 2).pow(2) * size_of::<f32>();
            points * pairs <= MOST_BYTES
                && points * (MOST_TILES * (channels + filters + 128) + 2 * GAP) <= scratch::BYTES
        };
        let is_plain = slides.iter().all(|slide| slide.stride == 1 && slide.dilation == 1) && filters >= 16;
        let best = [2, 4].into_iter().filter(fits).min_by(|&a, &b| cycles(a).total_cmp(&cycles(b)));
        best.filter(|&tile| is_plain && cycles(tile) < products(batch * height * width, 9))
    }

    /// From the weights as they are packed for the plain sum.
    pub fn new(level: Level, plain: &Packed, sizes @ [channels, filters]: [usize; 2], tile: usize) -> Result<Self> {
        struct Transform<'a>(&'a Packed, &'a mut Winograd, &'a mut [f32]);
        impl Work<f32> for Transform<'_> {
            type Output = ();

            fn run<S: SimdFor<f32>>(self, simd: S) {
                let (Self(plain, Winograd { weights, tile, channels, filters }, taps), width) =
                    (self, tile::width::<f32, S>());
                let (rows, len) = (filter_rows(*tile), *channels * width);
                for column in (0..*filters).step_by(width) {
                    plain.unpack(simd, 0..9 * *channels, column, taps);
                    for (point, matrix) in weights.iter_mut().enumerate() {
                        let factors: [f64; 9] = std::array::from_fn(|tap| {
                            rows[point / rows.len()][tap / 3] * rows[point % rows.len()][tap % 3]
                        });
                        let (panel, taps): (_, [&[f32]; 9]) = (
                            &mut matrix.floats_mut()[column * *channels..][..len],
                            std::array::from_fn(|tap| &taps[tap * len..][..len]),
                        );
                        simd.vectorize(
                            #[inline(always)]
                            || {
                                (0..len).for_each(|at| {
                                    panel[at] = (0..9)
                                        .fold(0.0, |sum, tap| sum + factors[tap] * f64::from(taps[tap][at]))
                                        as f32
                                })
                            },
                        );
                    }
                }
            }
        }
        let weights = (0..(tile + 2).pow(2)).map(|_| Packed::zeros(level, sizes)).collect::<Result<_>>()?;
        let mut winograd = Self { weights, tile, channels, filters };
        f32::dispatch(level, Transform(plain, &mut winograd, &mut filled_vec(9 * channels * panel_width(level), 0.0)?));
        Ok(winograd)
    }

    /// Fills `results` from an image whose channels are last, and says whether all the sums were finite.
    pub fn convolve(
        &self,
        cores: &Cores,
        image: &Tensor,
        slides: &[Slide],
        counts: &[usize],
        results: &mut [f32],
        epilogue: Epilogue<'_>,
    ) -> Result<bool> {
        let (across, threads) = ([0, 1].map(|axis| counts[axis].div_ceil(self.tile)), cores.threads());
        let tiles = image.shape()[0] * across[0] * across[1];
        assert!(
            results.len() == image.shape()[0] * counts[0] * counts[1] * self.filters
                && image.shape()[1] == self.channels
        );
        assert!(
            epilogue.bias.len() == self.filters
                && epilogue.residual.is_none_or(|residual| residual.len() == results.len())
        );
        let (zeros, is_finite) = (&filled_vec(self.channels, 0.0)?, &AtomicBool::new(true));
        let (padding, counts) = ([0, 1].map(|axis| slides[axis].padding[0]), [counts[0], counts[1]]);
        let job = &Job {
            of: self,
            image,
            all: image.host()?,
            zeros,
            padding,
            counts,
            across,
            results: results.as_mut_ptr(),
            epilogue,
            is_finite,
        };
        // With too few tiles for the threads, each takes some of the filters.
        let height = even_step(tiles, MOST_TILES, ROWS);
        let blocks = tiles.div_ceil(height);
        let width = self.filters.div_ceil(threads.count().div_ceil(blocks)).next_multiple_of(64);
        let parts = self.filters.div_ceil(width);
        threads.for_each(blocks * parts, &|task| {
            let [block, part] = [task / parts * height, task % parts * width];
            f32::dispatch(
                cores.level(),
                Block(job, block..tiles.min(block + height), part..self.filters.min(part + width)),
            )
        })?;
        Ok(is_finite.load(Ordering::Relaxed))
    }
}

struct Job<'a> {
    of: &'a Winograd,
    image: &'a Tensor,
    all: &'a [f32],
    /// A pixel of the padding.
    zeros: &'a [f32],
    padding: [usize; 2],
    /// The results and the tiles along each axis.
    counts: [usize; 2],
    across: [usize; 2],
    results: *mut f32,
    epilogue: Epilogue<'a>,
    is_finite: &'a AtomicBool,
}

// SAFETY: each block writes only its own results.
unsafe impl Sync for Job<'_> {}

/// Some tiles, and some filters that start on a panel.
struct Block<'a>(&'a Job<'a>, Range<usize>, Range<usize>);

impl Work<f32> for Block<'_> {
    type Output = Result<()>;

    fn run<S: SimdFor<f32>>(self, simd: S) -> Result<()> {
        let (Self(job, tiles, filters), mut scratch, width) = (self, Scratch::default(), tile::width::<f32, S>());
        let (channels, points) = (job.of.channels, job.of.weights.len());
        let [depth, stride] = [channels, filters.len()].map(|len| len.next_multiple_of(16) + 16);
        let [input_gap, product_gap] = [depth, stride].map(|row| tiles.len() * row + GAP);
        let inputs = scratch.start::<f32>()?;
        let products = inputs.wrapping_add(points * input_gap);
        // SAFETY: `tile_for` has left room for both in the scratch memory, and the results are this block's own.
        unsafe {
            for (row, tile) in tiles.clone().enumerate() {
                let transform = if job.of.tile == 2 { Job::enter::<S, 4> } else { Job::enter::<S, 6> };
                transform(job, simd, tile, inputs.add(row * depth), input_gap);
            }
            let (runs, strips) = ([Run { index: 0, terms: 0..channels }], tiles.len().div_ceil(ROWS));
            let (across, upcoming_stride) =
                ((8192 / channels).max(1).next_multiple_of(width), width.div_ceil(strips).min(16));
            let panel = |point: usize, column: usize| {
                job.of.weights[point % points].floats()[(filters.start + column) * channels..].as_ptr()
            };
            for point in 0..points {
                for columns in steps(filters.len(), across) {
                    let next =
                        if columns.end < filters.len() { panel(point, columns.end) } else { panel(point + 1, 0) };
                    for (number, rows) in steps(tiles.len(), ROWS).enumerate() {
                        let row = |row: usize| {
                            inputs.add(point * input_gap + (rows.start + row).min(rows.end - 1) * depth).cast_const()
                        };
                        let strip = Strip {
                            a: &[std::array::from_fn(row)],
                            runs: &runs,
                            rows: rows.len(),
                            columns: columns.len().next_multiple_of(S::COUNT),
                            b: panel(point, columns.start),
                            panel_stride: channels * width,
                            c: products.add(point * product_gap + rows.start * stride + columns.start),
                            stride,
                            bias: None,
                            addend: None,
                            bounds: None,
                            upcoming: next.wrapping_add(number * channels * upcoming_stride),
                            upcoming_strides: [channels * width, upcoming_stride],
                        };
                        strip.multiply(simd);
                    }
                }
            }
            for (row, tile) in tiles.enumerate() {
                let transform = if job.of.tile == 2 { Job::leave::<S, 4> } else { Job::leave::<S, 6> };
                transform(job, simd, tile, filters.clone(), products.add(row * stride), product_gap);
            }
        }
        Ok(())
    }
}

#[allow(clippy::needless_range_loop)]
impl Job<'_> {
    /// The image of a tile, and the row and the column of its first result.
    fn place(&self, tile: usize) -> [usize; 3] {
        let [down, along] = self.across;
        [tile / along / down, tile / along % down * self.of.tile, tile % along * self.of.tile]
    }

    /// Transforms a tile's inputs into a row of channels for each point, `gap` apart.
    #[inline(never)]
    unsafe fn enter<S: SimdFor<f32>, const SIDE: usize>(&self, simd: S, tile: usize, to: *mut f32, gap: usize) {
        let ([image, top, left], layout, channels) = (self.place(tile), &self.image.layout, self.of.channels);
        let pixel = |row: usize, column: usize| {
            let [y, x] = [(top + row).wrapping_sub(self.padding[0]), (left + column).wrapping_sub(self.padding[1])];
            if y >= layout.shape[2] || x >= layout.shape[3] {
                return self.zeros.as_ptr();
            }
            let offset =
                image as isize * layout.strides[0] + y as isize * layout.strides[2] + x as isize * layout.strides[3];
            self.all[layout.offset.wrapping_add_signed(offset)..][..channels].as_ptr()
        };
        let pixels: [[*const f32; SIDE]; SIDE] =
            std::array::from_fn(|column| std::array::from_fn(|row| pixel(row, column)));
        // SAFETY: each pixel has these channels, which fill a vector, and the caller vouches for `to`.
        simd.vectorize(
            #[inline(always)]
            || unsafe {
                let mut halfway = [[Wide::splat(simd, 0f32); SIDE]; SIDE];
                for channel in (0..channels).step_by(S::COUNT) {
                    let channel = channel.min(channels - S::COUNT);
                    for column in 0..SIDE {
                        let mut line = halfway[0];
                        for row in 0..SIDE {
                            line[row] = Wide::read(simd, pixels[column][row].add(channel), S::COUNT);
                        }
                        let points = to_points(line);
                        for row in 0..SIDE {
                            halfway[row][column] = points[row];
                        }
                    }
                    for row in 0..SIDE {
                        let points = to_points(halfway[row]);
                        for column in 0..SIDE {
                            points[column].write(to.add((row * SIDE + column) * gap + channel), S::COUNT);
                        }
                    }
                }
            },
        )
    }

    /// Turns a tile's products, a row of `filters` for each point, into its results.
    #[inline(never)]
    unsafe fn leave<S: SimdFor<f32>, const SIDE: usize>(
        &self,
        simd: S,
        tile: usize,
        filters: Range<usize>,
        from: *const f32,
        gap: usize,
    ) {
        let ([image, top, left], [height, width], stride) = (self.place(tile), self.counts, self.of.filters);
        let (rows, columns) = ((height - top).min(SIDE - 2), (width - left).min(SIDE - 2));
        let (first, Epilogue { bias, residual, activation }) =
            (((image * height + top) * width + left) * stride + filters.start, self.epilogue);
        let [low, high] = activation.and_then(|any| any.bounds()).unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        // SAFETY: the rows of products are whole vectors; of the results, only this tile's and these filters' are touched.
        simd.vectorize(
            #[inline(always)]
            || unsafe {
                let zero = Wide::splat(simd, 0f32);
                let (mut halfway, mut poison) = ([[zero; SIDE]; 4], zero);
                for lanes in steps(filters.len(), S::COUNT) {
                    for column in 0..SIDE {
                        let mut line = halfway[0];
                        for row in 0..SIDE {
                            line[row] = Wide::read(simd, from.add((row * SIDE + column) * gap + lanes.start), S::COUNT);
                        }
                        let sums = from_points(line);
                        for row in 0..SIDE - 2 {
                            halfway[row][column] = sums[row];
                        }
                    }
                    let bias = Wide::read(simd, bias.as_ptr().add(filters.start + lanes.start), lanes.len());
                    for row in 0..rows {
                        let sums = from_points(halfway[row]);
                        poison = ((sums[0] + sums[1]) + (sums[2] + sums[3])).mul_add(zero, poison);
                        for column in 0..SIDE - 2 {
                            if column < columns {
                                let (at, mut sum) =
                                    (first + (row * width + column) * stride + lanes.start, sums[column] + bias);
                                if let Some(residual) = residual {
                                    sum = sum + Wide::read(simd, residual.as_ptr().add(at), lanes.len());
                                }
                                sum.at_least(Wide::splat(simd, low))
                                    .at_most(Wide::splat(simd, high))
                                    .write(self.results.add(at), lanes.len());
                            }
                        }
                    }
                }
                if poison.sum().is_nan() {
                    self.is_finite.store(false, Ordering::Relaxed);
                }
                if let Some(curve) = activation.filter(|any| any.bounds().is_none()) {
                    (0..rows).for_each(|row| {
                        activate_rows(
                            simd,
                            curve,
                            None,
                            self.results.add(first + row * width * stride),
                            [columns, filters.len(), stride],
                        )
                    });
                }
            },
        )
    }
}
