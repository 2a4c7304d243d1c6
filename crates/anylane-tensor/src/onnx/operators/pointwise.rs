//! The operators on each element alone.

use anylane_core::Result;

use super::call::invalid;
use super::{ANY, Attributes, Call, Eval, Operator, Pointwise, PointwiseCall};
use crate::activation::Activation;
use crate::elementwise::{Binary, Formula, Term, Unary};
use crate::layout::{Shape, broadcast};
use crate::proto::types::dtype_of;
use crate::{DType, Tensor};

const fn pointwise(name: &'static str, inputs: [usize; 2], attributes: &'static str, body: Pointwise) -> Operator {
    Operator::new(name, inputs, attributes, 1, Eval::Pointwise(body))
}

macro_rules! unary {
    ($name:literal, $operation:expr) => {
        pointwise($name, [1, 1], "", |call| call.formula.unary($operation, call.term(0)?))
    };
}

macro_rules! binary {
    ($name:literal, $operation:ident) => {
        pointwise($name, [2, 2], "", |call| call.formula.binary(Binary::$operation, call.term(0)?, call.term(1)?))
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
    pointwise("Cast", [1, 1], "to saturate round_mode", |call| {
        Ok(call.formula.cast(call.term(0)?, dtype_of(call.attributes.required("to")?)?))
    }),
    pointwise("Clip", [1, 3], "", clip),
    pointwise("Gelu", [1, 1], "approximate", |call| {
        call.formula.unary(Unary::Activate(gelu_form(call.attributes)?), call.term(0)?)
    }),
    pointwise("HardSigmoid", [1, 1], "alpha beta", |call| {
        call.hard_sigmoid(call.attributes.float("alpha").unwrap_or(0.2), call.attributes.float("beta").unwrap_or(0.5))
    }),
    pointwise("HardSwish", [1, 1], "", |call| {
        let gate = call.hard_sigmoid(1.0 / 6.0, 0.5)?;
        call.formula.binary(Binary::Mul, call.term(0)?, gate)
    }),
    pointwise("LeakyRelu", [1, 1], "alpha", leaky_relu),
    pointwise("Mod", [2, 2], "fmod", modulo),
    pointwise("Pow", [2, 2], "", power),
    pointwise("Where", [3, 3], "", |call| call.formula.select(call.term(0)?, call.term(1)?, call.term(2)?)),
    Operator::one("CastLike", [2, 2], "saturate round_mode", |call| call.tensor(0)?.cast(call.tensor(1)?.dtype()))
        .host_from(1),
    Operator::one("Max", [1, ANY], "", |call| joined(call, Binary::Max)),
    Operator::one("Mean", [1, ANY], "", mean),
    Operator::one("Min", [1, ANY], "", |call| joined(call, Binary::Min)),
    Operator::one("Sum", [1, ANY], "", |call| joined(call, Binary::Add)),
];

pub(in crate::onnx) fn gelu_form(attributes: &Attributes) -> Result<Activation> {
    let form = attributes.choice("approximate", &["none", "tanh"])?;
    Ok(if form == "tanh" { Activation::GeluTanh } else { Activation::Gelu })
}

impl PointwiseCall<'_> {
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

fn clip(call: &mut PointwiseCall<'_>) -> Result<Term> {
    let bounds = [(Binary::Max, call.optional(1)), (Binary::Min, call.optional(2))];
    bounds.into_iter().try_fold(call.term(0)?, |x, (operation, bound)| {
        bound.map_or(Ok(x), |bound| call.formula.binary(operation, x, bound))
    })
}

fn leaky_relu(call: &mut PointwiseCall<'_>) -> Result<Term> {
    let (x, slope) = (call.term(0)?, call.attributes.float("alpha").unwrap_or(0.01));
    let (is_negative, leak) = (call.formula.with(Binary::Lt, x, 0.0)?, call.formula.with(Binary::Mul, x, slope)?);
    call.formula.select(is_negative, leak, x)
}

/// Without `fmod`, the result has the divisor's sign.
fn modulo(call: &mut PointwiseCall<'_>) -> Result<Term> {
    let (x, divisor, formula) = (call.term(0)?, call.term(1)?, &mut *call.formula);
    let rest = formula.binary(Binary::Rem, x, divisor)?;
    if call.attributes.flag("fmod", false) {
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
fn power(call: &mut PointwiseCall<'_>) -> Result<Term> {
    let (base, exponent, formula) = (call.term(0)?, call.term(1)?, &mut *call.formula);
    let wide = match base.dtype.is_float() {
        false if exponent.dtype.is_float() => DType::F64,
        false if exponent.dtype.size() > base.dtype.size() => exponent.dtype,
        true if exponent.dtype == DType::F64 && formula.known(exponent).is_none() => DType::F64,
        _ => base.dtype.widened(),
    };
    let x = formula.cast(base, wide);
    let result = match formula.known(exponent).map(|number| (number, number.to_f64())) {
        Some((_, times @ (2.0 | 3.0))) => (1..times as usize).try_fold(x, |y, _| formula.binary(Binary::Mul, y, x))?,
        Some((number, _)) if wide.is_float() => formula.with_scalar(Binary::Pow, x, number, false)?,
        _ => formula.power(x, exponent)?,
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
    let terms = call.tensors()?;
    let shape = terms.iter().try_fold(Shape::new(), |shape, term| broadcast(&shape, term.shape()))?;
    let layers = terms.iter().map(|term| term.broadcast_to(&shape)?.unsqueeze(0)).collect::<Result<Vec<_>>>()?;
    Tensor::concat(&layers, 0)?.mean(&[0])?.cast(terms[0].dtype())
}
