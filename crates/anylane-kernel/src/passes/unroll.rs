//! Unrolls short loops that index memory, so that their indices become offsets and their `Local`s registers.

use super::replay::{Rules, replay};
use crate::ir::{Instruction, Op, Operation, Program, Value};
use crate::trace::{Node, Nodes};

/// The most instructions that a loop may become: a window of 5 by 5 with clamped coordinates has about 300.
const MOST_INSTRUCTIONS: u64 = 400;

struct Unroll;

/// The turns of a short loop that starts by comparing a counter with a constant, and has no other exit.
fn turns(instruction: &Instruction) -> Option<u64> {
    let (Op::Loop(body), Some(turns)) = (&instruction.op, instruction.trip_count()) else { return None };
    let [test, Instruction { op: Op::Exit, operands: condition, .. }, rest @ ..] = &body.instructions[..] else {
        return None;
    };
    let counter = body.parameters.iter().position(|parameter| test.operands.get(1) == Some(parameter))?;
    let counts = test.op == Op::Pure(Operation::Le)
        && test.results[0] == condition[0]
        && matches!(body.steps()[counter], Some(Value::Constant(_, 1)))
        && crate::ir::semantics::evaluate(
            Operation::Le,
            test.operands[0].ty(),
            [instruction.operands[counter].constant()?, test.operands[0].constant()?, 0],
        ) == Some(1);
    let is_short = || turns.saturating_mul(rest.iter().map(size).sum()) <= MOST_INSTRUCTIONS;
    let indexes = || instruction.contains(&|step| step.memory().is_some());
    (counts && rest.iter().all(|step| step.op != Op::Exit) && is_short() && indexes()).then_some(turns)
}

/// About the instructions that this becomes, if all its counted loops are unrolled.
fn size(instruction: &Instruction) -> u64 {
    let nested =
        instruction.blocks().iter().flat_map(|block| &block.instructions).map(size).fold(0, u64::saturating_add);
    match instruction.op {
        Op::Loop(_) => {
            nested.saturating_sub(3).saturating_mul(instruction.trip_count().unwrap_or(u64::MAX)).min(u32::MAX.into())
        }
        Op::Field(..) | Op::Call(_) => MOST_INSTRUCTIONS,
        _ => nested + 1,
    }
}

impl Rules for Unroll {
    fn unrolls(&self, instruction: &Instruction) -> Option<u64> {
        turns(instruction)
    }

    fn replace(&self, _: &Instruction, _: &[Node]) -> Option<Nodes> {
        None
    }
}

/// The same kernel without its short counted loops.
pub fn unroll_loops(program: Program) -> Result<Program, String> {
    if program.any(|step| turns(step).is_some()) { replay(&program, &Unroll, None) } else { Ok(program) }
}
