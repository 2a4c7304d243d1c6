//! The plan of a product: which path computes it, in blocks of what size, and how threads share it.

use std::ops::Range;

use anylane_core::Result;
use anylane_core::detect::level_2_cache_bytes;
use anylane_runtime::internal::Threads;

use super::super::problem::{Problem, Strides};
use super::tile;
use crate::cpu::scratch;

/// The widest tile of any instruction set. Blocks and pieces are a multiple of it wide.
const PANEL_BYTES: usize = 256;
/// The terms that a tile sums between visits to C. On Zen 4 with AVX2, 512 beat 256 by 5 to 10% in `f64`.
const DEPTH: usize = 512;
/// The depth where B is at most two panels wide. On Zen 4, 5 to 7% faster than 512 at 2048 × 16 × 2048.
const NARROW_DEPTH: usize = 1024;
/// The size of a B that is never packed. On Zen 4, packing it cost 5 to 10% at 48³ and 64³.
const SMALL_B_BYTES: usize = 32 << 10;
/// The rows of A, and bytes of B, up to which B is not packed either. On Zen 4, this gained 10% at 32 × 256 × 256.
const FEW_ROWS: (usize, usize) = (48, 256 << 10);
/// The rows of A up to which a large B is streamed. On Zen 4, packing caught up between 24 and 48, against 2048².
const STREAMED_ROWS: usize = 24;
/// The rows of a streamed B that are read side by side. On Zen 4, 24 lost a fifth at 2048²; one row of A likes 8.
const STREAMED_DEPTH: usize = 16;
/// The least work for a thread, in multiply-adds times element size: 20 µs on Zen 4, where two ran 128³ at 1.5× one.
const THREAD_WORK: f64 = (4 << 20) as f64;
/// Spare pieces let other threads make up for a slow one. On Zen 4, four for each thread cost up to 2% beside one.
const PIECES_FOR_EACH_THREAD: usize = 4;
/// The multiply-adds that take as long as fetching or packing one element: an estimate, of one vector's worth.
const FETCH_COST: f64 = 16.0;

/// A column and a row are the same in memory, so `C = A B` with one column is `Cᵀ = Bᵀ Aᵀ` with one row.
pub(super) fn transposed_if_column(problem: Problem) -> Option<Problem> {
    let transposed = |Strides { batch, row, column }| Strides { batch, row: column, column: row };
    let (a, b) = (transposed(problem.b), transposed(problem.a));
    (problem.n == 1).then_some(Problem { m: 1, n: problem.m, a, b, ..problem })
}

/// The code that computes a product.
#[derive(Clone, Copy, Debug)]
pub(super) enum Path {
    /// Scalar loops.
    Tiny,
    /// One row times contiguous columns.
    Dots,
    /// Register tiles.
    Tiles(Blocks),
}

impl Path {
    pub fn choose<T>(problem: &Problem) -> Self {
        let &Problem { m, n, k, b, .. } = problem;
        // On Zen 4, scalar loops beat tiles at 2 × 3 × 4 and lost at 4 × 4 × 2; the small squares are unrolled.
        if (m * n <= 6 && k <= 8) || (m == n && n == k && k <= 4) {
            Self::Tiny
        } else if m == 1 && b.row == 1 && (k > 1 || b.column != 1) {
            Self::Dots
        } else {
            Self::Tiles(Blocks::choose::<T>(problem))
        }
    }
}

/// The most that one pass of the tiles takes of A (`rows` × `depth`) and of B (`depth` × `columns`).
#[derive(Clone, Copy, Debug)]
pub(super) struct Blocks {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// Whether tiles read B where it lies, unpacked.
    pub b_in_place: bool,
}

impl Blocks {
    fn choose<T>(problem: &Problem) -> Self {
        let &Problem { m, n, k, a, b, .. } = problem;
        let size = size_of::<T>();
        let panel = PANEL_BYTES / size;
        let b_span = k.saturating_mul(b.row.max(n)).saturating_mul(size);
        let cached = b_span <= if m <= FEW_ROWS.0 { FEW_ROWS.1 } else { SMALL_B_BYTES };
        let streamed = b.column == 1 && !cached && m <= STREAMED_ROWS && n >= 2 * panel;

        // Half of the cache holds B's block; with a small cache, a shallower block leaves it four panels wide.
        let b_bytes = (level_2_cache_bytes() / 2).min(scratch::BYTES / 4);
        let depth = match streamed {
            true if m == 1 => STREAMED_DEPTH / 2,
            true => STREAMED_DEPTH,
            false if n <= 2 * panel => even_step(k, NARROW_DEPTH, 16),
            false => even_step(k, (b_bytes / (4 * PANEL_BYTES)).clamp(DEPTH / 4, DEPTH), 16),
        };
        let columns = even_step(n, fitting::<T>(b_bytes, depth, panel), panel);
        let mut blocks = Self { rows: m, depth, columns, b_in_place: b.column == 1 && (cached || streamed) };
        if a.column != 1 {
            let room = scratch::BYTES - depth * columns * size;
            blocks.rows = even_step(m, fitting::<T>(room, blocks.packed_a_stride(), tile::ROWS), tile::ROWS);
        }
        blocks
    }

    /// The distance between the rows of a packed A; the padding keeps them out of each other's cache sets.
    pub fn packed_a_stride(&self) -> usize {
        self.depth + 16
    }
}

/// How many lines of `depth` elements fit in `bytes`, in whole `unit`s.
pub(crate) fn fitting<T>(bytes: usize, depth: usize, unit: usize) -> usize {
    (bytes / (depth * size_of::<T>()) / unit).max(1) * unit
}

/// The multiple of `unit` that covers `length` in as few steps as `limit` does, with the last as long as can be.
pub(crate) fn even_step(length: usize, limit: usize, unit: usize) -> usize {
    length.div_ceil(length.div_ceil(limit)).next_multiple_of(unit)
}

/// `0..length` in consecutive ranges of at most `step`.
#[inline(always)]
pub(crate) fn steps(length: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let range = start..start + step.min(length - start);
        start = range.end;
        (!range.is_empty()).then_some(range)
    })
}

/// A cut of C's batches, rows and columns into pieces that threads compute independently.
#[derive(Clone, Copy)]
pub(crate) struct Grid([Axis; 3]);

type PieceTask<'a> = &'a (dyn Fn([Range<usize>; 3]) -> Result<()> + Sync);

/// `length` elements, cut at multiples of `unit` into `parts` that are as equal as can be.
#[derive(Clone, Copy)]
struct Axis {
    length: usize,
    unit: usize,
    parts: usize,
}

impl Axis {
    fn new(length: usize, unit: usize, parts: usize) -> Self {
        Self { length, unit, parts: parts.min(length.div_ceil(unit)) }
    }

    fn part(self, index: usize) -> Range<usize> {
        let units = self.length.div_ceil(self.unit);
        let start = |index: usize| (index * (units / self.parts) + index.min(units % self.parts)) * self.unit;
        start(index)..start(index + 1).min(self.length)
    }
}

impl Grid {
    /// The cut that should finish first on `threads`, or `None` if the product is best left whole.
    pub fn for_threads<T>(problem: &Problem, threads: Threads<'_>) -> Option<Self> {
        if threads.planned(usize::MAX) == 1 {
            return None;
        }
        let &Problem { batch, m, n, k, .. } = problem;
        // In multiply-adds for each step of k. A piece fetches its own rows of A and packs its own columns of B.
        let cost = |rows: usize, columns: usize| (rows * columns) as f64 + FETCH_COST * (rows as f64 + columns as f64);
        let work = batch as f64 * k as f64 * cost(m, n) * size_of::<T>() as f64;
        let worthwhile = (work / THREAD_WORK) as usize;
        let threads = threads.planned(worthwhile).min(worthwhile);
        if threads <= 1 {
            return None;
        }
        // Only a long job is cut into more pieces than threads.
        let pieces = threads * (worthwhile / threads / 16).clamp(1, PIECES_FOR_EACH_THREAD);
        let batches = Axis::new(batch, 1, pieces);
        let shares_evenly = |parts: &usize| batch >= pieces || (parts * batch).is_multiple_of(threads);
        let for_each_matrix = (pieces.div_ceil(batch)..pieces).find(shares_evenly).unwrap_or(pieces);
        let panel = PANEL_BYTES / size_of::<T>();
        let candidates = (1..=for_each_matrix.min(n.div_ceil(panel))).map(|across| {
            Self([batches, Axis::new(m, tile::ROWS, for_each_matrix / across), Axis::new(n, panel, across)])
        });
        let time = |grid: &Self| {
            let [batches, rows, columns] = grid.0.map(|axis| axis.part(0).len());
            (grid.pieces().div_ceil(threads) * batches) as f64 * cost(rows, columns)
        };
        candidates.min_by(|one, other| time(one).total_cmp(&time(other))).filter(|grid| grid.pieces() > 1)
    }

    pub fn pieces(&self) -> usize {
        self.0.iter().map(|axis| axis.parts).product()
    }

    /// Gives `task` the batches, rows and columns of each piece of `problem`. They lie inside C, and do not overlap.
    pub fn for_each<T>(problem: &Problem, threads: Threads<'_>, task: PieceTask<'_>) -> Result<()> {
        let Some(grid @ Self([batches, rows, columns])) = Self::for_threads::<T>(problem, threads) else {
            return task([0..problem.batch, 0..problem.m, 0..problem.n]);
        };
        threads.for_each(grid.pieces(), &|index| {
            let band = index / columns.parts;
            task([batches.part(band / rows.parts), rows.part(band % rows.parts), columns.part(index % columns.parts)])
        })
    }
}
