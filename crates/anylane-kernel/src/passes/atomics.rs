//! Atomics that a target lacks, as loops around the one that compares and exchanges.

use super::replay::{Rules, replay};
use crate::ir::{Atomic, Instruction, Layout, Memory, Op, Operation, Program, Type};
use crate::trace::{self, Node, Nodes};

/// What `atomic` makes of an `old` value, given the operands after its index.
pub fn updated(atomic: Atomic, old: Node, operands: &[Node]) -> Node {
    match atomic {
        Atomic::Combine(operation) => Node::apply(operation, &[old, operands[0]]),
        Atomic::Exchange => operands[0],
        Atomic::CompareExchange => old.bits().eq(operands[0].bits()).select(operands[1], old),
    }
}

/// The old value of `atomic`, from an `exchange` of expected and new bits that gives the bits it found. The first
/// attempt expects `guess`. Bits are compared, so that a NaN ends the loop too.
pub fn compare_exchange_loop(
    atomic: Atomic,
    operands: &[Node],
    guess: Node,
    exchange: &dyn Fn(Node, Node) -> Node,
) -> Node {
    let ty = operands[0].ty();
    if atomic == Atomic::CompareExchange {
        return exchange(operands[0].bits(), operands[1].bits()).bitcast(ty);
    }
    let last = trace::repeat(&[guess], |expected| {
        let found = exchange(expected[0], updated(atomic, expected[0].bitcast(ty), operands).bits());
        trace::exit_if(found.eq(expected[0]));
        Nodes::from_slice(&[found])
    });
    last[0].bitcast(ty)
}

/// The arrays of floats or 64-bit numbers that have atomics, which are held as unsigned integers.
struct AsBits(Vec<Memory>);

impl Rules for AsBits {
    fn replace(&self, instruction: &Instruction, operands: &[Node]) -> Option<Nodes> {
        let memory = instruction.memory().filter(|memory| self.0.contains(memory))?;
        let ty = instruction.results.first().or(instruction.operands.last())?.ty();
        let on_bits =
            |op: Op, given: &[Node]| trace::emit(op, &trace::join(&operands[..1], given), &[ty.unsigned()])[0];
        let result = match instruction.op {
            Op::Store(_, site) => {
                trace::store(memory, operands[0], &[operands[1].bits()], site);
                return Some(Nodes::new());
            }
            Op::Atomic(_, Atomic::Combine(Operation::Add), _) if ty.is_integer() => {
                on_bits(instruction.op.clone(), &[operands[1].bits()])
            }
            Op::Atomic(_, atomic, site) => {
                let exchange =
                    |expected, new| on_bits(Op::Atomic(memory, Atomic::CompareExchange, site), &[expected, new]);
                compare_exchange_loop(atomic, &operands[1..], Node::zero(ty.unsigned()), &exchange)
            }
            _ => on_bits(instruction.op.clone(), &[]),
        };
        Some(Nodes::from_slice(&[result.bitcast(ty)]))
    }
}

/// The same kernel with no atomics but those on 32-bit integers, and the sum and the comparing exchange of `u64`.
/// A GPU's own sum of `f32` would flush subnormals.
pub(super) fn simplify_atomics(mut program: Program) -> Result<Program, String> {
    let mut arrays = Vec::new();
    program.walk(|step| match step.op {
        Op::Atomic(memory, ..) if !matches!(step.results[0].ty(), Type::U32 | Type::I32) => arrays.push(memory),
        _ => {}
    });
    for &memory in &arrays {
        let layout = match memory {
            Memory::Buffer(index) => &mut program.buffers[index as usize].layout,
            Memory::Array(index) => &mut program.arrays[index as usize].layout,
        };
        *layout = Layout::scalar(layout.fields[0].ty.unsigned());
    }
    if arrays.is_empty() { Ok(program) } else { replay(&program, &AsBits(arrays), None) }
}
