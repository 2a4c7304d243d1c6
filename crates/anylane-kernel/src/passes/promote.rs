//! Promotes local arrays that only constants index to SSA values, as a compiler's `mem2reg` does.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::exits::defer_exits;
use crate::ir::{Array, Block, Instruction, Memory, Op, Program, Space, Value};

/// An array, and the index of one of its elements.
type Cell = (u32, u64);
/// The fields that each cell holds, if it has been written.
type State = BTreeMap<Cell, Vec<Value>>;

struct Promotion {
    promoted: Vec<bool>,
    /// What the result of each load has become.
    replaced: FxHashMap<Value, Value>,
}

/// The same kernel without those of such arrays that are `wanted`.
pub fn promote_locals(mut program: Program, wanted: fn(&Array) -> bool) -> Result<Program, String> {
    let mut promoted: Vec<bool> =
        program.arrays.iter().map(|array| array.space == Space::Local && wanted(array)).collect();
    program.walk(|step| {
        if let Some(Memory::Array(array)) = step.memory() {
            let len = program.arrays[array as usize].len.into();
            promoted[array as usize] &= step.operands[0].constant().is_some_and(|index| index < len);
        }
    });
    if !promoted.contains(&true) {
        return Ok(program);
    }
    let numbers: Vec<u32> =
        promoted.iter().scan(0, |kept, &gone| Some(std::mem::replace(kept, *kept + u32::from(!gone)))).collect();
    let mut promotion = Promotion { promoted, replaced: FxHashMap::default() };
    program.change_blocks(|program, block| {
        promotion.block(program, block, &mut State::new());
        block.walk_mut(&mut |step| {
            if let Op::Load(Memory::Array(array), ..)
            | Op::Store(Memory::Array(array), _)
            | Op::Atomic(Memory::Array(array), ..) = &mut step.op
            {
                *array = numbers[*array as usize];
            }
        });
    });
    let mut promoted = promotion.promoted.into_iter();
    program.arrays.retain(|_| promoted.next() == Some(false));
    super::retrace(&program, false)
}

fn read(program: &Program, state: &State, cell: Cell) -> Vec<Value> {
    let zeros = || program.layout(Memory::Array(cell.0)).types().map(|ty| Value::Constant(ty, 0)).collect();
    state.get(&cell).cloned().unwrap_or_else(zeros)
}

/// Gives each of `cells` new values, and returns them all.
fn renew(program: &mut Program, state: &mut State, cells: &BTreeSet<Cell>) -> Vec<Value> {
    let mut all = Vec::new();
    for &cell in cells {
        let values: Vec<Value> = read(program, state, cell).iter().map(|old| program.fresh(old.ty())).collect();
        all.extend(&values);
        state.insert(cell, values);
    }
    all
}

impl Promotion {
    fn cell(&self, instruction: &Instruction) -> Option<Cell> {
        let Memory::Array(array) = instruction.memory()? else { return None };
        Some((array, instruction.operands[0].constant().filter(|_| self.promoted[array as usize])?))
    }

    fn written(&self, instruction: &Instruction) -> Option<Cell> {
        self.cell(instruction).filter(|_| matches!(instruction.op, Op::Store(..)))
    }

    fn substitute(&self, values: &mut [Value]) {
        values.iter_mut().for_each(|value| *value = *self.replaced.get(value).unwrap_or(value));
    }

    fn block(&mut self, program: &mut Program, block: &mut Block, state: &mut State) {
        for mut instruction in std::mem::take(&mut block.instructions) {
            self.substitute(&mut instruction.operands);
            match (self.cell(&instruction), &instruction.op) {
                (Some(cell), Op::Store(..)) => drop(state.insert(cell, instruction.operands[1..].to_vec())),
                (Some(cell), _) => {
                    self.replaced.extend(instruction.results.iter().copied().zip(read(program, state, cell)))
                }
                (None, _) => {
                    self.control(program, &mut instruction, state);
                    block.instructions.push(instruction);
                }
            }
        }
        self.substitute(&mut block.yields);
    }

    /// Makes a branch yield, and a loop carry, the cells that it writes.
    fn control(&mut self, program: &mut Program, instruction: &mut Instruction, state: &mut State) {
        let mut cells = BTreeSet::new();
        instruction.blocks().iter().for_each(|block| block.walk(&mut |step| cells.extend(self.written(step))));
        let is_loop = matches!(instruction.op, Op::Loop(_));
        if is_loop {
            // A loop gives what it carried into its last turn, so that turn may write no cell.
            let steps = &instruction.blocks()[0].instructions;
            let first_write = steps.iter().position(|step| step.contains(&|step| self.written(step).is_some()));
            if let Some(first) = first_write.filter(|&first| steps[first..].iter().any(|step| step.op == Op::Exit)) {
                defer_exits(program, instruction, first);
            }
            instruction.operands.extend(cells.iter().flat_map(|&cell| read(program, state, cell)));
        }
        for block in instruction.blocks_mut() {
            let mut inner = state.clone();
            if is_loop {
                block.parameters.extend(renew(program, &mut inner, &cells));
            }
            self.block(program, block, &mut inner);
            block.yields.extend(cells.iter().flat_map(|&cell| read(program, &inner, cell)));
        }
        instruction.results.extend(renew(program, state, &cells));
    }
}
