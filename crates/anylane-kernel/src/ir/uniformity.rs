//! Uniformity (or divergence) analysis: finds the values that all invocations which run together agree on.

use super::{Block, Builtin, Op, Program, Value};

/// Which values of a program's body may differ between invocations.
pub struct Uniformity {
    varying: Vec<bool>,
}

impl Uniformity {
    /// Among the invocations of one workgroup.
    pub fn within_group(program: &Program) -> Self {
        Self::new(program, |builtin| builtin != Builtin::Group)
    }

    /// Among all the invocations of a dispatch.
    pub fn within_dispatch(program: &Program) -> Self {
        Self::new(program, |_| true)
    }

    /// Whether all invocations that compute `value` in the same iteration of its loops get the same result.
    pub fn is_uniform(&self, value: Value) -> bool {
        value.id().is_none_or(|id| !self.varying[id])
    }

    /// Whether all invocations that enter the loop with this body leave it together.
    pub fn exits_together(&self, body: &Block) -> bool {
        let mut exits = body.instructions.iter().filter(|instruction| matches!(instruction.op, Op::Exit));
        exits.all(|exit| self.is_uniform(exit.operands[0]))
    }

    fn new(program: &Program, varies: fn(Builtin) -> bool) -> Self {
        let mut this = Self { varying: vec![false; program.value_count as usize] };
        // Back edges carry divergence to earlier values, so this iterates to a fixed point.
        while this.sweep(program, &program.body, varies) {}
        this
    }

    fn mark(&mut self, value: Value, varying: bool) -> bool {
        varying && value.id().is_some_and(|id| !std::mem::replace(&mut self.varying[id], true))
    }

    fn sweep(&mut self, program: &Program, block: &Block, varies: fn(Builtin) -> bool) -> bool {
        let mut changed = false;
        for instruction in &block.instructions {
            if let Op::Loop(body) = &instruction.op {
                for (index, &parameter) in body.parameters.iter().enumerate() {
                    let same = self.is_uniform(instruction.operands[index]) && self.is_uniform(body.yields[index]);
                    changed |= self.mark(parameter, !same);
                }
            }
            for nested in instruction.blocks() {
                changed |= self.sweep(program, nested, varies);
            }
            let same_operands = instruction.operands.iter().all(|&operand| self.is_uniform(operand));
            let same_path = match &instruction.op {
                Op::Builtin(builtin) => !varies(*builtin),
                Op::Load(memory, ..) => same_operands && program.is_read_only(*memory),
                Op::Atomic(..) | Op::ShuffleXor(..) => false,
                Op::Loop(body) => self.exits_together(body),
                _ => same_operands,
            };
            for (index, &result) in instruction.results.iter().enumerate() {
                let same_source = match &instruction.op {
                    Op::If(blocks) => blocks.iter().all(|block| self.is_uniform(block.yields[index])),
                    Op::Loop(body) => self.is_uniform(body.parameters[index]),
                    _ => true,
                };
                changed |= self.mark(result, !(same_path && same_source));
            }
        }
        changed
    }
}
