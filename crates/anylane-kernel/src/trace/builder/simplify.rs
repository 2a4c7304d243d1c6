//! Constant folding, and identities that hold for every bit pattern.

use smallvec::smallvec;

use super::Builder;
use crate::ir::Operation::{self, *};
use crate::ir::{Type, Value, semantics};

/// The result of `operation`, if all its operands are constants.
pub(in crate::trace) fn fold(operation: Operation, operands: &[Value]) -> Option<Value> {
    let mut bits = [0; 3];
    for (slot, operand) in bits.iter_mut().zip(operands) {
        *slot = operand.constant()?;
    }
    let ty = operands[0].ty();
    Some(Value::Constant(operation.result_type(ty), semantics::evaluate(operation, ty, bits)?))
}

/// A cheaper way to the result of `operation`. A commutative one has its constant, if any, second.
pub(super) fn simplify(builder: &mut Builder, operation: Operation, operands: &[Value]) -> Option<Value> {
    if let Some(constant) = fold(operation, operands) {
        return Some(constant);
    }
    let (a, ty) = (operands[0], operands[0].ty());
    match (operation, operands) {
        (Select, &[a, b, condition]) => select(builder, a, b, condition),
        (Cast(to), _) if to == ty => Some(a),
        (Not | Neg | Bitcast(_) | Cast(_), _) => {
            let (inner, &[source]) = builder.origin(a)? else { return None };
            let undone = match (operation, inner) {
                (Not, Not) | (Neg, Neg) | (Bitcast(_), Bitcast(_)) => true,
                (Cast(to), Cast(_)) => {
                    to == source.ty() && to.is_integer() && ty.is_integer() && ty.bits() >= to.bits()
                }
                _ => false,
            };
            undone.then_some(source)
        }
        (_, &[_, Value::Constant(_, bits)]) if !ty.is_float() => match operation {
            Add | Sub | Or | Xor | Shl | Shr if bits == 0 => Some(a),
            Lt if bits == 0 && !ty.is_signed() => Some(Value::Constant(Type::Bool, 0)),
            Max if bits == 0 && !ty.is_signed() => Some(a),
            Min if bits == ty.mask() && !ty.is_signed() => Some(a),
            Mul | Div if bits == 1 => Some(a),
            Mul | MulHigh | And | Div if bits == 0 => Some(operands[1]),
            And if bits == ty.mask() => Some(a),
            Or if bits == ty.mask() => Some(operands[1]),
            Mul if bits.is_power_of_two() => {
                Some(builder.pure(Shl, smallvec![a, Value::Constant(ty, bits.ilog2().into())]))
            }
            _ => None,
        },
        (Div, &[_, divisor @ Value::Constant(_, bits)]) => {
            // The reciprocal of a power of two is exact, provided that both are normal.
            let reciprocal = fold(Div, &[fold(Cast(ty), &[Value::Constant(Type::U32, 1)])?, divisor])?;
            let is_power = |bits: u64| bits & (ty.sign_bit() - 1) != 0 && bits.trailing_zeros() >= ty.fraction_bits();
            (is_power(bits) && is_power(reciprocal.constant()?)).then(|| builder.pure(Mul, smallvec![a, reciprocal]))
        }
        _ => None,
    }
}

fn select(builder: &mut Builder, a: Value, b: Value, condition: Value) -> Option<Value> {
    if let Some(bits) = condition.constant() {
        return Some(if bits == 1 { a } else { b });
    }
    if a == b {
        return Some(a);
    }
    let cheaper = match (builder.origin(a), builder.origin(b), builder.origin(condition)) {
        (_, _, Some((Not, &[inverse]))) => smallvec![b, a, inverse],
        (Some((Select, &[taken, _, inner])), ..) if inner == condition => smallvec![taken, b, condition],
        (_, Some((Select, &[_, taken, inner])), _) if inner == condition => smallvec![a, taken, condition],
        _ if b == Value::Constant(Type::Bool, 0) => return Some(builder.pure(And, smallvec![condition, a])),
        _ if a == Value::Constant(Type::Bool, 1) => return Some(builder.pure(Or, smallvec![condition, b])),
        _ => return None,
    };
    Some(builder.pure(Select, cheaper))
}
