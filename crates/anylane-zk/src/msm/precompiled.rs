//! The code for the built-in curves is compiled here, once, and not in each user's crate. It also serves any other type
//! for one of them, such as that of arkworks.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::transmute_copy;
use std::ops::Range;

use anylane_core::Result;
use anylane_field::Fp;
use anylane_field::curve::{Affine, Curve, Projective, bls12_381, bn254, pallas, vesta};
use anylane_field::foreign::twin::same_curve;
use anylane_runtime::Session;
use anylane_runtime::values::Data;
use anylane_runtime::watch::Meter;

use super::bodies::{Bodies, Input, Instantiated, Prepared, Scalars};
use super::decode::{Decoder, Encodings, decode};

trait BuiltIn: Curve {
    fn bodies() -> &'static dyn Bodies<Self>;
    fn decoder() -> Decoder<Self>;
}

/// The bodies of the built-in curve `B`, for any type of that curve.
///
/// Each `unsafe` here rests on one fact: `bodies` and `decoder` pick `B` only where `same_curve` holds, and then the
/// scalars and the points of both types have the same bytes.
struct Twin<B>(PhantomData<B>);

/// The bases that a [`Twin`] prepares.
struct TwinBases<B: Curve>(Box<dyn Prepared<B>>);

/// # Safety
/// Both types have one layout, and the same valid values.
unsafe fn cast_vec<T, U>(values: Vec<T>) -> Vec<U> {
    let (start, len, capacity) = values.into_raw_parts();
    // SAFETY: the caller vouches for the types.
    unsafe { Vec::from_raw_parts(start.cast(), len, capacity) }
}

impl<C: Curve, B: BuiltIn> Bodies<C> for Twin<B> {
    fn sum(&self, input: Input<'_, C>, scalars: Scalars<'_, C>) -> Result<Affine<C>> {
        let Input { session, points, membership, meter } = input;
        // SAFETY: see `Twin`.
        unsafe {
            let input = Input { session, points: points.cast(), membership, meter };
            B::bodies().sum(input, scalars.cast()).map(|sum| transmute_copy(&sum))
        }
    }

    fn prepare(&self, input: Input<'_, C>, span: usize, memory: Option<usize>) -> Result<Box<dyn Prepared<C>>> {
        let Input { session, points, membership, meter } = input;
        // SAFETY: see `Twin`.
        let input = Input { session, points: unsafe { points.cast() }, membership, meter };
        Ok(Box::new(TwinBases(B::bodies().prepare(input, span, memory)?)))
    }
}

impl<C: Curve, B: Curve> Prepared<C> for TwinBases<B> {
    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn sums(&self, range: Range<usize>, vectors: &[Scalars<'_, C>], meter: Meter<'_>) -> Result<Vec<Affine<C>>> {
        // SAFETY: see `Twin`.
        unsafe {
            let vectors: Vec<_> = vectors.iter().map(|scalars| scalars.cast()).collect();
            Ok(cast_vec(self.0.sums(range, &vectors, meter)?))
        }
    }

    fn block_sums(&self, scalars: &[Fp<C::Order>]) -> Result<Vec<Projective<C>>> {
        // SAFETY: see `Twin`.
        unsafe { Ok(cast_vec(self.0.block_sums(&Data::Host(scalars).cast().on_host()?)?)) }
    }
}

/// Only the built-in type itself has its decoder: any other for that curve has SEC 1's encoding, and its own name.
const fn is_same_type<C: Curve, B: Curve>() -> bool {
    same_curve::<C, B>() && C::ENCODING as u8 == B::ENCODING as u8
}

fn decode_as<C: Curve, B: BuiltIn>(session: &Session, encodings: Encodings<'_>) -> Result<Vec<Affine<C>>> {
    // SAFETY: see `Twin`.
    B::decoder()(session, encodings).map(|points| unsafe { cast_vec(points) })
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
            const { $(if same_curve::<C, $curve>() { &Twin::<$curve>(PhantomData) as &dyn Bodies<C> } else)* { &Instantiated } }
        }

        pub(super) fn decoder<C: Curve>() -> Decoder<C> {
            const { $(if is_same_type::<C, $curve>() { decode_as::<C, $curve> as Decoder<C> } else)* { decode } }
        }
    };
}
built_in!(bls12_381::G1, bls12_381::G2, bn254::G1, bn254::G2, pallas::G1, vesta::G1);
