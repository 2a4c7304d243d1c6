//! The exponential, as `2^k exp(r)` with a whole `k` and `|r| ≤ ln(2) / 2`.

use std::f64::consts::{LN_2, LOG2_E};

use super::{bits_of, constants, exceeds, function, is_nan, low_bits, polynomial};
use crate::trace::Node;

pub fn exp(x: Node) -> Node {
    function("exp", [x], |[x]| {
        let constants = constants(x.ty());
        let (power, reduced) = reduce(x.max(constants.exp_underflow));
        scale(near_zero(reduced), power).unless(x.gt(constants.exp_overflow), f64::INFINITY).unless(is_nan(x), x)
    })
}

pub fn exp2(x: Node) -> Node {
    function("exp2", [x], |[x]| {
        let constants = constants(x.ty());
        let bounded = x.max(constants.exp_underflow * LOG2_E);
        let (power, overflows) = (bounded.round_even(), x.ge((constants.exp_overflow * LOG2_E).round()));
        scale(near_zero((bounded - power) * LN_2), power).unless(overflows, f64::INFINITY).unless(is_nan(x), x)
    })
}

/// `2^k (exp(r) - 1 + (1 - 2^-k))`, whose sum is exact where it cancels.
pub fn exp_m1(x: Node) -> Node {
    /// Beyond this, and beyond so many bits, one of the two terms is lost in the other.
    const NEGLIGIBLE: f64 = 60.0;
    function("exp_m1", [x], |[x]| {
        let constants = constants(x.ty());
        let (power, reduced) = reduce(x.max(-NEGLIGIBLE * LN_2));
        let excess = (reduced * reduced).mul_add(polynomial(reduced, constants.exp), reduced);
        let one = Node::number(x.ty(), 1);
        let sum = excess + (one - add_to_exponent(one, low_bits(-power.min(NEGLIGIBLE))));
        let finite = scale(sum, power).unless(x.gt(constants.exp_overflow), f64::INFINITY);
        finite.unless(is_nan(x) | !exceeds(x, 2f64.powi(-60)), x)
    })
}

/// `k` and `r`.
fn reduce(x: Node) -> (Node, Node) {
    let ([high, low], power) = (constants(x.ty()).ln_2, nearest_power(x));
    (power, power.mul_add(-low, power.mul_add(-high, x)))
}

/// `exp(x)` where that is a normal number, with an error that grows to about `|x|` ULP. It serves where the result's
/// share of a sum shrinks faster than that.
pub fn rough_exp(x: Node) -> Node {
    let power = nearest_power(x);
    add_to_exponent(near_zero(power.mul_add(-LN_2, x)), low_bits(power))
}

/// The `k` for `exp(x)`, as a float.
pub fn nearest_power(x: Node) -> Node {
    (x * LOG2_E).round_even()
}

fn near_zero(reduced: Node) -> Node {
    polynomial(reduced, constants(reduced.ty()).exp).mul_add(reduced, 1).mul_add(reduced, 1)
}

/// `x 2^power` for an `x` near 1 and a whole `power` of up to one and a half times the greatest exponent. Half of the
/// power is added to the exponent, and the product with the other half rounds a subnormal result.
pub fn scale(x: Node, power: Node) -> Node {
    let (ty, power) = (x.ty(), low_bits(power));
    let half = power >> 1;
    let rest = (power << ty.fraction_bits()) + bits_of(ty, 1.0).bits() - (half << ty.fraction_bits());
    add_to_exponent(x, half) * rest.bitcast(ty)
}

fn add_to_exponent(x: Node, power: Node) -> Node {
    (x.bits() + (power << x.ty().fraction_bits())).bitcast(x.ty())
}
