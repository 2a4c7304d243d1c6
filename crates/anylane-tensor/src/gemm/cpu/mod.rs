//! The CPU body of the matrix product: it checks a problem, cuts C into pieces, and runs them on threads.
//!
//! The order in which an element's terms are summed depends on the problem and the machine alone, never on how C is
//! cut, so every thread count gives the same bits.
#![allow(unsafe_code)]

mod blocked;
pub(crate) mod pack;
mod packed;
mod piece;
mod plan;
#[cfg(test)]
mod tests;
pub(crate) mod tile;
mod tiny;
mod vector;

use anylane_core::simd::Level;
use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::internal::Threads;

use self::piece::Piece;
use self::plan::Path;

pub(crate) use self::packed::{Codes, Epilogue, Packed, Run, Strip, panel_width};
pub(crate) use self::piece::View;
pub(crate) use self::plan::{Grid, even_step, fitting, steps};
use super::problem::{Problem, Strides};
use crate::cpu::{Real, SimdFor, Work};

/// Computes `C = alpha * A * B + beta * C`.
///
/// A slice may be longer than the problem needs. C is not read if `beta` is 0; A and B are read whatever `alpha` is.
pub(crate) fn multiply<T: Real>(
    level: Level,
    threads: Threads<'_>,
    problem: &Problem,
    a: &[T],
    b: &[T],
    c: &mut [T],
) -> Result<()> {
    let &Problem { batch, m, n, k, .. } = problem;
    if batch == 0 || m == 0 || n == 0 {
        return Ok(());
    }
    let outputs = require("C", [batch, m, n], c.len(), batch.checked_mul(m).and_then(|rows| rows.checked_mul(n)))?;
    if k == 0 {
        scale(&mut c[..outputs], T::from_f64(problem.beta));
        return Ok(());
    }
    let problem = Problem::stacked(Problem {
        a: checked_strides("A", [batch, m, k], problem.a, a.len())?,
        b: checked_strides("B", [batch, k, n], problem.b, b.len())?,
        ..*problem
    });
    let (problem, a, b) = match plan::transposed_if_column(problem) {
        Some(transposed) => (transposed, b, a),
        None => (problem, a, b),
    };

    let whole = Piece::whole(&problem, Path::choose::<T>(&problem), a, b, c);
    // SAFETY: the lengths were checked above, `c` is borrowed exclusively, and the pieces do not overlap.
    Grid::for_each::<T>(&problem, threads, &|ranges| unsafe { whole.part(ranges).compute(level) })
}

impl<T: Real> Piece<T> {
    /// Computes it with `level`'s vectors.
    ///
    /// # Safety
    /// Its A and B must be readable, and its C writable and used by nothing else.
    unsafe fn compute(&self, level: Level) -> Result<()> {
        struct Vouched<'a, T>(&'a Piece<T>);
        impl<T: Real> Work<T> for Vouched<'_, T> {
            type Output = Result<()>;

            fn run<S: SimdFor<T>>(self, simd: S) -> Result<()> {
                // SAFETY: the caller of `compute` vouches for the piece.
                unsafe {
                    match self.0.path {
                        Path::Tiny => tiny::multiply(self.0),
                        Path::Dots => vector::multiply(simd, self.0)?,
                        Path::Tiles(blocks) => blocked::multiply(simd, self.0, blocks)?,
                    }
                }
                Ok(())
            }
        }
        T::dispatch(level, Vouched(self))
    }
}

fn scale<T: Real>(c: &mut [T], beta: T) {
    if beta == T::ZERO {
        c.fill(T::ZERO);
    } else {
        c.iter_mut().for_each(|element| *element = beta * *element);
    }
}

/// Checks that a slice of `length` holds an operand of a shape with no 0, and gives axes of one element stride 1.
fn checked_strides(name: &str, shape: [usize; 3], strides: Strides, length: usize) -> Result<Strides> {
    let mut axes = shape.into_iter().zip([strides.batch, strides.row, strides.column]);
    let span = axes.try_fold(1usize, |span, (size, stride)| span.checked_add((size - 1).checked_mul(stride)?));
    require(name, shape, length, span)?;
    let row = if shape[1] == 1 { 1 } else { strides.row };
    let column = if shape[2] == 1 { 1 } else { strides.column };
    if row != 1 && column != 1 {
        bail!("matmul", "{name} has strides {row} and {column}, but its rows or columns must be contiguous");
    }
    Ok(Strides { batch: if shape[0] == 1 { 0 } else { strides.batch }, row, column })
}

fn require(name: &str, shape: [usize; 3], length: usize, needed: Option<usize>) -> Result<usize> {
    match needed {
        Some(needed) if needed <= length => Ok(needed),
        Some(needed) => bail!("matmul", "{name} {shape:?} spans {needed} elements, but has {length}"),
        None => Err(Error::limit("matmul", format_args!("{name} {shape:?} spans more than the address space"))),
    }
}
