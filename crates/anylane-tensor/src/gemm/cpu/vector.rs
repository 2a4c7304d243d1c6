//! The matrix-vector product (GEMV) as dot products: one row of A times the contiguous columns of B.
//!
//! Where B's rows are contiguous instead, tiles one row high stream it.

use anylane_core::Result;

use super::piece::Piece;
use super::plan::steps;
use crate::cpu::scratch::{self, Scratch};
use crate::cpu::{Real, SimdFor};

/// The most terms that one pass sums, so that its part of A's row fits the scratch memory and stays in cache.
const DEPTH: usize = 16 << 10;
const _: () = assert!(DEPTH * size_of::<f64>() <= scratch::BYTES);

/// # Safety
/// As for [`Piece::compute`], and the piece must have one row, and a B with contiguous columns.
pub(super) unsafe fn multiply<T: Real, S: SimdFor<T>>(simd: S, piece: &Piece<T>) -> Result<()> {
    let mut scratch = Scratch::default();
    for index in 0..piece.batch {
        for depth in steps(piece.k, DEPTH) {
            let mut block = Piece {
                batch: 1,
                k: depth.len(),
                a: piece.a.at(index, 0, depth.start),
                b: piece.b.at(index, depth.start, 0),
                c: piece.c.at(index, 0, 0),
                beta: if depth.start == 0 { piece.beta } else { T::ONE },
                ..*piece
            };
            // SAFETY: the block lies in the piece, and its row of A fits the scratch memory.
            unsafe {
                if block.a.strides.column != 1 {
                    let gathered = scratch.start::<T>()?;
                    for step in 0..block.k {
                        *gathered.add(step) = *block.a.at(0, 0, step).start;
                    }
                    block.a.start = gathered;
                }
                simd.vectorize(
                    #[inline(always)]
                    || {
                        let grouped = block.n - block.n % 4;
                        for column in (0..grouped).step_by(4) {
                            dots::<T, S, 4>(simd, &block, column);
                        }
                        for column in grouped..block.n {
                            dots::<T, S, 1>(simd, &block, column);
                        }
                    },
                );
            }
        }
    }
    Ok(())
}

/// Computes `COLUMNS` elements of C from `first` on, for a contiguous row of A. Two sums for each hide the latency.
#[inline(always)]
unsafe fn dots<T: Real, S: SimdFor<T>, const COLUMNS: usize>(simd: S, block: &Piece<T>, first: usize) {
    let (a, b, stride) = (block.a.start, block.b.at(0, 0, first).start, block.b.strides.column);
    let paired = block.k - block.k % (2 * S::COUNT);
    let mut sums = [[simd.splat(T::ZERO); 2]; COLUMNS];
    // SAFETY: every load stays below `k` in the row or in one of the columns, which the caller vouches for.
    unsafe {
        for pair in (0..paired).step_by(2 * S::COUNT) {
            for half in 0..2 {
                let step = pair + half * S::COUNT;
                let row = simd.load(a.add(step));
                for (column, sums) in sums.iter_mut().enumerate() {
                    sums[half] = simd.mul_add(row, simd.load(b.add(column * stride + step)), sums[half]);
                }
            }
        }
        for lanes in steps(block.k - paired, S::COUNT) {
            let step = paired + lanes.start;
            let row = simd.load_first(a.add(step), lanes.len());
            for (column, sums) in sums.iter_mut().enumerate() {
                sums[0] = simd.mul_add(row, simd.load_first(b.add(column * stride + step), lanes.len()), sums[0]);
            }
        }
        for (column, [even, odd]) in sums.into_iter().enumerate() {
            block.update(block.c.start.add(first + column), simd.sum(simd.add(even, odd)));
        }
    }
}
