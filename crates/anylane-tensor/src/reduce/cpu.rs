//! The CPU body of reductions: auto-vectorised loops, in a tree whose shape does not depend on the threads.

use anylane_core::Result;
use anylane_core::simd::{Simd, Task};
use anylane_kernel::math::norm::extreme_squares;
use bytemuck::Pod;

use super::Reduction;
use crate::DType::{F32, F64, I32, I64, U32};
use crate::cpu::Real;
use crate::dtype::with_type;
use crate::{Tensor, TensorElement, cpu};

/// The running values of a row, and the terms that each takes before it goes up the tree.
const CHAINS: usize = 32;
const TERMS: usize = 64;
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
    let segment = if inner == 1 { CHAINS * TERMS } else { TERMS };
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

/// The segments from `first` on, each of which gives `inner` results.
struct Segments<'a, T> {
    reduction: Reduction,
    all: &'a [T],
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

impl<'a, T: Accumulator> Segments<'a, T> {
    #[inline(always)]
    fn terms(&self, number: usize) -> &'a [T] {
        let &Self { all, len, inner, segment, .. } = self;
        let segments = len.div_ceil(segment);
        let (outer, start) = if segments == 1 { (number, 0) } else { (number / segments, number % segments * segment) };
        &all[(outer * len + start) * inner..][..segment.min(len - start) * inner]
    }

    fn join<S: Simd>(&mut self, simd: S, term: impl Fn(T) -> T + Copy, join: impl Fn(T, T) -> T + Copy) {
        let (results, first, inner) = (std::mem::take(&mut self.results), self.first, self.inner);
        simd.vectorize(
            #[inline(always)]
            || {
                for (number, results) in (first..).zip(results.chunks_exact_mut(inner)) {
                    let terms = self.terms(number);
                    if inner == 1 {
                        results[0] = along(terms, term, join);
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
fn absorb<T: Copy>(running: &mut [T], terms: &[T], join: impl Fn(T, T) -> T) {
    for (running, &term) in running.iter_mut().zip(terms) {
        *running = join(*running, term);
    }
}

#[inline(always)]
fn along<T: Copy>(row: &[T], term: impl Fn(T) -> T + Copy, join: impl Fn(T, T) -> T + Copy) -> T {
    let (blocks, rest) = row.as_chunks::<CHAINS>();
    let Some((first, blocks)) = blocks.split_first() else {
        return rest[1..].iter().map(|&x| term(x)).fold(term(rest[0]), join);
    };
    let mut chains = *first;
    absorb(&mut chains, first, |_, x| term(x));
    for block in blocks {
        absorb(&mut chains, block, |running, x| join(running, term(x)));
    }
    for level in (0..CHAINS.ilog2()).rev() {
        let (low, high) = chains.split_at_mut(1 << level);
        absorb(low, high, join);
    }
    rest.iter().map(|&x| term(x)).fold(chains[0], join)
}
