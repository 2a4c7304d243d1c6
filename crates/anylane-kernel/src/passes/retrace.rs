//! Traces a verified program again, so that it has all that the tracer promises of its own.

use std::collections::BTreeSet;
use std::panic::Location;

use super::replay::{Rules, declarations, replay};
use crate::ir::{Block, Instruction, Memory, Program, Space};
use crate::trace::{self, Node, Nodes};

struct Retrace<'a> {
    program: &'a Program,
    clears_locals: bool,
}

impl Rules for Retrace<'_> {
    fn replace(&self, _: &Instruction, _: &[Node]) -> Option<Nodes> {
        None
    }

    fn enter(&self, block: &Block) {
        let mut used = BTreeSet::new();
        block.walk(&mut |step| {
            used.extend(if let Some(Memory::Array(index)) = step.memory() { Some(index) } else { None })
        });
        for index in used.into_iter().filter(|_| self.clears_locals) {
            let array = &self.program.arrays[index as usize];
            if array.space == Space::Local {
                trace::clear(Memory::Array(index), array.len, Location::caller());
            }
        }
    }
}

/// The same kernel within the tracer's limits, with its values numbered densely. If it `clears_locals`, none of those
/// can be read before it is written.
pub fn retrace(program: &Program, clears_locals: bool) -> Result<Program, String> {
    replay(program, declarations(program), &Retrace { program, clears_locals }, None)
}
