//! How scalars are held, and cast. The 8- and 16-bit types convert through 32-bit arithmetic, on any device.

use crate::ir::Type;
use crate::trace::Node;

/// How a scalar is held in a register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Representation {
    /// As itself.
    Native(Type),
    /// An integer's bits, zero-extended in a `U32`.
    #[allow(missing_docs)]
    Narrow { bits: u32, signed: bool },
    /// The bits of an `f16`, likewise.
    Half,
    /// The bits of a `bf16`, likewise.
    BrainFloat,
}

impl Representation {
    /// The type of its register.
    pub const fn ty(self) -> Type {
        if let Self::Native(ty) = self { ty } else { Type::U32 }
    }

    /// `x` as another scalar, by the rules of [`Val::cast`](super::Val::cast).
    pub fn cast(self, x: Node, to: Self) -> Node {
        if self == to { x } else { to.narrow(self.widen(x)) }
    }

    /// The same number in a native type.
    pub fn widen(self, x: Node) -> Node {
        match self {
            Self::Native(_) | Self::Narrow { signed: false, .. } => x,
            Self::Narrow { bits, signed: true } => (x << (32 - bits)).cast(Type::I32) >> (32 - bits),
            Self::BrainFloat => (x << 16).bitcast(Type::F32),
            Self::Half => {
                let magnitude = x & 0x7fff;
                let subnormal = (magnitude.cast(Type::I32).cast(Type::F32) * 2f64.powi(-24)).bits();
                let normal =
                    (magnitude << 13) + magnitude.ge(0x7c00).select(Node::number(Type::U32, 224 << 23), 112 << 23);
                (normal.unless(magnitude.lt(0x400), subnormal) | (x & 0x8000) << 16).bitcast(Type::F32)
            }
        }
    }

    /// A number of a native type, converted to this one.
    pub fn narrow(self, x: Node) -> Node {
        match self {
            Self::Native(ty) => x.cast(ty),
            Self::Narrow { bits, signed } => {
                let (low, high) = if signed { (-1 << (bits - 1), (1 << (bits - 1)) - 1) } else { (0, (1 << bits) - 1) };
                let whole = if x.ty().is_float() { x.cast(Type::I32).max(low).min(high) } else { x };
                whole.cast(Type::U32) & ((1u32 << bits) - 1)
            }
            Self::BrainFloat => {
                let x = round_to_odd(x);
                shift_rounding(x.bits(), 16).unless(x.is_nan(), x.bits() >> 16 | 0x40)
            }
            Self::Half => {
                let x = round_to_odd(x);
                let magnitude = x.bits() & 0x7fff_ffff;
                let normal = shift_rounding(magnitude - (112 << 23), 13).min(0x7c00);
                let subnormal = (x.abs() * 2f64.powi(24)).round_even().cast(Type::I32).cast(Type::U32);
                let number = normal.unless(magnitude.lt(113 << 23), subnormal);
                number.unless(x.is_nan(), magnitude >> 13 & 0x3ff | 0x7e00) | x.bits() >> 16 & 0x8000
            }
        }
    }
}

/// `x >> count`, to the nearest, with ties to even.
fn shift_rounding(x: Node, count: u32) -> Node {
    (x + ((1u32 << (count - 1)) - 1) + (x >> count & 1)) >> count
}

/// `x` as an `f32` whose last bit says whether anything was lost, so that rounding it again is rounding once.
fn round_to_odd(x: Node) -> Node {
    match x.ty() {
        Type::F32 | Type::Bool => x.cast(Type::F32),
        Type::F64 => {
            let nearest = x.cast(Type::F32);
            let back = nearest.cast(Type::F64);
            let truncated = nearest.bits() - back.abs().gt(x.abs()).cast(Type::U32);
            (truncated | back.ne(x).cast(Type::U32)).bitcast(Type::F32)
        }
        ty => {
            let magnitude = if ty.is_signed() { x.abs().bits() } else { x };
            let excess = Node::number(ty.unsigned(), ty.bits() - 24) - magnitude.leading_zeros().min(ty.bits() - 24);
            let last = Node::number(ty.unsigned(), 1) << excess;
            let kept = magnitude & -last;
            let exact = kept.unless(kept.ne(magnitude), kept | last).cast(Type::F32);
            exact.unless(x.lt(0), -exact)
        }
    }
}
