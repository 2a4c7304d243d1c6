//! The types of a tensor's elements.

mod minifloat;
mod number;

use std::fmt;

use anylane_core::Result;
use anylane_kernel::ir::Type;
use anylane_kernel::lang::{Representation, Represented, Scalar};
use anylane_kernel::trace::Node;
use half::{bf16, f16};

use self::minifloat::{Minifloat, Specials};
pub(crate) use self::number::Number;

/// A Rust type that a tensor can hold.
pub trait TensorElement: Scalar {
    /// Its [`DType`].
    const DTYPE: DType;
}

/// How the bits of an element stand for its number.
#[derive(Clone, Copy)]
enum Encoding {
    Scalar(Representation),
    Minifloat(Minifloat),
}

const fn few_bits(bits: u32, signed: bool) -> Encoding {
    Encoding::Scalar(Representation::Narrow { bits, signed })
}

const fn minifloat(exponent: u32, fraction: u32, specials: Specials) -> Encoding {
    Encoding::Minifloat(Minifloat { exponent, fraction, specials })
}

macro_rules! dtypes {
    ($($variant:ident $element:ty,)* ; $($(#[$doc:meta])* $small:ident $name:literal $encoding:expr,)*) => {
        /// The type of a tensor's elements. Those that Rust lacks take a byte each, and are reached by
        /// [`cast`](crate::Tensor::cast) and [`bitcast`](crate::Tensor::bitcast).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($element), "`.")] $variant,)*
            $($(#[$doc])* $small,)*
        }

        $(impl TensorElement for $element {
            const DTYPE: DType = DType::$variant;
        })*

        impl DType {
            /// Every type that Rust has.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];
            /// Those, and the ones that it lacks.
            pub(crate) const EVERY: &'static [Self] = &[$(Self::$variant,)* $(Self::$small),*];

            /// The bytes in an element.
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$element>(),)*
                    _ => 1,
                }
            }

            const fn encoding(self) -> Encoding {
                match self {
                    $(Self::$variant => Encoding::Scalar(<$element>::REPRESENTATION),)*
                    $(Self::$small => $encoding,)*
                }
            }
        }

        impl fmt::Display for DType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad([$(stringify!($element),)* $($name),*][*self as usize])
            }
        }
    };
}

dtypes! {
    F32 f32,
    F64 f64,
    F16 f16,
    BF16 bf16,
    I32 i32,
    I64 i64,
    U32 u32,
    U64 u64,
    I8 i8,
    U8 u8,
    Bool bool,
    I16 i16,
    U16 u16,
    ;
    /// Integers from -8 to 7.
    I4 "i4" few_bits(4, true),
    /// Integers from 0 to 15.
    U4 "u4" few_bits(4, false),
    /// Integers from -2 to 1.
    I2 "i2" few_bits(2, true),
    /// Integers from 0 to 3.
    U2 "u2" few_bits(2, false),
    /// Floats of up to 448, with NaN and no infinity.
    F8E4M3FN "f8e4m3fn" minifloat(4, 3, Specials::Nan),
    /// Floats of up to 240, with NaN in the place of -0.
    F8E4M3FNUZ "f8e4m3fnuz" minifloat(4, 3, Specials::UnsignedZero),
    /// The upper byte of an `f16`.
    F8E5M2 "f8e5m2" minifloat(5, 2, Specials::Ieee),
    /// Floats of up to 57,344, with NaN in the place of -0.
    F8E5M2FNUZ "f8e5m2fnuz" minifloat(5, 2, Specials::UnsignedZero),
    /// The powers of two from 2^-127 to 2^127, and NaN.
    F8E8M0 "f8e8m0" minifloat(8, 0, Specials::Nan),
    /// Floats of up to 6, all finite.
    F4E2M1 "f4e2m1" minifloat(2, 1, Specials::None),
}

/// Evaluates `$body` with `$word` as the unsigned integer that is as wide as `$dtype`.
macro_rules! with_word {
    ($dtype:expr, $word:ident => $body:expr) => {
        $crate::dtype::with_type!($dtype.size(), $word, [1 => u8, 2 => u16, 4 => u32, _ => u64], $body)
    };
}

/// Evaluates `$body` with `$real` as `f64` if `$dtype` is that, and else as `f32`.
macro_rules! with_real {
    ($dtype:expr, $real:ident => $body:expr) => {
        $crate::dtype::with_type!($dtype, $real, [$crate::DType::F64 => f64, _ => f32], $body)
    };
}

macro_rules! with_type {
    ($value:expr, $name:ident, [$($pattern:pat => $type:ty),*], $body:expr) => {
        match $value {
            $($pattern => {
                type $name = $type;
                $body
            })*
        }
    };
}
pub(crate) use with_real;
pub(crate) use with_type;
pub(crate) use with_word;

impl DType {
    /// Whether it is a float, of any size.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F16 | Self::BF16)
            || matches!(self.encoding(), Encoding::Minifloat(_))
    }

    pub(crate) const fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool)
    }

    pub(crate) const fn is_byte(self) -> bool {
        matches!(self, Self::I8 | Self::U8)
    }

    /// The type in which arithmetic on it is done.
    pub(crate) const fn widened(self) -> Self {
        match self.encoding() {
            Encoding::Scalar(Representation::Native(_)) => self,
            Encoding::Scalar(Representation::Narrow { signed: true, .. }) => Self::I32,
            Encoding::Scalar(Representation::Narrow { signed: false, .. }) => Self::U32,
            _ => Self::F32,
        }
    }

    pub(crate) const fn is_signed(self) -> bool {
        matches!(self.widened(), Self::I32 | Self::I64)
    }

    /// Whether Rust has it.
    pub(crate) const fn is_rust(self) -> bool {
        (self as usize) < Self::ALL.len()
    }

    /// The bits that an element needs.
    pub(crate) const fn bits(self) -> usize {
        match self.encoding() {
            Encoding::Scalar(Representation::Narrow { bits, .. }) => bits as usize,
            Encoding::Minifloat(format) => format.bits() as usize,
            Encoding::Scalar(_) => 8 * self.size(),
        }
    }

    /// The type of a kernel's register that holds it.
    pub(crate) const fn ty(self) -> Type {
        if let Encoding::Scalar(representation) = self.encoding() { representation.ty() } else { Type::U32 }
    }

    /// A stored element in the type of its arithmetic.
    pub(crate) fn widen(self, stored: Node) -> Node {
        match self.encoding() {
            Encoding::Scalar(representation) => representation.widen(stored),
            Encoding::Minifloat(format) => format.widen(stored),
        }
    }

    /// A number of any type of arithmetic, as it is stored.
    pub(crate) fn narrow(self, number: Node) -> Node {
        match self.encoding() {
            Encoding::Scalar(representation) => representation.narrow(number),
            Encoding::Minifloat(format) => format.narrow(number),
        }
    }

    /// The greatest finite float of a type that has at most 8 bits.
    pub(crate) fn greatest_minifloat(self) -> Option<f64> {
        let Encoding::Minifloat(format) = self.encoding() else { return None };
        Some(Number::from_bits(self, format.greatest().into()).to_f64())
    }

    /// The least and the greatest value of a type that is not a float.
    pub(crate) fn range(self) -> [i128; 2] {
        let values = 1 << self.bits();
        match self {
            Self::Bool => [0, 1],
            _ if self.is_signed() => [-values / 2, values / 2 - 1],
            _ => [0, values - 1],
        }
    }

    /// The least and the greatest value.
    pub(crate) fn bounds(self) -> [Number; 2] {
        let greatest = self.greatest_minifloat().unwrap_or(f64::INFINITY);
        if self.is_float() { [-greatest, greatest].map(Number::Float) } else { self.range().map(Number::Integer) }
    }

    pub(crate) fn require_float(self) -> Result<()> {
        ensure!(self.is_float(), "check", "it takes floats, and the tensor holds {self}");
        Ok(())
    }

    pub(crate) fn require_same(self, other: Self) -> Result<()> {
        ensure!(self == other, "check", "the types {self} and {other} differ");
        Ok(())
    }
}
