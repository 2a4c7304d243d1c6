//! Elementary functions, written once in the kernel language for `f32` and `f64`.
//!
//! They ask little of a shader compiler. A product that must be exact has short factors, so `mul_add` need not be
//! fused; numbers are shortened by masks and rounded by `round_even`; and special values are selected, whatever the
//! arithmetic made of them. A compiler that merges the steps of a range reduction adds an error like that of rounding
//! the argument. Errors are in units in the last place, ULP: `tests/elementary.rs` asserts a bound for each function.
#![allow(missing_docs, reason = "each function is C's of that name")]

mod coefficients;
mod exponential;
mod hyperbolic;
mod inverse_trigonometric;
mod logarithm;
pub mod norm;
mod power;
mod sigmoid;
mod trigonometric;

use crate::ir::Type;
use crate::trace::{self, FunctionKey, Node, Nodes};
pub use exponential::{exp, exp_m1, exp2};
pub use hyperbolic::{acosh, asinh, atanh, cosh, sinh};
pub use inverse_trigonometric::{acos, asin, atan, atan2};
pub use logarithm::{ln, ln_1p, log2};
pub use power::{cbrt, log10, powf};
pub use sigmoid::{erf, tanh};
pub use trigonometric::{cos, sin, tan};

/// What depends on the precision. Each float is exact in that precision, and a polynomial `P` starts with its
/// constant term.
struct Constants {
    /// The greatest number whose exponential is finite.
    exp_overflow: f64,
    /// A number whose exponential rounds to zero, and is within the range of [`exponential::scale`].
    exp_underflow: f64,
    /// From here on, `tanh` rounds to 1.
    tanh_saturation: f64,
    /// From here on, `erf` rounds to 1.
    erf_saturation: f64,
    /// The greatest angle for which `right_angle_parts` serves.
    moderate_angle: f64,
    /// As a sum, whose first term has an exact product with any exponent.
    ln_2: [f64; 2],
    /// Likewise.
    three_halves_ln_2: [f64; 2],
    /// `π/2 - 3/2`.
    right_angle_excess: f64,
    /// π/2 as a product, which is good to about ten more bits if it is not rounded.
    right_angle_factors: [f64; 2],
    /// π/2 as a sum, whose first three terms have exact products with the quadrant of a moderate angle.
    right_angle_parts: [f64; 4],
    /// The first word of π/4 after the point. Words are as wide as the float.
    quarter_pi: u64,
    /// The words of 2/π, from the one before the point.
    two_over_pi: &'static [u64],
    /// `exp(r) = 1 + r + r² P(r)` for `|r| ≤ ln(2) / 2`.
    exp: &'static [f64],
    /// `ln(1 + f) = f + f² P(f)` for `√½ ≤ 1 + f ≤ √2`.
    ln: &'static [f64],
    /// `3 atanh(s) = 3s + s³ + s⁵ P(s²)` for `|s| ≤ 3 - 2√2`, to twelve more bits than a float has.
    atanh: &'static [f64],
    /// `sin(r) = r + r³ P(r²)` for `|r| ≤ π/4`.
    sin: &'static [f64],
    /// `cos(r) = 1 + r² P(r²)` for `|r| ≤ π/4`.
    cos: &'static [f64],
    /// `asin(x) = x + x³ P(x²)` for `|x| ≤ 1/2`.
    asin: &'static [f64],
    /// `atan(x) = x + x³ P(x²)` for `|x| ≤ 1`.
    atan: &'static [f64],
    /// `tanh(x) = x + x³ P(x²)` for `|x| ≤ 5/8`.
    tanh: &'static [f64],
    /// `erf(x) = x + x P(x²)` for `|x| ≤ 1`.
    erf: &'static [f64],
    /// `erf(1 + t) = 1 - exp(P(t))` from 1 to `erf_saturation`.
    ln_erfc: &'static [f64],
}

/// The `P` of `exp(r) = 1 + r + r² P(r)` for `|r| ≤ ln(2) / 2`.
pub const fn exp_polynomial(ty: Type) -> &'static [f64] {
    constants(ty).exp
}

/// The `P` of `Φ(-x) = exp(P(x))` from 0 to 16, where `Φ` is the normal distribution, to within `2^-21 / (1 + x)`.
/// Up to 6, that is also within 1e-4 of itself.
pub const NORMAL_TAIL: &[f64] = coefficients::NORMAL_TAIL;

const fn constants(ty: Type) -> &'static Constants {
    if ty.is_wide() { &coefficients::DOUBLE } else { &coefficients::SINGLE }
}

/// Calls `body` as the IR function `name`.
fn function<const N: usize>(name: &'static str, arguments: [Node; N], body: impl FnOnce([Node; N]) -> Node) -> Node {
    trace::call(FunctionKey::Named(name, arguments[0].ty()), &arguments, |parameters| {
        Nodes::from_slice(&[body(std::array::from_fn(|index| parameters[index]))])
    })[0]
}

/// `usual`, or `rare()` where `condition` holds. A vector or a warp with no such case skips it.
fn unless_rarely(usual: Node, condition: Node, rare: impl FnOnce() -> Node) -> Node {
    trace::branch(condition, || Nodes::from_slice(&[rare()]), || Nodes::from_slice(&[usual]))[0]
}

/// The most terms for which one chain of products is not worth a further operation to shorten.
const CHAINED_TERMS: usize = 6;

/// Horner's rule. The later terms of a long polynomial run as two chains in `x²`, for less latency. The chains of an
/// alternating series cancel, so the first quarter of the terms, whose roundings count most, stays in one.
fn polynomial(x: Node, coefficients: &[f64]) -> Node {
    let terms: Vec<Node> = coefficients.iter().map(|&term| Node::number(x.ty(), term)).collect();
    let chain = |x: Node, terms: &[Node], step: usize| {
        terms.iter().copied().step_by(step).rev().reduce(|sum, term| sum.mul_add(x, term)).unwrap_or(Node::zero(x.ty()))
    };
    if terms.len() <= CHAINED_TERMS {
        return chain(x, &terms, 1);
    }
    let (first, later) = terms.split_at(terms.len() / 4);
    let rest = chain(x * x, &later[1..], 2).mul_add(x, chain(x * x, later, 2));
    first.iter().rfold(rest, |sum, &term| sum.mul_add(x, term))
}

/// `x + x³ P(x²)`.
fn odd_polynomial(x: Node, coefficients: &[f64]) -> Node {
    (x * x * x).mul_add(polynomial(x * x, coefficients), x)
}

/// The bits of a float as a signed integer, which every target compares in one instruction. Positive floats keep
/// their order, with NaN above infinity, and all with the sign bit set are below zero.
fn signed_bits(x: Node) -> Node {
    x.bitcast(x.ty().signed())
}

/// [`signed_bits`] without the sign.
fn magnitude_bits(x: Node) -> Node {
    signed_bits(x) & !x.ty().sign_bit()
}

/// `|x|` through its bits, so that the tests for special values share the work.
fn magnitude(x: Node) -> Node {
    magnitude_bits(x).bitcast(x.ty())
}

/// [`signed_bits`] of a constant.
fn bits_of(ty: Type, number: f64) -> Node {
    signed_bits(Node::number(ty, number))
}

/// Whether `|x|` is above `limit`, or NaN.
fn exceeds(x: Node, limit: f64) -> Node {
    magnitude_bits(x).gt(bits_of(x.ty(), limit))
}

fn is_nan(x: Node) -> Node {
    exceeds(x, f64::INFINITY)
}

/// `x`, negated where the top bit of the integer `sign` is set.
fn flip_sign(x: Node, sign: Node) -> Node {
    (x.bits() ^ sign.bits() & x.ty().sign_bit()).bitcast(x.ty())
}

/// An unsigned integer that ends in the two's complement of `whole`, a whole float that is below a quarter of the
/// significand's range. The sum is exact, and needs none of the guards of a cast.
fn low_bits(whole: Node) -> Node {
    (whole + (3u64 << (whole.ty().fraction_bits() - 1))).bits()
}
