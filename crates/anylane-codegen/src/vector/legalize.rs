//! Lowers the vector IR's arithmetic to what one encoder has for scalars and for vectors, and makes splats explicit.

use anylane_kernel::ir::Operation::{self, *};
use anylane_kernel::ir::{Instruction, Op, Program, Type, Value, VectorOp};
use anylane_kernel::passes::{Rules, replay};
use anylane_kernel::trace::{self, Lowering, Node, Nodes};

use super::Facts;

struct Legalize<'a> {
    facts: Facts<'a>,
    /// For scalars, and for vectors.
    lowerings: [Lowering; 2],
}

/// `program` in the operations that these lowerings leave, for scalars and for vectors.
pub fn legalize(program: &Program, lowerings: [Lowering; 2]) -> Result<Program, String> {
    replay(program, &Legalize { facts: Facts::new(program), lowerings }, Some(lowerings[0]))
}

impl Legalize<'_> {
    fn splat(&self, values: &[Value], nodes: &[Node], lanes: u32) -> Nodes {
        let splat = |(&value, &node): (&Value, &Node)| {
            let is_scalar = self.facts.lanes(value) < lanes && node.value().constant().is_none();
            if is_scalar { trace::pure_vector(VectorOp::Splat(lanes), &[node], node.ty()) } else { node }
        };
        values.iter().zip(nodes).map(splat).collect()
    }

    /// A way to the result of vectors that is cheaper for these operands.
    fn reduce_strength(&self, operation: Operation, values: &[Value], nodes: &[Node]) -> Option<Node> {
        let (ty, most) = (values[0].ty(), self.facts.maximum(values[0]));
        let are_natural = ty.is_integer() && values.iter().all(|&value| self.facts.is_natural(value));
        let signed = |node: Node| node.cast(ty.signed());
        Some(match (operation, values.get(1).and_then(|value| value.constant())) {
            _ if !ty.is_integer() => return None,
            (Cast(to), _) if to.is_float() && most <= i32::MAX as u64 => nodes[0].cast(Type::I32).cast(to),
            (Lt | Le, _) if are_natural => Node::apply(operation, &[signed(nodes[0]), signed(nodes[1])]),
            (Mul, Some(factor)) if factor > 2 && (factor - 1).is_power_of_two() => {
                (nodes[0] << factor.ilog2()) + nodes[0]
            }
            (Div | Rem, Some(divisor @ 3..)) if are_natural && !ty.is_wide() && !divisor.is_power_of_two() => {
                // The factor is too large by `excess / 2^shift` of itself, which must not reach the next quotient.
                let is_exact =
                    |&shift: &u32| ((1u64 << shift).next_multiple_of(divisor) - (1 << shift)) * most < 1 << shift;
                let shift = (0..32)
                    .find(is_exact)
                    .filter(|shift| (1u64 << shift).div_ceil(divisor) * most <= u32::MAX.into())?;
                let quotient = ((nodes[0].bits() * (1u64 << shift).div_ceil(divisor)) >> shift).cast(ty);
                if operation == Div { quotient } else { nodes[0] - quotient * divisor }
            }
            _ => return None,
        })
    }
}

impl Rules for Legalize<'_> {
    fn replace(&self, step: &Instruction, nodes: &[Node]) -> Option<Nodes> {
        let values = &step.operands[..];
        match &step.op {
            &Op::Pure(operation) if self.facts.lanes(step.results[0]) > 1 => {
                let nodes = self.splat(values, nodes, self.facts.lanes(step.results[0]));
                let lower = || {
                    self.reduce_strength(operation, values, &nodes).unwrap_or_else(|| Node::apply(operation, &nodes))
                };
                Some(Nodes::from_slice(&[trace::with_lowering(self.lowerings[1], lower)]))
            }
            Op::Vector(VectorOp::Store(access, _)) => Some(trace::emit(
                step.op.clone(),
                &trace::join(&nodes[..2], &self.splat(&values[2..], &nodes[2..], access.lanes)),
                &[],
            )),
            Op::Vector(op @ (VectorOp::Frame | VectorOp::Iota(_))) => {
                Some(Nodes::from_slice(&[trace::pure_vector(op.clone(), &[], step.results[0].ty())]))
            }
            _ => None,
        }
    }
}
