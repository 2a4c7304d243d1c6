//! Atomics, lane by lane. Memory that no other thread uses needs no lock.

use anylane_kernel::ir::{Atomic, Instruction, Layout, Memory, Op, Operation, VectorOp};
use anylane_kernel::passes::{compare_exchange_loop, updated};
use anylane_kernel::trace::{self, Node, Nodes};

use super::body::Body;
use super::elements;

impl Body<'_, '_> {
    pub fn atomic(&self, access: &Instruction, memory: Memory, atomic: Atomic, mask: Node) -> Nodes {
        let (context, ty) = (self.context, access.results[0].ty());
        let update = |index: Node, operands: &[Node]| {
            let address = context.start(memory).at(index);
            let locked = |atomic, operands: &[Node]| {
                trace::emit(
                    Op::Vector(VectorOp::Atomic(atomic)),
                    &trace::join(&[address.number()], operands),
                    &[ty.unsigned()],
                )[0]
            };
            if context.is_private(memory) {
                let old = elements::load(address, &Layout::scalar(ty), 1)[0];
                elements::store(
                    address,
                    &Layout::scalar(ty),
                    1,
                    &[updated(atomic, old, operands)],
                    Node::truth(true),
                    false,
                );
                old
            } else if atomic == Atomic::Combine(Operation::Add) && ty.is_integer() {
                locked(atomic, &[operands[0].bits()]).cast(ty)
            } else {
                let guess = elements::load(address, &Layout::scalar(ty.unsigned()), 1)[0];
                compare_exchange_loop(atomic, operands, guess, &|expected, new| {
                    locked(Atomic::CompareExchange, &[expected, new])
                })
            }
        };
        let types = if context.is_used(access.results[0]) { &[ty][..] } else { &[] };
        self.each_lane(&access.operands, types, mask, &|_, scalars| {
            context.if_inside(access, scalars[0], &[ty], || Nodes::from_slice(&[update(scalars[0], &scalars[1..])]))
        })
    }
}
