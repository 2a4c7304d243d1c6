//! Merges a branch that has only a first arm with the next, on the opposite condition: `when` and its `otherwise`.

use rustc_hash::FxHashMap;

use crate::ir::{Block, Instruction, Op, Operation, Program, Value};

struct Merger {
    uses: FxHashMap<Value, u32>,
    /// The operand of each `Not`.
    negated: FxHashMap<Value, Value>,
}

impl Merger {
    /// Whether `second` runs just where `first` does not, and passes on all that is read of that one's results.
    fn completes(&self, first: &Instruction, second: &Instruction) -> bool {
        let (Op::If(earlier), Op::If(later)) = (&first.op, &second.op) else { return false };
        let negates = |a: &Instruction, b: &Instruction| self.negated.get(&a.operands[0]) == Some(&b.operands[0]);
        let is_only_passed_on =
            |result: &Value| self.uses.get(result).is_none_or(|&count| count == 1 && later[1].yields.contains(result));
        (negates(first, second) || negates(second, first))
            && earlier[1].instructions.is_empty()
            && later[1].instructions.is_empty()
            && first.results.iter().all(is_only_passed_on)
    }

    fn block(&self, block: &mut Block) {
        for mut instruction in std::mem::take(&mut block.instructions) {
            instruction.blocks_mut().iter_mut().for_each(|nested| self.block(nested));
            // Only the negation may lie between the two.
            let is_negation = |step: &&Instruction| step.op == Op::Pure(Operation::Not);
            let first = block
                .instructions
                .len()
                .checked_sub(1 + usize::from(block.instructions.last().filter(is_negation).is_some()));
            if let Some(first) = first.filter(|&first| self.completes(&block.instructions[first], &instruction)) {
                let mut first = block.instructions.remove(first);
                let (arm, passing) = (std::mem::take(&mut first.blocks_mut()[0]), &mut instruction.blocks_mut()[1]);
                let own = |value: &Value| {
                    first.results.iter().position(|result| result == value).map_or(*value, |at| arm.yields[at])
                };
                *passing = Block { yields: passing.yields.iter().map(own).collect(), ..arm };
                instruction.blocks_mut().swap(0, 1);
                instruction.operands = first.operands;
            }
            block.instructions.push(instruction);
        }
    }
}

/// Merges such pairs, in a program without dead code.
pub fn merge_branches(program: &mut Program) {
    let mut merger = Merger { uses: program.use_counts(|_| true), negated: FxHashMap::default() };
    program.walk(|step| {
        merger.negated.extend((step.op == Op::Pure(Operation::Not)).then(|| (step.results[0], step.operands[0])))
    });
    program.change_blocks(|_, block| merger.block(block));
}
