//! The code for the built-in curves is compiled here, once, and not in each user's crate. It also serves any other type
//! for one of them, such as that of arkworks.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::transmute_copy;
use std::ops::Range;

use anylane_core::Result;
use anylane_field::Fp;
use anylane_field::curve::decode::Check;
use anylane_field::curve::{Affine, Curve, Projective, bls12_381, bn254, pallas, vesta};
use anylane_field::foreign::twin::same_curve;
use anylane_runtime::Session;
use anylane_runtime::values::Data;
use anylane_runtime::watch::Meter;

use super::Membership;
use super::bodies::{Bodies, Instantiated, Points, Preparation, Prepared, Scalars};
use super::decode::{Decoder, Encodings, decode};

trait BuiltIn: Curve {
    fn bodies() -> &'static dyn Bodies<Self>;
    fn decoder() -> Decoder<Self>;
}

/// What serves the built-in curve `B`, for another type of the same curve.
///
/// Each `unsafe` here rests on one fact: `bodies` and `decoder` name a twin only where `same_curve` holds, and then the
/// scalars and the points of both types have the same bytes.
struct Twin<B, T = ()>(T, PhantomData<B>);

/// # Safety
/// The types are those of twins.
unsafe fn cast_all<A, B>(values: Vec<A>) -> Vec<B> {
    // SAFETY: the caller vouches for the types.
    values.iter().map(|value| unsafe { transmute_copy(value) }).collect()
}

impl<C: Curve, B: BuiltIn> Bodies<C> for Twin<B> {
    fn sum(
        &self,
        session: &Session,
        points: Points<'_, C>,
        membership: Membership,
        scalars: Scalars<'_, C>,
        meter: Meter<'_>,
    ) -> Result<Affine<C>> {
        // SAFETY: see `Twin`.
        unsafe {
            B::bodies().sum(session, points.cast(), membership, scalars.cast(), meter).map(|sum| transmute_copy(&sum))
        }
    }

    fn prepare(
        &self,
        session: &Session,
        points: Points<'_, C>,
        preparation: Preparation,
        meter: Meter<'_>,
    ) -> Result<Box<dyn Prepared<C>>> {
        // SAFETY: see `Twin`.
        Ok(Box::new(Twin::<B, _>(
            B::bodies().prepare(session, unsafe { points.cast() }, preparation, meter)?,
            PhantomData,
        )))
    }
}

impl<C: Curve, B: Curve> Prepared<C> for Twin<B, Box<dyn Prepared<B>>> {
    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn sums(
        &self,
        session: &Session,
        range: Range<usize>,
        vectors: &[Scalars<'_, C>],
        meter: Meter<'_>,
    ) -> Result<Vec<Affine<C>>> {
        // SAFETY: see `Twin`.
        unsafe {
            Ok(cast_all(self.0.sums(
                session,
                range,
                &Vec::from_iter(vectors.iter().map(|scalars| scalars.cast())),
                meter,
            )?))
        }
    }

    fn block_sums(&self, session: &Session, sizes: [usize; 2], scalars: &[Fp<C::Order>]) -> Result<Vec<Projective<C>>> {
        // SAFETY: see `Twin`.
        unsafe { Ok(cast_all(self.0.block_sums(session, sizes, &Data::Host(scalars).cast().on_host()?)?)) }
    }
}

/// Errors name a curve and encodings differ, so only the built-in type itself has its decoder.
const fn is_same_type<C: Curve, B: Curve>() -> bool {
    same_curve::<C, B>()
        && C::ENCODING as u8 == B::ENCODING as u8
        && C::NAME.as_bytes().eq_ignore_ascii_case(B::NAME.as_bytes())
}

fn decode_as<C: Curve, B: BuiltIn>(
    session: &Session,
    len: usize,
    encoding: Encodings<'_>,
    check: Check,
) -> Result<Vec<Affine<C>>> {
    let mut points = std::mem::ManuallyDrop::new(B::decoder()(session, len, encoding, check)?);
    // SAFETY: see `Twin`.
    Ok(unsafe { Vec::from_raw_parts(points.as_mut_ptr().cast(), points.len(), points.capacity()) })
}

macro_rules! built_in {
    ($($curve:ty),*) => {
        $(impl BuiltIn for $curve {
            #[inline(never)]
            fn bodies() -> &'static dyn Bodies<Self> {
                &Instantiated
            }

            #[inline(never)]
            fn decoder() -> Decoder<Self> {
                decode
            }
        })*

        /// A constant makes the choice, so that only what it picks is compiled.
        pub(super) fn bodies<C: Curve>() -> &'static dyn Bodies<C> {
            const { $(if same_curve::<C, $curve>() { &Twin::<$curve>((), PhantomData) as &dyn Bodies<C> } else)* { &Instantiated } }
        }

        pub(super) fn decoder<C: Curve>() -> Decoder<C> {
            const { $(if is_same_type::<C, $curve>() { decode_as::<C, $curve> as Decoder<C> } else)* { decode } }
        }
    };
}
built_in!(bls12_381::G1, bls12_381::G2, bn254::G1, bn254::G2, pallas::G1, vesta::G1);
