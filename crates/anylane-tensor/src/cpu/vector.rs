//! Vectors of floats with operators, for any instruction set.
#![allow(unsafe_code)]

use std::f64::consts::{LN_2, LOG2_E};
use std::ops::{Add, Div, Mul, Range, Sub};

use anylane_core::simd::{Lanes, Level, Simd, Task};
use anylane_kernel::ir::Type;
use anylane_kernel::math::exp_polynomial;
use bytemuck::Pod;

use crate::activation::Arithmetic;

/// `f32` or `f64`.
pub(crate) trait Real:
    Pod
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Into<f64>
    + Send
    + Sync
{
    const ZERO: Self;
    const ONE: Self;
    /// The least finite value.
    const LOWEST: Self;
    const TYPE: Type;

    /// The nearest value to `value`.
    fn from_f64(value: f64) -> Self;

    /// Does `work` with `level`'s vectors of this type.
    fn dispatch<W: Work<Self>>(level: Level, work: W) -> W::Output;
}

/// Work on `T` that is generic over the instruction set.
pub(crate) trait Work<T> {
    type Output;

    fn run<S: SimdFor<T>>(self, simd: S) -> Self::Output;
}

/// A [`Simd`] token seen through one element type, so that `Vector` and `COUNT` are not ambiguous.
pub(crate) trait SimdFor<T>: Lanes<T> + Send + Sync {
    const REGISTERS: usize;

    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R;
}

impl<T, S: Simd + Lanes<T>> SimdFor<T> for S {
    const REGISTERS: usize = <S as Simd>::REGISTERS;

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        Simd::vectorize(self, work)
    }
}

macro_rules! real {
    ($($real:ty: $ty:ident),*) => {$(
        impl Real for $real {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const LOWEST: Self = Self::MIN;
            const TYPE: Type = Type::$ty;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            fn dispatch<W: Work<Self>>(level: Level, work: W) -> W::Output {
                struct Typed<W>(W);
                impl<W: Work<$real>> Task for Typed<W> {
                    type Output = W::Output;

                    fn run<S: Simd>(self, simd: S) -> W::Output {
                        self.0.run(simd)
                    }
                }
                level.dispatch(Typed(work))
            }
        }
    )*};
}

real!(f32: F32, f64: F64);

/// One register of `T`.
#[derive(Clone, Copy)]
pub(crate) struct Wide<T, S: Lanes<T>>(S, S::Vector);

impl<T: Real, S: SimdFor<T>> Wide<T, S> {
    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        Self(simd, simd.splat(value))
    }

    /// The first elements, and `fill` in any lanes beyond them.
    #[inline(always)]
    pub fn load(simd: S, from: &[T], fill: T) -> Self {
        let mut padded;
        let start = if from.len() >= S::COUNT {
            from.as_ptr()
        } else {
            padded = [fill; 16];
            padded[..from.len()].copy_from_slice(from);
            padded[..S::COUNT].as_ptr()
        };
        // SAFETY: a whole vector lies there.
        Self(simd, unsafe { simd.load(start) })
    }

    /// The first `count` lanes, and zeros beyond them.
    ///
    /// # Safety
    /// So many are readable, and they are no more than a vector has.
    #[inline(always)]
    pub unsafe fn read(simd: S, from: *const T, count: usize) -> Self {
        // SAFETY: the caller vouches for them.
        Self(simd, unsafe { if count == S::COUNT { simd.load(from) } else { simd.load_first(from, count) } })
    }

    /// Writes the first `count` lanes.
    ///
    /// # Safety
    /// So many are writable, and they are no more than a vector has.
    #[inline(always)]
    pub unsafe fn write(self, to: *mut T, count: usize) {
        // SAFETY: the caller vouches for them.
        unsafe { if count == S::COUNT { self.0.store(to, self.1) } else { self.0.store_first(to, count, self.1) } }
    }

    /// Writes as many lanes as there is room for.
    #[inline(always)]
    pub fn store(self, to: &mut [T]) {
        // SAFETY: no more is written than the slice holds.
        unsafe { self.write(to.as_mut_ptr(), to.len().min(S::COUNT)) }
    }

    #[inline(always)]
    pub fn sum(self) -> T {
        self.0.sum(self.1)
    }

    #[inline(always)]
    pub fn greatest(self) -> T {
        self.0.greatest(self.1)
    }
}

impl<S: SimdFor<f32>> Wide<f32, S> {
    /// From the bits of half floats, which are `bf16` or else `f16`.
    #[inline(always)]
    pub fn from_halves(simd: S, halves: &[u16], is_bf16: bool) -> Self {
        Self(simd, if is_bf16 { simd.load_bf16(halves) } else { simd.load_f16(halves) })
    }

    /// What `mask` leaves of each of the first words after a shift.
    #[inline(always)]
    pub fn from_bits(simd: S, words: &[u32], shift: usize, mask: u32) -> Self {
        Self(simd, simd.load_bits(words, shift as u32, mask))
    }

    #[inline(always)]
    pub fn dot_halves(self, words: &[u32], shift: usize, mask: u32, pair: [i16; 2]) -> Self {
        Self(self.0, self.0.dot_halves(self.1, words, shift as u32, mask, pair))
    }

    #[inline(always)]
    pub fn finish_halves(self) -> Self {
        Self(self.0, self.0.finish_halves(self.1))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<T, S: Lanes<T>> $name for Wide<T, S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$method(self.1, other.1))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<T: Real, S: SimdFor<T>> Arithmetic for Wide<T, S> {
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::splat(self.0, T::from_f64(value))
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.0, self.0.mul_add(self.1, factor.1, addend.1))
    }

    #[inline(always)]
    fn at_least(self, low: Self) -> Self {
        Self(self.0, self.0.at_least(self.1, low.1))
    }

    #[inline(always)]
    fn at_most(self, high: Self) -> Self {
        Self(self.0, self.0.at_most(self.1, high.1))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        Self(self.0, self.0.abs(self.1))
    }

    #[inline(always)]
    fn exp_nonpositive(self) -> Self {
        Chains([self]).exp_nonpositive().0[0]
    }
}

/// The chains that keep both of a core's multipliers busy, as far as 16 registers allow.
pub(crate) const CHAINS: usize = 6;

/// Vectors that go through a formula in step, so that each hides the others' latency.
#[derive(Clone, Copy)]
pub(crate) struct Chains<T, S: Lanes<T>, const N: usize>(pub [Wide<T, S>; N]);

/// The first chains, with each vector replaced by an expression of it and the others'.
macro_rules! in_step {
    ($first:ident $(, $other:ident)* => $step:expr) => {{
        let mut results = $first;
        for chain in 0..N {
            let ($first, $($other),*) = ($first.0[chain], $($other.0[chain]),*);
            results.0[chain] = $step;
        }
        results
    }};
}

macro_rules! operators_in_step {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Copy, S: Lanes<T>, const N: usize> $name for Chains<T, S, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, b: Self) -> Self {
                let a = self;
                in_step!(a, b => a.$method(b))
            }
        }
    )*};
}
operators_in_step!(Add add, Sub sub, Mul mul, Div div);

impl<T: Real, S: SimdFor<T>, const N: usize> Arithmetic for Chains<T, S, N> {
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self([self.0[0].constant(value); N])
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        let x = self;
        in_step!(x, factor, addend => x.mul_add(factor, addend))
    }

    #[inline(always)]
    fn at_least(self, low: Self) -> Self {
        let x = self;
        in_step!(x, low => x.at_least(low))
    }

    #[inline(always)]
    fn at_most(self, high: Self) -> Self {
        let x = self;
        in_step!(x, high => x.at_most(high))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        let x = self;
        in_step!(x => x.abs())
    }

    /// `2^n exp(r)`, where `x = n ln 2 + r`. What would be subnormal is 0.
    #[inline(always)]
    fn exp_nonpositive(self) -> Self {
        let bias = if const { T::TYPE.is_wide() } { 1023.0 } else { 127.0 };
        // Adding this rounds to a whole number, and leaves that in the lowest bits as an exponent is stored.
        let shift = self.constant(const { 3u64 << (T::TYPE.fraction_bits() - 1) } as f64 + bias);
        let x = self.at_least(self.constant(-bias * LN_2));
        let shifted = x.mul_add(self.constant(LOG2_E), shift);
        let (reduced, one) = ((shifted - shift).mul_add(self.constant(-LN_2), x), self.constant(1.0));
        let near_one =
            reduced.polynomial(const { exp_polynomial(T::TYPE) }).mul_add(reduced, one).mul_add(reduced, one);
        near_one * in_step!(shifted => Wide(shifted.0, shifted.0.low_bits_as_exponent(shifted.1)))
    }
}

/// Calls `action` with the range of each vector's worth of `len` elements. Only the last may be short.
#[inline(always)]
pub(crate) fn each_vector<T, S: SimdFor<T>>(_: S, len: usize, mut action: impl FnMut(Range<usize>)) {
    for vector in 0..len / S::COUNT {
        action(vector * S::COUNT..(vector + 1) * S::COUNT);
    }
    if !len.is_multiple_of(S::COUNT) {
        action(len - len % S::COUNT..len);
    }
}

/// Folds the vectors of `row`, with `fill` beyond its end, in four chains that hide each other's latency.
#[inline(always)]
pub(crate) fn fold_vectors<T: Real, S: SimdFor<T>>(
    (row, fill): (&[T], T),
    start: Wide<T, S>,
    step: impl Fn(Wide<T, S>, Wide<T, S>) -> Wide<T, S>,
    join: impl Fn(Wide<T, S>, Wide<T, S>) -> Wide<T, S>,
) -> Wide<T, S> {
    let (mut chains, mut quads) = ([start; 4], row.chunks_exact(4 * S::COUNT));
    for quad in &mut quads {
        for (index, chain) in chains.iter_mut().enumerate() {
            *chain = step(*chain, Wide::load(start.0, &quad[index * S::COUNT..], fill));
        }
    }
    for vector in quads.remainder().chunks(S::COUNT) {
        chains[0] = step(chains[0], Wide::load(start.0, vector, fill));
    }
    join(join(chains[0], chains[1]), join(chains[2], chains[3]))
}
