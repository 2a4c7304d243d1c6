//! The error of each elementary function against `libm`, with `mul_add` fused and unfused, and its special values.
#![allow(unsafe_code)]

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_4, LN_2, PI, SQRT_2};
use std::fmt::Debug;

use anylane_core::Capabilities;
use anylane_core::simd::Level;
use anylane_kernel::interpret::{Interpreter, Interrupt, RawBuffer};
use anylane_kernel::ir::{Operation, Program, Type, Uniform};
use anylane_kernel::lang::{Val, define};
use anylane_kernel::passes::{Target, lower};
use anylane_kernel::trace::Node;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

/// The number of random arguments of each kind.
const SAMPLES: usize = 20_000;

trait Precision: Copy + Debug + Default + Into<f64> {
    const TYPE: Type;
    const MAX: f64;
    const LEAST_NORMAL: f64;
    /// The oracle's own error in ULP. It works in `f64`, which is as good as exact for `f32`.
    const ORACLE_ERROR: f64;

    fn round(x: f64) -> Self;
    fn with_bits(bits: u64) -> Self;
    fn bits(self) -> u64;

    fn epsilon() -> f64 {
        0.5f64.powi(Self::TYPE.fraction_bits() as i32)
    }

    fn least() -> f64 {
        Self::with_bits(1).into()
    }
}

macro_rules! precisions {
    ($($float:ident $ty:ident $oracle_error:literal;)*) => {$(
        impl Precision for $float {
            const TYPE: Type = Type::$ty;
            const MAX: f64 = $float::MAX as f64;
            const LEAST_NORMAL: f64 = $float::MIN_POSITIVE as f64;
            const ORACLE_ERROR: f64 = $oracle_error;

            fn round(x: f64) -> Self {
                x as Self
            }

            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }

            fn bits(self) -> u64 {
                self.to_bits().into()
            }
        }
    )*};
}
precisions! {
    f32 F32 0.0;
    f64 F64 1.0;
}

struct Random(ChaCha8Rng);

impl Random {
    fn new() -> Self {
        Self(ChaCha8Rng::seed_from_u64(1))
    }

    fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    fn pattern<T: Precision>(&mut self) -> T {
        T::with_bits(self.0.next_u64())
    }
}

/// `x` and its nearest neighbours, with both signs.
fn around<T: Precision>(x: f64) -> impl Iterator<Item = T> {
    let near = (-2..=2).map(move |step| T::round(x).bits().wrapping_add_signed(step));
    near.flat_map(|bits| [bits, bits ^ T::TYPE.sign_bit()]).map(T::with_bits)
}

/// Where C gives some function a case of its own.
fn special_values<T: Precision>() -> Vec<T> {
    let last_odd = 2.0 / T::epsilon() - 1.0;
    let values = [0.0, T::LEAST_NORMAL, 0.5, 1.0, 2.0, 3.0, last_odd / 2.0, last_odd, T::MAX, f64::INFINITY, f64::NAN];
    values.into_iter().flat_map(around).collect()
}

fn arguments<T: Precision>() -> Vec<[T; 1]> {
    let mut random = Random::new();
    let mut arguments: Vec<T> = special_values();
    arguments.extend((0..SAMPLES).map(|_| random.pattern::<T>()));
    for limit in [T::LEAST_NORMAL, 0.01, 1.0, 2.0, 7.0, 25.0, 110.0, 760.0, 7e3, 5e6] {
        arguments.extend((0..SAMPLES).map(|_| T::round(limit * random.between(-1.0, 1.0))));
    }
    arguments.extend((0..SAMPLES).map(|_| T::round(1.0 + random.between(-1.0, 1.0).powi(15))));
    // Where a function changes its method, overflows or underflows.
    let seams = [0.625, FRAC_1_SQRT_2, SQRT_2, 80.0, 6000.0, 4_194_304.0, 268_435_456.0];
    let edges = [T::MAX.ln(), T::LEAST_NORMAL.ln(), T::least().ln(), T::least().ln() - LN_2];
    // The `f32` and the `f64` that are nearest to a multiple of π/2.
    let nearest = [16_367_173.0 * 2f64.powi(72), 6_381_956_970_095_103.0 * 2f64.powi(797)];
    let multiples = (1..8000).map(|count| f64::from(count) * FRAC_PI_4);
    arguments.extend(seams.into_iter().chain(edges).chain(nearest).chain(multiples).flat_map(around::<T>));
    arguments.into_iter().map(|x| [x]).collect()
}

fn pairs<T: Precision>() -> Vec<[T; 2]> {
    let (mut random, special) = (Random::new(), special_values::<T>());
    let mut pairs: Vec<[T; 2]> = special.iter().flat_map(|&a| special.iter().map(move |&b| [a, b])).collect();
    for _ in 0..SAMPLES {
        pairs.push([random.pattern(), random.pattern()]);
        for limit in [T::LEAST_NORMAL, 4.0, T::MAX] {
            pairs.push([(); 2].map(|()| T::round(limit * random.between(-1.0, 1.0))));
        }
        pairs.push([random.between(-10.0, 10.0), random.between(-40.0, 40.0).round()].map(T::round));
        // Powers from below the least float to above the greatest, where the logarithm's error counts most.
        let near_one = 1.0 + random.between(-1.0, 1.0).powi(15);
        for base in [random.pattern::<T>().into().abs(), random.between(0.5, 2.0), near_one].map(T::round) {
            let logarithm = random.between(T::least().ln() - 2.0, T::MAX.ln() + 2.0);
            pairs.push([base, T::round(logarithm / base.into().ln())]);
        }
    }
    pairs
}

/// `program` as a device without a fused product runs it.
fn unfused(program: &Program) -> Program {
    fn lowering(operation: Operation, operands: &[Node]) -> Option<Node> {
        (operation == Operation::MulAdd).then(|| operands[0] * operands[1] + operands[2])
    }
    lower(program, &Target { lowering, calls: false, groups: true, shuffle_width: 0 }).unwrap()
}

fn run<T: Precision, const N: usize>(program: &Program, arguments: &[[T; N]]) -> Vec<T> {
    let len = arguments.len() as u32;
    let mut columns: Vec<Vec<T>> = (0..N).map(|column| arguments.iter().map(|row| row[column]).collect()).collect();
    columns.push(vec![T::default(); arguments.len()]);
    let buffers: Vec<_> =
        columns.iter_mut().map(|column| RawBuffer { start: column.as_mut_ptr().cast(), len }).collect();
    let uniforms: Vec<u32> =
        program.uniforms.iter().map(|uniform| if matches!(uniform, Uniform::Length(_)) { len } else { 0 }).collect();
    let interpreter = Interpreter::new(program, Level::best(Capabilities::ANY));
    // SAFETY: the program maps `N` inputs of `T` to one output, and each has a vector of its own, of `len` elements.
    unsafe { interpreter.run(&uniforms, &buffers, 0..len, None, &Interrupt::new(&|| false)) }.unwrap();
    columns.pop().unwrap()
}

/// The distance from `expected` in its own ULP. It is infinite for a wrong sign, or a wrong NaN, infinity or zero.
fn error<T: Precision>(found: T, expected: f64) -> f64 {
    let (found, rounded): (f64, f64) = (found.into(), T::round(expected).into());
    if found.to_bits() == rounded.to_bits() || (found.is_nan() && rounded.is_nan()) {
        return 0.0;
    }
    if !found.is_finite() || !rounded.is_finite() || expected == 0.0 || found.signum() != expected.signum() {
        return f64::INFINITY;
    }
    let binade = f64::from_bits(expected.to_bits() & f64::INFINITY.to_bits()).max(T::LEAST_NORMAL);
    (found - expected).abs() / (binade * T::epsilon())
}

fn assert_within<T: Precision, const N: usize>(
    program: &Program,
    arguments: &[[T; N]],
    oracle: fn([f64; N]) -> f64,
    bounds: [f64; 2],
) {
    let expected: Vec<f64> = arguments.iter().map(|row| oracle(row.map(Into::into))).collect();
    for (form, program, bound) in [("fused", program, bounds[0]), ("unfused", &unfused(program), bounds[1])] {
        for ((row, found), &expected) in arguments.iter().zip(run(program, arguments)).zip(&expected) {
            let error = error(found, expected);
            assert!(error <= bound + T::ORACLE_ERROR, "{form}, {row:?}: {found:?} is {error} ULP from {expected:?}");
        }
    }
}

/// `libm::acosh` gives numbers for some negative arguments.
fn area_cosine(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

/// `libm::pow` is 290 ULP off at 1.000000251003798 to the power -2558657388.4160595, so this is the system's. That
/// in turn may treat a signalling NaN differently from a quiet one, which kernels do not.
fn power(x: f64, y: f64) -> f64 {
    if x.is_nan() || y.is_nan() { libm::pow(x, y) } else { x.powf(y) }
}

/// A test in each precision for each row: the method, its oracle, its arguments, and its bounds fused and unfused.
macro_rules! bounds {
    ($($method:ident $parameters:tt, $oracle:path, $arguments:ident, $bounds:expr;)*) => {$(
        mod $method {
            use super::*;

            bounds!(@test f32 $method $parameters, $oracle, $arguments, $bounds);
            bounds!(@test f64 $method $parameters, $oracle, $arguments, $bounds);
        }
    )*};
    (@test $float:ident $method:ident($x:ident), $oracle:path, $arguments:ident, $bounds:expr) => {
        #[test]
        fn $float() {
            let program = define::map(|_: Val<()>, x: Val<$float>| x.$method()).unwrap();
            assert_within(&program, &$arguments::<$float>(), |[x]| $oracle(x), $bounds);
        }
    };
    (@test $float:ident $method:ident($x:ident, $y:ident), $oracle:path, $arguments:ident, $bounds:expr) => {
        #[test]
        fn $float() {
            let program = define::map(|_: Val<()>, (a, b): (Val<$float>, Val<$float>)| a.$method(b)).unwrap();
            assert_within(&program, &$arguments::<$float>(), |[a, b]| $oracle(a, b), $bounds);
        }
    };
}

bounds! {
    sin(x), libm::sin, arguments, [2.0, 2.0];
    cos(x), libm::cos, arguments, [2.0, 2.0];
    tan(x), libm::tan, arguments, [4.0, 4.0];
    asin(x), libm::asin, arguments, [1.5, 1.5];
    acos(x), libm::acos, arguments, [1.5, 1.5];
    atan(x), libm::atan, arguments, [2.0, 2.5];
    atan2(y, x), libm::atan2, pairs, [2.0, 3.0];
    tanh(x), libm::tanh, arguments, [2.0, 2.0];
    erf(x), libm::erf, arguments, [1.5, 2.0];
    exp(x), libm::exp, arguments, [1.0, 1.5];
    ln(x), libm::log, arguments, [1.5, 2.0];
    exp2(x), libm::exp2, arguments, [1.0, 1.5];
    exp_m1(x), libm::expm1, arguments, [2.0, 2.5];
    log2(x), libm::log2, arguments, [2.5, 2.5];
    log10(x), libm::log10, arguments, [1.0, 1.0];
    ln_1p(x), libm::log1p, arguments, [1.5, 2.0];
    cbrt(x), libm::cbrt, arguments, [1.0, 1.0];
    hypot(x, y), libm::hypot, pairs, [1.5, 1.5];
    sinh(x), libm::sinh, arguments, [3.0, 3.5];
    cosh(x), libm::cosh, arguments, [3.0, 3.5];
    asinh(x), libm::asinh, arguments, [2.5, 2.5];
    acosh(x), area_cosine, arguments, [2.5, 2.5];
    atanh(x), libm::atanh, arguments, [2.5, 2.5];
    powf(x, y), power, pairs, [1.5, 1.5];
}

/// Checks results that a float can hold, or that C names, bit for bit.
fn assert_exact<T: Precision, const N: usize>(program: Result<Program, String>, cases: &[([f64; N], f64)]) {
    let program = program.unwrap();
    let arguments: Vec<[T; N]> = cases.iter().map(|case| case.0.map(T::round)).collect();
    for program in [&program, &unfused(&program)] {
        for (found, (row, expected)) in run(program, &arguments).into_iter().zip(cases) {
            assert_eq!(found.bits(), T::round(*expected).bits(), "{row:?}: {found:?} is not {expected:?}");
        }
    }
}

macro_rules! landmarks {
    ($($test:ident $float:ident),*) => {$(
        #[test]
        fn $test() {
            const INFINITY: f64 = f64::INFINITY;
            let unary = |function: fn(Val<$float>) -> Val<$float>, cases: &[([f64; 1], f64)]| {
                assert_exact::<$float, 1>(define::map(|_: Val<()>, x| function(x)), cases);
            };
            unary(Val::exp, &[([0.0], 1.0), ([-0.0], 1.0)]);
            unary(Val::cos, &[([0.0], 1.0), ([-0.0], 1.0)]);
            unary(Val::asin, &[([1.0], FRAC_PI_2), ([-1.0], -FRAC_PI_2)]);
            unary(Val::acos, &[([0.0], FRAC_PI_2), ([-1.0], PI)]);
            unary(Val::atan, &[([1.0], FRAC_PI_4), ([INFINITY], FRAC_PI_2), ([-INFINITY], -FRAC_PI_2)]);
            let table = |case: fn(i32) -> ([f64; 1], f64), whole: std::ops::Range<i32>| whole.map(case).collect::<Vec<_>>();
            unary(Val::exp2, &table(|n| ([n.into()], 2f64.powi(n)), -149..128));
            unary(Val::log2, &table(|n| ([2f64.powi(n)], n.into()), -149..128));
            unary(Val::log10, &table(|n| ([10f64.powi(n)], n.into()), 0..11));
            unary(Val::cbrt, &table(|n| ([f64::from(n).powi(3)], n.into()), -255..256));
            for function in [Val::tanh, Val::erf] {
                unary(function, &[([30.0], 1.0), ([INFINITY], 1.0), ([-INFINITY], -1.0)]);
            }

            type Pair = (Val<$float>, Val<$float>);
            let axes = [0.0, -0.0, 1.0, -1.0, INFINITY, -INFINITY];
            let angles: Vec<_> = axes.iter().flat_map(|&y| axes.map(|x| ([y, x], libm::atan2(y, x)))).collect();
            assert_exact::<$float, 2>(define::map(|_: Val<()>, (y, x): Pair| y.atan2(x)), &angles);

            let whole = (-100..=100).flat_map(|x| (0..=24).map(move |y| ([x, y].map(f64::from), f64::from(x).powi(y))));
            let mut powers: Vec<_> = whole.filter(|case| case.1.abs() <= 16_777_216.0).collect();
            powers.extend((-149..128).map(|y| ([2.0, y.into()], 2f64.powi(y))));
            powers.extend([([1.0, f64::NAN], 1.0), ([f64::NAN, 0.0], 1.0), ([-1.0, INFINITY], 1.0)]);
            assert_exact::<$float, 2>(define::map(|_: Val<()>, (x, y): Pair| x.powf(y)), &powers);
        }
    )*};
}
landmarks!(landmarks_are_exact_in_f32 f32, landmarks_are_exact_in_f64 f64);

#[test]
fn single_precision_needs_no_wide_type() {
    let program = define::map(|_: Val<()>, x: Val<f32>| {
        x.sin()
            .cos()
            .tan()
            .asin()
            .acos()
            .atan()
            .atan2(x)
            .tanh()
            .erf()
            .exp()
            .ln()
            .powf(x)
            .exp2()
            .log2()
            .log10()
            .cbrt()
            .sinh()
            .asinh()
    });
    assert!(!program.unwrap().uses_type(Type::is_wide));
}
