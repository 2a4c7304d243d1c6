//! The methods that Rust's numbers have, against Rust's own; and small matrices.

use anylane::kernel::{Function, Val};
use anylane::prelude::*;

use crate::support::{Executor, Random, assert_same};

/// Checks each expression of `a` and `b`, which reads the same for plain and for traced numbers unless it has two forms.
macro_rules! agree {
    ($executor:expr, $pairs:expr, $ty:ty, |$a:ident, $b:ident| $($traced:expr $(=> $plain:expr)?),* $(,)?) => {{
        let function = Function::map(|pair: Val<[$ty; 2]>| {
            let ($a, $b) = (pair.x, pair.y);
            [$($traced.cast::<$ty>()),*]
        });
        let expected = $pairs.iter().map(|&[$a, $b]: &[$ty; 2]| [$(agree!(@last $traced $(, $plain)?) as $ty),*]);
        assert_same(&function.run($executor, &$pairs)?, expected);
    }};
    (@last $($first:expr)?, $last:expr) => { $last };
    (@last $only:expr) => { $only };
}

macro_rules! integers {
    ($executor:expr, $ty:ty, |$a:ident, $b:ident| $($more:tt)*) => {{
        let mut random = Random::new(3);
        let edges = [0, 1, 2, 9, 10, 99, 100, <$ty>::MAX, <$ty>::MAX - 1, <$ty>::MIN, <$ty>::MIN + 1, !0, !1];
        let mut pairs: Vec<[$ty; 2]> = edges.iter().flat_map(|&a| edges.map(|b| [a, b])).collect();
        pairs.extend((0..200).map(|_| [(); 2].map(|()| random.varied() as $ty)));
        agree!($executor, pairs, $ty, |$a, $b|
            $a.wrapping_add($b), $a.wrapping_sub($b), $a.wrapping_mul($b), $a.wrapping_neg(), $a.wrapping_shl($b.count_ones()),
            $a.saturating_add($b), $a.saturating_sub($b), $a.saturating_mul($b),
            $a.overflowing_add($b).1, $a.overflowing_sub($b).1, $a.overflowing_mul($b).1,
            $a.swap_bytes(), $a.reverse_bits(), $a.count_zeros(), $a.leading_ones(), $a.trailing_ones(),
            $a.abs_diff($b), $a.midpoint($b), $a.wrapping_pow(5), $a.wrapping_pow($b.count_ones()),
            $a.max(1).ilog2(), $a.max(1).ilog10(), $a.max(0).isqrt(),
            $a.rem_euclid($b) => if $b == 0 { $a } else { $a.wrapping_rem_euclid($b) },
            $a.div_euclid($b) => if $b == 0 { 0 } else { $a.wrapping_div_euclid($b) },
            $($more)*
        );
    }};
}

#[allow(clippy::unnecessary_cast, clippy::unnecessary_min_or_max, reason = "the macros serve every type")]
fn of_integers(executor: &Executor) -> Result<()> {
    macro_rules! both {
        ($unsigned:ty, $signed:ty) => {
            integers!(executor, $unsigned, |a, b|
                a.div_ceil(b.max(1)), a.is_multiple_of(b), a.is_power_of_two(), (a >> 2).next_multiple_of((b >> 2).max(1)),
                a.next_power_of_two() => a.checked_next_power_of_two().unwrap_or(0),
                Val::<$unsigned>::from_le_bytes(a.to_be_bytes()) => <$unsigned>::from_le_bytes(a.to_be_bytes()),
            );
            integers!(executor, $signed, |a, b| a.unsigned_abs(), a.saturating_abs(), a.saturating_neg(), a.is_positive(), b.is_negative());
        };
    }
    both!(u32, i32);
    both!(u64, i64);
    Ok(())
}

/// Every result here is exact, on any device.
#[allow(clippy::unnecessary_cast, reason = "the macro serves every type")]
fn of_floats(executor: &Executor) -> Result<()> {
    let pairs: Vec<[f32; 2]> =
        [-7.5, -2.0, 0.25, 3.0, 8.0].iter().flat_map(|&a| [-4.0, 0.5, 2.0].map(|b| [a, b])).collect();
    agree!(executor, pairs, f32, |a, b|
        a.rem_euclid(b), a.div_euclid(b), a.midpoint(b), a.powi(3), b.powi(-2), a.powi(0), b.abs().log2(), (b * 2.0).exp2(),
        b.powi(a.cast::<i32>()) => b.powi(a as i32),
        a.is_sign_negative() => u8::from(a.is_sign_negative()),
    );
    if executor.is_exact() {
        let classes = Function::map(|x: Val<f32>| {
            [x.is_infinite(), x.is_normal(), x.hypot(f32::NAN).is_infinite(), x.is_sign_positive()]
        });
        let values = [0.0, -0.0, 1e-40, f32::MIN_POSITIVE, f32::MAX, f32::NEG_INFINITY, f32::NAN];
        assert_same(
            &classes.run(executor, &values)?,
            values.map(|x| [x.is_infinite(), x.is_normal(), x.is_infinite(), x.is_sign_positive()]),
        );
    }
    let angles = Function::map(|x: Val<f32>| {
        [x.to_radians().sin_cos().0, x.to_radians().sin_cos().1, x.to_degrees(), x.log(5.0)]
    })
    .run(executor, &[30.0])?;
    let expected = [0.5, 0.75f32.sqrt(), 30f32.to_degrees(), 30f32.log(5.0)];
    assert!(
        angles[0].iter().zip(expected).all(|(found, expected)| (found / expected - 1.0).abs() < 1e-6),
        "{angles:?}"
    );
    Ok(())
}

fn of_matrices(executor: &Executor) -> Result<()> {
    let products = Function::map(|m: Val<[[i32; 3]; 2]>| {
        (m.matmul(m.transpose()), m.matvec([1, 10, 100]), m[0].zxy().extend(9).wzyx())
    });
    assert_eq!(
        products.run(executor, &[[[1, 2, 3], [4, 5, 6]]])?,
        (vec![[[14, 32], [32, 77]]], vec![[321, 654]], vec![[9, 2, 1, 3]])
    );

    // Its determinant is -2, so its inverse is exact.
    let matrix = [[0.0, 1.0, 2.0, 1.0], [1.0, 0.0, 3.0, 0.0], [0.0, 0.0, 1.0, 5.0], [0.0, 0.0, 0.0, 2.0]];
    let invert = Function::map(|m: Val<[[f32; 4]; 4]>| {
        (m.determinant(), m.inverse(), m.matmul(Val::<[[f32; 4]; 4]>::identity()))
    });
    let inverse = [[0.0, 1.0, -3.0, 7.5], [1.0, 0.0, -2.0, 4.5], [0.0, 0.0, 1.0, -2.5], [0.0, 0.0, 0.0, 0.5]];
    assert_eq!(invert.run(executor, &[matrix])?, (vec![-2.0], vec![inverse], vec![matrix]));
    Ok(())
}

on!(of_integers: serial, haswell, skylake, neon, cuda; slow: webgpu, webgpu_core, opencl);
everywhere!(of_floats, of_matrices);
