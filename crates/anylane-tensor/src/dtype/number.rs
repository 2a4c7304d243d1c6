//! Single values on the host.

use std::fmt;

use anylane_core::{Error, ErrorExt, Result};
use anylane_kernel::ir::Type;
use anylane_kernel::trace::Node;
use half::{bf16, f16};

use super::{DType, TensorElement};

/// One value of any of the types, on the host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Float(f64),
    Integer(i128),
}

/// The bits of arithmetic on constants.
fn folded(node: Node) -> u64 {
    node.value().constant().unwrap_or(0)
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
            _ if dtype.is_float() => Self::from_bits(DType::F32, folded(dtype.widen(Node::constant(Type::U32, bits)))),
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
            _ if dtype.is_float() => Some(folded(dtype.narrow(Node::number(Type::F64, float)))),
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

impl From<i64> for Number {
    fn from(integer: i64) -> Self {
        Self::Integer(integer.into())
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
