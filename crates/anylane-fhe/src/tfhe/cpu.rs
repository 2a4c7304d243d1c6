//! The CPU body of the bootstrap, whose products go through the FFT.
//!
//! Their sums have about 45 bits, so the floats' errors stay near 2^-7, and rounding all but always gives the exact result.
#![allow(unsafe_code)]

use anylane_core::Result;
use anylane_core::simd::{Lanes, Simd, Task};
use anylane_runtime::Session;
use anylane_runtime::internal::context;

use super::Params;
use super::batch::{Batch, Sum};
use super::ciphertext::Lwe;
use super::gadget::{Torus, to_torus};
use super::keys::{Keys, for_chunks};
use crate::aligned::Aligned;
use crate::fourier::{Complexes, Fourier};
use crate::network::unrolled;

/// The accumulators that share one pass over the key. These take half of a second cache of 1 MiB.
pub(super) const TOGETHER: usize = 64;
/// Polynomials of floats are this much further apart than they are long, so that they fall in different cache sets.
const PADDING: usize = 8;
const LINE_WORDS: usize = 16;

pub(super) struct Bootstrapper {
    params: Params,
    fourier: Fourier,
    /// Transformed, and in the order of use: by step, register, row and polynomial, with real parts before imaginary ones.
    bootstrapping: Aligned<f64>,
    /// Each row starts on a cache line.
    switching: Aligned<u32>,
}

impl Bootstrapper {
    pub fn new(session: &Session, keys: &Keys) -> Result<Self> {
        let (params, len) = (keys.owner.params, keys.owner.params.len);
        let fourier = Fourier::new(len, context(session).cores().level())?;
        let (lanes, polynomials) = (fourier.lanes(), params.rows() * (params.rank + 1));
        let mut bootstrapping = Aligned::zeros(params.dimension * polynomials * len)?;
        for_chunks(session, &mut bootstrapping, polynomials * len, |step, transformed| {
            let mut values = Aligned::zeros(len)?;
            for (polynomial, words) in keys.step(step).chunks(len).enumerate() {
                values
                    .iter_mut()
                    .zip(words)
                    .for_each(|(slot, word)| *slot = f64::from(word.cast_signed()) * 2.0 / len as f64);
                fourier.forward(&mut values);
                for (part, values) in values.chunks(len / 2).enumerate() {
                    for (register, values) in values.chunks(lanes).enumerate() {
                        transformed[((register * polynomials + polynomial) * 2 + part) * lanes..][..lanes]
                            .copy_from_slice(values);
                    }
                }
            }
            Ok(())
        })?;
        let switching = keys.switching_key(session, params.words().next_multiple_of(LINE_WORDS))?;
        Ok(Self { params, fourier, bootstrapping, switching })
    }

    pub fn run(&self, session: &Session, job: &Batch<'_>) -> Result<Vec<Lwe>> {
        context(session).run_on(anylane_runtime::Executor::Native, || {
            let (mut results, threads) = (vec![Vec::new(); job.sums.len() / job.per_result], session.threads());
            let share = results.len().div_ceil(job.sums.len().div_ceil(TOGETHER).next_multiple_of(threads));
            for_chunks(session, &mut results, share, |task, results| {
                let sums = &job.sums[task * share * job.per_result..][..results.len() * job.per_result];
                self.fourier.level.dispatch(Share { bootstrapper: self, job, sums, results })
            })?;
            Ok(results.into_iter().map(|words| Lwe::on_host(job.owner, words)).collect())
        })
    }

    /// Each word of a sum, as a power of `X`.
    fn turns(&self, sum: &Sum<'_>) -> Result<Vec<u32>> {
        let (mut words, turns) = (vec![0; self.params.words()], self.params.turns());
        words[self.params.dimension] = sum.constant;
        for (times, term) in sum.terms {
            words.iter_mut().zip(term.words()?).for_each(|(sum, word)| *sum = sum.plus(word.wrapping_mul(times)));
        }
        words.iter_mut().for_each(|word| *word = turns.digit(turns.spread(*word), 0));
        Ok(words)
    }
}

/// Sets each of `target` to `finish` of the coefficients in its place of `source * X^turn` and of `source`.
#[inline(always)]
fn rotate(target: &mut [u32], source: &[u32], turn: u32, finish: impl Fn(u32, u32) -> u32) {
    let (len, sign) = (source.len(), turn << (31 - source.len().ilog2()));
    let shift = turn as usize & (len - 1);
    let (wrapped, moved) = target.split_at_mut(shift);
    for (target, from, own, sign) in
        [(wrapped, &source[len - shift..], source, !sign), (moved, source, &source[shift..], sign)]
    {
        for ((slot, &word), &own) in target.iter_mut().zip(from).zip(own) {
            *slot = finish(word.signed_by(sign), own);
        }
    }
}

/// The results that one thread makes.
struct Share<'a> {
    bootstrapper: &'a Bootstrapper,
    job: &'a Batch<'a>,
    sums: &'a [Sum<'a>],
    results: &'a mut [Vec<u32>],
}

impl Task for Share<'_> {
    type Output = Result<()>;

    fn run<S: Simd>(self, simd: S) -> Result<()> {
        let (params, Self { bootstrapper, job, sums, results }) = (self.bootstrapper.params, self);
        let turns = sums.iter().map(|sum| bootstrapper.turns(sum)).collect::<Result<Vec<_>>>()?;
        let mut accumulators = Aligned::zeros(sums.len() * params.accumulator())?;
        for (accumulator, turns) in accumulators.chunks_mut(params.accumulator()).zip(&turns) {
            rotate(
                &mut accumulator[params.long()..],
                job.table,
                turns[params.dimension].wrapping_neg(),
                |turned, _| turned,
            );
        }
        let mut step = Step {
            bootstrapper,
            spread: Aligned::zeros(params.len)?,
            floats: Aligned::zeros(params.rows() * (params.len + PADDING))?,
        };
        for (bit, key) in bootstrapper.bootstrapping.chunks(params.rows() * params.accumulator()).enumerate() {
            for (accumulator, turns) in accumulators.chunks_mut(params.accumulator()).zip(&turns) {
                step.run(simd, accumulator, turns[bit], key);
            }
        }
        let extract = |group: &[u32]| -> Vec<u32> {
            let sum = |at: usize| group[at..].iter().step_by(params.accumulator()).fold(0, |sum, &word| word.plus(sum));
            let word = |at| extracted(&params, at, sum);
            (0..params.long()).map(word).chain([sum(params.long()).plus(job.addend)]).collect()
        };
        let long: Vec<_> = accumulators.chunks(job.per_result * params.accumulator()).map(extract).collect();
        switch(simd, bootstrapper, &long, results)
    }
}

/// Word `at` of the mask that encrypts an accumulator's constant coefficient.
fn extracted(params: &Params, at: usize, accumulator: impl Fn(usize) -> u32) -> u32 {
    match at % params.len {
        0 => accumulator(at),
        power => accumulator(at + params.len - 2 * power).wrapping_neg(),
    }
}

struct Step<'a> {
    bootstrapper: &'a Bootstrapper,
    spread: Aligned<u32>,
    /// The digits for each row, and then in their place the products.
    floats: Aligned<f64>,
}

impl Step<'_> {
    /// Multiplies the accumulator by `X^turn` if `key` encrypts 1.
    fn run<S: Simd>(&mut self, simd: S, accumulator: &mut [u32], turn: u32, key: &[f64]) {
        let (Bootstrapper { params, fourier, .. }, spread, floats) =
            (self.bootstrapper, &mut self.spread[..], &mut self.floats[..]);
        let (len, stride, gadget) = (params.len, params.len + PADDING, params.bootstrap);
        simd.vectorize(
            #[inline(always)]
            move || {
                for (polynomial, words) in accumulator.chunks_exact(len).enumerate() {
                    rotate(
                        spread,
                        words,
                        turn,
                        #[inline(always)]
                        |turned, own| gadget.spread(turned.wrapping_sub(own)),
                    );
                    for level in 0..gadget.levels {
                        let digits = &mut floats[(level as usize * (params.rank + 1) + polynomial) * stride..][..len];
                        for (slot, &spread) in digits.iter_mut().zip(&*spread) {
                            *slot = gadget.digit(spread, level).cast_signed().into();
                        }
                        fourier.forward(digits);
                    }
                }
                match params.rank {
                    1 => multiply::<S, 2>(simd, params, floats, key),
                    _ => multiply::<S, 4>(simd, params, floats, key),
                }
                for (words, product) in accumulator.chunks_exact_mut(len).zip(floats.chunks_exact_mut(stride)) {
                    fourier.inverse(&mut product[..len]);
                    for (word, &float) in words.iter_mut().zip(&*product) {
                        *word = word.plus(to_torus(float));
                    }
                }
            },
        );
    }
}

/// Replaces the first `COLUMNS` polynomials with the product of them all and the key's matrix.
#[inline(always)]
fn multiply<S: Simd, const COLUMNS: usize>(simd: S, params: &Params, floats: &mut [f64], key: &[f64]) {
    let (complexes, lanes, rows) = (Complexes(simd), <S as Lanes<f64>>::COUNT, params.rows());
    let (half, stride) = (params.len / 2, params.len + PADDING);
    assert!(floats.len() == rows * stride && key.len() == rows * COLUMNS * params.len && rows >= COLUMNS);
    let (floats, mut key) = (floats.as_mut_ptr(), key.as_ptr());
    for at in (0..half).step_by(lanes) {
        let mut sums = [[simd.splat(0f64); 2]; COLUMNS];
        // SAFETY: the sizes were checked, and the level was chosen so that half a polynomial is whole registers.
        unsafe {
            for row in 0..rows {
                let digits = complexes.load(floats.add(row * stride + at), half);
                unrolled(
                    COLUMNS,
                    #[inline(always)]
                    |column| {
                        sums[column] =
                            complexes.mul_add(digits, complexes.load(key.add(2 * lanes * column), lanes), sums[column])
                    },
                );
                key = key.add(2 * lanes * COLUMNS);
            }
            unrolled(
                COLUMNS,
                #[inline(always)]
                |column| complexes.store(floats.add(column * stride + at), half, sums[column]),
            );
        }
    }
}

/// Brings ciphertexts from the long key to the short one.
fn switch<S: Simd>(
    simd: S,
    Bootstrapper { params, switching, .. }: &Bootstrapper,
    long: &[Vec<u32>],
    results: &mut [Vec<u32>],
) -> Result<()> {
    let (stride, gadget) = (params.words().next_multiple_of(LINE_WORDS), params.switch);
    let mut sums = Aligned::<u32>::zeros(long.len() * stride)?;
    simd.vectorize(
        #[inline(always)]
        || {
            for (bit, rows) in switching.chunks_exact(gadget.levels as usize * stride).enumerate() {
                for (sum, long) in sums.chunks_exact_mut(stride).zip(long) {
                    for (digit, row) in gadget
                        .unbiased_digits(long[bit])
                        .zip(rows.chunks_exact(stride))
                        .filter(|&(digit, _)| digit != 0)
                    {
                        for (sum, word) in sum.iter_mut().zip(row) {
                            *sum = sum.wrapping_sub(word.wrapping_mul(digit));
                        }
                    }
                }
            }
        },
    );
    for ((result, sum), long) in results.iter_mut().zip(sums.chunks(stride)).zip(long) {
        *result = sum[..params.words()].to_vec();
        result[params.dimension] = sum[params.dimension].plus(long[params.long()]);
    }
    Ok(())
}
