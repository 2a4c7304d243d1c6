//! Convolutions in any number of axes and their transposes, interpolation, and the group norm.

use anylane::nn::{self, Interpolation, Window, Window1d, Window3d};
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use super::floats;
use super::twin::{Twin, indices};
use crate::support::{Executor, Random, assert_refused};

on!(convolutions: serial, haswell, skylake, neon, simulator; slow: webgpu, cuda, opencl, onnx);
on!(a_pool_keeps_nan: serial, haswell, skylake, neon, simulator);
on!(interpolation_and_groups: serial, haswell, simulator; slow: webgpu, cuda, opencl, onnx);

const STRIDE: usize = 2;
const PADDING: usize = 1;

/// In two groups, by adding up each term where it belongs. Transposed, the input and the result change places.
fn convolved(x: &Twin, weights: &Twin, is_transposed: bool) -> Twin {
    let (axes, [outer, inner]) = (2..x.shape.len(), [0, 1].map(|axis| weights.shape[axis]));
    let size = |axis: usize| match is_transposed {
        true => (x.shape[axis] - 1) * STRIDE + weights.shape[axis] - 2 * PADDING,
        false => (x.shape[axis] + 2 * PADDING - weights.shape[axis]) / STRIDE + 1,
    };
    let channels = if is_transposed { 2 * inner } else { outer };
    let mut result =
        Twin::new(&Vec::from_iter([x.shape[0], channels].into_iter().chain(axes.clone().map(size))), |_| 0.0);
    let [coarse, fine] =
        if is_transposed { [&x.shape, &result.shape] } else { [&result.shape, &x.shape] }.map(Vec::clone);
    for at in indices(&coarse) {
        for tap in indices(&weights.shape[1..]) {
            let pixel = axes.clone().map(|axis| (at[axis] * STRIDE + tap[axis - 1]).wrapping_sub(PADDING));
            let under = Vec::from_iter([at[0], at[1] / (outer / 2) * inner + tap[0]].into_iter().chain(pixel));
            if under.iter().zip(&fine).all(|(index, size)| index < size) {
                let [from, to] = if is_transposed { [&at, &under] } else { [&under, &at] };
                let place = to.iter().zip(&result.shape).fold(0, |place, (index, size)| place * size + index);
                result.values[place] += x.at(from) * weights.at(&[&at[1..2], &tap].concat());
            }
        }
    }
    result
}

fn convolutions(session: &Executor) -> Result<()> {
    type Layer = fn(&Tensor, &Tensor) -> Result<Tensor>;
    const LINE: Window1d = Window1d::new().stride([STRIDE]).padding([PADDING]);
    const PLANE: Window = Window::new().stride([STRIDE; 2]).padding([PADDING; 2]);
    const VOLUME: Window3d = Window3d::new().stride([STRIDE; 3]).padding([PADDING; 3]);
    // A transposed convolution has one group, so two of them are joined.
    fn in_halves(x: &Tensor, weights: &Tensor, layer: Layer) -> Result<Tensor> {
        Tensor::concat(
            &[layer(&x.slice(1, ..3)?, &weights.slice(0, ..3)?)?, layer(&x.slice(1, 3..)?, &weights.slice(0, 3..)?)?],
            1,
        )
    }
    let cases: [(&[usize], &[usize], bool, Layer); _] = [
        (&[2, 6, 41], &[4, 3, 5], false, |x, weights| nn::conv1d(x, weights, None, LINE)),
        (&[1, 6, 4, 5, 6], &[4, 3, 2, 3, 3], false, |x, weights| nn::conv3d(x, weights, None, VOLUME)),
        (&[2, 6, 9], &[6, 5, 4], true, |x, weights| nn::conv_transpose1d(x, weights, None, LINE)),
        (&[2, 6, 4, 5], &[6, 2, 3, 1], true, |x, weights| nn::conv_transpose2d(x, weights, None, PLANE)),
        (&[1, 6, 2, 3, 3], &[6, 2, 3, 2, 3], true, |x, weights| nn::conv_transpose3d(x, weights, None, VOLUME)),
    ];
    let mut random = Random::new(25);
    for (round, (shape, filters, is_transposed, layer)) in cases.into_iter().enumerate() {
        for dtype in floats(session, round) {
            let [x, weights] = [shape, filters].map(|shape| Twin::random(&mut random, shape, dtype, 0.0..1.0));
            let (input, filters) = (&x.forms(session, dtype)[round % 2], weights.view(session, dtype));
            let found = if is_transposed { in_halves(input, &filters, layer) } else { layer(input, &filters) };
            convolved(&x, &weights, is_transposed).assert_near(&found?, dtype, 16.0, &format!("case {round}"));
        }
    }
    Ok(())
}

fn a_pool_keeps_nan(session: &Executor) -> Result<()> {
    let x = Twin::new(&[1, 2, 5, 40], |at| if at[1..] == [1, 2, 9] { f64::NAN } else { at[3] as f64 });
    let expected =
        Twin::new(&[1, 2, 4, 39], |at| if matches!(at, [_, 1, 1 | 2, 8 | 9]) { f64::NAN } else { at[3] as f64 + 1.0 });
    for form in x.forms(session, DType::F32) {
        expected.assert_is(&nn::max_pool2d(&form, [2, 2], Window::new())?, DType::F32);
    }
    Ok(())
}

/// The expected values are PyTorch's.
fn interpolation_and_groups(session: &Executor) -> Result<()> {
    let x = Tensor::from_slice(session, &[0f32, 4.0, 16.0], &[1, 1, 1, 3])?;
    let cases = [
        (Interpolation::Nearest, [0.0, 0.0, 4.0, 4.0, 16.0, 16.0]),
        (Interpolation::Linear, [0.0, 1.0, 3.0, 7.0, 13.0, 16.0]),
        (Interpolation::Cubic, [-0.421875, 0.484375, 1.828125, 7.140625, 13.421875, 17.265625]),
    ];
    for (interpolation, row) in cases {
        let found = nn::interpolate(&x, &[2, 6], interpolation)?;
        Twin::new(&[1, 1, 2, 6], |at| row[at[3]]).assert_near(&found, DType::F32, 16.0, "interpolate");
    }
    assert_refused(nn::interpolate(&x, &[6], Interpolation::Linear), -1, &["[1, 1, 1, 3]"]);

    let x = Tensor::from_slice(session, &[1f32, 1.0, 3.0, 3.0, 0.0, 8.0, 8.0, 0.0], &[1, 4, 2])?;
    let gain = Tensor::from_slice(session, &[1f32, 2.0, 3.0, 4.0], &[4])?;
    let expected = Twin { shape: vec![1, 4, 2], values: vec![0.0, 0.0, 4.0, 4.0, 0.0, 6.0, 8.0, 0.0] };
    expected.assert_near(&nn::group_norm(&x, 2, &gain, &gain, 0.0)?, DType::F32, 16.0, "group norm");
    assert_refused(nn::group_norm(&x, 3, &gain, &gain, 0.0), -1, &["3 groups"]);
    Ok(())
}
