//! The CPU body of depthwise convolutions and pools for an image that lies channel by channel, where each column is a
//! lane. A plane is first copied with its padding, and with the columns of each phase of the stride together.

use anylane_core::Result;
use anylane_core::memory::filled_vec;
use anylane_runtime::internal::context;

use super::Slide;
use super::channelwise::Combine;
use super::folds::{Greatest, GreatestNumber, Pixels, WeighingAlike};
use crate::cpu::{Real, SimdFor, Work, activate, task_size};
use crate::gemm::cpu::Epilogue;
use crate::{DType, Tensor};

/// Narrower results leave lanes idle, and a larger plane leaves the second-level cache.
const LEAST_WIDTH: usize = 16;
const MOST_ELEMENTS: usize = 1 << 17;

/// The result as `f32`, if this body suits the image, which is not empty.
pub(super) fn run(image: &Tensor, slides: &[Slide], counts: &[usize], combine: Combine<'_>) -> Result<Option<Tensor>> {
    let (&[batch, channels, height, width], &[down, along], &[rows, columns]) = (image.shape(), slides, counts) else {
        return Ok(None);
    };
    let padded = [(height, down), (width, along)].map(|(len, slide)| len + slide.padding[0] + slide.padding[1]);
    let is_plain = !matches!(combine, Combine::Mean(_) | Combine::Weigh(_, Epilogue { residual: Some(_), .. }));
    if !(is_plain
        && image.layout.is_dense()
        && columns >= LEAST_WIDTH
        && padded[0].saturating_mul(padded[1]) <= MOST_ELEMENTS)
    {
        return Ok(None);
    }
    let (image, mut result) =
        (image.converted(DType::F32)?, Tensor::blank(image.session(), &[batch, channels, rows, columns], DType::F32)?);
    let phase = padded[1].div_ceil(along.stride);
    let offset = |tap: usize| {
        let (row, column) = (tap / along.size * down.dilation, tap % along.size * along.dilation);
        (tap, ((row * along.stride + column % along.stride) * phase + column / along.stride) as isize)
    };
    let (taps, all) = (&(0..down.size * along.size).map(offset).collect::<Vec<_>>(), image.host_elements()?);
    let planes = Planes {
        all,
        channels,
        sizes: [height, width],
        slides: [down, along],
        counts: [rows, columns],
        phase,
        taps,
        combine,
    };
    context(image.session()).run_natively(|cores| {
        let share = task_size(cores.threads(), batch * channels, rows * columns * taps.len() / 4);
        cores.threads().for_chunks(result.host_mut()?, share * rows * columns, &|first, results| {
            f32::dispatch(cores.level(), Part(&planes, first / (rows * columns), results))
        })
    })?;
    Ok(Some(result))
}

struct Planes<'a> {
    all: &'a [f32],
    channels: usize,
    sizes: [usize; 2],
    slides: [Slide; 2],
    counts: [usize; 2],
    /// The columns of one phase in a padded row.
    phase: usize,
    taps: &'a [(usize, isize)],
    combine: Combine<'a>,
}

impl Planes<'_> {
    /// Copies a plane into a padded one.
    #[inline(always)]
    fn spread(&self, plane: &[f32], padded: &mut [f32]) {
        let ([down, Slide { stride, padding: [left, _], .. }], phase) = (self.slides, self.phase);
        let place = |column: usize| (left + column) % stride * phase + (left + column) / stride;
        let rows = plane.chunks_exact(self.sizes[1]).zip(padded.chunks_exact_mut(stride * phase).skip(down.padding[0]));
        let starts = [place(0), place(1)];
        for (from, to) in rows {
            match (stride, from.as_chunks::<2>()) {
                (1, _) => to[left..][..from.len()].copy_from_slice(from),
                (2, (pairs, last)) if pairs.len() >= 8 => {
                    // The last step moves back inside.
                    for first in (0..pairs.len()).step_by(8).map(|first| first.min(pairs.len() - 8)) {
                        let part: [[f32; 2]; 8] = std::array::from_fn(|at| pairs[first..first + 8][at]);
                        to[starts[0] + first..][..8].copy_from_slice(&part.map(|pair| pair[0]));
                        to[starts[1] + first..][..8].copy_from_slice(&part.map(|pair| pair[1]));
                    }
                    to[starts[0] + pairs.len()..][..last.len()].copy_from_slice(last);
                }
                _ => from.iter().enumerate().for_each(|(column, &x)| to[place(column)] = x),
            }
        }
    }
}

/// The planes from one on.
struct Part<'a>(&'a Planes<'a>, usize, &'a mut [f32]);

impl Work<f32> for Part<'_> {
    type Output = Result<()>;

    fn run<S: SimdFor<f32>>(self, simd: S) -> Result<()> {
        let Self(
            planes @ &Planes {
                all,
                channels,
                sizes: [height, width],
                slides: [down, along],
                counts: [rows, columns],
                taps,
                combine,
                ..
            },
            first,
            results,
        ) = self;
        let (row, fill) =
            (along.stride * planes.phase, if matches!(combine, Combine::Greatest) { f32::NEG_INFINITY } else { 0.0 });
        let (mut padded, mut weights) =
            (filled_vec((height + down.padding[0] + down.padding[1]) * row, fill)?, Vec::new());
        for (number, results) in (first..).zip(results.chunks_exact_mut(rows * columns)) {
            let plane = &all[number * height * width..][..height * width];
            simd.vectorize(
                #[inline(always)]
                || planes.spread(plane, &mut padded),
            );
            let pixels = Pixels::new(&padded, [0, down.stride.wrapping_mul(row) as isize], rows, taps, columns);
            let Combine::Weigh(by_taps, epilogue) = combine else {
                match simd.vectorize(
                    #[inline(always)]
                    || plane.iter().fold(0, |most, x| x.abs().to_bits().max(most)) > f32::INFINITY.to_bits(),
                ) {
                    true => pixels.fold(simd, Greatest, results),
                    false => pixels.fold(simd, GreatestNumber, results),
                }
                continue;
            };
            weights.clear();
            weights.extend(by_taps[number % channels..].iter().step_by(channels));
            pixels.fold(simd, WeighingAlike { weights: &weights, bias: epilogue.bias[number % channels] }, results);
            epilogue.activation.into_iter().for_each(|activation| activate(simd, activation, None, results));
        }
        Ok(())
    }
}
