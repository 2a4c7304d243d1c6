//! RFC 9380's hashing to the groups of BLS12-381, with SHA-256 and the simplified SWU map.

use anylane_core::{Error, ErrorExt, Result};
use anylane_field::algebra::{Algebra, Field};
use anylane_field::curve::Affine;
use anylane_field::curve::bls12_381::{Fq, Fq2, G1Affine, G2Affine};
use anylane_runtime::Session;
use sha2::{Digest, Sha256};

use crate::lists::borrow_all;
use crate::pairing::{Engine, HasMapLoop};

/// The bytes that are reduced to one coefficient.
const COEFFICIENT_BYTES: usize = 64;

pub(super) fn check_tag(operation: &'static str, tag: &[u8]) -> Result<()> {
    if tag.is_empty() { Err(Error::argument(operation, "a tag cannot be empty")) } else { Ok(()) }
}

/// Fills `bytes`, which are fewer than 255 digests, as `expand_message_xmd` does.
pub fn expand_message(tag: &[u8], message: &[u8], bytes: &mut [u8]) {
    let short = (tag.len() > 255).then(|| Sha256::new_with_prefix("H2C-OVERSIZE-DST-").chain_update(tag).finalize());
    let tag = short.as_deref().unwrap_or(tag);
    let finish = |start: Sha256, counter: u8| -> [u8; 32] {
        start.chain_update([counter]).chain_update(tag).chain_update([tag.len() as u8]).finalize().into()
    };
    let start = Sha256::new_with_prefix([0; 64]).chain_update(message).chain_update((bytes.len() as u16).to_be_bytes());
    let (first, mut last) = (finish(start, 0), [0; 32]);
    for (counter, block) in (1..=u8::MAX).zip(bytes.chunks_mut(32)) {
        last = finish(Sha256::new_with_prefix(std::array::from_fn::<_, 32, _>(|at| first[at] ^ last[at])), counter);
        block.copy_from_slice(&last[..block.len()]);
    }
}

/// Appends the `count` elements, one or two, that `hash_to_field` gives.
pub(super) fn hash_to_field<C: HasMapLoop>(tag: &[u8], message: &[u8], count: usize, elements: &mut Vec<C::Base>) {
    let (mut bytes, len) = ([0; 4 * COEFFICIENT_BYTES], C::Base::DEGREE * COEFFICIENT_BYTES);
    expand_message(tag, message, &mut bytes[..count * len]);
    elements.extend(bytes.chunks(len).take(count).map(|bytes| {
        C::Base::from_coefficients(|index| {
            Fq::from_be_bytes_reduced(&bytes[index * COEFFICIENT_BYTES..][..COEFFICIENT_BYTES])
        })
    }));
}

fn hash<C: HasMapLoop>(
    operation: &'static str,
    session: &Session,
    tag: &[u8],
    messages: &[&[u8]],
    count: usize,
) -> Result<Vec<Affine<C>>> {
    check_tag(operation, tag)?;
    let elements = |index: usize, elements: &mut _| hash_to_field::<C>(tag, messages[index], count, elements);
    Engine::run(session, |engine, _| engine.map(messages.len(), elements)).map_err(|error| error.during(operation))
}

macro_rules! groups {
    ($($name:literal: $point:ty, $base:ty, $hash:ident, $encode:ident, $map:ident;)*) => {$(
        #[doc = concat!("Hashes each message as RFC 9380's suite `BLS12381", $name, "_XMD:SHA-256_SSWU_RO_` does, under your `tag`.")]
        pub fn $hash(session: &Session, tag: &[u8], messages: &[impl AsRef<[u8]>]) -> Result<Vec<$point>> {
            hash(stringify!($hash), session, tag, &borrow_all(messages), 2)
        }

        #[doc = concat!("As [`", stringify!($hash), "`] for the suite that ends in `NU_`, whose points are not uniform.")]
        pub fn $encode(session: &Session, tag: &[u8], messages: &[impl AsRef<[u8]>]) -> Result<Vec<$point>> {
            hash(stringify!($encode), session, tag, &borrow_all(messages), 1)
        }

        #[doc = concat!("Maps each element to ", $name, " as EIP-2537 does: RFC 9380's `map_to_curve`, and then `clear_cofactor`.")]
        pub fn $map(session: &Session, elements: &[$base]) -> Result<Vec<$point>> {
            Engine::run(session, |engine, _| engine.map(elements.len(), |index, given| given.push(elements[index])))
                .map_err(|error| error.during(stringify!($map)))
        }
    )*};
}

groups! {
    "G1": G1Affine, Fq, hash_to_g1, encode_to_g1, map_to_g1;
    "G2": G2Affine, Fq2, hash_to_g2, encode_to_g2, map_to_g2;
}
