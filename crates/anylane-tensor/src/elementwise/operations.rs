//! What each element-wise operation takes and computes.

use std::f64::consts::FRAC_1_SQRT_2;

use anylane_core::Result;
use anylane_kernel::ir::Type;
use anylane_kernel::math;
use anylane_kernel::trace::{self, Node, Nodes};

use crate::DType;
use crate::activation::{Activation, Arithmetic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Neg,
    Abs,
    Sign,
    Not,
    Sqrt,
    Recip,
    Exp,
    Ln,
    Sin,
    Cos,
    Tanh,
    Erf,
    Floor,
    Ceil,
    Round,
    IsNan,
    Sigmoid,
    Activate(Activation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Pow,
    /// The length of a vector of two floats.
    Hypot,
    Max,
    Min,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    And,
    Or,
    Xor,
}

fn require_number(dtype: DType) -> Result<()> {
    ensure!(dtype != DType::Bool, "check", "it takes numbers, and the tensor holds bool");
    Ok(())
}

fn require_bits(dtype: DType) -> Result<()> {
    ensure!(!dtype.is_float(), "check", "it takes bool or integers, and the tensor holds {dtype}");
    Ok(())
}

impl Unary {
    pub fn result_type(self, dtype: DType) -> Result<DType> {
        match self {
            Self::Neg | Self::Abs | Self::Sign | Self::Activate(Activation::Relu) => require_number(dtype)?,
            Self::Not => require_bits(dtype)?,
            _ => dtype.require_float()?,
        }
        Ok(if self == Self::IsNan { DType::Bool } else { dtype })
    }

    pub fn trace(self, x: Node) -> Node {
        let (ty, one) = (x.ty(), Node::number(x.ty(), 1));
        match self {
            Self::Neg if ty == ty.unsigned() => Node::zero(ty) - x,
            Self::Neg => -x,
            Self::Abs if ty == ty.unsigned() => x,
            Self::Abs => x.abs(),
            Self::Sign => x.unless(x.gt(0), 1).unless(x.lt(0), -1),
            Self::Not => !x,
            Self::Sqrt => x.sqrt(),
            Self::Recip => one / x,
            Self::Exp => math::exp(x),
            Self::Ln => math::ln(x),
            Self::Sin => math::sin(x),
            Self::Cos => math::cos(x),
            Self::Tanh => math::tanh(x),
            Self::Erf => math::erf(x),
            Self::Floor => x.floor(),
            Self::Ceil => x.ceil(),
            Self::Round => x.round_even(),
            Self::IsNan => x.is_nan(),
            Self::Sigmoid => {
                let odds = (-x.abs()).exp_nonpositive();
                x.ge(0).select(one, odds) / (odds + 1)
            }
            Self::Activate(Activation::Gelu) if ty == Type::F64 => x * 0.5 * (math::erf(x * FRAC_1_SQRT_2) + 1),
            Self::Activate(Activation::Relu) => x.at_least(Node::zero(ty)),
            Self::Activate(activation) => activation.apply(x),
        }
    }
}

impl Binary {
    pub fn compares(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }

    pub fn result_type(self, dtype: DType) -> Result<DType> {
        match self {
            _ if self.compares() => Ok(DType::Bool),
            Self::Max | Self::Min => Ok(dtype),
            Self::And | Self::Or | Self::Xor => require_bits(dtype).map(|()| dtype),
            _ => require_number(dtype).map(|()| dtype),
        }
    }

    pub fn trace(self, a: Node, b: Node) -> Node {
        let ty = a.ty();
        match self {
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            _ if ty == Type::Bool => self.trace(a.cast(Type::U32), b.cast(Type::U32)).cast(ty),
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Rem => a % b,
            Self::Pow if ty.is_float() => math::powf(a, b),
            Self::Pow => whole_power(a, b),
            Self::Hypot => math::norm::length(ty, &[a, b]),
            Self::Max if ty.is_float() => a.unless(a.lt(b) | b.is_nan(), b),
            Self::Min if ty.is_float() => a.unless(a.gt(b) | b.is_nan(), b),
            Self::Max => a.max(b),
            Self::Min => a.min(b),
            Self::Eq => a.eq(b),
            Self::Ne => a.ne(b),
            Self::Lt => a.lt(b),
            Self::Le => a.le(b),
            Self::Gt => a.gt(b),
            Self::Ge => a.ge(b),
        }
    }
}

/// By squaring, and wrapping. A negative exponent gives the whole part of the fraction.
fn whole_power(base: Node, exponent: Node) -> Node {
    let one = Node::number(base.ty(), 1);
    let power = trace::repeat(&[one, base, exponent.bits()], |state| {
        let (power, square, bits) = (state[0], state[1], state[2]);
        trace::exit_if(bits.eq(0));
        Nodes::from_slice(&[power.unless((bits & 1).eq(1), power * square), square * square, bits >> 1])
    })[0];
    power.unless(exponent.lt(0) & base.ne(1) & base.ne(-1), 0)
}
