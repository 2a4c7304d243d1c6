//! The inverse trigonometric functions, as odd polynomials and their reflections about a right angle.

use super::{
    bits_of, constants, exceeds, flip_sign, function, is_nan, magnitude, magnitude_bits, odd_polynomial, polynomial,
    signed_bits,
};
use crate::trace::Node;

/// `count` right angles less `angle`, for a `count` that is a power of two. A fused product brings extra bits of π,
/// and a rounded one is the nearest float.
fn right_angles_less(count: f64, angle: Node) -> Node {
    let [first, second] = constants(angle.ty()).right_angle_factors;
    Node::number(angle.ty(), first * count).mul_add(second, -angle)
}

/// The arcsine of a number up to 1/2, as `sine + cube * series`. That is `asin(|x|)` itself, or where `|x|` is
/// above 1/2 and the arcsine grows steep, half of `acos(|x|)`.
struct Arcsine {
    steep: Node,
    sine: Node,
    cube: Node,
    series: Node,
}

impl Arcsine {
    fn new(x: Node) -> Self {
        let (size, steep) = (magnitude(x), exceeds(x, 0.5));
        let square = steep.select(size.mul_add(-0.5, 0.5), size * size);
        let sine = steep.select(square.sqrt(), size);
        Self { steep, sine, cube: sine * square, series: polynomial(square, constants(x.ty()).asin) }
    }

    fn angle(&self) -> Node {
        self.cube.mul_add(self.series, self.sine)
    }
}

pub fn asin(x: Node) -> Node {
    function("asin", [x], |[x]| {
        let arcsine = Arcsine::new(x);
        // Doubling a rounded angle would double its error, so the large terms cancel first: exactly, where the
        // result is below 1.
        let small_terms = arcsine.cube.mul_add(arcsine.series, -constants(x.ty()).right_angle_excess / 2.0);
        let reflected = small_terms.mul_add(-2, arcsine.sine.mul_add(-2, 1.5));
        flip_sign(arcsine.steep.select(reflected, arcsine.angle()), x.bits()).unless(exceeds(x, 1.0), f64::NAN)
    })
}

pub fn acos(x: Node) -> Node {
    function("acos", [x], |[x]| {
        let arcsine = Arcsine::new(x);
        let angle = arcsine.angle();
        let half = angle.unless(signed_bits(x).lt(0), right_angles_less(1.0, angle));
        let central = right_angles_less(1.0, flip_sign(angle, x.bits()));
        arcsine.steep.select(half + half, central).unless(exceeds(x, 1.0), f64::NAN)
    })
}

pub fn atan(x: Node) -> Node {
    function("atan", [x], |[x]| {
        let (ty, size, steep) = (x.ty(), magnitude(x), exceeds(x, 1.0));
        // A smaller reciprocal would be lost against the right angle.
        let reciprocal = Node::number(ty, 1) / size.min(16u64 << ty.fraction_bits());
        let angle = odd_polynomial(steep.select(reciprocal, size), constants(ty).atan);
        flip_sign(angle.unless(steep, right_angles_less(1.0, angle)), x.bits()).unless(is_nan(x), x)
    })
}

pub fn atan2(y: Node, x: Node) -> Node {
    function("atan2", [y, x], |[y, x]| {
        let (ty, steep) = (x.ty(), magnitude_bits(y).gt(magnitude_bits(x)));
        let (short, long) = (steep.select(magnitude(x), magnitude(y)), steep.select(magnitude(y), magnitude(x)));
        let infinite = |side: Node| signed_bits(side).eq(bits_of(ty, f64::INFINITY));
        // A GPU divides through the reciprocal, which it flushes for the greatest divisors. A short side that this
        // scaling rounds has a ratio of zero anyway.
        let scaling = long.gt(1u64 << 60).select(Node::number(ty, 0.25), 1);
        let ratio = (short * scaling / (long * scaling)).unless(long.eq(0) | infinite(long), 0);
        let angle = odd_polynomial(ratio.unless(infinite(short), 1), constants(ty).atan);
        let from_x_axis = angle.unless(signed_bits(x).lt(0), right_angles_less(2.0, angle));
        let from_y_axis = right_angles_less(1.0, flip_sign(angle, x.bits()));
        let undefined = signed_bits(long).gt(bits_of(ty, f64::INFINITY));
        flip_sign(steep.select(from_y_axis, from_x_axis), y.bits()).unless(undefined, f64::NAN)
    })
}
