//! The exponential, as `2^k exp(r)` with a whole `k` and `|r| ≤ ln(2) / 2`.

use std::f64::consts::{LN_2, LOG2_E};

use super::{bits_of, constants, function, is_nan, low_bits, polynomial};
use crate::trace::Node;

pub fn exp(x: Node) -> Node {
    function("exp", [x], |[x]| {
        let constants = constants(x.ty());
        let [high, low] = constants.ln_2;
        let bounded = x.max(constants.exp_underflow);
        let power = nearest_power(bounded);
        let reduced = power.mul_add(-low, power.mul_add(-high, bounded));
        scale(near_zero(reduced), power).unless(x.gt(constants.exp_overflow), f64::INFINITY).unless(is_nan(x), x)
    })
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
