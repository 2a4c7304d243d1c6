//! Batches of matrices so small that setting up a tile would cost more than the product.

use super::piece::Piece;
use crate::cpu::Real;

/// # Safety
/// As for [`Piece::compute`].
pub(super) unsafe fn multiply<T: Real>(piece: &Piece<T>) {
    // SAFETY: the caller vouches for the piece, and each arm passes its true sizes.
    unsafe {
        // Constant sizes unroll completely. A matrix times a vector arrives here transposed, as one row.
        match [piece.m, piece.n, piece.k] {
            [2, 2, 2] => of_size::<T, 2, 2, 2>(piece),
            [3, 3, 3] => of_size::<T, 3, 3, 3>(piece),
            [4, 4, 4] => of_size::<T, 4, 4, 4>(piece),
            [1, 2, 2] => of_size::<T, 1, 2, 2>(piece),
            [1, 3, 3] => of_size::<T, 1, 3, 3>(piece),
            [1, 4, 4] => of_size::<T, 1, 4, 4>(piece),
            _ => of_any_size(piece),
        }
    }
}

#[inline(never)]
unsafe fn of_size<T: Real, const M: usize, const N: usize, const K: usize>(piece: &Piece<T>) {
    let piece = *piece;
    for index in 0..piece.batch {
        // SAFETY: the indices stay below the piece's sizes.
        unsafe {
            let b: [[T; N]; K] =
                std::array::from_fn(|step| std::array::from_fn(|column| *piece.b.at(index, step, column).start));
            for row in 0..M {
                let mut sums = [T::ZERO; N];
                for (step, b_row) in b.iter().enumerate() {
                    let factor = *piece.a.at(index, row, step).start;
                    sums = std::array::from_fn(|column| sums[column] + factor * b_row[column]);
                }
                let c = piece.c.at(index, row, 0).start;
                for (column, sum) in sums.into_iter().enumerate() {
                    piece.update(c.add(column), sum);
                }
            }
        }
    }
}

unsafe fn of_any_size<T: Real>(piece: &Piece<T>) {
    let piece = *piece;
    for index in 0..piece.batch {
        for row in 0..piece.m {
            for column in 0..piece.n {
                // SAFETY: the indices stay below the piece's sizes.
                unsafe {
                    let term = |step| *piece.a.at(index, row, step).start * *piece.b.at(index, step, column).start;
                    let sum = (0..piece.k).fold(T::ZERO, |sum, step| sum + term(step));
                    piece.update(piece.c.at(index, row, column).start, sum);
                }
            }
        }
    }
}
