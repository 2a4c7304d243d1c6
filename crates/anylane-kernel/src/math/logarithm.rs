//! The natural logarithm, as `k ln(2) + ln(m)` with a whole `k` and `√½ ≤ m < √2`.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, SQRT_2};

use super::{bits_of, constants, function, magnitude_bits, polynomial, signed_bits};
use crate::ir::Type;
use crate::trace::Node;

pub fn ln(x: Node) -> Node {
    function("ln", [x], |[x]| {
        let (significand, exponent) = decompose(x);
        at_the_ends(x, exponent.mul_add(LN_2, near_one(significand - 1)))
    })
}

pub fn log2(x: Node) -> Node {
    function("log2", [x], |[x]| {
        let (significand, exponent) = decompose(x);
        at_the_ends(x, near_one(significand - 1).mul_add(LOG2_E, exponent))
    })
}

/// Near zero `x` is itself the excess over 1. Elsewhere, what `1 + x` has rounded away is added by the slope.
pub fn ln_1p(x: Node) -> Node {
    function("ln_1p", [x], |[x]| {
        let (sum, is_small) = (x + 1, x.gt(FRAC_1_SQRT_2 - 1.0) & x.lt(SQRT_2 - 1.0));
        let (significand, exponent) = decompose(sum);
        let near = near_one(is_small.select(x, significand - 1));
        let far = exponent.mul_add(LN_2, near + (x - (sum - 1)) / sum);
        at_the_ends(sum, is_small.select(near, far)).unless(magnitude_bits(x).eq(0), x)
    })
}

/// `ln(1 + excess)`.
fn near_one(excess: Node) -> Node {
    (excess * excess).mul_add(polynomial(excess, constants(excess.ty()).ln), excess)
}

/// Any logarithm of `x`, given what it is for a positive finite one.
pub fn at_the_ends(x: Node, usual: Node) -> Node {
    usual
        .unless(signed_bits(x).ge(bits_of(x.ty(), f64::INFINITY)), x)
        .unless(signed_bits(x).lt(0), f64::NAN)
        .unless(magnitude_bits(x).eq(0), f64::NEG_INFINITY)
}

/// `m` and `k`, both as floats, for a positive finite `x`.
pub fn decompose(x: Node) -> (Node, Node) {
    let (ty, bits) = (x.ty(), signed_bits(x));
    let (unit, one, least) = (1u64 << ty.fraction_bits(), bits_of(ty, 1.0), bits_of(ty, FRAC_1_SQRT_2));
    // The fraction of a subnormal is normalized under the exponent of 1, where no device flushes it. Its true
    // exponent then lies below the field's range, and borrows from the sign.
    let normalized = signed_bits((bits | one).bitcast(ty) - 1);
    let offset = bits.lt(unit).select(normalized - (least + one - unit), bits - least);
    // The top word holds the exponent, and AVX2 can shift and convert no wider signed integer.
    let lower_bits = ty.bits() - 32;
    let exponent = (offset.bits() >> lower_bits).cast(Type::I32) >> (ty.fraction_bits() - lower_bits);
    (((offset & (unit - 1)) + least).bitcast(ty), exponent.cast(ty))
}
