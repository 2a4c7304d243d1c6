//! What lets a kernel be traced in one program and run in another: a name for it, and a description of its types.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::panic::Location;

use super::{Element, Group, Input, Output, Parameters, Val, define, layout_of};
use crate::for_each_tuple;
use crate::ir::{Layout, Program};

/// How an element lies in memory, and what its bits mean.
type Described = (Layout, Vec<(usize, String)>);

fn described<T: Element>() -> Described {
    let mut meanings = Vec::new();
    T::explain(0, &mut meanings);
    (layout_of::<T>(), meanings)
}

/// A piece of a kernel's type.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum Part {
    Element(Described),
    Input(Described),
    Output(Described),
    /// A function takes a length in the place of inputs.
    Length,
    /// Its inputs are rows.
    Grid,
}

/// What the type of a `Function` or a `Kernel` is made of: elements, inputs, outputs, and tuples of them.
///
/// # Safety
/// Do not implement it. A kernel that was built for one type runs on the memory of any other with the same parts.
pub unsafe trait Signature {
    #[doc(hidden)]
    fn parts() -> Vec<Part>;
}

macro_rules! signatures {
    ($([$($generics:tt)*] $ty:ty => $part:expr;)*) => {$(
        // SAFETY: the part describes the element.
        unsafe impl<$($generics)*> Signature for $ty {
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
        // SAFETY: a kernel has the buffers of the members, in their order.
        unsafe impl<$($member: Signature),*> Signature for ($($member,)*) {
            fn parts() -> Vec<Part> {
                [$($member::parts()),*].concat()
            }
        }
    };
}
for_each_tuple!(tuple);

/// One of the library's kernels, not yet traced.
pub struct Recipe<P, Config = ()> {
    /// What tells it from every other, in any program.
    pub name: String,
    /// Traces it.
    pub trace: Box<dyn FnOnce() -> Result<Program, String> + Send>,
    types: PhantomData<fn(P, Config)>,
}

impl<P: Parameters, Config: Element> Recipe<P, Config> {
    /// For workgroups of `group_size` invocations.
    pub fn new(name: String, group_size: usize, body: impl FnOnce(Val<Config>, Group, P) + Send + 'static) -> Self {
        let site = Location::caller();
        let trace = move || define::grouped(group_size, |config, group| body(config, group, P::declare(site)));
        Self { name, trace: Box::new(trace), types: PhantomData }
    }
}
