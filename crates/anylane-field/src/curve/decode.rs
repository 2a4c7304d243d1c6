//! From bytes or coordinates to checked points, one to a lane.

use anylane_core::{Error, ErrorExt, Result, stack};

use super::encoding::{Parsed, parse};
use super::square_root::square_root;
use super::subgroup::check_generator;
use super::{Affine, Curve, RawPoint};
use crate::algebra::{Algebra, Field, select};
use crate::packed::{MOST_LANES, Packed, gather, scatter};
use crate::{Fp, vectorize};

/// The prime field under the coordinates of `C`.
pub type Coefficient<C> = Fp<<<C as Curve>::Base as Field>::Modulus>;

/// What a point is checked to lie in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Check {
    Curve,
    Group,
}

/// A parsed point in each lane, with its `y` and a mask of the lanes that pass each check.
struct Validated<C: Curve> {
    inputs: [Parsed<C::Base>; MOST_LANES],
    ys: [C::Base; MOST_LANES],
    on_curve: u32,
    in_group: u32,
}

impl<C: Curve> Validated<C> {
    #[inline(never)]
    fn new<P: Packed<Scalar = Coefficient<C>>>(inputs: [Parsed<C::Base>; MOST_LANES], check: Check) -> Self {
        let (mut compressed, mut points) = (0, [C::GENERATOR; MOST_LANES]);
        for (lane, (parsed, point)) in inputs.iter().zip(&mut points).enumerate() {
            match *parsed {
                Parsed::Identity => {}
                Parsed::Compressed(x, _) => (point[0], compressed) = (x, compressed | 1 << lane),
                Parsed::Uncompressed(x, y) => *point = [x, y],
            }
        }
        vectorize!(P, || {
            let x = gather::<C::Base, P>(|lane| points[lane][0]);
            let mut y = gather::<C::Base, P>(|lane| points[lane][1]);
            let square = (x.square() + Algebra::splat(C::A)) * x + Algebra::splat(C::B);
            if compressed != 0 {
                y = select(P::from_bits(compressed), square_root(square).0, y);
            }
            let on_curve = P::to_bits((y.square() - square).zeros());
            // A point is in the group if its opposite is, so the sign can wait.
            let in_group = match check {
                Check::Group if on_curve != 0 => P::to_bits(C::contains(Affine::from_raw([x, y]).into())),
                _ => u32::MAX,
            };
            Self { inputs, ys: scatter::<C::Base, P>(y), on_curve, in_group }
        })
    }

    fn point(&self, lane: usize) -> Result<Affine<C>> {
        let y = self.ys[lane];
        let (x, y) = match self.inputs[lane] {
            Parsed::Identity => return Ok(Affine::identity()),
            _ if self.on_curve >> lane & 1 == 0 => {
                return Err(Error::off_curve("decode", format_args!("the point is not on the curve of {}", C::NAME)));
            }
            Parsed::Compressed(_, true) if y.zeros() => {
                return Err(Error::encoding("decode", "the flags give a sign to a `y` of zero"));
            }
            Parsed::Compressed(x, sign) => (x, if C::ENCODING.sign(y) == sign { y } else { -y }),
            Parsed::Uncompressed(x, y) => (x, y),
        };
        let point = Affine::from_raw([x, y]);
        // Where `b` is zero, (0, 0) is a point of order 2, which would be taken for the identity.
        if self.in_group >> lane & 1 == 0 || point.is_identity() {
            let cause = format_args!("the point is on the curve, but outside the subgroup {}", C::NAME);
            return Err(Error::outside_group("decode", cause));
        }
        Ok(point)
    }
}

/// The point, or the error, of each of up to [`Packed::LANES`] encodings.
pub fn decode_lanes<C: Curve, P: Packed<Scalar = Coefficient<C>>>(
    encodings: &[&[u8]],
    check: Check,
) -> impl Iterator<Item = Result<Affine<C>>> + use<C, P> {
    let (mut inputs, mut errors, mut len) = ([Parsed::Identity; MOST_LANES], [const { None }; MOST_LANES], 0);
    for bytes in encodings.iter().take(P::LANES) {
        match parse::<C>(bytes) {
            Ok(parsed) => inputs[len] = parsed,
            Err(error) => errors[len] = Some(error),
        }
        len += 1;
    }
    let validated = Validated::new::<P>(inputs, check);
    errors.into_iter().take(len).enumerate().map(move |(lane, error)| error.map_or_else(|| validated.point(lane), Err))
}

/// Whether all of up to [`Packed::LANES`] points lie on the curve and in the group.
pub fn are_in_group<C: Curve, P: Packed<Scalar = Coefficient<C>>>(points: &[Affine<C>]) -> bool {
    let coordinates = |lane: usize| points.get(lane).and_then(|point| point.coordinates());
    let inputs =
        std::array::from_fn(|lane| coordinates(lane).map_or(Parsed::Identity, |(x, y)| Parsed::Uncompressed(x, y)));
    let validated = Validated::<C>::new::<P>(inputs, Check::Group);
    (0..points.len()).all(|lane| validated.point(lane).is_ok())
}

/// The coordinates that [`Affine::from_montgomery_bytes`] reads, which may be off the curve.
#[inline]
pub fn montgomery_coordinates<C: Curve>(bytes: &[u8]) -> Result<[C::Base; 2]> {
    if bytes.len() != size_of::<Affine<C>>() {
        let cause = format_args!("a point of {} has {} bytes, not {}", C::NAME, size_of::<Affine<C>>(), bytes.len());
        return Err(Error::encoding("decode", cause));
    }
    let mut values = [Fp::ZERO; 4];
    for (value, bytes) in values.iter_mut().zip(bytes.chunks_exact(size_of::<Coefficient<C>>())) {
        *value = Fp::from_montgomery_bytes(bytes)?;
    }
    Ok([0, C::Base::DEGREE].map(|first| C::Base::from_coefficients(|index| values[first + index])))
}

impl<C: Curve> Affine<C> {
    /// The point `(x, y)`, which must lie on the curve and in the group. The identity has no coordinates.
    pub fn new(x: C::Base, y: C::Base) -> Result<Self> {
        Self::checked("new", Ok(Parsed::Uncompressed(x, y)), Check::Group)
    }

    /// As [`new`](Self::new), for any point of the curve but `(0, 0)`. The operators are right for any, but an MSM
    /// takes your word that its points lie in the group.
    pub fn new_unchecked(x: C::Base, y: C::Base) -> Result<Self> {
        Self::checked("new_unchecked", Ok(Parsed::Uncompressed(x, y)), Check::Curve)
    }

    /// Reads a compressed or an uncompressed point, in the format that the curve's module or `weierstrass_curve!`
    /// describes. The error's code is -8 for a bad encoding, -9 off the curve, and -10 outside the group.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::checked("from_bytes", parse::<C>(bytes), Check::Group)
    }

    /// As [`from_bytes`](Self::from_bytes), for the points that [`new_unchecked`](Self::new_unchecked) takes.
    pub fn from_bytes_unchecked(bytes: &[u8]) -> Result<Self> {
        Self::checked("from_bytes_unchecked", parse::<C>(bytes), Check::Curve)
    }

    /// Reads `x` and then `y` by [`Fp::from_montgomery_bytes`], with `c0` before `c1` and all zeros for the identity. It
    /// checks the point as [`new`](Self::new) does.
    pub fn from_montgomery_bytes(bytes: &[u8]) -> Result<Self> {
        let parsed = montgomery_coordinates::<C>(bytes)
            .map(|[x, y]| if x.zeros() & y.zeros() { Parsed::Identity } else { Parsed::Uncompressed(x, y) });
        Self::checked("from_montgomery_bytes", parsed, Check::Group)
    }

    fn checked(operation: &'static str, parsed: Result<Parsed<C::Base>>, check: Check) -> Result<Self> {
        let point = stack::with_room(stack::FOR_A_POINT, || {
            check_generator::<C>().and(parsed).and_then(|parsed| match parsed {
                Parsed::Identity => Ok(Self::identity()),
                _ => Validated::new::<Coefficient<C>>([parsed; MOST_LANES], check).point(0),
            })
        });
        point.map_err(|error| error.during(operation))
    }
}
