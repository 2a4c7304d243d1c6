//! `tanh` and `erf`: odd polynomials near zero, and 1 less an exponentially small term beyond.

use super::exponential::rough_exp;
use super::{constants, flip_sign, function, is_nan, magnitude, odd_polynomial, polynomial};
use crate::trace::Node;

pub fn tanh(x: Node) -> Node {
    function("tanh", [x], |[x]| {
        let constants = constants(x.ty());
        let size = magnitude(x).min(constants.tanh_saturation);
        let near = odd_polynomial(size, constants.tanh);
        let far = Node::number(x.ty(), 1) - Node::number(x.ty(), 2) / (rough_exp(size + size) + 1);
        flip_sign(size.lt(0.625).select(near, far), x.bits()).unless(is_nan(x), x)
    })
}

pub fn erf(x: Node) -> Node {
    function("erf", [x], |[x]| {
        let constants = constants(x.ty());
        let size = magnitude(x).min(constants.erf_saturation);
        let near = size.mul_add(polynomial(size * size, constants.erf), size);
        let far = Node::number(x.ty(), 1) - rough_exp(polynomial(size - 1, constants.ln_erfc));
        flip_sign(size.lt(1).select(near, far), x.bits()).unless(is_nan(x), x)
    })
}
