//! Sequences: chains of adaptors that become one loop on the device.

use std::marker::PhantomData;
use std::panic::Location;
use std::rc::Rc;

use super::{Flatten, Integer, IntoVal, Number, Numeric, Val, Vals};
use crate::ir::{Site, Type};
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
    note = "a loop that never ends would hang the device; `take_while` alone is not a bound"
)]
pub trait HasBound {}
impl HasBound for Bounded {}

/// What one iteration of the loop yields.
struct Next<'a, V> {
    item: V,
    /// False where a filter has dropped the item.
    present: Val<bool>,
    /// Traces the state of the next iteration.
    advance: Box<dyn FnOnce() -> Nodes + 'a>,
}

type Pull<'a, V> = Rc<dyn Fn(&[Node]) -> Next<'a, V> + 'a>;

/// A lazy sequence inside a kernel, like an iterator. The method that consumes it traces the chain as one loop.
#[derive(Clone)]
#[must_use = "a sequence does nothing until it is consumed"]
pub struct Seq<'a, V, B = Bounded> {
    start: Nodes,
    /// Traces one iteration from its state, leaving the loop where the sequence has ended.
    pull: Pull<'a, V>,
    /// Whether the loop ends whatever the adaptors after this one do.
    ends: bool,
    bound: PhantomData<B>,
}

impl<'a, V: Vals> Seq<'a, V, Unbounded> {
    /// `start`, then `step(start)`, and so on without end.
    #[track_caller]
    pub fn iterate<R: IntoVal<Val = V>>(start: impl IntoVal<Val = V>, step: impl Fn(V) -> R + 'a) -> Self {
        let (site, step) = (Location::caller(), Rc::new(step));
        Self::new(start.into_val().nodes(), false, move |state| {
            let (item, step) = (V::from_nodes(state), Rc::clone(&step));
            Next { item, present: true.into(), advance: Box::new(move || step(item).into_val().nodes_at(site)) }
        })
    }
}

impl<'a, T: Integer> Seq<'a, Val<T>> {
    /// The integers from `start` up to, but without, `end`.
    #[track_caller]
    pub fn range(start: impl IntoVal<Val = Val<T>>, end: impl IntoVal<Val = Val<T>>) -> Self {
        let end = end.into_val().node();
        Self::new(start.into_val().nodes(), true, move |state| {
            let index = state[0];
            trace::exit_if(index.ge(end));
            Next { item: Val(index), present: true.into(), advance: Box::new(move || Nodes::from_slice(&[index + 1])) }
        })
    }
}

impl<'a, V: Vals, B> Seq<'a, V, B> {
    fn new(start: Nodes, ends: bool, pull: impl Fn(&[Node]) -> Next<'a, V> + 'a) -> Self {
        Self { start, pull: Rc::new(pull), ends, bound: PhantomData }
    }

    fn adapt<W: Vals>(self, change: impl Fn(Next<'a, V>) -> Next<'a, W> + 'a) -> Seq<'a, W, B> {
        let pull = self.pull;
        Seq::new(self.start, self.ends, move |state| change(pull(state)))
    }

    /// `function` of each item.
    #[track_caller]
    pub fn map<R: IntoVal>(self, function: impl Fn(V) -> R + 'a) -> Seq<'a, R::Val, B> {
        self.mapped(Box::new(move |item| function(item).into_val()), Location::caller())
    }

    /// Users compile this and `folded` once for their types, and not for each of their closures.
    #[inline(never)]
    fn mapped<W: Vals>(self, function: Box<dyn Fn(V) -> W + 'a>, site: Site) -> Seq<'a, W, B> {
        self.adapt(move |Next { item, present, advance }| {
            let item = trace::branch(present.0, || function(item).nodes_at(site), || W::from_nodes(&[]).nodes());
            Next { item: W::from_nodes(&item), present, advance }
        })
    }

    /// The items that pass `test`. A `limit` after it counts those alone, so a sequence with no bound of its own
    /// ends after 2³² - 1 items have been tested.
    #[track_caller]
    pub fn filter(self, test: impl Fn(V) -> Val<bool> + 'a) -> Self {
        let ending = if self.ends { self } else { self.limited(Node::number(Type::U32, u32::MAX)) };
        let tested = ending.map(move |item| (Pass(item), test(item)));
        tested.adapt(|next| Next { item: next.item.0, present: next.present & next.item.1, advance: next.advance })
    }

    /// The items before the first that fails `test`.
    #[track_caller]
    pub fn take_while(self, test: impl Fn(V) -> Val<bool> + 'a) -> Self {
        self.map(move |item| (Pass(item), test(item))).adapt(|Next { item: (item, passes), present, advance }| {
            trace::exit_if((present & !passes).0);
            Next { item, present, advance }
        })
    }

    /// Each item with the number of those before it, after `before` has seen that number.
    fn counted<C>(self, before: impl Fn(Node) + 'a) -> Seq<'a, (Val<u32>, V), C> {
        let (mut start, pull) = (self.start, self.pull);
        start.insert(0, Node::zero(Type::U32));
        Seq::new(start, self.ends, move |state| {
            let count = state[0];
            before(count);
            let Next { item, present, advance } = pull(&state[1..]);
            let advance = move || [count + present.0.cast(Type::U32)].into_iter().chain(advance()).collect();
            Next { item: (Val(count), item), present, advance: Box::new(advance) }
        })
    }

    /// Each item after its index.
    pub fn enumerate(self) -> Seq<'a, (Val<u32>, V), B> {
        self.counted(|_| ())
    }

    /// At most the first `count` items.
    #[track_caller]
    #[doc(alias = "take")]
    pub fn limit(self, count: impl IntoVal<Val = Val<u32>>) -> Seq<'a, V> {
        self.limited(count.into_val().node())
    }

    fn limited<C>(self, limit: Node) -> Seq<'a, V, C> {
        let counted = Seq { ends: true, ..self }.counted(move |count| trace::exit_if(count.ge(limit)));
        counted.adapt(|Next { item: (_, item), present, advance }| Next { item, present, advance })
    }

    /// Runs the loop, passing a value from each item to the next, and gives the last one.
    #[track_caller]
    pub fn fold<A: Vals, R: IntoVal<Val = A>>(self, start: impl IntoVal<Val = A>, step: impl Fn(A, V) -> R) -> A
    where
        B: HasBound,
    {
        self.folded(start.into_val(), &|value, item| step(value, item).into_val(), Location::caller())
    }

    #[inline(never)]
    fn folded<A: Vals>(self, start: A, step: &dyn Fn(A, V) -> A, site: Site) -> A {
        let state = start.nodes_at(site);
        let carried = state.len();
        trace::check_all(&self.start, site);
        A::from_nodes(&trace::repeat(&trace::join(&state, &self.start), |state| {
            let (value, next) = (&state[..carried], (self.pull)(&state[carried..]));
            let stepped = || step(A::from_nodes(value), next.item).nodes_at(site);
            trace::join(&trace::branch(next.present.0, stepped, || Nodes::from_slice(value)), &(next.advance)())
        }))
    }

    /// Runs `action`, which writes to memory, on each item.
    #[track_caller]
    pub fn for_each(self, action: impl Fn(V))
    where
        B: HasBound,
    {
        self.fold((), |_, item| action(item));
    }

    /// The number of items.
    #[track_caller]
    pub fn count(self) -> Val<u32>
    where
        B: HasBound,
    {
        self.fold(0u32, |count, _| count + 1)
    }

    /// The last item, or `default` if there is none.
    #[track_caller]
    pub fn last_or(self, default: impl IntoVal<Val = V>) -> V
    where
        B: HasBound,
    {
        self.fold(default, |_, item| Pass(item))
    }

    /// The first item, or `default` if there is none. The loop ends there.
    #[track_caller]
    pub fn first_or(self, default: impl IntoVal<Val = V>) -> V
    where
        B: HasBound,
    {
        self.limit(1).last_or(default)
    }
}

impl<T: Numeric<Component: Number>, B: HasBound> Seq<'_, Val<T>, B> {
    /// The sum of the items, from first to last.
    #[track_caller]
    pub fn sum(self) -> Val<T> {
        self.fold(Val::zero(), |sum, item| sum + item)
    }
}

/// Lets generic [`Vals`] through where an [`IntoVal`] is asked for.
struct Pass<V>(V);

impl<V: Vals> IntoVal for Pass<V> {
    type Val = V;

    fn into_val(self) -> V {
        self.0
    }
}
