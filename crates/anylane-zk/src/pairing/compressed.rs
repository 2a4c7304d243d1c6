//! Decoding compressed points, the only form that Ethereum takes, with a result for each.

use anylane_core::{Error, ErrorExt, Result};
use anylane_field::curve::Affine;
use anylane_field::curve::bls12_381::{Fq, FqModulus};
use anylane_field::curve::decode::{Check, decode_lanes};
use anylane_field::limbs::Array;
use anylane_field::packed::{Packed, Task, dispatch};
use anylane_runtime::Session;
use anylane_runtime::internal::{Threads, context};

use super::by_blst::Group;
use super::in_lanes;

fn sized<C: Group>(bytes: &[u8]) -> Result<C::Compressed> {
    let (len, given) = (C::Compressed::LEN, bytes.len());
    let other =
        || Error::encoding("decode", format_args!("a compressed point of {} has {len} bytes, not {given}", C::NAME));
    (given == len).then(|| Array::from_fn(|index| bytes[index])).ok_or_else(other)
}

/// Whatever blst refuses is read again, for its cause.
pub(crate) fn decode_one<C: Group>(bytes: &[u8]) -> Result<Affine<C>> {
    C::decode(&sized::<C>(bytes)?).map_or_else(|| Affine::from_bytes(bytes), Ok)
}

pub(crate) fn decode_each<C: Group>(session: &Session, encodings: &[&[u8]]) -> Result<Vec<Result<Affine<C>>>> {
    struct Decode<'a, C>(Threads<'a>, &'a [&'a [u8]], std::marker::PhantomData<C>);
    impl<C: Group> Task<FqModulus> for Decode<'_, C> {
        type Output = Result<Vec<Vec<Result<Affine<C>>>>>;

        fn run<P: Packed<Scalar = Fq>>(self) -> Self::Output {
            self.0.map(self.1.chunks(P::LANES), |encodings| {
                if const { P::LANES == 1 } || in_lanes::<P>(encodings.len()) == 0 {
                    return Ok(encodings.iter().map(|bytes| decode_one(bytes)).collect());
                }
                let points = decode_lanes::<C, P>(encodings, Check::Group);
                Ok(encodings.iter().zip(points).map(|(bytes, point)| sized::<C>(bytes).and(point)).collect())
            })
        }
    }
    let vectors = context(session)
        .run_natively(|cores| dispatch(cores.level(), Decode(cores.threads(), encodings, Default::default())))?;
    Ok(vectors.into_iter().flatten().collect())
}
