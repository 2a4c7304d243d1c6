//! RFC 9380's map from field elements to the groups of BLS12-381, one point to a lane.

use super::bls12_381::{Fq, Fq2, FqModulus, G1, G2};
use super::isogenies::{self, Isogenous};
use super::multiples::{Lanes, doubled, sum};
use super::square_root::{extension_root, inverse_square_root};
use super::subgroup::{psi, times_parameter};
use super::{Affine, Curve, Encoding, Projective, RawPoint};
use crate::algebra::{Algebra, Field, select};
use crate::packed::{self, MOST_LANES, Packed, gather, scatter};
use crate::vectorize;

/// G1 or G2 of BLS12-381.
pub trait Mapped: Curve<Base: Field<Modulus = FqModulus>> {
    /// The curve of the simplified SWU map, and the isogeny from it.
    const ISOGENOUS: Isogenous<Self>;

    /// The multiple of a point of the curve that RFC 9380 takes, which lies in the group.
    fn clear_cofactor<A: Lanes<Scalar = Self::Base>>(point: Projective<Self, A>) -> Projective<Self, A>;
}

impl Mapped for G1 {
    const ISOGENOUS: Isogenous<Self> = isogenies::OF_G1;

    /// `(1 - z) * P`, for the parameter `z`.
    #[inline(always)]
    fn clear_cofactor<A: Lanes<Scalar = Fq>>(point: Projective<Self, A>) -> Projective<Self, A> {
        sum(&point, &-times_parameter::<G2, _, _>(point))
    }
}

impl Mapped for G2 {
    const ISOGENOUS: Isogenous<Self> = isogenies::OF_G2;

    /// Budroni and Pintore's `(z - 1) * (z * P + psi(P)) - P + psi^2(2 * P)`.
    #[inline(always)]
    fn clear_cofactor<A: Lanes<Scalar = Fq2>>(point: Projective<Self, A>) -> Projective<Self, A> {
        let inner = sum(&times_parameter::<G2, _, _>(point), &psi(point));
        let outer = sum(&times_parameter::<G2, _, _>(inner), &-sum(&inner, &point));
        sum(&outer, &psi(psi(doubled(&point, 1))))
    }
}

/// The constants that the map derives, for a square root and two inversions.
pub struct Map<C: Mapped> {
    /// `-b / a`.
    factor: C::Base,
    /// `b / (z * a)`, the `x` where the general formula would divide by zero.
    exception: C::Base,
    /// A root of `-norm(z)^3`.
    twist: Fq,
}

impl<C: Mapped> Default for Map<C> {
    fn default() -> Self {
        let Isogenous { a, b, z, .. } = C::ISOGENOUS;
        let exception = b * (z * a).inverse().unwrap_or_default();
        Self { factor: -exception * z, exception, twist: (-cube(norm(z))).sqrt().unwrap_or_default() }
    }
}

#[inline(always)]
fn cube<A: Algebra>(value: A) -> A {
    value.square() * value
}

/// The norm, which is a square in the prime field exactly if `value` is one in its own.
#[inline(always)]
fn norm<A: Algebra>(value: A) -> A::Prime {
    match A::Scalar::DEGREE {
        1 => value.coefficient(0),
        _ => value.coefficient(0).square() + value.coefficient(1).square(),
    }
}

/// A polynomial and its derivative at `x`.
#[inline(always)]
fn with_derivative<A: Algebra>(coefficients: &[A::Scalar], x: A) -> [A; 2] {
    let [mut value, mut derivative] = [A::splat(A::Scalar::ZERO); 2];
    for &coefficient in coefficients.iter().rev() {
        [value, derivative] = [value * x + A::splat(coefficient), derivative * x + value];
    }
    [value, derivative]
}

impl<C: Mapped> Map<C> {
    /// For each of up to [`Packed::LANES`] points, maps its equal share of `elements` to the curve, adds the images
    /// up, and clears the cofactor.
    pub fn to_group<P: Packed<Scalar = Fq>>(&self, elements: &[C::Base], points: &mut [Affine<C>]) {
        let (per_point, last) = (elements.len() / points.len(), points.len() - 1);
        let image =
            |index: usize| self.to_curve::<P>(std::array::from_fn(|lane| elements[lane.min(last) * per_point + index]));
        let total = (1..per_point).fold(image(0), |total, index| sum(&total, &image(index)));
        let [x, y] = vectorize!(P, || {
            let point = C::clear_cofactor(total);
            let [x, y] = super::normalize(point, packed::invert::<C::Base, P>(point.zzz)).raw();
            [scatter::<C::Base, P>(x), scatter::<C::Base, P>(y)]
        });
        points.iter_mut().enumerate().for_each(|(lane, point)| *point = Affine::from_raw([x[lane], y[lane]]));
    }

    #[inline(never)]
    fn to_curve<P: Packed<Scalar = Fq>>(
        &self,
        elements: [C::Base; MOST_LANES],
    ) -> Projective<C, <C::Base as Field>::Over<P>> {
        let Isogenous { a, b, z, numerator, kernel, scale } = C::ISOGENOUS;
        vectorize!(P, || {
            let u = gather::<C::Base, P>(|lane| elements[lane]);
            let ratio = u.square() * Algebra::splat(z);
            let inverse = packed::invert::<C::Base, P>(ratio.square() + ratio);
            let general = (inverse + Algebra::splat(C::Base::ONE)) * Algebra::splat(self.factor);
            let x = select(inverse.zeros(), Algebra::splat(self.exception), general);
            let square = (x.square() + Algebra::splat(a)) * x + Algebra::splat(b);

            // Where that is no square, `ratio * x` has the square `ratio^3` times it, and `root^2` is minus the norm.
            let square_norm = norm(square);
            let root = square_norm * inverse_square_root(&square_norm);
            let is_square = (root.square() - square_norm).zeros();
            let [x, square] = select(is_square, [x, square], [ratio * x, cube(ratio) * square]);
            let root = select(is_square, root, root * cube(norm(u)) * P::splat(self.twist));
            let y = match C::Base::DEGREE {
                1 => [root; 2],
                _ => extension_root([square.coefficient(0), square.coefficient(1)], root, -Fq::ONE),
            };
            let y = <C::Base as Field>::Over::<P>::from_coefficients(|index| y[index]);

            // SEC 1's sign is RFC 9380's.
            let (ys, sign) = (scatter::<C::Base, P>(y), |value| Encoding::Sec1.sign(value));
            let differs = (0..P::LANES).map(|lane| u32::from(sign(ys[lane]) != sign(elements[lane])) << lane);
            let y = select(P::from_bits(differs.sum()), -y, y);

            let ([top, top_derivative], [bottom, bottom_derivative]) =
                (with_derivative(numerator, x), with_derivative(kernel, x));
            let slope = top_derivative * bottom - (top * bottom_derivative).double();
            Projective::from_raw([top, y * slope * Algebra::splat(scale), bottom.square(), cube(bottom)])
        })
    }
}
