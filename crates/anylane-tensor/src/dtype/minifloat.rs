//! Floats of 8 and 4 bits (Micikevicius and others, 2022; OCP's Microscaling Formats).

use anylane_kernel::ir::Type;
use anylane_kernel::trace::Node;

/// Which codes are no finite number.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Specials {
    /// Those with the greatest exponent.
    Ieee,
    /// The one of each sign with all other bits set is NaN.
    Nan,
    /// That of -0 is NaN, and the bias is one more.
    UnsignedZero,
    None,
}

/// The bits of each field. One with no fraction has no sign and no zero either.
#[derive(Clone, Copy)]
pub(super) struct Minifloat {
    pub exponent: u32,
    pub fraction: u32,
    pub specials: Specials,
}

impl Minifloat {
    pub const fn bits(self) -> u32 {
        self.exponent + self.fraction + (self.fraction > 0) as u32
    }

    fn sign(self) -> u32 {
        1 << (self.exponent + self.fraction)
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent - 1)) - i32::from(self.specials != Specials::UnsignedZero)
    }

    /// The distance between subnormals.
    fn least(self) -> f64 {
        2f64.powi(1 - self.bias() - self.fraction as i32)
    }

    /// What the exponent of an `f32` exceeds this one's by, in its place.
    fn rebias(self) -> u32 {
        ((127 - self.bias()) as u32) << 23
    }

    /// The code of the greatest finite number.
    pub fn greatest(self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign() - (1 << self.fraction) - 1,
            Specials::Nan => self.sign() - 2,
            Specials::UnsignedZero | Specials::None => self.sign() - 1,
        }
    }

    pub fn widen(self, code: Node) -> Node {
        let magnitude = code & (self.sign() - 1);
        let normal = (magnitude << (23 - self.fraction)) + self.rebias();
        let finite = match self.fraction {
            0 => normal.max(1 << 22),
            _ => normal.unless(magnitude.lt(1 << self.fraction), (magnitude.cast(Type::F32) * self.least()).bits()),
        };
        let number = match self.specials {
            Specials::UnsignedZero => finite.unless(code.eq(self.sign()), f32::NAN.to_bits()),
            _ => finite.unless(magnitude.gt(self.greatest()), f32::NAN.to_bits()),
        };
        let is_infinite = magnitude.eq(self.greatest() + 1) & Node::truth(self.specials == Specials::Ieee);
        let sign = (code & self.sign()) << (31 - self.exponent - self.fraction);
        (number.unless(is_infinite, f32::INFINITY.to_bits()) | sign).bitcast(Type::F32)
    }

    /// To the nearest, with ties to even. What is too large becomes infinite, or else NaN, or else the greatest.
    pub fn narrow(self, number: Node) -> Node {
        let x = number.cast(if number.ty().is_wide() { Type::F64 } else { Type::F32 });
        let (ty, magnitude) = (x.ty(), x.abs().bits());
        let (dropped, bias) = (ty.fraction_bits() - self.fraction, if ty.is_wide() { 1023 } else { 127 });
        let tie = if self.fraction == 0 { Node::number(magnitude.ty(), 1) } else { magnitude >> dropped & 1 };
        let rounded = ((magnitude + ((1u64 << (dropped - 1)) - 1) + tie) >> dropped).cast(Type::I32);
        let mut code = (rounded - ((bias - self.bias()) << self.fraction)).max(0).cast(Type::U32);
        if self.fraction == 0 {
            // A GPU may take the least power of two, which is subnormal, for zero, so its bits are compared.
            let is_negative = (x.bits() >> (ty.bits() - 1)).ne(0);
            return code.min(255).unless(is_negative | magnitude.eq(0), 255);
        }
        let is_subnormal = x.abs().lt(self.least() * f64::from(1 << self.fraction));
        code = code.unless(is_subnormal, (x.abs() / self.least()).round_even().cast(Type::U32));
        let sign = (x.bits() >> (ty.bits() - 1)).cast(Type::U32) * self.sign();
        match self.specials {
            Specials::Ieee => code.min(self.greatest() + 1).unless(x.is_nan(), self.sign() - 2) | sign,
            Specials::Nan => code.min(self.greatest() + 1) | sign,
            Specials::UnsignedZero => (code | sign).unless(code.eq(0), 0).unless(code.gt(self.greatest()), self.sign()),
            Specials::None => (code.min(self.greatest()) | sign).unless(x.is_nan(), self.sign()),
        }
    }
}
