//! The IR: typed SSA over scalars, with structured control flow.
//!
//! Vectors, structs and arrays exist only in the language above and in the [`Layout`] of memory. Every operation is
//! total: [`semantics`] gives its meaning for all operands.

mod bounds;
mod cost;
mod layout;
pub mod semantics;
mod stored;
mod uniformity;
mod verify;

use std::collections::BTreeSet;
use std::panic::Location;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use anylane_field::Montgomery;
pub use anylane_field::packed::FieldOperation;
pub use bounds::Bounds;
pub use layout::{Field, Layout};
pub use uniformity::Uniformity;
pub use verify::{Invalid, verify};

/// The line of the user's source that an instruction came from.
pub type Site = &'static Location<'static>;

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Type {
    Bool,
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
}

impl Type {
    /// The width of a register lane of this type; 32 for `Bool`.
    pub const fn bits(self) -> u32 {
        if self.is_wide() { 64 } else { 32 }
    }

    /// Whether this is one of the 64-bit types.
    pub const fn is_wide(self) -> bool {
        matches!(self, Self::U64 | Self::I64 | Self::F64)
    }

    /// Whether this is `F32` or `F64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is an integer type.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::U32 | Self::I32 | Self::U64 | Self::I64)
    }

    /// Whether this is `I32` or `I64`.
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }

    /// The unsigned integer type of the same width.
    pub const fn unsigned(self) -> Self {
        if self.is_wide() { Self::U64 } else { Self::U32 }
    }

    /// The signed integer type of the same width.
    pub const fn signed(self) -> Self {
        if self.is_wide() { Self::I64 } else { Self::I32 }
    }

    /// The bits that a constant of this type can have set.
    pub const fn mask(self) -> u64 {
        if matches!(self, Self::Bool) { 1 } else { u64::MAX >> (64 - self.bits()) }
    }

    /// The highest bit.
    pub const fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The number of stored fraction bits, for a float.
    pub const fn fraction_bits(self) -> u32 {
        if self.is_wide() { 52 } else { 23 }
    }

    /// The name that Rust and WGSL give the type.
    pub const fn name(self) -> &'static str {
        ["bool", "u32", "i32", "f32", "u64", "i64", "f64"][self as usize]
    }
}

/// An operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Value {
    /// A constant, as zero-extended bits.
    Constant(Type, u64),
    /// A result or a block's parameter, by a number that is unique in its program.
    Ssa(Type, u32),
}

impl Value {
    /// The value's type.
    pub fn ty(self) -> Type {
        let (Self::Constant(ty, _) | Self::Ssa(ty, _)) = self;
        ty
    }

    /// The bits of a constant.
    pub fn constant(self) -> Option<u64> {
        if let Self::Constant(_, bits) = self { Some(bits) } else { None }
    }

    /// The number of a value that is not a constant.
    pub fn id(self) -> Option<usize> {
        if let Self::Ssa(_, id) = self { Some(id as usize) } else { None }
    }
}

/// Arithmetic with one result and no effect. Operands have one type, unless a variant says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Operation {
    Neg,
    Not,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    CountOnes,
    LeadingZeros,
    Add,
    Sub,
    Mul,
    /// The high half of an unsigned product.
    MulHigh,
    Div,
    Rem,
    Min,
    Max,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
    MulAdd,
    /// `(a, b, condition)`: `a` where the condition holds.
    Select,
    /// `(a, b, carry)`: whether the unsigned sum overflows.
    Carry,
    /// `(a, b, borrow)`: whether the unsigned difference is negative.
    Borrow,
    /// Rust's `as`, between numbers.
    Cast(Type),
    /// The same bits, as another type of that width.
    Bitcast(Type),
}

impl Operation {
    /// The type of the result, given that of the first operand.
    pub fn result_type(self, operand: Type) -> Type {
        match self {
            Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Carry | Self::Borrow => Type::Bool,
            Self::Cast(to) | Self::Bitcast(to) => to,
            _ => operand,
        }
    }

    /// Whether two operands may swap places.
    pub fn is_commutative(self) -> bool {
        matches!(self, Self::Add | Self::Mul | Self::MulHigh | Self::And | Self::Or | Self::Xor | Self::Eq | Self::Ne)
    }
}

/// An invocation's place in one dispatch. A launch that is split adds its offsets through [`Uniform`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Builtin {
    /// `Group * group_size + Local`.
    Invocation,
    /// The index within the workgroup.
    Local,
    /// The index of the workgroup.
    Group,
}

/// What the host puts in a word of the uniform block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Uniform {
    /// The low (0) or high (1) word of a scalar of the configuration.
    Config {
        /// The scalar's place among the configuration's.
        leaf: u32,
        /// Which word.
        half: u32,
    },
    /// The number of invocations in earlier dispatches of this launch.
    FirstInvocation,
    /// The number of workgroups in earlier dispatches of this launch.
    FirstGroup,
    /// The number of workgroups in the whole launch.
    Groups,
    /// The number of elements in the whole of a buffer.
    Length(u32),
    /// The width of a 2-D launch.
    Width,
    /// An unused word, which aligns the 64-bit value after it.
    Padding,
}

/// An array that a kernel can index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Memory {
    /// An argument of the launch.
    Buffer(u32),
    /// One of [`Program::arrays`].
    Array(u32),
}

/// A read-modify-write on a 32-bit integer, which gives the old value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Atomic {
    /// Stores the operation's result on the old value and the operand: `Add`, `Min`, `Max`, `And`, `Or` or `Xor`.
    Combine(Operation),
    Exchange,
    /// Operands: the expected value, then the new one.
    CompareExchange,
}

/// What a read past the end of an array says about the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Overrun {
    /// It is a bug, which the simulator reports.
    Fault,
    /// It is intended: the kernel relies on reading zeros there.
    Meant,
}

/// What an instruction does.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    /// Arithmetic.
    Pure(Operation),
    /// Arithmetic on two Montgomery residues, each as its `U32` words from the lowest up. Both are below the modulus,
    /// though the second factor of a product need not be. It stays whole until a target's own lowering.
    Field(
        #[serde(with = "stored::FieldOperation")] FieldOperation,
        #[serde(with = "stored::field")] &'static Montgomery,
    ),
    /// One of the indices of this invocation, as a `U32`.
    Builtin(Builtin),
    /// The uniform block from this word on, as the result's type.
    Uniform(u32),
    /// Reads the element at the operand, a field a result; zeros past the end.
    Load(Memory, #[serde(skip, default = "stored::site")] Site, Overrun),
    /// Writes the element at the first operand from the others; nothing happens past the end.
    Store(Memory, #[serde(skip, default = "stored::site")] Site),
    /// Updates the element at the first operand.
    Atomic(Memory, Atomic, #[serde(skip, default = "stored::site")] Site),
    /// Waits for the workgroup, and orders its accesses to memory.
    Barrier(#[serde(skip, default = "stored::site")] Site),
    /// The operand, as the invocation at `Local ^ mask` has it.
    ShuffleXor(u32, #[serde(skip, default = "stored::site")] Site),
    /// Calls one of [`Program::functions`].
    Call(u32),
    /// Runs the first block where the operand holds, and the second elsewhere. Its results are their yields.
    If(Box<[Block; 2]>),
    /// Repeats the block, whose parameters start as the operands and go on as its yields. Its results are the
    /// parameters of the iteration that exits.
    Loop(Box<Block>),
    /// Leaves the loop where the operand holds. It stands directly in the loop's block.
    Exit,
}

/// One step of a block.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Instruction {
    /// What it does.
    pub op: Op,
    /// What it reads.
    #[serde(with = "stored::values")]
    pub operands: SmallVec<[Value; 3]>,
    /// What it defines.
    #[serde(with = "stored::values")]
    pub results: SmallVec<[Value; 1]>,
}

impl Instruction {
    /// The blocks nested in this instruction.
    pub fn blocks(&self) -> &[Block] {
        match &self.op {
            Op::If(blocks) => &blocks[..],
            Op::Loop(body) => std::slice::from_ref(body),
            _ => &[],
        }
    }

    /// As [`Self::blocks`], for changing them.
    pub fn blocks_mut(&mut self) -> &mut [Block] {
        match &mut self.op {
            Op::If(blocks) => &mut blocks[..],
            Op::Loop(body) => std::slice::from_mut(body),
            _ => &mut [],
        }
    }

    /// Whether this instruction, or one nested in it, reads `value`.
    pub fn reads(&self, value: Value) -> bool {
        let in_block =
            |block: &Block| block.yields.contains(&value) || block.instructions.iter().any(|step| step.reads(value));
        self.operands.contains(&value) || self.blocks().iter().any(in_block)
    }

    /// The memory that this instruction indexes by its first operand.
    pub fn memory(&self) -> Option<Memory> {
        match self.op {
            Op::Load(memory, ..) | Op::Store(memory, _) | Op::Atomic(memory, ..) => Some(memory),
            _ => None,
        }
    }
}

/// Instructions that run in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Block {
    /// A loop's carried values, or a function's arguments.
    pub parameters: Vec<Value>,
    /// The steps.
    #[serde(deserialize_with = "stored::nested")]
    pub instructions: Vec<Instruction>,
    /// What the block gives back.
    pub yields: Vec<Value>,
}

impl Block {
    /// Visits every instruction, each before those nested in it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Instruction)) {
        for instruction in &self.instructions {
            visit(instruction);
            instruction.blocks().iter().for_each(|block| block.walk(visit));
        }
    }

    /// The numbers of the arrays that this block, or one nested in it, accesses.
    pub fn arrays(&self) -> BTreeSet<u32> {
        let mut arrays = BTreeSet::new();
        self.walk(&mut |instruction| {
            if let Some(Memory::Array(index)) = instruction.memory() {
                arrays.insert(index);
            }
        });
        arrays
    }

    /// Whether the next value of a loop's parameter is arithmetic of this block, after which nothing reads the
    /// parameter, so that the two can share a register.
    pub fn updates_in_place(&self, index: usize) -> bool {
        let (parameter, next) = (self.parameters[index], self.yields[index]);
        let defines = |step: &Instruction| matches!(step.op, Op::Pure(_)) && step.results[0] == next;
        let Some(position) = self.instructions.iter().position(defines) else { return false };
        !self.yields.contains(&parameter) && !self.instructions[position + 1..].iter().any(|step| step.reads(parameter))
    }

    /// As [`Self::walk`], for changing the instructions.
    pub fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Instruction)) {
        for instruction in &mut self.instructions {
            visit(instruction);
            instruction.blocks_mut().iter_mut().for_each(|block| block.walk_mut(visit));
        }
    }
}

/// An argument of the launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Buffer {
    /// The layout of an element.
    pub layout: Layout,
    /// Whether the kernel may change it.
    pub writable: bool,
    /// Whether each invocation touches only its own element. The kernel then indexes it by [`Builtin::Invocation`],
    /// and each dispatch is given only its own part, so that a launch can outgrow a device's bindings.
    pub windowed: bool,
}

/// Where an array lives.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Space {
    /// One for each workgroup, zero at its start.
    Shared,
    /// One for each invocation. The kernel writes each element before it reads it.
    Local,
    /// Constants: the bits of each element's fields in turn.
    Table(Vec<u64>),
}

/// An array that the kernel declares.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Array {
    /// The layout of an element.
    pub layout: Layout,
    /// The number of elements, which is not zero.
    pub len: u32,
    /// Where it lives.
    pub space: Space,
}

impl Array {
    /// The most bytes in one: what a device gives an invocation, or may give all its tables.
    pub const MOST_BYTES: usize = 1 << 16;

    /// Its size in memory.
    pub fn bytes(&self) -> usize {
        self.len as usize * self.layout.size
    }

    /// A table's contents as they lie in memory.
    pub fn contents(&self) -> Option<Vec<u8>> {
        let Space::Table(leaves) = &self.space else { return None };
        let mut bytes = vec![0; self.bytes()];
        for (element, leaves) in bytes.chunks_mut(self.layout.size).zip(leaves.chunks(self.layout.fields.len())) {
            for (field, bits) in self.layout.fields.iter().zip(leaves) {
                element[field.offset..][..field.bytes].copy_from_slice(&bits.to_le_bytes()[..field.bytes]);
            }
        }
        Some(bytes)
    }
}

/// A whole kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Program {
    /// The number of invocations in a workgroup, where the kernel depends on it.
    pub group_size: Option<u32>,
    /// The meaning of each word of the uniform block.
    pub uniforms: Vec<Uniform>,
    /// The arguments.
    pub buffers: Vec<Buffer>,
    /// The arrays that it declares.
    pub arrays: Vec<Array>,
    /// Functions of their arguments alone; each calls only earlier ones.
    pub functions: Vec<Block>,
    /// What each invocation does.
    pub body: Block,
    /// Whether every argument must have an element for each invocation, and no more.
    pub equal_lengths: bool,
    /// A bound on the numbers of values.
    pub value_count: u32,
}

impl Program {
    /// The most invocations in a workgroup on any device.
    pub const LARGEST_GROUP: u32 = 1024;
    /// The most levels of blocks. WGSL allows 127 levels of braces, and a printer needs some of its own.
    pub const DEEPEST: usize = 100;

    /// The layout of an element of `memory`.
    pub fn layout(&self, memory: Memory) -> &Layout {
        match memory {
            Memory::Buffer(index) => &self.buffers[index as usize].layout,
            Memory::Array(index) => &self.arrays[index as usize].layout,
        }
    }

    /// The layouts of the buffers, and then those of the arrays.
    pub fn layouts(&self) -> impl Iterator<Item = &Layout> {
        self.buffers.iter().map(|buffer| &buffer.layout).chain(self.arrays.iter().map(|array| &array.layout))
    }

    /// Whether nothing can change `memory` during a launch.
    pub fn is_read_only(&self, memory: Memory) -> bool {
        match memory {
            Memory::Buffer(index) => !self.buffers[index as usize].writable,
            Memory::Array(index) => matches!(self.arrays[index as usize].space, Space::Table(_)),
        }
    }

    /// Visits every instruction of the functions and the body.
    pub fn walk<'a>(&'a self, mut visit: impl FnMut(&'a Instruction)) {
        self.functions.iter().chain([&self.body]).for_each(|block| block.walk(&mut visit));
    }

    /// Whether `test` holds for any instruction.
    pub fn any(&self, test: impl Fn(&Instruction) -> bool) -> bool {
        let mut found = false;
        self.walk(|instruction| found |= test(instruction));
        found
    }

    /// How often each value is yielded by a block, or is an operand of an `Op` that passes `test`. Zeros are left out.
    pub fn use_counts(&self, test: fn(&Op) -> bool) -> FxHashMap<Value, u32> {
        let mut uses = FxHashMap::default();
        let mut count = |values: &[Value]| values.iter().for_each(|&value| *uses.entry(value).or_default() += 1);
        self.functions.iter().for_each(|function| count(&function.yields));
        self.walk(|instruction| {
            count(if test(&instruction.op) { &instruction.operands } else { &[] });
            instruction.blocks().iter().for_each(|block| count(&block.yields));
        });
        uses
    }

    /// Whether any operand or result has a type for which `test` holds.
    pub fn uses_type(&self, test: impl Fn(Type) -> bool) -> bool {
        self.any(|instruction| instruction.operands.iter().chain(&instruction.results).any(|value| test(value.ty())))
    }

    /// As [`Self::uses_type`], or any field of an array has such a type.
    pub fn has_type(&self, test: impl Fn(Type) -> bool) -> bool {
        self.uses_type(&test) || self.layouts().flat_map(Layout::types).any(test)
    }

    /// Whether each invocation sets its own element of a buffer, whatever that held.
    pub fn overwrites(&self, buffer: u32) -> bool {
        let is_own = |step: &Instruction| step.memory() == Some(Memory::Buffer(buffer));
        self.buffers[buffer as usize].windowed
            && self.body.instructions.iter().any(is_own)
            && !self.any(|step| is_own(step) && !matches!(step.op, Op::Store(..)))
    }

    /// About the bytes that it takes in memory.
    pub fn footprint(&self) -> usize {
        let table = |array: &Array| if let Space::Table(leaves) = &array.space { size_of_val(&**leaves) } else { 0 };
        let mut bytes = self.arrays.iter().map(table).sum();
        self.walk(|step| {
            bytes += size_of::<Instruction>() + size_of::<Value>() * (step.operands.len() + step.results.len())
        });
        bytes
    }

    /// The bytes of workgroup memory.
    pub fn shared_bytes(&self) -> usize {
        self.arrays.iter().filter(|array| array.space == Space::Shared).map(Array::bytes).sum()
    }

    /// Whether the invocations of a workgroup exchange values, and so must run together.
    pub fn is_cooperative(&self) -> bool {
        self.shared_bytes() > 0 || self.any(|instruction| matches!(instruction.op, Op::Barrier(_) | Op::ShuffleXor(..)))
    }
}
