//! From the shapes of two tensors to the batches of products that a body computes.

use anylane_core::{Error, Result};
use smallvec::SmallVec;

use super::Gemm;
use super::problem::{Problem, Strides};
use crate::tensor::{Shape, volume};

/// An axis of the batch, with the stride of each operand along it: 0 where it is broadcast.
#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    strides: [usize; 2],
}

pub(super) struct Product {
    pub shape: Shape,
    pub problem: Problem,
    /// The axes of the batch that one stride for each operand cannot cover, innermost first.
    outer: SmallVec<[Axis; 4]>,
}

/// The batch axes of an operand, its rows and columns, and the strides of those.
fn as_matrices(shape: &[usize], transposed: bool, on_the_left: bool) -> Option<(&[usize], [usize; 2], [usize; 2])> {
    Some(match *shape {
        [] => return None,
        [len] if on_the_left => (&[], [1, len], [len, 1]),
        [len] => (&[], [len, 1], [1, 1]),
        [ref batch @ .., rows, columns] if transposed => (batch, [columns, rows], [1, columns]),
        [ref batch @ .., rows, columns] => (batch, [rows, columns], [columns, 1]),
    })
}

impl Product {
    pub fn new(a: &[usize], b: &[usize], options: Gemm) -> Result<Self> {
        let refuse = |cause: &str| {
            let [left, right] = options.transposes.map(|transposed| if transposed { " transposed" } else { "" });
            Error::argument("gemm", format_args!("{a:?}{left} x {b:?}{right}: {cause}"))
        };
        let operands = as_matrices(a, options.transposes[0], true).zip(as_matrices(b, options.transposes[1], false));
        let ((batch_a, [m, k], strides_a), (batch_b, [inner, n], strides_b)) =
            operands.ok_or_else(|| refuse("a scalar is not a matrix"))?;
        if k != inner {
            return Err(refuse("the inner sizes differ"));
        }

        let (mut shape, mut axes) = (Shape::new(), SmallVec::<[Axis; 4]>::new());
        let mut blocks = [m * k, k * n];
        for from_end in 1..=batch_a.len().max(batch_b.len()) {
            let sizes = [batch_a, batch_b].map(|batch| batch.len().checked_sub(from_end).map_or(1, |axis| batch[axis]));
            let size = match sizes {
                [size, 1] | [1, size] => size,
                [left, right] if left == right => left,
                _ => return Err(refuse("the batch sizes differ, and neither is 1")),
            };
            let strides = [0, 1].map(|operand| if sizes[operand] == 1 { 0 } else { blocks[operand] });
            blocks = [0, 1].map(|operand| blocks[operand] * sizes[operand]);
            shape.insert(0, size);
            match axes.last_mut() {
                _ if size == 1 => {}
                Some(inner) if inner.strides.map(|stride| stride * inner.size) == strides => {
                    inner.size = inner.size.saturating_mul(size)
                }
                _ => axes.push(Axis { size, strides }),
            }
        }
        shape.extend([(m, a), (n, b)].into_iter().filter(|(_, operand)| operand.len() > 1).map(|(size, _)| size));
        volume("gemm", &shape)?;

        let batch = if axes.is_empty() { Axis { size: 1, strides: [0; 2] } } else { axes.remove(0) };
        let strides =
            |operand: usize, [row, column]: [usize; 2]| Strides { batch: batch.strides[operand], row, column };
        let Gemm { alpha, beta, .. } = options;
        let problem =
            Problem { batch: batch.size, m, n, k, a: strides(0, strides_a), b: strides(1, strides_b), alpha, beta };
        Ok(Self { shape, problem, outer: axes })
    }

    /// Where each run of the problem starts in A, B and C.
    pub fn offsets(&self) -> impl Iterator<Item = [usize; 3]> {
        (0..self.outer.iter().map(|axis| axis.size).product()).map(|run: usize| {
            let (mut rest, mut offsets) = (run, [0, 0, run * self.problem.batch * self.problem.m * self.problem.n]);
            for axis in &self.outer {
                (0..2).for_each(|operand| offsets[operand] += rest % axis.size * axis.strides[operand]);
                rest /= axis.size;
            }
            offsets
        })
    }
}
