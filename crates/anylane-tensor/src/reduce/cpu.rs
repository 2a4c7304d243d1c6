//! The CPU body of reductions: loops that the compiler turns into vectors, in a tree whose shape the threads do not change.

use anylane_core::Result;
use anylane_core::simd::{Simd, Task};
use anylane_runtime::internal::context;
use bytemuck::Pod;

use super::Reduction;
use crate::dtype::with_type;
use crate::{DType, Tensor, cpu};

/// The running values of a row, and the terms that each takes before it goes up the tree.
const CHAINS: usize = 32;
const TERMS: usize = 64;
/// The columns that are taken at once, so that their running values stay in the nearest cache.
const COLUMNS: usize = 2048;

trait Number: Pod + PartialOrd + Send + Sync {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! numbers {
    ($($($number:ty),* => $plus:path, $times:path;)*) => {$($(
        impl Number for $number {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )*)*};
}

numbers! {
    f32, f64 => std::ops::Add::add, std::ops::Mul::mul;
    i32, i64, u32, u64 => Self::wrapping_add, Self::wrapping_mul;
}

/// Reduces the middle axis of a dense `[outer, len, inner]` that is not empty.
pub(super) fn reduce(elements: &Tensor, reduction: Reduction) -> Result<Tensor> {
    let &[outer, len, inner] = elements.shape() else { return Ok(elements.clone()) };
    let segment = if inner == 1 { CHAINS * TERMS } else { TERMS };
    let segments = len.div_ceil(segment);
    let mut partial = Tensor::blank(elements.session(), &[outer, segments, inner], elements.dtype())?;
    context(elements.session()).run_natively(|cores| {
        use DType::*;
        with_type!(elements.dtype(), T, [F32 => f32, F64 => f64, I32 => i32, I64 => i64, U32 => u32, _ => u64], {
            let all = elements.host_elements::<T>()?;
            cpu::share(cores.threads(), partial.host_mut::<T>()?, inner, segment.min(len) * inner, &|first, results| {
                cores.level().dispatch(Segments { reduction, all, results, first, len, inner, segment });
                Ok(())
            })
        })
    })?;
    if segments == 1 { Ok(partial) } else { reduce(&partial, reduction) }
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

impl<T: Number> Task for Segments<'_, T> {
    type Output = ();

    #[expect(clippy::eq_op, reason = "a NaN differs from itself")]
    fn run<S: Simd>(self, simd: S) {
        match self.reduction {
            Reduction::Sum => self.join(simd, T::plus),
            Reduction::Product => self.join(simd, T::times),
            Reduction::Max => self.join(simd, |a, b| if (a > b) | (a != a) { a } else { b }),
            Reduction::Min => self.join(simd, |a, b| if (a < b) | (a != a) { a } else { b }),
        }
    }
}

impl<T: Number> Segments<'_, T> {
    fn join<S: Simd>(self, simd: S, join: impl Fn(T, T) -> T + Copy) {
        let Self { all, results, first, len, inner, segment, .. } = self;
        let segments = len.div_ceil(segment);
        simd.vectorize(
            #[inline(always)]
            || {
                for (number, results) in (first..).zip(results.chunks_exact_mut(inner)) {
                    let (outer, start) =
                        if segments == 1 { (number, 0) } else { (number / segments, number % segments * segment) };
                    let terms = &all[(outer * len + start) * inner..][..segment.min(len - start) * inner];
                    if inner == 1 {
                        results[0] = along(terms, join);
                        continue;
                    }
                    for (first, results) in (0..).step_by(COLUMNS).zip(results.chunks_mut(COLUMNS)) {
                        results.copy_from_slice(&terms[first..][..results.len()]);
                        for row in terms.chunks_exact(inner).skip(1) {
                            absorb(results, &row[first..], join);
                        }
                    }
                }
            },
        )
    }
}

#[inline(always)]
fn absorb<T: Copy>(running: &mut [T], terms: &[T], join: impl Fn(T, T) -> T) {
    for (running, &term) in running.iter_mut().zip(terms) {
        *running = join(*running, term);
    }
}

#[inline(always)]
fn along<T: Copy>(row: &[T], join: impl Fn(T, T) -> T + Copy) -> T {
    let (blocks, rest) = row.as_chunks::<CHAINS>();
    let Some((&(mut chains), blocks)) = blocks.split_first() else {
        return rest[1..].iter().copied().fold(rest[0], join);
    };
    for block in blocks {
        absorb(&mut chains, block, join);
    }
    for level in (0..CHAINS.ilog2()).rev() {
        let (low, high) = chains.split_at_mut(1 << level);
        absorb(low, high, join);
    }
    rest.iter().copied().fold(chains[0], join)
}
