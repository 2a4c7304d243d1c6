//! The arrays that a kernel indexes on the device.

use std::marker::PhantomData;
use std::panic::Location;

use super::{Element, Flatten, Integer, IntoVal, Number, Seq, Val};
use crate::ir::{Array, Atomic, Memory, Op, Operation, Overrun, Site, Space, Type, Uniform};
use crate::trace::{self, Node, Scope};

#[derive(Clone, Copy)]
struct Handle<T> {
    memory: Memory,
    len: Node,
    scope: Scope,
    element: PhantomData<T>,
}

impl<T: Element> Handle<T> {
    #[inline(never)]
    fn buffer(writable: bool, site: Site) -> Self {
        let index = trace::declare_buffer(Val::<T>::layouts(site).remove(0), writable);
        let len = trace::uniform(Uniform::Length(index));
        Self { memory: Memory::Buffer(index), len, scope: Scope::current(), element: PhantomData }
    }

    #[track_caller]
    fn array(len: usize, space: Space) -> Self {
        let (site, bytes, most) = (Location::caller(), size_of::<T>(), Array::MOST_BYTES);
        if len == 0 || len.saturating_mul(bytes) > most {
            let array = format!("an array of {len} elements of {bytes} bytes");
            trace::fail(site, format_args!("{array} is empty or over the limit of {most} bytes"));
        }
        let memory = trace::declare_array(Array { layout: Val::<T>::layouts(site).remove(0), len: len as u32, space });
        Self { memory, len: Node::number(Type::U32, len as u64), scope: Scope::current(), element: PhantomData }
    }

    #[track_caller]
    fn index(self, index: impl IntoVal<Val = Val<u32>>) -> Node {
        self.scope.check(Location::caller());
        index.into_val().node()
    }

    fn load(self, index: Node, site: Site, overrun: Overrun) -> Val<T> {
        self.scope.check(site);
        Val::from_nodes(&trace::load(self.memory, index, site, overrun))
    }

    fn store(self, index: Node, value: Val<T>, site: Site) {
        trace::store(self.memory, index, &value.nodes_at(site), site);
    }
}

macro_rules! arrays {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<T>(Handle<T>);

        #[allow(clippy::len_without_is_empty)]
        impl<T: Element> $name<T> {
            /// The number of elements.
            pub fn len(&self) -> Val<u32> {
                Val(self.0.len)
            }

            /// The element at `index`. Past the end it is zero, and the simulator reports the line.
            #[track_caller]
            pub fn read(&self, index: impl IntoVal<Val = Val<u32>>) -> Val<T> {
                self.0.load(self.0.index(index), Location::caller(), Overrun::Fault)
            }

            /// As [`read`](Self::read), where an index past the end is meant.
            #[track_caller]
            pub fn read_or_zero(&self, index: impl IntoVal<Val = Val<u32>>) -> Val<T> {
                self.0.load(self.0.index(index), Location::caller(), Overrun::Meant)
            }

            /// The elements in order.
            #[track_caller]
            pub fn iter(&self) -> Seq<'static, Val<T>> {
                let (handle, site) = (self.0, Location::caller());
                Seq::range(Val(handle.index(0u32)), self.len()).map(move |index: Val<u32>| handle.load(index.0, site, Overrun::Fault))
            }
        }
    )*};
}

arrays! {
    /// A slice or a buffer that the kernel reads.
    Input;
    /// A slice or a buffer that a `Kernel` reads and writes.
    Output;
    /// An array that the invocations of one workgroup share, from [`Group::shared`](super::Group::shared).
    Shared;
    /// An array of one invocation's own, which can be indexed on the device.
    Local;
    /// Constants that are compiled into the kernel.
    Table;
}

/// What the tracer needs of [`Parameters`](super::Parameters) and [`Planes`](super::Planes).
pub trait Declare {
    /// Declares each as the next argument of the launch.
    fn declare(site: Site) -> Self;
}

impl<T: Element> Declare for Input<T> {
    fn declare(site: Site) -> Self {
        Self(Handle::buffer(false, site))
    }
}

impl<T: Element> Declare for Output<T> {
    fn declare(site: Site) -> Self {
        Self(Handle::buffer(true, site))
    }
}

impl<T: Element> Shared<T> {
    #[track_caller]
    pub(super) fn new(len: usize) -> Self {
        Self(Handle::array(len, Space::Shared))
    }
}

impl<T: Element> Table<T> {
    /// A table of `values`: at least one, and at most 64 KiB.
    #[track_caller]
    pub fn new(values: &[T]) -> Self {
        let mut leaves = Vec::new();
        values.iter().for_each(|value| value.leaves(&mut |bits| leaves.push(bits)));
        Self(Handle::array(values.len(), Space::Table(leaves)))
    }
}

impl<T: Element> Local<T> {
    /// An array of `len` zeros: at least one, and at most 64 KiB.
    #[track_caller]
    pub fn new(len: usize) -> Self {
        let array = Self(Handle::array(len, Space::Local));
        trace::clear(array.0.memory, len as u32, Location::caller());
        array
    }

    /// A function that gives the one of `values` at an index.
    #[track_caller]
    fn lookup(values: &[Val<T>]) -> impl Fn(Val<u32>) -> Val<T> + use<T> {
        let site = Location::caller();
        let constants = values.iter().flat_map(|value| value.nodes()).map(|node| node.value().constant());
        let handle = match constants.collect::<Option<Vec<u64>>>() {
            Some(leaves) if leaves.is_empty() => None,
            Some(leaves) => Some(Handle::array(values.len(), Space::Table(leaves))),
            None => {
                let handle = Handle::array(values.len(), Space::Local);
                for (index, &value) in (0u32..).zip(values) {
                    handle.store(handle.index(index), value, site);
                }
                Some(handle)
            }
        };
        move |index| handle.map_or(Val::zero(), |handle| handle.load(index.0, site, Overrun::Fault))
    }
}

impl<'a, T: Element> Seq<'a, Val<T>> {
    /// The given values: an array or a `Vec` of plain values or of `Val`s, or the `Val` of an array.
    #[track_caller]
    pub fn of(values: impl IntoIterator<Item: IntoVal<Val = Val<T>>>) -> Self {
        let values: Vec<Val<T>> = values.into_iter().map(IntoVal::into_val).collect();
        Seq::range(0u32, values.len() as u32).map(Local::lookup(&values))
    }
}

/// An array that is not cleared. No loop indexes it, so it may live in registers.
///
/// # Safety
/// Each element is written before it is read.
#[track_caller]
#[allow(unsafe_code)]
pub unsafe fn uncleared_local<T: Element>(len: usize) -> Local<T> {
    Local(Handle::array(len, Space::Local))
}

macro_rules! writable {
    ($($name:ident),*) => {$(
        impl<T: Element> $name<T> {
            /// Sets the element at `index`. Past the end nothing happens, and the simulator reports the line.
            #[track_caller]
            pub fn write(&self, index: impl IntoVal<Val = Val<u32>>, value: impl IntoVal<Val = Val<T>>) {
                self.0.store(self.0.index(index), value.into_val(), Location::caller());
            }
        }
    )*};
}
writable!(Output, Shared, Local);

/// A variable of one invocation's own, which branches and loops can change. It costs no more than a `Val`.
#[derive(Clone, Copy)]
pub struct Var<T>(Local<T>);

impl<T: Element> Var<T> {
    /// A variable that holds `value`.
    #[track_caller]
    pub fn new(value: impl IntoVal<Val = Val<T>>) -> Self {
        let variable = Self(Local(Handle::array(1, Space::Local)));
        variable.set(value);
        variable
    }

    /// What it holds here.
    #[track_caller]
    pub fn get(&self) -> Val<T> {
        self.0.read(0)
    }

    /// Makes it hold `value`.
    #[track_caller]
    pub fn set(&self, value: impl IntoVal<Val = Val<T>>) {
        self.0.write(0, value);
    }

    /// Makes it hold `change` of what it holds.
    #[track_caller]
    pub fn update<R: IntoVal<Val = Val<T>>>(&self, change: impl FnOnce(Val<T>) -> R) {
        self.set(change(self.get()));
    }
}

impl<T: Number> Handle<T> {
    #[track_caller]
    fn atomic(self, atomic: Atomic, operands: &[Node]) -> Val<T> {
        Val(trace::emit(Op::Atomic(self.memory, atomic, Location::caller()), operands, &[operands[1].ty()])[0])
    }
}

macro_rules! atomics {
    ($($name:ident),*) => {$(
        /// Each of these changes one element in a single step, and gives its old value. They order no other access.
        impl<T: Number> $name<T> {
            atomics! {@methods
                fetch_add Atomic::Combine(Operation::Add), "Adds `value`. Integers wrap, and floats are added in any order.";
                fetch_min Atomic::Combine(Operation::Min), "Keeps the smaller of the element and `value`.";
                fetch_max Atomic::Combine(Operation::Max), "Keeps the greater of the element and `value`.";
                swap Atomic::Exchange, "Stores `value`.";
            }

            /// Subtracts `value`.
            #[track_caller]
            pub fn fetch_sub(&self, index: impl IntoVal<Val = Val<u32>>, value: impl IntoVal<Val = Val<T>>) -> Val<T> {
                self.fetch_add(index, Val::<T>(-value.into_val().node()))
            }

            /// Stores `new` if the element has the bits of `expected`. It did so exactly if the result has them.
            #[track_caller]
            pub fn compare_exchange(
                &self,
                index: impl IntoVal<Val = Val<u32>>,
                expected: impl IntoVal<Val = Val<T>>,
                new: impl IntoVal<Val = Val<T>>,
            ) -> Val<T> {
                let operands = [self.0.index(index), expected.into_val().node(), new.into_val().node()];
                self.0.atomic(Atomic::CompareExchange, &operands)
            }
        }

        impl<T: Integer> $name<T> {
            atomics! {@methods
                fetch_and Atomic::Combine(Operation::And), "Atomically clears the bits that are clear in `value`.";
                fetch_or Atomic::Combine(Operation::Or), "Atomically sets the bits that are set in `value`.";
                fetch_xor Atomic::Combine(Operation::Xor), "Atomically flips the bits that are set in `value`.";
            }
        }
    )*};
    (@methods $($method:ident $atomic:expr, $doc:literal;)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(&self, index: impl IntoVal<Val = Val<u32>>, value: impl IntoVal<Val = Val<T>>) -> Val<T> {
            self.0.atomic($atomic, &[self.0.index(index), value.into_val().node()])
        }
    )*};
}
atomics!(Output, Shared);
