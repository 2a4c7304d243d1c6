//! `x` to the power `y`, as `exp(y ln(x))`; and the other functions whose exact results need extra bits.
//!
//! The exponential multiplies the relative error of its argument by up to 104, or 745 for `f64`, so that argument is
//! carried as a head and a tail (double-length arithmetic). A head has half the bits of a float, which makes the
//! product of two of them exact. A compiler that reorders the sums of the tails loses those extra bits, and no more.

use super::exponential::{nearest_power, rough_exp, scale};
use super::logarithm::{at_the_ends, decompose, ln};
use super::{
    bits_of, constants, flip_sign, function, is_nan, magnitude, magnitude_bits, polynomial, signed_bits, unless_rarely,
};
use crate::trace::Node;

/// From here on every float is even, and takes the power of any base but 1 and -1 out of range.
const HUGE_EXPONENT: f64 = (1u128 << 64) as f64;

pub fn powf(x: Node, y: Node) -> Node {
    function("powf", [x, y], |[x, y]| {
        let bounded = y.max(-HUGE_EXPONENT).min(HUGE_EXPONENT);
        let power = positive_power(magnitude(x), bounded);
        let infinity = bits_of(x.ty(), f64::INFINITY);
        let special = signed_bits(x).lt(1) | signed_bits(x).ge(infinity) | is_nan(y);
        unless_rarely(power, special, || {
            let (zero, infinite) = (magnitude_bits(x).eq(0), magnitude_bits(x).eq(infinity));
            let limit = (infinite ^ signed_bits(y).lt(0)).select(infinity, 0).bitcast(x.ty());
            let is_whole = |y: Node| y.trunc().eq(y);
            let odd = is_whole(bounded) & !is_whole(bounded * 0.5);
            let complex = signed_bits(x).lt(0) & !(zero | infinite | is_whole(bounded));
            flip_sign(power.unless(zero | infinite, limit), odd.select(x.bits(), 0))
                .unless(complex | is_nan(x) | is_nan(y), f64::NAN)
                .unless(magnitude_bits(y).eq(0) | signed_bits(x).eq(bits_of(x.ty(), 1.0)), 1)
        })
    })
}

/// It is exact for the powers of ten.
pub fn log10(x: Node) -> Node {
    function("log10", [x], |[x]| {
        // 2 / (3 ln(10)), as a head and a tail.
        let [high, low] = if x.ty().is_wide() {
            [0.2895296514034271, 3.198740761077315e-09]
        } else {
            [0.2894287109375, 0.0001009436646678851]
        };
        let (head, tail) = three_halves_ln(x);
        at_the_ends(x, head.mul_add(high, head.mul_add(low, tail * (high + low))))
    })
}

/// One step of Halley's method from a head, whose square is exact. It is exact for cubes.
pub fn cbrt(x: Node) -> Node {
    function("cbrt", [x], |[x]| {
        let root = head(rough_exp(ln(magnitude(x)) * (1.0 / 3.0)));
        let quotient = magnitude(x) / (root * root);
        let better = root.mul_add((quotient - root) / (root + root + quotient), root);
        let is_own_root = magnitude_bits(x).eq(0) | magnitude_bits(x).ge(bits_of(x.ty(), f64::INFINITY));
        flip_sign(better, x.bits()).unless(is_own_root, x)
    })
}

/// The first 12 bits of the significand, or 26 for `f64`.
fn head(x: Node) -> Node {
    (x.bits() & u64::MAX << (x.ty().fraction_bits() / 2 + 1)).bitcast(x.ty())
}

/// A head and a tail for the sum of three terms, each well below the one before it unless that is zero.
fn sum(first: Node, second: Node, third: Node) -> (Node, Node) {
    let head = head(first + (second + third));
    (head, first - head + second + third)
}

/// The power of a positive finite `x`.
fn positive_power(x: Node, y: Node) -> Node {
    let constants = constants(x.ty());
    let (logarithm_head, logarithm_tail) = three_halves_ln(x);
    let factor = y * (2.0 / 3.0);
    let factor_head = head(factor);
    let factor_tail = factor_head.mul_add(-1.5, y) * (2.0 / 3.0);
    let product_head = factor_head * logarithm_head;
    let product_tail = factor_tail.mul_add(logarithm_head, factor * logarithm_tail);
    let product = product_head + product_tail;

    let [high, low] = constants.ln_2;
    let power = nearest_power(product);
    let (reduced_head, reduced_tail) = (power.mul_add(-high, product_head), power.mul_add(-low, product_tail));
    let reduced = reduced_head + reduced_tail;
    // Adding the small terms first keeps the error before the last rounding so low that 3² is exactly 9.
    let excess = reduced_head + (reduced * reduced).mul_add(polynomial(reduced, constants.exp), reduced_tail);
    // `product` is too coarse to decide at the very edge, and leaves that to the scaling.
    let overflows = product.gt(constants.exp_overflow * 1.000_001);
    scale(excess + 1, power).unless(overflows, f64::INFINITY).unless(product.lt(constants.exp_underflow), 0)
}

/// `1.5 ln(x)` as a head and a tail. With `s = (m - 1) / (m + 1)`, `1.5 ln(m)` is `s (3 + s² + 0.6 s⁴ + ...)`: the
/// factor makes both terms that need extra bits exact.
fn three_halves_ln(x: Node) -> (Node, Node) {
    let (ty, constants) = (x.ty(), constants(x.ty()));
    let (significand, exponent) = decompose(x);
    let (excess, reciprocal) = (significand - 1, Node::number(ty, 1) / (significand + 1));
    let ratio_head = head(excess * reciprocal);
    // Each step of this remainder is exact, so the tail makes up for any error of the division.
    let remainder = (-ratio_head).mul_add(head(significand), excess - ratio_head);
    let ratio_tail = (-ratio_head).mul_add(significand - head(significand), remainder) * reciprocal;
    let ratio = ratio_head + ratio_tail;

    let square = ratio * ratio;
    let rest = (square * square).mul_add(polynomial(square, constants.atanh), ratio_tail * (ratio + ratio_head));
    let (series_head, series_tail) = sum(Node::number(ty, 3), ratio_head * ratio_head, rest);

    let [high, low] = constants.three_halves_ln_2;
    let tails = ratio.mul_add(series_tail, ratio_tail.mul_add(series_head, exponent * low));
    sum(exponent * high, ratio_head * series_head, tails)
}
