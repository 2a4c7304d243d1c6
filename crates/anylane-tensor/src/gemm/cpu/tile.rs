//! The microkernel, or register tile: a few rows of A times one panel of B, summed in registers and then added to C.

use std::hint::black_box;

use anylane_core::memory::ALIGNMENT;
use anylane_core::simd::prefetch;

use crate::cpu::{Real, SimdFor};

/// The height of a full tile.
pub(crate) const ROWS: usize = 6;

/// The width of a full tile. Its sums take three quarters of the registers: 6 × 4 of 32, or 6 × 2 of 16.
pub(crate) const fn width<T, S: SimdFor<T>>() -> usize {
    S::REGISTERS / 8 * S::COUNT
}

/// The operands of one tile. All three are row-major, and B's rows hold whole vectors.
#[derive(Clone, Copy)]
pub(crate) struct Tile<T> {
    pub depth: usize,
    pub columns: usize,
    pub a: *const T,
    pub a_stride: usize,
    pub b: *const T,
    pub b_stride: usize,
    pub c: *mut T,
    pub c_stride: usize,
    /// What `beta` scales: C itself, or with a stride of 0, a bias.
    pub addend: *const T,
    pub addend_stride: usize,
    pub alpha: T,
    pub beta: T,
    /// `depth` elements, so far apart, that a later tile will read; only a hint, which need not be valid.
    pub upcoming: *const T,
    pub upcoming_stride: usize,
}

/// The height of the next tile, when `rows` are left.
pub(crate) fn height(rows: usize) -> usize {
    match rows {
        ROWS.. => ROWS,
        4.. => 4,
        2.. => 2,
        _ => 1,
    }
}

/// Computes a tile of `rows`, which [`height`] gave, and at most [`width`] columns.
///
/// # Safety
/// The tile's A, B and addend must be readable, and its C writable.
#[inline(always)]
pub(crate) unsafe fn multiply<T: Real, S: SimdFor<T>>(simd: S, rows: usize, tile: &Tile<T>) {
    // SAFETY: the caller vouches for the tile.
    unsafe {
        match rows {
            ROWS => of_height::<T, S, ROWS>(simd, tile),
            4 => of_height::<T, S, 4>(simd, tile),
            2 => of_height::<T, S, 2>(simd, tile),
            _ => of_height::<T, S, 1>(simd, tile),
        }
    }
}

#[inline(always)]
unsafe fn of_height<T: Real, S: SimdFor<T>, const HEIGHT: usize>(simd: S, tile: &Tile<T>) {
    // SAFETY: the caller vouches for the tile, and the arm taken has as many vectors as cover its columns.
    unsafe {
        if const { S::REGISTERS >= 32 } && tile.columns > 3 * S::COUNT {
            of_size::<T, S, HEIGHT, 4>(simd, tile)
        } else if const { S::REGISTERS >= 32 } && tile.columns > 2 * S::COUNT {
            of_size::<T, S, HEIGHT, 3>(simd, tile)
        } else if tile.columns > S::COUNT {
            of_size::<T, S, HEIGHT, 2>(simd, tile)
        } else {
            of_size::<T, S, HEIGHT, 1>(simd, tile)
        }
    }
}

#[inline(never)]
#[allow(clippy::needless_range_loop)]
unsafe fn of_size<T: Real, S: SimdFor<T>, const HEIGHT: usize, const VECTORS: usize>(simd: S, tile: &Tile<T>) {
    // SAFETY: the caller vouches for `HEIGHT` rows of A and C, and `depth` rows of B; of C's last vector, only the
    // lanes below `columns` are touched.
    simd.vectorize(
        #[inline(always)]
        move || unsafe {
            let &Tile { depth, a, a_stride, b, b_stride, c, c_stride, upcoming, upcoming_stride, .. } = tile;
            for row in 0..HEIGHT {
                for line in 0..=(VECTORS * size_of::<S::Vector>()).div_ceil(ALIGNMENT) {
                    prefetch(c.add(row * c_stride).wrapping_byte_add(line * ALIGNMENT));
                }
            }

            let mut sums = [[simd.splat(T::ZERO); VECTORS]; HEIGHT];
            // Opaque pointers stay in registers; otherwise the compiler derives each from the last, at every step.
            let a_rows: [_; HEIGHT] = black_box(std::array::from_fn(|row| a.add(row * a_stride)));
            // Unrolling this loop makes the compiler hoist the loads of later steps, and spill the sums to make room.
            for step in 0..depth {
                prefetch(upcoming.wrapping_add(step * upcoming_stride));
                let mut b_row = [simd.splat(T::ZERO); VECTORS];
                for vector in 0..VECTORS {
                    b_row[vector] = simd.load(b.add(step * b_stride + vector * S::COUNT));
                }
                for row in 0..HEIGHT {
                    let factor = simd.splat(*a_rows[row].add(step));
                    for vector in 0..VECTORS {
                        sums[row][vector] = simd.mul_add(factor, b_row[vector], sums[row][vector]);
                    }
                }
            }

            let (alpha, beta) = (simd.splat(tile.alpha), simd.splat(tile.beta));
            // The loop that writes C is too long to be sure of unrolling, and must not force the sums into memory.
            let mut products = [[alpha; VECTORS]; HEIGHT];
            for row in 0..HEIGHT {
                for vector in 0..VECTORS {
                    products[row][vector] = simd.mul(alpha, sums[row][vector]);
                }
            }
            let last_lanes = tile.columns - (VECTORS - 1) * S::COUNT;
            let reads_c = tile.beta != T::ZERO;
            for row in 0..HEIGHT {
                for vector in 0..VECTORS {
                    let to = c.add(row * c_stride + vector * S::COUNT);
                    let from = tile.addend.wrapping_add(row * tile.addend_stride + vector * S::COUNT);
                    let product = products[row][vector];
                    if vector + 1 < VECTORS || last_lanes == S::COUNT {
                        simd.store(to, if reads_c { simd.mul_add(beta, simd.load(from), product) } else { product });
                    } else if reads_c {
                        let sum = simd.mul_add(beta, simd.load_first(from, last_lanes), product);
                        simd.store_first(to, last_lanes, sum);
                    } else {
                        simd.store_first(to, last_lanes, product);
                    }
                }
            }
        },
    )
}
