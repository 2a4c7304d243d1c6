//! Convolution and pooling. The windows of a padded input are a view of it: a convolution copies that into a matrix and
//! multiplies, and a pool reduces it.

use anylane_core::{Result, during};
use anylane_runtime::split::pieces;

use crate::dtype::Number;
use crate::layout::{Layout, Shape, volume};
use crate::operation::Operation;
use crate::reduce::Reduction;
use crate::{DType, Tensor};

/// The most elements of windows that are laid out at once, unless one row of results has more.
const UNFOLDED: usize = 1 << 22;

/// How the window of a convolution or a pool moves over an image. Each pair is for the height and the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Window {
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
}

impl Default for Window {
    fn default() -> Self {
        Self::new()
    }
}

impl Window {
    /// Steps of 1, with no padding.
    pub const fn new() -> Self {
        Self { stride: [1; 2], padding: [0; 2], dilation: [1; 2] }
    }

    /// The distance between neighbouring windows.
    pub const fn stride(self, stride: [usize; 2]) -> Self {
        Self { stride, ..self }
    }

    /// What is added on both sides of the image: zeros for a convolution, and elements that a pool ignores.
    pub const fn padding(self, padding: [usize; 2]) -> Self {
        Self { padding, ..self }
    }

    /// The distance between neighbouring elements of a window.
    pub const fn dilation(self, dilation: [usize; 2]) -> Self {
        Self { dilation, ..self }
    }

    fn slides(self, size: &[usize]) -> Result<[Slide; 2]> {
        let &[height, width] = size else {
            bail!("window", "the weights are not [filters, channels, height, width]");
        };
        let (Self { stride, dilation, .. }, padding) = (self, self.padding.map(|both| [both; 2]));
        let slide = |at: usize, size| Slide { size, stride: stride[at], dilation: dilation[at], padding: padding[at] };
        Ok([slide(0, height), slide(1, width)])
    }
}

/// The cross-correlation of floats `[batch, channels, height, width]` with `weights` of `[filters, channels, height,
/// width]`, plus a `bias` for each filter. Weights with a fraction of the channels make a grouped convolution.
pub fn conv2d(input: &Tensor, weights: &Tensor, bias: Option<&Tensor>, window: Window) -> Result<Tensor> {
    during("conv2d", || convolve(input, weights, bias, &window.slides(weights.shape().get(2..).unwrap_or(&[]))?))
}

/// The greatest element of each window of `size`, in `[batch, channels, height, width]`.
pub fn max_pool2d(input: &Tensor, size: [usize; 2], window: Window) -> Result<Tensor> {
    during("max_pool2d", || max_pool(input, &window.slides(&size)?))
}

/// The mean of each window of `size`, in floats of `[batch, channels, height, width]`.
pub fn average_pool2d(input: &Tensor, size: [usize; 2], window: Window) -> Result<Tensor> {
    during("average_pool2d", || average_pool(input, &window.slides(&size)?, &[[0; 2]; 2]))
}

/// How a window moves along one axis.
#[derive(Clone, Copy)]
pub(crate) struct Slide {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Before and after.
    pub padding: [usize; 2],
}

impl Slide {
    /// The distance from a window's first element to beyond its last.
    pub fn extent(&self) -> usize {
        self.size.saturating_sub(1).saturating_mul(self.dilation).saturating_add(1)
    }
}

/// The number of windows along each axis after the batch and the channels.
fn counts(shape: &[usize], slides: &[Slide]) -> Result<Shape> {
    if shape.len() != slides.len() + 2 || slides.is_empty() {
        bail!("window", "{shape:?} is not a batch, channels and {} axes of an image", slides.len());
    }
    let count = |(&len, slide): (&usize, &Slide)| {
        if [slide.size, slide.stride, slide.dilation].contains(&0) {
            bail!("window", "a window's size, stride and dilation are at least 1");
        }
        let padded = len.saturating_add(slide.padding[0]).saturating_add(slide.padding[1]);
        let extent = slide.extent();
        ensure!(extent <= padded, "window", "a window of {extent} does not fit {padded} elements of {shape:?}, padded");
        Ok((padded - extent) / slide.stride + 1)
    };
    shape[2..].iter().zip(slides).map(count).collect()
}

/// Gives `work` the windows of `input` as `[batch, channels, elements, windows]`, a part at a time, and joins what it
/// makes of them, which is `[batch, any, windows]`.
pub(crate) fn for_windows(
    input: &Tensor,
    slides: &[Slide],
    fill: Number,
    work: &dyn Fn(Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let (counts, first) = (counts(input.shape(), slides)?, 2 + slides.len());
    let pads: Vec<[usize; 2]> = [[0; 2]; 2].into_iter().chain(slides.iter().map(|slide| slide.padding)).collect();
    let padded = input.padded(&pads, fill)?;
    let mut layout: Layout = padded.layout.permuted((0..first).chain(2..first));
    for (axis, slide) in slides.iter().enumerate() {
        for (axis, size, step) in [(2 + axis, slide.size, slide.dilation), (first + axis, counts[axis], slide.stride)] {
            layout.shape[axis] = size;
            layout.strides[axis] *= if size > 1 { step as isize } else { 1 };
        }
    }
    let (for_each_image, windows) = (volume(&layout.shape[1..])?, volume(&layout.shape).map(|_| padded.view(layout))?);
    let rows = if windows.is_empty() { counts[0] } else { (UNFOLDED / (for_each_image / counts[0])).max(1) };
    let of_images = |images: std::ops::Range<usize>| {
        let parts = pieces(0..counts[0], rows).map(|rows| {
            let part = windows.narrowed(0, images.clone()).narrowed(first, rows);
            let (elements, count) = (volume(&part.shape()[2..first])?, volume(&part.shape()[first..])?);
            let result = work(part.reshape(&[images.len(), input.shape()[1], elements, count])?)?;
            result.reshape(&[&result.shape()[..2], &part.shape()[first..]].concat())
        });
        joined(parts, 2)
    };
    match input.shape()[0] {
        batch if windows.is_empty() => of_images(0..batch),
        batch => joined(pieces(0..batch, (rows / counts[0]).max(1)).map(of_images), 0),
    }
}

fn joined(parts: impl Iterator<Item = Result<Tensor>>, axis: isize) -> Result<Tensor> {
    match &parts.collect::<Result<Vec<_>>>()?[..] {
        [only] => Ok(only.clone()),
        parts => Tensor::concat(parts, axis),
    }
}

/// Convolves an input with weights in so many groups, as a matrix product of its windows (im2col).
pub(crate) struct Convolve;

impl Operation for Convolve {
    type Operands<'a> = (&'a Tensor, &'a Tensor, &'a [Slide], usize);
    type Output = Tensor;

    fn portable((input, weights, slides, groups): Self::Operands<'_>) -> Result<Tensor> {
        let (filters, terms) = (weights.shape()[0], weights.shape()[1..].iter().product());
        let matrices = weights.widened()?.reshape(&[groups, filters / groups, terms])?;
        for_windows(&input.widened()?, slides, 0.0.into(), &|windows| {
            let (batch, count) = (windows.shape()[0], windows.shape()[3]);
            matrices.matmul(&windows.reshape(&[batch, groups, terms, count])?)?.reshape(&[batch, filters, count])
        })
    }
}

/// `weights` has an axis for each slide.
pub(crate) fn convolve(input: &Tensor, weights: &Tensor, bias: Option<&Tensor>, slides: &[Slide]) -> Result<Tensor> {
    input.dtype().require_float().and(input.check_partner(weights)).and(counts(input.shape(), slides))?;
    let (channels, filters, depth) = (input.shape()[1], weights.shape()[0], weights.shape()[1]);
    let groups = channels.checked_div(depth).unwrap_or(1);
    if groups == 0 || groups * depth != channels || !filters.is_multiple_of(groups) {
        let (weights, input) = (weights.shape(), input.shape());
        bail!("conv", "the weights {weights:?} do not divide the channels of {input:?} into groups");
    }
    let mut result = Convolve::run(input.session(), (input, weights, slides, groups))?;
    if let Some(bias) = bias {
        input.check_partner(bias)?;
        ensure!(bias.shape() == [filters], "conv", "the bias is {:?}, and there are {filters} filters", bias.shape());
        result = result.add(&bias.widened()?.reshape(&[&[filters][..], &vec![1; slides.len()]].concat())?)?;
    }
    result.cast(input.dtype())
}

/// What loses to every element.
pub(crate) fn least(dtype: DType) -> Number {
    if dtype.is_float() { Number::Float(f64::NEG_INFINITY) } else { Number::Integer(dtype.range()[0]) }
}

pub(crate) fn max_pool(input: &Tensor, slides: &[Slide]) -> Result<Tensor> {
    for_windows(input, slides, least(input.dtype()), &|windows| windows.max(&[2]))
}

/// So much of the padding along each axis counts as elements that are 0.
pub(crate) fn average_pool(input: &Tensor, slides: &[Slide], counted: &[[usize; 2]]) -> Result<Tensor> {
    input.dtype().require_float()?;
    let sum = |input: &Tensor, slides: &[Slide]| {
        for_windows(input, slides, 0.0.into(), &|windows| windows.reduced(Reduction::ScaledSum, &[2]))
    };
    let (sums, mut image, mut ignored) = (sum(input, slides)?, vec![1, 1], slides.to_vec());
    for ((slide, counted), len) in ignored.iter_mut().zip(counted).zip(&input.shape()[2..]) {
        image.push(len + counted[0] + counted[1]);
        slide.padding = [0, 1].map(|side| slide.padding[side] - counted[side]);
    }
    sums.div(&sum(&Tensor::ones(input.session(), &image, sums.dtype())?, &ignored)?)?.cast(input.dtype())
}
