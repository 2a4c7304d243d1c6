//! PTX's scalar types and state spaces, and the rules by which an operand fits an instruction.

use std::fmt;

use super::Checked;
use super::tokens::Literal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Bits,
    Unsigned,
    Signed,
    Float,
    BFloat,
    Predicate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Type {
    pub kind: Kind,
    pub width: u32,
}

pub const PREDICATE: Type = Type { kind: Kind::Predicate, width: 1 };
pub const B32: Type = Type { kind: Kind::Bits, width: 32 };
pub const U32: Type = Type { kind: Kind::Unsigned, width: 32 };
pub const F32: Type = Type { kind: Kind::Float, width: 32 };
pub const F64: Type = Type { kind: Kind::Float, width: 64 };

impl Type {
    pub fn parse(name: &str) -> Option<Self> {
        let (kind, width) = match (name, name.split_at_checked(1)?) {
            ("pred", _) => return Some(PREDICATE),
            ("bf16", _) => (Kind::BFloat, "16"),
            (_, ("b", width)) => (Kind::Bits, width),
            (_, ("u", width)) => (Kind::Unsigned, width),
            (_, ("s", width)) => (Kind::Signed, width),
            (_, ("f", width)) if width != "8" => (Kind::Float, width),
            _ => return None,
        };
        matches!(width, "8" | "16" | "32" | "64").then_some(Self { kind, width: width.parse().ok()? })
    }

    pub fn size(self) -> usize {
        self.width as usize / 8
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.width)
    }

    pub fn is_float(self) -> bool {
        matches!(self.kind, Kind::Float | Kind::BFloat)
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind, Kind::Unsigned | Kind::Signed)
    }

    /// The sign bit of a signed integer type, and otherwise zero.
    pub fn sign(self) -> u64 {
        u64::from(self.kind == Kind::Signed) << (self.width - 1)
    }

    /// Whether an instruction of this type takes the register. `wider` is the relaxed rule of ld, st and cvt.
    pub fn takes(self, register: Type, wider: bool) -> bool {
        if self == PREDICATE || register == PREDICATE {
            return self == register;
        }
        let untyped = self.kind == Kind::Bits || register.kind == Kind::Bits;
        let fits = register.width == self.width || (wider && register.width > self.width && self.kind != Kind::BFloat);
        self == register || (fits && (untyped || (self.is_integer() && register.is_integer())))
    }

    /// The bits of a literal where an operand of this type is expected.
    pub fn encode(self, literal: Literal) -> Checked<u64> {
        match (literal, self.kind, self.width) {
            (Literal::Integer(value), Kind::Predicate, _) => Ok(u64::from(value != 0)),
            (Literal::Integer(value), Kind::Bits | Kind::Unsigned | Kind::Signed, _) => Ok(value & self.mask()),
            (Literal::Single(bits), Kind::Float | Kind::Bits, 32) => Ok(bits.into()),
            (Literal::Double(bits), Kind::Float | Kind::Bits, 64) => Ok(bits),
            (Literal::Double(bits), Kind::Float, 32) => Ok((f64::from_bits(bits) as f32).to_bits().into()),
            _ => Err(format!("the literal does not fit {self}")),
        }
    }
}

/// Extends a value with no bits above its width, given [`Type::sign`].
#[inline(always)]
pub fn extend(value: u64, sign: u64) -> u64 {
    (value ^ sign).wrapping_sub(sign)
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = match self.kind {
            Kind::Predicate => return formatter.write_str(".pred"),
            Kind::Bits => "b",
            Kind::Unsigned => "u",
            Kind::Signed => "s",
            Kind::Float => "f",
            Kind::BFloat => "bf",
        };
        write!(formatter, ".{letter}{}", self.width)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
    Constant,
    Parameter,
}

impl Space {
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "global" => Self::Global,
            "shared" => Self::Shared,
            "local" => Self::Local,
            "const" => Self::Constant,
            "param" => Self::Parameter,
            _ => return None,
        })
    }

    /// What turns an address in this space into a generic one.
    pub fn window(self) -> u64 {
        match self {
            Self::Generic | Self::Global => 0,
            _ => (self as u64) << 56,
        }
    }

    /// The space that a generic address points into.
    pub fn of(address: u64) -> Self {
        let windows = [Self::Shared, Self::Local, Self::Constant, Self::Parameter];
        windows.into_iter().find(|space| *space as u64 == address >> 56).unwrap_or(Self::Global)
    }
}
