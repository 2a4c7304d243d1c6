//! The operations that Cranelift lacks, or defines otherwise. Its casts and shifts are the IR's.

use anylane_kernel::ir::Operation::{self, *};
use anylane_kernel::passes::{expand, guard};
use anylane_kernel::trace::{Lowering, Node};

/// For scalars, and for vectors.
pub(super) const LOWERINGS: [Lowering; 2] = [scalar, vector];

fn scalar(operation: Operation, operands: &[Node]) -> Option<Node> {
    match (operation, operands) {
        (Rem | Carry | Borrow, _) => expand(operation, operands),
        (Div, _) => guard(operation, operands),
        (Min, &[a, b]) if a.ty().is_float() => Some((a.lt(b) | b.ne(b)).select(a, b)),
        (Max, &[a, b]) if a.ty().is_float() => Some((a.gt(b) | b.ne(b)).select(a, b)),
        _ => None,
    }
}

fn vector(operation: Operation, operands: &[Node]) -> Option<Node> {
    let ty = operands[0].ty();
    let lacking = match operation {
        CountOnes | LeadingZeros => true,
        Div => ty.is_integer(),
        MulHigh | Min | Max => ty.is_wide() && ty.is_integer(),
        _ => false,
    };
    if lacking { expand(operation, operands) } else { scalar(operation, operands) }
}
