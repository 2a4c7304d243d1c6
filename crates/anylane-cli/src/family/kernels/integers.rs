//! Checks that integers behave as Rust's wrapping operations and `as` casts, at the edges of their ranges too.

use anylane::prelude::*;

use crate::compare::map_equal;
use crate::family::Check;
use crate::random;

/// Bit patterns at the edges of every width and shift count, and some random ones.
pub fn edges() -> impl Iterator<Item = u64> {
    let powers = [0, 1, 3, 5, 6, 7, 8, 15, 16, 24, 31, 32, 53, 63].into_iter().map(|bit| 1u64 << bit);
    powers.flat_map(|power| [power - 1, power, power + 1, power.wrapping_neg()]).chain(random::words(1).take(8))
}

/// A check, on every pair of edges, of expressions in the kernel language against as many in Rust.
macro_rules! check {
    ($integer:ty, $name:literal, |$a:ident, $b:pat_param| $($kernel:expr => $reference:expr),* $(,)?) => {
        (concat!("kernel/", stringify!($integer), "/", $name), |session| {
            let pairs: Vec<_> = edges().flat_map(|a| edges().map(move |b| [a as $integer, b as $integer])).collect();
            map_equal(
                session,
                &pairs,
                |pair| {
                    let [$a, $b] = pair.to_array();
                    [$($kernel),*].into_val()
                },
                |[$a, $b]| [$($reference),*],
            )
        })
    };
}

macro_rules! checks {
    (all: $($integer:ty),*; signed: $($signed:ty),*; unsigned: $($unsigned:ty),*) => {&[
        $(
            check!($integer, "arithmetic", |a, b|
                a + b => a.wrapping_add(b),
                a - b => a.wrapping_sub(b),
                a * b => a.wrapping_mul(b),
                a.min(b) => a.min(b),
                a.max(b) => a.max(b),
            ),
            check!($integer, "division", |a, b|
                a / b => if b == 0 { 0 } else { a.wrapping_div(b) },
                a % b => if b == 0 { a } else { a.wrapping_rem(b) },
                a / 7 => a / 7,
                a % 8 => a % 8,
            ),
            check!($integer, "bits-and-shifts", |a, b|
                a & b => a & b,
                a | b => a | b,
                a ^ !b => a ^ !b,
                a << b.cast::<u32>() => a.wrapping_shl(b as u32),
                a >> b.cast::<u32>() => a.wrapping_shr(b as u32),
                a.rotate_left(b.cast::<u32>()) => a.rotate_left(b as u32),
            ),
            check!($integer, "bit-counts", |a, _|
                a.count_ones() => a.count_ones(),
                a.leading_zeros() => a.leading_zeros(),
                a.trailing_zeros() => a.trailing_zeros(),
            ),
            check!($integer, "comparisons", |a, b|
                a.eq(b) => a == b,
                a.ne(b) => a != b,
                a.lt(b) => a < b,
                a.le(b) => a <= b,
                a.gt(b) => a > b,
                a.ge(b) => a >= b,
            ),
            check!($integer, "casts", |a, _|
                a.cast::<i64>() => a as i64,
                a.cast::<u32>().cast::<i64>() => a as u32 as i64,
                a.cast::<i32>().cast::<i64>() => a as i32 as i64,
                a.cast::<u8>().cast::<i64>() => a as u8 as i64,
                a.cast::<i16>().cast::<i64>() => a as i16 as i64,
                a.cast::<bool>().cast::<i64>() => i64::from(a != 0),
            ),
        )*
        $(check!($signed, "signs", |a, _|
            -a => a.wrapping_neg(),
            a.abs() => a.wrapping_abs(),
            a.signum() => a.signum(),
        ),)*
        $(check!($unsigned, "wide-arithmetic", |a, b|
            a.mul_high(b) => ((u128::from(a) * u128::from(b)) >> <$unsigned>::BITS) as $unsigned,
            a.carrying_add(b, true).1.cast::<$unsigned>() => <$unsigned>::from(a >= !b),
            a.borrowing_sub(b, true).1.cast::<$unsigned>() => <$unsigned>::from(a <= b),
        ),)*
    ]};
}

pub const CHECKS: &[Check] = checks!(all: u32, i32, u64, i64; signed: i32, i64; unsigned: u32, u64);
