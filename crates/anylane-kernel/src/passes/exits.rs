//! Turns exits that the IR cannot express into flags, which later exits test.

use smallvec::smallvec;

use crate::ir::{Block, Instruction, Op, Program, Type, Value};

const FALSE: Value = Value::Constant(Type::Bool, 0);

fn exit(condition: Value) -> Instruction {
    Instruction { op: Op::Exit, operands: smallvec![condition], results: smallvec![] }
}

/// Makes `block` skip what follows each exit from its instruction `first` on, and yield `fallback` then. It yields one
/// more value, which says whether it did.
fn skip_instead(program: &mut Program, block: &mut Block, first: usize, fallback: &[Value]) {
    let Some(at) = (first..block.instructions.len()).find(|&at| block.instructions[at].op == Op::Exit) else {
        return block.yields.push(FALSE);
    };
    let instructions = block.instructions.split_off(at + 1);
    let mut rest = Block { instructions, yields: std::mem::take(&mut block.yields), ..Block::default() };
    skip_instead(program, &mut rest, 0, fallback);
    let skipped = Block { yields: [fallback, &[Value::Constant(Type::Bool, 1)]].concat(), ..Block::default() };
    block.yields = rest.yields.iter().map(|value| program.fresh(value.ty())).collect();
    (block.instructions[at].op, block.instructions[at].results) =
        (Op::If(Box::new([skipped, rest])), block.yields[..].into());
}

/// Moves the exits of a loop, from its instruction `first` on, to the start of the next turn.
pub(super) fn defer_exits(program: &mut Program, instruction: &mut Instruction, first: usize) {
    let Op::Loop(body) = &mut instruction.op else { return };
    let (parameters, is_done) = (body.parameters.clone(), program.fresh(Type::Bool));
    skip_instead(program, body, first, &parameters);
    body.parameters.push(is_done);
    body.instructions.insert(0, exit(is_done));
    instruction.operands.push(FALSE);
    instruction.results.push(program.fresh(Type::Bool));
}

fn lift(program: &mut Program, block: &mut Block) {
    for mut instruction in std::mem::take(&mut block.instructions) {
        instruction.blocks_mut().iter_mut().for_each(|nested| lift(program, nested));
        let exits = |arm: &Block| arm.instructions.iter().any(|step| step.op == Op::Exit);
        let mut lifted = None;
        if let Op::If(arms) = &mut instruction.op
            && arms.iter().any(exits)
        {
            let zeros: Vec<_> = instruction.results.iter().map(|result| Value::Constant(result.ty(), 0)).collect();
            arms.iter_mut().for_each(|arm| skip_instead(program, arm, 0, &zeros));
            instruction.results.push(*lifted.insert(program.fresh(Type::Bool)));
        }
        block.instructions.push(instruction);
        block.instructions.extend(lifted.map(exit));
    }
}

/// Moves each exit that stands in a branch out to its loop's own block.
pub fn lift_exits(program: &mut Program) {
    program.change_blocks(lift);
}
