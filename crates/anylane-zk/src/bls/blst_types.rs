//! Conversions with the keys and signatures of `blst::min_pk`, through their encodings. What comes in is validated.

use anylane_core::{Error, ErrorExt, Result};
use anylane_field::curve::bls12_381::{G1Affine, G2Affine};
use blst::min_pk;
use zeroize::Zeroizing;

use super::{PublicKey, SecretKey, Signature};

macro_rules! points {
    ($($name:ident: $point:ident),*) => {$(
        impl From<$name> for min_pk::$name {
            fn from(own: $name) -> Self {
                Self::deserialize(&own.0.to_uncompressed()).expect("blst reads every point of the group")
            }
        }

        /// With the checks of `from_bytes`.
        impl TryFrom<min_pk::$name> for $name {
            type Error = Error;

            fn try_from(theirs: min_pk::$name) -> Result<Self> {
                $point::from_bytes(&theirs.serialize()).and_then(Self::of_group).map_err(|error| error.during("try_from"))
            }
        }
    )*};
}
points!(PublicKey: G1Affine, Signature: G2Affine);

impl From<&SecretKey> for min_pk::SecretKey {
    fn from(own: &SecretKey) -> Self {
        (*own.0).clone()
    }
}

/// It refuses zero, which is blst's default.
impl TryFrom<&min_pk::SecretKey> for SecretKey {
    type Error = Error;

    fn try_from(theirs: &min_pk::SecretKey) -> Result<Self> {
        Self::from_bytes(&*Zeroizing::new(theirs.to_bytes())).map_err(|error| error.during("try_from"))
    }
}
