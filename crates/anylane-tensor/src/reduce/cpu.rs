//! The CPU body of reductions: auto-vectorised loops, in a tree whose shape does not depend on the threads.

use anylane_core::Result;
use anylane_core::simd::{Simd, Task};
use anylane_kernel::math::norm::extreme_squares;
use anylane_parallel::fold_unordered;
use bytemuck::Pod;

use super::Reduction;
use crate::DType::{Bool, F32, F64, I8, I32, I64, U8, U32};
use crate::cpu::Real;
use crate::dtype::with_type;
use crate::{DType, Tensor, TensorElement, cpu};

/// The terms of a row, and of a column, that are taken before their result goes up the tree.
const ROW_TERMS: usize = 2048;
const COLUMN_TERMS: usize = 64;
/// The columns that are taken at once, so that their running values stay in the nearest cache.
const COLUMNS: usize = 2048;

trait Accumulator: TensorElement + Pod + PartialOrd {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// Turns plain sums into scaled ones, and sums of squares into lengths.
    fn finish(segments: Segments<'_, Self>, divisor: f64);
}

macro_rules! numbers {
    ($($($number:ty),* => $plus:path, $times:path, $finish:expr;)*) => {$($(
        impl Accumulator for $number {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }

            fn finish(segments: Segments<'_, Self>, divisor: f64) {
                $finish(segments, divisor)
            }
        }
    )*)*};
}

numbers! {
    f32, f64 => std::ops::Add::add, std::ops::Mul::mul, Segments::finish;
    i32, i64, u32, u64 => Self::wrapping_add, Self::wrapping_mul, |_, _| ();
}

/// Reduces the middle axis of a dense `[outer, len, inner]` that is not empty. A scaled sum is divided by `divisor`.
pub(super) fn reduce(elements: &Tensor, reduction: Reduction, divisor: f64) -> Result<Tensor> {
    let &[outer, len, inner] = elements.shape() else { return Ok(elements.clone()) };
    let segment = if inner == 1 { ROW_TERMS } else { COLUMN_TERMS };
    let segments = len.div_ceil(segment);
    let partial_divisor = if segments == 1 { divisor } else { super::divisor(segment) };
    let dtype = elements.dtype();
    let partial = Tensor::blank(elements.session(), &[outer, segments, inner], dtype)?;
    let partial = with_type!(dtype, T, [F32 => f32, F64 => f64, I32 => i32, I64 => i64, U32 => u32, _ => u64], {
        let all = elements.host_elements::<T>()?;
        cpu::fill(partial, inner, segment.min(len) * inner, &|level, first, results| {
            let mut segments = Segments { reduction, all, results, first, len, inner, segment };
            level.dispatch(&mut segments);
            T::finish(segments, partial_divisor);
        })
    })?;
    if segments == 1 { Ok(partial) } else { reduce(&partial, reduction, divisor / partial_divisor) }
}

/// As [`reduce`], for the sum of narrower integers in `dtype`, with no wide copy of them.
pub(super) fn widening_sum(elements: &Tensor, dtype: DType) -> Result<Tensor> {
    fn typed<S: Pod + Sync, T: Accumulator + From<S>>(elements: &Tensor) -> Result<Tensor> {
        let &[outer, len, inner] = elements.shape() else { return Ok(elements.clone()) };
        // Integers round nothing, so their segments are only as short as the threads need.
        let segment = 16 * if inner == 1 { ROW_TERMS } else { COLUMN_TERMS };
        let (partial, all) = (
            Tensor::blank(elements.session(), &[outer, len.div_ceil(segment), inner], T::DTYPE)?,
            elements.host_elements::<S>()?,
        );
        let partial = cpu::fill(partial, inner, segment.min(len) * inner, &|level, first, results: &mut [T]| {
            level.dispatch(Widening(Segments { reduction: Reduction::Sum, all, results, first, len, inner, segment }));
        })?;
        if len <= segment { Ok(partial) } else { reduce(&partial, Reduction::Sum, 1.0) }
    }
    match elements.dtype() {
        Bool => typed::<u8, i64>(elements),
        I8 => typed::<i8, i64>(elements),
        I32 => typed::<i32, i64>(elements),
        U8 => typed::<u8, u64>(elements),
        U32 => typed::<u32, u64>(elements),
        _ => reduce(&elements.cast(dtype)?, Reduction::Sum, 1.0),
    }
}

struct Widening<'a, S, T>(Segments<'a, T, S>);

impl<S: Copy, T: Accumulator + From<S>> Task for Widening<'_, S, T> {
    type Output = ();

    fn run<V: Simd>(mut self, simd: V) {
        self.0.join(simd, T::from, T::plus);
    }
}

/// The segments from `first` on, each of which gives `inner` results.
struct Segments<'a, T, S = T> {
    reduction: Reduction,
    all: &'a [S],
    results: &'a mut [T],
    first: usize,
    len: usize,
    inner: usize,
    segment: usize,
}

impl<T: Accumulator> Task for &mut Segments<'_, T> {
    type Output = ();

    #[expect(clippy::eq_op, reason = "a NaN differs from itself")]
    fn run<S: Simd>(self, simd: S) {
        match self.reduction {
            Reduction::Max => self.join(simd, |x| x, |a, b| if (a > b) | (a != a) { a } else { b }),
            Reduction::Min => self.join(simd, |x| x, |a, b| if (a < b) | (a != a) { a } else { b }),
            // With constant guards, the loops that never run on this type are not compiled.
            _ if const { matches!(T::DTYPE, I32 | U32) } => unreachable!("integers are accumulated in 64 bits"),
            Reduction::Norm if const { T::DTYPE.is_float() } => self.join(simd, |x| x.times(x), T::plus),
            Reduction::Product => self.join(simd, |x| x, T::times),
            _ => self.join(simd, |x| x, T::plus),
        }
    }
}

impl<T: Accumulator + Real> Segments<'_, T> {
    /// A sum that has overflowed, or whose squares may have vanished, is taken again of scaled terms.
    fn finish(mut self, divisor: f64) {
        let (results, inner, bound) = (std::mem::take(&mut self.results), self.inner, extreme_squares(T::TYPE));
        let again = |at: usize, term: &dyn Fn(f64) -> f64| {
            let terms = self.terms(self.first + at / inner)[at % inner..].iter().step_by(inner);
            terms.map(|&x| term(x.into())).sum::<f64>()
        };
        let (scale, usual) = (divisor.recip(), bound.recip()..=bound);
        let results = results.iter_mut().enumerate();
        match self.reduction {
            Reduction::ScaledSum => results.for_each(|(at, sum)| {
                let plain: f64 = (*sum).into();
                *sum = T::from_f64(if plain.is_finite() { plain * scale } else { again(at, &|x| x * scale) });
            }),
            Reduction::Norm => results.for_each(|(at, sum)| {
                let squares: f64 = (*sum).into();
                let factor = if squares < 1.0 { bound } else { bound.recip() };
                *sum = T::from_f64(match usual.contains(&squares) {
                    true => squares.sqrt(),
                    false => again(at, &|x| (x * factor).powi(2)).sqrt() / factor,
                });
            }),
            _ => {}
        }
    }
}

impl<'a, T: Accumulator, S: Copy> Segments<'a, T, S> {
    #[inline(always)]
    fn terms(&self, number: usize) -> &'a [S] {
        let &Self { all, len, inner, segment, .. } = self;
        let segments = len.div_ceil(segment);
        let (outer, start) = if segments == 1 { (number, 0) } else { (number / segments, number % segments * segment) };
        &all[(outer * len + start) * inner..][..segment.min(len - start) * inner]
    }

    fn join<V: Simd>(&mut self, simd: V, term: impl Fn(S) -> T + Copy, join: impl Fn(T, T) -> T + Copy) {
        let (results, first, inner) = (std::mem::take(&mut self.results), self.first, self.inner);
        simd.vectorize(
            #[inline(always)]
            || {
                for (number, results) in (first..).zip(results.chunks_exact_mut(inner)) {
                    let terms = self.terms(number);
                    if inner == 1 {
                        results[0] = fold_unordered(terms, term, join);
                        continue;
                    }
                    for (first, results) in (0..).step_by(COLUMNS).zip(results.chunks_mut(COLUMNS)) {
                        absorb(results, &terms[first..], |_, x| term(x));
                        for row in terms.chunks_exact(inner).skip(1) {
                            absorb(results, &row[first..], |running, x| join(running, term(x)));
                        }
                    }
                }
            },
        );
        self.results = results;
    }
}

#[inline(always)]
fn absorb<T: Copy, S: Copy>(running: &mut [T], terms: &[S], join: impl Fn(T, S) -> T) {
    for (running, &term) in running.iter_mut().zip(terms) {
        *running = join(*running, term);
    }
}
