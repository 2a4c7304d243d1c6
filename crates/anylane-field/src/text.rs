//! Elements of a prime field as bytes and as text.

use std::fmt;
use std::str::FromStr;

use anylane_core::{Error, ErrorExt, Result};

use crate::limbs::{self, Array, Malformed, narrow};
use crate::{Fp, Modulus};

/// The limbs of little-endian bytes, of which there are not more than they hold.
fn gather<'a, M: Modulus>(bytes: impl Iterator<Item = &'a u8>) -> M::Limbs {
    let mut limbs = M::Limbs::from_fn(|_| 0);
    bytes.enumerate().for_each(|(index, &byte)| limbs.as_mut()[index / 8] |= u64::from(byte) << (index % 8 * 8));
    limbs
}

impl<M: Modulus> Fp<M> {
    fn too_large(operation: &'static str) -> Error {
        Error::encoding(operation, format_args!("the number is not below the modulus of {}", M::NAME))
    }

    fn decode<'a>(operation: &'static str, bytes: impl ExactSizeIterator<Item = &'a u8>) -> Result<Self> {
        if bytes.len() != M::Bytes::LEN {
            let cause = format_args!("an element of {} has {} bytes, not {}", M::NAME, M::Bytes::LEN, bytes.len());
            return Err(Error::encoding(operation, cause));
        }
        Self::from_limbs(gather::<M>(bytes)).ok_or_else(|| Self::too_large(operation))
    }

    /// Reads as many big-endian bytes as the prime has. It refuses the prime and all above it.
    pub fn from_be_bytes(bytes: &[u8]) -> Result<Self> {
        Self::decode("from_be_bytes", bytes.iter().rev())
    }

    /// As [`from_be_bytes`](Self::from_be_bytes), for little-endian bytes.
    pub fn from_le_bytes(bytes: &[u8]) -> Result<Self> {
        Self::decode("from_le_bytes", bytes.iter())
    }

    /// Reads the Montgomery form, as it lies in memory and in circom's keys: eight little-endian bytes for each limb.
    pub fn from_montgomery_bytes(bytes: &[u8]) -> Result<Self> {
        const OPERATION: &str = "from_montgomery_bytes";
        if bytes.len() != size_of::<Self>() {
            let cause = format_args!("the form of {} has {} bytes, not {}", M::NAME, size_of::<Self>(), bytes.len());
            return Err(Error::encoding(OPERATION, cause));
        }
        let residue = M::Limbs::from_fn(|limb| u64::from_le_bytes(bytes.as_chunks().0[limb]));
        limbs::is_below(residue.as_ref(), &M::FIELD.modulus)
            .then_some(Self(residue))
            .ok_or_else(|| Self::too_large(OPERATION))
    }

    /// Reads a big-endian integer of any length, modulo the prime.
    pub fn from_be_bytes_reduced(bytes: &[u8]) -> Self {
        let pieces = bytes.rchunks(8 * M::Limbs::LEN).rev();
        Self::horner(pieces.map(|piece| gather::<M>(piece.iter().rev())))
    }

    /// As [`from_be_bytes_reduced`](Self::from_be_bytes_reduced), for little-endian bytes.
    pub fn from_le_bytes_reduced(bytes: &[u8]) -> Self {
        Self::horner(bytes.chunks(8 * M::Limbs::LEN).rev().map(|piece| gather::<M>(piece.iter())))
    }

    fn horner(from_the_top: impl Iterator<Item = M::Limbs>) -> Self {
        let radix = Self::from_residue(narrow(&M::FIELD.radix));
        from_the_top.map(Self::reducing).reduce(|high, low| high * radix + low).unwrap_or_default()
    }

    /// The integer, in as many little-endian bytes as the prime has.
    pub fn to_le_bytes(self) -> M::Bytes {
        let limbs = self.to_limbs();
        M::Bytes::from_fn(|index| limbs.as_ref()[index / 8].to_le_bytes()[index % 8])
    }

    /// As [`to_le_bytes`](Self::to_le_bytes), in big-endian order.
    pub fn to_be_bytes(self) -> M::Bytes {
        let mut bytes = self.to_le_bytes();
        bytes.as_mut().reverse();
        bytes
    }

    /// The digits in base 10 or 16, with no zeros in front.
    fn digits(self, radix: u64) -> String {
        const AT_A_TIME: u32 = 15;
        let (mut rest, divisor, mut digits) = (self.to_limbs(), u128::from(radix.pow(AT_A_TIME)), Vec::new());
        while limbs::bit_len(rest.as_ref()) > 0 {
            let mut remainder = 0;
            for limb in rest.as_mut().iter_mut().rev() {
                let dividend = u128::from(remainder) << 64 | u128::from(*limb);
                (*limb, remainder) = ((dividend / divisor) as u64, (dividend % divisor) as u64);
            }
            digits.extend(
                (0..AT_A_TIME).map(|place| b"0123456789abcdef"[(remainder / radix.pow(place) % radix) as usize]),
            );
        }
        let text: String = digits.into_iter().rev().skip_while(|&digit| digit == b'0').map(char::from).collect();
        if text.is_empty() { "0".into() } else { text }
    }
}

/// Decimal digits, or hexadecimal ones after `0x`, in either letter case. It refuses the prime and all above it.
impl<M: Modulus> FromStr for Fp<M> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const SHOWN: usize = 80;
        match limbs::parse(text) {
            Ok(integer) if limbs::is_below(&integer, &M::FIELD.modulus) => Ok(Self::reducing(narrow(&integer))),
            Ok(_) | Err(Malformed::TooLarge) => Err(Self::too_large("parse")),
            Err(Malformed::NoNumber) => {
                let shown: String = text.chars().take(SHOWN).chain(text.chars().nth(SHOWN).map(|_| '…')).collect();
                Err(Error::encoding("parse", format_args!("{shown:?} is not a decimal or 0x hexadecimal number")))
            }
        }
    }
}

/// In decimal.
impl<M: Modulus> fmt::Display for Fp<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad_integral(true, "", &self.digits(10))
    }
}

impl<M: Modulus> fmt::Debug for Fp<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({self})", M::NAME)
    }
}

impl<M: Modulus> fmt::LowerHex for Fp<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad_integral(true, "0x", &self.digits(16))
    }
}

impl<M: Modulus> fmt::UpperHex for Fp<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad_integral(true, "0x", &self.digits(16).to_uppercase())
    }
}
