//! The element-wise methods and operators of a tensor.

use anylane_core::{Result, during};

use super::{Binary, Formula, Unary};
use crate::dtype::Number;
use crate::{DType, Tensor, TensorElement};

/// The other operand of an element-wise operation: a tensor, or a plain number of any type.
///
/// Beside floats, a number is rounded to their type; one beyond its range is used as it is, and the result is rounded.
/// Beside integers, any number compares exactly, and arithmetic takes only an integer of their type.
#[expect(private_bounds)]
pub trait TensorOperand: AsOperand {}
impl<T: AsOperand> TensorOperand for T {}

#[derive(Clone, Copy)]
pub(crate) enum Operand<'a> {
    Tensor(&'a Tensor),
    Scalar(Number),
}

pub(crate) trait AsOperand {
    fn operand(&self) -> Operand<'_>;
}

impl AsOperand for &Tensor {
    fn operand(&self) -> Operand<'_> {
        Operand::Tensor(self)
    }
}

impl AsOperand for Tensor {
    fn operand(&self) -> Operand<'_> {
        Operand::Tensor(self)
    }
}

impl<T: TensorElement> AsOperand for T {
    fn operand(&self) -> Operand<'_> {
        Operand::Scalar(Number::of(*self))
    }
}

macro_rules! unary {
    ($($(#[$doc:meta])* $method:ident $operation:ident;)*) => {$(
        $(#[$doc])*
        pub fn $method(&self) -> Result<Self> {
            self.unary(stringify!($method), Unary::$operation)
        }
    )*};
}

macro_rules! binary {
    ($($(#[$doc:meta])* $method:ident $operation:ident;)*) => {$(
        $(#[$doc])*
        pub fn $method(&self, other: impl TensorOperand) -> Result<Self> {
            binary(stringify!($method), Binary::$operation, self, other.operand(), false)
        }
    )*};
}

/// `other` is on the right, unless it is a scalar that `is_first`.
pub(super) fn binary(
    name: &'static str,
    operation: Binary,
    x: &Tensor,
    other: Operand<'_>,
    is_first: bool,
) -> Result<Tensor> {
    during(name, || match other {
        Operand::Tensor(y) => Formula::of([x, y], |formula, [x, y]| formula.binary(operation, x, y)),
        Operand::Scalar(y) => Formula::of([x], |formula, [x]| formula.with_scalar(operation, x, y, is_first)),
    })
}

/// Operations on each element. Shapes broadcast as in NumPy, and the arithmetic is that of kernels: integers wrap, and
/// half floats are computed in `f32` and rounded. `+ - * / % & | ^`, `-` and `!` give a `Result` too.
///
/// `+=` and its kin cannot return an error. One that fails leaves a tensor whose every use returns it.
impl Tensor {
    binary! {
        /// The sum.
        add Add;
        /// The difference.
        sub Sub;
        /// The product of each two elements.
        mul Mul;
        /// The quotient. That of integers drops its fraction, and is 0 for a divisor of 0.
        div Div;
        /// The remainder, with the sign of this tensor's element.
        rem Rem;
        /// Each element to a power.
        pow Pow;
        /// The greater of each two elements, or NaN if either is.
        maximum Max;
        /// The smaller of each two elements, or NaN if either is.
        minimum Min;
        /// `==`, as a tensor of `bool`.
        eq Eq;
        /// `!=`, as a tensor of `bool`.
        ne Ne;
        /// `<`, as a tensor of `bool`.
        lt Lt;
        /// `<=`, as a tensor of `bool`.
        le Le;
        /// `>`, as a tensor of `bool`.
        gt Gt;
        /// `>=`, as a tensor of `bool`.
        ge Ge;
    }

    unary! {
        /// The magnitudes.
        abs Abs;
        /// -1, 0 or 1, by the sign.
        sign Sign;
        /// The square roots of floats.
        sqrt Sqrt;
        /// The exponentials of floats.
        exp Exp;
        /// The natural logarithms of floats.
        ln Ln;
        /// The sines of floats.
        sin Sin;
        /// The cosines of floats.
        cos Cos;
        /// The hyperbolic tangents of floats.
        tanh Tanh;
        /// The error function of floats.
        erf Erf;
        /// Floats, rounded down.
        floor Floor;
        /// Floats, rounded up.
        ceil Ceil;
        /// Floats, rounded to the nearest whole number, with ties to the even one.
        round_ties_even Round;
        /// Which floats are NaN.
        is_nan IsNan;
    }

    /// Converts as Rust's `as` does: integers wrap, floats round to the nearest, and a float becomes an integer by
    /// dropping its fraction and saturating, with NaN as 0. A number is `true` if it is not zero.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        during("cast", || Formula::of([self], |formula, [x]| Ok(formula.cast(x, dtype))))
    }

    /// Each element, held between `least` and `greatest`. A NaN stays.
    pub fn clamp(&self, least: impl TensorOperand, greatest: impl TensorOperand) -> Result<Self> {
        let bounds = [(Binary::Max, least.operand()), (Binary::Min, greatest.operand())];
        during("clamp", || {
            Formula::of([self], |formula, [x]| {
                bounds.into_iter().try_fold(x, |x, (operation, bound)| match bound {
                    Operand::Tensor(bound) => {
                        formula.input(bound).and_then(|bound| formula.binary(operation, x, bound))
                    }
                    Operand::Scalar(bound) => formula.with_scalar(operation, x, bound, false),
                })
            })
        })
    }

    /// `then` where this tensor of `bool` is true, and `otherwise` elsewhere. At least one of them is a tensor,
    /// and a number that is too large for its type is an error.
    pub fn select(&self, then: impl TensorOperand, otherwise: impl TensorOperand) -> Result<Self> {
        during("select", || self.select_from([then.operand(), otherwise.operand()]))
    }

    fn select_from(&self, choices: [Operand<'_>; 2]) -> Result<Self> {
        let ([Operand::Tensor(typed), _] | [_, Operand::Tensor(typed)]) = choices else {
            bail!("select", "both choices are plain numbers, so the result has no type");
        };
        Formula::of([self], |formula, [condition]| {
            let [then, otherwise] = choices.map(|choice| match choice {
                Operand::Tensor(tensor) => formula.input(tensor),
                Operand::Scalar(number) => formula.number(typed.dtype(), number),
            });
            formula.select(condition, then?, otherwise?)
        })
    }

    pub(crate) fn unary(&self, name: &'static str, operation: Unary) -> Result<Self> {
        during(name, || Formula::of([self], |formula, [x]| formula.unary(operation, x)))
    }

    /// Itself if it holds floats, and else as `f64`.
    pub(crate) fn to_floats(&self) -> Result<Self> {
        self.cast(if self.dtype().is_float() { self.dtype() } else { DType::F64 })
    }

    /// In the type of its arithmetic. What it only repeats is converted once.
    pub(crate) fn widened(&self) -> Result<Self> {
        match self.dtype().widened() {
            wide if wide == self.dtype() => Ok(self.clone()),
            wide => self.unbroadcast().cast(wide)?.broadcast_to(self.shape()),
        }
    }

    /// As [`Self::cast`], where the result lies in memory as this tensor does.
    pub(crate) fn converted(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() {
            Ok(self.clone())
        } else {
            Formula::in_any_order([self], |formula, [x]| Ok(formula.cast(x, dtype)))
        }
    }
}
