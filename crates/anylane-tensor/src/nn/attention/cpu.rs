//! The CPU body of attention, tiled as FlashAttention is (Dao et al., 2022): blocks of keys stream past a block of
//! queries, each with the running maximum and sum of an online softmax.
#![allow(unsafe_code)]

use std::ops::Range;

use anylane_core::Result;
use anylane_runtime::internal::context;

use super::{MOST_DEPTH, Problem, Sizes, Undefined, few};
use crate::Tensor;
use crate::activation::Arithmetic;
use crate::cpu::scratch::{self, Scratch};
use crate::cpu::{Real, SimdFor, Wide, Work, task_size};
use crate::dtype::with_real;
use crate::gemm::cpu::tile::{self, Tile};
use crate::gemm::cpu::{View, pack, steps};
use crate::layout::Layout;
use crate::nn::rows::cpu::{exponentials, greatest, scale};

/// The queries that share the packing of a block of keys, and the keys in that block.
const QUERIES: usize = 384;
const KEYS: usize = 240;
/// The queries whose scores are held at once, which lets the steps of their softmaxes overlap.
const STRIP: usize = 2 * tile::ROWS;
const FEW_QUERIES: usize = 4;
const _: () = assert!((2 * MOST_DEPTH + STRIP) * KEYS * size_of::<f64>() <= scratch::BYTES);

/// A batch of matrices with contiguous rows.
struct Matrices<T> {
    storage: *mut T,
    heads: Layout,
    stride: usize,
}

// SAFETY: only the result's are written, and each task writes its own rows.
unsafe impl<T> Sync for Matrices<T> {}

impl<T: Copy> Matrices<T> {
    fn new(storage: *const T, layout: &Layout) -> Self {
        let rows = layout.shape.len() - 2;
        Self { storage: storage.cast_mut(), heads: layout.permuted(0..rows), stride: layout.strides[rows] as usize }
    }

    fn of(&self, head: usize) -> View<T> {
        View::rows(self.storage.wrapping_add(self.heads.place(head)), self.stride)
    }
}

/// Fills `region` of `result`, which has the type of the arithmetic.
pub(super) fn run(problem: &Problem, result: &mut Tensor, region: &Layout) -> Result<()> {
    let rows = |tensor: &Tensor| tensor.widened()?.in_rows();
    // Keys are transposed as they are packed, so they may as well lie that way already.
    let key = problem.key.widened()?;
    let keys_in_columns = key.layout.strides[key.rank() - 2] == 1 && key.layout.strides[key.rank() - 1] > 1;
    let key = if keys_in_columns { key.transpose(-1, -2)? } else { key }.in_rows()?;
    let (query, value, mask) = (rows(&problem.query)?, rows(&problem.value)?, problem.mask_rows()?);
    context(query.session()).run_natively(|cores| {
        with_real!(query.dtype(), T => {
            let matrices = |tensor: &Tensor| tensor.host::<T>().map(|all| Matrices::new(all.as_ptr(), &tensor.layout));
            let operands = Operands {
                problem,
                query: matrices(&query)?,
                key: matrices(&key)?,
                keys_in_columns,
                value: matrices(&value)?,
                mask: mask.as_ref().map(matrices).transpose()?,
                mask_is_column: mask.as_ref().is_some_and(|mask| mask.shape().last() == Some(&1)),
                result: Matrices::new(result.host_mut::<T>()?.as_mut_ptr(), region),
            };
            let (Sizes { queries, keys, depth, value_depth }, heads) = (problem.sizes, operands.query.heads.len());
            let threads = cores.threads();
            let wanted = if threads.count() > 1 { (2 * threads.count()).div_ceil(heads) } else { 1 };
            let height = queries.div_ceil(queries.div_ceil(QUERIES).max(wanted)).next_multiple_of(STRIP);
            let blocks = heads * queries.div_ceil(height);
            let share = task_size(threads, blocks, height * keys * (depth + value_depth) / 16);
            let task = |first: usize| T::dispatch(cores.level(), Blocks(&operands, height, first..blocks.min(first + share)));
            threads.for_each(blocks.div_ceil(share), &|index| task(index * share))
        })
    })
}

struct Operands<'a, T> {
    problem: &'a Problem,
    query: Matrices<T>,
    key: Matrices<T>,
    keys_in_columns: bool,
    value: Matrices<T>,
    mask: Option<Matrices<T>>,
    mask_is_column: bool,
    result: Matrices<T>,
}

/// Some of the blocks of so many queries, counted through all the heads.
struct Blocks<'a, T>(&'a Operands<'a, T>, usize, Range<usize>);

impl<T: Real> Work<T> for Blocks<'_, T> {
    type Output = Result<()>;

    fn run<S: SimdFor<T>>(self, simd: S) -> Result<()> {
        let (Self(operands, height, blocks), mut scratch) = (self, Scratch::default());
        let queries = operands.problem.sizes.queries;
        for block in blocks {
            let (head, first) = (block / queries.div_ceil(height), block % queries.div_ceil(height) * height);
            // SAFETY: the block lies in the operands, and no other task has it.
            unsafe { operands.attend(simd, head, first..queries.min(first + height), scratch.start()?) };
        }
        Ok(())
    }
}

/// `c = alpha * a * b + beta * c`, for a `b` that [`pack::panels`] made.
///
/// # Safety
/// The matrices have those sizes.
#[inline(always)]
unsafe fn multiply<T: Real, S: SimdFor<T>>(
    simd: S,
    [m, n, k]: [usize; 3],
    (a, b, c): (View<T>, *mut T, View<T>),
    [alpha, beta]: [T; 2],
) {
    let mut row = 0;
    while row < m {
        let height = tile::height(m - row);
        for columns in steps(n, tile::width::<T, S>()) {
            let (a, to) = (a.at(0, row, 0), c.at(0, row, columns.start).start);
            let tile = Tile {
                depth: k,
                columns: columns.len(),
                a: a.start,
                a_stride: a.strides.row,
                b: b.wrapping_add(columns.start * k),
                b_stride: columns.len().next_multiple_of(S::COUNT),
                c: to,
                c_stride: c.strides.row,
                addend: to,
                addend_stride: c.strides.row,
                alpha,
                beta,
                upcoming: a.start,
                upcoming_stride: 0,
            };
            // SAFETY: the caller vouches for the sizes.
            unsafe { tile::multiply(simd, height, &tile) };
        }
        row += height;
    }
}

impl<T: Real> Operands<'_, T> {
    /// # Safety
    /// The head and the queries exist, nothing else uses their results, and `scratch` is a [`Scratch`]'s.
    unsafe fn attend<S: SimdFor<T>>(&self, simd: S, head: usize, queries: Range<usize>, scratch: *mut T) {
        let Sizes { keys, depth, value_depth, .. } = self.problem.sizes;
        let seen_by = |query: usize| (self.problem.seen_by_first + query as isize).clamp(0, keys as isize) as usize;
        let (query, key, value, result) =
            (self.query.of(head), self.key.of(head), self.value.of(head), self.result.of(head));
        let key = if self.keys_in_columns { key } else { View::columns(key.start, key.strides.row) };
        let mask = self.mask.as_ref().map(|mask| mask.of(head));
        let (scores, packed_keys) = (View::rows(scratch, KEYS), scratch.wrapping_add(STRIP * KEYS));
        let (packed_values, factor) = (packed_keys.wrapping_add(depth * KEYS), T::from_f64(self.problem.scale));
        let (mut greatests, mut sums) = ([T::LOWEST; QUERIES], [T::ZERO; QUERIES]);
        // SAFETY: each range lies in its operand, and the constants leave room for the blocks in the scratch memory.
        simd.vectorize(
            #[inline(always)]
            || unsafe {
                let row_of = |view: View<T>, row: usize, len: usize| {
                    std::slice::from_raw_parts_mut(view.at(0, row, 0).start, len)
                };
                queries.clone().for_each(|row| row_of(result, row, value_depth).fill(T::ZERO));
                // For a few queries, as in decoding, packing would cost more than the products.
                let is_in_place = self.problem.sizes.queries <= FEW_QUERIES && !self.keys_in_columns;
                for block in steps(seen_by(queries.end - 1), KEYS) {
                    let (keys, values) = (key.at(0, 0, block.start), value.at(0, block.start, 0));
                    if !is_in_place {
                        pack::panels(simd, keys, depth, block.len(), packed_keys);
                        pack::panels(simd, values, block.len(), value_depth, packed_values);
                    }
                    for strip in
                        steps(queries.len(), STRIP).filter(|strip| seen_by(queries.start + strip.end - 1) > block.start)
                    {
                        let (first, mut before) = (queries.start + strip.start, [T::ZERO; STRIP]);
                        let operands = (query.at(0, first, 0), packed_keys, scores);
                        match is_in_place {
                            true => {
                                few::scores(simd, [strip.len(), block.len(), depth], (operands.0, keys, scores), factor)
                            }
                            false => multiply(simd, [strip.len(), block.len(), depth], operands, [factor, T::ZERO]),
                        }
                        for (row, running) in greatests[strip.clone()].iter_mut().enumerate() {
                            let scores = row_of(scores, row, block.len());
                            if let Some(mask) = mask.filter(|_| self.mask_is_column) {
                                let mask = *mask.at(0, first + row, 0).start;
                                scores.iter_mut().for_each(|score| *score = *score + mask);
                            } else if let Some(mask) = mask {
                                let mask =
                                    std::slice::from_raw_parts(mask.at(0, first + row, block.start).start, block.len());
                                scores.iter_mut().zip(mask).for_each(|(score, &mask)| *score = *score + mask);
                            }
                            scores[seen_by(first + row).clamp(block.start, block.end) - block.start..]
                                .fill(T::from_f64(f64::NEG_INFINITY));
                            let greatest = greatest(simd, scores);
                            before[row] =
                                std::mem::replace(running, if greatest > *running { greatest } else { *running });
                        }
                        for (row, (sum, &greatest)) in
                            sums[strip.clone()].iter_mut().zip(&greatests[strip.clone()]).enumerate()
                        {
                            if block.start > 0 && before[row] != greatest {
                                let shrink = Wide::splat(simd, before[row] - greatest).exp_nonpositive().greatest();
                                scale(row_of(result, first + row, value_depth), shrink);
                                *sum = *sum * shrink;
                            }
                            *sum = *sum + exponentials(simd, None, greatest, row_of(scores, row, block.len()));
                        }
                        let operands = (scores, packed_values, result.at(0, first, 0));
                        match is_in_place {
                            true => few::add_values(
                                simd,
                                [strip.len(), value_depth, block.len()],
                                (scores, values, operands.2),
                            ),
                            false => multiply(simd, [strip.len(), value_depth, block.len()], operands, [T::ONE; 2]),
                        }
                    }
                }
                for (row, sum) in queries.zip(sums) {
                    let row = row_of(result, row, value_depth);
                    match self.problem.undefined {
                        Undefined::Zeros if sum == T::ZERO => row.fill(T::ZERO),
                        Undefined::Unweighted if sum == T::ZERO => {}
                        Undefined::Unweighted if sum.into().is_nan() => {
                            row.fill(T::ZERO);
                            for key in 0..keys {
                                let terms = std::slice::from_raw_parts(value.at(0, key, 0).start, value_depth);
                                row.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = *sum + T::ZERO * term);
                            }
                        }
                        _ => scale(row, T::ONE / sum),
                    }
                }
            },
        )
    }
}
