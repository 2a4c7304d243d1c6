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

    /// Writes as many lanes as there is room for.
    #[inline(always)]
    pub fn store(self, to: &mut [T]) {
        // SAFETY: no more is written than the slice holds.
        unsafe {
            if to.len() >= S::COUNT {
                self.0.store(to.as_mut_ptr(), self.1)
            } else {
                self.0.store_first(to.as_mut_ptr(), to.len(), self.1)
            }
        }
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

    /// `2^n exp(r)`, where `x = n ln 2 + r`. What would be subnormal is 0.
    #[inline(always)]
    fn exp_nonpositive(self) -> Self {
        let bias = if T::TYPE.is_wide() { 1023.0 } else { 127.0 };
        // Adding this rounds to a whole number, and leaves that in the lowest bits as an exponent is stored.
        let shift = self.constant((3u64 << (T::TYPE.fraction_bits() - 1)) as f64 + bias);
        let x = self.at_least(self.constant(-bias * LN_2));
        let shifted = x.mul_add(self.constant(LOG2_E), shift);
        let (reduced, one) = ((shifted - shift).mul_add(self.constant(-LN_2), x), self.constant(1.0));
        let near_one =
            reduced.polynomial(const { exp_polynomial(T::TYPE) }).mul_add(reduced, one).mul_add(reduced, one);
        near_one * Self(self.0, self.0.low_bits_as_exponent(shifted.1))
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
