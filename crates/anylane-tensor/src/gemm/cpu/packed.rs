//! The product with a constant B of `f32`, which is packed once, and with a bias and an activation on each tile.

use std::ops::Range;

use anylane_core::Result;
use anylane_core::detect::level_2_cache_bytes;
use anylane_core::memory::AlignedBytes;
use anylane_core::simd::Level;
use anylane_runtime::internal::Threads;
use anylane_runtime::split::pieces;

use super::super::problem::Problem;
use super::tile::{self, Tile};
use super::{Grid, View, even_step, fitting, pack, steps};
use crate::activation::Activation;
use crate::cpu::{Real, SimdFor, Work, activate};

/// The terms that a tile sums between visits to C.
const DEPTH: usize = 512;
/// The sixteenths of the second-level cache for a block of each operand. On Zen 4, from 2 to 8 of either does as well.
const A_SHARE: usize = 8;
const B_SHARE: usize = 2;

/// What is done to each element of a product before it is stored.
#[derive(Clone, Copy)]
pub(crate) struct Epilogue<'a> {
    /// One for each column.
    pub bias: &'a [f32],
    pub activation: Option<Activation>,
}

/// For each block of `depth` rows, its panels from left to right.
pub(crate) struct Packed {
    panels: AlignedBytes,
    level: Level,
    k: usize,
    n: usize,
    depth: usize,
}

impl Packed {
    /// Packs a row-major `[k, n]`, neither of which is 0.
    pub fn new(level: Level, b: &[f32], [k, n]: [usize; 2]) -> Result<Self> {
        struct Pack<'a>(&'a mut Packed, &'a [f32]);
        impl Work<f32> for Pack<'_> {
            type Output = Result<()>;

            fn run<S: SimdFor<f32>>(self, simd: S) -> Result<()> {
                let Self(packed, b) = self;
                packed.panels =
                    AlignedBytes::zeroed(packed.k * packed.n.next_multiple_of(S::COUNT) * size_of::<f32>())?;
                for rows in steps(packed.k, packed.depth) {
                    let block = View::rows(b[rows.start * packed.n..rows.end * packed.n].as_ptr().cast_mut(), packed.n);
                    // SAFETY: the block was just sliced, and each has room for its rows in whole vectors.
                    unsafe { pack::panels(simd, block, rows.len(), packed.n, packed.panel::<S>(&rows, 0)) };
                }
                Ok(())
            }
        }
        let mut packed = Self { panels: AlignedBytes::zeroed(0)?, level, k, n, depth: even_step(k, DEPTH, 1) };
        f32::dispatch(level, Pack(&mut packed, b)).map(|()| packed)
    }

    fn panel<S: SimdFor<f32>>(&self, rows: &Range<usize>, column: usize) -> *mut f32 {
        let offset = rows.start * self.n.next_multiple_of(S::COUNT) + column * rows.len();
        self.panels.as_ptr().cast::<f32>().wrapping_add(offset)
    }

    /// Multiplies the rows of `a` into those of `c`.
    pub fn multiply(&self, threads: Threads<'_>, a: &[f32], c: &mut [f32], epilogue: Epilogue<'_>) -> Result<()> {
        let m = c.len() / self.n;
        assert!(a.len() == m * self.k && epilogue.bias.len() == self.n);
        let whole = &Region { b: self, a, c: c.as_mut_ptr(), epilogue, rows: 0..m, columns: 0..self.n };
        Grid::for_each::<f32>(&Problem::dense([m, self.n, self.k]), threads, &move |[_, rows, columns]| {
            f32::dispatch(self.level, Region { rows, columns, ..*whole });
            Ok(())
        })
    }
}

/// A box of C that no other thread touches. Its columns start on a panel.
struct Region<'a> {
    b: &'a Packed,
    a: &'a [f32],
    c: *mut f32,
    epilogue: Epilogue<'a>,
    rows: Range<usize>,
    columns: Range<usize>,
}

// SAFETY: only `run` follows the pointer, and only into its own box.
unsafe impl Sync for Region<'_> {}

impl Work<f32> for Region<'_> {
    type Output = ();

    /// A block of A stays in the second-level cache while blocks of B pass over it, each fetched during the last.
    fn run<S: SimdFor<f32>>(self, simd: S) {
        let (Self { b, a, c, epilogue, .. }, width) = (&self, tile::width::<f32, S>());
        let fitting = |share: usize, unit| fitting::<f32>(level_2_cache_bytes() * share / 16, b.depth, unit);
        let height = even_step(self.rows.len(), fitting(A_SHARE, tile::ROWS), tile::ROWS);
        let across = fitting(B_SHARE, width);
        for rows in pieces(self.rows.clone(), height) {
            for depth in steps(b.k, b.depth) {
                for columns in pieces(self.columns.clone(), across) {
                    let mut upcoming = b.panel::<S>(&depth, columns.end).cast_const();
                    let upcoming_stride = width.div_ceil(rows.len().div_ceil(tile::ROWS)).min(16);
                    let mut row = rows.start;
                    while row < rows.end {
                        let height = tile::height(rows.end - row);
                        for panel in pieces(columns.clone(), width) {
                            let (to, is_first) = (c.wrapping_add(row * b.n + panel.start), depth.start == 0);
                            let tile = Tile {
                                depth: depth.len(),
                                columns: panel.len(),
                                a: a[row * b.k + depth.start..].as_ptr(),
                                a_stride: b.k,
                                b: b.panel::<S>(&depth, panel.start),
                                b_stride: panel.len().next_multiple_of(S::COUNT),
                                c: to,
                                c_stride: b.n,
                                addend: if is_first { epilogue.bias[panel.start..].as_ptr() } else { to },
                                addend_stride: if is_first { 0 } else { b.n },
                                alpha: 1.0,
                                beta: 1.0,
                                upcoming,
                                upcoming_stride,
                            };
                            // SAFETY: the tile lies in the operands, whose sizes `multiply` checked, and in this box.
                            unsafe { tile::multiply(simd, height, &tile) };
                            upcoming = upcoming.wrapping_add(depth.len() * upcoming_stride);
                        }
                        if let Some(activation) = epilogue.activation.filter(|_| depth.end == b.k) {
                            for row in row..row + height {
                                // SAFETY: these elements lie in this box.
                                activate(simd, activation, None, unsafe {
                                    std::slice::from_raw_parts_mut(c.add(row * b.n + columns.start), columns.len())
                                });
                            }
                        }
                        row += height;
                    }
                }
            }
        }
    }
}
