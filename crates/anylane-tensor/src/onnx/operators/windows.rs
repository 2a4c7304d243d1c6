//! Convolution and pooling, over any number of axes.

use anylane_core::Result;
use smallvec::smallvec;

use super::call::{invalid, sizes};
use super::reductions::kept;
use super::{Call, Eval, Operator, Results};
use crate::Tensor;
use crate::layout::{Layout, Shape};
use crate::nn::window::{Slide, average_pool, convolve, for_windows, least, max_pool};

const AVERAGE_POOL: &str = "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides";
const MAX_POOL: &str = "auto_pad ceil_mode dilations kernel_shape pads storage_order strides";

pub(super) static OPERATORS: &[Operator] = &[
    Operator::one("AveragePool", [1, 1], AVERAGE_POOL, average).heavy(),
    Operator::one("Conv", [2, 3], "auto_pad dilations group kernel_shape pads strides", convolution).heavy(),
    Operator::one("GlobalAveragePool", [1, 1], "", |call| global(call, Tensor::mean)),
    Operator::one("GlobalMaxPool", [1, 1], "", |call| global(call, Tensor::max)),
    Operator::new("MaxPool", [1, 1], MAX_POOL, 2, Eval::Several(greatest)).heavy(),
];

fn global(call: &Call<'_>, reduce: fn(&Tensor, &[isize]) -> Result<Tensor>) -> Result<Tensor> {
    let (x, axes) = (call.tensor(0)?, (2..call.tensor(0)?.rank() as isize).collect::<Vec<_>>());
    reduce(x, &axes)?.reshape(&kept(x, &axes)?)
}

/// How a window of `size` moves, with the padding that the node states.
fn slides(call: &Call<'_>, size: &[usize]) -> Result<Vec<Slide>> {
    let (shape, count) = (call.tensor(0)?.shape(), size.len());
    let list = |name, len, default| call.ints(name).map_or(Ok(Shape::from_elem(default, len)), sizes);
    let (strides, dilations, pads) =
        (list("strides", count, 1)?, list("dilations", count, 1)?, list("pads", 2 * count, 0)?);
    let lengths = [strides.len(), dilations.len(), pads.len(), shape.len()];
    if lengths != [count, count, 2 * count, count + 2] || strides.contains(&0) {
        bail!(invalid, "a window of {size:?} with its strides, dilations and pads does not fit {shape:?}");
    }
    let mode = call.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])?;
    let slide = |axis: usize| {
        let (len, stride) = (shape[2 + axis], strides[axis]);
        let slide = Slide { size: size[axis], stride, dilation: dilations[axis], padding: [0; 2] };
        let both = (len.saturating_sub(1) / stride * stride).saturating_add(slide.extent()).saturating_sub(len);
        let padding = match mode {
            "NOTSET" => [pads[axis], pads[count + axis]],
            "SAME_UPPER" => [both / 2, both.div_ceil(2)],
            "SAME_LOWER" => [both.div_ceil(2), both / 2],
            _ => [0; 2],
        };
        Slide { padding, ..slide }
    };
    Ok((0..count).map(slide).collect())
}

fn convolution(call: &Call<'_>) -> Result<Tensor> {
    let (x, weights, groups) = (call.tensor(0)?, call.tensor(1)?, call.int("group").unwrap_or(1));
    let slides = slides(call, weights.shape().get(2..).unwrap_or(&[]))?;
    if slides.is_empty() || weights.shape()[1].checked_mul(groups as usize) != Some(x.shape()[1]) {
        bail!(invalid, "the weights {:?} in {groups} groups do not fit {:?}", weights.shape(), x.shape());
    }
    if let Some(stated) = call.ints("kernel_shape") {
        let agrees = sizes(stated).is_ok_and(|stated| stated[..] == weights.shape()[2..]);
        ensure!(agrees, invalid, "its kernel_shape is {stated:?}, and its weights are {:?}", weights.shape());
    }
    convolve(x, weights, call.optional(2), &slides)
}

/// The slides of a pool, and their stated padding. With `ceil_mode` there is more, for a last window that starts before
/// the end of the image.
fn pool(call: &Call<'_>) -> Result<(Vec<Slide>, Vec<[usize; 2]>)> {
    let mut slides =
        slides(call, &sizes(call.ints("kernel_shape").ok_or_else(|| invalid("its kernel_shape is missing"))?)?)?;
    let stated = slides.iter().map(|slide| slide.padding).collect();
    for (slide, len) in slides.iter_mut().zip(&call.tensor(0)?.shape()[2..]).filter(|_| call.flag("ceil_mode", false)) {
        let ([before, after], [extent, stride]) =
            (slide.padding.map(|pad| pad as i128), [slide.extent(), slide.stride].map(|count| count as i128));
        let room = *len as i128 + before + after - extent;
        let more = (-room).rem_euclid(stride);
        if room + more < *len as i128 + before {
            slide.padding[1] = slide.padding[1].saturating_add(more as usize);
        }
    }
    Ok((slides, stated))
}

fn average(call: &Call<'_>) -> Result<Tensor> {
    let (slides, stated) = pool(call)?;
    let counted = if call.flag("count_include_pad", false) { stated } else { vec![[0; 2]; slides.len()] };
    average_pool(call.tensor(0)?, &slides, &counted)
}

fn greatest(call: &Call<'_>) -> Result<Results> {
    let (x, (slides, _)) = (call.tensor(0)?, pool(call)?);
    let mut results: Results = smallvec![max_pool(x, &slides)?];
    if call.wants(1) {
        let within = for_windows(x, &slides, least(x.dtype()), &|windows| windows.argmax(&[2]))?;
        let (mut indices, image) = (within.to_vec::<i64>()?, &x.shape()[2..]);
        let strides = match call.flag("storage_order", false) {
            true => Layout::dense(&image.iter().rev().copied().collect::<Shape>()).strides.into_iter().rev().collect(),
            false => Layout::dense(image).strides,
        };
        for (mut window, index) in indices.iter_mut().enumerate() {
            let (mut element, mut place) = (*index as usize, 0);
            for (axis, slide) in slides.iter().enumerate().rev() {
                let count = within.shape()[2 + axis];
                let padded = window % count * slide.stride + element % slide.size * slide.dilation;
                // Padding wins only a tie, and then so does the first element after it.
                let skipped = slide.padding[0].saturating_sub(padded).next_multiple_of(slide.dilation);
                place +=
                    (padded + skipped - slide.padding[0]).min(image[axis].saturating_sub(1)) * strides[axis] as usize;
                (window, element) = (window / count, element / slide.size);
            }
            *index = (window * image.iter().product::<usize>() + place) as i64;
        }
        results.push(Tensor::from_slice(call.session, &indices, within.shape())?);
    }
    Ok(results)
}
