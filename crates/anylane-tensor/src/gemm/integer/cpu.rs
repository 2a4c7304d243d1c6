//! The CPU body of the int8 GEMM.
//!
//! Both operands are packed into the words that the chip's dot product takes, shifted by 128 where it wants the other
//! signedness. The zero points are applied afterwards, from the sums of A's rows and B's columns.
#![allow(unsafe_code)]

use std::hint::black_box;
use std::ops::Range;

use anylane_core::Result;
use anylane_core::detect::level_2_cache_bytes;
use anylane_core::memory::{AlignedBytes, filled_vec};
use anylane_core::simd::{Dot, DotTask, Level, Simd, Terms, prefetch};
use anylane_runtime::internal::Threads;
use anylane_runtime::split::pieces;

use super::super::cpu::tile::ROWS;
use super::super::cpu::{Epilogue, Grid, even_step, fitting, steps};
use super::super::problem::Problem;
use crate::cpu::activate;
use crate::{DType, Tensor};

/// The columns whose sums are finished at once: whole tiles of every instruction set.
const COLUMNS: usize = 64;

/// A row-major matrix of `i8` or `u8`, with one zero point, or one for each line that is summed along.
#[derive(Clone, Copy)]
pub(crate) struct Int8Matrix<'a> {
    values: &'a [u8],
    zeros: &'a [u8],
    is_signed: bool,
}

impl<'a> Int8Matrix<'a> {
    /// Both are dense, and in host memory.
    pub fn new(values: &'a Tensor, zeros: &'a Tensor) -> Result<Self> {
        let is_signed = values.dtype() == DType::I8;
        Ok(Self { values: values.host_elements()?, zeros: zeros.host_elements()?, is_signed })
    }

    /// What turns a byte into the same number, or one that is 128 away, of the signedness `signed`.
    fn flip(&self, signed: bool) -> u8 {
        if self.is_signed == signed { 0 } else { 0x80 }
    }

    fn zero(&self, line: usize, signed: bool) -> i32 {
        extend(self.zeros[line % self.zeros.len()] ^ self.flip(signed), signed)
    }
}

#[inline(always)]
fn extend(byte: u8, signed: bool) -> i32 {
    if signed { byte.cast_signed().into() } else { byte.into() }
}

const fn terms_in_word<D: Dot>() -> usize {
    if matches!(D::TERMS, Terms::Halves) { 2 } else { 4 }
}

/// As for floats, the sums take three quarters of the registers; with int8 terms on AVX2, a little less.
const fn vectors<D: Dot>() -> usize {
    <D::Floats as Simd>::REGISTERS / 8
}

/// Where the results go: as they are, or as floats times a scale for each column.
pub(crate) enum Results<'a> {
    Sums(&'a mut [i32]),
    Scaled(&'a mut [f32], &'a [f32], Epilogue<'a>),
}

/// B as `i8`, in panels one tile wide that run its whole depth.
pub(crate) struct Packed {
    panels: AlignedBytes,
    level: Level,
    /// Whether every term lies from -64 to 64, so that a pair of products cannot saturate 16 bits.
    is_narrow: bool,
    k: usize,
    n: usize,
    /// For each column.
    sums: Vec<i32>,
    zeros: Vec<i32>,
}

impl Packed {
    pub fn new(level: Level, b: Int8Matrix<'_>, [k, n]: [usize; 2]) -> Result<Self> {
        struct Pack<'a>(Packed, Int8Matrix<'a>);
        impl DotTask for Pack<'_> {
            type Output = Result<Packed>;

            fn run<D: Dot>(self, _: D) -> Result<Packed> {
                let (Self(mut packed, b), terms, width) = (self, terms_in_word::<D>(), vectors::<D>() * D::COUNT);
                let (depth, bits, flip) = (packed.k.div_ceil(terms), 32 / terms, b.flip(true));
                let len = depth * packed.n.next_multiple_of(width);
                packed.panels = AlignedBytes::zeroed(len * size_of::<u32>())?;
                // SAFETY: that many zero words were just allocated.
                let words = unsafe { std::slice::from_raw_parts_mut(packed.panels.as_ptr().cast::<u32>(), len) };
                for (term, row) in b.values.chunks_exact(packed.n).enumerate() {
                    for (panel, (bytes, sums)) in row.chunks(width).zip(packed.sums.chunks_mut(width)).enumerate() {
                        let words = &mut words[(panel * depth + term / terms) * width..];
                        for ((word, sum), &byte) in words.iter_mut().zip(sums).zip(bytes) {
                            let value = extend(byte ^ flip, true);
                            *word |= (value.cast_unsigned() & ((1 << bits) - 1)) << (term % terms * bits);
                            *sum = sum.wrapping_add(value);
                        }
                    }
                }
                Ok(packed)
            }
        }
        let is_narrow = b.values.iter().fold(true, |all, &byte| all & (extend(byte ^ b.flip(true), true).abs() <= 64));
        let (sums, zeros) = (vec![0; n], (0..n).map(|column| b.zero(column, true)).collect());
        let empty = Self { panels: AlignedBytes::zeroed(0)?, level, is_narrow, k, n, sums, zeros };
        level.dispatch_dot(is_narrow, Pack(empty, b))
    }

    pub fn multiply(&self, threads: Threads<'_>, a: Int8Matrix<'_>, results: Results<'_>) -> Result<()> {
        let (c, len, scaled) = match results {
            Results::Sums(sums) => (sums.as_mut_ptr(), sums.len(), None),
            Results::Scaled(floats, scales, epilogue) => {
                (floats.as_mut_ptr().cast(), floats.len(), Some((scales, epilogue)))
            }
        };
        let m = len / self.n;
        let whole = &Region { b: self, a, c, scaled, rows: 0..m, columns: 0..self.n };
        // An int8 GEMM takes about half as long as one of `f32`.
        Grid::for_each::<f32>(&Problem::dense([m, self.n, self.k.div_ceil(2)]), threads, &move |[_, rows, columns]| {
            self.level.dispatch_dot(self.is_narrow, Region { rows, columns, ..*whole })
        })
    }
}

/// A box of C that no other thread touches. Its columns start on a multiple of [`COLUMNS`].
struct Region<'a> {
    b: &'a Packed,
    a: Int8Matrix<'a>,
    c: *mut i32,
    scaled: Option<(&'a [f32], Epilogue<'a>)>,
    rows: Range<usize>,
    columns: Range<usize>,
}

// SAFETY: only `finish` follows the pointer, and only into its own box.
unsafe impl Sync for Region<'_> {}

impl DotTask for Region<'_> {
    type Output = Result<()>;

    fn run<D: Dot>(self, dot: D) -> Result<()> {
        let (b, depth, width) = (self.b, self.b.k.div_ceil(terms_in_word::<D>()), vectors::<D>() * D::COUNT);
        let height = even_step(self.rows.len(), fitting::<u32>(level_2_cache_bytes() / 2, depth, ROWS), ROWS);
        let (mut words, mut lines) = (filled_vec(height * depth, 0u32)?, vec![[0; 2]; height]);
        for rows in pieces(self.rows.clone(), height) {
            dot.vectorize(
                #[inline(always)]
                || {
                    for ((row, words), line) in rows.clone().zip(words.chunks_exact_mut(depth)).zip(&mut lines) {
                        *line = self.pack_row::<D>(row, words);
                    }
                },
            );
            for columns in pieces(self.columns.clone(), COLUMNS) {
                let panel = |column: usize| b.panels.as_ptr().cast::<u32>().wrapping_add(column * depth).cast_const();
                let (mut upcoming, stride) = (panel(columns.end), width.div_ceil(rows.len().div_ceil(ROWS)).min(16));
                for strip in steps(rows.len(), ROWS) {
                    let mut sums = [[0; COLUMNS]; ROWS];
                    for start in (0..columns.len()).step_by(width) {
                        let (a, b) = (&words[strip.start * depth..][..ROWS * depth], panel(columns.start + start));
                        // SAFETY: the panel is one of B's.
                        unsafe {
                            match strip.len() {
                                1 | 2 => tile::<D, 2>(dot, a, b, (upcoming, stride), &mut sums, start),
                                _ => tile::<D, ROWS>(dot, a, b, (upcoming, stride), &mut sums, start),
                            }
                        }
                        upcoming = upcoming.wrapping_add(depth * stride);
                    }
                    dot.vectorize(
                        #[inline(always)]
                        || {
                            for (row, sums) in strip.zip(&sums) {
                                self.finish(dot, rows.start + row, columns.clone(), sums, lines[row]);
                            }
                        },
                    );
                }
            }
        }
        Ok(())
    }
}

impl Region<'_> {
    /// Gives the row's zero point, and the sum of its terms less that.
    #[inline(always)]
    fn pack_row<D: Dot>(&self, row: usize, words: &mut [u32]) -> [i32; 2] {
        let signed = D::TERMS == Terms::SignedBytes;
        let (bytes, flip, zero) =
            (&self.a.values[row * self.b.k..][..self.b.k], self.a.flip(signed), self.a.zero(row, signed));
        if D::TERMS == Terms::Halves {
            let halves = bytemuck::cast_slice_mut::<_, u16>(words);
            halves.iter_mut().zip(bytes).for_each(|(to, byte)| *to = (byte ^ flip).into());
        } else {
            bytemuck::cast_slice_mut::<_, u8>(words).iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte ^ flip);
        }
        let sum = bytes.iter().fold(0i32, |sum, &byte| sum.wrapping_add(extend(byte ^ flip, signed)));
        [zero, sum.wrapping_sub(zero.wrapping_mul(self.b.k as i32))]
    }

    #[inline(always)]
    fn finish<D: Dot>(
        &self,
        dot: D,
        row: usize,
        columns: Range<usize>,
        sums: &[i32; COLUMNS],
        [zero, row_sum]: [i32; 2],
    ) {
        // SAFETY: these elements lie in this box.
        let results =
            unsafe { std::slice::from_raw_parts_mut(self.c.add(row * self.b.n + columns.start), columns.len()) };
        let of_columns = self.b.sums[columns.clone()].iter().zip(&self.b.zeros[columns.clone()]);
        let centred = sums.iter().zip(of_columns).map(|(sum, (&column_sum, &column_zero))| {
            sum.wrapping_sub(zero.wrapping_mul(column_sum)).wrapping_sub(column_zero.wrapping_mul(row_sum))
        });
        let Some((scales, epilogue)) = self.scaled else {
            return results.iter_mut().zip(centred).for_each(|(result, sum)| *result = sum);
        };
        let floats: &mut [f32] = bytemuck::cast_slice_mut(results);
        let affine = scales[columns.clone()].iter().zip(&epilogue.bias[columns]);
        for ((float, sum), (scale, bias)) in floats.iter_mut().zip(centred).zip(affine) {
            *float = sum as f32 * scale + bias;
        }
        if let Some(activation) = epilogue.activation {
            activate(dot.floats(), activation, None, floats);
        }
    }
}

/// Sums the first `HEIGHT` of the packed rows `a` with one panel, into the columns of `sums` from `start` on.
///
/// # Safety
/// `b` is a panel that is as deep as those rows.
#[inline(never)]
#[allow(clippy::needless_range_loop)]
unsafe fn tile<D: Dot, const HEIGHT: usize>(
    dot: D,
    a: &[u32],
    b: *const u32,
    (upcoming, stride): (*const u32, usize),
    sums: &mut [[i32; COLUMNS]; ROWS],
    start: usize,
) {
    // SAFETY: each read lies in a row of `a` or in the panel, and each write in a row of `sums`.
    dot.vectorize(
        #[inline(always)]
        move || unsafe {
            let (depth, vectors) = (a.len() / ROWS, vectors::<D>());
            let rows: [_; HEIGHT] = black_box(std::array::from_fn(|row| a.as_ptr().add(row * depth)));
            let mut running = [[dot.splat(0); 4]; HEIGHT];
            for step in 0..depth {
                prefetch(upcoming.wrapping_add(step * stride));
                let mut words = [dot.splat(0); 4];
                for vector in 0..vectors {
                    words[vector] = b.cast::<D::Words>().add(step * vectors + vector).read_unaligned();
                }
                for row in 0..HEIGHT {
                    let factor = dot.splat(*rows[row].add(step));
                    for vector in 0..vectors {
                        running[row][vector] = dot.dot(running[row][vector], factor, words[vector]);
                    }
                }
            }
            for row in 0..HEIGHT {
                let to = sums[row][start..][..vectors * D::COUNT].as_mut_ptr().cast::<D::Words>();
                for vector in 0..vectors {
                    to.add(vector).write_unaligned(running[row][vector]);
                }
            }
        },
    )
}
