//! What the invocations of a workgroup compute together, by shuffles. A device takes those through workgroup memory
//! where its subgroups end.

use std::panic::Location;

use anylane_kernel::ir::{Builtin, Op, Uniform};
use anylane_kernel::trace::{self, Node, Nodes};

/// An associative operation on two values, as their scalars.
pub type Join<'a> = &'a dyn Fn(&[Node], &[Node]) -> Nodes;

/// The invocation's index in its workgroup.
pub(crate) fn local_index() -> Node {
    trace::builtin(Builtin::Local)
}

/// The workgroup's index in the launch.
pub(crate) fn index() -> Node {
    trace::builtin(Builtin::Group) + trace::uniform(Uniform::FirstGroup)
}

pub(crate) fn barrier() {
    trace::emit(Op::Barrier(Location::caller()), &[], &[]);
}

pub(crate) fn select(condition: Node, then: &[Node], otherwise: &[Node]) -> Nodes {
    trace::zip(then, otherwise, &|a, b| condition.select(a, b))
}

fn shuffle(value: &[Node], mask: u32) -> Nodes {
    value
        .iter()
        .map(|&scalar| trace::emit(Op::ShuffleXor(mask, Location::caller()), &[scalar], &[scalar.ty()])[0])
        .collect()
}

/// The `join` of each aligned `size` invocations' values, in a balanced tree. The first of them has it; all do, if
/// the order of the operands does not matter.
pub fn reduce(value: &[Node], size: u32, join: Join<'_>) -> Nodes {
    (0..size.ilog2()).fold(value.into(), |value: Nodes, bit| join(&value, &shuffle(&value, 1 << bit)))
}

/// `start`, joined with the values of the invocations before this one in a workgroup of `size`. Those are taken as the
/// fewest aligned blocks, from left to right, each a balanced tree.
pub(crate) fn exclusive_scan(start: &[Node], value: &[Node], size: u32, join: Join<'_>) -> Nodes {
    let (mut total, mut blocks) = (Nodes::from_slice(value), Vec::new());
    for mask in (0..size.ilog2()).map(|bit| 1 << bit) {
        let (other, is_second) = (shuffle(&total, mask), (local_index() & mask).ne(0));
        total = join(&select(is_second, &other, &total), &select(is_second, &total, &other));
        blocks.push((is_second, other));
    }
    blocks
        .into_iter()
        .rfold(start.into(), |before: Nodes, (is_second, block)| select(is_second, &join(&before, &block), &before))
}

/// The sum of integers.
pub(crate) fn add(a: &[Node], b: &[Node]) -> Nodes {
    trace::zip(a, b, &|a, b| a + b)
}
