//! Brings a program down to what one code generator can take.

use std::cell::RefCell;

use super::replay::{Rules, declarations, replay};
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
    exchanges: RefCell<Vec<(Type, Memory)>>,
}

impl Lower<'_> {
    fn shuffle(&self, value: Node, mask: u32, site: Site) -> Nodes {
        let (ty, mut exchanges) = (value.ty(), self.exchanges.borrow_mut());
        let known = exchanges.iter().find(|exchange| exchange.0 == ty).map(|exchange| exchange.1);
        let memory = known.unwrap_or_else(|| {
            let memory =
                trace::declare_array(Array { layout: Layout::scalar(ty), len: self.group_size, space: Space::Shared });
            exchanges.push((ty, memory));
            memory
        });
        let local = trace::builtin(Builtin::Local);
        trace::emit(Op::Store(memory, site), &[local, value], &[]);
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
        let node = match instruction.op {
            Op::ShuffleXor(mask, site) if mask >= self.target.shuffle_width => {
                return Some(self.shuffle(operands[0], mask, site));
            }
            Op::Builtin(Builtin::Local) if !self.target.groups => invocation() % self.group_size,
            Op::Builtin(Builtin::Group) if !self.target.groups => invocation() / self.group_size,
            _ => return None,
        };
        Some(Nodes::from_slice(&[node]))
    }
}

/// The same kernel in what `target` can take.
pub fn lower(program: &Program, target: &Target) -> Result<Program, String> {
    let rules = Lower { target, group_size: program.group_size.unwrap_or(1), exchanges: RefCell::default() };
    replay(program, declarations(program), &rules, Some(target.lowering))
}
