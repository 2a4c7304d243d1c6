//! Counter-based random numbers: Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy
//! as 1, 2, 3" (2011).

use std::f64::consts::TAU;

use super::{Float, IntoVal, Unsigned, Val};
use crate::ir::Type;
use crate::math;
use crate::trace::Node;

const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
/// What each round adds to the key.
const WEYL: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];
const ROUNDS: usize = 10;

/// One of the 2^64 streams of random numbers that a seed has. It has no state: each *draw*, a number of the caller's
/// choice, gives four numbers of its own. So results depend on no device, and on no order of work. It is no cipher.
#[derive(Clone, Copy, Debug)]
pub struct Philox {
    key: [Val<u32>; 2],
    stream: [Val<u32>; 2],
}

fn halves<T: Unsigned>(number: Val<T>) -> [Val<u32>; 2] {
    [number.cast(), if number.0.ty().is_wide() { (number >> 32).cast() } else { Val::zero() }]
}

impl Philox {
    /// The stream of `seed` with this number, which is usually an invocation's index. Each is a `u32` or a `u64`.
    #[track_caller]
    pub fn new<S: Unsigned, N: Unsigned>(seed: impl IntoVal<Val = Val<S>>, stream: impl IntoVal<Val = Val<N>>) -> Self {
        Self { key: halves(seed.into_val()), stream: halves(stream.into_val()) }
    }

    /// The published function, of a counter and a key.
    #[track_caller]
    pub fn block(counter: impl IntoVal<Val = Val<[u32; 4]>>, key: impl IntoVal<Val = Val<[u32; 2]>>) -> Val<[u32; 4]> {
        let (mut words, mut key) = (counter.into_val().to_array(), key.into_val());
        for _ in 0..ROUNDS {
            let ([a, b, c, d], [first, second]) = (words, MULTIPLIERS);
            words = [c.mul_high(second) ^ b ^ key[0], c * second, a.mul_high(first) ^ d ^ key[1], a * first];
            key += WEYL;
        }
        Val(words)
    }

    #[track_caller]
    fn words(self, draw: Val<u32>, half: u32) -> Val<[u32; 4]> {
        Self::block([draw, half.into(), self.stream[0], self.stream[1]], self.key)
    }

    /// Four words of random bits: the [`block`](Self::block) of `[draw, 0, stream]` under the seed, low words first.
    #[track_caller]
    pub fn bits(self, draw: impl IntoVal<Val = Val<u32>>) -> Val<[u32; 4]> {
        self.words(draw.into_val(), 0)
    }

    /// Four numbers from 0 up to, but without, 1. Each is a multiple of 2^-24, or for `f64` of 2^-53.
    #[track_caller]
    pub fn uniform<T: Float>(self, draw: impl IntoVal<Val = Val<u32>>) -> Val<[T; 4]> {
        let (draw, ty) = (draw.into_val(), T::REPRESENTATION.ty());
        let fraction =
            |word: Val<u32>, bits: u32| (word.0 >> (32 - bits)).cast(Type::I32).cast(ty) * 0.5f64.powi(bits as i32);
        let (high, low) = (self.words(draw, 0), self.words(draw, 1));
        Val(std::array::from_fn(|at| {
            let coarse = fraction(high[at], 24);
            Val(if ty.is_wide() { coarse + fraction(low[at], 29) * 0.5f64.powi(24) } else { coarse })
        }))
    }

    /// Four numbers of the standard normal distribution, by Box and Muller's method from [`uniform`](Self::uniform).
    #[track_caller]
    pub fn normal<T: Float>(self, draw: impl IntoVal<Val = Val<u32>>) -> Val<[T; 4]> {
        let pair = |first: Node, second: Node| {
            let (radius, angle) = ((math::ln(Node::number(first.ty(), 1) - first) * -2).sqrt(), second * TAU);
            [Val(radius * math::cos(angle)), Val(radius * math::sin(angle))]
        };
        let [a, b, c, d] = self.uniform::<T>(draw).to_array().map(|number| number.0);
        let ([a, b], [c, d]) = (pair(a, b), pair(c, d));
        Val([a, b, c, d])
    }
}
