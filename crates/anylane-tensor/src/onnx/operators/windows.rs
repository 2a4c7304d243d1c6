//! Convolution and pooling, over any number of axes.

use anylane_core::Result;
use smallvec::smallvec;

use super::call::{invalid, sizes};
use super::{Body, Call, Operator, Parser, Results, one, several};
use crate::Tensor;
use crate::create::host_list;
use crate::elementwise::Binary;
use crate::layout::{Layout, Shape, volume};
use crate::nn::window::{
    Slide, TransposedConvolution, average_pool, convolve, convolve_integers, counts, for_windows, max_pool,
};
use crate::reduce::Reduction;

/// The attributes of a convolution.
pub(super) const ATTRIBUTES: [&str; 6] = ["auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"];

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("AveragePool", [1, 1], |node| {
        let (pool, counts_padding) = (Pool::parse(node), node.flag("count_include_pad", false));
        one(move |call| {
            let (slides, stated) = pool.slides(call.tensor(0)?)?;
            average_pool(call.tensor(0)?, &slides, &if counts_padding { stated } else { vec![[0; 2]; slides.len()] })
        })
    })
    .heavy(),
    Operator::new("Col2Im", [3, 3], fold_columns).host_from(1).heavy(),
    Operator::new("Conv", [2, 3], |node| {
        let conv = Conv::parse(node);
        one(move |call| {
            convolve(
                call.tensor(0)?,
                call.tensor(1)?,
                call.optional(2),
                &conv.slides(call.tensor(0)?, call.tensor(1)?.shape())?,
            )
        })
    })
    .heavy(),
    Operator::new("ConvInteger", [2, 4], |node| {
        let conv = Conv::parse(node);
        one(move |call| {
            let slides = conv.slides(call.tensor(0)?, call.tensor(1)?.shape())?;
            convolve_integers(
                [call.tensor(0)?, call.tensor(1)?],
                [call.optional(2), call.optional(3)],
                &slides,
                conv.groups,
            )
        })
    })
    .heavy(),
    Operator::new("ConvTranspose", [2, 3], |node| {
        let conv = ConvTranspose::parse(node);
        one(move |call| {
            conv.apply(&conv.prepare(call.session, call.tensor(1)?, call.optional(2), None)?, call.tensor(0)?)
        })
    })
    .heavy(),
    Operator::new("GlobalAveragePool", [1, 1], |_| one(|call| call.tensor(0)?.mean_keepdims(&image_axes(call)?))),
    Operator::new("GlobalLpPool", [1, 1], |node| {
        let power = node.count("p", Some(2)) as f64;
        one(move |call| {
            let (x, axes) = (call.tensor(0)?, image_axes(call)?);
            let norms = if power == 2.0 {
                x.to_floats()?.reduced(Reduction::Norm, &axes)
            } else {
                x.widened()?.abs()?.pow(power)?.sum(&axes)?.pow(power.recip())
            };
            norms?.cast(x.dtype())?.reshape(&x.kept_shape(&axes)?)
        })
    }),
    Operator::new("GlobalMaxPool", [1, 1], |_| one(|call| call.tensor(0)?.max_keepdims(&image_axes(call)?))),
    Operator::new("LpPool", [1, 1], |node| {
        let (pool, power) = (Pool::parse(node), node.count("p", Some(2)) as f64);
        one(move |call| {
            let (x, (slides, _)) = (call.tensor(0)?, pool.slides(call.tensor(0)?)?);
            let sums =
                for_windows(&x.widened()?.abs()?.pow(power)?, &slides, 0.0.into(), &|windows| windows.sum(&[2]))?;
            sums.pow(power.recip())?.cast(x.dtype())
        })
    })
    .heavy(),
    Operator::new("MaxPool", [1, 1], |node| {
        let (pool, is_by_columns) = (Pool::parse(node), node.flag("storage_order", false));
        several(move |call| greatest(call, &pool, is_by_columns))
    })
    .outputs(2)
    .heavy(),
    Operator::new("MaxUnpool", [2, 3], unpool).host_from(1).heavy(),
];

fn image_axes(call: &Call<'_>) -> Result<Vec<isize>> {
    Ok((2..call.tensor(0)?.rank() as isize).collect())
}

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Stated,
    None,
    /// As much as keeps the size over the stride, with any odd one after the image or else before it.
    Same {
        is_upper: bool,
    },
}

/// How a node's window moves.
#[derive(Clone)]
pub(super) struct Movement {
    size: Option<Shape>,
    strides: Option<Shape>,
    dilations: Option<Shape>,
    pads: Option<Shape>,
    padding: Padding,
}

impl Movement {
    pub fn parse(node: &mut Parser<'_>) -> Self {
        let same = |is_upper| Padding::Same { is_upper };
        let padding = node.choice(
            "auto_pad",
            &[
                ("NOTSET", Padding::Stated),
                ("", Padding::Stated),
                ("VALID", Padding::None),
                ("SAME_UPPER", same(true)),
                ("SAME_LOWER", same(false)),
            ],
        );
        let [size, strides, dilations, pads] = ["kernel_shape", "strides", "dilations", "pads"]
            .map(|name| node.sizes(name).filter(|list| !list.is_empty()));
        Self { size, strides, dilations, pads, padding }
    }

    /// With the padding that it states.
    fn stated(&self, size: &[usize]) -> Result<Vec<Slide>> {
        let count = size.len();
        let lists = [(&self.strides, count), (&self.dilations, count), (&self.pads, 2 * count)];
        let fits = lists.iter().all(|(list, len)| list.as_ref().is_none_or(|list| list.len() == *len));
        ensure!(
            fits && count > 0 && !self.strides.iter().any(|strides| strides.contains(&0)),
            invalid,
            "its strides, dilations and pads do not fit a window of {size:?}"
        );
        if let Some(stated) = self.size.as_ref().filter(|stated| stated[..] != *size) {
            bail!(invalid, "its kernel_shape is {:?}, and its weights have {size:?}", &stated[..]);
        }
        let get = |list: &Option<Shape>, at: usize, default| list.as_ref().map_or(default, |list| list[at]);
        let padding = |axis| {
            [axis, count + axis].map(|at| if self.padding == Padding::Stated { get(&self.pads, at, 0) } else { 0 })
        };
        Ok((0..count)
            .map(|axis| Slide {
                size: size[axis],
                stride: get(&self.strides, axis, 1),
                dilation: get(&self.dilations, axis, 1),
                padding: padding(axis),
            })
            .collect())
    }

    /// How a window of `size` moves over an image of `shape`.
    pub fn slides(&self, shape: &[usize], size: &[usize]) -> Result<Vec<Slide>> {
        ensure!(shape.len() == size.len() + 2, invalid, "a window of {size:?} does not fit {shape:?}");
        let mut slides = self.stated(size)?;
        if let Padding::Same { is_upper } = self.padding {
            for (slide, &len) in slides.iter_mut().zip(&shape[2..]) {
                let both = (len.saturating_sub(1) / slide.stride * slide.stride)
                    .saturating_add(slide.extent())
                    .saturating_sub(len);
                slide.padding = if is_upper { [both / 2, both.div_ceil(2)] } else { [both.div_ceil(2), both / 2] };
            }
        }
        Ok(slides)
    }
}

#[derive(Clone)]
pub(in crate::onnx) struct Conv {
    movement: Movement,
    pub groups: usize,
}

impl Conv {
    pub fn parse(node: &mut Parser<'_>) -> Self {
        Self { movement: Movement::parse(node), groups: node.count("group", Some(1)) }
    }

    pub fn slides(&self, x: &Tensor, weights: &[usize]) -> Result<Vec<Slide>> {
        let slides = self.movement.slides(x.shape(), weights.get(2..).unwrap_or(&[]))?;
        let fits = weights[1].checked_mul(self.groups) == Some(x.shape()[1]) && weights[0].is_multiple_of(self.groups);
        ensure!(fits, invalid, "the weights {weights:?} in {} groups do not fit {:?}", self.groups, x.shape());
        Ok(slides)
    }
}

pub(in crate::onnx) struct ConvTranspose {
    conv: Conv,
    output_padding: Option<Shape>,
    output_shape: Option<Shape>,
}

impl ConvTranspose {
    pub fn parse(node: &mut Parser<'_>) -> Self {
        Self {
            conv: Conv::parse(node),
            output_padding: node.sizes("output_padding"),
            output_shape: node.sizes("output_shape"),
        }
    }

    pub fn prepare(
        &self,
        session: &anylane_runtime::Session,
        weights: &Tensor,
        bias: Option<&Tensor>,
        activation: Option<crate::activation::Activation>,
    ) -> Result<TransposedConvolution> {
        TransposedConvolution::new(
            session,
            weights,
            self.conv.groups,
            &self.conv.movement.stated(weights.shape().get(2..).unwrap_or(&[]))?,
            bias,
            activation,
        )
    }

    pub fn apply(&self, layer: &TransposedConvolution, x: &Tensor) -> Result<Tensor> {
        let (slides, padding) = (layer.slides(), self.conv.movement.padding);
        let fits = x.rank() == slides.len() + 2
            && self.output_padding.iter().chain(&self.output_shape).all(|list| list.len() >= slides.len());
        ensure!(fits, invalid, "its window or its output does not fit {:?}", x.shape());
        let crop = |(axis, slide): (usize, &Slide)| {
            let last = |list: &Shape| list[list.len() - slides.len() + axis] as i128;
            let (len, stride, more) =
                (x.shape()[2 + axis] as i128, slide.stride as i128, self.output_padding.as_ref().map_or(0, last));
            let wanted = self
                .output_shape
                .as_ref()
                .map(last)
                .or(matches!(padding, Padding::Same { .. }).then_some(len * stride));
            let [before, after] = match wanted.map(|wanted| (len - 1) * stride + more + slide.extent() as i128 - wanted)
            {
                None => slide.padding.map(|crop| crop as i128),
                Some(both @ ..0) => [0, both],
                Some(both) if padding == (Padding::Same { is_upper: true }) => [both / 2, both - both / 2],
                Some(both) => [both - both / 2, both / 2],
            };
            [before, after - more].map(|crop| crop.clamp(-1 << 62, 1 << 62) as i64)
        };
        layer.apply(x, &slides.iter().enumerate().map(crop).collect::<Vec<_>>())
    }
}

struct Pool {
    movement: Movement,
    rounds_up: bool,
}

impl Pool {
    fn parse(node: &mut Parser<'_>) -> Self {
        let movement = Movement::parse(node);
        node.require(movement.size.is_some(), "its kernel_shape is missing");
        Self { movement, rounds_up: node.flag("ceil_mode", false) }
    }

    /// The slides, and their stated padding. With `ceil_mode` there is more, for a last window that starts before the
    /// end of the image.
    fn slides(&self, x: &Tensor) -> Result<(Vec<Slide>, Vec<[usize; 2]>)> {
        let mut slides = self.movement.slides(x.shape(), self.movement.size.as_deref().unwrap_or(&[]))?;
        let stated = slides.iter().map(|slide| slide.padding).collect();
        for (slide, len) in slides.iter_mut().zip(&x.shape()[2..]).filter(|_| self.rounds_up) {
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
}

fn greatest(call: &Call<'_>, pool: &Pool, is_by_columns: bool) -> Result<Results> {
    let (x, (slides, _)) = (call.tensor(0)?, pool.slides(call.tensor(0)?)?);
    let mut results: Results = smallvec![max_pool(x, &slides)?];
    if call.wants(1) {
        let within = for_windows(x, &slides, x.dtype().bounds()[0], &|windows| windows.argmax(&[2]))?;
        let (mut indices, image) = (within.to_vec::<i64>()?, &x.shape()[2..]);
        let strides = match is_by_columns {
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

fn unpool(node: &mut Parser<'_>) -> Body {
    let pool = Pool::parse(node);
    one(move |call| {
        let (x, (slides, _)) = (call.tensor(0)?, pool.slides(call.tensor(0)?)?);
        let mut shape = x.layout.shape.clone();
        for (len, Slide { size, stride, padding, .. }) in shape[2..].iter_mut().zip(slides) {
            *len = len
                .saturating_sub(1)
                .saturating_mul(stride)
                .saturating_add(size)
                .saturating_sub(padding[0])
                .saturating_sub(padding[1]);
        }
        let zeros =
            Tensor::zeros(call.session, &call.list(2, &None)?.map_or(Ok(shape), |stated| sizes(&stated))?, x.dtype())?;
        zeros.put(&call.tensor(1)?.checked_indices(&[zeros.len()])?, x, 1, None)
    })
}

/// Adds each element of the windows to the pixel that it came from, in a padded image.
fn fold_columns(node: &mut Parser<'_>) -> Body {
    let movement = Movement::parse(node);
    one(move |call| {
        let ((x, [batch, rows, columns]), image, size) =
            (call.shaped(0)?, sizes(&call.integers(1)?)?, sizes(&call.integers(2)?)?);
        let (shape, taps) = ([&[1, 1], &image[..]].concat(), volume(&size)?);
        let slides = movement.slides(&shape, &size)?;
        let counts = counts(&shape, &slides)?;
        ensure!(
            rows.is_multiple_of(taps) && volume(&counts)? == columns,
            invalid,
            "{:?} is not the windows of {:?}",
            x.shape(),
            &image[..]
        );
        let padded: Shape =
            image.iter().zip(&slides).map(|(len, slide)| len + slide.padding[0] + slide.padding[1]).collect();
        let (channels, strides) = (batch * (rows / taps), volume(&padded).map(|_| Layout::dense(&padded).strides)?);
        let stepped = |step: fn(&Slide) -> usize| {
            strides.iter().zip(&slides).map(move |(stride, slide)| stride.wrapping_mul(step(slide) as isize))
        };
        let windows = Layout {
            shape: [size, counts].concat().into(),
            strides: stepped(|slide| slide.dilation).chain(stepped(|slide| slide.stride)).collect(),
            offset: 0,
        };
        let mut pixels = host_list(call.session, volume(&windows.shape)?)?;
        pixels.extend((0..windows.len()).map(|number| windows.place(number)));
        let zeros = Tensor::zeros(call.session, &[&padded[..], &[batch, rows / taps]].concat(), x.dtype())?;
        let sums =
            zeros.put(&pixels, &x.reshape(&[channels, pixels.len()])?.transpose(0, 1)?, channels, Some(Binary::Add))?;
        let inside = slides
            .iter()
            .enumerate()
            .fold(sums, |sums, (axis, slide)| sums.narrowed(axis, slide.padding[0]..slide.padding[0] + image[axis]));
        Ok(inside.moved(image.len() + 1, 0).moved(image.len() + 1, 0))
    })
}
