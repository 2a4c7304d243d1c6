//! Where the coordinates and the flags of a point lie in its bytes.

use anylane_core::{Error, ErrorExt, Result};

use super::{Affine, Curve, RawPoint};
use crate::algebra::{Algebra, Field};
use crate::limbs::Array;
use crate::{Fp, Modulus};

/// A format of points, which the module of each curve describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Encoding {
    Zcash,
    Eip196,
    Pasta,
    Sec1,
}

/// The numbers and flags in an encoding, which may yet be off the curve.
#[derive(Clone, Copy)]
pub(super) enum Parsed<F> {
    Identity,
    /// `x`, and the [sign](Encoding::sign) of `y`.
    Compressed(F, bool),
    Uncompressed(F, F),
}

/// The values of the flags at one length.
struct Flags {
    /// The bits that they take of their byte.
    mask: u8,
    /// With these flags, zeros are the identity.
    identity: u8,
    /// Those of any other point, by the sign of `y`.
    point: [u8; 2],
}

const fn width<F: Field>() -> usize {
    <F::Modulus as Modulus>::Bytes::LEN
}

impl Encoding {
    /// The bytes of a point with coordinates in `F`.
    pub const fn len<F: Field>(self, compressed: bool) -> usize {
        self.prefix() + F::DEGREE * width::<F>() * if compressed { 1 } else { 2 }
    }

    const fn prefix(self) -> usize {
        matches!(self, Self::Sec1) as usize
    }

    fn flags(self, compressed: bool) -> Flags {
        let (mask, identity, point) = match (self, compressed) {
            (Self::Zcash, true) => (0xe0, 0xc0, [0x80, 0xa0]),
            (Self::Zcash, false) => (0xe0, 0x40, [0, 0]),
            (Self::Eip196, true) => (0xc0, 0x40, [0x80, 0xc0]),
            (Self::Pasta, true) => (0x80, 0, [0, 0x80]),
            (Self::Eip196 | Self::Pasta, false) => (0, 0, [0, 0]),
            (Self::Sec1, true) => (0xff, 0, [2, 3]),
            (Self::Sec1, false) => (0xff, 0, [4, 4]),
        };
        Flags { mask, identity, point }
    }

    fn flag_byte(self, len: usize) -> usize {
        if self == Self::Pasta { len - 1 } else { 0 }
    }

    /// What tells `y` from `-y`: whether it is the greater, from `c1` down, or whether it is odd, from `c0` up.
    pub(super) fn sign<F: Field>(self, y: F) -> bool {
        let mut coefficients = (0..F::DEGREE).map(|index| y.coefficient(index)).filter(|value| !value.is_zero());
        match self {
            Self::Zcash | Self::Eip196 => coefficients.next_back().is_some_and(|value| value > -value),
            Self::Pasta | Self::Sec1 => coefficients.next().is_some_and(|value| value.to_limbs().as_ref()[0] & 1 == 1),
        }
    }

    /// The first byte of a coefficient of `x` or `y`.
    fn place<F: Field>(self, coordinate: usize, coefficient: usize) -> usize {
        self.prefix() + ((coordinate + 1) * F::DEGREE - 1 - coefficient) * width::<F>()
    }
}

fn read<C: Curve, B: Array<u8>>(mut bytes: B, compressed: bool) -> Result<Parsed<C::Base>> {
    let (bytes, flags) = (bytes.as_mut(), C::ENCODING.flags(compressed));
    let byte = &mut bytes[C::ENCODING.flag_byte(B::LEN)];
    let given = *byte & flags.mask;
    *byte ^= given;
    if given == flags.identity && bytes.iter().all(|&byte| byte == 0) {
        return Ok(Parsed::Identity);
    }
    if !flags.point.contains(&given) {
        return Err(if given == flags.identity {
            Error::encoding("decode", "the flags mark the identity, but other bits are set")
        } else {
            let cause = format_args!("no point of {} in {} bytes has the flags {given:#04x}", C::NAME, B::LEN);
            Error::encoding("decode", cause)
        });
    }
    let coordinate = |coordinate| -> Result<C::Base> {
        let mut coefficients = [Fp::ZERO; 2];
        for (index, value) in coefficients[..C::Base::DEGREE].iter_mut().enumerate() {
            let bytes = &bytes[C::ENCODING.place::<C::Base>(coordinate, index)..][..width::<C::Base>()];
            *value = if C::ENCODING == Encoding::Pasta { Fp::from_le_bytes(bytes) } else { Fp::from_be_bytes(bytes) }?;
        }
        Ok(C::Base::from_coefficients(|index| coefficients[index]))
    };
    let x = coordinate(0)?;
    let sign = given == flags.point[1];
    Ok(if compressed { Parsed::Compressed(x, sign) } else { Parsed::Uncompressed(x, coordinate(1)?) })
}

/// Reads the flags and the numbers of either form, which the length decides.
pub(super) fn parse<C: Curve>(bytes: &[u8]) -> Result<Parsed<C::Base>> {
    let (short, long) = (C::Compressed::LEN, C::Uncompressed::LEN);
    match bytes.len() {
        len if len == short => read::<C, _>(C::Compressed::from_fn(|index| bytes[index]), true),
        len if len == long => read::<C, _>(C::Uncompressed::from_fn(|index| bytes[index]), false),
        _ if C::ENCODING == Encoding::Sec1 && bytes == [0] => Ok(Parsed::Identity),
        len => Err(Error::encoding(
            "decode",
            format_args!("a point of {} has {short} or {long} bytes, not {len}", C::NAME),
        )),
    }
}

impl<C: Curve> Affine<C> {
    /// `x` and a sign for `y`, in the format that the curve's module or `weierstrass_curve!` describes.
    pub fn to_compressed(self) -> C::Compressed {
        self.write(true)
    }

    /// `x` and `y`, likewise.
    pub fn to_uncompressed(self) -> C::Uncompressed {
        self.write(false)
    }

    fn write<B: Array<u8>>(self, compressed: bool) -> B {
        let (mut bytes, flags) = (B::from_fn(|_| 0), C::ENCODING.flags(compressed));
        for (coordinate, value) in self.raw().into_iter().enumerate().take(if compressed { 1 } else { 2 }) {
            for index in 0..C::Base::DEGREE {
                let (value, start) = (value.coefficient(index), C::ENCODING.place::<C::Base>(coordinate, index));
                let number = if C::ENCODING == Encoding::Pasta { value.to_le_bytes() } else { value.to_be_bytes() };
                bytes.as_mut()[start..][..width::<C::Base>()].copy_from_slice(number.as_ref());
            }
        }
        bytes.as_mut()[C::ENCODING.flag_byte(B::LEN)] |=
            if self.is_identity() { flags.identity } else { flags.point[usize::from(C::ENCODING.sign(self.y))] };
        bytes
    }
}
