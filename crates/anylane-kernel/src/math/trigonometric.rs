//! The sine, cosine and tangent of any finite angle, from its distance to the nearest multiple of π/2.

use std::f64::consts::FRAC_2_PI;
use std::panic::Location;

use super::{
    bits_of, constants, exceeds, flip_sign, function, low_bits, magnitude, magnitude_bits, polynomial, unless_rarely,
};
use crate::ir::{Array, Layout, Op, Overrun, Space, Type};
use crate::trace::{self, FunctionKey, Node, Nodes};

pub fn sin(x: Node) -> Node {
    periodic("sin", x, |x, angle| {
        let value = is_odd(angle.quadrant).select(angle.cos(), angle.sin());
        flip_sign(value, to_sign(angle.quadrant, 1) ^ x.bits())
    })
}

pub fn cos(x: Node) -> Node {
    periodic("cos", x, |_, angle| {
        let value = is_odd(angle.quadrant).select(angle.sin(), angle.cos());
        flip_sign(value, to_sign(angle.quadrant + 1, 1))
    })
}

pub fn tan(x: Node) -> Node {
    periodic("tan", x, |x, angle| {
        let (odd, sin, cos) = (is_odd(angle.quadrant), angle.sin(), angle.cos());
        flip_sign(odd.select(cos, sin) / odd.select(sin, cos), to_sign(angle.quadrant, 0) ^ x.bits())
    })
}

fn is_odd(quadrant: Node) -> Node {
    (quadrant & 1).eq(1)
}

/// Moves a bit to the top of its word.
fn to_sign(word: Node, bit: u32) -> Node {
    word << (word.ty().bits() - 1 - bit)
}

/// Calls the function `name`: what `finish` makes of `x` and the range reduction of `|x|`, or NaN if there is none.
fn periodic(name: &'static str, x: Node, finish: fn(Node, Reduced) -> Node) -> Node {
    function(name, [x], |[x]| {
        let ty = x.ty();
        unless_rarely(finish(x, Reduced::moderate(magnitude(x))), exceeds(x, constants(ty).moderate_angle), || {
            let results = trace::call(FunctionKey::Named("reduce_angle", ty), &[magnitude(x)], |x| reduce_large(x[0]));
            finish(x, Reduced { quadrant: results[0], head: results[1], tail: Node::zero(ty) })
                .unless(magnitude_bits(x).ge(bits_of(ty, f64::INFINITY)), f64::NAN)
        })
    })
}

/// An angle as `quadrant π/2 + head + tail`.
struct Reduced {
    /// An unsigned integer, of which only the last two bits count.
    quadrant: Node,
    /// At most π/4, give or take a rounding.
    head: Node,
    /// So far below an ULP of 1 that it counts only in the linear term of the sine.
    tail: Node,
}

impl Reduced {
    /// Cody and Waite's reduction. The first two differences are exact, and so is the third where it is small.
    fn moderate(x: Node) -> Self {
        let [parts @ .., last] = constants(x.ty()).right_angle_parts;
        let quadrant = (x * FRAC_2_PI).round_even();
        let head = parts.iter().fold(x, |rest, part| quadrant.mul_add(-part, rest));
        Self { quadrant: low_bits(quadrant), head, tail: quadrant * -last }
    }

    /// The sine of `head + tail`.
    fn sin(&self) -> Node {
        let square = self.head * self.head;
        self.head + (square * self.head).mul_add(polynomial(square, constants(square.ty()).sin), self.tail)
    }

    /// The cosine of `head + tail`.
    fn cos(&self) -> Node {
        let square = self.head * self.head;
        square.mul_add(polynomial(square, constants(square.ty()).cos), 1)
    }
}

/// Payne and Hanek's reduction of an angle that is more than moderate, in words as wide as the float. It gives the
/// quadrant and the head.
///
/// No `f32` is within 2^-30 of a whole number of quadrants, and no `f64` within 2^-62. So two words of fraction
/// leave more bits than a significand has, and the first of them is never zero.
fn reduce_large(x: Node) -> Nodes {
    let (ty, width, unit) = (x.ty(), x.ty().bits(), 1u64 << x.ty().fraction_bits());
    let significand = x.bits() & (unit - 1) | unit;
    let [first, second, third] = two_over_pi_window(x);
    let low = significand * second + significand.mul_high(third);
    let carry = low.lt(significand * second).cast(ty.unsigned());
    let high = significand * first + significand.mul_high(second) + carry;

    // The top two bits count quadrants, and the rest, read as signed, is the way from the nearest one.
    let past_half = high >> (width - 3) & 1;
    let quadrant = (high >> (width - 2)) + past_half;
    let (upper, lower) = ((high << 2 | low >> (width - 2)) ^ -past_half, low << 2 ^ -past_half);
    let zeros = upper.leading_zeros();
    let radians = shift_pair(upper, lower, zeros).mul_high(constants(ty).quarter_pi);
    let rounded = (radians >> 1).cast(ty.signed()).cast(ty);
    let head = (rounded.bits() - ((zeros + (width - 2)) << ty.fraction_bits())) | to_sign(past_half, 0);
    Nodes::from_slice(&[quadrant, head.bitcast(ty)])
}

/// Three words of 2/π, from the bit whose product with an ULP of `x` is 2. Earlier bits add only whole turns.
fn two_over_pi_window(x: Node) -> [Node; 3] {
    let (ty, word) = (x.ty(), x.ty().unsigned());
    let words = constants(ty).two_over_pi;
    let space = Space::Table(words.to_vec());
    let table = trace::declare_array(Array { layout: Layout::scalar(word), len: words.len() as u32, space });
    let exponent = |x: Node| x.bits() >> ty.fraction_bits();
    let start = exponent(x) - (exponent(Node::number(ty, 1)) - (ty.bits() - ty.fraction_bits() - 2));
    let index = (start >> ty.bits().ilog2()).cast(Type::U32);
    let load = Op::Load(table, Location::caller(), Overrun::Meant);
    let words = [0, 1, 2, 3].map(|offset| trace::emit(load.clone(), &[index + offset], &[word])[0]);
    [0, 1, 2].map(|offset| shift_pair(words[offset], words[offset + 1], start & (ty.bits() - 1)))
}

/// The upper of two words after both move left by `count`, which is less than their width.
fn shift_pair(upper: Node, lower: Node, count: Node) -> Node {
    upper << count | lower >> 1 >> (count ^ (count.ty().bits() - 1))
}
