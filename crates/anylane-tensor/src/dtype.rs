//! The types of a tensor's elements.

use std::fmt;

use anylane_core::{Error, ErrorExt, Result};
use anylane_kernel::ir::Type;
use anylane_kernel::lang::{Representation, Represented, Scalar};
use half::{bf16, f16};

/// A Rust type that a tensor can hold.
pub trait TensorElement: Scalar {
    /// Its [`DType`].
    const DTYPE: DType;
}

macro_rules! dtypes {
    ($($variant:ident $element:ty,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", stringify!($element), "`.")] $variant,)*
        }

        $(impl TensorElement for $element {
            const DTYPE: DType = DType::$variant;
        })*

        impl DType {
            /// Every type.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The bytes in an element.
            pub const fn size(self) -> usize {
                [$(size_of::<$element>()),*][self as usize]
            }

            pub(crate) const fn representation(self) -> Representation {
                [$(<$element>::REPRESENTATION),*][self as usize]
            }
        }

        impl fmt::Display for DType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad([$(stringify!($element)),*][*self as usize])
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
    /// Whether it is `f32`, `f64`, `f16` or `bf16`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F16 | Self::BF16)
    }

    pub(crate) const fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool)
    }

    pub(crate) const fn is_byte(self) -> bool {
        matches!(self, Self::I8 | Self::U8)
    }

    /// The type in which arithmetic on it is done.
    pub(crate) const fn widened(self) -> Self {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            Self::I8 => Self::I32,
            Self::U8 => Self::U32,
            _ => self,
        }
    }

    /// The type of a kernel's register that holds it.
    pub(crate) const fn ty(self) -> Type {
        self.representation().ty()
    }

    /// The least and the greatest value of a type that is not a float.
    pub(crate) fn range(self) -> [i128; 2] {
        let values = 1 << (8 * self.size());
        match self {
            Self::Bool => [0, 1],
            Self::I8 | Self::I32 | Self::I64 => [-values / 2, values / 2 - 1],
            _ => [0, values - 1],
        }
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

/// One value of any of the types, on the host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Float(f64),
    Integer(i128),
}

impl Number {
    pub fn of<T: TensorElement>(value: T) -> Self {
        let mut bits = 0;
        value.leaves(&mut |leaf| bits = leaf);
        Self::from_bits(T::DTYPE, bits)
    }

    pub fn from_bits(dtype: DType, bits: u64) -> Self {
        match dtype {
            DType::F32 => Self::Float(f32::from_bits(bits as u32).into()),
            DType::F64 => Self::Float(f64::from_bits(bits)),
            DType::F16 => Self::Float(f16::from_bits(bits as u16).into()),
            DType::BF16 => Self::Float(bf16::from_bits(bits as u16).into()),
            _ => {
                let [least, greatest] = dtype.range();
                Self::Integer(((i128::from(bits) - least) & (greatest - least)) + least)
            }
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Float(float) => float,
            Self::Integer(integer) => integer as f64,
        }
    }

    /// Its value, if that is an integer. One beyond 128 bits saturates.
    pub fn whole(self) -> Option<i128> {
        match self {
            Self::Float(float) => (float.fract() == 0.0).then_some(float as i128),
            Self::Integer(integer) => Some(integer),
        }
    }

    /// The nearest float of `dtype`, unless that overflows.
    pub fn nearest(self, dtype: DType) -> Option<f64> {
        self.bits(dtype).ok().map(|bits| Self::from_bits(dtype, bits).to_f64())
    }

    /// The bits of the nearest float of that type, or of that very integer. A finite number never becomes infinite.
    pub fn bits(self, dtype: DType) -> Result<u64> {
        let float = self.to_f64();
        let bits = match dtype {
            DType::F32 => Some((float as f32).to_bits().into()),
            DType::F64 => Some(float.to_bits()),
            DType::F16 => Some(f16::from_f64(float).to_bits().into()),
            DType::BF16 => Some(bf16::from_f64(float).to_bits().into()),
            _ => {
                let [least, greatest] = dtype.range();
                let held = self.whole().filter(|whole| (least..=greatest).contains(whole));
                held.map(|whole| (whole & (greatest - least)) as u64)
            }
        };
        bits.filter(|&bits| Self::from_bits(dtype, bits).to_f64().is_finite() == float.is_finite()).ok_or_else(|| {
            Error::argument("check", format_args!("{self} is not a value of the type {dtype}: `cast` the tensor first"))
        })
    }
}

impl From<f64> for Number {
    fn from(float: f64) -> Self {
        Self::Float(float)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(float) => float.fmt(f),
            Self::Integer(integer) => integer.fmt(f),
        }
    }
}
