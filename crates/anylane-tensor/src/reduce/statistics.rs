//! Reductions that are made of others.

use anylane_core::Result;
use anylane_kernel::math;

use super::{Reduction, divisor};
use crate::Tensor;
use crate::elementwise::{Binary, Formula, Function};

impl Tensor {
    /// The mean and the standard deviation of floats over `axes`, which keep size 1, in the type of their arithmetic.
    pub(crate) fn moments(&self, axes: &[isize]) -> Result<[Self; 2]> {
        let x = self.widened()?;
        let rough = x.mean_keepdims(axes)?;
        // So scaled, no difference overflows, nor does their length.
        let count = (x.len() / rough.len().max(1)).max(1);
        let scale = 0.5 / divisor(count.isqrt() + 1);
        let differences = |mean: &Self| {
            Formula::in_any_order([&x, mean], |formula, [x, mean]| {
                let (x, mean) = (formula.with(Binary::Mul, x, scale)?, formula.with(Binary::Mul, mean, scale)?);
                formula.binary(Binary::Sub, x, mean)
            })
        };
        // The correction makes the mean of equal values exact. One that is not finite has none.
        let correction = differences(&rough)?.mean_keepdims(axes)?.div(scale)?;
        let mean = rough.add(&correction.is_nan()?.select(0.0, &correction)?)?;
        let length = differences(&mean)?.reduced(Reduction::Norm, axes)?.reshape(rough.shape())?;
        Ok([mean, length.div(if x.is_empty() { f64::NAN } else { scale * (count as f64).sqrt() })?])
    }

    /// The standard deviation, or its square.
    pub(super) fn spread(&self, axes: &[isize], is_squared: bool) -> Result<Self> {
        let floats = self.to_floats()?;
        let [_, deviation] = floats.moments(axes)?;
        let spread = if is_squared { deviation.mul(&deviation)? } else { deviation };
        spread.squeezed(axes)?.cast(floats.dtype())
    }

    /// The greatest float over `axes`, or 0 if that is not finite; and the logarithm of the sum of the exponentials of
    /// the differences from that. Both keep the axes, and have the type of the arithmetic.
    pub(crate) fn log_partition(&self, axes: &[isize]) -> Result<[Self; 2]> {
        const FINITE: Function = Function::new("finite or zero", |x| x[0].unless(!x[0].abs().lt(f64::INFINITY), 0));
        // The ones of the greatest are summed apart, so that they do not swallow small terms.
        const LESSER: Function =
            Function::new("exp of a difference", |x| math::exp(x[0] - x[1]).unless(x[0].eq(x[1]), 0));
        const GREATEST: Function = Function::new("one if equal", |x| x[0].eq(x[1]).cast(x[0].ty()));
        const LOGARITHM: Function = Function::new("log of two sums", |x| math::ln_1p(x[0] + (x[1] - 1)));
        let greatest = self.extreme(Reduction::Max, axes)?.reshape(&self.kept_shape(axes)?)?;
        let shift = FINITE.of([&greatest.widened()?])?;
        let [lesser, ones] = [LESSER, GREATEST].map(|term| term.of([&self.widened()?, &shift])?.sum_keepdims(axes));
        Ok([shift, LOGARITHM.of([&lesser?, &ones?])?])
    }

    pub(super) fn log_sum_exp(&self, axes: &[isize]) -> Result<Self> {
        let floats = self.to_floats()?;
        let [shift, logarithm] = floats.log_partition(axes)?;
        shift.add(&logarithm)?.squeezed(axes)?.cast(floats.dtype())
    }
}
