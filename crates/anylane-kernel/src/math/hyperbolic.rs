//! The hyperbolic functions but `tanh`, and their inverses, through `exp_m1` and `ln_1p` so that nothing cancels.

use std::f64::consts::LN_2;

use super::{exceeds, exp, exp_m1, flip_sign, function, ln_1p, magnitude, unless_rarely};
use crate::trace::Node;

/// From here on 1 is lost beside a square.
const HUGE: f64 = (1 << 28) as f64;

/// `usual`, or half of `exp(size)` where that whole might overflow.
fn unless_large(usual: Node, size: Node) -> Node {
    unless_rarely(usual, size.gt(80), || {
        let root = exp(size * 0.5);
        root * 0.5 * root
    })
}

pub fn sinh(x: Node) -> Node {
    function("sinh", [x], |[x]| {
        let excess = exp_m1(magnitude(x));
        let usual = ((excess + excess / (excess + 1)) * 0.5).unless(!exceeds(x, HUGE.recip()), magnitude(x));
        flip_sign(unless_large(usual, magnitude(x)), x.bits())
    })
}

pub fn cosh(x: Node) -> Node {
    function("cosh", [x], |[x]| {
        let power = exp(magnitude(x));
        unless_large(power.mul_add(0.5, Node::number(x.ty(), 0.5) / power), magnitude(x))
    })
}

/// `ln(1 + excess)`, or `ln(2 size)` for a huge one.
fn area(size: Node, excess: Node) -> Node {
    let logarithm = ln_1p(size.gt(HUGE).select(size - 1, excess));
    logarithm.unless(size.gt(HUGE), logarithm + LN_2)
}

pub fn asinh(x: Node) -> Node {
    function("asinh", [x], |[x]| {
        let size = magnitude(x);
        flip_sign(area(size, size + x * x / (x.mul_add(x, 1).sqrt() + 1)), x.bits())
    })
}

pub fn acosh(x: Node) -> Node {
    function("acosh", [x], |[x]| {
        let excess = x - 1;
        area(x, excess + excess.mul_add(excess, excess + excess).sqrt()).unless(x.lt(1), f64::NAN)
    })
}

pub fn atanh(x: Node) -> Node {
    function("atanh", [x], |[x]| {
        let size = magnitude(x);
        let area = ln_1p((size + size) / (Node::number(x.ty(), 1) - size)) * 0.5;
        flip_sign(area.unless(size.gt(1), f64::NAN), x.bits())
    })
}
