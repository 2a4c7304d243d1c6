//! The methods of floats and of vectors of floats.

use super::{Flatten, Float, Numeric, Operand, Val};
use crate::ir::Type;
use crate::math;
use crate::trace::{Node, Nodes};

macro_rules! componentwise {
    ($($(#[$doc:meta])* $method:ident => $function:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $method(self) -> Self {
            self.map_nodes($function)
        }
    )*};
}

/// The kernel guide lists the error of each function that is not exact.
impl<T: Numeric<Component: Float>> Val<T> {
    componentwise! {
        /// The square root.
        sqrt => Node::sqrt;
        /// `1 / self`.
        recip => |x| Node::number(x.ty(), 1) / x;
        /// The greatest whole number that is not above this one.
        floor => Node::floor;
        /// The least whole number that is not below this one.
        ceil => Node::ceil;
        /// The whole part.
        trunc => Node::trunc;
        /// What is left without the whole part.
        fract => |x| x - x.trunc();
        /// The nearest whole number, with ties away from zero.
        round => |x| {
            let whole = x.trunc();
            whole.unless((x - whole).abs().ge(0.5), whole + x.lt(0).select(Node::number(x.ty(), -1), 1))
        };
        /// The nearest whole number, with ties to the even one.
        round_ties_even => Node::round_even;
        /// The sine of an angle in radians.
        sin => math::sin;
        /// The cosine of an angle in radians.
        cos => math::cos;
        /// The tangent of an angle in radians.
        tan => math::tan;
        /// The arcsine, in radians.
        asin => math::asin;
        /// The arccosine, in radians.
        acos => math::acos;
        /// The arctangent, in radians.
        atan => math::atan;
        /// The hyperbolic tangent.
        tanh => math::tanh;
        /// The error function.
        erf => math::erf;
        /// `e` to this power.
        exp => math::exp;
        /// The natural logarithm.
        ln => math::ln;
    }

    /// The angle of the point `(x, self)`, in radians from -π to π.
    #[track_caller]
    pub fn atan2(self, x: impl Operand<T>) -> Self {
        self.zip_nodes(x, math::atan2)
    }

    /// `self` to a power.
    #[track_caller]
    pub fn powf(self, exponent: impl Operand<T>) -> Self {
        self.zip_nodes(exponent, math::powf)
    }

    /// This magnitude with the sign of another number.
    #[track_caller]
    pub fn copysign(self, sign: impl Operand<T>) -> Self {
        self.zip_nodes(sign, Node::copysign)
    }

    /// `self * factor + addend`, rounded once. WebGPU and Metal may round the product too.
    #[track_caller]
    pub fn mul_add(self, factor: impl Operand<T>, addend: impl Operand<T>) -> Self {
        let triples = self.nodes().into_iter().zip(factor.operand().nodes()).zip(addend.operand().nodes());
        Self::from_nodes(&triples.map(|((a, b), c)| a.mul_add(b, c)).collect::<Nodes>())
    }

    /// `self * (1 - amount) + other * amount`.
    #[track_caller]
    pub fn mix(self, other: impl Operand<T>, amount: impl Operand<T>) -> Self {
        let amount = amount.operand();
        self * amount.map_nodes::<T>(|t| Node::number(t.ty(), 1) - t) + other.operand() * amount
    }

    /// 0 up to `low`, 1 from `high` on, and a smooth cubic between them.
    #[track_caller]
    pub fn smoothstep(self, low: impl Operand<T>, high: impl Operand<T>) -> Self {
        ((self - low) / (high.operand() - low)).map_nodes(|t| {
            let t = t.max(0).min(1);
            t * t * (Node::number(t.ty(), 3) - t * 2)
        })
    }
}

impl<T: Float> Val<T> {
    /// Whether this is not a number.
    #[track_caller]
    pub fn is_nan(self) -> Val<bool> {
        Val(self.node().is_nan())
    }

    /// Whether this is neither infinite nor NaN.
    #[track_caller]
    pub fn is_finite(self) -> Val<bool> {
        let x = self.node();
        Val(if x.ty() == Type::F32 { (x.bits() & 0x7fff_ffff).lt(0x7f80_0000) } else { x.abs().le(f64::MAX) })
    }
}

macro_rules! raw_bits {
    ($($float:ty, $bits:ty, $ty:expr;)*) => {$(
        impl Val<$float> {
            /// The bits of the number.
            #[track_caller]
            pub fn to_bits(self) -> Val<$bits> {
                Val(self.node().bits())
            }

            /// The number with these bits.
            #[track_caller]
            pub fn from_bits(bits: Val<$bits>) -> Self {
                Self(bits.node().bitcast($ty))
            }
        }
    )*};
}

raw_bits! {
    f32, u32, Type::F32;
    f64, u64, Type::F64;
}
