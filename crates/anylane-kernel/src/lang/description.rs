//! Describes a kernel's types, so that it can be traced in one program and run in another.

use super::{Element, Input, Output, layout_of};
use crate::for_each_tuple;
use crate::ir::Layout;

/// How an element lies in memory, and what its bits mean.
type Description = (Layout, Vec<(usize, String)>);

fn described<T: Element>() -> Description {
    let mut meanings = Vec::new();
    T::explain(0, &mut meanings);
    (layout_of::<T>(), meanings)
}

/// A piece of a kernel's type.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum Part {
    Element(Description),
    Input(Description),
    Output(Description),
    /// A function takes a length in the place of inputs.
    Length,
    /// Its inputs are rows.
    Grid,
    /// They are layers of rows.
    Grid3d,
}

/// What the type of a `Function` or a `Kernel` is made of: elements, inputs, outputs, and tuples of them.
pub trait Signature: Described {}

impl<T: Described> Signature for T {}

/// What the runtime needs of a [`Signature`].
pub trait Described {
    /// Its parts, in their order.
    fn parts() -> Vec<Part>;
}

macro_rules! signatures {
    ($([$($generics:tt)*] $ty:ty => $part:expr;)*) => {$(
        impl<$($generics)*> Described for $ty {
            fn parts() -> Vec<Part> {
                vec![$part]
            }
        }
    )*};
}

signatures! {
    [T: Element] T => Part::Element(described::<T>());
    [T: Element] Input<T> => Part::Input(described::<T>());
    [T: Element] Output<T> => Part::Output(described::<T>());
    [] usize => Part::Length;
}

macro_rules! tuple {
    ($($member:ident $index:tt $_spare:ident),*) => {
        impl<$($member: Described),*> Described for ($($member,)*) {
            fn parts() -> Vec<Part> {
                [$($member::parts()),*].concat()
            }
        }
    };
}
for_each_tuple!(tuple);
