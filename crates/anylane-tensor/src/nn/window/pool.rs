//! The greatest and the mean of each window. The results may lie in any order.

use anylane_core::Result;
use anylane_runtime::internal::context;

use super::channelwise::{self, Combine};
use super::{Slide, channels_last, counts, for_windows, pixels, planar};
use crate::cpu::windows::Windows;
use crate::reduce::Reduction;
use crate::{DType, Tensor};

/// A larger window is reduced as a tree.
const MOST_TAPS: usize = 256;

/// The pool on the CPU, if that holds `input` and `f32` holds its elements.
fn on_cores(input: &Tensor, slides: &[Slide], combine: Combine<'_>) -> Result<Option<Tensor>> {
    let (counts, dtype) = (counts(input.shape(), slides)?, input.dtype());
    let taps = slides.iter().fold(1usize, |taps, slide| taps.saturating_mul(slide.size));
    if input.cores().is_none() || input.is_empty() || taps > MOST_TAPS || (dtype != DType::F32 && dtype.size() > 2) {
        return Ok(None);
    }
    if let Some(planes) = planar::run(input, slides, &counts, combine)? {
        return planes.cast(dtype).map(Some);
    }
    let mut result = Tensor::blank(input.session(), &pixels(input, &counts, input.shape()[1]), DType::F32)?;
    let (image, results) = (channels_last(&input.converted(DType::F32)?)?, result.host_mut()?);
    let windows = Windows::new(&image.layout, slides, &counts);
    context(input.session())
        .run_natively(|cores| channelwise::run(cores, (image.host()?, &windows), combine, results))?;
    Ok(Some(result.cast(dtype)?.moved(slides.len() + 1, 1)))
}

pub(crate) fn max_pool(input: &Tensor, slides: &[Slide]) -> Result<Tensor> {
    let portable = || for_windows(input, slides, input.dtype().bounds()[0], &|windows| windows.max(&[2]));
    if input.dtype() == DType::Bool {
        portable()
    } else {
        on_cores(input, slides, Combine::Greatest)?.map_or_else(portable, Ok)
    }
}

/// So much of the padding along each axis counts as elements that are 0.
pub(crate) fn average_pool(input: &Tensor, slides: &[Slide], counted: &[[usize; 2]]) -> Result<Tensor> {
    input.dtype().require_float()?;
    if let Some(means) = on_cores(input, slides, Combine::Mean(counted))? {
        return Ok(means);
    }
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
