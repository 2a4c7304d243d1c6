//! What an invocation of a `Kernel` knows of its workgroup, and how it works with it.

use std::panic::Location;

use super::{Element, Shared, Val, Vals};
use crate::ir::{Builtin, Op, Uniform};
use crate::trace::{self, Nodes, Scope};

/// The workgroup of an invocation: those that run together, share memory and can wait for each other.
#[derive(Clone, Copy)]
pub struct Group {
    size: u32,
    scope: Scope,
}

impl Group {
    pub(super) fn new(size: u32) -> Self {
        Self { size, scope: Scope::current() }
    }

    /// The number of invocations in each workgroup.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The number of workgroups in the launch.
    #[track_caller]
    pub fn count(&self) -> Val<u32> {
        self.scope.check(Location::caller());
        Val(trace::uniform(Uniform::Groups))
    }

    /// This workgroup's index in the launch.
    #[track_caller]
    pub fn index(&self) -> Val<u32> {
        self.scope.check(Location::caller());
        Val(trace::builtin(Builtin::Group) + trace::uniform(Uniform::FirstGroup))
    }

    /// This invocation's index in its workgroup.
    #[track_caller]
    pub fn local_index(&self) -> Val<u32> {
        self.scope.check(Location::caller());
        Val(trace::builtin(Builtin::Local))
    }

    /// This invocation's index in the launch: `index() * size() + local_index()`.
    #[track_caller]
    pub fn global_index(&self) -> Val<u32> {
        self.scope.check(Location::caller());
        Val(trace::global_index())
    }

    /// An array of `len` elements that the workgroup shares. It is zero when the workgroup starts.
    #[track_caller]
    pub fn shared<T: Element>(&self, len: usize) -> Shared<T> {
        self.scope.check(Location::caller());
        Shared::new(len)
    }

    /// Waits for the whole workgroup, after which each invocation sees what the others wrote before it.
    ///
    /// Every condition and loop bound around a barrier must be the same throughout the workgroup, or the kernel is
    /// refused. Constants, the configuration, [`index`](Self::index), and what `Input`s hold at such indices are.
    #[track_caller]
    pub fn barrier(&self) {
        self.scope.check(Location::caller());
        trace::emit(Op::Barrier(Location::caller()), &[], &[]);
    }

    /// `value` as the invocation at `local_index() ^ mask` has it. It stands only where a barrier could.
    #[track_caller]
    pub fn shuffle_xor<V: Vals>(&self, value: V, mask: u32) -> V {
        let site = Location::caller();
        self.scope.check(site);
        if mask >= self.size || !self.size.is_multiple_of((mask + 1).next_power_of_two()) {
            trace::fail(site, format_args!("the mask {mask} leads outside a workgroup of {}", self.size));
        }
        let shuffled =
            value.nodes().into_iter().map(|node| trace::emit(Op::ShuffleXor(mask, site), &[node], &[node.ty()])[0]);
        V::from_nodes(&shuffled.collect::<Nodes>())
    }
}
