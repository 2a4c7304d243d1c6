//! Each operator and method against Rust's own, on edge values and random ones.

use anylane::kernel::{Function, Val, vec3};
use anylane::prelude::*;

use crate::support::{Executor, Random};

fn integer_pairs(bits: u32) -> Vec<[u64; 2]> {
    let (top, mut random) = (1u64 << (bits - 1), Random::new(bits.into()));
    let small = [0, 1, 2, 3, 7, 31, 32, 33, 63, 64, 65, 0xffff, 0x1_0000, 0xffff_ffff, 1 << 32, top - 1, top, top + 1];
    let edges: Vec<u64> = small.into_iter().flat_map(|edge| [edge, edge.wrapping_neg()]).collect();
    let crossed = edges.iter().flat_map(|&a| edges.iter().map(move |&b| [a, b]));
    // Dividends next to a multiple of the divisor are where an estimated quotient goes wrong.
    let near_multiple = |turn: u64| {
        let [a, b] = [(); 2].map(|()| random.varied() >> (64 - bits));
        [if turn.is_multiple_of(2) { a } else { (a / b.max(1) * b).wrapping_sub(turn / 2 % 2) }, b]
    };
    crossed.chain((0..20_000).map(near_multiple)).collect()
}

/// Compares each traced expression with the plain one after it.
macro_rules! compare {
    ($executor:ident, $pairs:ident, $ty:ty, $same:expr, |$a:ident, $b:ident| $($traced:expr => $plain:expr),* $(,)?) => {{
        let function = Function::map(|pair: Val<[$ty; 2]>| {
            let [$a, $b] = pair.to_array();
            [$($traced.cast::<$ty>()),*]
        });
        for (&[$a, $b], found) in $pairs.iter().zip(function.run($executor, &$pairs)?) {
            for ((name, expected), found) in [$((stringify!($traced), $plain as $ty)),*].into_iter().zip(found) {
                assert!($same(found, expected), "{name} on {:?} and {:?} gave {found:?}, not {expected:?}", $a, $b);
            }
        }
    }};
}

macro_rules! integers {
    ($($test:ident: $ty:ty, |$a:ident, $b:ident| $($traced:expr => $plain:expr),*;)*) => {$(
        fn $test(executor: &Executor) -> Result<()> {
            let pairs: Vec<[$ty; 2]> = integer_pairs(<$ty>::BITS).into_iter().map(|pair| pair.map(|bits| bits as $ty)).collect();
            compare!(executor, pairs, $ty, |x, y| x == y, |$a, $b|
                $a + $b => $a.wrapping_add($b),
                $a - $b => $a.wrapping_sub($b),
                $a * $b => $a.wrapping_mul($b),
                $a / $b => if $b == 0 { 0 } else { $a.wrapping_div($b) },
                $a % $b => if $b == 0 { $a } else { $a.wrapping_rem($b) },
                $a / 0 => 0,
                $a % 0 => $a,
                $a / 7 => $a / 7,
                $a % 10 => $a % 10,
                $a / 16 => $a / 16,
                $a % 16 => $a % 16,
                $a / <$ty>::MAX => $a / <$ty>::MAX,
                100 / $b => <$ty>::checked_div(100, $b).unwrap_or(0),
                $a * 8 => $a.wrapping_mul(8),
                $a & $b => $a & $b,
                $a | $b => $a | $b,
                $a ^ $b => $a ^ $b,
                !$a => !$a,
                $a << $b.cast::<u32>() => $a.wrapping_shl($b as u32),
                $a >> $b.cast::<u32>() => $a.wrapping_shr($b as u32),
                $a << 35 => $a.wrapping_shl(35),
                $a >> 35 => $a.wrapping_shr(35),
                $a.rotate_left($b.cast::<u32>()) => $a.rotate_left($b as u32),
                $a.rotate_right(5) => $a.rotate_right(5),
                $a.count_ones() => $a.count_ones(),
                $a.leading_zeros() => $a.leading_zeros(),
                $a.trailing_zeros() => $a.trailing_zeros(),
                $a.min($b) => $a.min($b),
                $a.max($b) => $a.max($b),
                $a.clamp(3, 64) => $a.clamp(3, 64),
                $a.eq($b) => $a == $b,
                $a.ne($b) => $a != $b,
                $a.lt($b) => $a < $b,
                $a.le($b) => $a <= $b,
                $a.gt($b) => $a > $b,
                $a.ge($b) => $a >= $b,
                $a.lt(7) ^ $b.lt(7) => ($a < 7) ^ ($b < 7),
                $($traced => $plain),*
            );
            Ok(())
        }
    )*};
}

integers! {
    unsigned_32: u32, |a, b|
        a.mul_high(b) => (u64::from(a) * u64::from(b)) >> 32,
        a.carrying_add(b, a.lt(b)).1 => a.carrying_add(b, a < b).1,
        a.borrowing_sub(b, a.gt(7)).0 => a.borrowing_sub(b, a > 7).0,
        a.borrowing_sub(b, a.gt(7)).1 => a.borrowing_sub(b, a > 7).1,
        a.carrying_mul_add(b, a, b).1 => a.carrying_mul_add(b, a, b).1;
    unsigned_64: u64, |a, b|
        a.mul_high(b) => (u128::from(a) * u128::from(b)) >> 64,
        a.carrying_add(b, a.lt(b)).1 => a.carrying_add(b, a < b).1,
        a.borrowing_sub(b, a.gt(7)).1 => a.borrowing_sub(b, a > 7).1;
    signed_32: i32, |a, b| -a => a.wrapping_neg(), a.abs() => a.wrapping_abs(), a.signum() => a.signum(),
        a / -1 => a.wrapping_neg(), a % -3 => a % -3, a / i32::MIN => a / i32::MIN;
    signed_64: i64, |a, b| -a => a.wrapping_neg(), a.abs() => a.wrapping_abs(), a.signum() => a.signum(),
        a / -1 => a.wrapping_neg(), a % -3 => a % -3, a / i64::MIN => a / i64::MIN;
}

macro_rules! floats {
    ($($test:ident: $ty:ident;)*) => {$(
        fn $test(executor: &Executor) -> Result<()> {
            if size_of::<$ty>() == 8 && !executor.has_f64() {
                return Ok(());
            }
            let (exact, mut random) = (executor.is_exact(), Random::new(3));
            let mut edges: Vec<$ty> = vec![0.5, 0.499_999_97, 1.0, 1.5, 2.0, 2.5, 5.5, 7.25, 8_388_607.5, 1e10];
            edges.extend([24, 36, 51, 52].into_iter().flat_map(|bits| [0.5, 1.5].map(|part| (2f64.powi(bits) + part) as $ty)));
            if exact {
                edges.extend([0.0, $ty::from_bits(1), $ty::MIN_POSITIVE / 3.0, $ty::MIN_POSITIVE, $ty::MAX, $ty::INFINITY, $ty::NAN]);
            }
            edges.extend(edges.clone().iter().map(|edge| -edge));
            let mut pairs: Vec<[$ty; 2]> = edges.iter().flat_map(|&a| edges.iter().map(move |&b| [a, b])).collect();
            pairs.extend((0..2000).map(|_| [(); 2].map(|()| random.between(-100.0, 100.0) as $ty)));
            pairs.extend((0..2000).filter(|_| exact).map(|_| [(); 2].map(|()| $ty::from_bits(random.bits() as _))));

            let same = |x: $ty, y: $ty| x.to_bits() == y.to_bits() || (x.is_nan() && y.is_nan()) || (!exact && x == y);
            compare!(executor, pairs, $ty, same, |a, b|
                a + b => a + b,
                a - b => a - b,
                a * b => a * b,
                a % b => a % b,
                a / 4.0 => a / 4.0,
                -a => -a,
                a.abs() => a.abs(),
                a.floor() => a.floor(),
                a.ceil() => a.ceil(),
                a.trunc() => a.trunc(),
                a.round() => a.round(),
                a.round_ties_even() => a.round_ties_even(),
                a.signum() => a.signum(),
                a.abs().copysign(b) => a.abs().copysign(b),
                a.clamp(-1.0, 2.0) => a.clamp(-1.0, 2.0),
                a.is_nan() => u8::from(a.is_nan()),
                a.is_finite() => u8::from(a.is_finite()),
                a.eq(b) => u8::from(a == b),
                a.ne(b) => u8::from(a != b),
                a.lt(b) => u8::from(a < b),
                a.le(b) => u8::from(a <= b),
                a.gt(b) => u8::from(a > b),
                a.ge(b) => u8::from(a >= b),
            );
            // Rust leaves open which of two zeros is the smaller.
            compare!(executor, pairs, $ty, |x, y| x == y || same(x, y), |a, b|
                a.min(b) => if a.is_nan() { b } else if b.is_nan() { a } else { a.min(b) },
                a.max(b) => if a.is_nan() { b } else if b.is_nan() { a } else { a.max(b) },
            );
            let close = |x: $ty, y: $ty| same(x, y) || (!exact && (x - y).abs() <= y.abs() * 3.0 * $ty::EPSILON);
            compare!(executor, pairs, $ty, close, |a, b|
                a / b => a / b,
                a / 3.0 => a / 3.0,
                a.abs().sqrt() => a.abs().sqrt(),
                a.mul_add(a, b.abs()) => a.mul_add(a, b.abs()),
                a.mul_add(a, 1.0) => a.mul_add(a, 1.0),
                a.abs().mul_add(3.0, b.abs()) => a.abs().mul_add(3.0, b.abs()),
                a * a + b.abs() => a * a + b.abs(),
            );
            Ok(())
        }
    )*};
}

floats! {
    single: f32;
    double: f64;
}

fn remainder_of_run_time_operands(executor: &Executor) -> Result<()> {
    let remainder = Function::map(|(a, b): (Val<f32>, Val<f32>)| a % b);
    assert_eq!(remainder.run(executor, (&[-5.5], &[2.0]))?, [-1.5]);
    Ok(())
}

fn geometry(executor: &Executor) -> Result<()> {
    let function = Function::map(|v: Val<[f32; 3]>| {
        let (up, unit) = (vec3(0.0, 1.0, 0.0), v.normalize());
        let scalars = vec3(v.dot([1.0, 2.0, 3.0]), v.length(), v.distance([3.0, 0.0, 3.0]));
        let blends = [v.mix(up, 0.25), v.smoothstep(-2.0, 6.0), 2.0 * v - v.x * up];
        [
            scalars,
            v.cross(up),
            v.reflect(up),
            unit.refract(up, 0.5),
            unit.refract(up, 2.0),
            blends[0],
            blends[1],
            blends[2],
        ]
    });
    let expected = [
        [-5.0, 5.0, 5.0],
        [0.0, 0.0, 3.0],
        [3.0, 4.0, 0.0],
        // Snell's law halves the sine of 0.6; doubling it is past 1, and reflects totally.
        [0.3, -0.91f32.sqrt(), 0.0],
        [0.0; 3],
        [2.25, -2.75, 0.0],
        [0.683_593_75, 0.0, 0.156_25],
        [6.0, -11.0, 0.0],
    ];
    let found = function.run(executor, &[[3.0, -4.0, 0.0]])?[0];
    let close = found
        .as_flattened()
        .iter()
        .zip(expected.as_flattened())
        .all(|(found, expected)| (found - expected).abs() < 1e-6);
    assert!(close, "{found:?}");
    Ok(())
}

everywhere!(unsigned_32, unsigned_64, signed_32, signed_64, single, double, remainder_of_run_time_operands, geometry);
