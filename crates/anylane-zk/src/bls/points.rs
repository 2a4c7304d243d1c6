//! Public keys and signatures: points that were validated once, and their sums.

use std::borrow::Borrow;
use std::fmt;

use anylane_core::{Error, ErrorExt, Result};
use anylane_field::curve::bls12_381::{G1Affine, G1Projective, G2Affine, G2Projective};
use anylane_runtime::Session;

use crate::lists::borrow_all;
use crate::pairing::compressed::{decode_each, decode_one};

/// A point of G1 other than the identity.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PublicKey(pub(super) G1Affine);

/// A point of G2.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Signature(pub(super) G2Affine);

impl PublicKey {
    pub(super) fn of_group(point: G1Affine) -> Result<Self> {
        let refusal = || Error::argument("from_bytes", "the identity is not a public key");
        (!point.is_identity()).then_some(Self(point)).ok_or_else(refusal)
    }
}

impl Signature {
    pub(super) fn of_group(point: G2Affine) -> Result<Self> {
        Ok(Self(point))
    }
}

macro_rules! points {
    ($($name:ident: $point:ty, $len:literal;)*) => {$(
        impl $name {
            #[doc = concat!("Reads the ", $len, " bytes of a compressed point, and checks it.")]
            ///
            /// The error's code is -8 for a bad encoding, -9 off the curve, -10 outside the group, and -1 for the identity
            /// as a key.
            pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
                decode_one(bytes).and_then(Self::of_group).map_err(|error| error.during("from_bytes"))
            }

            /// [`from_bytes`](Self::from_bytes) for each of `encodings`, in the CPU's lanes and on its threads.
            pub fn from_bytes_batch(session: &Session, encodings: &[impl AsRef<[u8]>]) -> Result<Vec<Result<Self>>> {
                let points = decode_each(session, &borrow_all(encodings))?.into_iter().enumerate();
                let named = |index: usize| move |error: Error| error.at(index).during("from_bytes_batch");
                Ok(points.map(|(index, point)| point.and_then(Self::of_group).map_err(named(index))).collect())
            }

            /// Takes `point` with the checks of [`from_bytes`](Self::from_bytes).
            pub fn from_point(point: $point) -> Result<Self> {
                let checked = point.coordinates().map_or(Ok(point), |(x, y)| <$point>::new(x, y));
                checked.and_then(Self::of_group).map_err(|error| error.during("from_point"))
            }

            /// The compressed point.
            pub fn to_bytes(&self) -> [u8; $len] {
                self.0.to_compressed()
            }

            /// The point.
            pub fn to_point(&self) -> $point {
                self.0
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}(0x{})", stringify!($name), hex::encode(self.to_bytes()))
            }
        }
    )*};
}

points! {
    PublicKey: G1Affine, 48;
    Signature: G2Affine, 96;
}

/// The sum of at least one signature.
pub fn aggregate(signatures: &[impl Borrow<Signature>]) -> Result<Signature> {
    if signatures.is_empty() {
        return Err(Error::argument("aggregate", "there are no signatures"));
    }
    Ok(Signature(signatures.iter().map(|signature| signature.borrow().0).sum::<G2Projective>().into()))
}

/// The sum of at least one key, unless they cancel. It is safe to use only if each key's possession was proved.
pub fn aggregate_keys(keys: &[impl Borrow<PublicKey>]) -> Result<PublicKey> {
    let cause = if keys.is_empty() { "there are no keys" } else { "the keys add up to the identity" };
    PublicKey::of_group(keys.iter().map(|key| key.borrow().0).sum::<G1Projective>().into())
        .map_err(|_| Error::argument("aggregate_keys", cause))
}
