//! The transposed convolution, as a plain one that has a filter for each place within a stride (Shi and others, 2016).

use anylane_core::Result;
use anylane_runtime::Session;

use super::{Convolution, Slide};
use crate::Tensor;
use crate::activation::Activation;
use crate::layout::{Layout, Shape, volume};

pub(super) fn convolve(input: &Tensor, weights: &Tensor, bias: Option<&Tensor>, slides: &[Slide]) -> Result<Tensor> {
    [weights].into_iter().chain(bias).try_for_each(|other| input.check_partner(other))?;
    let layer = TransposedConvolution::new(input.session(), weights, 1, slides, bias, None)?;
    let crops: Vec<[i64; 2]> = slides.iter().map(|slide| slide.padding.map(|crop| crop.min(1 << 62) as i64)).collect();
    layer.apply(input, &crops)?.contiguous()
}

pub(crate) struct TransposedConvolution {
    plain: Convolution,
    slides: Vec<Slide>,
    groups: usize,
    /// In each group.
    filters: usize,
}

impl TransposedConvolution {
    /// `weights` has an axis for each slide, whose padding does not count. They and the bias are in `session` or in host memory.
    pub fn new(
        session: &Session,
        weights: &Tensor,
        groups: usize,
        slides: &[Slide],
        bias: Option<&Tensor>,
        activation: Option<Activation>,
    ) -> Result<Self> {
        let (axes, channels, filters) = (slides.len(), weights.shape()[0], weights.shape()[1]);
        weights.dtype().require_float()?;
        let is_sound = slides.iter().all(|slide| slide.stride > 0 && slide.dilation > 0) && !weights.is_empty();
        ensure!(
            is_sound && channels.checked_rem(groups) == Some(0),
            "conv",
            "the weights {:?} do not fit their window, or {groups} groups",
            weights.shape()
        );
        // Dilated, and filled up to whole strides.
        let mut shape = weights.layout.shape.clone();
        shape[2..]
            .iter_mut()
            .zip(slides)
            .for_each(|(size, slide)| *size = slide.extent().div_ceil(slide.stride).saturating_mul(slide.stride));
        let mut spread = Tensor::zeros(weights.session(), &shape, weights.dtype())?;
        let mut region = Layout { shape: weights.layout.shape.clone(), ..Layout::dense(&shape) };
        region.strides[2..]
            .iter_mut()
            .zip(slides)
            .for_each(|(stride, slide)| *stride *= slide.dilation.min(slide.extent()) as isize);
        spread.paste(weights, region)?;
        let taps = || slides.iter().zip(&shape[2..]).map(|(slide, size)| size / slide.stride);
        let split: Shape = [groups, channels / groups, filters]
            .into_iter()
            .chain(taps().zip(slides).flat_map(|(taps, slide)| [taps, slide.stride]))
            .collect();
        let (of_taps, of_places) = ((0..axes).map(|axis| 3 + 2 * axis), (0..axes).map(|axis| 4 + 2 * axis));
        let flipped = spread.reshape(&split)?.flip(&of_taps.clone().map(|axis| axis as isize).collect::<Vec<_>>())?;
        let ordered =
            flipped.ordered(&[0].into_iter().chain(of_places).chain([2, 1]).chain(of_taps).collect::<Shape>());
        let places: usize = slides.iter().map(|slide| slide.stride).product();
        let plain = ordered
            .reshape(&[groups * places * filters, channels / groups].into_iter().chain(taps()).collect::<Shape>())?;
        let repeated = |bias: &Tensor| {
            bias.reshape(&[groups, 1, filters])?.broadcast_to(&[groups, places, filters])?.reshape(&plain.shape()[..1])
        };
        let plain = Convolution::new(session, &plain, groups, bias.map(repeated).transpose()?.as_ref(), activation)?;
        Ok(Self { plain, slides: slides.to_vec(), groups, filters })
    }

    /// How it moves, but for the padding.
    pub fn slides(&self) -> &[Slide] {
        &self.slides
    }

    /// The result, less so much at the start and the end of each axis; a negative crop adds more. It may lie in any order.
    pub fn apply(&self, input: &Tensor, crops: &[[i64; 2]]) -> Result<Tensor> {
        let axes = self.slides.len();
        ensure!(
            input.rank() == axes + 2,
            "conv",
            "{:?} is not a batch, channels and {axes} axes of an image",
            input.shape()
        );
        let (mut slides, mut kept) = (Vec::new(), Vec::new());
        for (axis, (slide, &[before, after])) in self.slides.iter().zip(crops).enumerate() {
            let (len, stride, size) =
                (input.shape()[2 + axis] as i128, slide.stride as i128, self.plain.shape()[2 + axis]);
            let (start, end) = (i128::from(before), (len - 1) * stride + slide.extent() as i128 - i128::from(after));
            ensure!(len > 0 && start < end, "conv", "nothing is left of {:?} after the padding", input.shape());
            let more =
                [-start, end - (len + size as i128 - 1) * stride].map(|beyond| (beyond.max(0) + stride - 1) / stride);
            let padding = more.map(|more| (more + size as i128 - 1).min(1 << 62) as usize);
            slides.push(Slide { size, stride: 1, dilation: 1, padding });
            kept.push((start + more[0] * stride) as usize..(end + more[0] * stride) as usize);
        }
        let coarse = self.plain.apply(input, &slides, None)?.moved(1, axes + 1);
        let strides = || self.slides.iter().map(|slide| slide.stride);
        let split: Shape = coarse.shape()[..=axes]
            .iter()
            .copied()
            .chain([self.groups])
            .chain(strides())
            .chain([self.filters])
            .collect();
        volume(&split)?;
        let order: Shape = [0]
            .into_iter()
            .chain((0..axes).flat_map(|axis| [1 + axis, axes + 2 + axis]))
            .chain([axes + 1, 2 * axes + 2])
            .collect();
        let sizes = coarse.shape()[1..=axes].iter().zip(strides()).map(|(count, stride)| count * stride);
        let fine = coarse
            .reshape(&split)?
            .ordered(&order)
            .reshape(&[split[0]].into_iter().chain(sizes).chain([self.groups * self.filters]).collect::<Shape>())?;
        Ok((1..).zip(kept).fold(fine, |fine, (axis, range)| fine.narrowed(axis, range)).moved(axes + 1, 1))
    }
}
