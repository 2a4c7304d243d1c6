//! The portable tokens: arrays of 16 bytes, which the compiler maps to the target's baseline vectors.

use std::array::from_fn;

use super::{dots, lanes, simd};

simd!(Serial, 16, []);

dots! {
    SerialHalves: Serial, [], Halves, [i32; 4], splat_word,
    |sums, a, b| {
        let product = |lane: usize, shift: u32| (a[lane] << shift >> 16) * (b[lane] << shift >> 16);
        from_fn(|lane| sums[lane].wrapping_add(product(lane, 0)).wrapping_add(product(lane, 16)))
    };
}

#[inline(always)]
fn splat_word(word: i32) -> [i32; 4] {
    [word; 4]
}

macro_rules! arrays {
    ($element:ty, $count:literal) => {
        lanes! {
            Serial, $element, [$element; $count];
            fn splat(value: $element) -> Self::Vector { [value; $count] }
            fn add(a: Self::Vector, b: Self::Vector) -> Self::Vector { from_fn(|lane| a[lane] + b[lane]) }
            fn sub(a: Self::Vector, b: Self::Vector) -> Self::Vector { from_fn(|lane| a[lane] - b[lane]) }
            fn div(a: Self::Vector, b: Self::Vector) -> Self::Vector { from_fn(|lane| a[lane] / b[lane]) }
            fn at_least(a: Self::Vector, low: Self::Vector) -> Self::Vector {
                from_fn(|lane| if a[lane] < low[lane] { low[lane] } else { a[lane] })
            }
            fn at_most(a: Self::Vector, high: Self::Vector) -> Self::Vector {
                from_fn(|lane| if a[lane] > high[lane] { high[lane] } else { a[lane] })
            }
            fn abs(a: Self::Vector) -> Self::Vector { a.map(<$element>::abs) }
            fn low_bits_as_exponent(a: Self::Vector) -> Self::Vector {
                a.map(|lane| <$element>::from_bits(lane.to_bits() << (<$element>::MANTISSA_DIGITS - 1)))
            }
            fn greatest(vector: Self::Vector) -> $element { vector.into_iter().fold(vector[0], <$element>::max) }
            fn mul(a: Self::Vector, b: Self::Vector) -> Self::Vector { from_fn(|lane| a[lane] * b[lane]) }
            fn mul_add(a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector {
                from_fn(|lane| a[lane] * b[lane] + c[lane])
            }
            fn sum(vector: Self::Vector) -> $element { vector.iter().sum() }
            fn interleave(a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2] {
                [0, $count / 2].map(|first| from_fn(|lane| [a, b][lane % 2][first + lane / 2]))
            }
        }
    };
}

arrays!(f32, 4);
arrays!(f64, 2);
