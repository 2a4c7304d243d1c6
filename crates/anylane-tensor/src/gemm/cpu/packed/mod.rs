//! The product with constant weights, which are packed once. Its rows are the windows of an image, read where they lie,
//! and each result gets its bias, residual and activation while it is in the nearest cache.

mod code_row;
mod codes;
mod row;
mod strip;

use std::ops::Range;

use anylane_core::Result;
use anylane_core::detect::level_2_cache_bytes;
use anylane_core::memory::{AlignedBytes, filled_vec};
use anylane_core::simd::Level;
use anylane_runtime::internal::Threads;
use anylane_runtime::split::pieces;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

pub(crate) use self::codes::Codes;
use self::codes::Format;
pub(crate) use self::strip::{Run, Strip};
use super::super::problem::Problem;
use super::tile::{self, ROWS};
use super::{Grid, View, even_step, fitting, pack, steps};
use crate::activation::Activation;
use crate::cpu::scratch::Scratch;
use crate::cpu::windows::Windows;
use crate::cpu::{Real, SimdFor, Wide, Work, activate_rows};
use crate::{DType, Tensor};

/// The terms that a tile sums between visits to C.
const DEPTH: usize = 768;
/// The sixteenths of the second-level cache for a block of each operand. On Zen 4, from 2 to 8 of either does as well.
const A_SHARE: usize = 8;
const B_SHARE: usize = 4;
/// The most rows in a block, which bounds the table of where they lie.
const MOST_ROWS: usize = 32 * ROWS;

/// Fewer weights than this stay in a cache, and so gain nothing from being narrow.
const MANY: usize = 1 << 16;

/// What is done to each element of a product before it is stored.
#[derive(Clone, Copy)]
pub(crate) struct Epilogue<'a> {
    /// One for each column.
    pub bias: &'a [f32],
    /// It lies as the result does, and is added before the activation.
    pub residual: Option<&'a [f32]>,
    pub activation: Option<Activation>,
}

impl Epilogue<'_> {
    /// For the columns from `first` on.
    pub fn skip(self, first: usize) -> Self {
        Self { bias: &self.bias[first..], residual: self.residual.map(|all| &all[first..]), ..self }
    }
}

/// How weights are kept. All but floats are unpacked a block at a time.
#[derive(Clone, Copy)]
enum Kept {
    Floats,
    F16,
    Bf16,
    Codes(Format),
}

impl Kept {
    /// The narrowest floats that hold each weight exactly. A model that was trained in half floats is often saved in `f32`.
    fn fitting(weights: &Tensor) -> Result<Self> {
        fn all(weights: &Tensor, holds: impl Fn(&f32) -> bool) -> Result<bool> {
            Ok(weights
                .host::<f32>()?
                .chunks(1 << 10)
                .all(|part| part.iter().fold(true, |all, weight| all & holds(weight))))
        }
        // Its subnormal numbers are multiples of 2^-24.
        let is_f16 = |weight: &f32| {
            let steps = weight.abs() * (1 << 24) as f32;
            (weight.to_bits() << 19 == 0)
                & (weight.abs() <= f16::MAX.into())
                & ((steps + (1 << 23) as f32 - (1 << 23) as f32 == steps) | (steps >= (1 << 23) as f32))
        };
        Ok(match weights.dtype() {
            _ if weights.len() < MANY => Self::Floats,
            DType::F16 => Self::F16,
            DType::BF16 => Self::Bf16,
            // All of its memory is looked through.
            _ if weights.storage.bytes.size() / 64 > weights.len() => Self::Floats,
            DType::F32 if all(weights, |weight| weight.to_bits() << 16 == 0)? => Self::Bf16,
            DType::F32 if all(weights, is_f16)? => Self::F16,
            _ => Self::Floats,
        })
    }

    /// The words of a column with so many terms.
    fn words(self, terms: usize) -> usize {
        match self {
            Self::Floats => terms,
            Self::F16 | Self::Bf16 => terms / 2,
            Self::Codes(format) => format.words(terms),
        }
    }
}

/// A matrix in panels one tile wide, each of which runs its whole depth.
pub(crate) struct Packed {
    panels: AlignedBytes,
    kept: Kept,
    level: Level,
    k: usize,
    n: usize,
}

/// The columns in a panel.
pub(crate) fn panel_width(level: Level) -> usize {
    struct Width;
    impl Work<f32> for Width {
        type Output = usize;

        fn run<S: SimdFor<f32>>(self, _: S) -> usize {
            tile::width::<f32, S>()
        }
    }
    f32::dispatch(level, Width)
}

impl Packed {
    /// A `[k, n]` of zeros, neither of which is 0.
    pub fn zeros(level: Level, [k, n]: [usize; 2]) -> Result<Self> {
        Ok(Self {
            panels: AlignedBytes::zeroed(k * n.next_multiple_of(panel_width(level)) * size_of::<f32>())?,
            kept: Kept::Floats,
            level,
            k,
            n,
        })
    }

    /// Packs floats in host memory, whose last axis is the columns. Neither those nor the rows are none.
    pub fn new(level: Level, weights: &Tensor) -> Result<Self> {
        struct Transpose<'a>(&'a [f32], [usize; 3], &'a mut [f32]);
        impl Work<f32> for Transpose<'_> {
            type Output = ();

            fn run<S: SimdFor<f32>>(self, simd: S) {
                let (Self(from, [k, columns, stride], to), width) = (self, tile::width::<f32, S>());
                let (from, to) = (from[..(columns - 1) * stride + k].as_ptr().cast_mut(), to[..k * width].as_mut_ptr());
                // SAFETY: both were just sliced.
                unsafe { pack::transpose(simd, View::columns(from, stride), k, columns, View::rows(to, width)) }
            }
        }
        let (last, width, kept) = (weights.rank() - 1, panel_width(level), Kept::fitting(weights)?);
        let (n, k) = (weights.shape()[last], weights.len() / weights.shape()[last]);
        let (is_half, size) = if matches!(kept, Kept::Floats) { (false, 4) } else { (true, 2) };
        let mut packed =
            Self { panels: AlignedBytes::zeroed(k * n.next_multiple_of(width) * size)?, kept, level, k, n };
        let mut staged = filled_vec(if is_half { k * width } else { 0 }, 0.0)?;
        // What must be converted or put in order is so a slab at a time, to hold no second copy.
        for slab in steps(n, fitting::<f32>(1 << 20, k, width)) {
            let part = weights.narrowed(last, slab.clone()).converted(DType::F32)?;
            let is_by_rows = part.layout.strides[last] == 1 || slab.len() == 1;
            let part = if is_by_rows {
                part.reshape(&[k, slab.len()])?
            } else {
                part.moved(last, 0).reshape(&[slab.len(), k])?
            }
            .in_rows()?;
            let (all, stride) = (&part.host::<f32>()?[part.layout.offset..], part.layout.strides[0] as usize);
            for columns in steps(slab.len(), width) {
                let bytes = &mut packed.bytes_mut()[(slab.start + columns.start) * k * size..][..k * width * size];
                let panel = if is_half { &mut staged[..] } else { bytemuck::cast_slice_mut(bytes) };
                if is_by_rows {
                    (0..k).for_each(|row| {
                        panel[row * width..][..columns.len()].copy_from_slice(&all[row * stride..][columns.clone()])
                    });
                } else {
                    f32::dispatch(level, Transpose(&all[columns.start * stride..], [k, columns.len(), stride], panel));
                }
                match kept {
                    Kept::F16 => bytemuck::cast_slice_mut::<_, f16>(bytes).convert_from_f32_slice(&staged),
                    Kept::Bf16 => bytemuck::cast_slice_mut(bytes)
                        .iter_mut()
                        .zip(&staged)
                        .for_each(|(half, weight)| *half = bf16::from_bits((weight.to_bits() >> 16) as u16)),
                    _ => {}
                }
            }
        }
        Ok(packed)
    }

    /// About the bytes that [`Self::new`] takes for them.
    pub fn size_for(weights: &Tensor) -> Result<usize> {
        Ok(Kept::fitting(weights)?.words(weights.len()) * size_of::<u32>())
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: they are initialised, and written only through `bytes_mut`.
        unsafe { std::slice::from_raw_parts(self.panels.as_ptr(), self.panels.size()) }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.panels.as_ptr(), self.panels.size()) }
    }

    /// The panels of one that [`Self::zeros`] made.
    pub fn floats(&self) -> &[f32] {
        bytemuck::cast_slice(self.bytes())
    }

    pub fn floats_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(self.bytes_mut())
    }

    /// Sets `to` to some rows of the panel that starts at `column`. For codes, they start on a whole word.
    #[inline(always)]
    pub fn unpack<S: SimdFor<f32>>(&self, simd: S, rows: Range<usize>, column: usize, to: &mut [f32]) {
        let width = tile::width::<f32, S>();
        let elements = column * self.k + rows.start * width..column * self.k + rows.end * width;
        match self.kept {
            Kept::Floats => to.copy_from_slice(&self.floats()[elements]),
            Kept::F16 | Kept::Bf16 => simd.vectorize(
                #[inline(always)]
                || {
                    let (halves, is_bf16) =
                        (&bytemuck::cast_slice(self.bytes())[elements], matches!(self.kept, Kept::Bf16));
                    for (to, halves) in to.chunks_exact_mut(S::COUNT).zip(halves.chunks_exact(S::COUNT)) {
                        Wide::from_halves(simd, halves, is_bf16).store(to);
                    }
                },
            ),
            Kept::Codes(format) => format.unpack(simd, format.panel(self, column, width), rows, to),
        }
    }

    /// Multiplies the `windows` of `image` into the rows of `c`, which are `stride` apart.
    pub fn multiply(
        &self,
        threads: Threads<'_>,
        (image, windows): (&[f32], &Windows),
        (c, stride): (&mut [f32], usize),
        epilogue: Epilogue<'_>,
    ) -> Result<()> {
        let (m, (run_len, runs)) = (windows.count(), windows.runs());
        let end = (m - 1) * stride + self.n;
        assert!(windows.terms() == self.k && c.len() >= end && stride >= self.n && epilogue.bias.len() >= self.n);
        assert!(epilogue.residual.is_none_or(|residual| residual.len() >= end));
        let whole = &Region {
            b: self,
            image,
            windows,
            runs: (run_len, &runs),
            c: c.as_mut_ptr(),
            stride,
            epilogue,
            rows: 0..m,
            columns: 0..self.n,
        };
        Grid::for_each::<f32>(&Problem::dense([m, self.n, self.k]), threads, &move |[_, rows, columns]| {
            f32::dispatch(self.level, Region { rows, columns, ..*whole })
        })
    }
}

/// A box of C that no other thread touches. Its columns start on a panel.
struct Region<'a> {
    b: &'a Packed,
    image: &'a [f32],
    windows: &'a Windows,
    runs: (usize, &'a [isize]),
    c: *mut f32,
    stride: usize,
    epilogue: Epilogue<'a>,
    rows: Range<usize>,
    columns: Range<usize>,
}

// SAFETY: only `run` follows the pointer, and only into its own box.
unsafe impl Sync for Region<'_> {}

/// Where the runs of a block of rows lie. A window that reaches beyond the image is copied, with zeros for the rest.
#[derive(Default)]
struct Table {
    /// For each strip, its runs.
    starts: Vec<[*const f32; ROWS]>,
    patches: Vec<f32>,
    taps: Vec<(usize, isize)>,
}

impl Region<'_> {
    fn locate(&self, rows: Range<usize>, Table { starts, patches, taps }: &mut Table) -> Result<()> {
        let (k, (len, offsets), image) = (self.b.k, self.runs, self.image);
        let mut partial = 0;
        self.windows.for_each_stretch(rows.clone(), &mut |stretch| {
            partial += if stretch.is_whole { 0 } else { stretch.windows.len() }
        });
        if patches.len() < partial * k {
            *patches = filled_vec(partial * k, 0.0)?;
        }
        let mut patches = patches.chunks_exact_mut(k);
        starts.resize(rows.len().div_ceil(ROWS) * offsets.len(), [image.as_ptr(); ROWS]);
        self.windows.for_each_stretch(rows.clone(), &mut |stretch| {
            if !stretch.is_whole {
                self.windows.list_taps(stretch, taps);
            }
            for (row, start) in (stretch.windows.start - rows.start..).zip(stretch.starts()) {
                let runs =
                    starts[row / ROWS * offsets.len()..][..offsets.len()].iter_mut().map(|run| &mut run[row % ROWS]);
                if stretch.is_whole {
                    runs.zip(offsets)
                        .for_each(|(run, offset)| *run = image[(start + offset) as usize..][..len].as_ptr());
                } else if let Some(patch) = patches.next() {
                    patch.fill(0.0);
                    self.windows.copy_taps(image, start, taps, patch);
                    runs.zip(patch.chunks_exact(len)).for_each(|(run, part)| *run = part.as_ptr());
                }
            }
        });
        // A tile may be higher than the last strip, and then takes its first row again.
        let (last, height) = (starts.len() - offsets.len(), (rows.len() - 1) % ROWS + 1);
        for run in &mut starts[last..] {
            let first = run[0];
            run[height..].fill(first);
        }
        Ok(())
    }
}

impl Work<f32> for Region<'_> {
    type Output = Result<()>;

    /// A block of A stays in the second-level cache while blocks of B pass over it, each fetched during the last.
    fn run<S: SimdFor<f32>>(self, simd: S) -> Result<()> {
        let (&Self { b, c, stride, epilogue, runs: (run_len, offsets), .. }, width) = (&self, tile::width::<f32, S>());
        if let (1, [0]) = (self.windows.count(), offsets) {
            let mut table = Table::default();
            self.locate(0..1, &mut table)?;
            // SAFETY: the row was just located, and these results are the region's own.
            let (row, results) = unsafe {
                (
                    std::slice::from_raw_parts(table.starts[0][0], b.k),
                    std::slice::from_raw_parts_mut(c.add(self.columns.start), self.columns.len()),
                )
            };
            return b.multiply_row(simd, (row, self.columns.start), results, epilogue);
        }
        let depth = even_step(b.k, DEPTH, 16).min(b.k);
        let fitting = |share: usize, unit| fitting::<f32>(level_2_cache_bytes().min(4 << 20) * share / 16, depth, unit);
        let (height, across) =
            (even_step(self.rows.len(), fitting(A_SHARE, ROWS).min(MOST_ROWS), ROWS), fitting(B_SHARE, width));
        let words = b.kept.words(b.k);
        let (mut table, mut scratch, mut runs) = (Table::default(), Scratch::default(), Vec::new());
        let (bounds, curve) = (
            epilogue.activation.and_then(Activation::bounds),
            epilogue.activation.filter(|any| any.bounds().is_none()),
        );
        for rows in pieces(self.rows.clone(), height) {
            self.locate(rows.clone(), &mut table)?;
            for terms in steps(b.k, depth) {
                runs.clear();
                runs.extend((terms.start / run_len..terms.end.div_ceil(run_len)).map(|index| {
                    let first = index * run_len;
                    Run { index, terms: terms.start.max(first) - first..run_len.min(terms.end - first) }
                }));
                let (is_first, is_last) = (terms.start == 0, terms.end == b.k);
                for columns in pieces(self.columns.clone(), across) {
                    let in_place = |column: usize| {
                        b.panels
                            .as_ptr()
                            .cast::<f32>()
                            .wrapping_add(column * words + b.kept.words(terms.start) * width)
                            .cast_const()
                    };
                    let (mut panels, mut panel_stride) = (in_place(columns.start), b.k * width);
                    if !matches!(b.kept, Kept::Floats) {
                        let start = scratch.start::<f32>()?;
                        (panels, panel_stride) = (start, terms.len() * width);
                        for (panel, column) in columns.clone().step_by(width).enumerate() {
                            // SAFETY: a block of B is far smaller than the scratch memory.
                            b.unpack(simd, terms.clone(), column, unsafe {
                                std::slice::from_raw_parts_mut(start.add(panel * panel_stride), panel_stride)
                            });
                        }
                    }
                    // Each strip fetches its share of the next block.
                    let upcoming_stride = (width * words).div_ceil(b.k * rows.len().div_ceil(ROWS)).min(16);
                    let next = in_place(columns.end);
                    for (number, own) in pieces(rows.clone(), ROWS).enumerate() {
                        let (at, residual) =
                            (own.start * stride + columns.start, epilogue.residual.map(<[f32]>::as_ptr));
                        let strip = Strip {
                            a: &table.starts[number * offsets.len()..],
                            runs: &runs,
                            rows: own.len(),
                            columns: columns.len(),
                            b: panels,
                            panel_stride,
                            c: c.wrapping_add(at),
                            stride,
                            bias: is_first.then(|| epilogue.bias[columns.start..].as_ptr()),
                            addend: if is_first { residual } else { Some(c.cast_const()) }
                                .map(|all| all.wrapping_add(at)),
                            bounds: bounds.filter(|_| is_last),
                            upcoming: next.wrapping_add(number * terms.len() * upcoming_stride),
                            upcoming_strides: [words * width, upcoming_stride],
                        };
                        // SAFETY: the strip lies in the operands, whose sizes `multiply` and `locate` checked, and in this box.
                        unsafe {
                            strip.multiply(simd);
                            if let Some(curve) = curve.filter(|_| is_last) {
                                activate_rows(simd, curve, None, strip.c, [own.len(), columns.len(), stride]);
                            }
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
