//! The traits that sort the arguments and the results of closures.

use anylane_core::Result;

use super::{Declare, Element, Input, Input2d, Input3d, Output};
use crate::for_each_tuple;
use crate::ir::Site;

/// The arguments of a `Kernel`'s closure: an [`Input`], an [`Output`], or a tuple of up to eight of them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not what a `Kernel`'s closure takes",
    note = "it takes an `Input`, an `Output`, or a tuple of at most eight; tuples may be nested"
)]
pub trait Parameters: Declare + 'static {}

/// An [`Input`], or a tuple of up to eight.
pub trait Sources: Parameters {
    /// The same shape in element types.
    type Elements;
}

/// An [`Input2d`], or a tuple of up to eight.
pub trait Planes: Declare {
    /// The same shape in element types.
    type Elements;
}

/// An [`Input3d`], or a tuple of up to eight.
pub trait Volumes: Declare {
    /// The same shape in element types.
    type Elements;
}

/// An [`Element`], or a tuple of up to eight: what a `Function` gives for each index.
pub trait Columns: sealed::Columns {
    /// One collection for each member.
    type In<F: Collections>;

    #[doc(hidden)]
    fn allocate<F: Allocate<R>, R>(request: &mut R) -> Result<Self::In<F>>;
}

/// A launch writes to whatever `allocate` has allocated, so no other crate may implement that.
mod sealed {
    pub trait Columns {}

    impl<T: super::Element> Columns for T {}
}

/// A kind of collection of elements.
pub trait Collections {
    /// The collection of `T`.
    type Of<T: Element>;
}

/// Collections that can be made from a `Request`.
pub trait Allocate<Request>: Collections {
    /// Makes one.
    fn allocate<T: Element>(request: &mut Request) -> Result<Self::Of<T>>;
}

impl<T: Element> Columns for T {
    type In<F: Collections> = F::Of<T>;

    fn allocate<F: Allocate<R>, R>(request: &mut R) -> Result<F::Of<T>> {
        F::allocate(request)
    }
}

impl<T: Element> Parameters for Input<T> {}
impl<T: Element> Parameters for Output<T> {}

impl<T: Element> Sources for Input<T> {
    type Elements = T;
}

impl<T: Element> Planes for Input2d<T> {
    type Elements = T;
}

impl<T: Element> Volumes for Input3d<T> {
    type Elements = T;
}

macro_rules! tuple {
    ($($member:ident $index:tt $_spare:ident),*) => {
        impl<$($member: Parameters),*> Parameters for ($($member,)*) {}

        impl<$($member: Declare),*> Declare for ($($member,)*) {
            fn declare(site: Site) -> Self {
                ($($member::declare(site),)*)
            }
        }

        impl<$($member: Columns),*> sealed::Columns for ($($member,)*) {}

        impl<$($member: Columns),*> Columns for ($($member,)*) {
            type In<K: Collections> = ($($member::In<K>,)*);

            fn allocate<K: Allocate<R>, R>(request: &mut R) -> Result<Self::In<K>> {
                Ok(($($member::allocate::<K, R>(request)?,)*))
            }
        }

        impl<$($member: Sources),*> Sources for ($($member,)*) {
            type Elements = ($($member::Elements,)*);
        }

        impl<$($member: Volumes),*> Volumes for ($($member,)*) {
            type Elements = ($($member::Elements,)*);
        }

        impl<$($member: Planes),*> Planes for ($($member,)*) {
            type Elements = ($($member::Elements,)*);
        }
    };
}
for_each_tuple!(tuple);
