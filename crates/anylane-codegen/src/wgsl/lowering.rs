//! What WGSL lacks, or defines otherwise than the IR.

use anylane_kernel::ir::Operation::{self, *};
use anylane_kernel::ir::Program;
use anylane_kernel::passes::{FieldStyle, Target, expand, guard, outline_fields};
use anylane_kernel::trace::Node;

use super::Features;
use crate::text;

pub(super) fn lower(program: &Program, features: Features) -> Result<Program, String> {
    // A workgroup is made of whole subgroups only if every possible size divides it.
    let whole = |&(_, most): &(u32, u32)| program.group_size.is_some_and(|size| size.is_multiple_of(most));
    let shuffle_width = features.subgroups.filter(whole).map_or(0, |(least, _)| least);
    let target = Target { lowering, calls: true, groups: true, shuffle_width };
    text::lower(&outline_fields(program, FieldStyle::Compact)?, &target, features.float64, features.int64)
}

fn lowering(operation: Operation, operands: &[Node]) -> Option<Node> {
    let ty = operands[0].ty();
    let lacking = match operation {
        MulHigh | Rem | Carry | Borrow => true,
        // Vulkan counts bits only in 32-bit words.
        CountOnes | LeadingZeros => ty.is_wide(),
        Neg => ty.is_integer(),
        // Drivers are free to round these casts in either direction, but not where they are exact.
        Cast(to) => ty.is_integer() && ty.is_wide() && to.is_float(),
        _ => false,
    };
    if lacking { expand(operation, operands) } else { guard(operation, operands) }
}
