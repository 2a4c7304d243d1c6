//! The operators on each element alone.

use anylane_core::Result;

use super::call::invalid;
use super::{ANY, Body, Call, Node, Operator, Point};
use crate::elementwise::{Binary, Formula, Term, Unary};
use crate::layout::{Shape, broadcast};
use crate::proto::types::dtype_of;
use crate::smooth::Activation;
use crate::{DType, Tensor};

const fn pointwise(
    name: &'static str,
    inputs: [usize; 2],
    attributes: &'static str,
    body: fn(&mut Point<'_>) -> Result<Term>,
) -> Operator {
    Operator::new(name, inputs, attributes, 1, Body::Pointwise(body))
}

macro_rules! unary {
    ($name:literal, $operation:expr) => {
        pointwise($name, [1, 1], "", |point| point.formula.unary($operation, point.term(0)?))
    };
}

macro_rules! binary {
    ($name:literal, $operation:ident) => {
        pointwise($name, [2, 2], "", |point| point.formula.binary(Binary::$operation, point.term(0)?, point.term(1)?))
    };
}

pub(super) static OPERATORS: &[Operator] = &[
    unary!("Abs", Unary::Abs),
    unary!("Ceil", Unary::Ceil),
    unary!("Cos", Unary::Cos),
    unary!("Erf", Unary::Erf),
    unary!("Exp", Unary::Exp),
    unary!("Floor", Unary::Floor),
    unary!("IsNaN", Unary::IsNan),
    unary!("Log", Unary::Ln),
    unary!("Neg", Unary::Neg),
    unary!("Not", Unary::Not),
    unary!("Reciprocal", Unary::Recip),
    unary!("Relu", Unary::Activate(Activation::Relu)),
    unary!("Round", Unary::Round),
    unary!("Sigmoid", Unary::Sigmoid),
    unary!("Sign", Unary::Sign),
    unary!("Sin", Unary::Sin),
    unary!("Sqrt", Unary::Sqrt),
    unary!("Tanh", Unary::Tanh),
    binary!("Add", Add),
    binary!("And", And),
    binary!("Div", Div),
    binary!("Equal", Eq),
    binary!("Greater", Gt),
    binary!("GreaterOrEqual", Ge),
    binary!("Less", Lt),
    binary!("LessOrEqual", Le),
    binary!("Mul", Mul),
    binary!("Or", Or),
    binary!("Sub", Sub),
    binary!("Xor", Xor),
    pointwise("Cast", [1, 1], "to saturate round_mode", |point| {
        Ok(point.formula.cast(point.term(0)?, dtype_of(point.node.required("to")?)?))
    }),
    pointwise("Clip", [1, 3], "", clip),
    pointwise("Gelu", [1, 1], "approximate", |point| {
        point.formula.unary(Unary::Activate(gelu_form(point.node)?), point.term(0)?)
    }),
    pointwise("HardSigmoid", [1, 1], "alpha beta", |point| {
        point.hard_sigmoid(point.node.float("alpha").unwrap_or(0.2), point.node.float("beta").unwrap_or(0.5))
    }),
    pointwise("HardSwish", [1, 1], "", |point| {
        let gate = point.hard_sigmoid(1.0 / 6.0, 0.5)?;
        point.formula.binary(Binary::Mul, point.term(0)?, gate)
    }),
    pointwise("LeakyRelu", [1, 1], "alpha", leaky_relu),
    pointwise("Mod", [2, 2], "fmod", modulo),
    pointwise("Pow", [2, 2], "", power),
    pointwise("Where", [3, 3], "", |point| point.formula.select(point.term(0)?, point.term(1)?, point.term(2)?)),
    Operator::one("CastLike", [2, 2], "saturate round_mode", |call| call.tensor(0)?.cast(call.tensor(1)?.dtype()))
        .reading(1),
    Operator::one("Max", [1, ANY], "", |call| joined(call, Binary::Max)),
    Operator::one("Mean", [1, ANY], "", mean),
    Operator::one("Min", [1, ANY], "", |call| joined(call, Binary::Min)),
    Operator::one("Sum", [1, ANY], "", |call| joined(call, Binary::Add)),
];

pub(in crate::onnx) fn gelu_form(node: &Node) -> Result<Activation> {
    Ok(if node.choice("approximate", &["none", "tanh"])? == "tanh" { Activation::GeluTanh } else { Activation::Gelu })
}

impl Point<'_> {
    fn optional(&self, index: usize) -> Option<Term> {
        *self.terms.get(index)?
    }

    fn term(&self, index: usize) -> Result<Term> {
        self.optional(index).ok_or_else(|| invalid(format_args!("input {index} is missing")))
    }

    fn hard_sigmoid(&mut self, slope: f64, middle: f64) -> Result<Term> {
        let steps = [(Binary::Mul, slope), (Binary::Add, middle), (Binary::Min, 1.0), (Binary::Max, 0.0)];
        steps.into_iter().try_fold(self.term(0)?, |x, (operation, number)| self.formula.with(operation, x, number))
    }
}

fn clip(point: &mut Point<'_>) -> Result<Term> {
    let bounds = [(Binary::Max, point.optional(1)), (Binary::Min, point.optional(2))];
    bounds.into_iter().try_fold(point.term(0)?, |x, (operation, bound)| {
        bound.map_or(Ok(x), |bound| point.formula.binary(operation, x, bound))
    })
}

fn leaky_relu(point: &mut Point<'_>) -> Result<Term> {
    let (x, slope) = (point.term(0)?, point.node.float("alpha").unwrap_or(0.01));
    let (is_negative, leak) = (point.formula.with(Binary::Lt, x, 0.0)?, point.formula.with(Binary::Mul, x, slope)?);
    point.formula.select(is_negative, leak, x)
}

/// Without `fmod`, the result has the divisor's sign.
fn modulo(point: &mut Point<'_>) -> Result<Term> {
    let (x, divisor, formula) = (point.term(0)?, point.term(1)?, &mut *point.formula);
    let rest = formula.binary(Binary::Rem, x, divisor)?;
    if point.node.flag("fmod", false) {
        return Ok(rest);
    }
    let signs = [formula.with(Binary::Lt, rest, 0.0)?, formula.with(Binary::Lt, divisor, 0.0)?];
    let (differ, is_some) = (formula.binary(Binary::Xor, signs[0], signs[1])?, formula.with(Binary::Ne, rest, 0.0)?);
    let (is_wrong, moved) =
        (formula.binary(Binary::And, differ, is_some)?, formula.binary(Binary::Add, rest, divisor)?);
    let floored = formula.select(is_wrong, moved, rest)?;
    if !x.dtype.is_float() {
        return Ok(floored);
    }
    // A zero has the divisor's sign too.
    let [negative, positive] = [-0.0, 0.0].map(|zero| formula.number(x.dtype, zero));
    let zero = formula.select(signs[1], negative?, positive?)?;
    formula.select(is_some, floored, zero)
}

/// The exponent may have another type.
fn power(point: &mut Point<'_>) -> Result<Term> {
    let (base, exponent, formula) = (point.term(0)?, point.term(1)?, &mut *point.formula);
    let wide = match base.dtype.is_float() {
        false if exponent.dtype.is_float() => DType::F64,
        false if exponent.dtype.size() > base.dtype.size() => exponent.dtype,
        true if exponent.dtype == DType::F64 && formula.known(exponent).is_none() => DType::F64,
        _ => base.dtype.widened(),
    };
    let x = formula.cast(base, wide);
    let result = match formula.known(exponent).map(|number| number.to_f64()) {
        Some(times @ (2.0 | 3.0)) => {
            (1..times as usize).try_fold(x, |power, _| formula.binary(Binary::Mul, power, x))?
        }
        _ => match formula.known(exponent).filter(|_| wide.is_float()) {
            Some(number) => formula.with_plain(Binary::Pow, x, number, false)?,
            None => formula.power(x, exponent)?,
        },
    };
    Ok(formula.cast(result, base.dtype))
}

/// Half floats are rounded once.
fn joined(call: &Call<'_>, operation: Binary) -> Result<Tensor> {
    let first = call.tensor(0)?;
    let join = |all: Tensor, index| {
        let next = call.tensor(index)?;
        first.check_partner(next)?;
        Formula::of([&all, &next.widened()?], |formula, [a, b]| formula.binary(operation, a, b))
    };
    (1..call.inputs.len()).try_fold(first.widened()?, join)?.cast(first.dtype())
}

fn mean(call: &Call<'_>) -> Result<Tensor> {
    let terms = (0..call.inputs.len()).map(|index| call.tensor(index)).collect::<Result<Vec<_>>>()?;
    let shape = terms.iter().try_fold(Shape::new(), |shape, term| broadcast(&shape, term.shape()))?;
    let layers = terms.iter().map(|term| term.broadcast_to(&shape)?.unsqueeze(0)).collect::<Result<Vec<_>>>()?;
    Tensor::concat(&layers, 0)?.mean(&[0])?.cast(terms[0].dtype())
}
