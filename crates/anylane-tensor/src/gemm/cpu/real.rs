//! The element types of a product, and the step from each to an instruction set's vectors of it.

use std::ops::{Add, Mul};

use anylane_core::Result;
use anylane_core::simd::{Lanes, Level, Simd, Task};

use super::piece::Piece;
use super::plan::Path;
use super::{blocked, tiny, vector};

/// `f32` or `f64`.
pub(crate) trait Real:
    Copy + PartialEq + Add<Output = Self> + Mul<Output = Self> + Send + Sync + 'static
{
    const ZERO: Self;
    const ONE: Self;

    /// The nearest value to `value`.
    fn from_f64(value: f64) -> Self;

    /// Computes `piece` with `level`'s vectors; `worker` picks the scratch memory to try first.
    ///
    /// # Safety
    /// The piece's A and B must be readable, and its C writable and used by nothing else.
    unsafe fn compute(level: Level, piece: &Piece<Self>, worker: usize) -> Result<()>;
}

/// A [`Simd`] token seen through one element type, so that `Vector` and `COUNT` are not ambiguous.
pub(super) trait Machine<T>: Lanes<T> {
    const REGISTERS: usize;

    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R;
}

impl<T, S: Simd + Lanes<T>> Machine<T> for S {
    const REGISTERS: usize = <S as Simd>::REGISTERS;

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        Simd::vectorize(self, work)
    }
}

/// The arguments of [`Real::compute`], which alone makes one.
struct Compute<'a, T>(&'a Piece<T>, usize);

macro_rules! real {
    ($($real:ty),*) => {$(
        impl Real for $real {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            fn from_f64(value: f64) -> Self {
                value as Self
            }

            unsafe fn compute(level: Level, piece: &Piece<Self>, worker: usize) -> Result<()> {
                level.dispatch(Compute(piece, worker))
            }
        }

        impl Task for Compute<'_, $real> {
            type Output = Result<()>;

            fn run<S: Simd>(self, simd: S) -> Result<()> {
                let Self(piece, worker) = self;
                // SAFETY: the caller of `compute` vouches for the piece.
                unsafe {
                    match piece.path {
                        Path::Tiny => tiny::multiply(piece),
                        Path::Dots => vector::multiply(simd, piece, worker)?,
                        Path::Tiles(blocks) => blocked::multiply(simd, piece, blocks, worker)?,
                    }
                }
                Ok(())
            }
        }
    )*};
}

real!(f32, f64);
