//! Legalisation: rewrites a program in the operations that one code generator supports.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::replay::{Rules, replay};
use crate::ir::{Array, Builtin, Instruction, Layout, Memory, Op, Overrun, Program, Site, Space, Type};
use crate::trace::{self, Lowering, Node, Nodes};

/// What a code generator can take.
pub struct Target {
    /// Rewrites the arithmetic that it lacks, or that means something else there.
    pub lowering: Lowering,
    /// Whether it has calls.
    pub calls: bool,
    /// Whether it has workgroups; without them it knows only [`Builtin::Invocation`].
    pub groups: bool,
    /// Shuffles with a mask below this are native, and the others go through workgroup memory.
    pub shuffle_width: u32,
}

struct Lower<'a> {
    target: &'a Target,
    group_size: u32,
    /// The workgroup array through which each type is shuffled.
    exchanges: RefCell<FxHashMap<Type, Memory>>,
}

impl Lower<'_> {
    fn shuffle(&self, value: Node, mask: u32, site: Site) -> Nodes {
        let (ty, len) = (value.ty(), self.group_size);
        let declare = || trace::declare_array(Array { layout: Layout::scalar(ty), len, space: Space::Shared });
        let memory = *self.exchanges.borrow_mut().entry(ty).or_insert_with(declare);
        let local = trace::builtin(Builtin::Local);
        trace::store(memory, local, &[value], site);
        trace::emit(Op::Barrier(site), &[], &[]);
        let result = trace::emit(Op::Load(memory, site, Overrun::Fault), &[local ^ mask], &[ty]);
        trace::emit(Op::Barrier(site), &[], &[]);
        result
    }
}

impl Rules for Lower<'_> {
    fn inlines(&self) -> bool {
        !self.target.calls
    }

    fn replace(&self, instruction: &Instruction, operands: &[Node]) -> Option<Nodes> {
        let invocation = || trace::builtin(Builtin::Invocation);
        Some(match instruction.op {
            Op::ShuffleXor(mask, site) if mask >= self.target.shuffle_width => self.shuffle(operands[0], mask, site),
            Op::Builtin(Builtin::Local) if !self.target.groups => smallvec![invocation() % self.group_size],
            Op::Builtin(Builtin::Group) if !self.target.groups => smallvec![invocation() / self.group_size],
            _ => return None,
        })
    }
}

/// The same kernel without the loops and the atomics that only a CPU has. It comes before a GPU's other passes.
pub fn for_gpus(program: &Program) -> Result<Program, String> {
    super::atomics::simplify_atomics(super::cap_loops(program)?)
}

/// The same kernel in what `target` can take.
pub fn lower(program: &Program, target: &Target) -> Result<Program, String> {
    let rules = Lower { target, group_size: program.group_size.unwrap_or(1), exchanges: RefCell::default() };
    replay(program, &rules, Some(target.lowering))
}
