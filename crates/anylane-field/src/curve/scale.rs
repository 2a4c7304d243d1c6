//! Points of the group times a scalar of their own, one to a lane. The time follows the longest of the scalars' halves.

use super::decode::Coefficient;
use super::glv::Endomorphism;
use super::multiples::{doubled, sum};
use super::{Curve, Projective, RawPoint};
use crate::algebra::{Algebra, Field, select};
use crate::limbs::{self, Limbs};
use crate::packed::{Packed, gather, scatter};
use crate::{Fp, vectorize};

const WIDTH: usize = 4;

type Points<C, P> = Projective<C, <<C as Curve>::Base as Field>::Over<P>>;

/// Booth's digit for a window of an integer in two's complement, from `-2^(WIDTH - 1)` to `2^(WIDTH - 1)`.
fn digit(integer: &impl Limbs, window: usize) -> i32 {
    let bits = |start: usize, len: usize| limbs::bits(integer.as_ref(), start, len) as i32;
    let below = (window * WIDTH).checked_sub(1).map_or(0, |bit| bits(bit, 1));
    (bits(window * WIDTH, WIDTH) << (32 - WIDTH) >> (32 - WIDTH)) + below
}

/// The multiple that each lane's digit names, with `x` times `factor`.
#[inline(never)]
fn look_up<C: Curve, P: Packed<Scalar = Coefficient<C>>>(
    multiples: &[Points<C, P>],
    digit: &dyn Fn(usize) -> i32,
    factor: Option<&<C::Base as Field>::Over<P>>,
) -> Points<C, P> {
    let (mut by_size, mut negative) = ([0; (1 << (WIDTH - 1)) + 1], 0);
    for (lane, digit) in (0..P::LANES).map(digit).enumerate() {
        by_size[digit.unsigned_abs() as usize] |= 1 << lane;
        negative |= u32::from(digit < 0) << lane;
    }
    vectorize!(P, || {
        let mut point = Projective::identity();
        for (&lanes, multiple) in by_size[1..].iter().zip(multiples) {
            if lanes != 0 {
                point = select(P::from_bits(lanes), *multiple, point);
            }
        }
        point.y = select(P::from_bits(negative), -point.y, point.y);
        if let Some(factor) = factor {
            point.x = point.x.times(factor);
        }
        point
    })
}

/// Multiplies each of up to [`Packed::LANES`] points by its scalar. The halves of a split must leave a window to spare
/// in the scalar's limbs, as they do for any curve of cryptographic size.
pub fn scale<C: Curve, P: Packed<Scalar = Coefficient<C>>>(
    endomorphism: &Endomorphism<C>,
    points: &mut [Projective<C>],
    scalars: &[Fp<C::Order>],
) {
    let halves: Vec<_> = scalars.iter().map(|scalar| endomorphism.split(&scalar.to_limbs())).collect();
    let digit = |lane: usize, half: usize, window: usize| halves.get(lane).map_or(0, |pair| digit(&pair[half], window));
    let is_used = |window: &usize| (0..halves.len()).any(|lane| digit(lane, 0, *window) | digit(lane, 1, *window) != 0);
    let windows = (0..endomorphism.bits.div_ceil(WIDTH)).rfind(is_used).map_or(0, |top| top + 1);

    let point = Points::<C, P>::from_raw([0, 1, 2, 3].map(|axis| {
        vectorize!(P, || gather::<C::Base, P>(|lane| *points[lane.min(points.len() - 1)].raw_ref()[axis]))
    }));
    let mut multiples = vec![point];
    for size in 2..=1 << (WIDTH - 1) {
        multiples.push(if size % 2 == 0 {
            doubled(&multiples[size / 2 - 1], 1)
        } else {
            sum(&multiples[size - 2], &point)
        });
    }
    let (beta, mut product) = (Algebra::splat(endomorphism.beta), Points::<C, P>::identity());
    for window in (0..windows).rev() {
        if window + 1 < windows {
            product = doubled(&product, WIDTH);
        }
        for (half, factor) in [None, Some(&beta)].into_iter().enumerate() {
            product = sum(&product, &look_up::<C, P>(&multiples, &|lane| digit(lane, half, window), factor));
        }
    }
    let coordinates = product.raw().map(|coordinate| vectorize!(P, || scatter::<C::Base, P>(coordinate)));
    for (lane, point) in points.iter_mut().enumerate() {
        *point = Projective::from_raw(coordinates.each_ref().map(|lanes| lanes[lane]));
    }
}
