//! What makes a sequence of another.

use std::panic::Location;
use std::rc::Rc;

use super::{Chain, Indexed, Next, Seq};
use crate::ir::Type;
use crate::lang::{Flatten, IntoVal, Val, Vals};
use crate::trace::{self, Node, Nodes};

type Mapping<'a> = Rc<dyn Fn(&[Node]) -> Nodes + 'a>;
pub(super) type Test<'a> = Box<dyn Fn(&[Node]) -> Node + 'a>;

/// `test`, on scalars.
#[track_caller]
pub(super) fn on_scalars<'a, V: Vals>(test: impl Fn(V) -> Val<bool> + 'a) -> Test<'a> {
    let site = Location::caller();
    Box::new(move |item| test(V::from_nodes(item)).nodes_at(site)[0])
}

impl Next<'_> {
    /// Whether the item is there, and passes `test`.
    fn passes(&self, test: &Test<'_>) -> Node {
        trace::branch(
            self.present,
            || Nodes::from_slice(&[test(&self.item)]),
            || Nodes::from_slice(&[Node::truth(false)]),
        )[0]
    }
}

impl<'a> Chain<'a> {
    fn adapt(self, change: impl Fn(Next<'a>) -> Next<'a> + 'a) -> Self {
        Self::new(self.start, self.ends, move |state| change((self.pull)(state)))
    }

    /// Carries more state from `start` on. `before` sees it first, and `change` gives its next value.
    fn carry(
        self,
        start: &[Node],
        before: impl Fn(&[Node]) + 'a,
        change: impl Fn(&[Node], &mut Next<'a>) -> Nodes + 'a,
    ) -> Self {
        let len = start.len();
        Self::new(trace::join(start, &self.start), self.ends, move |state| {
            before(&state[..len]);
            let mut next = (self.pull)(&state[len..]);
            let (own, advance) = (change(&state[..len], &mut next), next.advance);
            Next { advance: Box::new(move || trace::join(&own, &advance())), ..next }
        })
    }

    /// `function` of each item. An item that a filter has dropped is `zeros`.
    pub(super) fn map(self, zeros: Vec<Node>, function: Mapping<'a>) -> Self {
        let indexed = self.indexed.clone().map(|Indexed { len, at }| {
            let function = Rc::clone(&function);
            Indexed { len, at: Rc::new(move |index| function(&at(index))) }
        });
        let mapped = self.adapt(move |next| Next {
            item: trace::branch(next.present, || function(&next.item), || zeros[..].into()),
            ..next
        });
        Self { indexed, ..mapped }
    }

    /// Lets `change` see each item with the number of those before it, and leaves the loop at `limit` of them.
    fn count(self, limit: Option<Node>, change: impl Fn(Node, &mut Next<'a>) + 'a) -> Self {
        let before = move |count: &[Node]| limit.into_iter().for_each(|limit| trace::exit_if(count[0].ge(limit)));
        Self { ends: self.ends || limit.is_some(), ..self }.carry(
            &[Node::zero(Type::U32)],
            before,
            move |count, next| {
                let counted = count[0] + next.present.cast(Type::U32);
                change(count[0], next);
                Nodes::from_slice(&[counted])
            },
        )
    }

    /// The chain before an adaptor that drops items, after which a limit would not end it.
    fn ending(self) -> Self {
        if self.ends { self } else { self.limit(Node::number(Type::U32, u32::MAX)) }
    }

    fn limit(self, limit: Node) -> Self {
        let indexed =
            self.indexed.clone().map(|Indexed { len, at }| Indexed { len: len.min(limit.cast(len.ty())), at });
        Self { indexed, ..self.count(Some(limit), |_, _| ()) }
    }

    fn enumerate(self) -> Self {
        let indexed = self.indexed.clone().map(|Indexed { len, at }| Indexed {
            len,
            at: Rc::new(move |index| trace::join(&[index.cast(Type::U32)], &at(index))),
        });
        Self { indexed, ..self.count(None, |count, next| next.item.insert(0, count)) }
    }

    fn filter(self, test: Test<'a>) -> Self {
        self.ending().adapt(move |next| Next { present: next.passes(&test), ..next })
    }

    fn take_while(self, test: Test<'a>) -> Self {
        self.adapt(move |next| {
            trace::exit_if(next.present & !next.passes(&test));
            next
        })
    }

    fn skip_while(self, test: Test<'a>) -> Self {
        self.ending().carry(
            &[Node::truth(false)],
            |_| (),
            move |has_begun, next| {
                let begins = has_begun[0] | next.present & !next.passes(&test);
                next.present = next.present & begins;
                Nodes::from_slice(&[begins])
            },
        )
    }

    fn skip(self, count: Node) -> Self {
        let Some(Indexed { len, at }) = self.indexed else {
            return self.ending().count(None, move |before, next| next.present = next.present & before.ge(count));
        };
        let count = len.min(count.cast(len.ty()));
        Self::tabulate(len - count, move |index| at(index + count))
    }

    fn step_by(self, step: Node) -> Self {
        let step = step.max(1);
        let Some(Indexed { len, at }) = self.indexed else {
            return self.ending().count(None, move |before, next| next.present = next.present & (before % step).eq(0));
        };
        let step = step.cast(len.ty());
        Self::tabulate(((len - 1) / step + 1).unless(len.eq(0), 0), move |index| at(index * step))
    }

    fn zip(self, other: Self) -> Self {
        if let (Some(first), Some(second)) = (self.indexed.clone(), other.indexed.clone()) {
            let ty = if first.len.ty().is_wide() { Type::U64 } else { second.len.ty() };
            let len = first.len.cast(ty).min(second.len.cast(ty));
            let item = |side: &Indexed<'_>, index: Node| (side.at)(index.cast(side.len.ty()));
            return Self::tabulate(len, move |index| trace::join(&item(&first, index), &item(&second, index)));
        }
        let len = self.start.len();
        Self::new(trace::join(&self.start, &other.start), self.ends || other.ends, move |state| {
            let (first, second, state) =
                ((self.pull)(&state[..len]), (other.pull)(&state[len..]), Nodes::from_slice(state));
            let (item, present) = (trace::join(&first.item, &second.item), first.present & second.present);
            // An item waits, and is traced again, while the other side drops its own.
            let advance = |next: Next<'_>, state: &[Node], partner: Node| {
                trace::branch(!next.present | partner, next.advance, || state.into())
            };
            let partners = [second.present, first.present];
            let both = move || {
                trace::join(&advance(first, &state[..len], partners[0]), &advance(second, &state[len..], partners[1]))
            };
            Next { item, present, advance: Box::new(both) }
        })
    }
}

impl<'a, V: Vals, B> Seq<'a, V, B> {
    /// `function` of each item.
    #[track_caller]
    pub fn map<R: IntoVal>(self, function: impl Fn(V) -> R + 'a) -> Seq<'a, R::Val, B> {
        let (site, zeros) = (Location::caller(), R::Val::from_nodes(&[]).nodes().into_vec());
        Seq::new(self.0.map(zeros, Rc::new(move |item| function(V::from_nodes(item)).into_val().nodes_at(site))))
    }

    /// The items that pass `test`. A `limit` after it counts those alone, so a sequence with no bound of its own
    /// ends after 2³² - 1 items have been tested.
    #[track_caller]
    pub fn filter(self, test: impl Fn(V) -> Val<bool> + 'a) -> Self {
        Self::new(self.0.filter(on_scalars(test)))
    }

    /// The items before the first that fails `test`.
    #[track_caller]
    pub fn take_while(self, test: impl Fn(V) -> Val<bool> + 'a) -> Self {
        Self::new(self.0.take_while(on_scalars(test)))
    }

    /// The items from the first that fails `test` on.
    #[track_caller]
    pub fn skip_while(self, test: impl Fn(V) -> Val<bool> + 'a) -> Self {
        Self::new(self.0.skip_while(on_scalars(test)))
    }

    /// Each item after its index.
    pub fn enumerate(self) -> Seq<'a, (Val<u32>, V), B> {
        Seq::new(self.0.enumerate())
    }

    /// At most the first `count` items.
    #[track_caller]
    pub fn limit(self, count: impl IntoVal<Val = Val<u32>>) -> Seq<'a, V> {
        Seq::new(self.0.limit(count.into_val().node()))
    }

    /// [`limit`](Self::limit), by the name that an iterator has for it.
    #[track_caller]
    pub fn take(self, count: impl IntoVal<Val = Val<u32>>) -> Seq<'a, V> {
        self.limit(count)
    }

    /// The items after the first `count`.
    #[track_caller]
    pub fn skip(self, count: impl IntoVal<Val = Val<u32>>) -> Self {
        Self::new(self.0.skip(count.into_val().node()))
    }

    /// The first item, and each that is `step` after one that is taken. A step of 0 counts as 1.
    #[track_caller]
    pub fn step_by(self, step: impl IntoVal<Val = Val<u32>>) -> Self {
        Self::new(self.0.step_by(step.into_val().node()))
    }

    /// Pairs of this sequence's items and another's, until either ends.
    pub fn zip<W: Vals, C>(self, other: Seq<'a, W, C>) -> Seq<'a, (V, W), B> {
        Seq::new(self.0.zip(other.0))
    }

    /// The items from last to first. It follows a range or an array, through the adaptors that test no item.
    #[track_caller]
    pub fn rev(self) -> Self {
        let Some(Indexed { len, at }) = self.0.indexed else {
            trace::fail(
                Location::caller(),
                "this sequence's last item is not known beforehand; put `rev` before `filter` or `take_while`",
            );
            return self;
        };
        Self::new(Chain::tabulate(len, move |index| at(len - 1 - index)))
    }

    /// What `step` makes of `start` and the first item, then of that and the second, and so on.
    #[track_caller]
    pub fn scan<A: Vals, R: IntoVal<Val = A>>(
        self,
        start: impl IntoVal<Val = A>,
        step: impl Fn(A, V) -> R + 'a,
    ) -> Seq<'a, A, B> {
        let site = Location::caller();
        Seq::new(self.0.carry(
            &start.into_val().nodes(),
            |_| (),
            move |state, next| {
                let stepped = || step(A::from_nodes(state), V::from_nodes(&next.item)).into_val().nodes_at(site);
                next.item = trace::branch(next.present, stepped, || state.into());
                next.item.clone()
            },
        ))
    }
}
