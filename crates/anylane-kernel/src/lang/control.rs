//! Choices and calls that are made on the device.

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Flatten, IntoVal, Val, Vals};
use crate::trace::{self, FunctionKey, Node, Nodes, Scope};

/// `then` where `condition` holds, and `otherwise` elsewhere. Both are computed; [`when`] skips the other.
#[track_caller]
pub fn select<V: Vals>(
    condition: impl IntoVal<Val = Val<bool>>,
    then: impl IntoVal<Val = V>,
    otherwise: impl IntoVal<Val = V>,
) -> V {
    let condition = condition.into_val().node();
    V::from_nodes(&trace::zip(&then.into_val().nodes(), &otherwise.into_val().nodes(), &|a, b| condition.select(a, b)))
}

/// Runs `then` only where `condition` holds.
///
/// The branches are `Fn` closures, so they cannot assign to outer variables, but for a `Var`: they return their values, and
/// [`When::otherwise`] gives the one that was chosen. A branch that only writes to memory needs no `otherwise`.
#[track_caller]
pub fn when<R: IntoVal>(condition: impl IntoVal<Val = Val<bool>>, then: impl Fn() -> R) -> When<R::Val> {
    When { taken: false.into(), value: R::Val::assemble(&mut Node::zero) }.else_when(condition, then)
}

/// A chain of branches, begun by [`when`].
#[derive(Clone, Copy)]
pub struct When<V> {
    taken: Val<bool>,
    value: V,
}

impl<V: Vals> When<V> {
    /// Runs `then` where no earlier branch ran and `condition` holds.
    #[track_caller]
    pub fn else_when<R: IntoVal<Val = V>>(
        self,
        condition: impl IntoVal<Val = Val<bool>>,
        then: impl Fn() -> R,
    ) -> Self {
        let site = Location::caller();
        self.chain(condition.into_val(), &|| then().into_val().nodes_at(site))
    }

    /// Users compile this once for a type, and not for each of their closures.
    #[inline(never)]
    #[track_caller]
    fn chain(self, condition: Val<bool>, then: &dyn Fn() -> Nodes) -> Self {
        let earlier = self.value.nodes();
        let value = trace::branch((!self.taken & condition).node(), then, || earlier);
        Self { taken: self.taken | condition, value: V::from_nodes(&value) }
    }

    /// Runs `otherwise` where no branch ran, and gives the value of whichever did.
    #[track_caller]
    pub fn otherwise<R: IntoVal<Val = V>>(self, otherwise: impl Fn() -> R) -> V {
        self.else_when(true, otherwise).value
    }
}

/// The state that `step` makes of `start`, again and again, until it fails `test`: Rust's `while`.
///
/// The loop has no bound. On the CPU a `Watch` can cancel it. On any other device an invocation's loops of this kind
/// may take fewer than 2^24 turns in all, and the launch is an error if they reach that.
#[track_caller]
pub fn repeat_while<V: Vals, R: IntoVal<Val = V>>(
    start: impl IntoVal<Val = V>,
    test: impl Fn(V) -> Val<bool>,
    step: impl Fn(V) -> R,
) -> V {
    let site = Location::caller();
    V::from_nodes(&trace::repeat_unbounded(&start.into_val().nodes(), |state| {
        trace::exit_if(!test(V::from_nodes(state)).nodes_at(site)[0]);
        step(V::from_nodes(state)).into_val().nodes_at(site)
    }))
}

/// Runs `body` until it breaks: Rust's `loop`. It keeps what it changes in [`Var`](super::Var)s, and like
/// [`repeat_while`] it has no bound.
pub fn repeat(body: impl Fn(Loop)) {
    trace::repeat_unbounded(&[], |_| {
        body(Loop(Scope::current()));
        Nodes::new()
    });
}

/// The loop that [`repeat`] runs.
#[derive(Clone, Copy, Debug)]
pub struct Loop(Scope);

impl Loop {
    /// Leaves the loop where `condition` holds, from its body or from a [`when`] in that.
    #[track_caller]
    pub fn break_if(self, condition: impl IntoVal<Val = Val<bool>>) {
        if !self.0.is_innermost_loop() {
            trace::fail(
                Location::caller(),
                "a break leaves only the innermost loop; set a `Var`, and test it after that",
            );
        }
        trace::exit_if(condition.into_val().node());
    }
}

/// A closure that is traced once into a function, however often a kernel calls it.
///
/// A plain Rust function is traced again at each call, which is fastest for short formulas. A long one that is used
/// many times compiles sooner as a subroutine. It sees only its arguments: it can use no buffer and no outer `Val`.
#[derive(Clone)]
pub struct Subroutine<A, R> {
    key: FunctionKey,
    body: Arc<dyn Fn(A) -> R + Send + Sync>,
}

impl<A: Vals, R: Vals> Subroutine<A, R> {
    /// Wraps `body`, which takes a `Val` or a tuple of them.
    pub fn new<I: IntoVal<Val = R>>(body: impl Fn(A) -> I + Send + Sync + 'static) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let key = FunctionKey::User(SERIAL.fetch_add(1, Ordering::Relaxed));
        Self { key, body: Arc::new(move |arguments| body(arguments).into_val()) }
    }

    /// Calls it.
    #[track_caller]
    pub fn call(&self, arguments: impl IntoVal<Val = A>) -> R {
        // A failed trace would run the body at each call, and so perhaps without end.
        if trace::has_failed() {
            return R::from_nodes(&[]);
        }
        let site = Location::caller();
        let body = |arguments: &[Node]| (self.body)(A::from_nodes(arguments)).nodes_at(site);
        R::from_nodes(&trace::call(self.key, &arguments.into_val().nodes(), body))
    }
}
