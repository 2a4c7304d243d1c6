//! Operators and comparisons, which work component by component.

use std::iter::{Product, Sum};
use std::ops;

use super::{Bits, Flatten, Integer, IntoVal, Number, Numeric, Scalar, Signed, Val};
use crate::ir::{Operation, Type};
use crate::trace::Node;

/// The other operand of a `Val<T>`: a `T` or a `Val<T>`; or, where `T` is a vector, one scalar for every component.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an operand for a `Val<{T}>`",
    note = "as in Rust, both sides have one type: use `cast` to convert"
)]
pub trait Operand<T: Numeric>: IntoOperand<T> {}

#[diagnostic::do_not_recommend]
impl<T: Numeric, O: IntoOperand<T>> Operand<T> for O {}

/// What the tracer needs of an [`Operand`].
pub trait IntoOperand<T: Numeric>: Copy {
    /// Converts it.
    fn operand(self) -> Val<T>;
}

impl<T: Numeric> IntoOperand<T> for T {
    fn operand(self) -> Val<T> {
        self.into()
    }
}

impl<T: Numeric> IntoOperand<T> for Val<T> {
    fn operand(self) -> Self {
        self
    }
}

impl<T: Scalar, const N: usize> IntoOperand<[T; N]> for T {
    fn operand(self) -> Val<[T; N]> {
        Val([self.into(); N])
    }
}

impl<T: Scalar, const N: usize> IntoOperand<[T; N]> for Val<T> {
    fn operand(self) -> Val<[T; N]> {
        Val([self; N])
    }
}

impl<T: Numeric> Val<T> {
    /// Applies `function` to each pair of components.
    #[track_caller]
    pub(crate) fn zip_nodes(self, other: impl Operand<T>, function: impl Fn(Node, Node) -> Node) -> Self {
        self.zip_with(other.operand(), &function)
    }
}

macro_rules! binary {
    ($class:ident: $($name:ident $method:ident $assign:ident $assign_method:ident),*; $scalars:tt) => {$(
        impl<T: Numeric<Component: $class>, R: Operand<T>> ops::$name<R> for Val<T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: R) -> Self {
                self.zip_nodes(other, ops::$name::$method)
            }
        }

        impl<T: Numeric<Component: $class>, R: Operand<T>> ops::$assign<R> for Val<T> {
            #[track_caller]
            fn $assign_method(&mut self, other: R) {
                *self = ops::$name::$method(*self, other);
            }
        }

        scalar_on_the_left!($name $method $scalars);
    )*};
}

macro_rules! scalar_on_the_left {
    ($name:ident $method:ident [$($scalar:ty),*]) => {$(
        scalar_on_the_left!($name $method, $scalar, $scalar);
        scalar_on_the_left!($name $method, $scalar, [$scalar; N], N);
        scalar_on_the_left!($name $method, Val<$scalar>, [$scalar; N], N);
    )*};
    ($name:ident $method:ident, $left:ty, $right:ty $(, $count:ident)?) => {
        impl$(<const $count: usize>)? ops::$name<Val<$right>> for $left {
            type Output = Val<$right>;

            #[track_caller]
            fn $method(self, other: Val<$right>) -> Val<$right> {
                ops::$name::$method(IntoOperand::<$right>::operand(self), other)
            }
        }
    };
}

binary!(Number: Add add AddAssign add_assign, Sub sub SubAssign sub_assign, Mul mul MulAssign mul_assign,
    Div div DivAssign div_assign, Rem rem RemAssign rem_assign; [u32, i32, u64, i64, f32, f64]);
binary!(Bits: BitAnd bitand BitAndAssign bitand_assign, BitOr bitor BitOrAssign bitor_assign,
    BitXor bitxor BitXorAssign bitxor_assign; [u32, i32, u64, i64, bool]);

macro_rules! shifts {
    ($($name:ident $method:ident $assign:ident $assign_method:ident),*) => {$(
        /// The count is taken modulo the width, as in `wrapping_shl`.
        impl<T: Numeric<Component: Integer>, R: Operand<u32>> ops::$name<R> for Val<T> {
            type Output = Self;

            #[track_caller]
            fn $method(self, count: R) -> Self {
                let count = count.operand().node();
                self.map_nodes(|node| Node::apply(Operation::$name, &[node, count.cast(node.ty())]))
            }
        }

        impl<T: Numeric<Component: Integer>, R: Operand<u32>> ops::$assign<R> for Val<T> {
            #[track_caller]
            fn $assign_method(&mut self, count: R) {
                *self = ops::$name::$method(*self, count);
            }
        }

        shifts!(@plain $name $method: u32, i32, u64, i64);
    )*};
    (@plain $name:ident $method:ident: $($integer:ty),*) => {$(
        impl ops::$name<Val<u32>> for $integer {
            type Output = Val<$integer>;

            #[track_caller]
            fn $method(self, count: Val<u32>) -> Val<$integer> {
                ops::$name::$method(Val::from(self), count)
            }
        }
    )*};
}
shifts!(Shl shl ShlAssign shl_assign, Shr shr ShrAssign shr_assign);

impl<T: Numeric<Component: Signed>> ops::Neg for Val<T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.map_nodes(ops::Neg::neg)
    }
}

impl<T: Numeric<Component: Bits>> ops::Not for Val<T> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        self.map_nodes(ops::Not::not)
    }
}

/// Adds from left to right, unrolled.
impl<T: Numeric<Component: Number>> Sum for Val<T> {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.reduce(ops::Add::add).unwrap_or_else(Self::zero)
    }
}

/// Multiplies from left to right, unrolled.
impl<T: Numeric<Component: Number>> Product for Val<T> {
    fn product<I: Iterator<Item = Self>>(factors: I) -> Self {
        factors.reduce(ops::Mul::mul).unwrap_or_else(|| Self::assemble(&mut |ty| Node::number(ty, 1)))
    }
}

macro_rules! comparisons {
    ($($method:ident $sign:literal),*) => {$(
        #[doc = concat!("`self ", $sign, " other`, as Rust has it.")]
        #[track_caller]
        pub fn $method(self, other: impl IntoVal<Val = Self>) -> Val<bool> {
            Val(self.node().$method(other.into_val().node()))
        }
    )*};
}

impl<T: Number> Val<T> {
    comparisons!(eq "==", ne "!=", lt "<", le "<=", gt ">", ge ">=");
}

impl<T: Numeric<Component: Number>> Val<T> {
    /// The smaller of the two. A NaN loses to a number.
    #[track_caller]
    pub fn min(self, other: impl Operand<T>) -> Self {
        self.zip_nodes(other, Node::min)
    }

    /// The greater of the two. A NaN loses to a number.
    #[track_caller]
    pub fn max(self, other: impl Operand<T>) -> Self {
        self.zip_nodes(other, Node::max)
    }

    /// The remainder that is never negative.
    #[track_caller]
    pub fn rem_euclid(self, divisor: impl Operand<T>) -> Self {
        self.zip_nodes(divisor, |x, y| {
            if x.ty() == x.ty().unsigned() { x % y } else { (x % y).unless((x % y).lt(0), x % y + y.abs()) }
        })
    }

    /// The whole quotient that leaves [`rem_euclid`](Self::rem_euclid).
    #[track_caller]
    pub fn div_euclid(self, divisor: impl Operand<T>) -> Self {
        self.zip_nodes(divisor, |x, y| {
            let whole = if x.ty().is_float() { (x / y).trunc() } else { x / y };
            if x.ty() == x.ty().unsigned() {
                whole
            } else {
                whole.unless((x % y).lt(0) & y.ne(0), y.gt(0).select(whole - 1, whole + 1))
            }
        })
    }

    /// Halfway between the two, with no overflow. Integers round towards zero.
    #[track_caller]
    pub fn midpoint(self, other: impl Operand<T>) -> Self {
        self.zip_nodes(other, |x, y| {
            if x.ty().is_float() {
                return (x.abs().lt(1) | y.abs().lt(1)).select((x + y) * 0.5, x * 0.5 + y * 0.5);
            }
            let floor = ((x ^ y) >> 1) + (x & y);
            floor + (floor.lt(0).cast(x.ty()) & (x ^ y))
        })
    }

    /// `self`, held between `low` and `high`. A NaN stays one, and `high` wins if the bounds cross.
    #[track_caller]
    pub fn clamp(self, low: impl Operand<T>, high: impl Operand<T>) -> Self {
        let raised =
            self.zip_nodes(low, |x, low| if x.ty().is_float() { x.unless(x.lt(low), low) } else { x.max(low) });
        raised.zip_nodes(high, |x, high| if x.ty().is_float() { x.unless(x.gt(high), high) } else { x.min(high) })
    }
}

impl<T: Numeric<Component: Signed>> Val<T> {
    /// The magnitude. That of the least integer wraps to itself.
    #[track_caller]
    pub fn abs(self) -> Self {
        self.map_nodes(Node::abs)
    }

    /// As Rust's `signum`: for a float ±1 by its sign, or NaN; for an integer -1, 0 or 1.
    #[track_caller]
    pub fn signum(self) -> Self {
        self.map_nodes(|x| match x.ty() {
            ty @ (Type::F32 | Type::F64) => Node::number(ty, 1).copysign(x).unless(x.is_nan(), x),
            _ => x.max(-1).min(1),
        })
    }
}

impl<T: Scalar> Val<T> {
    /// Converts as Rust's `as` does: integers wrap, floats round to the nearest, and a float becomes an integer by
    /// dropping its fraction and saturating, with NaN as 0. A number is `true` if it is not zero.
    #[track_caller]
    pub fn cast<U: Scalar>(self) -> Val<U> {
        Val(T::REPRESENTATION.cast(self.node(), U::REPRESENTATION))
    }
}

impl<T: Scalar, const N: usize> Val<[T; N]> {
    /// Casts each component to `U`.
    pub fn cast<U: Scalar>(self) -> Val<[U; N]> {
        self.map(Val::<T>::cast)
    }
}
