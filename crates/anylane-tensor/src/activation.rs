//! The activations that both kernels and CPU bodies compute, written once.

use std::f64::consts::FRAC_2_PI;
use std::ops::{Add, Div, Mul, Sub};

use anylane_kernel::math::{self, NORMAL_TAIL};
use anylane_kernel::trace::Node;

/// A traced float, or a vector of floats.
pub(crate) trait Arithmetic:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// `value`, as one of these.
    fn constant(self, value: f64) -> Self;
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// These two keep a NaN.
    fn at_least(self, low: Self) -> Self;
    fn at_most(self, high: Self) -> Self;
    fn abs(self) -> Self;
    /// The exponential of a number that is not above 0.
    fn exp_nonpositive(self) -> Self;

    /// By Horner's rule. The coefficients start with the constant term.
    #[inline(always)]
    fn polynomial(self, coefficients: &[f64]) -> Self {
        let mut sum = self.constant(coefficients[coefficients.len() - 1]);
        for &coefficient in coefficients[..coefficients.len() - 1].iter().rev() {
            sum = sum.mul_add(self, self.constant(coefficient));
        }
        sum
    }
}

impl Arithmetic for Node {
    fn constant(self, value: f64) -> Self {
        Self::number(self.ty(), value)
    }

    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self::mul_add(self, factor, addend)
    }

    fn at_least(self, low: Self) -> Self {
        self.unless(self.lt(low), low)
    }

    fn at_most(self, high: Self) -> Self {
        self.unless(self.gt(high), high)
    }

    fn abs(self) -> Self {
        Self::abs(self)
    }

    fn exp_nonpositive(self) -> Self {
        math::exp(self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Activation {
    Relu,
    /// Its polynomial serves `f32` alone.
    Gelu,
    GeluTanh,
}

impl Activation {
    /// A GELU is `x Φ(x)` for a symmetric distribution `Φ`, and so a ReLU less `|x| Φ(-|x|)`.
    #[inline(always)]
    pub fn apply<A: Arithmetic>(self, x: A) -> A {
        // From there on, what is taken from the ReLU is 0.
        let far = if self == Self::Gelu { 16.0 } else { 32.0 };
        // This ReLU is NaN for -∞, as the product in a GELU's formula is.
        let (relu, size) = (x - x.at_most(x.constant(0.0)), x.abs().at_most(x.constant(far)));
        match self {
            Self::Relu => x.at_least(x.constant(0.0)),
            Self::Gelu => relu - size * size.polynomial(NORMAL_TAIL).exp_nonpositive(),
            Self::GeluTanh => {
                let slope = -2.0 * FRAC_2_PI.sqrt();
                let odds = ((size * size).polynomial(&[slope, slope * 0.044715]) * size).exp_nonpositive();
                relu - size * odds / (odds + x.constant(1.0))
            }
        }
    }
}
