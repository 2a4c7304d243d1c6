//! [`Val`], and the traits through which plain values and tuples stand in for it.

use std::fmt;
use std::ops::Deref;
use std::panic::Location;

use super::memory::Place;
use super::{Element, Scalar, Sealed, Struct};
use crate::ir::{Overrun, Site, Type};
use crate::trace::{self, Node, Nodes};

/// A value of type `T` inside a kernel.
///
/// A kernel's closure runs once, on the host, and each operation on a `Val` is recorded instead of done. So a Rust
/// `for` unrolls and a Rust `if` decides once, while [`Seq`](super::Seq) and [`when`](super::when) loop and branch on
/// the device. A `Val` of a vector or a struct derefs to its fields, and a plain value stands wherever a `Val` may.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Val<T: Element>(pub(crate) T::Traced);

impl<T: Element> Val<T> {
    /// The value whose every number is zero.
    pub fn zero() -> Self {
        Self::assemble(&mut Node::zero)
    }

    #[doc(hidden)]
    pub fn from_traced(traced: T::Traced) -> Self {
        Self(traced)
    }

    #[doc(hidden)]
    pub fn traced(self) -> T::Traced {
        self.0
    }

    /// Applies `function` to each scalar.
    #[track_caller]
    pub(crate) fn map_nodes<U: Element>(self, function: impl Fn(Node) -> Node) -> Val<U> {
        let nodes = self.nodes();
        Val::from_nodes(&trace::zip(&nodes, &nodes, &|node, _| function(node)))
    }
}

impl<T: Scalar> Val<T> {
    #[track_caller]
    pub(crate) fn node(self) -> Node {
        self.0.check(Location::caller());
        self.0
    }
}

impl<T: Element> From<T> for Val<T> {
    fn from(constant: T) -> Self {
        let mut leaves = Vec::new();
        constant.leaves(&mut |bits| leaves.push(bits));
        let mut leaves = leaves.into_iter();
        Self::assemble(&mut |ty| Node::constant(ty, leaves.next().unwrap_or(0)))
    }
}

impl<T: Struct> Deref for Val<T> {
    type Target = T::Fields;

    fn deref(&self) -> &T::Fields {
        T::fields(&self.0)
    }
}

impl<T: Element> fmt::Debug for Val<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Val<{}>", std::any::type_name::<T>())
    }
}

/// A [`Val`], or a tuple of up to eight: what a closure of the language takes and returns.
pub trait Vals: Copy + Sealed + 'static {
    /// The same shape in plain types.
    type Plain;

    #[doc(hidden)]
    fn flatten(self, nodes: &mut Nodes);

    #[doc(hidden)]
    fn assemble(next: &mut impl FnMut(Type) -> Node) -> Self;

    /// Declares an input for each `Val`, and reads it at `index`.
    #[doc(hidden)]
    fn read_inputs(index: Val<u32>, site: Site) -> Self;

    /// Declares an output for each `Val`, and writes it at `index`.
    #[doc(hidden)]
    fn write_outputs(self, index: Val<u32>, site: Site);

    /// The scalars, checked to be usable at the caller's line.
    #[doc(hidden)]
    #[track_caller]
    fn nodes(self) -> Nodes {
        self.nodes_at(Location::caller())
    }

    #[doc(hidden)]
    fn nodes_at(self, site: Site) -> Nodes {
        let mut nodes = Nodes::new();
        self.flatten(&mut nodes);
        nodes.iter().for_each(|node| node.check(site));
        nodes
    }

    #[doc(hidden)]
    fn from_nodes(nodes: &[Node]) -> Self {
        let mut nodes = nodes.iter().copied();
        // Only a trace that has already failed comes up short.
        Self::assemble(&mut |ty| nodes.next().unwrap_or(Node::zero(ty)))
    }
}

/// What can stand for [`Vals`]: themselves, plain values, arrays of `Val`s, and tuples of all these.
pub trait IntoVal {
    /// What it stands for.
    type Val: Vals;

    /// Converts it.
    fn into_val(self) -> Self::Val;
}

impl<T: Element> Sealed for Val<T> {}

impl<T: Element> Vals for Val<T> {
    type Plain = T;

    fn flatten(self, nodes: &mut Nodes) {
        T::flatten(self.0, nodes);
    }

    fn assemble(next: &mut impl FnMut(Type) -> Node) -> Self {
        Self(T::assemble(next))
    }

    fn read_inputs(index: Val<u32>, site: Site) -> Self {
        Place::buffer(false, site).load(index.0, site, Overrun::Fault)
    }

    fn write_outputs(self, index: Val<u32>, site: Site) {
        Place::buffer(true, site).store(index.0, self, site);
    }
}

impl<T: Element> IntoVal for Val<T> {
    type Val = Self;

    fn into_val(self) -> Self {
        self
    }
}

impl<T: Element> IntoVal for T {
    type Val = Val<T>;

    fn into_val(self) -> Val<T> {
        self.into()
    }
}

impl<T: Element, const N: usize> IntoVal for [Val<T>; N] {
    type Val = Val<[T; N]>;

    fn into_val(self) -> Self::Val {
        Val(self)
    }
}

/// Calls a macro once for each length of tuple, with a type name and an index for each member.
#[doc(hidden)]
#[macro_export]
macro_rules! for_each_tuple {
    ($implement:ident) => {
        $implement!(A 0 A2, B 1 B2);
        $implement!(A 0 A2, B 1 B2, C 2 C2);
        $implement!(A 0 A2, B 1 B2, C 2 C2, D 3 D2);
        $implement!(A 0 A2, B 1 B2, C 2 C2, D 3 D2, E 4 E2);
        $implement!(A 0 A2, B 1 B2, C 2 C2, D 3 D2, E 4 E2, F 5 F2);
        $implement!(A 0 A2, B 1 B2, C 2 C2, D 3 D2, E 4 E2, F 5 F2, G 6 G2);
        $implement!(A 0 A2, B 1 B2, C 2 C2, D 3 D2, E 4 E2, F 5 F2, G 6 G2, H 7 H2);
    };
}

macro_rules! tuple {
    ($($member:ident $index:tt $_spare:ident),*) => {
        impl<$($member),*> Sealed for ($($member,)*) {}

        impl<$($member: Vals),*> Vals for ($($member,)*) {
            type Plain = ($($member::Plain,)*);

            fn flatten(self, nodes: &mut Nodes) {
                $(self.$index.flatten(nodes);)*
            }

            fn assemble(next: &mut impl FnMut(Type) -> Node) -> Self {
                ($($member::assemble(next),)*)
            }

            fn read_inputs(index: Val<u32>, site: Site) -> Self {
                ($($member::read_inputs(index, site),)*)
            }

            fn write_outputs(self, index: Val<u32>, site: Site) {
                $(self.$index.write_outputs(index, site);)*
            }
        }

        impl<$($member: IntoVal),*> IntoVal for ($($member,)*) {
            type Val = ($($member::Val,)*);

            fn into_val(self) -> Self::Val {
                ($(self.$index.into_val(),)*)
            }
        }
    };
}
for_each_tuple!(tuple);
