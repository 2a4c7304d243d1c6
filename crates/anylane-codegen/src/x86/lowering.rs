//! The operations that AVX2 and AVX-512 lack.

use anylane_kernel::ir::Operation::{self, *};
use anylane_kernel::ir::Type;
use anylane_kernel::passes::{Target, expand, guard};
use anylane_kernel::trace::{Lowering, Node};

use super::Isa;

pub(super) fn target(isa: Isa) -> Target {
    let lowering: Lowering = match isa {
        Isa::Avx2 => |operation, operands| lower(Isa::Avx2, operation, operands),
        Isa::Avx512 => |operation, operands| lower(Isa::Avx512, operation, operands),
    };
    Target { lowering, calls: false, groups: false, shuffle_width: 0 }
}

fn lower(isa: Isa, operation: Operation, operands: &[Node]) -> Option<Node> {
    let ty = operands[0].ty();
    let always = match operation {
        Neg | CountOnes | LeadingZeros | Rem | Carry | Borrow => true,
        Abs => ty.is_float(),
        Div => ty.is_integer(),
        MulHigh => ty.is_wide(),
        _ => false,
    };
    let before_avx512 = match operation {
        Ne | Le => ty.is_integer(),
        Lt => ty == ty.unsigned(),
        Abs | Min | Max => ty.is_wide() && ty.is_integer(),
        Shr => ty == Type::I64,
        Cast(to) => ty.is_float() != to.is_float() && ty != Type::I32 && to != Type::I32,
        _ => false,
    };
    if always || (before_avx512 && isa == Isa::Avx2) { expand(operation, operands) } else { guard(operation, operands) }
}
