//! The operators that resize an image, or sample it between its pixels.

use anylane_core::Result;

use super::call::{axes, invalid, sizes};
use super::windows::Conv;
use super::{Body, Call, Operator, Parser, one};
use crate::Tensor;
use crate::create::host_list;
use crate::layout::{Layout, Shape, axes_of, volume};
use crate::nn::Interpolation::{self, Cubic, Linear, Nearest};
use crate::nn::resize::Filter;
use crate::nn::sample::{Outside, sample};
use crate::nn::window::{along_channels, counts};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("AffineGrid", [2, 2], affine_grid).host(1),
    Operator::new("DeformConv", [3, 5], |node| {
        let (conv, offset_groups) = (Conv::parse(node), node.count("offset_group", Some(1)));
        one(move |call| deformed(call, &conv, offset_groups))
    })
    .heavy(),
    Operator::new("GridSample", [2, 2], grid_sample).heavy(),
    Operator::new("Resize", [1, 4], |node| Resize::parse(node, node.opset < 11)).host_from(1),
    Operator::new("Upsample", [1, 2], |node| Resize::parse(node, true)).host_from(1),
];

/// Where an index of the result lies in the input.
#[derive(Clone, Copy, PartialEq)]
enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PyTorchHalfPixel,
    AlignCorners,
    Asymmetric,
    HalfPixelForNearest,
    Crop,
}

/// Picks the one scale of all axes from their own.
type Aspect = Option<fn(f64, f64) -> f64>;

struct Resize {
    filter: Filter,
    coordinates: Coordinates,
    /// To the nearest element.
    round: fn(f64) -> f64,
    antialiases: bool,
    aspect: Aspect,
    axes: Option<Vec<isize>>,
    extrapolated: f64,
    /// Before opset 11, the scales are these, or else the second input.
    old_scales: Option<Vec<f64>>,
}

/// An axis that is resized.
struct Axis {
    len: f64,
    count: usize,
    /// The scale, as a fraction. That of two sizes keeps exact ties exact.
    scale: [f64; 2],
    crop: [f64; 2],
}

impl Resize {
    fn parse(node: &mut Parser<'_>, is_old: bool) -> Body {
        use Coordinates::*;
        let interpolation =
            node.choice("mode", &[("nearest", Nearest), ("linear", Linear), ("bilinear", Linear), ("cubic", Cubic)]);
        let filter = Filter {
            interpolation,
            cubic: node.float("cubic_coeff_a", -0.75),
            stretch: 1.0,
            excludes_outside: node.flag("exclude_outside", false),
        };
        let ways = [
            ("half_pixel", HalfPixel),
            ("half_pixel_symmetric", HalfPixelSymmetric),
            ("pytorch_half_pixel", PyTorchHalfPixel),
            ("align_corners", AlignCorners),
            ("asymmetric", Asymmetric),
            ("tf_half_pixel_for_nn", HalfPixelForNearest),
            ("tf_crop_and_resize", Crop),
        ];
        type Rounding = fn(f64) -> f64;
        let roundings: [(_, Rounding); 4] = [
            ("round_prefer_floor", |x| (x - 0.5).ceil()),
            ("round_prefer_ceil", |x| (x + 0.5).floor()),
            ("floor", f64::floor),
            ("ceil", f64::ceil),
        ];
        let aspects: [(_, Aspect); 3] =
            [("stretch", None), ("not_larger", Some(f64::min)), ("not_smaller", Some(f64::max))];
        let resize = Self {
            filter,
            coordinates: if is_old { Asymmetric } else { node.choice("coordinate_transformation_mode", &ways) },
            round: if is_old { f64::floor } else { node.choice("nearest_mode", &roundings) },
            antialiases: node.flag("antialias", false),
            aspect: node.choice("keep_aspect_ratio_policy", &aspects),
            axes: node.ints("axes").map(|named| axes(&named)),
            extrapolated: node.float("extrapolation_value", 0.0),
            old_scales: is_old.then(|| node.floats("scales").unwrap_or_default()),
        };
        one(move |call| resize.run(call))
    }

    fn axes(&self, call: &Call<'_>) -> Result<Vec<(usize, Axis)>> {
        let x = call.tensor(0)?;
        let named = self.axes.as_ref().map_or_else(|| Ok((0..x.rank()).collect()), |named| axes_of(named, x.rank()))?;
        let scales = self
            .old_scales
            .as_ref()
            .map_or_else(|| call.floats(2), |stated| Ok([stated.clone(), call.floats(1)?].concat()))?;
        let (wanted, crops) = (
            sizes(&call.list(3, &None)?.unwrap_or_default())?,
            if self.coordinates == Coordinates::Crop { call.floats(1)? } else { vec![] },
        );
        let fits = scales.len() + wanted.len() == named.len()
            && (scales.is_empty() || wanted.is_empty())
            && [0, 2 * named.len()].contains(&crops.len());
        ensure!(
            fits && scales.iter().all(|&scale| scale > 0.0),
            invalid,
            "the scales {scales:?}, the sizes {:?} or the region do not fit {} axes",
            &wanted[..],
            named.len()
        );
        let common = self.aspect.and_then(|pick| {
            wanted.iter().zip(&named).map(|(&size, &axis)| size as f64 / x.shape()[axis] as f64).reduce(pick)
        });
        let axis = |(number, &axis): (usize, &usize)| {
            let (len, crop) = (
                x.shape()[axis] as f64,
                if crops.is_empty() { [0.0, 1.0] } else { [crops[number], crops[named.len() + number]] },
            );
            let (count, scale) = match (scales.get(number), common) {
                // In `f32`, as the scale is, so that 0.7 of 10 is 7.
                (Some(&scale), _) => (((len * (crop[1] - crop[0])) as f32 * scale as f32) as usize, [scale, 1.0]),
                (_, Some(scale)) => ((len * scale + 0.5) as usize, [scale, 1.0]),
                _ => (wanted[number], [wanted[number] as f64, len]),
            };
            (axis, Axis { len, count, scale, crop })
        };
        Ok(named.iter().enumerate().map(axis).collect())
    }

    fn source(&self, &Axis { len, count, scale: [up, down], crop }: &Axis, index: f64) -> f64 {
        let (centred, exact) = ((index + 0.5) * down / up - 0.5, len * up / down);
        match self.coordinates {
            Coordinates::PyTorchHalfPixel if count == 1 => 0.0,
            Coordinates::HalfPixel | Coordinates::PyTorchHalfPixel => centred,
            Coordinates::HalfPixelSymmetric => centred + len / 2.0 * (1.0 - count as f64 / exact),
            Coordinates::AlignCorners => index * (len - 1.0) / (count as f64 - 1.0).max(1.0),
            Coordinates::Asymmetric => index * down / up,
            Coordinates::HalfPixelForNearest => centred + 0.5,
            Coordinates::Crop if count == 1 => (crop[0] + crop[1]) / 2.0 * (len - 1.0),
            Coordinates::Crop => (crop[0] + index * (crop[1] - crop[0]) / (count as f64 - 1.0)) * (len - 1.0),
        }
    }

    fn run(&self, call: &Call<'_>) -> Result<Tensor> {
        let (input, mut axes) = (call.tensor(0)?, self.axes(call)?);
        axes.retain(|(_, axis)| {
            axis.count as f64 != axis.len || axis.scale[0] != axis.scale[1] || axis.crop != [0.0, 1.0]
        });
        // The fastest axis in memory costs the most for each element, so it goes while there are fewest.
        axes.sort_by_key(|(number, axis)| match input.layout.strides[*number].abs() {
            stride if (axis.count as f64) < axis.len => -stride,
            stride => stride,
        });
        let mut x = Filter::input(input, self.filter.interpolation)?;
        for (number, axis) in &axes {
            let stretch = if self.antialiases { (axis.scale[1] / axis.scale[0]).max(1.0) } else { 1.0 };
            let round = if self.filter.interpolation == Nearest { self.round } else { |place| place };
            x = Filter { stretch, ..self.filter }
                .resample(&x, *number, axis.count, &|index| round(self.source(axis, index as f64)))?;
        }
        for (number, axis) in axes.iter().filter(|_| self.coordinates == Coordinates::Crop && !input.is_empty()) {
            let mut is_inside = host_list(call.session, axis.count)?;
            is_inside
                .extend((0..axis.count).map(|index| (0.0..=axis.len - 1.0).contains(&self.source(axis, index as f64))));
            x = along_channels(&Tensor::from_slice(call.session, &is_inside, &[axis.count])?, x.rank() - 1 - number)?
                .select(&x, self.extrapolated)?;
        }
        if x.dtype().is_float() && !input.dtype().is_float() { x.round_ties_even()? } else { x }
            .converted(input.dtype())
    }
}

fn grid_sample(node: &mut Parser<'_>) -> Body {
    let modes: [(_, Interpolation); 5] =
        [("linear", Linear), ("bilinear", Linear), ("nearest", Nearest), ("cubic", Cubic), ("bicubic", Cubic)];
    let (interpolation, about_centres) = (node.choice("mode", &modes), node.flag("align_corners", false));
    let outside = node.choice(
        "padding_mode",
        &[
            ("zeros", Outside::Zeros),
            ("border", Outside::Border),
            ("reflection", Outside::Reflection { about_centres }),
        ],
    );
    one(move |call| {
        let (x, grid) = (call.image(0)?, call.image(1)?);
        let (floats, counts) = (Filter::input(x, Linear)?, &grid.shape()[1..grid.rank() - 1]);
        // The grid runs from -1 to 1, and has the last axis first.
        let halves = |less: f64| {
            let each: Vec<f64> = x.shape()[2..].iter().map(|&len| (len as f64 - less) / 2.0).collect();
            Tensor::from_floats(call.session, &each, &[each.len()], floats.dtype())
        };
        let points =
            grid.flip(&[-1])?.cast(floats.dtype())?.mul(halves(f64::from(about_centres))?)?.add(halves(1.0)?)?;
        let points = points.reshape(&[grid.shape()[0], counts.iter().product(), x.rank() - 2])?;
        sample(&floats, &points, interpolation, outside)?.reshape(&[&x.shape()[..2], counts].concat())?.cast(x.dtype())
    })
}

fn affine_grid(node: &mut Parser<'_>) -> Body {
    let aligns_corners = node.flag("align_corners", false);
    one(move |call| {
        let ((theta, [batch, rows, _]), shape) = (call.shaped(0)?, sizes(&call.integers(1)?)?);
        ensure!(
            shape.len() == rows + 2,
            invalid,
            "the matrices {:?} do not fit the size {:?}",
            theta.shape(),
            &shape[..]
        );
        let (image, count) = (&shape[2..], volume(&shape[2..])?);
        let (mut points, strides) =
            (host_list(call.session, count.saturating_mul(rows + 1))?, Layout::dense(image).strides);
        for number in 0..count {
            let place = |(&len, &stride): (&usize, &isize)| match ((number / stride as usize % len) as f64, len as f64)
            {
                (index, len) if aligns_corners => 2.0 * index / (len - 1.0).max(1.0) - 1.0,
                (index, len) => (2.0 * index + 1.0) / len - 1.0,
            };
            points.extend(image.iter().zip(&strides).rev().map(place).chain([1.0]));
        }
        let points = Tensor::from_floats(call.session, &points, &[count, rows + 1], theta.dtype().widened())?;
        points
            .matmul(&theta.widened()?.transpose(1, 2)?)?
            .reshape(&[&[batch], image, &[rows]].concat())?
            .cast(theta.dtype())
    })
}

/// The windows are sampled at their taps plus the offsets, and multiplied as a matrix.
fn deformed(call: &Call<'_>, conv: &Conv, offset_groups: usize) -> Result<Tensor> {
    let (x, weights) = (call.image(0)?, call.tensor(1)?);
    let slides = conv.slides(x, weights.shape())?;
    let (counts, [batch, channels, filters], axes) =
        (counts(x.shape(), &slides)?, [x.shape()[0], x.shape()[1], weights.shape()[0]], slides.len());
    let (taps, windows, lines) =
        (volume(&weights.shape()[2..])?, volume(&counts)?, batch.saturating_mul(offset_groups));
    let offsets = call.tensor(2)?.widened()?.reshape(&[lines, taps, axes, windows])?.transpose(2, 3)?;
    let mut places = host_list(call.session, volume(&[taps, windows, axes])?)?;
    let [of_taps, of_windows] = [&weights.shape()[2..], &counts].map(|shape| Layout::dense(shape).strides);
    for (tap, window) in (0..taps * windows).map(|number| (number / windows, number % windows)) {
        places.extend(slides.iter().enumerate().map(|(axis, slide)| {
            let [tap, window] =
                [tap / of_taps[axis] as usize % slide.size, window / of_windows[axis] as usize % counts[axis]];
            (tap * slide.dilation + window * slide.stride) as f64 - slide.padding[0] as f64
        }));
    }
    let points = offsets.add(Tensor::from_floats(call.session, &places, &[taps, windows, axes], offsets.dtype())?)?;
    let grouped = x.reshape(&[&[lines, channels / offset_groups], &x.shape()[2..]].concat())?;
    let mut columns = sample(&grouped, &points.reshape(&[lines, taps * windows, axes])?, Linear, Outside::Zeros)?;
    if let Some(mask) = call.optional(4) {
        columns = columns.mul(mask.widened()?.reshape(&[lines, 1, taps * windows])?)?;
    }
    let terms = channels / conv.groups * taps;
    let matrices = weights.widened()?.reshape(&[conv.groups, filters / conv.groups, terms])?;
    let sums = matrices
        .matmul(&columns.reshape(&[batch, conv.groups, terms, windows])?)?
        .reshape(&[batch, filters].iter().chain(&counts).copied().collect::<Shape>())?;
    call.optional(3).map_or(Ok(sums.clone()), |bias| sums.add(along_channels(&bias.widened()?, axes)?))?.cast(x.dtype())
}
