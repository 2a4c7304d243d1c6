//! What can be passed to a launch: slices, buffers, and tuples of them.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::Arc;

use anylane_core::Result;
use anylane_core::memory::zeroed_vec;
use anylane_kernel::for_each_tuple;
use anylane_kernel::lang::{Allocate, Collections, Element, Input, Output};
use smallvec::SmallVec;

use crate::buffer::{Allocation, Part};
use crate::{Buffer, Session};

pub(crate) enum Place {
    Host(*mut u8),
    /// From this byte on.
    Device(Arc<Allocation>, usize),
}

/// The elements of one buffer of a kernel, borrowed for `'a`, and exclusively so if the kernel may write them.
pub struct Argument<'a> {
    pub(crate) place: Place,
    pub(crate) len: usize,
    pub(crate) element_bytes: usize,
    borrow: PhantomData<&'a ()>,
}

impl Argument<'_> {
    pub(crate) fn new(place: Place, len: usize, element_bytes: usize) -> Self {
        Self { place, len, element_bytes, borrow: PhantomData }
    }
}

/// The arguments of one launch, in the order of the kernel's buffers.
#[derive(Default)]
pub struct List<'a> {
    pub(crate) arguments: SmallVec<[Argument<'a>; 4]>,
    /// The length, where no input gives it.
    pub(crate) len: Option<usize>,
    /// The width of a 2-D launch.
    pub(crate) width: Option<usize>,
}

/// Results in a `Vec`: what a [`Function`](crate::Function) gives when its first input is a slice.
#[derive(Debug)]
pub struct OnHost(());

/// Results in a [`Buffer`]: what a [`Function`](crate::Function) gives when its first input is one.
#[derive(Debug)]
pub struct OnDevice(());

/// Allocates the results of a function, and adds them to its arguments. They must outlive the launch.
pub struct Results<'l, 'a> {
    pub(crate) session: &'l Session,
    pub(crate) len: usize,
    pub(crate) list: &'l mut List<'a>,
}

/// Where results go.
pub trait Residence: for<'l, 'a> Allocate<Results<'l, 'a>> {}
impl Residence for OnHost {}
impl Residence for OnDevice {}

impl Collections for OnHost {
    type Of<T: Element> = Vec<T>;
}

impl Collections for OnDevice {
    type Of<T: Element> = Buffer<T>;
}

impl Allocate<Results<'_, '_>> for OnHost {
    fn allocate<T: Element>(results: &mut Results<'_, '_>) -> Result<Vec<T>> {
        // SAFETY: zero bytes are a valid element.
        let mut values = unsafe { zeroed_vec::<T>(results.len) }?;
        results.list.arguments.push(Argument::new(
            Place::Host(values.as_mut_ptr().cast()),
            values.len(),
            size_of::<T>(),
        ));
        Ok(values)
    }
}

impl Allocate<Results<'_, '_>> for OnDevice {
    fn allocate<T: Element>(results: &mut Results<'_, '_>) -> Result<Buffer<T>> {
        Buffer::zeros(results.session, results.len)
            .inspect(|buffer| results.list.arguments.push(buffer.argument(0..usize::MAX)))
    }
}

/// The inputs of a [`Function`](crate::Function) over `In`: a slice, an array, a `Vec` or a [`Buffer`], by
/// reference; a tuple of them; a [`Grid`] of them; or a length, for a function without inputs.
pub trait Source<In> {
    /// Where the results go: [`OnHost`] or [`OnDevice`], as the first input is.
    type Residence: Residence;

    #[doc(hidden)]
    fn add_to<'a>(self, list: &mut List<'a>)
    where
        Self: 'a;
}

/// The outputs of a [`Function`](crate::Function): a slice, an array, a `Vec` or a [`Buffer`], by mutable
/// reference, or a tuple of them.
pub trait Sink<Out> {
    #[doc(hidden)]
    fn add_to<'a>(self, list: &mut List<'a>)
    where
        Self: 'a;
}

/// The arguments of a [`Kernel`](crate::Kernel): a [`Source`] for each [`Input`] and a [`Sink`] for each [`Output`].
pub trait Arguments<P> {
    #[doc(hidden)]
    fn add_to<'a>(self, list: &mut List<'a>)
    where
        Self: 'a;
}

macro_rules! add_to {
    ($this:ident, $list:ident => $body:expr) => {
        fn add_to<'a>(self, $list: &mut List<'a>)
        where
            Self: 'a,
        {
            let $this = self;
            $body;
        }
    };
}

macro_rules! containers {
    ($([$($generics:tt)*] $shared:ty, $exclusive:ty, $residence:ty, |$this:ident| $read:expr, $write:expr;)*) => {$(
        impl<T: Element, $($generics)*> Source<T> for $shared {
            type Residence = $residence;
            add_to!($this, list => list.arguments.push($read));
        }

        impl<T: Element, $($generics)*> Sink<T> for $exclusive {
            add_to!($this, list => list.arguments.push($write));
        }
    )*};
}

fn shared<T>(values: &[T]) -> Argument<'_> {
    Argument::new(Place::Host(values.as_ptr().cast_mut().cast()), values.len(), size_of::<T>())
}

fn exclusive<T>(values: &mut [T]) -> Argument<'_> {
    Argument::new(Place::Host(values.as_mut_ptr().cast()), values.len(), size_of::<T>())
}

containers! {
    [] &[T], &mut [T], OnHost, |values| shared(values), exclusive(values);
    [] &Vec<T>, &mut Vec<T>, OnHost, |values| shared(values), exclusive(values);
    [] &Box<[T]>, &mut Box<[T]>, OnHost, |values| shared(values), exclusive(values);
    [const N: usize] &[T; N], &mut [T; N], OnHost, |values| shared(values), exclusive(values);
    [] &Buffer<T>, &mut Buffer<T>, OnDevice, |buffer| buffer.argument(0..usize::MAX), buffer.argument(0..usize::MAX);
    [] Part<&Buffer<T>>, Part<&mut Buffer<T>>, OnDevice, |part| part.0.argument(part.1), part.0.argument(part.1);
}

impl Source<usize> for usize {
    type Residence = OnHost;
    add_to!(len, list => list.len = Some(len));
}

/// Inputs that are rows of `width` elements each, for [`Function::for_each_xy`](crate::Function::for_each_xy).
#[derive(Clone, Copy, Debug)]
pub struct Grid<S> {
    inputs: S,
    width: usize,
}

impl<S> Grid<S> {
    /// `inputs`, each of which is whole rows, from the top one down.
    pub fn new(inputs: S, width: usize) -> Self {
        Self { inputs, width }
    }
}

impl<In, S: Source<In>> Source<Grid<In>> for Grid<S> {
    type Residence = S::Residence;
    add_to!(grid, list => {
        list.width = Some(grid.width);
        grid.inputs.add_to(list)
    });
}

impl<T: Element, S: Source<T>> Arguments<Input<T>> for S {
    add_to!(source, list => Source::add_to(source, list));
}

impl<T: Element, S: Sink<T>> Arguments<Output<T>> for S {
    add_to!(sink, list => Sink::add_to(sink, list));
}

macro_rules! tuple {
    ($($member:ident $index:tt $given:ident),*) => {
        impl<$($member, $given: Source<$member>),*> Source<($($member,)*)> for ($($given,)*) {
            type Residence = A2::Residence;
            add_to!(all, list => { $(all.$index.add_to(list);)* });
        }

        impl<$($member, $given: Sink<$member>),*> Sink<($($member,)*)> for ($($given,)*) {
            add_to!(all, list => { $(all.$index.add_to(list);)* });
        }

        impl<$($member, $given: Arguments<$member>),*> Arguments<($($member,)*)> for ($($given,)*) {
            add_to!(all, list => { $(all.$index.add_to(list);)* });
        }
    };
}
for_each_tuple!(tuple);
