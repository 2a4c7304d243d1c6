//! Unchecked accesses to elements. It cuts fields out of the *cells* that an encoder can move, and packs them again.

use anylane_kernel::ir::{Access, Field, Layout, Op, Type, VectorOp};
use anylane_kernel::trace::{self, Node, Nodes};

use super::frame;

/// A longer element costs as much to transpose as to gather.
const LONGEST_IN_A_RUN: usize = 256;

/// The address `base + index * scale + offset`.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub base: Node,
    pub index: Node,
    pub scale: u32,
    pub offset: u32,
}

impl Address {
    /// The start of an array of elements of `scale` bytes, from `offset` in the frame on.
    pub fn in_frame(offset: u32, scale: usize) -> Self {
        Self { base: frame::address(), index: Node::zero(Type::U32), scale: scale as u32, offset }
    }

    pub fn at(self, index: Node) -> Self {
        Self { index, ..self }
    }

    /// As one `U64`.
    pub fn number(self) -> Node {
        self.base + self.index.cast(Type::U64) * self.scale + self.offset
    }

    fn access(self, size: usize, cells: &[Field], lanes: u32) -> Box<Access> {
        Box::new(Access {
            layout: Layout { size, fields: cells.to_vec() },
            lanes,
            scale: self.scale,
            offset: self.offset,
        })
    }
}

/// How a value of this type is kept in the frame, where a `Bool` is a word.
pub(super) fn kept(ty: Type) -> Layout {
    Layout { size: ty.bits() as usize / 8, ..Layout::scalar(ty) }
}

/// Whether elements that lie `size` bytes apart can be moved as a run.
pub(super) fn moves_in_runs(size: usize) -> bool {
    size < 4 || size.is_multiple_of(4) && size <= LONGEST_IN_A_RUN
}

/// The elements after a run that a load of it may touch.
pub(super) fn overread(layout: &Layout, stride: i32) -> u32 {
    if layout.size * stride.unsigned_abs() as usize == 3 { Access::OVERREAD.div_ceil(layout.size) as u32 } else { 0 }
}

/// The cells that hold `fields`, in an element of `size` bytes. In a run, narrow fields share a word.
fn cells(fields: &[Field], size: usize, shares_words: bool) -> Vec<Field> {
    let cell = |&field: &Field| match field.bytes {
        4.. => field,
        _ if shares_words => Field { offset: field.offset / 4 * 4, bytes: size.min(4), ty: Type::U32 },
        _ => Field { ty: Type::U32, ..field },
    };
    let mut cells: Vec<Field> = fields.iter().map(cell).collect();
    cells.sort_unstable_by_key(|cell| cell.offset);
    cells.dedup();
    cells
}

/// Which cell has `field`, and from which bit on.
fn place(cells: &[Field], field: &Field) -> (usize, u32) {
    let index = cells.partition_point(|cell| cell.offset <= field.offset) - 1;
    (index, 8 * (field.offset - cells[index].offset) as u32)
}

fn unpack(fields: &[Field], cells: &[Field], words: &[Node]) -> Nodes {
    let cut = |field: &Field| {
        let (index, shift) = place(cells, field);
        let low = if shift > 0 { words[index] >> shift } else { words[index] };
        let is_last = field.offset + field.bytes == cells[index].offset + cells[index].bytes;
        if is_last { low } else { low & ((1u32 << (8 * field.bytes)) - 1) }.cast(field.ty)
    };
    fields.iter().map(cut).collect()
}

fn pack(fields: &[Field], cells: &[Field], values: &[Node]) -> Nodes {
    let mut words: Nodes = cells.iter().map(|cell| Node::zero(cell.ty)).collect();
    for (field, &value) in fields.iter().zip(values) {
        let (index, shift) = place(cells, field);
        words[index] = match field.bytes {
            _ if field.ty == Type::Bool => words[index] | value.cast(Type::U32) << shift,
            bytes if bytes == cells[index].bytes => value,
            bytes => words[index] | (value & ((1u32 << (8 * bytes)) - 1)) << shift,
        };
    }
    words
}

fn read(op: fn(Box<Access>) -> VectorOp, address: Address, size: usize, cells: &[Field], lanes: u32) -> Nodes {
    let types: Vec<Type> = cells.iter().map(|cell| cell.ty).collect();
    trace::emit(Op::Vector(op(address.access(size, cells, lanes))), &[address.base, address.index], &types)
}

/// The fields of one element, or of a run of them.
pub(super) fn load(address: Address, layout: &Layout, lanes: u32) -> Nodes {
    let cells = cells(&layout.fields, layout.size, lanes > 1);
    unpack(&layout.fields, &cells, &read(VectorOp::Load, address, layout.size, &cells, lanes))
}

/// The fields of the element at each lane of the address's index.
pub(super) fn gather(address: Address, layout: &Layout, lanes: u32) -> Nodes {
    let cells = cells(&layout.fields, layout.size, layout.size.is_multiple_of(4) || layout.size == 2);
    unpack(&layout.fields, &cells, &read(VectorOp::Gather, address, layout.size, &cells, lanes))
}

/// Sets one element, or a run of them. Lanes outside `mask` are read, and written back.
pub(super) fn store(address: Address, layout: &Layout, lanes: u32, values: &[Node], mask: Node, streams: bool) {
    let cells = cells(&layout.fields, layout.size, lanes > 1);
    let mut words = pack(&layout.fields, &cells, values);
    if mask.value().constant() != Some(1) {
        let old = read(VectorOp::Load, address, layout.size, &cells, lanes);
        words = trace::zip(&words, &old, &|new, old| mask.select(new, old));
    }
    let op = VectorOp::Store(address.access(layout.size, &cells, lanes), streams);
    trace::emit(Op::Vector(op), &trace::join(&[address.base, address.index], &words), &[]);
}

/// Puts so many lanes of `value` in the frame.
pub(super) fn keep(offset: u32, index: Node, lanes: u32, value: Node) {
    let layout = kept(value.ty());
    store(Address::in_frame(offset, layout.size).at(index), &layout, lanes, &[value], Node::truth(true), false);
}

/// Undoes [`keep`].
pub(super) fn fetch(offset: u32, index: Node, lanes: u32, ty: Type) -> Node {
    let layout = kept(ty);
    load(Address::in_frame(offset, layout.size).at(index), &layout, lanes)[0]
}
