//! Sequences: chains of adaptors that become one loop on the device.

mod adaptors;
mod consumers;

use std::marker::PhantomData;
use std::panic::Location;
use std::rc::Rc;

use super::{Integer, IntoVal, Val, Vals};
use crate::trace::{self, Node, Nodes};

/// Marks a [`Seq`] that ends.
#[derive(Clone, Copy, Debug)]
pub struct Bounded(());

/// Marks a [`Seq`] that needs a [`limit`](Seq::limit) before it can be run.
#[derive(Clone, Copy, Debug)]
pub struct Unbounded(());

#[diagnostic::on_unimplemented(
    message = "this sequence has no bound, so it cannot be run",
    label = "call `.limit(n)` before this",
    note = "`take_while` alone is not a bound; for a loop without one, use `repeat_while`"
)]
pub trait HasBound {}
impl HasBound for Bounded {}

/// What one iteration of the loop yields.
struct Next<'a> {
    item: Nodes,
    /// False where a filter has dropped the item.
    present: Node,
    /// Traces the state of the next iteration.
    advance: Box<dyn FnOnce() -> Nodes + 'a>,
}

/// Traces one iteration from its state, leaving the loop where the sequence has ended.
type Pull<'a> = Rc<dyn Fn(&[Node]) -> Next<'a> + 'a>;

/// A sequence of items as their scalars. It is not generic, so users compile none of its code.
#[derive(Clone)]
struct Chain<'a> {
    start: Nodes,
    pull: Pull<'a>,
    /// Whether the loop ends whatever the adaptors after this one do.
    ends: bool,
    indexed: Option<Indexed<'a>>,
}

/// A sequence whose items can be had in any order.
#[derive(Clone)]
struct Indexed<'a> {
    /// Their number, as an unsigned integer.
    len: Node,
    /// Traces the item at an index of that type.
    at: Rc<dyn Fn(Node) -> Nodes + 'a>,
}

impl<'a> Chain<'a> {
    fn new(start: Nodes, ends: bool, pull: impl Fn(&[Node]) -> Next<'a> + 'a) -> Self {
        Self { start, pull: Rc::new(pull), ends, indexed: None }
    }

    fn range(start: Node, end: Node) -> Self {
        let counted = Self::new(Nodes::from_slice(&[start]), true, move |state| {
            let index = state[0];
            trace::exit_if(index.ge(end));
            Next {
                item: state.into(),
                present: Node::truth(true),
                advance: Box::new(move || Nodes::from_slice(&[index + 1])),
            }
        });
        let at = Rc::new(move |index: Node| Nodes::from_slice(&[start + index.cast(start.ty())]));
        Self { indexed: Some(Indexed { len: (end.max(start) - start).bits(), at }), ..counted }
    }

    /// What `at` gives for each index below `len`.
    fn tabulate(len: Node, at: impl Fn(Node) -> Nodes + 'a) -> Self {
        Self::range(Node::zero(len.ty()), len).map(Vec::new(), Rc::new(move |index| at(index[0])))
    }
}

/// A lazy sequence inside a kernel, like an iterator. The method that consumes it traces the chain as one loop.
#[derive(Clone)]
#[must_use = "a sequence does nothing until it is consumed"]
pub struct Seq<'a, V, B = Bounded>(Chain<'a>, PhantomData<fn() -> (V, B)>);

impl<'a, V, B> Seq<'a, V, B> {
    fn new(chain: Chain<'a>) -> Self {
        Self(chain, PhantomData)
    }
}

impl<'a, V: Vals> Seq<'a, V, Unbounded> {
    /// `start`, then `step(start)`, and so on without end.
    #[track_caller]
    pub fn iterate<R: IntoVal<Val = V>>(start: impl IntoVal<Val = V>, step: impl Fn(V) -> R + 'a) -> Self {
        let (site, step) = (Location::caller(), Rc::new(step));
        Self::new(Chain::new(start.into_val().nodes(), false, move |state| {
            let (item, step) = (V::from_nodes(state), Rc::clone(&step));
            let advance = Box::new(move || step(item).into_val().nodes_at(site));
            Next { item: state.into(), present: Node::truth(true), advance }
        }))
    }
}

impl<T: Integer> Seq<'_, Val<T>> {
    /// The integers from `start` up to, but without, `end`.
    #[track_caller]
    pub fn range(start: impl IntoVal<Val = Val<T>>, end: impl IntoVal<Val = Val<T>>) -> Self {
        Self::new(Chain::range(start.into_val().node(), end.into_val().node()))
    }
}
