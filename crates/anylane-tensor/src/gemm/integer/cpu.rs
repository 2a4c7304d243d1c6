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
use crate::cpu::activate_rows;
use crate::cpu::windows::Windows;
use crate::nn::quantize::rounded_byte;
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

    /// One of any layout, with one zero point. Its windows count from the start of its buffer.
    pub fn image(values: &'a Tensor, zero: &'a Tensor) -> Result<Self> {
        Ok(Self { values: values.host()?, zeros: zero.host_elements()?, is_signed: values.dtype() == DType::I8 })
    }

    /// What turns a byte into the same number, or one that is 128 away, of the signedness `signed`.
    fn flip(&self, signed: bool) -> u8 {
        if self.is_signed == signed { 0 } else { 0x80 }
    }

    fn zero(&self, line: usize, signed: bool) -> i32 {
        extend(self.zeros[line.min(self.zeros.len() - 1)] ^ self.flip(signed), signed)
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

/// What becomes of the sums.
#[derive(Clone, Copy)]
pub(crate) enum Finish<'a> {
    /// They are stored as `i32`.
    Sums,
    /// As floats, times a scale for each column.
    Floats(&'a [f32], Epilogue<'a>),
    /// As that, and then rounded to bytes with this zero point, between these bounds.
    Bytes(&'a [f32], Epilogue<'a>, [i32; 3]),
}

/// B as `i8`, in panels one tile wide that run its whole depth.
pub(crate) struct Packed {
    panels: AlignedBytes,
    level: Level,
    /// Whether every term lies from -64 to 64, so that a pair of products cannot saturate 16 bits.
    is_narrow: bool,
    /// Whether any zero point is not 0.
    has_zeros: bool,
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
        let (sums, zeros) = (vec![0; n], Vec::from_iter((0..n).map(|column| b.zero(column, true))));
        let has_zeros = zeros.iter().any(|&zero| zero != 0);
        let empty = Self { panels: AlignedBytes::zeroed(0)?, level, is_narrow, has_zeros, k, n, sums, zeros };
        level.dispatch_dot(is_narrow, Pack(empty, b))
    }

    /// Multiplies the `windows` of `a`, whose padding is its zero point, into the bytes of a dense C.
    pub fn multiply(
        &self,
        threads: Threads<'_>,
        (a, windows): (Int8Matrix<'_>, &Windows),
        c: &mut [u8],
        finish: Finish<'_>,
    ) -> Result<()> {
        let (m, size) = (windows.count(), if matches!(finish, Finish::Bytes(..)) { 1 } else { 4 });
        assert!(c.len() == m * self.n * size && windows.terms() == self.k);
        let whole = &Region { b: self, a, windows, c: c.as_mut_ptr(), finish, rows: 0..m, columns: 0..self.n };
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
    windows: &'a Windows,
    c: *mut u8,
    finish: Finish<'a>,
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
        let (mut patch, mut taps, (run_len, runs)) = (filled_vec(b.k, 0)?, Vec::new(), self.windows.runs());
        let mut sums = [[0; COLUMNS]; ROWS];
        for rows in pieces(self.rows.clone(), height) {
            let mut targets = words.chunks_exact_mut(depth).zip(&mut lines);
            self.windows.for_each_stretch(rows.clone(), &mut |stretch| {
                if !stretch.is_whole {
                    self.windows.list_taps(stretch, &mut taps);
                    patch.fill(self.a.zeros[0]);
                }
                dot.vectorize(
                    #[inline(always)]
                    || {
                        for ((row, start), (words, line)) in
                            stretch.windows.clone().zip(stretch.starts()).zip(&mut targets)
                        {
                            let run = |offset: isize| &self.a.values[(start + offset) as usize..][..run_len];
                            if !stretch.is_whole {
                                self.windows.copy_taps(self.a.values, start, &taps, &mut patch);
                            } else if runs.len() > 1 {
                                patch
                                    .chunks_exact_mut(run_len)
                                    .zip(&runs)
                                    .for_each(|(part, &offset)| part.copy_from_slice(run(offset)));
                            }
                            *line = self.pack_row::<D>(
                                row,
                                if stretch.is_whole && runs.len() == 1 { run(0) } else { &patch },
                                words,
                            );
                        }
                    },
                );
            });
            for columns in pieces(self.columns.clone(), COLUMNS) {
                let panel = |column: usize| b.panels.as_ptr().cast::<u32>().wrapping_add(column * depth).cast_const();
                let (mut upcoming, stride) = (panel(columns.end), width.div_ceil(rows.len().div_ceil(ROWS)).min(16));
                let of_columns = Columns::new(b, self.finish, columns.clone());
                for strip in steps(rows.len(), ROWS) {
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
                    self.finish(dot, rows.start + strip.start, &of_columns, &sums, &lines[strip]);
                }
            }
        }
        Ok(())
    }
}

impl Region<'_> {
    /// Gives the row's zero point, and the sum of its terms less that.
    #[inline(always)]
    fn pack_row<D: Dot>(&self, row: usize, bytes: &[u8], words: &mut [u32]) -> [i32; 2] {
        let signed = D::TERMS == Terms::SignedBytes;
        let (flip, zero) = (self.a.flip(signed), self.a.zero(row, signed));
        if D::TERMS == Terms::Halves {
            let halves = bytemuck::cast_slice_mut::<_, u16>(words);
            halves.iter_mut().zip(bytes).for_each(|(to, byte)| *to = (byte ^ flip).into());
        } else {
            bytemuck::cast_slice_mut::<_, u8>(words).iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte ^ flip);
        }
        let counted = if self.b.has_zeros { bytes } else { &[] };
        let sum = counted.iter().fold(0i32, |sum, &byte| sum.wrapping_add(extend(byte ^ flip, signed)));
        [zero, sum.wrapping_sub(zero.wrapping_mul(self.b.k as i32))]
    }

    /// Stores the rows from `first_row` on, given what [`Self::pack_row`] gave for each.
    #[inline(never)]
    fn finish<D: Dot>(
        &self,
        dot: D,
        first_row: usize,
        columns: &Columns,
        sums: &[[i32; COLUMNS]; ROWS],
        lines: &[[i32; 2]],
    ) {
        let (first, len, stride) = (first_row * self.b.n + columns.range.start, columns.range.len(), self.b.n);
        let store = |row: usize, all: &[u8]| {
            let (size, from) = (all.len() / COLUMNS, all.as_ptr());
            // SAFETY: these elements lie in this box, and C's have that size. A whole block is copied with no call.
            unsafe {
                let to = self.c.add((first + row * stride) * size);
                if len == COLUMNS {
                    to.copy_from_nonoverlapping(from, all.len())
                } else {
                    to.copy_from_nonoverlapping(from, len * size)
                }
            }
        };
        dot.vectorize(
            #[inline(always)]
            || {
                for (row, (sums, &line)) in sums.iter().zip(lines).enumerate() {
                    // Each arm centres for itself, since the first one's bytes would keep the others' out of registers.
                    match self.finish {
                        Finish::Sums => store(row, bytemuck::bytes_of(&columns.centred(sums, line))),
                        Finish::Bytes(.., [zero, least, greatest]) => {
                            let (bounds, mut bytes) = ([(least - zero) as f32, (greatest - zero) as f32], [0; COLUMNS]);
                            bytes
                                .iter_mut()
                                .zip(&columns.scaled(sums, line))
                                .for_each(|(byte, &steps)| *byte = rounded_byte(steps, bounds, zero as u8));
                            store(row, &bytes);
                        }
                        Finish::Floats(_, epilogue) => {
                            let mut floats = columns.scaled(sums, line);
                            if let Some(residual) = epilogue.residual {
                                floats
                                    .iter_mut()
                                    .zip(&residual[first + row * stride..][..len])
                                    .for_each(|(float, addend)| *float += addend);
                            }
                            store(row, bytemuck::bytes_of(&floats));
                        }
                    }
                }
            },
        );
        if let Finish::Floats(_, Epilogue { activation: Some(activation), .. }) = self.finish {
            // SAFETY: those rows were just stored.
            unsafe {
                activate_rows(
                    dot.floats(),
                    activation,
                    None,
                    self.c.cast::<f32>().add(first),
                    [lines.len(), len, stride],
                )
            }
        }
    }
}

/// What finishing needs to know of some columns.
struct Columns {
    range: Range<usize>,
    sums: [i32; COLUMNS],
    zeros: Option<[i32; COLUMNS]>,
    scales: [f32; COLUMNS],
    bias: [f32; COLUMNS],
}

impl Columns {
    fn new(b: &Packed, finish: Finish<'_>, range: Range<usize>) -> Self {
        fn padded<T: Copy + Default>(all: &[T], range: &Range<usize>) -> [T; COLUMNS] {
            let mut own = [T::default(); COLUMNS];
            own[..range.len()].copy_from_slice(&all[range.clone()]);
            own
        }
        let [scales, bias] = match finish {
            Finish::Sums => [[0.0; COLUMNS]; 2],
            Finish::Floats(scales, epilogue) | Finish::Bytes(scales, epilogue, _) => {
                [scales, epilogue.bias].map(|all| padded(all, &range))
            }
        };
        Self {
            sums: padded(&b.sums, &range),
            zeros: b.has_zeros.then(|| padded(&b.zeros, &range)),
            scales,
            bias,
            range,
        }
    }

    /// The sums of a row, as if both operands had been less their zero points.
    #[inline(always)]
    fn centred(&self, sums: &[i32; COLUMNS], [zero, row_sum]: [i32; 2]) -> [i32; COLUMNS] {
        let mut centred = *sums;
        centred.iter_mut().zip(&self.sums).for_each(|(sum, &own)| *sum = sum.wrapping_sub(zero.wrapping_mul(own)));
        if let Some(zeros) = &self.zeros {
            centred.iter_mut().zip(zeros).for_each(|(sum, &zero)| *sum = sum.wrapping_sub(zero.wrapping_mul(row_sum)));
        }
        centred
    }

    #[inline(always)]
    fn scaled(&self, sums: &[i32; COLUMNS], line: [i32; 2]) -> [f32; COLUMNS] {
        let mut floats = self.bias;
        floats
            .iter_mut()
            .zip(self.centred(sums, line).iter().zip(&self.scales))
            .for_each(|(float, (&sum, scale))| *float += sum as f32 * scale);
        floats
    }
}

/// Sums the first `HEIGHT` of the packed rows `a` with one panel, into the columns of `sums` from `start` on.
///
/// # Safety
/// `b` is an aligned panel that is as deep as those rows.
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
                        // Two products need one more register than there are, so one vector is read again for each row.
                        if vector == 1 && vectors == 2 && D::TERMS == Terms::MixedBytes {
                            words[1] = b.cast::<D::Words>().add(step * vectors + 1).read_volatile();
                        }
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
