//! The operators on each element alone.

use anylane_core::Result;
use anylane_kernel::math;
use anylane_kernel::trace::Node;

use super::{ANY, Body, Call, Operator, Parser, PointwiseCall, one, pointwise};
use crate::activation::{Activation, Arithmetic, Parameter};
use crate::elementwise::{Binary, Formula, Function, Term, Unary};
use crate::layout::{Shape, broadcast};
use crate::{DType, Tensor};

macro_rules! unary {
    ($name:literal, $operation:expr) => {
        Operator::new($name, [1, 1], |_| of_unary($operation))
    };
}

macro_rules! binary {
    ($name:literal, $operation:ident) => {
        Operator::new($name, [2, 2], |_| of_binary(Binary::$operation))
    };
}

/// An operator on floats, as a closure of its input and then its attributes, which come with their defaults.
macro_rules! curve {
    ($name:literal, [$($attribute:literal = $default:expr),*], $body:expr) => {
        Operator::new($name, [1, 1], |_node| of_function(Function::new($name, $body), vec![$(_node.float($attribute, $default)),*]))
    };
}

pub(super) static OPERATORS: &[Operator] = &[
    unary!("Abs", Unary::Abs),
    unary!("BitwiseNot", Unary::Not),
    unary!("Ceil", Unary::Ceil),
    unary!("Cos", Unary::Cos),
    unary!("Erf", Unary::Erf),
    unary!("Exp", Unary::Exp),
    unary!("Floor", Unary::Floor),
    unary!("HardSwish", Unary::Activate(Activation::HardSwish)),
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
    binary!("BitwiseAnd", And),
    binary!("BitwiseOr", Or),
    binary!("BitwiseXor", Xor),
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
    curve!("Acos", [], |x| math::acos(x[0])),
    curve!("Acosh", [], |x| math::acosh(x[0])),
    curve!("Asin", [], |x| math::asin(x[0])),
    curve!("Asinh", [], |x| math::asinh(x[0])),
    curve!("Atan", [], |x| math::atan(x[0])),
    curve!("Atanh", [], |x| math::atanh(x[0])),
    curve!("Celu", ["alpha" = 1.0], |x| x[0].unless(x[0].lt(0), x[1] * math::exp_m1(x[0] / x[1]))),
    curve!("Cosh", [], |x| math::cosh(x[0])),
    curve!("Elu", ["alpha" = 1.0], |x| x[0].unless(x[0].lt(0), x[1] * math::exp_m1(x[0]))),
    curve!("Expm1", [], |x| math::exp_m1(x[0])),
    curve!("HardSigmoid", ["alpha" = 0.2, "beta" = 0.5], |x| (x[0] * x[1] + x[2])
        .at_least(x[0].constant(0.0))
        .at_most(x[0].constant(1.0))),
    curve!("LeakyRelu", ["alpha" = 0.01], |x| x[0].unless(x[0].lt(0), x[0] * x[1])),
    curve!("Log1p", [], |x| math::ln_1p(x[0])),
    curve!("Mish", [], |x| x[0] * math::tanh(softplus(x[0]))),
    curve!("Selu", ["alpha" = 1.673_263_2, "gamma" = 1.050_701], |x| x[2]
        * x[0].unless(x[0].lt(0), x[1] * math::exp_m1(x[0]))),
    curve!("Sinh", [], |x| math::sinh(x[0])),
    curve!("Softplus", [], |x| softplus(x[0])),
    curve!("Softsign", [], |x| x[0] / (x[0].abs() + 1)),
    curve!("Tan", [], |x| math::tan(x[0])),
    curve!("ThresholdedRelu", ["alpha" = 1.0], |x| x[0].gt(x[1]).select(x[0], 0)),
    Operator::new("BitCast", [1, 1], |node| {
        let to = target(node);
        one(move |call| call.tensor(0)?.bitcast(to))
    }),
    Operator::new("BitShift", [2, 2], shift),
    Operator::new("Cast", [1, 1], |node| {
        let (to, conversion) = (target(node), Conversion::parse(node));
        pointwise(move |call| conversion.apply(call.formula, call.term(0)?, to))
    }),
    Operator::new("CastLike", [2, 2], |node| {
        let conversion = Conversion::parse(node);
        one(move |call| match (call.tensor(0)?, call.tensor(1)?.dtype()) {
            (x, to) if x.dtype() == to => Ok(x.clone()),
            (x, to) => Formula::in_any_order([x], |formula, [x]| conversion.apply(formula, x, to)),
        })
    })
    .host_from(1),
    Operator::new("Clip", [1, 3], clip),
    Operator::new("GeGLU", [2, 2], |node| gated(gelu(node))),
    Operator::new("Gelu", [1, 1], |node| of_unary(Unary::Activate(gelu(node)))),
    Operator::new("IsInf", [1, 1], is_infinite),
    Operator::new("Max", [1, ANY], |node| joined(node, Binary::Max)),
    Operator::new("Mean", [1, ANY], |_| one(mean)),
    Operator::new("Min", [1, ANY], |node| joined(node, Binary::Min)),
    Operator::new("Mod", [2, 2], |node| {
        let is_truncated = node.flag("fmod", false);
        pointwise(move |call| modulo(call, is_truncated))
    }),
    Operator::new("Pow", [2, 2], |_| pointwise(power)),
    Operator::new("PRelu", [2, 2], |_| {
        of_function(Function::new("PRelu", |x| x[0].unless(x[0].lt(0), x[0] * x[1])).of_numbers(), vec![])
    }),
    Operator::new("Shrink", [1, 1], |node| {
        const SHRINK: Function = Function::new("Shrink", |x| {
            Node::zero(x[0].ty()).unless(x[0].lt(-x[1]), x[0] + x[2]).unless(x[0].gt(x[1]), x[0] - x[2])
        });
        let numbers = [node.float("lambd", 0.5), node.float("bias", 0.0)];
        pointwise(move |call| {
            let x = call.term(0)?;
            let float = call.formula.cast(x, if x.dtype.is_float() { x.dtype } else { DType::F64 });
            call.formula.apply(SHRINK, &[float], &numbers).map(|y| call.formula.cast(y, x.dtype))
        })
    }),
    Operator::new("Sum", [1, ANY], |node| joined(node, Binary::Add)),
    Operator::new("SwiGLU", [2, 2], |node| gated(Activation::Swish(Parameter::new(node.float("alpha", 1.0))))),
    Operator::new("Swish", [1, 1], |node| {
        let activation = Activation::Swish(Parameter::new(node.float("alpha", 1.0)));
        pointwise(move |call| activate(call.formula, activation, call.term(0)?))
    }),
    Operator::new("Where", [3, 3], |_| {
        pointwise(|call| call.formula.select(call.term(0)?, call.term(1)?, call.term(2)?))
    }),
];

fn of_unary(operation: Unary) -> Body {
    pointwise(move |call| call.formula.unary(operation, call.term(0)?))
}

fn of_binary(operation: Binary) -> Body {
    pointwise(move |call| call.formula.binary(operation, call.term(0)?, call.term(1)?))
}

pub(super) fn of_function(function: Function, numbers: Vec<f64>) -> Body {
    pointwise(move |call| call.apply(function, &numbers))
}

fn softplus(x: Node) -> Node {
    x.at_least(x.constant(0.0)) + math::ln_1p(math::exp(-x.abs()))
}

pub(in crate::onnx) fn gelu(node: &mut Parser<'_>) -> Activation {
    node.choice("approximate", &[("none", Activation::Gelu), ("tanh", Activation::GeluTanh)])
}

/// A swish by its formula, which holds for any slope, and keeps its relative precision far below zero.
fn activate(formula: &mut Formula, activation: Activation, x: Term) -> Result<Term> {
    const SWISH: Function = Function::new("Swish", |x| x[0] * Unary::Sigmoid.trace(x[0] * x[1]));
    match activation {
        Activation::Swish(slope) => formula.apply(SWISH, &[x], &[slope.get()]),
        _ => formula.unary(Unary::Activate(activation), x),
    }
}

fn gated(activation: Activation) -> Body {
    pointwise(move |call| {
        let (gate, value, formula) = (call.term(0)?, call.term(1)?, &mut *call.formula);
        gate.dtype.require_same(value.dtype)?;
        let [wide_gate, wide_value] = [gate, value].map(|term| formula.cast(term, gate.dtype.widened()));
        let opened = activate(formula, activation, wide_gate)?;
        formula.binary(Binary::Mul, opened, wide_value).map(|product| formula.cast(product, gate.dtype))
    })
}

fn target(node: &mut Parser<'_>) -> DType {
    let to = node.dtype("to");
    node.require(to.is_some(), "the attribute to is missing");
    to.unwrap_or(DType::F32)
}

/// How a number becomes a float of a few bits.
#[derive(Clone, Copy)]
struct Conversion {
    saturates: bool,
    /// For a power of two, what moves it there, unless that is to be the nearest.
    rounding: Option<Function>,
}

impl Conversion {
    fn parse(node: &mut Parser<'_>) -> Self {
        const UP: Function = Function::new("power of two above", |x| {
            ((x[0].bits() + 0x7f_ffff) & 0xff80_0000u32)
                .bitcast(x[0].ty())
                .unless(!x[0].ge(f64::from(f32::MIN_POSITIVE)), x[0])
        });
        const DOWN: Function = Function::new("power of two below", |x| {
            (x[0].bits() & 0xff80_0000u32).bitcast(x[0].ty()).unless(!x[0].ge(f64::from(f32::MIN_POSITIVE)), x[0])
        });
        let rounding = node.choice("round_mode", &[("up", Some(UP)), ("down", Some(DOWN)), ("nearest", None)]);
        Self { saturates: node.flag("saturate", true), rounding }
    }

    fn apply(self, formula: &mut Formula, mut x: Term, to: DType) -> Result<Term> {
        if let (Some(rounding), DType::F8E8M0) = (self.rounding, to) {
            x = formula.cast(x, DType::F32);
            x = formula.apply(rounding, &[x], &[])?;
        } else if to.is_integer() && to.bits() < 8 {
            // The standard leaves a float that is out of range undefined, and its own cases have 0.
            const HELD: Function =
                Function::new("within or zero", |x| x[0].unless(x[0].lt(x[1]) | x[0].gt(x[2]), 0)).of_integers();
            if x.dtype.is_float() {
                x = formula.cast(x, DType::I32);
                x = formula.apply(HELD, &[x], &to.range().map(|end| end as f64))?;
            }
            return Ok(formula.cast(x, to));
        }
        if self.saturates { formula.saturating_cast(x, to) } else { Ok(formula.cast(x, to)) }
    }
}

/// A count beyond the width shifts every bit out.
fn shift(node: &mut Parser<'_>) -> Body {
    const LEFT: Function =
        Function::new("shift left", |x| (x[0] << x[1].cast(x[0].ty())).unless(x[1].bits().ge(x[0].ty().bits()), 0));
    const RIGHT: Function = Function::new("shift right", |x| {
        let (width, count) = (x[0].ty().bits(), x[1].bits());
        let shifted = x[0] >> count.min(width - 1).cast(x[0].ty());
        shifted.unless(count.ge(width), shifted >> 1)
    });
    of_function(node.choice("direction", &[("LEFT", LEFT), ("RIGHT", RIGHT)]).of_integers(), vec![])
}

/// Before opset 11 the bounds are attributes.
fn clip(node: &mut Parser<'_>) -> Body {
    let stated = [node.optional_float("min"), node.optional_float("max")];
    pointwise(move |call| {
        (1..).zip([Binary::Max, Binary::Min]).zip(stated).try_fold(call.term(0)?, |x, ((index, operation), stated)| {
            match (call.optional(index), stated) {
                (Some(bound), _) => call.formula.binary(operation, x, bound),
                (_, Some(bound)) => call.formula.with_scalar(operation, x, bound.into(), false),
                _ => Ok(x),
            }
        })
    })
}

fn is_infinite(node: &mut Parser<'_>) -> Body {
    let sides = [("detect_negative", f64::NEG_INFINITY), ("detect_positive", f64::INFINITY)];
    let sought = sides.map(|(name, infinity)| if node.flag(name, true) { infinity } else { f64::NAN });
    pointwise(move |call| {
        let x = call.term(0)?;
        let x = x.dtype.require_float().map(|()| call.formula.cast(x, x.dtype.widened()))?;
        let [negative, positive] = sought.map(|infinity| call.formula.with(Binary::Eq, x, infinity));
        call.formula.binary(Binary::Or, negative?, positive?)
    })
}

/// Without `fmod`, the result has the divisor's sign.
fn modulo(call: &mut PointwiseCall<'_>, is_truncated: bool) -> Result<Term> {
    let (x, divisor, formula) = (call.term(0)?, call.term(1)?, &mut *call.formula);
    let rest = formula.binary(Binary::Rem, x, divisor)?;
    if is_truncated {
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
fn joined(node: &Parser<'_>, operation: Binary) -> Body {
    if node.inputs.len() == 2 {
        return pointwise(move |call| call.formula.binary(operation, call.term(0)?, call.term(1)?));
    }
    one(move |call| {
        let first = call.tensor(0)?;
        let join = |all: Tensor, index| {
            let next = call.tensor(index)?;
            first.check_partner(next)?;
            Formula::in_any_order([&all, &next.widened()?], |formula, [a, b]| formula.binary(operation, a, b))
        };
        (1..call.inputs.len()).try_fold(first.widened()?, join)?.converted(first.dtype())
    })
}

fn mean(call: &Call<'_>) -> Result<Tensor> {
    let terms = call.tensors()?;
    let shape = terms.iter().try_fold(Shape::new(), |shape, term| broadcast(&shape, term.shape()))?;
    let layers = terms.iter().map(|term| term.broadcast_to(&shape)?.unsqueeze(0)).collect::<Result<Vec<_>>>()?;
    Tensor::concat(&layers, 0)?.mean(&[0])?.cast(terms[0].dtype())
}
