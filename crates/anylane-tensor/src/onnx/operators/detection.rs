//! The operators on boxes in an image. The boxes are read on the host.

use anylane_core::Result;
use anylane_runtime::watch;

use super::call::invalid;
use super::{Body, Call, Operator, Parser, one};
use crate::create::host_list;
use crate::layout::volume;
use crate::nn::Interpolation;
use crate::nn::sample::{Outside, sample};
use crate::{DType, Tensor};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("MaxRoiPool", [2, 2], pool_regions).host(1).heavy(),
    Operator::new("NonMaxSuppression", [2, 5], |node| {
        let is_centred = node.flag("center_point_box", false);
        one(move |call| suppress(call, is_centred))
    })
    .host_from(0),
    Operator::new("RoiAlign", [3, 3], align_regions).host_from(1).heavy(),
];

/// The rows of `N` numbers that are the last axis of `tensor`.
fn rows<const N: usize>(tensor: &Tensor) -> Result<Vec<[f32; N]>> {
    ensure!(tensor.shape().last() == Some(&N), invalid, "{:?} is not boxes of {N} numbers", tensor.shape());
    Ok(tensor.cast(DType::F32)?.to_vec()?.as_chunks().0.to_vec())
}

/// The area that two boxes share, over that which either covers. Each is its least and greatest place along each axis.
fn overlap(a: [[f32; 2]; 2], b: [[f32; 2]; 2]) -> f32 {
    let area = |sides: [[f32; 2]; 2]| sides.iter().map(|[low, high]| (high - low).max(0.0)).product::<f32>();
    let shared = area([0, 1].map(|axis| [a[axis][0].max(b[axis][0]), a[axis][1].min(b[axis][1])]));
    if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}

fn suppress(call: &Call<'_>, is_centred: bool) -> Result<Tensor> {
    let ((boxes, [batch, count, _]), (scores, [lines, classes, scored])) = (call.shaped(0)?, call.shaped(1)?);
    ensure!(
        [lines, scored] == [batch, count],
        invalid,
        "the scores {:?} do not fit the boxes {:?}",
        scores.shape(),
        boxes.shape()
    );
    let (most, most_overlap, least_score) =
        (call.float_or(2, 0.0)? as usize, call.float_or(3, 0.0)? as f32, call.float_or(4, f64::NEG_INFINITY)? as f32);
    let sides = |numbers: [f32; 4]| {
        [0, 1].map(|axis| match (numbers[axis], numbers[axis + 2]) {
            (centre, size) if is_centred => [centre - size / 2.0, centre + size / 2.0],
            (one, other) => [one.min(other), one.max(other)],
        })
    };
    let (boxes, mut chosen): (Vec<_>, _) = (rows(boxes)?.into_iter().map(sides).collect(), Vec::new());
    for (line, scores) in scores.cast(DType::F32)?.to_vec::<f32>()?.chunks(count.max(1)).enumerate() {
        let (boxes, mut kept) = (&boxes[line / classes * count..], Vec::new());
        let mut candidates: Vec<usize> = (0..count).filter(|&index| scores[index] > least_score).collect();
        candidates.sort_by(|&a, &b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0)));
        for index in candidates {
            if kept.len() >= most {
                break;
            } else if kept.iter().all(|&other| overlap(boxes[index], other) <= most_overlap) {
                kept.push(boxes[index]);
                chosen.extend([line / classes, line % classes, index].map(|number| number as i64));
                watch::poll()?;
            }
        }
    }
    Tensor::from_slice(call.session, &chosen, &[chosen.len() / 3, 3])
}

/// The results of the regions as one batch.
fn batched(x: &Tensor, regions: &[Tensor], [height, width]: [usize; 2]) -> Result<Tensor> {
    if regions.is_empty() {
        Tensor::zeros(x.session(), &[0, x.shape()[1], height, width], x.dtype())
    } else {
        Tensor::concat(regions, 0)?.cast(x.dtype())
    }
}

fn align_regions(node: &mut Parser<'_>) -> Body {
    let shifts = [("half_pixel", 0.5), ("output_half_pixel", 0.0)];
    let shift = if node.opset < 16 { 0.0 } else { node.choice("coordinate_transformation_mode", &shifts) };
    let (bins, scale) =
        (["output_height", "output_width"].map(|name| node.count(name, Some(1))), node.float("spatial_scale", 1.0));
    let (is_mean, stated) =
        (node.choice("mode", &[("avg", true), ("max", false)]), node.int("sampling_ratio").filter(|&ratio| ratio > 0));
    one(move |call| {
        let (x, [batch, channels, height, width]) = call.shaped(0)?;
        let (floats, images, boxes) =
            (x.widened()?.dense()?, call.tensor(2)?.checked_indices(&[batch])?, rows::<4>(call.tensor(1)?)?);
        ensure!(images.len() == boxes.len(), invalid, "there are {} boxes and {} indices", boxes.len(), images.len());
        let region = |(&image, corners): (&usize, &[f32; 4])| {
            // Along each axis, evenly spaced places in each bin. One that is over a pixel outside counts as 0.
            let [down, across] = [(0, height), (1, width)].map(|(axis, len)| {
                let [start, end] = [1, 3].map(|at| f64::from(corners[at - axis]) * scale - shift);
                let bin = if shift == 0.0 { (end - start).max(1.0) } else { end - start } / bins[axis] as f64;
                let samples = stated.map_or(bin.ceil(), |ratio| ratio as f64).max(1.0) as usize;
                let place = move |number: usize| {
                    Some(start + (number as f64 + 0.5) * bin / samples as f64)
                        .filter(|place| (-1.0..=len as f64).contains(place))
                };
                (samples, move |number: usize| place(number).map_or(-2.0, |place| place.min(len as f64 - 1.0).max(0.0)))
            });
            let shape = [1, channels, bins[0], down.0, bins[1], across.0];
            let count = volume(&shape[2..])?;
            let (mut points, row) = (host_list(call.session, count.saturating_mul(2))?, bins[1] * across.0);
            points.extend((0..count).flat_map(|number| [down.1(number / row), across.1(number % row)]));
            let points = Tensor::from_floats(call.session, &points, &[1, count, 2], floats.dtype())?;
            let values = |points: &Tensor, interpolation| {
                sample(&floats.narrowed(0, image..image + 1), points, interpolation, Outside::Zeros)
            };
            if is_mean {
                return values(&points, Interpolation::Linear)?.reshape(&shape)?.mean(&[3, 5]);
            }
            // The standard takes the greatest of the four weighted neighbours, not of their sum.
            let corner = |steps: [f64; 2]| {
                let pixels = points.floor()?.add(Tensor::from_floats(call.session, &steps, &[2], floats.dtype())?)?;
                values(&pixels, Interpolation::Nearest)?
                    .mul((1.0 - pixels.sub(&points)?.abs()?)?.prod(&[2])?)?
                    .reshape(&shape)
            };
            Tensor::stack(
                &[[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]
                    .map(corner)
                    .into_iter()
                    .collect::<Result<Vec<_>>>()?,
                0,
            )?
            .max(&[0, 4, 6])
        };
        batched(x, &images.iter().zip(&boxes).map(region).collect::<Result<Vec<_>>>()?, bins)
    })
}

fn pool_regions(node: &mut Parser<'_>) -> Body {
    let (stated, scale) = (node.required("pooled_shape", Parser::sizes), node.float("spatial_scale", 1.0) as f32);
    let bins =
        <[usize; 2]>::try_from(&stated[..]).ok().filter(|bins| bins.iter().all(|count| (1..1 << 16).contains(count)));
    node.require(bins.is_some(), "its pooled_shape is not a height and a width");
    let bins = bins.unwrap_or_default();
    one(move |call| {
        let (x, [batch, ..]) = call.shaped::<4>(0)?;
        let region = |numbers: &[f32; 5]| {
            ensure!(
                (0.0..batch as f32).contains(&numbers[0]),
                invalid,
                "there is no image {} among {batch}",
                numbers[0]
            );
            let along = |x: Tensor, axis: usize| {
                let [start, end] = [2, 4].map(|at| (numbers[at - axis] * scale).round());
                let (bin, len) = ((end - start + 1.0).max(1.0) / bins[axis] as f32, x.shape()[2 + axis]);
                let greatest = |number: usize| {
                    let [low, high] = [(number as f32 * bin).floor(), ((number + 1) as f32 * bin).ceil()]
                        .map(|place| ((place + start) as usize).min(len));
                    let empty = || Tensor::zeros(call.session, &x.shape_with(2 + axis, 1), x.dtype());
                    if low < high {
                        x.narrowed(2 + axis, low..high).max_keepdims(&[2 + axis as isize])
                    } else {
                        empty()
                    }
                };
                Tensor::concat(&(0..bins[axis]).map(greatest).collect::<Result<Vec<_>>>()?, 2 + axis as isize)
            };
            (0..2).try_fold(x.slice(0, numbers[0] as usize..=numbers[0] as usize)?, along)
        };
        batched(x, &rows(call.tensor(1)?)?.iter().map(region).collect::<Result<Vec<_>>>()?, bins)
    })
}
