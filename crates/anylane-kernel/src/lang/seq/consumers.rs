//! What runs a sequence, as one loop.

use std::panic::Location;

use super::{Chain, HasBound, Seq};
use crate::ir::Site;
use crate::lang::{Flatten, IntoVal, Number, Numeric, Val, Vals, select};
use crate::trace::{self, Node, Nodes};

impl Chain<'_> {
    /// The last of the values that `step` passes from item to item. If it `stops`, the first scalar of that value is a
    /// `Bool`, and the loop ends once that is false.
    fn fold(self, start: &[Node], stops: bool, step: &dyn Fn(&[Node], &[Node]) -> Nodes, site: Site) -> Nodes {
        trace::check_all(&self.start, site);
        trace::repeat(&trace::join(start, &self.start), |state| {
            let (value, own) = state.split_at(start.len());
            if stops {
                trace::exit_if(!value[0]);
            }
            let next = (self.pull)(own);
            trace::join(&trace::branch(next.present, || step(value, &next.item), || value.into()), &(next.advance)())
        })
    }
}

impl<'a, V: Vals, B> Seq<'a, V, B> {
    #[inline(never)]
    fn folded<A: Vals>(self, start: A, stops: bool, step: &dyn Fn(A, V) -> A, site: Site) -> A {
        let on_scalars = |value: &[Node], item: &[Node]| step(A::from_nodes(value), V::from_nodes(item)).nodes_at(site);
        A::from_nodes(&self.0.fold(&start.nodes_at(site), stops, &on_scalars, site))
    }

    /// Runs the loop, passing a value from each item to the next, and gives the last one.
    #[track_caller]
    pub fn fold<A: Vals, R: IntoVal<Val = A>>(self, start: impl IntoVal<Val = A>, step: impl Fn(A, V) -> R) -> A
    where
        B: HasBound,
    {
        self.folded(start.into_val(), false, &|value, item| step(value, item).into_val(), Location::caller())
    }

    /// As [`fold`](Self::fold), where `step` gives whether to go on, and then the value. The result is the last such pair.
    #[track_caller]
    pub fn try_fold<A: Vals, R: IntoVal<Val = (Val<bool>, A)>>(
        self,
        start: impl IntoVal<Val = A>,
        step: impl Fn(A, V) -> R,
    ) -> (Val<bool>, A)
    where
        B: HasBound,
    {
        self.folded(
            (true.into(), start.into_val()),
            true,
            &|(_, value), item| step(value, item).into_val(),
            Location::caller(),
        )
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

    /// Whether every item passes `test`. The loop ends at the first that does not.
    #[track_caller]
    pub fn all(self, test: impl Fn(V) -> Val<bool>) -> Val<bool>
    where
        B: HasBound,
    {
        self.folded(true.into(), true, &|_, item| test(item), Location::caller())
    }

    /// Whether some item passes `test`. The loop ends at the first that does.
    #[track_caller]
    pub fn any(self, test: impl Fn(V) -> Val<bool>) -> Val<bool>
    where
        B: HasBound,
    {
        !self.all(|item| !test(item))
    }

    /// The index of the first item that passes `test`, or else the number of items.
    #[track_caller]
    pub fn position(self, test: impl Fn(V) -> Val<bool> + 'a) -> Val<u32>
    where
        B: HasBound,
    {
        self.take_while(move |item| !test(item)).count()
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

    /// The first item that passes `test`, or `default` if there is none.
    #[track_caller]
    pub fn find_or(self, default: impl IntoVal<Val = V>, test: impl Fn(V) -> Val<bool> + 'a) -> V
    where
        B: HasBound,
    {
        self.filter(test).first_or(default)
    }

    /// The first item whose key is the least, or zeros if there is none. A NaN loses to a number.
    #[track_caller]
    pub fn min_by_key<K: Number>(self, key: impl Fn(V) -> Val<K>) -> V
    where
        B: HasBound,
    {
        self.best(&key, Node::lt)
    }

    /// As [`min_by_key`](Self::min_by_key), for the last item whose key is the greatest.
    #[track_caller]
    pub fn max_by_key<K: Number>(self, key: impl Fn(V) -> Val<K>) -> V
    where
        B: HasBound,
    {
        self.best(&key, Node::ge)
    }

    #[track_caller]
    fn best<K: Number>(self, key: &dyn Fn(V) -> Val<K>, beats: fn(Node, Node) -> Node) -> V {
        let step = |(has_key, best_key, best): (Val<bool>, Val<K>, V), item| {
            let key = key(item);
            let is_number = if key.0.ty().is_float() { !key.0.is_nan() } else { Node::truth(true) };
            let wins = Val::<bool>(!has_key.0 | beats(key.0, best_key.0));
            (has_key | Val::<bool>(is_number), select(wins, key, best_key), select(wins, Pass(item), Pass(best)))
        };
        self.folded(Flatten::from_nodes(&[]), false, &step, Location::caller()).2
    }
}

impl<T: Numeric<Component: Number>, B: HasBound> Seq<'_, Val<T>, B> {
    /// The sum of the items, from first to last.
    #[track_caller]
    pub fn sum(self) -> Val<T> {
        self.fold(Val::zero(), |sum, item| sum + item)
    }

    /// Their product, likewise.
    #[track_caller]
    pub fn product(self) -> Val<T> {
        self.fold(Val::<T>::assemble(&mut |ty| Node::number(ty, 1)), |product, item| product * item)
    }

    /// The least item, component by component. NaNs are left out, and no items give infinity or the greatest integer.
    #[track_caller]
    pub fn min(self) -> Val<T> {
        self.fold(Val::<T>::assemble(&mut |ty| Node::number(ty, f64::INFINITY)), |least, item| least.min(item))
    }

    /// As [`min`](Self::min), for the greatest.
    #[track_caller]
    pub fn max(self) -> Val<T> {
        self.fold(Val::<T>::assemble(&mut |ty| Node::number(ty, f64::NEG_INFINITY)), |most, item| most.max(item))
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
