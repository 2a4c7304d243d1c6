//! What the device bodies share: accesses, scratch memory, and cutting an argument to fit a binding.

use std::ops::Range;
use std::panic::Location;

use anylane_core::{Error, ErrorExt, Result};
use anylane_kernel::ir::{Array, Atomic, Layout, Memory, Op, Operation, Overrun, Space, Type, Uniform};
use anylane_kernel::lang::{Element, Scalar, layout_of};
use anylane_kernel::trace::{self, Node, Nodes};
use anylane_runtime::internal::{Argument, Bytes, UntypedKernel, collect, copy};
use anylane_runtime::{OnHost, Session, split};

/// The invocations in a workgroup. Every WebGPU device allows so many.
pub(crate) const GROUP: u32 = 256;

/// An integer of any width, as an index.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer, so it cannot be an index")]
pub trait Index: Scalar + std::fmt::Display + TryInto<usize> {}

macro_rules! indices {
    ($($integer:ty),*) => { $(impl Index for $integer {})* };
}
indices!(u8, i8, u16, i16, u32, i32, u64, i64);

/// The index that `value` is, or one that no array reaches.
#[inline(always)]
pub(crate) fn position<I: Index>(value: I) -> usize {
    value.try_into().unwrap_or(usize::MAX)
}

/// As [`position`], in a kernel.
pub(crate) fn traced_position<I: Index>(value: Node) -> Node {
    let value = I::REPRESENTATION.widen(value);
    value.cast(Type::U32).unless(value.lt(0) | value.bits().gt(u32::MAX), u32::MAX)
}

pub(crate) fn load(memory: Memory, index: Node) -> Nodes {
    trace::load(memory, index, Location::caller(), Overrun::Meant)
}

/// The one scalar of an element; a zero, if the trace has failed.
pub(crate) fn load_one(memory: Memory, index: Node) -> Node {
    load(memory, index).first().copied().unwrap_or(Node::zero(Type::U32))
}

pub(crate) fn store(memory: Memory, index: Node, scalars: &[Node]) {
    trace::store(memory, index, scalars, Location::caller());
}

pub(crate) fn combine(memory: Memory, operation: Operation, index: Node, value: Node) {
    trace::emit(Op::Atomic(memory, Atomic::Combine(operation), Location::caller()), &[index, value], &[value.ty()]);
}

pub(crate) fn len(memory: Memory) -> Node {
    let (Memory::Buffer(number) | Memory::Array(number)) = memory;
    trace::uniform(Uniform::Length(number))
}

pub(crate) fn word() -> Layout {
    Layout::scalar(Type::U32)
}

/// So many words of workgroup memory.
pub(crate) fn shared_words(len: u32) -> Memory {
    trace::declare_array(Array { layout: word(), len, space: Space::Shared })
}

/// The scalars of the configuration, all `U32`.
pub(crate) fn settings<const N: usize>() -> [Node; N] {
    std::array::from_fn(|leaf| trace::config(leaf as u32, Type::U32))
}

pub(crate) fn launch<'a>(
    kernel: &UntypedKernel,
    session: &Session,
    invocations: usize,
    arguments: impl IntoIterator<Item = Argument<'a>>,
    settings: &[usize],
) -> Result<()> {
    let settings: Vec<u64> = settings.iter().map(|&setting| setting as u64).collect();
    kernel.launch(session, invocations, &arguments.into_iter().collect(), &settings)
}

/// Elements on the device that an operation needs for a while.
pub(crate) struct Scratch {
    bytes: Bytes,
    layout: Layout,
}

impl Scratch {
    pub fn new(session: &Session, len: usize, layout: &Layout) -> Result<Self> {
        Ok(Self { bytes: Bytes::blank(session, len, layout.size)?, layout: layout.clone() })
    }

    pub fn read(&self) -> Argument<'_> {
        Argument::device(&self.bytes, 0..usize::MAX, &self.layout)
    }

    pub fn write(&mut self) -> Argument<'_> {
        Argument::device_mut(&mut self.bytes, 0..usize::MAX, &self.layout)
    }
}

/// Ranges that cover `len` elements of so many bytes, each of which fits a binding and starts where one can. That is on
/// a multiple of `granule` too, a power of two, if the device has room for so many.
pub(crate) fn tiles(
    session: &Session,
    len: usize,
    element_bytes: usize,
    granule: usize,
) -> impl Iterator<Item = Range<usize>> + use<> {
    let room = (split::binding_room(session) / element_bytes).max(1);
    split::pieces(0..len, if room < granule { 1 << room.ilog2() } else { room / granule * granule })
}

/// The element at `index`, from wherever it lies.
pub(crate) fn element<T: Element>(session: &Session, values: &Argument<'_>, index: usize) -> Result<T> {
    debug_assert!(values.layout() == layout_of::<T>());
    collect::<T, OnHost>(session, 1, &mut |mut one| copy(&values.part(index..index + 1), &mut one)).map(|one| one[0])
}

/// Fails for more elements than a `u32` counts.
pub(crate) fn check_count(len: usize) -> Result<()> {
    let refusal = |_| Error::limit("count", format_args!("{len} elements are over the limit of {}", u32::MAX));
    u32::try_from(len).map(drop).map_err(refusal)
}
