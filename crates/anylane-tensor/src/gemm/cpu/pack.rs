//! Copies blocks of A and B into the layouts that the register tile reads, undoing any transpose on the way.

use super::piece::View;
use super::plan::steps;
use super::tile;
use crate::cpu::{Real, SimdFor};

/// Rows of B that are read side by side. On Zen 4, 4 to 16 were a tenth faster than 1 or 32 at 64 × 2048 × 2048.
const ROWS_AT_ONCE: usize = 8;

/// Packs `depth` × `columns` of B into panels one tile wide, each of them row-major and `depth * tile::width`
/// elements after the last. The rows of a narrower last panel are padded with zeros to whole vectors.
///
/// # Safety
/// The block must be readable, and the panels at `to` writable.
#[inline(never)]
pub(crate) unsafe fn panels<T: Real, S: SimdFor<T>>(simd: S, b: View<T>, depth: usize, columns: usize, to: *mut T) {
    // SAFETY: the caller vouches for the block and its panels.
    simd.vectorize(
        #[inline(always)]
        move || unsafe {
            match b.strides.column {
                1 => panels_from_rows(simd, b, depth, columns, to),
                _ => panels_from_columns(simd, b, depth, columns, to),
            }
        },
    )
}

#[inline(always)]
unsafe fn panels_from_rows<T: Real, S: SimdFor<T>>(simd: S, b: View<T>, depth: usize, columns: usize, to: *mut T) {
    let width = tile::width::<T, S>();
    let (whole, rest) = (columns - columns % width, columns % width);
    let padded = rest.next_multiple_of(S::COUNT);
    // SAFETY: every index stays inside the block and its panels, which the caller vouches for.
    unsafe {
        for rows in steps(depth, ROWS_AT_ONCE) {
            for column in (0..whole).step_by(width) {
                for row in rows.clone() {
                    let (from, to) = (b.start.add(row * b.strides.row + column), to.add(column * depth + row * width));
                    for lane in (0..width).step_by(S::COUNT) {
                        simd.store(to.add(lane), simd.load(from.add(lane)));
                    }
                }
            }
            for row in rows {
                let (from, to) = (b.start.add(row * b.strides.row + whole), to.add(whole * depth + row * padded));
                for lanes in steps(rest, S::COUNT) {
                    simd.store(to.add(lanes.start), simd.load_first(from.add(lanes.start), lanes.len()));
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn panels_from_columns<T: Real, S: SimdFor<T>>(simd: S, b: View<T>, depth: usize, columns: usize, to: *mut T) {
    for panel in steps(columns, tile::width::<T, S>()) {
        let padded = panel.len().next_multiple_of(S::COUNT);
        // SAFETY: the panel lies inside the block and the memory at `to`, which the caller vouches for.
        unsafe {
            let to = View::rows(to.add(panel.start * depth), padded);
            if padded != panel.len() {
                for row in 0..depth {
                    simd.store(to.at(0, row, padded - S::COUNT).start, simd.splat(T::ZERO));
                }
            }
            transpose(simd, b.at(0, 0, panel.start), depth, panel.len(), to);
        }
    }
}

/// Copies `rows` × `columns` elements of a column-major matrix into a row-major one.
///
/// # Safety
/// Those elements must be readable in `from`, and writable in `to`.
#[inline(never)]
pub(crate) unsafe fn transpose<T: Real, S: SimdFor<T>>(
    simd: S,
    from: View<T>,
    rows: usize,
    columns: usize,
    to: View<T>,
) {
    // SAFETY: every square lies inside the two matrices, which the caller vouches for.
    simd.vectorize(
        #[inline(always)]
        move || unsafe {
            let (from_stride, to_stride) = (from.strides.column, to.strides.row);
            if rows < S::COUNT || columns < S::COUNT {
                for column in 0..columns {
                    for row in 0..rows {
                        *to.start.add(row * to_stride + column) = *from.start.add(column * from_stride + row);
                    }
                }
                return;
            }
            // A square that would cross an edge moves back inside, and copies some elements again.
            for column in (0..columns).step_by(S::COUNT).map(|column| column.min(columns - S::COUNT)) {
                for row in (0..rows).step_by(S::COUNT).map(|row| row.min(rows - S::COUNT)) {
                    let square = from.start.add(column * from_stride + row);
                    simd.transpose(square, from_stride, to.start.add(row * to_stride + column), to_stride);
                }
            }
        },
    )
}
