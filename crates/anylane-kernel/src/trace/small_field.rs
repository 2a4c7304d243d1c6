//! The arithmetic of a prime field whose residues fit in 31 bits, as a few operations on one word.

use super::Node;
use crate::ir::{FieldOperation, Montgomery, Type};

pub use anylane_field::small::MOST_BITS;

/// `operation` on two residues, both below the modulus.
pub(super) fn apply(operation: FieldOperation, field: &Montgomery, a: Node, b: Node) -> Node {
    let modulus = Node::number(Type::U32, field.modulus[0]);
    match operation {
        // The wrong one of each pair has wrapped around, or is not below the modulus.
        FieldOperation::Add => (a + b).min(a + b - modulus),
        FieldOperation::Sub => (a - b).min(a - b + modulus),
        FieldOperation::Mul if a.value().constant().is_some() => multiply(field, modulus, b, a),
        FieldOperation::Mul => multiply(field, modulus, a, b),
    }
}

/// Plantard's product ("Efficient word size modular arithmetic", 2021). With `q = x / p` modulo 2^64, `q p` is
/// `x + 2^64 k`, where `k < p` is `-x / 2^64` modulo `p`. The high word of `q`, plus one, gives the same `k`, since
/// `x + 2^32 p < 2^64`. So `x` is `(p - a) b`; and `b / p` folds, or leaves a loop, wherever `b` does.
fn multiply(field: &Montgomery, modulus: Node, a: Node, b: Node) -> Node {
    let inverse = field.inverse.wrapping_neg();
    let (low, high) = (b * inverse as u32, b.mul_high(inverse as u32) + b * (inverse >> 32));
    let negated = modulus - a;
    (negated.mul_high(low) + negated * high + 1).mul_high(modulus)
}
