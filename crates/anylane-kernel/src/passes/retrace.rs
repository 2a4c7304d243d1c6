//! Traces a verified program again, so that it meets every limit and invariant of a traced one.

use std::panic::Location;

use super::replay::{Rules, replay};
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
        for index in block.arrays().into_iter().filter(|_| self.clears_locals) {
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
    replay(program, &Retrace { program, clears_locals }, None)
}
