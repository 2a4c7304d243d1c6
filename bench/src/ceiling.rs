//! The least time that some work could take on this core: its count of one operation, at that operation's own best rate.

use std::hint::black_box;
use std::marker::PhantomData;

use anylane::Capabilities;
use anylane::curve::bls12_381::{Fq, Fr};
use anylane::field::{Fp, Modulus};
use anylane_core::simd::{self, Lanes, Level, Simd};
use anylane_field::packed::{self, Packed};

use crate::Outcome;
use crate::table::time;

/// What bounds a row, and how much of it the row needs.
#[derive(Clone, Copy)]
pub enum Ceiling {
    /// Bytes that are read, and as many written.
    Copy(usize),
    /// Multiply-adds of numbers that have so many bytes.
    MultiplyAdds { count: usize, bytes: usize },
    /// Products in a prime field whose elements have so many bytes.
    Products { count: usize, bytes: usize },
}

impl Ceiling {
    /// Pippenger's method at its best window, at five products and a square for each affine addition. With `tables`, all
    /// windows share their buckets. Otherwise GLV doubles the terms and halves their 256 bits.
    pub fn of_msm(len: usize, degree: usize, bytes: usize, tables: bool) -> Self {
        let additions = |width: usize| match tables {
            true => len * 256usize.div_ceil(width) + (1 << (width - 1)),
            false => (2 * len + (1 << (width - 1))) * 128usize.div_ceil(width),
        };
        let fewest = (1..24).map(additions).fold(usize::MAX, usize::min);
        Self::Products { count: fewest * if degree == 1 { 6 } else { 5 * 3 + 2 }, bytes }
    }

    /// Measures the rate now, so that the machine is as busy as it was for the row.
    pub fn seconds(self, allowed: Capabilities) -> Outcome<f64> {
        let level = Level::best(allowed);
        match self {
            Self::Copy(bytes) => {
                let (from, mut to) = (vec![1u8; bytes], vec![2u8; bytes]);
                seconds_for(1, || {
                    black_box(&mut to).copy_from_slice(&from);
                    1
                })
            }
            Self::MultiplyAdds { count, bytes } => seconds_for(count, || level.dispatch(MultiplyAdds) * 4 / bytes),
            Self::Products { count, bytes: 32 } => seconds_for(count, || products(Fr::GENERATOR, allowed)),
            Self::Products { count, .. } => seconds_for(count, || products(Fq::GENERATOR, allowed)),
        }
    }
}

/// The time of `count` operations, where `run` gives the number that it did.
fn seconds_for(count: usize, mut run: impl FnMut() -> usize) -> Outcome<f64> {
    (0..20).try_fold(f64::INFINITY, |best, _| {
        let mut done = 0;
        let seconds = time(|| {
            done = run();
            Ok(())
        })?;
        Ok(best.min(seconds * count as f64 / done as f64))
    })
}

/// Enough chains of `f32` to hide the latency, which still fit in 16 registers.
struct MultiplyAdds;

impl simd::Task for MultiplyAdds {
    type Output = usize;

    fn run<S: Simd>(self, simd: S) -> usize {
        const TURNS: usize = 1 << 20;
        simd.vectorize(
            #[inline(always)]
            || {
                let half = Lanes::<f32>::splat(simd, black_box(0.5));
                let mut chains = black_box([half; 12]);
                for _ in 0..TURNS {
                    for chain in &mut chains {
                        *chain = Lanes::<f32>::mul_add(simd, *chain, half, half);
                    }
                }
                black_box(chains).len() * TURNS * <S as Lanes<f32>>::COUNT
            },
        )
    }
}

/// Independent products of Anylane's own, in the widest lanes.
fn products<M: Modulus>(_: Fp<M>, allowed: Capabilities) -> usize {
    struct Products<M>(PhantomData<M>);
    impl<M: Modulus> packed::Task<M> for Products<M> {
        type Output = usize;

        fn run<P: Packed<Scalar = Fp<M>>>(self) -> usize {
            const TURNS: usize = 1 << 12;
            P::vectorize(
                #[inline(always)]
                || {
                    let factor = black_box(P::splat(Fp::from(3u64)));
                    let mut chains = black_box([factor; 32]);
                    for _ in 0..TURNS {
                        for chain in &mut chains {
                            *chain = chain.times(&factor);
                        }
                    }
                    black_box(chains).len() * TURNS * P::LANES
                },
            )
        }
    }
    packed::dispatch(Level::best(allowed), Products::<M>(PhantomData))
}
