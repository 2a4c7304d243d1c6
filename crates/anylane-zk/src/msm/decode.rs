//! Decoding many points at once, one to a lane.

use anylane_core::{ErrorExt, Result, memory};
use anylane_field::algebra::Field;
use anylane_field::curve::decode::{Check, Coefficient, decode_lanes};
use anylane_field::curve::subgroup::check_generator;
use anylane_field::curve::{Affine, Curve};
use anylane_field::packed::{Packed, Task, dispatch};
use anylane_runtime::Session;
use anylane_runtime::internal::{Threads, context};

/// About 0.1 ms or more of square roots.
const VECTORS_IN_A_TASK: usize = 2;

/// Some encodings by their index, and how their points are checked.
#[derive(Clone, Copy)]
pub(super) struct Encodings<'a> {
    pub len: usize,
    pub get: &'a (dyn Fn(usize) -> &'a [u8] + Sync),
    pub check: Check,
}

pub(super) type Decoder<C> = fn(&Session, Encodings<'_>) -> Result<Vec<Affine<C>>>;

pub(super) fn decode<C: Curve>(session: &Session, encodings: Encodings<'_>) -> Result<Vec<Affine<C>>> {
    check_generator::<C>()?;
    let mut points = memory::filled_vec(encodings.len, Affine::identity())?;
    context(session).run_natively(|cores| dispatch(cores.level(), Decode(cores.threads(), encodings, &mut points)))?;
    Ok(points)
}

struct Decode<'a, 'b, C: Curve>(Threads<'a>, Encodings<'b>, &'a mut [Affine<C>]);

impl<C: Curve> Task<<C::Base as Field>::Modulus> for Decode<'_, '_, C> {
    type Output = Result<()>;

    fn run<P: Packed<Scalar = Coefficient<C>>>(self) -> Result<()> {
        let Self(threads, Encodings { get: encoding, check, .. }, points) = self;
        let keep = |index: usize, point: &mut Affine<C>, decoded: Result<Affine<C>>| {
            decoded.map(|decoded| *point = decoded).map_err(|error| error.at(index))
        };
        threads.for_chunks(points, VECTORS_IN_A_TASK * P::LANES, &|first, points| {
            (first..).step_by(P::LANES).zip(points.chunks_mut(P::LANES)).try_for_each(|(first, points)| {
                if points.len() < P::FEWEST {
                    let one = |index: usize| decode_lanes::<C, Coefficient<C>>(&[encoding(index)], check);
                    return (first..)
                        .zip(points)
                        .try_for_each(|(index, point)| one(index).try_for_each(|decoded| keep(index, point, decoded)));
                }
                let encodings: Vec<_> = (first..first + points.len()).map(encoding).collect();
                let decoded = decode_lanes::<C, P>(&encodings, check);
                (first..).zip(points).zip(decoded).try_for_each(|((index, point), decoded)| keep(index, point, decoded))
            })
        })
    }
}
