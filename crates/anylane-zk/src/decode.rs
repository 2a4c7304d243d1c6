//! Decoding many points at once, one to a lane.

use anylane_core::{Error, Result, memory};
use anylane_field::algebra::Field;
use anylane_field::curve::decode::{Check, Coefficient, decode_lanes};
use anylane_field::curve::subgroup::check_generator;
use anylane_field::curve::{Affine, Curve};
use anylane_field::packed::{Packed, Task, dispatch};
use anylane_runtime::Session;
use anylane_runtime::internal::context;
use rayon::prelude::*;

/// [`Affine::from_bytes`] for each of `encodings`, in the CPU's lanes and on its threads.
///
/// The error is that of the first encoding that fails, and [`Error::index`] says which.
pub fn decode_points<C: Curve>(session: &Session, encodings: &[impl AsRef<[u8]> + Sync]) -> Result<Vec<Affine<C>>> {
    let encoding = |index: usize| encodings[index].as_ref();
    decode(session, encodings.len(), &encoding, Check::Group).map_err(|error| error.during("decode_points"))
}

/// As [`decode_points`], with [`Affine::from_bytes_unchecked`], which skips only the check of the subgroup.
pub fn decode_points_unchecked<C: Curve>(
    session: &Session,
    encodings: &[impl AsRef<[u8]> + Sync],
) -> Result<Vec<Affine<C>>> {
    let encoding = |index: usize| encodings[index].as_ref();
    decode(session, encodings.len(), &encoding, Check::Curve).map_err(|error| error.during("decode_points_unchecked"))
}

type Encodings<'a> = &'a (dyn Fn(usize) -> &'a [u8] + Sync);

fn decode<C: Curve>(session: &Session, len: usize, encoding: Encodings<'_>, check: Check) -> Result<Vec<Affine<C>>> {
    check_generator::<C>()?;
    let mut points = memory::filled_vec(len, Affine::identity())?;
    context(session).run_natively(|cores| {
        dispatch(cores.capabilities(), Decode { points: &mut points, encoding, check, threads: cores.threads() })
    })?;
    Ok(points)
}

struct Decode<'a, 'b, C: Curve> {
    points: &'a mut [Affine<C>],
    encoding: Encodings<'b>,
    check: Check,
    threads: usize,
}

impl<C: Curve> Task<<C::Base as Field>::Modulus> for Decode<'_, '_, C> {
    type Output = Result<()>;

    fn run<P: Packed<Scalar = Coefficient<C>>>(self) -> Result<()> {
        let Self { points, encoding, check, threads } = self;
        let keep = |index: usize, point: &mut Affine<C>, decoded: Result<Affine<C>>| {
            decoded.map(|decoded| *point = decoded).err().map(|error| error.at(index))
        };
        let first_failure = |(group, points): Group<'_, C>| {
            let indices = group * P::LANES..group * P::LANES + points.len();
            if points.len() < P::FEWEST {
                let one = |index: usize| decode_lanes::<C, Coefficient<C>>([encoding(index)].into_iter(), check).next();
                return indices.zip(points).find_map(|(index, point)| keep(index, point, one(index)?));
            }
            let decoded = decode_lanes::<C, P>(indices.clone().map(encoding), check);
            indices.zip(points).zip(decoded).find_map(|((index, point), decoded)| keep(index, point, decoded))
        };
        in_groups(threads, points, P::LANES, &first_failure).map_or(Ok(()), Err)
    }
}

type Group<'a, C> = (usize, &'a mut [Affine<C>]);

/// The first failure of `work` on groups of `len` points. It knows no lanes, so rayon is compiled once for a curve.
fn in_groups<C: Curve>(
    threads: usize,
    points: &mut [Affine<C>],
    len: usize,
    work: &(dyn Fn(Group<'_, C>) -> Option<Error> + Sync),
) -> Option<Error> {
    if threads == 1 || points.len() <= len {
        points.chunks_mut(len).enumerate().find_map(work)
    } else {
        points.par_chunks_mut(len).enumerate().find_map_first(work)
    }
}
