//! Resizing, an axis at a time. The host works out which elements each result blends, and by what weights.

use anylane_core::{Result, during};
use anylane_kernel::ir::Type;
use anylane_kernel::trace::{Node, Nodes};

use crate::create::host_list;
use crate::device::{Body, Frame, Job, fold};
use crate::layout::Layout;
use crate::{DType, Tensor, cpu};

/// How a value between elements is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// One element is repeated.
    Nearest,
    /// From the two neighbours along each axis.
    Linear,
    /// From four, by Keys's kernel with `a = -0.75`.
    Cubic,
}

/// Resizes the axes after a batch and channels to `size`, as PyTorch's `interpolate` does without `align_corners`.
pub fn interpolate(input: &Tensor, size: &[usize], interpolation: Interpolation) -> Result<Tensor> {
    during("interpolate", || {
        ensure!(
            input.rank() == size.len() + 2,
            "interpolate",
            "{:?} is not a batch, channels and {} axes",
            input.shape(),
            size.len()
        );
        let shift = if interpolation == Interpolation::Nearest { 0.0 } else { 0.5 };
        let filter = Filter { interpolation, cubic: -0.75, stretch: 1.0, excludes_outside: false };
        let along = |x: Tensor, (axis, &count): (usize, &usize)| {
            let len = x.shape()[axis] as f64;
            filter.resample(&x, axis, count, &|index| (index as f64 + shift) * len / count as f64 - shift)
        };
        (2..).zip(size).try_fold(Filter::input(input, interpolation)?, along)?.cast(input.dtype())?.contiguous()
    })
}

/// Keys's cubic kernel, at a distance below 1 and at one from 1 to 2.
pub(super) fn keys<A: crate::activation::Arithmetic>(a: f64, near: A, far: A) -> [A; 2] {
    [near.polynomial(&[1.0, 0.0, -a - 3.0, a + 2.0]), far.polynomial(&[-4.0 * a, 8.0 * a, -5.0 * a, a])]
}

#[derive(Clone, Copy)]
pub(crate) struct Filter {
    pub interpolation: Interpolation,
    /// The parameter of the cubic kernel.
    pub cubic: f64,
    /// How much wider the kernel is made, against aliasing.
    pub stretch: f64,
    /// Whether taps beyond the ends are dropped, and do not take the nearest element.
    pub excludes_outside: bool,
}

impl Filter {
    /// `x` in the type that is resampled.
    pub fn input(x: &Tensor, interpolation: Interpolation) -> Result<Tensor> {
        match x.dtype() {
            _ if interpolation == Interpolation::Nearest => Ok(x.clone()),
            dtype if dtype == DType::F32 || dtype.size() < 4 => x.converted(DType::F32),
            _ => x.converted(DType::F64),
        }
    }

    fn weight(&self, distance: f64) -> f64 {
        let distance = distance.abs() / self.stretch;
        let constant = Node::number(Type::F64, distance);
        let cubic =
            |which: usize| f64::from_bits(keys(self.cubic, constant, constant)[which].value().constant().unwrap_or(0));
        match self.interpolation {
            Interpolation::Cubic if distance < 2.0 => cubic(usize::from(distance >= 1.0)),
            _ => (1.0 - distance).max(0.0),
        }
    }

    /// `x` with `count` elements along `axis`, each from the place that `source` gives for its index; the nearest is the
    /// one at or before that. The result lies in memory as `x` does.
    pub fn resample(&self, x: &Tensor, axis: usize, count: usize, source: &dyn Fn(usize) -> f64) -> Result<Tensor> {
        let (order, len) = (x.layout.order(), x.shape()[axis]);
        let (x, axis) = (x.ordered(&order), order.iter().position(|&other| other == axis).unwrap_or(axis));
        ensure!(len > 0 || count == 0, "resize", "an axis of no elements cannot be enlarged");
        if x.is_empty() || count == 0 {
            return Ok(Tensor::zeros(x.session(), &x.shape_with(axis, count), x.dtype())?.restored(&order));
        } else if self.interpolation == Interpolation::Nearest {
            return Ok(x.picked(axis, count, &|index| (source(index) as usize).min(len - 1))?.restored(&order));
        }
        let reach = (self.stretch.min(4.0 * len as f64)
            * if self.interpolation == Interpolation::Cubic { 2.0 } else { 1.0 })
        .ceil() as usize;
        let total = count.saturating_mul(2 * reach);
        let (mut indices, mut weights) = (host_list(x.session(), total)?, host_list(x.session(), total)?);
        for index in 0..count {
            let (place, first) = (source(index), weights.len());
            for tap in (0..2 * reach).map(|tap| place.floor() + 1.0 + tap as f64 - reach as f64) {
                let is_dropped = self.excludes_outside && !(0.0..len as f64).contains(&tap);
                weights.push(if is_dropped { 0.0 } else { self.weight(tap - place) });
                indices.push((tap as usize).min(len - 1) as u32);
            }
            let sum: f64 = weights[first..].iter().sum();
            weights[first..].iter_mut().for_each(|weight| *weight /= sum);
        }
        let weights = Tensor::from_floats(x.session(), &weights, &[count, 2 * reach], x.dtype())?;
        Ok(blend(&x.around(axis)?.dense()?, &indices, &weights)?.reshape(&x.shape_with(axis, count))?.restored(&order))
    }
}

#[derive(Hash)]
struct Blend;

impl Body for Blend {
    fn trace(&self, frame: &Frame) {
        let ([results, elements, indices, weights], [taps, stride]) = (frame.operands(), frame.settings(Type::U32));
        let sum = fold(taps, &[Node::zero(results.dtype.ty())], |sum, tap| {
            let element = elements.read(elements.start + indices.read(indices.start + tap) * stride);
            Nodes::from_slice(&[sum[0] + element * weights.read(weights.start + tap)])
        });
        results.write(results.start, &sum);
    }
}

/// For each row of `weights`, its sum of the slices of a dense `[outer, len, inner]` at the same row of `indices`.
fn blend(x: &Tensor, indices: &[u32], weights: &Tensor) -> Result<Tensor> {
    let ([outer, len, inner], [count, taps]) =
        ([0, 1, 2].map(|axis| x.shape()[axis]), [0, 1].map(|axis| weights.shape()[axis]));
    let (items, session) = ([outer, count, inner], x.session());
    let mut results = Tensor::blank(session, &items, x.dtype())?;
    if x.cores().is_some() && x.dtype() == DType::F32 {
        let (all, weights) = (x.host_elements::<f32>()?, weights.host_elements::<f32>()?);
        return cpu::fill(results, inner, taps * inner, &|_, first, part: &mut [f32]| {
            let (mut line, mut index) = (first / count, first % count);
            for sums in part.chunks_exact_mut(inner) {
                let slices = indices[index * taps..][..taps]
                    .iter()
                    .map(|&at| &all[(line * len + at as usize) * inner..][..inner]);
                let terms = slices.zip(&weights[index * taps..]);
                if let [sum] = sums {
                    *sum = terms.fold(0.0, |sum, (slice, weight)| sum + slice[0] * weight);
                } else {
                    sums.fill(0.0);
                    terms.for_each(|(slice, weight)| {
                        sums.iter_mut().zip(slice).for_each(|(sum, element)| *sum += element * weight)
                    });
                }
                (line, index) = if index + 1 == count { (line + 1, 0) } else { (line, index + 1) };
            }
        });
    }
    let starts = |offset, strides: [usize; 3]| Layout {
        shape: items[..].into(),
        strides: strides.iter().map(|&stride| stride as isize).collect(),
        offset,
    };
    Job::new(session, &items)
        .write(&mut results, &Layout::dense(&items))?
        .read(x, &starts(x.layout.offset, [len * inner, 0, 1]))
        .reaching((len - 1) * inner)
        .read(&Tensor::from_slice(session, indices, weights.shape())?, &starts(0, [0, taps, 0]))
        .reaching(taps - 1)
        .read(weights, &starts(0, [0, taps, 0]))
        .reaching(taps - 1)
        .settings([taps, inner])
        .costing(taps)
        .run(&Blend)?;
    Ok(results)
}
