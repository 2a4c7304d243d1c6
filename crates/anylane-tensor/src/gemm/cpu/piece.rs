//! A box of C, with the parts of A and B that it needs: one thread's share of a product.

use std::ops::Range;

use super::super::problem::{Problem, Strides};
use super::plan::Path;
use crate::cpu::Real;

/// The first element of a batch of matrices, and the strides to the others.
#[derive(Clone, Copy)]
pub(crate) struct View<T> {
    pub start: *mut T,
    pub strides: Strides,
}

impl<T: Copy> View<T> {
    /// One row-major matrix.
    #[inline(always)]
    pub fn rows(start: *mut T, stride: usize) -> Self {
        Self { start, strides: Strides { batch: 0, row: stride, column: 1 } }
    }

    /// One column-major matrix.
    #[inline(always)]
    pub fn columns(start: *mut T, stride: usize) -> Self {
        Self { start, strides: Strides { batch: 0, row: 1, column: stride } }
    }

    /// The view that starts at the given element.
    #[inline(always)]
    pub fn at(self, batch: usize, row: usize, column: usize) -> Self {
        let offset = batch * self.strides.batch + row * self.strides.row + column * self.strides.column;
        Self { start: self.start.wrapping_add(offset), ..self }
    }
}

/// A product with no size 0. Only `c` is written through.
#[derive(Clone, Copy)]
pub(crate) struct Piece<T> {
    pub(super) path: Path,
    pub(super) batch: usize,
    pub(super) m: usize,
    pub(super) n: usize,
    pub(super) k: usize,
    pub(super) a: View<T>,
    pub(super) b: View<T>,
    /// The end of the slice that holds B, all of which is readable.
    pub(super) b_end: *const T,
    pub(super) c: View<T>,
    pub(super) alpha: T,
    pub(super) beta: T,
}

// SAFETY: a piece only names memory; every function that follows its pointers is unsafe, and asks for exclusion.
unsafe impl<T: Sync> Sync for Piece<T> {}

impl<T: Real> Piece<T> {
    pub(super) fn whole(problem: &Problem, path: Path, a: &[T], b: &[T], c: &mut [T]) -> Self {
        let &Problem { batch, m, n, k, .. } = problem;
        Self {
            path,
            batch,
            m,
            n,
            k,
            a: View { start: a.as_ptr().cast_mut(), strides: problem.a },
            b: View { start: b.as_ptr().cast_mut(), strides: problem.b },
            b_end: b.as_ptr_range().end,
            c: View { start: c.as_mut_ptr(), strides: Strides { batch: m * n, row: n, column: 1 } },
            alpha: T::from_f64(problem.alpha),
            beta: T::from_f64(problem.beta),
        }
    }

    /// The piece that computes the given matrices, rows and columns of this one's C.
    #[inline(always)]
    pub(super) fn part(&self, [batches, rows, columns]: [Range<usize>; 3]) -> Self {
        Self {
            batch: batches.len(),
            m: rows.len(),
            n: columns.len(),
            a: self.a.at(batches.start, rows.start, 0),
            b: self.b.at(batches.start, 0, columns.start),
            c: self.c.at(batches.start, rows.start, columns.start),
            ..*self
        }
    }

    /// Writes `alpha * sum + beta * c` to `c`, which is not read if `beta` is 0.
    ///
    /// # Safety
    /// `c` must be an element of this piece's C.
    #[inline(always)]
    pub(super) unsafe fn update(&self, c: *mut T, sum: T) {
        let product = self.alpha * sum;
        // SAFETY: the caller vouches for `c`.
        unsafe { *c = if self.beta == T::ZERO { product } else { product + self.beta * *c } }
    }
}
