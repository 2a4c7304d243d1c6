//! The operators of signal processing.

use std::f64::consts::TAU;

use anylane_core::Result;

use super::call::invalid;
use super::{Body, Call, Operator, Parser, one};
use crate::create::host_list;
use crate::layout::{Layout, axis_of, volume};
use crate::{DType, Tensor};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("BlackmanWindow", [1, 1], |node| window(node, [0.42, 0.5, 0.08])).host(0),
    Operator::new("DFT", [1, 3], transform).host_from(1).heavy(),
    Operator::new("HammingWindow", [1, 1], |node| {
        let [alpha, beta] = if node.opset < 29 {
            [25.0 / 46.0, 21.0 / 46.0]
        } else {
            [node.float("alpha", 0.54), node.float("beta", 0.46)]
        };
        window(node, [alpha, beta, 0.0])
    })
    .host(0),
    Operator::new("HannWindow", [1, 1], |node| window(node, [0.5, 0.5, 0.0])).host(0),
    Operator::new("MelWeightMatrix", [5, 5], |node| {
        let dtype = node.dtype("output_datatype").unwrap_or(DType::F32);
        one(move |call| mel_weights(call, dtype))
    })
    .host_from(0),
    Operator::new("STFT", [2, 4], |node| {
        let is_one_sided = node.flag("onesided", true);
        one(move |call| short_time(call, is_one_sided))
    })
    .host(1)
    .host(3)
    .heavy(),
];

/// A sum of cosines with alternating signs.
fn window(node: &mut Parser<'_>, [a, b, c]: [f64; 3]) -> Body {
    let (dtype, shortening) =
        (node.dtype("output_datatype").unwrap_or(DType::F32), f64::from(!node.flag("periodic", true)));
    one(move |call| {
        let len = call.size(0)?;
        let mut values = host_list(call.session, len)?;
        values.extend(
            (0..len)
                .map(|index| TAU * index as f64 / (len as f64 - shortening))
                .map(|angle| a - b * angle.cos() + c * (2.0 * angle).cos()),
        );
        Tensor::from_floats(call.session, &values, &[len], dtype)
    })
}

/// An input whose last axis is a real part, and perhaps an imaginary one.
fn signal<'a>(call: &'a Call<'_>) -> Result<&'a Tensor> {
    let x = call.image(0)?;
    ensure!(
        matches!(x.shape().last(), Some(1 | 2)),
        invalid,
        "the last axis of {:?} is not the parts of a number",
        x.shape()
    );
    Ok(x)
}

fn transform(node: &mut Parser<'_>) -> Body {
    let (stated, is_inverse, is_one_sided) =
        (node.axis(if node.opset < 20 { 1 } else { -2 }), node.flag("inverse", false), node.flag("onesided", false));
    one(move |call| {
        let x = signal(call)?;
        let axis = axis_of(call.float_or(2, stated as f64)? as isize, x.rank())?;
        ensure!(axis + 1 < x.rank(), invalid, "the last axis is not one of the signal");
        let (own, is_from_half) = (x.shape()[axis], is_inverse && is_one_sided);
        let len = call
            .optional(1)
            .map_or(Ok(if is_from_half { 2 * own.saturating_sub(1) } else { own }), |_| call.size(1))?;
        if is_from_half {
            return x.irfft(axis as isize, len)?.unsqueeze(-1);
        }
        Ok(x.resized(axis, len)?
            .transformed(axis, is_inverse)?
            .narrowed(axis, 0..if is_one_sided { len / 2 + 1 } else { len }))
    })
}

fn short_time(call: &Call<'_>, is_one_sided: bool) -> Result<Tensor> {
    let (x, step, window) = (call.tensor(0)?, call.size(1)?, call.optional(2));
    let x = if x.rank() == 2 { x.unsqueeze(2)? } else { signal(call)?.clone() };
    let (&[batch, samples, parts], strides) = (x.shape(), &x.layout.strides) else {
        bail!(invalid, "{:?} is not a batch of signals", x.shape())
    };
    let len = call.optional(3).map_or(Ok(window.map_or(samples, Tensor::len)), |_| call.size(3))?;
    ensure!(
        step > 0 && (1..=samples).contains(&len),
        invalid,
        "frames of {len} that are {step} apart do not fit {samples} samples"
    );
    let shape = [batch, (samples - len) / step + 1, len, parts];
    volume(&shape)?;
    let frames = x.view(Layout {
        shape: shape[..].into(),
        strides: [strides[0], strides[1] * step.min(samples) as isize, strides[1], strides[2]][..].into(),
        offset: x.layout.offset,
    });
    let frames = window.map_or(Ok(frames.clone()), |window| frames.mul(window.reshape(&[len, 1])?))?;
    Ok(frames.transformed(2, false)?.narrowed(2, 0..if is_one_sided { len / 2 + 1 } else { len }))
}

/// Triangles whose corners are whole bins, evenly spaced on the mel scale.
fn mel_weights(call: &Call<'_>, dtype: DType) -> Result<Tensor> {
    let (bands, len, rate) = (call.size(0)?, call.size(1)?, call.number(2)?.to_f64());
    let [low, high] = [call.number(3)?, call.number(4)?].map(|hertz| 2595.0 * (1.0 + hertz.to_f64() / 700.0).log10());
    let corner = |number: usize| {
        let mel = low + (high - low) / (bands + 2) as f64 * number as f64;
        ((len + 1) as f64 * 700.0 * (10f64.powf(mel / 2595.0) - 1.0) / rate).floor()
    };
    let shape = [len / 2 + 1, bands];
    let mut weights = host_list(call.session, volume(&shape)?)?;
    weights.extend((0..shape[0] * bands).map(|index| {
        let (bin, [left, peak, right]) = ((index / bands) as f64, [0, 1, 2].map(|step| corner(index % bands + step)));
        if bin == peak {
            1.0
        } else {
            if bin < peak { (bin - left) / (peak - left) } else { (right - bin) / (right - peak) }.max(0.0)
        }
    }));
    Tensor::from_floats(call.session, &weights, &shape, dtype)
}
