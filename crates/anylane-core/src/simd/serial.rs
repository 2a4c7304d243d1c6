//! The portable token: arrays of 16 bytes, which the compiler maps to the target's baseline vectors.

use std::array::from_fn;

use super::{Lanes, Simd};

#[derive(Clone, Copy)]
pub(super) struct Serial;

impl Simd for Serial {
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }
}

macro_rules! lanes {
    ($($element:ty, $count:literal;)*) => {$(
        impl Lanes<$element> for Serial {
            type Vector = [$element; $count];
            const COUNT: usize = $count;

            #[inline(always)]
            fn splat(self, value: $element) -> Self::Vector {
                [value; $count]
            }

            #[inline(always)]
            fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
                from_fn(|lane| a[lane] + b[lane])
            }

            #[inline(always)]
            fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
                from_fn(|lane| a[lane] * b[lane])
            }

            #[inline(always)]
            fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector {
                from_fn(|lane| a[lane] * b[lane] + c[lane])
            }

            #[inline(always)]
            fn sum(self, vector: Self::Vector) -> $element {
                vector.iter().sum()
            }

            #[inline(always)]
            fn interleave(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2] {
                [0, $count / 2].map(|first| from_fn(|lane| [a, b][lane % 2][first + lane / 2]))
            }
        }
    )*};
}

lanes! {
    f32, 4;
    f64, 2;
}
