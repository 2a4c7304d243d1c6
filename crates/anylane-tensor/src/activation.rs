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
    /// Between two bounds.
    Clamp([Parameter; 2]),
    /// With this slope below zero.
    Leaky(Parameter),
    /// `x * sigmoid(slope * x)`, for a slope above zero.
    Swish(Parameter),
    HardSwish,
}

/// An `f32`, by its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Parameter(u32);

impl Parameter {
    pub fn new(value: f64) -> Self {
        Self((value as f32).to_bits())
    }

    pub fn get(self) -> f64 {
        f32::from_bits(self.0).into()
    }
}

impl Activation {
    /// Its bounds, if it only holds a number between them.
    pub fn bounds(self) -> Option<[f32; 2]> {
        match self {
            Self::Relu => Some([0.0, f32::INFINITY]),
            Self::Clamp(bounds) => Some(bounds.map(|bound| bound.get() as f32)),
            _ => None,
        }
    }

    /// A GELU or a swish is `x Φ(x)` for a symmetric distribution `Φ`, and so a ReLU less `|x| Φ(-|x|)`.
    #[inline(always)]
    pub fn apply<A: Arithmetic>(self, x: A) -> A {
        // From there on, what is taken from the ReLU is 0.
        let far = match self {
            Self::Gelu => 16.0,
            Self::GeluTanh => 32.0,
            _ => f32::MAX.into(),
        };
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
            Self::Clamp([low, high]) => x.at_least(x.constant(low.get())).at_most(x.constant(high.get())),
            Self::Leaky(slope) => x.at_least(x.constant(0.0)) + x.at_most(x.constant(0.0)) * x.constant(slope.get()),
            Self::Swish(slope) => {
                let odds = (size * x.constant(-slope.get())).exp_nonpositive();
                relu - size * odds / (odds + x.constant(1.0))
            }
            Self::HardSwish => {
                x * x.mul_add(x.constant(1.0 / 6.0), x.constant(0.5)).at_least(x.constant(0.0)).at_most(x.constant(1.0))
            }
        }
    }
}
