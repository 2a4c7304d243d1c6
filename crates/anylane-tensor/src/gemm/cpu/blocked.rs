//! The general GEMM, blocked after Goto and van de Geijn: a block of B stays in the second-level cache while strips of
//! A pass over it.
//!
//! Tiles read a row-major A where it lies, so only B is packed unless A is transposed.

use anylane_core::Result;

use super::pack;
use super::piece::{Piece, View};
use super::plan::{Blocks, steps};
use super::tile::{self, Tile};
use crate::cpu::scratch::Scratch;
use crate::cpu::{Real, SimdFor};

/// # Safety
/// As for [`Piece::compute`], and `blocks` must fit the scratch memory.
pub(super) unsafe fn multiply<T: Real, S: SimdFor<T>>(simd: S, piece: &Piece<T>, blocks: Blocks) -> Result<()> {
    let mut scratch = Scratch::default();
    for index in 0..piece.batch {
        for rows in steps(piece.m, blocks.rows) {
            for depth in steps(piece.k, blocks.depth) {
                let mut a = piece.a.at(index, rows.start, depth.start);
                if a.strides.column != 1 {
                    let after_b = scratch.start::<T>()?.wrapping_add(blocks.depth * blocks.columns);
                    let packed = View::rows(after_b, blocks.packed_a_stride());
                    // SAFETY: the block lies in A, and the plan leaves room for it after the packed B.
                    unsafe { pack::transpose(simd, a, rows.len(), depth.len(), packed) };
                    a = packed;
                }
                for columns in steps(piece.n, blocks.columns) {
                    let block = Piece {
                        batch: 1,
                        m: rows.len(),
                        n: columns.len(),
                        k: depth.len(),
                        a,
                        b: piece.b.at(index, depth.start, columns.start),
                        c: piece.c.at(index, rows.start, columns.start),
                        beta: if depth.start == 0 { piece.beta } else { T::ONE },
                        ..*piece
                    };
                    // SAFETY: the block lies in the piece, and is no larger than the plan allows.
                    unsafe { multiply_block(simd, &block, blocks.b_in_place, &mut scratch)? };
                }
            }
        }
    }
    Ok(())
}

/// Packs what it must of the block's B at the start of `scratch`, and runs every tile.
#[inline(always)]
unsafe fn multiply_block<T: Real, S: SimdFor<T>>(
    simd: S,
    block: &Piece<T>,
    b_in_place: bool,
    scratch: &mut Scratch,
) -> Result<()> {
    let &Piece { m, n, k, a, b, c, alpha, beta, .. } = block;
    let width = tile::width::<T, S>();
    // A row's last vector may run on into other elements of the slice, since the sums of those lanes are dropped.
    let reach = b.at(0, k - 1, n.next_multiple_of(S::COUNT)).start.cast_const();
    let in_place = match b_in_place {
        true if reach <= block.b_end => n,
        true => n - n % width,
        false => 0,
    };
    let mut packed = std::ptr::null_mut();
    if in_place < n {
        packed = scratch.start()?;
        // SAFETY: the caller vouches for the block, and that its panels fit.
        unsafe { pack::panels(simd, b.at(0, 0, in_place), k, n - in_place, packed) };
    }

    let mut row = 0;
    while row < m {
        let height = tile::height(m - row);
        for (panel, columns) in steps(n, width).enumerate() {
            let (b, b_stride) = match columns.start.checked_sub(in_place) {
                None => (b.start.wrapping_add(columns.start), b.strides.row),
                Some(offset) => (packed.wrapping_add(offset * k), columns.len().next_multiple_of(S::COUNT)),
            };
            let tile = Tile {
                depth: k,
                columns: columns.len(),
                a: a.at(0, row, 0).start,
                a_stride: a.strides.row,
                b,
                b_stride,
                c: c.at(0, row, columns.start).start,
                c_stride: c.strides.row,
                addend: c.at(0, row, columns.start).start,
                addend_stride: c.strides.row,
                alpha,
                beta,
                // The first tiles of a strip each fetch one row of the next.
                upcoming: a.at(0, row + height + panel.min(tile::ROWS - 1), 0).start,
                upcoming_stride: 1,
            };
            // SAFETY: the tile lies in the block, and its panel holds whole vectors.
            unsafe { tile::multiply(simd, height, &tile) };
        }
        row += height;
    }
    Ok(())
}
