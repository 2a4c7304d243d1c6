//! `serde`'s traits for elements and points. A format for people gets text, and any other gets bytes.

use std::fmt;

use anylane_core::{Error, ErrorExt, Result};
use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde::{Serialize, Serializer};

use crate::curve::{Affine, Curve, Projective};
use crate::small::SmallFp;
use crate::{Extension, Fp, Fp2, Modulus};

/// Reads a value from its text or its bytes.
struct Reader<T> {
    name: &'static str,
    text: fn(&str) -> Result<T>,
    bytes: fn(&[u8]) -> Result<T>,
}

impl<T> Reader<T> {
    fn read<'de, D: Deserializer<'de>>(self, source: D) -> Result<T, D::Error> {
        if source.is_human_readable() { source.deserialize_any(self) } else { source.deserialize_bytes(self) }
    }
}

impl<T> Visitor<'_> for Reader<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the text or the bytes of a value of {}", self.name)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        (self.text)(text).map_err(|error| E::custom(error.message()))
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<T, E> {
        (self.bytes)(bytes).map_err(|error| E::custom(error.message()))
    }
}

/// Decimal text, or little-endian bytes.
impl<M: Modulus> Serialize for Fp<M> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(self) } else { to.serialize_bytes(self.to_le_bytes().as_ref()) }
    }
}

impl<'de, M: Modulus> Deserialize<'de> for Fp<M> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Reader { name: M::NAME, text: str::parse, bytes: Self::from_le_bytes }.read(source)
    }
}

/// The compressed point, as `0x` hexadecimal text or as bytes.
impl<C: Curve> Serialize for Affine<C> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let bytes = self.to_compressed();
        if to.is_human_readable() {
            to.collect_str(&format_args!("0x{}", hex::encode(bytes)))
        } else {
            to.serialize_bytes(bytes.as_ref())
        }
    }
}

/// It checks the curve and the group.
impl<'de, C: Curve> Deserialize<'de> for Affine<C> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let text = |text: &str| {
            let bytes = hex::decode(text.strip_prefix("0x").unwrap_or(text));
            Self::from_bytes(&bytes.map_err(|cause| Error::encoding("deserialize", cause))?)
        };
        Reader { name: C::NAME, text, bytes: Self::from_bytes }.read(source)
    }
}

macro_rules! through {
    ($($(#[$doc:meta])* [$parameter:ident: $bound:ident] $own:ty => $form:ty, $to:expr, $from:expr;)*) => {$(
        $(#[$doc])*
        impl<$parameter: $bound> Serialize for $own {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                <$form>::serialize(&$to(*self), to)
            }
        }

        impl<'de, $parameter: $bound> Deserialize<'de> for $own {
            fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                <$form>::deserialize(source).map($from)
            }
        }
    )*};
}

through! {
    /// As an `Fp`.
    [M: Modulus] SmallFp<M> => Fp<M>, Fp::from, Self::from;
    /// `c0` and then `c1`.
    [E: Extension] Fp2<E> => [Fp<E::Modulus>; 2], |x: Self| [x.c0, x.c1], |[c0, c1]| Self::new(c0, c1);
    /// As its affine form.
    [C: Curve] Projective<C> => Affine<C>, Self::to_affine, Self::from;
}
