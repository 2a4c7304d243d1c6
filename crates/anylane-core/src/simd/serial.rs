//! The portable token: arrays of 16 bytes, which the compiler maps to the target's baseline vectors.

use std::array::from_fn;

use super::{Dot, Lanes, Simd, Terms};

#[derive(Clone, Copy)]
pub(super) struct Serial;

impl Simd for Serial {
    const REGISTERS: usize = 16;

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }
}

impl Dot for Serial {
    type Words = [i32; 4];
    type Floats = Self;
    const TERMS: Terms = Terms::Halves;

    #[inline(always)]
    fn floats(self) -> Self {
        self
    }

    #[inline(always)]
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn splat(self, word: u32) -> [i32; 4] {
        [word.cast_signed(); 4]
    }

    #[inline(always)]
    fn dot(self, sums: [i32; 4], a: [i32; 4], b: [i32; 4]) -> [i32; 4] {
        let product = |lane: usize, shift: u32| (a[lane] << shift >> 16) * (b[lane] << shift >> 16);
        from_fn(|lane| sums[lane].wrapping_add(product(lane, 0)).wrapping_add(product(lane, 16)))
    }
}

macro_rules! lanes {
    ($($element:ty, $count:literal;)*) => {$(
        // SAFETY: a vector is an array of `COUNT` elements.
        #[allow(unsafe_code)]
        unsafe impl Lanes<$element> for Serial {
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
            fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
                from_fn(|lane| a[lane] - b[lane])
            }

            #[inline(always)]
            fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
                from_fn(|lane| a[lane] / b[lane])
            }

            #[inline(always)]
            fn at_least(self, a: Self::Vector, low: Self::Vector) -> Self::Vector {
                from_fn(|lane| if a[lane] < low[lane] { low[lane] } else { a[lane] })
            }

            #[inline(always)]
            fn at_most(self, a: Self::Vector, high: Self::Vector) -> Self::Vector {
                from_fn(|lane| if a[lane] > high[lane] { high[lane] } else { a[lane] })
            }

            #[inline(always)]
            fn abs(self, a: Self::Vector) -> Self::Vector {
                a.map(<$element>::abs)
            }

            #[inline(always)]
            fn low_bits_as_exponent(self, a: Self::Vector) -> Self::Vector {
                a.map(|lane| <$element>::from_bits(lane.to_bits() << (<$element>::MANTISSA_DIGITS - 1)))
            }

            #[inline(always)]
            fn greatest(self, vector: Self::Vector) -> $element {
                vector.into_iter().fold(vector[0], <$element>::max)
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
