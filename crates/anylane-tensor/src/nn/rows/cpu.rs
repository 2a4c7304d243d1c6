//! The CPU body of softmax and the norms: a row is read from memory once, and stays in the cache for the other passes.

use anylane_core::Result;
use anylane_core::simd::prefetch;
use anylane_kernel::math::norm::extreme_squares;

use super::{Rows, Scaling};
use crate::Tensor;
use crate::activation::Arithmetic;
use crate::cpu::{self, CHAINS, Chains, Real, SimdFor, Wide, Work, each_vector, fold_vectors};
use crate::dtype::with_real;

/// The sums of this many elements are added in `f64`, so that a long row loses nothing.
const BLOCK: usize = 2048;
/// How far ahead memory is asked for, in bytes.
const AHEAD: usize = 4096;

/// The result is in the type of the arithmetic.
pub(super) fn run(rows: &Rows<'_>, matrix: &Tensor, weights: &[Tensor]) -> Result<Tensor> {
    let wide = |tensor: &Tensor| tensor.widened()?.dense();
    let (input, residual) = (wide(matrix)?, rows.residual.map(wide).transpose()?);
    let (weights, len) = (weights.iter().map(wide).collect::<Result<Vec<_>>>()?, matrix.shape()[1]);
    let result = Tensor::blank(input.session(), input.shape(), input.dtype())?;
    with_real!(input.dtype(), T => {
        let input = input.host_elements::<T>()?;
        let residual = residual.as_ref().map(Tensor::host_elements).transpose()?;
        let weights = &weights.iter().map(Tensor::host_elements).collect::<Result<Vec<_>>>()?;
        cpu::fill(result, len, 2 * len, &|level, first, results| {
            let (input, residual) = (&input[first * len..], residual.map(|all: &[T]| &all[first * len..]));
            T::dispatch(level, Part { rows, len, input, residual, weights, results });
        })
    })
}

struct Part<'a, T> {
    rows: &'a Rows<'a>,
    len: usize,
    input: &'a [T],
    residual: Option<&'a [T]>,
    weights: &'a [&'a [T]],
    results: &'a mut [T],
}

impl<T: Real> Work<T> for Part<'_, T> {
    type Output = ();

    fn run<S: SimdFor<T>>(self, simd: S) {
        let Self { rows, len, input, residual, weights, results } = self;
        simd.vectorize(
            #[inline(always)]
            || {
                for (number, (row, result)) in input.chunks_exact(len).zip(results.chunks_exact_mut(len)).enumerate() {
                    if rows.scaling == Scaling::Softmax {
                        softmax(simd, row, result);
                    } else {
                        norm(simd, rows, row, residual.map(|all| &all[number * len..][..len]), weights, result);
                    }
                }
            },
        )
    }
}

/// The greatest element, or the least finite number if that is more. A NaN may be overlooked.
#[inline(always)]
pub(crate) fn greatest<T: Real, S: SimdFor<T>>(simd: S, row: &[T]) -> T {
    fold_vectors((row, T::LOWEST), Wide::splat(simd, T::LOWEST), Wide::at_least, Wide::at_least).greatest()
}

/// Stores `exp(x - greatest)` for each element of `source`, or else of `results` itself, and gives their sum.
#[inline(always)]
pub(crate) fn exponentials<T: Real, S: SimdFor<T>>(simd: S, source: Option<&[T]>, greatest: T, results: &mut [T]) -> T {
    let (greatest, mut sum) = (Wide::splat(simd, greatest), Wide::splat(simd, T::ZERO));
    let whole = results.len() - results.len() % (CHAINS * S::COUNT);
    for start in (0..whole).step_by(CHAINS * S::COUNT) {
        let (from, mut chains) = (&source.unwrap_or(results)[start..][..CHAINS * S::COUNT], [greatest; CHAINS]);
        for (chain, lanes) in chains.iter_mut().zip(from.chunks_exact(S::COUNT)) {
            if source.is_some() {
                prefetch(lanes.as_ptr().wrapping_byte_add(AHEAD));
            }
            *chain = Wide::load(simd, lanes, T::ZERO) - greatest;
        }
        let to = results[start..][..CHAINS * S::COUNT].chunks_exact_mut(S::COUNT);
        for (exponential, lanes) in Chains(chains).exp_nonpositive().0.into_iter().zip(to) {
            if source.is_some() {
                prefetch(lanes.as_ptr().wrapping_byte_add(AHEAD));
            }
            exponential.store(lanes);
            sum = sum + exponential;
        }
    }
    let (source, results) = (source.map(|source| &source[whole..]), &mut results[whole..]);
    each_vector(
        simd,
        results.len(),
        #[inline(always)]
        |lanes| {
            let x = Wide::load(simd, &source.unwrap_or(results)[lanes.clone()], T::from_f64(f64::NEG_INFINITY));
            let exponential = (x - greatest).exp_nonpositive();
            exponential.store(&mut results[lanes]);
            sum = sum + exponential;
        },
    );
    sum.sum()
}

#[inline(always)]
pub(crate) fn scale<T: Real>(row: &mut [T], factor: T) {
    row.iter_mut().for_each(|element| *element = *element * factor);
}

#[inline(always)]
fn softmax<T: Real, S: SimdFor<T>>(simd: S, row: &[T], result: &mut [T]) {
    let (greatest, mut sum) = (greatest(simd, row), 0.0);
    for (block, results) in row.chunks(BLOCK).zip(result.chunks_mut(BLOCK)) {
        sum += exponentials(simd, Some(block), greatest, results).into();
    }
    scale(result, T::from_f64(1.0 / sum));
}

/// The mean of the differences from `centre`, or of their squares.
#[inline(always)]
fn moment<T: Real, S: SimdFor<T>, const SQUARED: bool>(simd: S, row: &[T], centre: T) -> f64 {
    let (mut sum, middle) = (0.0, Wide::splat(simd, centre));
    for block in row.chunks(BLOCK) {
        let sums = fold_vectors(
            (block, centre),
            Wide::splat(simd, T::ZERO),
            #[inline(always)]
            |sum, x| if SQUARED { (x - middle).mul_add(x - middle, sum) } else { sum + (x - middle) },
            std::ops::Add::add,
        );
        sum += sums.sum().into();
    }
    sum / row.len() as f64
}

/// Stores `(x - origin) * factor` for each element of `source`, or else of `results` itself, with no overflow between.
#[cold]
fn rescale<T: Real>(source: Option<&[T]>, origin: T, factor: f64, results: &mut [T]) {
    source.into_iter().for_each(|source| results.copy_from_slice(source));
    let [before, after] = [factor.min(1.0), factor.max(1.0)].map(T::from_f64);
    results.iter_mut().for_each(|x| *x = (*x * before - origin * before) * after);
}

#[inline(always)]
fn norm<T: Real, S: SimdFor<T>>(
    simd: S,
    rows: &Rows<'_>,
    row: &[T],
    residual: Option<&[T]>,
    weights: &[&[T]],
    result: &mut [T],
) {
    if let Some(residual) = residual {
        result.iter_mut().zip(row.iter().zip(residual)).for_each(|(sum, (&x, &y))| *sum = x + y);
    }
    let (mut source, mut epsilon, mut is_rescaled) = (residual.is_none().then_some(row), rows.epsilon, false);
    let (centre, rest, variance) = loop {
        let values = source.unwrap_or(result);
        // The mean is `centre + rest`. Taken from one of the values, that of a constant row is exact.
        let (first, mut centre, mut rest) = (values[0], T::ZERO, 0.0);
        if rows.scaling == Scaling::LayerNorm {
            let distance = moment::<T, S, false>(simd, values, first);
            centre = T::from_f64(first.into() + distance);
            rest = distance - (centre.into() - first.into());
        }
        let (variance, bound) =
            (moment::<T, S, true>(simd, values, centre) - rest * rest + epsilon, extreme_squares(T::TYPE));
        if is_rescaled || (bound.recip()..=bound).contains(&variance) {
            break (centre, rest, variance);
        }
        let factor = if variance < 1.0 { bound } else { bound.recip() };
        rescale(source.take(), if rows.scaling == Scaling::LayerNorm { first } else { T::ZERO }, factor, result);
        (epsilon, is_rescaled) = (epsilon * factor * factor, true);
    };
    let factor = if variance == 0.0 { 0.0 } else { 1.0 / variance.sqrt() };
    let (centre, shift) = (Wide::splat(simd, centre), Wide::splat(simd, T::from_f64(-rest * factor)));
    let (factor, gain, bias) = (Wide::splat(simd, T::from_f64(factor)), weights[0], weights.get(1));
    each_vector(
        simd,
        result.len(),
        #[inline(always)]
        |lanes| {
            for ahead in [row.as_ptr(), residual.unwrap_or(row).as_ptr(), result.as_ptr()] {
                prefetch(ahead.wrapping_add(lanes.start).wrapping_byte_add(AHEAD));
            }
            let normal =
                (Wide::load(simd, &source.unwrap_or(result)[lanes.clone()], T::ZERO) - centre).mul_add(factor, shift);
            let gain = Wide::load(simd, &gain[lanes.clone()], T::ZERO);
            match bias {
                Some(bias) => normal.mul_add(gain, Wide::load(simd, &bias[lanes.clone()], T::ZERO)),
                None => normal * gain,
            }
            .store(&mut result[lanes]);
        },
    );
}
