//! Checks of float arithmetic, the elementary functions, vectors, and the types that are only stored.

use std::ops::Range;

use anylane::kernel::{Val, vec3, vec4};
use anylane::prelude::*;
use anylane::{bf16, f16};

use super::integers::edges;
use crate::compare::{Real, is_exact, map_equal, map_within};
use crate::failure::Outcome;
use crate::family::Check;
use crate::random;

/// The error that any function may have on a GPU, in units in the last place.
const GPU_ULPS: f64 = 8.0;

/// Arrays whose components are each drawn from their own range.
fn samples<T: Real, const N: usize>(ranges: [Range<f64>; N]) -> Vec<[T; N]> {
    let mut streams: Vec<_> = (1..).zip(ranges).map(|(seed, range)| random::uniform(seed, range)).collect();
    (0..2000).map(|_| std::array::from_fn(|axis| T::nearest(streams[axis].next().unwrap_or_default()))).collect()
}

/// Compares with a reference in `f64`, to within `ulps` on the CPU.
fn elementary<T: Real, const N: usize>(
    session: &Session,
    ranges: [Range<f64>; N],
    ulps: f64,
    kernel: impl FnOnce([Val<T>; N]) -> Val<T>,
    reference: impl Fn([f64; N]) -> f64,
) -> Outcome {
    // The reference has an error of its own, of about a unit of `f64`.
    let bound = if is_exact(session) { ulps } else { GPU_ULPS } + f64::EPSILON / T::EPSILON;
    map_within(
        session,
        &samples::<T, N>(ranges),
        |arguments| kernel(arguments.to_array()),
        |arguments| reference(arguments.map(T::into)),
        |&found, &exact| T::ulps(found, exact) <= bound,
    )
}

fn vectors<T: Real>(session: &Session) -> Outcome {
    const RATIO: f64 = 0.75;
    let kernel = |both: Val<[T; 6]>| {
        let (a, b) = (vec3(both[0], both[1], both[2]), vec3(both[3], both[4], both[5]));
        let (direction, normal) = (a.normalize(), b.normalize());
        let measures = vec3(a.dot(b), a.length(), a.distance(b));
        [measures, a.cross(b), a.reflect(normal), direction.refract(normal, T::nearest(RATIO))].into_val()
    };
    let reference = |both: [T; 6]| {
        let [a, b] = [0, 3].map(|start| [0, 1, 2].map(|axis| both[start + axis].into()));
        let dot = |a: [f64; 3], b: [f64; 3]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
        let blend = |of_a: f64, of_b: f64| [0, 1, 2].map(|axis| of_a * a[axis] + of_b * b[axis]);
        let [length_a, length_b, distance] = [a, b, blend(1.0, -1.0)].map(|vector| dot(vector, vector).sqrt());
        let cosine = dot(a, b) / (length_a * length_b);
        let refracted_cosine = (1.0 - RATIO * RATIO * (1.0 - cosine * cosine)).sqrt();
        [
            [dot(a, b), length_a, distance],
            [(1, 2), (2, 0), (0, 1)].map(|(i, j)| a[i] * b[j] - a[j] * b[i]),
            blend(1.0, -2.0 * dot(a, b) / dot(b, b)),
            blend(RATIO / length_a, -(RATIO * cosine + refracted_cosine) / length_b),
        ]
    };
    map_within(session, &samples([const { -1.0..1.0 }; 6]), kernel, reference, |found, exact| {
        let mut pairs = found.as_flattened().iter().zip(exact.as_flattened());
        pairs.all(|(&found, exact)| (found.into() - exact).abs() <= 32.0 * T::EPSILON)
    })
}

macro_rules! checks {
    ($float:ident; $($name:ident($($argument:ident in $range:expr),*) within $ulps:literal of $reference:path;)*) => {&[
        (concat!("kernel/", stringify!($float), "/arithmetic"), |session| {
            let bound = if is_exact(session) { 0.0 } else { GPU_ULPS };
            map_within(
                session,
                &samples::<$float, 2>([0.001..1000.0, -30.0..30.0]),
                |v| [v.x + v.y, v.x - v.y, v.x * v.y, v.x / v.y, v.x.sqrt(), v.y.mul_add(v.y, v.x)].into_val(),
                |[x, y]| [x + y, x - y, x * y, x / y, x.sqrt(), y.mul_add(y, x)],
                |found, exact| found.iter().zip(exact).all(|(&x, &exact)| $float::ulps(x, exact.into()) <= bound),
            )
        }),
        (concat!("kernel/", stringify!($float), "/rounding-and-limits"), |session| {
            map_equal(
                session,
                &(-40..40).map(|quarters| quarters as $float / 4.0).collect::<Vec<_>>(),
                |x| {
                    let rounded = [x.floor(), x.ceil(), x.trunc(), x.round(), x.round_ties_even()];
                    let limited = [x.abs(), x.min(1.0), x.max(-x), x.clamp(-2.0, 3.0), x.copysign(-x)];
                    [rounded.into_val(), limited.into_val()].into_val()
                },
                |x| {
                    let rounded = [x.floor(), x.ceil(), x.trunc(), x.round(), x.round_ties_even()];
                    [rounded, [x.abs(), x.min(1.0), x.max(-x), x.clamp(-2.0, 3.0), x.copysign(-x)]]
                },
            )
        }),
        (concat!("kernel/", stringify!($float), "/interpolation"), |session| {
            // Every step is exact on these inputs.
            map_equal(
                session,
                &(-40..40).map(|quarters| quarters as $float / 4.0).collect::<Vec<_>>(),
                |x| [x.mix(8.0, 0.25), x.smoothstep(-4.0, 4.0)].into_val(),
                |x| {
                    let t = (x / 8.0 + 0.5).clamp(0.0, 1.0);
                    [0.75 * x + 2.0, 3.0 * t * t - 2.0 * t * t * t]
                },
            )
        }),
        (concat!("kernel/", stringify!($float), "/to-integers"), |session| {
            let near_edges = edges().flat_map(|bits| [bits as $float, bits as i64 as $float - 0.5]);
            map_equal(
                session,
                &near_edges.chain([$float::MAX, $float::MIN, $float::INFINITY, $float::NAN]).collect::<Vec<_>>(),
                |x| vec4(x.cast::<i32>().cast(), x.cast::<u32>().cast(), x.cast::<i64>(), x.cast::<u64>().cast()),
                |x| [x as i32 as i64, x as u32 as i64, x as i64, x as u64 as i64],
            )
        }),
        (concat!("kernel/", stringify!($float), "/from-integers"), |session| {
            map_equal(
                session,
                &edges().collect::<Vec<_>>(),
                |n| vec4(n.cast::<i32>().cast(), n.cast::<u32>().cast(), n.cast::<i64>().cast(), n.cast::<$float>()),
                |n| [n as i32 as $float, n as u32 as $float, n as i64 as $float, n as $float],
            )
        }),
        (concat!("kernel/", stringify!($float), "/vectors"), vectors::<$float>),
        $((concat!("kernel/", stringify!($float), "/", stringify!($name)), |session| {
            elementary(
                session,
                [$($range),*],
                $ulps,
                |[$($argument),*]| Val::<$float>::$name($($argument),*),
                |[$($argument),*]| $reference($($argument),*),
            )
        }),)*
    ]};
    ($float:ident) => {
        checks! { $float;
            sin(x in -10.0..10.0) within 2.0 of f64::sin;
            cos(x in -10.0..10.0) within 2.0 of f64::cos;
            tan(x in -10.0..10.0) within 4.0 of f64::tan;
            asin(x in -1.0..1.0) within 1.5 of f64::asin;
            acos(x in -1.0..1.0) within 1.5 of f64::acos;
            atan(x in -10.0..10.0) within 2.0 of f64::atan;
            atan2(y in -10.0..10.0, x in -10.0..10.0) within 2.0 of f64::atan2;
            tanh(x in -5.0..5.0) within 2.0 of f64::tanh;
            erf(x in -4.0..4.0) within 1.5 of libm::erf;
            exp(x in -20.0..20.0) within 1.5 of f64::exp;
            ln(x in 0.001..20.0) within 1.5 of f64::ln;
            powf(x in 0.1..10.0, y in -5.0..5.0) within 1.5 of f64::powf;
        }
    };
}

pub const F32: &[Check] = checks!(f32);
pub const F64: &[Check] = checks!(f64);

/// A check that a type is loaded, widened, computed with, narrowed and stored, on each of `$values`.
macro_rules! stored {
    ($stored:ty, $values:expr, $kernel:expr, $reference:expr) => {
        (concat!("kernel/storage/", stringify!($stored)), |session| {
            map_equal::<$stored, $stored>(session, &$values.collect::<Vec<_>>(), $kernel, $reference)
        })
    };
}

pub const STORAGE: &[Check] = &[
    stored!(bool, (0..1001).map(|n| n % 3 == 0), |x| !x, |x| !x),
    stored!(u8, 1..=u8::MAX, |x| (x.cast::<u32>() * 3 / 2).cast(), |x| (u32::from(x) * 3 / 2) as u8),
    stored!(i8, i8::MIN..i8::MAX, |x| (x.cast::<f32>() * 1.5).cast(), |x| (f32::from(x) * 1.5) as i8),
    stored!(u16, 1..=u16::MAX, |x| (x.cast::<f32>() * 1.5).cast(), |x| (f32::from(x) * 1.5) as u16),
    stored!(i16, i16::MIN..i16::MAX, |x| (x.cast::<i32>() * 3 / 2).cast(), |x| (i32::from(x) * 3 / 2) as i16),
    stored!(
        f16,
        (1..=u16::MAX).map(f16::from_bits).filter(|x| x.is_finite()),
        |x| (x.cast::<f32>() * 1.5).cast(),
        |x| f16::from_f32(x.to_f32() * 1.5)
    ),
    stored!(
        bf16,
        (1..=u16::MAX).map(bf16::from_bits).filter(|x| x.is_normal() && x.to_f32().abs() < 1e38),
        |x| (x.cast::<f32>() * 1.5).cast(),
        |x| bf16::from_f32(x.to_f32() * 1.5)
    ),
];
