//! Operations on each element: arithmetic, comparisons, casts, choices, closures, and making tensors.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use anylane::kernel::{Val, select};
use anylane::nn::{self, Gelu};
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};
use anylane::{Executor as Ran, f16};

use super::twin::{Twin, rounded};
use super::types;
use crate::support::{Executor, Random, assert_refused};

with_tensors!(unary, binary, casts, choices_and_closures, making, activations_far_out, special_floats, wide_integers);

const BUDGET: f64 = 8.0;

type Unary = (&'static str, fn(&Tensor) -> Result<Tensor>, fn(f64) -> f64);

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The first four take integers too.
const UNARY: &[Unary] = &[
    ("neg", |x| -x, |x| -x),
    ("abs", Tensor::abs, f64::abs),
    ("sign", Tensor::sign, |x| if x == 0.0 { 0.0 } else { x.signum() }),
    ("relu", nn::relu, |x| if x < 0.0 { 0.0 } else { x }),
    ("sqrt", Tensor::sqrt, f64::sqrt),
    ("ln", Tensor::ln, f64::ln),
    ("exp", Tensor::exp, f64::exp),
    ("sin", Tensor::sin, f64::sin),
    ("cos", Tensor::cos, f64::cos),
    ("tanh", Tensor::tanh, f64::tanh),
    ("erf", Tensor::erf, libm::erf),
    ("floor", Tensor::floor, f64::floor),
    ("ceil", Tensor::ceil, f64::ceil),
    ("round", Tensor::round_ties_even, f64::round_ties_even),
    ("sigmoid", nn::sigmoid, sigmoid),
    ("silu", nn::silu, |x| x * sigmoid(x)),
    ("gelu", |x| nn::gelu(x, Gelu::Erf), |x| x / 2.0 * libm::erfc(-x * FRAC_1_SQRT_2)),
    ("gelu by tanh", |x| nn::gelu(x, Gelu::Tanh), |x| x * sigmoid(2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3)))),
];

fn unary(session: &Executor) -> Result<()> {
    let mut random = Random::new(1);
    for (round, &(name, operation, twin)) in UNARY.iter().enumerate() {
        for dtype in types(session, round) {
            if dtype == DType::Bool || (round >= 4 && !dtype.is_float()) {
                assert_refused(operation(&Tensor::zeros(session, &[1], dtype)?), -1, &[&dtype.to_string()]);
                continue;
            }
            for shape in [&[3, 67][..], &[2, 0]] {
                let x = Twin::random(
                    &mut random,
                    shape,
                    dtype,
                    if let "sqrt" | "ln" = name { 0.01..9.0 } else { -9.0..9.0 },
                );
                for form in x.forms(session, dtype) {
                    x.map(twin).assert_near(&operation(&form)?, dtype, BUDGET, name);
                }
            }
        }
    }
    Ok(())
}

type Binary = (&'static str, fn(&Tensor, &Tensor) -> Result<Tensor>, fn(f64, f64) -> f64);

/// The first six compare, and the first eight take `bool`.
const BINARY: &[Binary] = &[
    ("eq", |a, b| a.eq(b), |a, b| (a == b).into()),
    ("ne", |a, b| a.ne(b), |a, b| (a != b).into()),
    ("lt", |a, b| a.lt(b), |a, b| (a < b).into()),
    ("le", |a, b| a.le(b), |a, b| (a <= b).into()),
    ("gt", |a, b| a.gt(b), |a, b| (a > b).into()),
    ("ge", |a, b| a.ge(b), |a, b| (a >= b).into()),
    ("maximum", |a, b| a.maximum(b), |a, b| if a < b || b.is_nan() { b } else { a }),
    ("minimum", |a, b| a.minimum(b), |a, b| if a > b || b.is_nan() { b } else { a }),
    ("add", |a, b| a + b, |a, b| a + b),
    ("sub", |a, b| a - b, |a, b| a - b),
    ("mul", |a, b| a * b, |a, b| a * b),
    ("div", |a, b| a / b, |a, b| a / b),
    ("rem", |a, b| a % b, |a, b| a % b),
    ("pow", |a, b| a.pow(b), f64::powf),
    ("and", |a, b| a & b, |a, b| (a as i64 & b as i64) as f64),
    ("or", |a, b| a | b, |a, b| (a as i64 | b as i64) as f64),
    ("xor", |a, b| a ^ b, |a, b| (a as i64 ^ b as i64) as f64),
];

fn binary(session: &Executor) -> Result<()> {
    let mut random = Random::new(2);
    let shapes: [[&[usize]; 3]; 4] =
        [[&[37], &[37], &[37]], [&[5, 1, 7], &[3, 1], &[5, 3, 7]], [&[], &[], &[]], [&[2, 1], &[0], &[2, 0]]];
    for (round, &(name, operation, twin)) in BINARY.iter().enumerate() {
        for dtype in types(session, round) {
            if (dtype == DType::Bool && (8..14).contains(&round)) || (dtype.is_float() && round >= 14) {
                let zeros = Tensor::zeros(session, &[1], dtype)?;
                assert_refused(operation(&zeros, &zeros), -1, &[&dtype.to_string()]);
                continue;
            }
            for [left, right, shape] in shapes {
                let a = Twin::random(&mut random, left, dtype, if name == "pow" { 1.0..5.0 } else { -9.0..9.0 });
                let b = Twin::random(
                    &mut random,
                    right,
                    dtype,
                    if (11..14).contains(&round) { 1.0..4.0 } else { -9.0..9.0 },
                );
                let found = operation(&a.tensor(session, dtype), &b.view(session, dtype))?;
                Twin::new(shape, |index| twin(a.at(index), b.at(index))).assert_near(
                    &found,
                    if round < 6 { DType::Bool } else { dtype },
                    BUDGET,
                    name,
                );
            }
        }
    }
    Ok(())
}

fn casts(session: &Executor) -> Result<()> {
    let numbers = [0.0, 1.0, -1.0, 0.5, -2.75, 127.9, 128.0, 255.5, -129.0, 300.0, 2049.0, 60_000.0];
    for (round, &from) in DType::ALL.iter().enumerate().filter(|&(_, &from)| from != DType::F64 || session.has_f64()) {
        let x = Twin::new(&[12], |index| {
            rounded(from, if from == DType::U64 { f64::abs(numbers[index[0]]) } else { numbers[index[0]] })
        });
        for to in types(session, round) {
            let saturated = |x: f64| match to {
                _ if !from.is_float() => x,
                DType::I8 => x.clamp(-128.0, 127.0),
                DType::U8 => x.clamp(0.0, 255.0),
                DType::I16 => x.min(32767.0),
                DType::U16 | DType::U32 | DType::U64 => x.max(0.0),
                _ => x,
            };
            if session.is_exact() || (from, to) != (DType::U32, DType::F16) {
                x.map(saturated).assert_is(&x.view(session, from).cast(to)?, to);
            }
        }
    }
    Ok(())
}

fn choices_and_closures(session: &Executor) -> Result<()> {
    let condition = Tensor::from_slice(session, &[true, false], &[2])?;
    for dtype in types(session, 0) {
        let [then, otherwise] =
            [vec![1.5], vec![1.0, 2.0]].map(|values| Twin { shape: vec![values.len()], values }.tensor(session, dtype));
        Twin { shape: vec![2], values: vec![1.5, 2.0] }.assert_is(&condition.select(&then, &otherwise)?, dtype);
    }
    let x = Tensor::from_slice(session, &[1f32, -2.0, 3.0, -4.0], &[2, 2])?;
    assert_eq!((!&condition)?.select(&x, 0)?.to_vec::<f32>()?, [0.0, -2.0, 0.0, -4.0]);
    assert_eq!((10.0 - &(&x * 2)?)?.to_vec::<f32>()?, [8.0, 14.0, 4.0, 18.0]);

    let (turned, before) = (x.transpose(0, 1)?, session.stats().launches());
    let mapped = Tensor::zip_map((&turned, &condition), |(x, is_kept): (Val<f32>, Val<bool>)| {
        select(is_kept, x * x + 1.0, -x).cast::<i32>()
    })?;
    assert_eq!((mapped.to_vec::<i32>()?, session.stats().launches() - before), (vec![2, -3, 5, 4], 1));
    let halve = || x.map(|x: Val<f32>| (x / 2.0).cast::<f16>());
    assert_eq!(Twin::of(&halve()?).values, [0.5, -1.0, 1.5, -2.0]);
    let compiled = session.stats().compilations();
    assert_eq!((halve()?.dtype(), session.stats().compilations()), (DType::F16, compiled));
    assert_refused(x.map(|x: Val<i32>| x), -1, &["f32", "i32"]);
    Ok(())
}

fn making(session: &Executor) -> Result<()> {
    for dtype in types(session, 0) {
        for shape in [&[3, 5][..], &[], &[0, 2]] {
            // The memory of this one is used again.
            drop(Tensor::ones(session, shape, dtype)?);
            Twin::new(shape, |_| 0.0).assert_is(&Tensor::zeros(session, shape, dtype)?, dtype);
            Twin::new(shape, |_| 1.0).assert_is(&Tensor::ones(session, shape, dtype)?, dtype);
        }
    }
    assert_eq!(Tensor::full(session, &[3], -7i8)?.to_vec::<i8>()?, [-7; 3]);
    assert_eq!(Tensor::arange(session, 10i64, 0, -4)?.to_vec::<i64>()?, [10, 6, 2]);
    assert_eq!(Tensor::arange(session, 0.5f32, 1.25, 0.25)?.to_vec::<f32>()?, [0.5, 0.75, 1.0]);
    assert!(Tensor::arange(session, 3u32, 1, 1)?.is_empty());
    assert_refused(Tensor::arange(session, 0, 1, 0), -1, &["steps of 0"]);
    assert_refused(Tensor::arange(session, 0.0, f32::NAN, 1.0), -1, &["NaN"]);
    assert_refused(Tensor::zeros(session, &[usize::MAX, 2], DType::F32), -2, &["shape"]);
    Ok(())
}

fn activations_far_out(session: &Executor) -> Result<()> {
    let x = Twin::new(&[2401], |index| index[0] as f64 / 8.0 - 150.0);
    for dtype in super::floats(session, 0) {
        let x = x.map(|x| rounded(dtype, x));
        for &(name, operation, twin) in &UNARY[14..] {
            x.forms(session, dtype).iter().try_for_each(|form| {
                operation(form).map(|found| x.map(twin).assert_near(&found, dtype, BUDGET, name))
            })?;
        }
    }
    Ok(())
}

fn special_floats(session: &Executor) -> Result<()> {
    let x = Twin { shape: vec![7], values: vec![f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, 1e30, -1e30, -200.0] }
        .map(|x| rounded(DType::F32, x));
    let (tensor, column) = (x.tensor(session, DType::F32), x.tensor(session, DType::F32).unsqueeze(1)?);
    x.map(|x| x.is_nan().into()).assert_is(&tensor.is_nan()?, DType::Bool);
    if !session.is_exact() {
        return Ok(());
    }
    for (_, &(name, operation, twin)) in UNARY.iter().enumerate().filter(|(round, _)| session.samples(*round)) {
        x.map(twin).assert_near(&operation(&x.tensor(session, DType::F32))?, DType::F32, BUDGET, name);
    }
    for (round, &(name, operation, twin)) in
        BINARY[..12].iter().enumerate().filter(|(round, _)| session.samples(*round))
    {
        let expected = Twin::new(&[7, 7], |index| twin(x.values[index[0]], x.values[index[1]]));
        expected.assert_near(
            &operation(&column, &tensor)?,
            if round < 6 { DType::Bool } else { DType::F32 },
            BUDGET,
            name,
        );
    }
    Ok(())
}

fn wide_integers(session: &Executor) -> Result<()> {
    let values = [i64::MAX, i64::MIN, (1 << 53) + 1, -7];
    let (x, divisors) =
        (Tensor::from_slice(session, &values, &[4])?, Tensor::from_slice(session, &[0i64, -1, 2, 2], &[4])?);
    assert_eq!((&x + 1)?.to_vec::<i64>()?, values.map(|x| x.wrapping_add(1)));
    assert_eq!((&x / &divisors)?.to_vec::<i64>()?, [0, i64::MIN, 1 << 52, -3]);
    assert_eq!(x.eq(1i64 << 53)?.to_vec::<bool>()?, [false; 4]);
    assert_eq!((x.max_all()?.to_scalar::<i64>()?, x.sum_all()?.to_scalar::<i64>()?), (i64::MAX, (1 << 53) - 7));
    Ok(())
}

#[test]
fn wrong_operands_are_named() -> Result<()> {
    let (session, other) = (Session::on(&Device::cpu())?, Session::on(&Device::cpu())?);
    let zeros = |shape: &[usize], dtype| Tensor::zeros(&session, shape, dtype);
    let x = zeros(&[2, 3], DType::U8)?;
    assert_refused(&x + &zeros(&[2], DType::U8)?, -1, &["add", "[2, 3]", "[2]"]);
    assert_refused(&x * &zeros(&[3], DType::F32)?, -1, &["mul", "u8", "f32"]);
    assert_refused(&x - &Tensor::zeros(&other, &[3], DType::U8)?, -3, &["sub"]);
    assert_refused(&x + 256, -1, &["256", "u8"]);
    assert_refused(&x * 0.5, -1, &["0.5", "u8"]);
    assert_refused(x.select(&x, &x), -1, &["bool"]);
    assert_refused(x.to_vec::<i8>(), -1, &["u8", "i8"]);
    Ok(())
}

on!(floats_go_to_onnx_runtime_and_closures_do_not: onnx);

fn floats_go_to_onnx_runtime_and_closures_do_not(session: &Executor) -> Result<()> {
    let (x, row) =
        (Tensor::from_slice(session, &[1f32; 4], &[1, 1, 2, 2])?, Tensor::from_slice(session, &[1f32; 2], &[2])?);
    let (bytes, ran) = (x.cast(DType::I8)?, |_: Tensor| session.stats().last_executor() == Some(Ran::OnnxRuntime));
    assert!(ran((&x + &row)?) && ran(x.sum_all()?) && ran(x.matmul(&x)?) && ran(bytes.matmul(&bytes)?));
    assert!(ran(nn::gelu(&x, Gelu::Tanh)?) && ran(nn::softmax(&x, -1)?) && ran(nn::layer_norm(&x, &row, &row, 0.1)?));
    assert!(ran(nn::conv2d(&x, &x, None, nn::Window::new())?));
    assert!(!ran(x.map(|x: Val<f32>| x + 1.0)?));
    Ok(())
}
