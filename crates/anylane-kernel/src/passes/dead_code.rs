//! Dead code elimination by mark and sweep: removes what no store, atomic or barrier depends on.

use crate::ir::{Block, Instruction, Op, Program, Value};

/// Removes unused instructions, and the unused results of branches and loops. Unused functions become empty.
pub fn remove_dead_code(program: &mut Program) {
    let mut liveness = Liveness { live: vec![false; program.value_count as usize], changed: false };
    liveness.clean(&mut program.body);
    let mut called = vec![false; program.functions.len()];
    let note_calls = |block: &Block, called: &mut Vec<bool>| {
        block.walk(&mut |instruction| {
            if let Op::Call(function) = instruction.op {
                called[function as usize] = true;
            }
        });
    };
    note_calls(&program.body, &mut called);
    for (index, function) in program.functions.iter_mut().enumerate().rev() {
        if !called[index] {
            *function = Block::default();
        }
        liveness.clean(function);
        note_calls(function, &mut called);
    }
}

struct Liveness {
    live: Vec<bool>,
    changed: bool,
}

impl Liveness {
    fn clean(&mut self, block: &mut Block) {
        block.yields.iter().for_each(|&value| self.mark(value));
        self.visit(block);
        while std::mem::take(&mut self.changed) {
            self.visit(block);
        }
        self.sweep(block);
    }

    fn is_live(&self, value: Value) -> bool {
        value.id().is_some_and(|id| self.live[id])
    }

    fn mark(&mut self, value: Value) {
        if let Some(id) = value.id() {
            self.changed |= !std::mem::replace(&mut self.live[id], true);
        }
    }

    fn is_needed(&self, instruction: &Instruction) -> bool {
        instruction.results.iter().any(|&result| self.is_live(result))
            || matches!(instruction.op, Op::Exit)
            || instruction.has_effect()
    }

    fn visit(&mut self, block: &Block) {
        for instruction in block.instructions.iter().rev() {
            if !self.is_needed(instruction) {
                continue;
            }
            for (index, &result) in instruction.results.iter().enumerate() {
                let parameter = if let Op::Loop(body) = &instruction.op { Some(body.parameters[index]) } else { None };
                if self.is_live(result) || parameter.is_some_and(|parameter| self.is_live(parameter)) {
                    instruction.blocks().iter().for_each(|nested| self.mark(nested.yields[index]));
                    if let Some(parameter) = parameter {
                        self.mark(parameter);
                        self.mark(instruction.operands[index]);
                    }
                }
            }
            if !matches!(instruction.op, Op::Loop(_)) {
                instruction.operands.iter().for_each(|&operand| self.mark(operand));
            }
            instruction.blocks().iter().for_each(|nested| self.visit(nested));
        }
    }

    fn sweep(&self, block: &mut Block) {
        block.instructions.retain(|instruction| self.is_needed(instruction));
        for instruction in &mut block.instructions {
            let deciding = match &instruction.op {
                Op::If(_) => &instruction.results[..],
                Op::Loop(body) => &body.parameters[..],
                _ => continue,
            };
            let keep: Vec<bool> = deciding.iter().map(|&value| self.is_live(value)).collect();
            let kept = |values: &[Value]| -> Vec<Value> {
                values.iter().zip(&keep).filter_map(|(&value, &keep)| keep.then_some(value)).collect()
            };
            instruction.results = kept(&instruction.results).into();
            if matches!(instruction.op, Op::Loop(_)) {
                instruction.operands = kept(&instruction.operands).into();
            }
            for nested in instruction.blocks_mut() {
                (nested.parameters, nested.yields) = (kept(&nested.parameters), kept(&nested.yields));
                self.sweep(nested);
            }
        }
    }
}
