//! [`Val`], and the traits through which plain values and tuples stand in for it.

use std::fmt;
use std::ops::Deref;
use std::panic::Location;

use super::{Element, Scalar, Struct, layout_of};
use crate::ir::{Layout, Site, Type};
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

    /// Applies `function` to each scalar.
    #[track_caller]
    pub(crate) fn map_nodes<U: Element>(self, function: impl Fn(Node) -> Node) -> Val<U> {
        self.zip_with(self, &|node, _| function(node))
    }

    /// Applies `function` to each pair of scalars. Users compile it once for a type, whatever they do with that.
    #[inline(never)]
    #[track_caller]
    pub(crate) fn zip_with<U: Element>(self, other: Self, function: &dyn Fn(Node, Node) -> Node) -> Val<U> {
        Val::from_nodes(&trace::zip(&self.nodes(), &other.nodes(), function))
    }
}

/// Undoes `Val::from_traced`, for Anylane's own crates.
pub trait TracedForm<T: Element> {
    /// What the `Val` holds.
    fn traced(self) -> T::Traced;
}

impl<T: Element> TracedForm<T> for Val<T> {
    fn traced(self) -> T::Traced {
        self.0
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
    #[inline(never)]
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
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not what a kernel's closure takes",
    note = "give the argument a type, as in `|x: Val<f32>|`; a tuple has at most eight members, so put more in an array or a `#[derive(Struct)]` struct"
)]
pub trait Vals: Flatten {
    /// The same shape in plain types.
    type Plain;
}

/// [`Vals`] as their scalars, which is how the tracer takes them.
pub trait Flatten: Copy + 'static {
    /// Appends the scalars.
    fn flatten(self, nodes: &mut Nodes);

    /// Takes each scalar from `next`.
    fn assemble(next: &mut impl FnMut(Type) -> Node) -> Self;

    /// The layout of each `Val`'s type, if it can be an array's element, and otherwise a failure of the trace.
    fn layouts(site: Site) -> Vec<Layout>;

    /// The scalars, checked to be usable at the caller's line.
    #[track_caller]
    fn nodes(self) -> Nodes {
        self.nodes_at(Location::caller())
    }

    /// The scalars, checked to be usable at `site`.
    #[inline(never)]
    fn nodes_at(self, site: Site) -> Nodes {
        let mut nodes = Nodes::new();
        self.flatten(&mut nodes);
        trace::check_all(&nodes, site);
        nodes
    }

    /// The value with these scalars. Only a trace that has already failed comes up short.
    #[inline(never)]
    fn from_nodes(nodes: &[Node]) -> Self {
        Self::assemble(&mut trace::reader(nodes))
    }
}

/// What can stand for [`Vals`]: themselves, plain values, arrays of `Val`s, and tuples of all these.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a value of a kernel",
    note = "a `when` gives its value only from `.otherwise(..)`",
    note = "a tuple has at most eight members: put more in an array or a `#[derive(Struct)]` struct"
)]
pub trait IntoVal {
    /// What it stands for.
    type Val: Vals;

    /// Converts it.
    fn into_val(self) -> Self::Val;
}

impl<T: Element> Vals for Val<T> {
    type Plain = T;
}

impl<T: Element> Flatten for Val<T> {
    fn flatten(self, nodes: &mut Nodes) {
        T::flatten(self.0, nodes);
    }

    fn assemble(next: &mut impl FnMut(Type) -> Node) -> Self {
        Self(T::assemble(next))
    }

    fn layouts(site: Site) -> Vec<Layout> {
        vec![checked_layout(layout_of::<T>(), align_of::<T>(), std::any::type_name::<T>(), site)]
    }
}

fn checked_layout(layout: Layout, alignment: usize, name: &str, site: Site) -> Layout {
    if layout.fields.is_empty() {
        trace::fail(site, format_args!("`{name}` holds no numbers, so there can be no array of it"));
    } else if !layout.is_aligned() || layout.fields.iter().any(|field| field.bytes.min(align_of::<u64>()) > alignment) {
        trace::fail(site, format_args!("`{name}` is packed; a device needs each number on its own boundary"));
    }
    layout
}

impl<T: Element> IntoVal for Val<T> {
    type Val = Self;

    fn into_val(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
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
        impl<$($member: Vals),*> Vals for ($($member,)*) {
            type Plain = ($($member::Plain,)*);
        }

        impl<$($member: Flatten),*> Flatten for ($($member,)*) {
            fn flatten(self, nodes: &mut Nodes) {
                $(self.$index.flatten(nodes);)*
            }

            fn assemble(next: &mut impl FnMut(Type) -> Node) -> Self {
                ($($member::assemble(next),)*)
            }

            fn layouts(site: Site) -> Vec<Layout> {
                [$($member::layouts(site)),*].concat()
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
