//! Local arrays. Each field of each element is a *row* in the frame, with a column for each invocation that is alive.

use anylane_kernel::ir::{Array, Instruction, Layout, Memory, Type};
use anylane_kernel::trace::{Node, Nodes};

use super::body::Body;
use super::elements::{self, Address, kept};

/// The bytes that `array` takes with so many columns.
pub(super) fn bytes(array: &Array, columns: u32) -> u64 {
    u64::from(array.len) * u64::from(columns) * array.layout.types().map(|ty| kept(ty).size as u64).sum::<u64>()
}

impl Body<'_, '_> {
    /// Where each field of the element at `index` lies for a lane, and how.
    fn cells(&self, memory: Memory, index: Node, lane: Node) -> Vec<(Address, Layout)> {
        let (context, mut start) = (self.context, self.context.start(memory));
        let (columns, column) =
            if context.is_cooperative { (context.columns, self.first + lane) } else { (self.lanes, lane) };
        let (index, len) = (index * columns + column, context.len(memory).value().constant().unwrap_or(0) as u32);
        let cell = |ty: Type| {
            let (layout, offset) = (kept(ty), start.offset);
            start.offset = offset.wrapping_add((len * columns).wrapping_mul(layout.size as u32));
            (Address { index, scale: layout.size as u32, offset, ..start }, layout)
        };
        context.program.layout(memory).types().map(cell).collect()
    }

    pub fn load_local(&self, access: &Instruction, memory: Memory) -> Nodes {
        let (context, index) = (self.context, self.vector(access.operands[0]));
        if self.forms.is_uniform(access.operands[0]) {
            let types: Vec<Type> = context.program.layout(memory).types().collect();
            let load = |(address, layout): (Address, Layout)| elements::load(address, &layout, self.lanes)[0];
            return context.if_inside(access, index, &types, || {
                self.cells(memory, index, Node::zero(Type::U32)).into_iter().map(load).collect()
            });
        }
        let nearest = index.min(context.len(memory) - 1);
        let gather = |(address, layout): (Address, Layout)| {
            let field = elements::gather(address, &layout, self.lanes)[0];
            nearest.eq(index).select(field, Node::zero(field.ty()))
        };
        self.cells(memory, nearest, self.iota()).into_iter().map(gather).collect()
    }

    pub fn store_local(&self, access: &Instruction, memory: Memory, mask: Node) {
        let store = |lane: Node, lanes: u32, operands: &[Node], mask: Node| {
            self.context.if_inside(access, operands[0], &[], || {
                for ((address, layout), &value) in self.cells(memory, operands[0], lane).into_iter().zip(&operands[1..])
                {
                    elements::store(address, &layout, lanes, &[value], mask, false);
                }
                Nodes::new()
            })
        };
        match self.forms.is_uniform(access.operands[0]) {
            true => store(Node::zero(Type::U32), self.lanes, &self.vectors(&access.operands), mask),
            false => {
                self.each_lane(&access.operands, &[], mask, &|lane, scalars| store(lane, 1, scalars, Node::truth(true)))
            }
        };
    }
}
