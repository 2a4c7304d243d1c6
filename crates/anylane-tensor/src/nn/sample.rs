//! Sampling an image at points between its pixels.

use anylane_core::Result;
use anylane_kernel::ir::Type;
use anylane_kernel::trace::{Node, Nodes};

use super::Interpolation;
use super::resize::keys;
use crate::Tensor;
use crate::device::{Body, Frame, Job, fold};
use crate::layout::Layout;

/// The most axes of an image that is sampled.
const MOST_AXES: usize = 4;

/// What lies beyond an image.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(crate) enum Outside {
    Zeros,
    /// The nearest pixel.
    Border,
    /// Its mirror image, about the centres of its outermost pixels or else about their edges.
    Reflection {
        about_centres: bool,
    },
}

/// An item is a point, with all the channels.
#[derive(Hash)]
struct Sample {
    interpolation: Interpolation,
    outside: Outside,
    axes: usize,
}

impl Sample {
    /// `place`, brought into an axis whose last pixel is at `last`, unless there are zeros outside.
    fn folded(&self, place: Node, last: Node) -> Node {
        match self.outside {
            Outside::Zeros => place,
            Outside::Border => place.max(0).min(last),
            Outside::Reflection { about_centres } => {
                let margin = if about_centres { 0.0 } else { 0.5 };
                let span = last + 2.0 * margin;
                (span - ((place + margin).abs() % (span * 2) - span).abs() - margin).max(0).min(last)
            }
        }
    }

    /// The pixels along one axis that a place takes, each with its weight.
    fn taps(&self, place: Node, last: Node) -> Vec<[Node; 2]> {
        let place = if self.interpolation == Interpolation::Cubic { place } else { self.folded(place, last) };
        let (before, one) = (place.floor(), Node::number(place.ty(), 1));
        let past = place - before;
        match self.interpolation {
            Interpolation::Nearest => vec![[place.round_even(), one]],
            Interpolation::Linear => vec![[before, one - past], [before + 1, past]],
            Interpolation::Cubic => {
                let ([second, first], [third, fourth]) =
                    (keys(-0.75, past, past + 1), keys(-0.75, one - past, one + one - past));
                (-1..)
                    .zip([first, second, third, fourth])
                    .map(|(step, weight)| [self.folded(before + step, last), weight])
                    .collect()
            }
        }
    }
}

impl Body for Sample {
    fn trace(&self, frame: &Frame) {
        let ([results, image, points], [channels, channel_stride, result_stride]) =
            (frame.operands(), frame.settings(Type::U32));
        let ty = image.dtype.ty();
        let mut corners = vec![(image.start, Node::number(ty, 1), Node::truth(true))];
        for axis in 0..self.axes as u32 {
            let [len, stride] = frame.settings(Type::U32);
            let last = (len - 1).cast(ty);
            let taps = self.taps(points.read(points.start + axis), last);
            let extend = |&(start, weight, is_inside): &(Node, Node, Node)| {
                let corner = move |&[pixel, own]: &[Node; 2]| {
                    (
                        start + pixel.cast(Type::U32).min(len - 1) * stride,
                        weight * own,
                        is_inside & pixel.ge(0) & pixel.le(last),
                    )
                };
                taps.iter().map(corner)
            };
            corners = corners.iter().flat_map(extend).collect();
        }
        fold(channels, &[], |_, channel| {
            let add = |sum: Node, &(start, weight, is_inside): &(Node, Node, Node)| {
                sum.unless(is_inside, sum + image.read(start + channel * channel_stride) * weight)
            };
            results.write(results.start + channel * result_stride, &[corners.iter().fold(Node::zero(ty), add)]);
            Nodes::new()
        });
    }
}

/// The values of floats `[batch, channels, ..]` at `points` of `[batch, count, axes]`, which are in pixels and in the
/// type of the arithmetic. It gives `[batch, channels, count]` in that type.
pub(crate) fn sample(
    image: &Tensor,
    points: &Tensor,
    interpolation: Interpolation,
    outside: Outside,
) -> Result<Tensor> {
    image.dtype().require_float()?;
    let (image, points) = (image.widened()?.dense()?, points.dense()?);
    let (&[batch, channels, ref sizes @ ..], &[lines, count, axes @ 1..=MOST_AXES]) = (image.shape(), points.shape())
    else {
        bail!(
            "sample",
            "{:?} is not an image of up to {MOST_AXES} axes with the points {:?}",
            image.shape(),
            points.shape()
        );
    };
    ensure!(
        lines == batch && axes == sizes.len(),
        "sample",
        "the points {:?} do not fit {:?}",
        points.shape(),
        image.shape()
    );
    image.check_partner(&points)?;
    let (items, strides) = ([batch, count], Layout::dense(image.shape()).strides);
    if image.is_empty() {
        return Tensor::zeros(image.session(), &[batch, channels, count], image.dtype());
    }
    let mut results = Tensor::blank(image.session(), &[batch, channels, count], image.dtype())?;
    let starts = |offset, strides: [isize; 2]| Layout { shape: items[..].into(), strides: strides[..].into(), offset };
    Job::new(image.session(), &items)
        .write(&mut results, &starts(0, [(channels * count) as isize, 1]))?
        .reaching((channels - 1) * count)
        .read(&image, &starts(image.layout.offset, [strides[0], 0]))
        .reaching(strides[0] as usize - 1)
        .read(&points, &starts(points.layout.offset, [(count * axes) as isize, axes as isize]))
        .reaching(axes - 1)
        .settings([channels, strides[1] as usize, count])
        .settings(sizes.iter().zip(&strides[2..]).flat_map(|(&len, &stride)| [len, stride as usize]))
        .costing(channels << axes)
        .run(&Sample { interpolation, outside, axes })?;
    Ok(results)
}
