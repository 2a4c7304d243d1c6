//! Machine code over virtual registers.

use std::ops::Range;

use iced_x86::{Code, IcedError, Instruction, MemoryOperand, Mnemonic, Register};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Isa;

pub(super) const UNIFORMS: Register = Register::RDI;
pub(super) const BUFFERS: Register = Register::RSI;
/// The invocation in the first lane.
pub(super) const FIRST: Register = Register::RBX;
pub(super) const END: Register = Register::RBP;
pub(super) const FRAME: Register = Register::R8;
pub(super) const CONSTANTS: Register = Register::R9;

/// The frame is laid out in slots of the widest vector.
pub(super) const SLOT: usize = 64;
/// The place in the frame of a word that is 0 if stores may be non-temporal, and 1 if not.
pub(super) const CACHED_STORES: usize = 0;

pub(super) fn at(base: Register, offset: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ_size(base, offset as i64, 1)
}

pub(super) fn indexed(base: Register, index: Register, scale: usize, offset: usize) -> MemoryOperand {
    MemoryOperand::with_base_index_scale_displ_size(base, index, scale as u32, offset as i64, 1)
}

/// A register class, and for a vector its width.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// A vector of this many bytes.
    Vector(usize),
    /// An AVX-512 mask.
    Mask,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operand {
    Virtual(usize, Shape),
    /// The constants from this offset on.
    Constant(usize, Shape),
    General(Register),
    Memory(MemoryOperand),
    Immediate(u8),
}

impl Operand {
    /// The same vector register or constant, as this many bytes.
    pub fn resized(self, bytes: usize) -> Self {
        match self {
            Self::Virtual(id, _) => Self::Virtual(id, Shape::Vector(bytes)),
            Self::Constant(offset, _) => Self::Constant(offset, Shape::Vector(bytes)),
            other => other,
        }
    }

    pub fn id(self) -> Option<usize> {
        if let Self::Virtual(id, _) = self { Some(id) } else { None }
    }

    pub fn shape(self) -> Option<Shape> {
        if let Self::Virtual(_, shape) | Self::Constant(_, shape) = self { Some(shape) } else { None }
    }
}

/// What an instruction does with its first operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Read,
    Write,
    Update,
}

/// An instruction on vectors or masks.
pub(super) struct Simd {
    /// With none, it copies the second operand to the first.
    pub mnemonic: Option<Mnemonic>,
    pub role: Role,
    pub operands: SmallVec<[Operand; 4]>,
    /// The operand that may be left in memory.
    pub folded: Option<usize>,
    pub mask: Option<Operand>,
    /// An estimate of how often it runs.
    pub frequency: f32,
}

impl Simd {
    pub fn written(&self) -> Option<usize> {
        self.operands[0].id().filter(|_| self.role != Role::Read)
    }

    pub fn read(&self) -> impl Iterator<Item = usize> {
        let sources = &self.operands[usize::from(self.role == Role::Write)..];
        sources.iter().chain(&self.mask).filter_map(|operand| operand.id())
    }
}

pub(super) enum Step {
    Simd(Simd),
    Scalar(Result<Instruction, IcedError>),
    Label(usize),
    Jump(Code, usize),
    /// A step that turned out to be unused.
    Nothing,
}

#[derive(Default)]
pub(super) struct Listing {
    pub isa: Isa,
    pub steps: Vec<Step>,
    /// For each virtual register, whether it is a mask.
    pub virtuals: Vec<bool>,
    /// The steps of each loop that carries virtual registers, inner loops first.
    pub loops: Vec<Range<usize>>,
    pub labels: usize,
    pub constants: Vec<u8>,
    pub frame_bytes: usize,
    /// The frequency of the steps that are added now.
    pub frequency: f32,
    known_constants: FxHashMap<Vec<u8>, usize>,
}

impl Listing {
    pub fn new(isa: Isa) -> Self {
        Self { isa, frame_bytes: CACHED_STORES + SLOT, ..Self::default() }
    }

    /// The instructions on vectors or masks, each with its place among the steps.
    pub fn simd_steps(&self) -> impl Iterator<Item = (usize, &Simd)> {
        let steps = self.steps.iter().enumerate();
        steps.filter_map(|(index, step)| if let Step::Simd(simd) = step { Some((index, simd)) } else { None })
    }

    /// The bytes in a whole vector.
    pub fn full(&self) -> usize {
        if self.isa == Isa::Avx512 { 64 } else { 32 }
    }

    pub fn fresh(&mut self, shape: Shape) -> Operand {
        self.virtuals.push(shape == Shape::Mask);
        Operand::Virtual(self.virtuals.len() - 1, shape)
    }

    /// Takes slots of the frame, and gives the offset of the first.
    pub fn reserve(&mut self, slots: usize) -> usize {
        self.frame_bytes += slots * SLOT;
        self.frame_bytes - slots * SLOT
    }

    /// The offset of `bytes` among the constants.
    pub fn intern(&mut self, bytes: Vec<u8>) -> usize {
        *self.known_constants.entry(bytes).or_insert_with_key(|bytes| {
            let offset = self.constants.len();
            self.constants.extend(bytes);
            self.constants.resize(self.constants.len().next_multiple_of(SLOT), 0);
            offset
        })
    }

    /// A constant vector from its 32-bit words.
    pub fn words(&mut self, shape: Shape, word: impl Fn(usize) -> u32) -> Operand {
        let bytes = (0..self.full() / 4).flat_map(|index| word(index).to_le_bytes()).collect();
        Operand::Constant(self.intern(bytes), shape)
    }

    /// A constant vector that repeats 64 bits.
    pub fn pattern(&mut self, shape: Shape, bits: u64) -> Operand {
        self.words(shape, |index| (bits >> (index % 2 * 32)) as u32)
    }

    fn push(&mut self, mnemonic: Option<Mnemonic>, role: Role, operands: &[Operand], folded: Option<usize>) {
        let (operands, frequency) = (operands.into(), self.frequency);
        self.steps.push(Step::Simd(Simd { mnemonic, role, operands, folded, mask: None, frequency }));
    }

    /// An instruction that reads and writes its first operand. The third may be in memory.
    pub fn update(&mut self, mnemonic: Mnemonic, operands: [Operand; 3]) {
        self.push(Some(mnemonic), Role::Update, &operands, Some(2));
    }

    /// A blend, which writes its first operand. The third may be in memory.
    pub fn blend(&mut self, mnemonic: Mnemonic, operands: &[Operand], mask: Option<Operand>) {
        let (mnemonic, operands, frequency) = (Some(mnemonic), operands.into(), self.frequency);
        self.steps.push(Step::Simd(Simd { mnemonic, role: Role::Write, operands, folded: Some(2), mask, frequency }));
    }

    fn define(&mut self, mnemonic: Mnemonic, shape: Shape, sources: &[Operand], folded: Option<usize>) -> Operand {
        let operands: SmallVec<[Operand; 4]> = [self.fresh(shape)].into_iter().chain(sources.iter().copied()).collect();
        self.push(Some(mnemonic), Role::Write, &operands, folded);
        operands[0]
    }

    /// A new register from `sources`, the last of which, an immediate aside, may be in memory.
    pub fn compute(&mut self, mnemonic: Mnemonic, shape: Shape, sources: &[Operand]) -> Operand {
        let last = sources.iter().rposition(|source| !matches!(source, Operand::Immediate(_)));
        self.define(mnemonic, shape, sources, last.map(|index| index + 1))
    }

    /// As [`Self::compute`], with every source in a register.
    pub fn compute_in_registers(&mut self, mnemonic: Mnemonic, shape: Shape, sources: &[Operand]) -> Operand {
        self.define(mnemonic, shape, sources, None)
    }

    /// An instruction that writes no virtual register.
    pub fn consume(&mut self, mnemonic: Mnemonic, operands: &[Operand]) {
        self.push(Some(mnemonic), Role::Read, operands, None);
    }

    /// Copies between registers, constants and memory.
    pub fn copy(&mut self, to: Operand, from: Operand) {
        self.push(None, if to.id().is_some() { Role::Write } else { Role::Read }, &[to, from], Some(1));
    }

    pub fn copied(&mut self, shape: Shape, from: Operand) -> Operand {
        let to = self.fresh(shape);
        self.copy(to, from);
        to
    }

    pub fn scalar(&mut self, instruction: Result<Instruction, IcedError>) {
        self.steps.push(Step::Scalar(instruction));
    }

    pub fn label(&mut self) -> usize {
        self.labels += 1;
        self.labels - 1
    }

    pub fn place(&mut self, label: usize) {
        self.steps.push(Step::Label(label));
    }

    pub fn jump(&mut self, code: Code, label: usize) {
        self.steps.push(Step::Jump(code, label));
    }
}
