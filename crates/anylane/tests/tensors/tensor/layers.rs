//! Softmax, the norms, convolution and pooling.

use anylane::nn::{self, Window};
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use super::floats;
use super::reductions::reduced;
use super::twin::{Twin, indices};
use crate::support::{Executor, Random, assert_refused};

with_tensors!(softmax, norms, convolution, pools);

const BUDGET: f64 = 16.0;

fn softmax(session: &Executor) -> Result<()> {
    let cases: [(&[usize], usize); 6] =
        [(&[3, 5, 7], 0), (&[3, 5, 7], 1), (&[9, 132], 1), (&[2, 9001], 1), (&[4, 1], 1), (&[2, 0], 1)];
    let mut random = Random::new(10);
    for (round, (shape, axis)) in cases.into_iter().enumerate() {
        for dtype in floats(session, round) {
            let x = Twin::random(&mut random, shape, dtype, 90.0..100.0);
            let sums = reduced(&x, &[axis as isize], |values| values.iter().map(|x| (x - 100.0).exp()).sum());
            let expected = Twin::new(shape, |index| {
                (x.at(index) - 100.0).exp() / sums.at(&[&index[..axis], &index[axis + 1..]].concat())
            });
            let found = nn::softmax(&x.forms(session, dtype)[round % 2], axis as isize)?;
            expected.assert_near(
                &found,
                dtype,
                BUDGET * expected.values.iter().fold(0.0, |most, &x| x.max(most)) * 4.0,
                "softmax",
            );
        }
    }
    for dtype in [DType::F16, DType::BF16] {
        Twin::new(&[4096], |_| 1.0 / 4096.0)
            .assert_is(&nn::softmax(&Tensor::zeros(session, &[4096], dtype)?, 0)?, dtype);
    }
    if session.is_exact() {
        let hidden = Tensor::from_slice(session, &[f32::NEG_INFINITY, 3.0, 0.0, f32::NAN], &[2, 2])?;
        Twin { shape: vec![2, 2], values: vec![0.0, 1.0, f64::NAN, f64::NAN] }.assert_near(
            &nn::softmax(&hidden, 1)?,
            DType::F32,
            1.0,
            "softmax",
        );
    }
    Ok(())
}

fn norms(session: &Executor) -> Result<()> {
    let cases: [(&[usize], usize); 5] = [(&[3, 5, 7], 1), (&[9, 132], 1), (&[2, 9001], 1), (&[4, 1], 1), (&[0, 3], 1)];
    let mut random = Random::new(11);
    for (round, (shape, first)) in cases.into_iter().enumerate() {
        for dtype in floats(session, round) {
            let [x, gain, bias] = [shape, &shape[first..], &shape[first..]]
                .map(|shape| Twin::random(&mut random, shape, dtype, -1.0..2.0));
            let axes: Vec<isize> = (first as isize..shape.len() as isize).collect();
            let mean = |x: &Twin| {
                reduced(x, &axes, |values| {
                    values.chunks(64).map(|part| part.iter().sum::<f64>()).sum::<f64>() / values.len() as f64
                })
            };
            let scaled = |x: &Twin| {
                let squares = mean(&x.map(|x| x * x));
                Twin::new(shape, |index| x.at(index) / (squares.at(&index[..first]) + 0.01).sqrt() * gain.at(index))
            };
            let (means, input, weights) = (
                mean(&x),
                &x.forms(session, dtype)[round % 2],
                [gain.view(session, dtype), bias.tensor(session, dtype)],
            );
            let centred = scaled(&Twin::new(shape, |index| x.at(index) - means.at(&index[..first])));
            let found = nn::layer_norm(input, &weights[0], &weights[1], 0.01)?;
            Twin::new(shape, |index| centred.at(index) + bias.at(index)).assert_near(
                &found,
                dtype,
                BUDGET,
                "layer norm",
            );
            scaled(&x).assert_near(&nn::rms_norm(input, &weights[0], 0.01)?, dtype, BUDGET, "RMS norm");
        }
    }
    // The squares overflow in `f16`, and the variance cancels in `f32`.
    for (dtype, middle, size) in [(DType::F16, 0.0, 500.0), (DType::F32, 30_000.0, 1.0)] {
        let (signs, gain) = (Twin::new(&[4], |index| [1.0, -1.0][index[0] % 2]), Tensor::ones(session, &[4], dtype)?);
        let found = nn::layer_norm(
            &signs.map(|sign| middle + sign * size).tensor(session, dtype),
            &gain,
            &(&gain * 0)?,
            1e-12,
        )?;
        signs.assert_near(&found, dtype, BUDGET, "layer norm");
        assert_refused(nn::rms_norm(&found, &gain.slice(0, 1..)?, 1e-5), -1, &["gain", "[3]", "[4]"]);
        assert_refused(nn::rms_norm(&found, &gain, -1.0), -1, &["epsilon"]);
    }
    Ok(())
}

/// The stride, the padding and the dilation.
const WINDOWS: [[[usize; 2]; 3]; 3] = [[[1, 1], [0, 0], [1, 1]], [[2, 3], [1, 1], [1, 1]], [[1, 2], [2, 0], [2, 3]]];
const IMAGE: [usize; 2] = [9, 11];
const SIZE: [usize; 2] = [3, 2];

/// An element of the window, and the one of the image under it.
type Meeting = [[usize; 2]; 2];

/// A window, the number of its places, and what meets at each.
fn moving([stride, padding, dilation]: [[usize; 2]; 3]) -> (Window, [usize; 2], impl Fn(&[usize]) -> Vec<Meeting>) {
    let places =
        [0, 1].map(|axis| (IMAGE[axis] + 2 * padding[axis] - dilation[axis] * (SIZE[axis] - 1) - 1) / stride[axis] + 1);
    let meeting = move |place: &[usize]| {
        let pixel = |element: &[usize]| {
            [0, 1].map(|axis| (place[axis] * stride[axis] + element[axis] * dilation[axis]).wrapping_sub(padding[axis]))
        };
        let all = indices(&SIZE).map(|element| [[element[0], element[1]], pixel(&element)]);
        all.filter(|[_, pixel]| pixel[0] < IMAGE[0] && pixel[1] < IMAGE[1]).collect()
    };
    (Window::new().stride(stride).padding(padding).dilation(dilation), places, meeting)
}

fn convolution(session: &Executor) -> Result<()> {
    let mut random = Random::new(12);
    for (round, (window, places, meeting)) in WINDOWS.map(moving).into_iter().enumerate() {
        for dtype in floats(session, round) {
            let (groups, shapes) =
                (round + 1, [&[2, 6, IMAGE[0], IMAGE[1]][..], &[6, 6 / (round + 1), SIZE[0], SIZE[1]], &[6]]);
            let [x, weights, bias] = shapes.map(|shape| Twin::random(&mut random, shape, dtype, 0.0..1.0));
            let expected = Twin::new(&[2, 6, places[0], places[1]], |index| {
                let first = index[1] / (6 / groups) * (6 / groups);
                let term = |channel, [[i, j], [y, z]]: Meeting| {
                    weights.at(&[index[1], channel, i, j]) * x.at(&[index[0], first + channel, y, z])
                };
                bias.values[index[1]]
                    + meeting(&index[2..])
                        .into_iter()
                        .map(|pair| (0..6 / groups).map(|channel| term(channel, pair)).sum::<f64>())
                        .sum::<f64>()
            });
            let (input, weights) = (&x.forms(session, dtype)[round % 2], weights.view(session, dtype));
            expected.assert_near(
                &nn::conv2d(input, &weights, Some(&bias.tensor(session, dtype)), window)?,
                dtype,
                BUDGET,
                "conv2d",
            );
            assert_eq!(
                nn::conv2d(&input.slice(0, ..0)?, &weights, None, window)?.shape(),
                [0, 6, places[0], places[1]]
            );
            assert_refused(nn::conv2d(&input.slice(1, 1..)?, &weights, None, window), -1, &["channels"]);
            assert_refused(nn::conv2d(input, &weights, None, window.stride([0, 1])), -1, &["stride"]);
        }
    }
    Ok(())
}

fn pools(session: &Executor) -> Result<()> {
    let mut random = Random::new(13);
    for (round, (window, places, meeting)) in WINDOWS.map(moving).into_iter().enumerate() {
        for dtype in floats(session, round) {
            let x = Twin::random(&mut random, &[2, 3, IMAGE[0], IMAGE[1]], dtype, -9.0..-1.0);
            let pooled = |combine: fn(Vec<f64>) -> f64| {
                let under = |index: &[usize]| {
                    meeting(&index[2..]).iter().map(|[_, [y, z]]| x.at(&[index[0], index[1], *y, *z])).collect()
                };
                Twin::new(&[2, 3, places[0], places[1]], |index| combine(under(index)))
            };
            let input = &x.forms(session, dtype)[round % 2];
            pooled(|values| values.into_iter().fold(f64::MIN, f64::max))
                .assert_is(&nn::max_pool2d(input, SIZE, window)?, dtype);
            let means = pooled(|values| values.iter().sum::<f64>() / values.len() as f64);
            means.assert_near(&nn::average_pool2d(input, SIZE, window)?, dtype, BUDGET, "average pool");
            assert_refused(nn::max_pool2d(input, [99, 1], window), -1, &["does not fit"]);
        }
    }
    Ok(())
}
