//! Matrix products of every type, quantisation, and distances.

use anylane::nn::{self, Metric, Quantized};
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use super::twin::Twin;
use super::{floats, types};
use crate::support::{Executor, Random, assert_refused};

with_tensors!(of_every_type, of_bytes, quantizing, distances);

/// The sum over the inner axis of what `term` makes of each two elements.
fn paired(a: &Twin, b: &Twin, shape: &[usize], term: impl Fn(f64, f64) -> f64) -> Twin {
    Twin::new(shape, |index| {
        let (batch, &[row, column]) = index.split_last_chunk().unwrap();
        let of = |twin: &Twin, last: [usize; 2]| twin.at(&[batch, &last].concat());
        (0..a.shape[a.shape.len() - 1]).map(|inner| term(of(a, [row, inner]), of(b, [inner, column]))).sum()
    })
}

fn of_every_type(session: &Executor) -> Result<()> {
    let cases: [[&[usize]; 3]; 4] = [
        [&[2, 1, 7, 33], &[3, 33, 5], &[2, 3, 7, 5]],
        [&[13, 70], &[70, 67], &[13, 67]],
        [&[2, 0], &[0, 3], &[2, 3]],
        [&[0, 2, 2], &[2, 3], &[0, 2, 3]],
    ];
    let mut random = Random::new(7);
    for (round, [left, right, shape]) in cases.into_iter().enumerate() {
        for dtype in types(session, round).into_iter().filter(|&dtype| dtype != DType::Bool) {
            let [a, b] = [left, right].map(|shape| {
                Twin::random(&mut random, shape, dtype, if dtype.is_float() { 0.0..2.0 } else { -127.0..127.0 })
            });
            for (left, right) in a.forms(session, dtype).iter().zip(b.forms(session, dtype).iter().rev()) {
                let result = if dtype.size() == 1 { DType::I32 } else { dtype };
                paired(&a, &b, shape, |x, y| x * y).assert_near(&left.matmul(right)?, result, 8.0, "matmul");
            }
        }
    }
    let ones = Tensor::ones(session, &[4100], DType::BF16)?;
    Twin::new(&[], |_| 4100.0).assert_is(&ones.matmul(&ones)?, DType::BF16);
    Ok(())
}

fn of_bytes(session: &Executor) -> Result<()> {
    let dot =
        |a: i8, b: i8| Tensor::full(session, &[64], a)?.matmul(&Tensor::full(session, &[64], b)?)?.to_scalar::<i32>();
    assert_eq!((dot(-1, 1)?, dot(-128, -128)?), (-64, 1_048_576));

    let (mut random, scale) = (Random::new(8), Tensor::from_slice(session, &[1f32], &[])?);
    let signs = [[DType::U8, DType::I8], [DType::I8, DType::U8], [DType::U8; 2], [DType::I8; 2]];
    // Weights of up to 64 take a shorter way on AVX2.
    for (round, (dtypes, most)) in signs
        .into_iter()
        .flat_map(|dtypes| [(dtypes, 255.9), (dtypes, 64.9)])
        .enumerate()
        .filter(|(round, _)| session.samples(*round))
    {
        let mut operand = |shape: &[usize], zeros: &[usize], dtype, most: f64| {
            let [values, zeros] = [shape, zeros].map(|shape| Twin::random(&mut random, shape, dtype, -most..most));
            let quantized = Quantized::new(values.view(session, dtype), scale.clone(), zeros.tensor(session, dtype));
            quantized.map(|quantized| (Twin::new(shape, |index| values.at(index) - zeros.at(index)), quantized))
        };
        let zeros: [&[usize]; 2] = if round % 3 == 0 { [&[], &[]] } else { [&[15, 1], &[83]] };
        let ((a, left), (b, right)) =
            (operand(&[2, 15, 131], zeros[0], dtypes[0], 255.9)?, operand(&[131, 83], zeros[1], dtypes[1], most)?);
        paired(&a, &b, &[2, 15, 83], |x, y| x * y).assert_is(&nn::integer_matmul(&left, &right)?, DType::I32);
    }
    Ok(())
}

fn quantizing(session: &Executor) -> Result<()> {
    let ties = Tensor::from_slice(session, &[0.5f32, 1.5, 2.5, -0.5, -2.5, 300.0, -300.0], &[7])?;
    let (one, zero) = (Tensor::from_slice(session, &[1f32], &[])?, Tensor::zeros(session, &[], DType::I8)?);
    assert_eq!(nn::quantize_with(&ties, &one, &zero)?.values().to_vec::<i8>()?, [0, 2, 2, 0, -2, 127, -128]);
    for dtype in floats(session, 0) {
        for (bits, top) in [(8, 255.0), (4, 15.0)] {
            // The scale is 1/4, so every quotient is exact, and some are ties.
            let x = Twin::new(&[5, 41], |index| ((index[0] * 41 + index[1]) as f64 * 3.0 / 8.0).min(top / 4.0) - 1.0);
            let x = x.map(|x| if x > 32.0 && x < top / 4.0 - 1.0 { x.floor() } else { x });
            let (steps, wide) =
                (x.map(|x| (x * 4.0).round_ties_even()), if dtype == DType::F64 { dtype } else { DType::F32 });
            for form in x.forms(session, dtype) {
                let quantized = nn::quantize(&form, bits)?;
                Twin::new(&[], |_| 0.25).assert_is(quantized.scale(), wide);
                Twin::new(&[], |_| 4.0).assert_is(quantized.zero_point(), DType::U8);
                steps.map(|step| step + 4.0).assert_is(quantized.values(), DType::U8);
                steps.map(|step| step / 4.0).assert_is(&nn::dequantize(&quantized)?, wide);
            }
        }
    }
    for shape in [[3], [0]] {
        let zeros = Twin::new(&shape, |_| 0.0);
        zeros.assert_is(&nn::dequantize(&nn::quantize(&zeros.tensor(session, DType::F32), 8)?)?, DType::F32);
    }
    assert_refused(nn::quantize(&ties, 7), -1, &["8 or 4", "7"]);
    Ok(())
}

fn distances(session: &Executor) -> Result<()> {
    let mut random = Random::new(9);
    for dtype in floats(session, 1) {
        let [a, columns] = [&[2, 5, 37][..], &[37, 9]].map(|shape| Twin::random(&mut random, shape, dtype, 0.0..1.0));
        let (left, right) = (a.view(session, dtype), columns.tensor(session, dtype).transpose(0, 1)?);
        let sum = |term: fn(f64, f64) -> f64| paired(&a, &columns, &[2, 5, 9], term);
        let (dots, lefts, rights) = (sum(|x, y| x * y), sum(|x, _| x * x), sum(|_, y| y * y));
        let cosines =
            Twin::new(&dots.shape, |index| 1.0 - dots.at(index) / (lefts.at(index) * rights.at(index)).sqrt());
        for (metric, expected) in [
            (Metric::Dot, dots),
            (Metric::Cosine, cosines),
            (Metric::Euclidean, sum(|x, y| (x - y).powi(2)).map(f64::sqrt)),
        ] {
            expected.assert_near(&nn::distances(&left, &right, metric)?, dtype, 8.0, &format!("{metric:?}"));
            assert_eq!(nn::distances(&left.slice(1, ..0)?, &right, metric)?.shape(), [2, 0, 9]);
        }
    }
    let vector = Tensor::from_slice(session, &[0.3f32, -0.14, 0.58], &[3])?;
    let cosine = |factor: f64| nn::distances(&vector, &(&vector * factor)?, Metric::Cosine)?.to_scalar::<f32>();
    for factor in [2.18, 1e30, 1e-30] {
        assert!((0.0..1e-6).contains(&cosine(factor)?), "{factor}");
    }
    assert_eq!(cosine(0.0)?, 1.0);
    Ok(())
}
