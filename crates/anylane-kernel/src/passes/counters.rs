//! Merges a loop's induction variables that have one start and one step, as a sequence's `limit` and `count` do.

use rustc_hash::FxHashMap;

use crate::ir::{Op, Program, Value};

/// Makes every use of such a value a use of the first, and so leaves the others dead.
pub fn merge_counters(program: &mut Program) {
    let mut merged = FxHashMap::default();
    program.walk(|instruction| {
        let Op::Loop(body) = &instruction.op else { return };
        let mut firsts = FxHashMap::default();
        for (index, step) in body.steps().into_iter().enumerate().filter_map(|(index, step)| Some((index, step?))) {
            let first = *firsts.entry((instruction.operands[index], step)).or_insert(index);
            merged.insert(body.parameters[index], body.parameters[first]);
            merged.insert(instruction.results[index], instruction.results[first]);
        }
    });
    let replace =
        |values: &mut [Value]| values.iter_mut().for_each(|value| *value = *merged.get(value).unwrap_or(value));
    for block in program.functions.iter_mut().chain([&mut program.body]) {
        replace(&mut block.yields);
        block.walk_mut(&mut |instruction| {
            replace(&mut instruction.operands);
            instruction.blocks_mut().iter_mut().for_each(|nested| replace(&mut nested.yields));
        });
    }
}
