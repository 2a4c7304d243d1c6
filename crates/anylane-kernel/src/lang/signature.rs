//! Turns a closure into a program, declaring a buffer for each of its inputs and outputs.

use anylane_core::Result;

use super::{Element, Group, Input, Input2d, Output, Sealed, Val, Vals};
use crate::for_each_tuple;
use crate::ir::Site;

/// The arguments of a `Kernel`'s closure: an [`Input`], an [`Output`], or a tuple of up to eight of them.
pub trait Parameters: Sealed + 'static {
    #[doc(hidden)]
    fn declare(site: Site) -> Self;
}

/// An [`Input`], or a tuple of up to eight.
pub trait Sources: Parameters {
    /// The same shape in element types.
    type Elements;
}

/// An [`Input2d`], or a tuple of up to eight.
pub trait Planes: Sealed {
    /// The same shape in element types.
    type Elements;

    #[doc(hidden)]
    fn declare(site: Site) -> Self;
}

/// An [`Element`], or a tuple of up to eight: what a `Function` gives for each index.
pub trait Columns {
    /// One collection for each member.
    type In<F: Collections>;

    #[doc(hidden)]
    fn allocate<F: Allocate<R>, R>(request: &mut R) -> Result<Self::In<F>>;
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

impl<T> Sealed for Input<T> {}
impl<T> Sealed for Output<T> {}
impl<T> Sealed for Input2d<T> {}

impl<T: Element> Parameters for Input<T> {
    fn declare(site: Site) -> Self {
        Self::new(site)
    }
}

impl<T: Element> Parameters for Output<T> {
    fn declare(site: Site) -> Self {
        Self::new(site)
    }
}

impl<T: Element> Sources for Input<T> {
    type Elements = T;
}

impl<T: Element> Planes for Input2d<T> {
    type Elements = T;

    fn declare(site: Site) -> Self {
        Self::new(site)
    }
}

macro_rules! tuple {
    ($($member:ident $index:tt $_spare:ident),*) => {
        impl<$($member: Parameters),*> Parameters for ($($member,)*) {
            fn declare(site: Site) -> Self {
                ($($member::declare(site),)*)
            }
        }

        impl<$($member: Columns),*> Columns for ($($member,)*) {
            type In<K: Collections> = ($($member::In<K>,)*);

            fn allocate<K: Allocate<R>, R>(request: &mut R) -> Result<Self::In<K>> {
                Ok(($($member::allocate::<K, R>(request)?,)*))
            }
        }

        impl<$($member: Sources),*> Sources for ($($member,)*) {
            type Elements = ($($member::Elements,)*);
        }

        impl<$($member: Planes),*> Planes for ($($member,)*) {
            type Elements = ($($member::Elements,)*);

            fn declare(site: Site) -> Self {
                ($($member::declare(site),)*)
            }
        }
    };
}
for_each_tuple!(tuple);

/// One function for each form of closure. Each gives a verified program, or what is wrong with the closure.
pub mod define {
    use std::panic::Location;

    use super::*;
    use crate::ir::{Program, Uniform, verify};
    use crate::{passes, trace};

    /// The most invocations in a workgroup on any device.
    const GROUP_SIZE: usize = 1024;

    fn program<C: Element>(group_size: Option<u32>, body: impl FnOnce(Val<C>)) -> Result<Program, String> {
        let mut leaves = 0..;
        traced(group_size, Box::new(|| body(Val::assemble(&mut |ty| trace::config(leaves.next().unwrap_or(0), ty)))))
    }

    /// Whatever `body` traces: it declares its own buffers and configuration.
    pub fn traced(group_size: Option<u32>, body: Box<dyn FnOnce() + '_>) -> Result<Program, String> {
        let mut program = trace::record(Program { group_size, ..Program::default() }, None, body)?;
        passes::merge_counters(&mut program);
        passes::remove_dead_code(&mut program);
        passes::find_windows(&mut program);
        verify(&program).map(|()| program)
    }

    /// An output element for each invocation, from the configuration and the index.
    #[track_caller]
    pub fn indexed<C: Element, R: Vals>(body: impl FnOnce(Val<C>, Val<u32>) -> R) -> Result<Program, String> {
        let site = Location::caller();
        program(None, |config| {
            let index = Val(trace::global_index());
            body(config, index).write_outputs(index, site);
        })
    }

    /// As [`indexed`], from the inputs' elements at that index.
    #[track_caller]
    pub fn map<C: Element, V: Vals, R: Vals>(body: impl FnOnce(Val<C>, V) -> R) -> Result<Program, String> {
        let site = Location::caller();
        indexed(|config, index| body(config, V::read_inputs(index, site)))
    }

    /// As [`indexed`], with a column and a row for an index.
    #[track_caller]
    pub fn planar<C: Element, R: Vals>(body: impl FnOnce(Val<C>, Val<i32>, Val<i32>) -> R) -> Result<Program, String> {
        indexed(|config, index| {
            let width = Val::<u32>(trace::uniform(Uniform::Width));
            body(config, (index % width).cast(), (index / width).cast())
        })
    }

    /// Workgroups of `size` invocations, which write where they like.
    #[track_caller]
    pub fn grouped<C: Element>(size: usize, body: impl FnOnce(Val<C>, Group)) -> Result<Program, String> {
        if !(1..=GROUP_SIZE).contains(&size) {
            return Err(format!("{}: a workgroup has 1 to {GROUP_SIZE} invocations, not {size}", Location::caller()));
        }
        program(Some(size as u32), |config| body(config, Group::new(size as u32)))
    }
}
