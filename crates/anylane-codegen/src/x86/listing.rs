//! Machine code over virtual registers.

use iced_x86::{Code, Mnemonic, Register};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Isa;

pub(super) const FRAME: Register = Register::RBP;
/// Constants and spills are laid out in slots of the widest vector.
pub(super) const SLOT: usize = 64;

/// A file of registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    General,
    Vector,
    Mask,
}

/// A class, and the bytes of it that an instruction uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// Its higher bytes are zero, in a register or in its spill slot.
    General(usize),
    Vector(usize),
    Mask,
}

impl Shape {
    pub fn class(self) -> Class {
        match self {
            Self::General(_) => Class::General,
            Self::Vector(_) => Class::Vector,
            Self::Mask => Class::Mask,
        }
    }
}

/// A register in an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Term {
    Virtual(usize),
    Physical(Register),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Address {
    pub base: Term,
    pub index: Term,
    pub scale: u8,
    pub offset: i32,
}

impl Address {
    pub fn new(base: Term, offset: i32) -> Self {
        Self { base, index: Term::Physical(Register::None), scale: 1, offset }
    }

    /// The memory so many bytes on.
    pub fn plus(self, bytes: usize) -> Operand {
        Operand::Memory(Self { offset: self.offset + bytes as i32, ..self })
    }
}

pub(super) fn in_frame(offset: u32) -> Address {
    Address::new(Term::Physical(FRAME), offset as i32)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operand {
    Virtual(usize, Shape),
    /// The constants from this offset on.
    Constant(usize, Shape),
    Physical(Register),
    Memory(Address),
    /// An immediate of one byte.
    Immediate(u8),
    /// One of four bytes, which an instruction on eight extends by its sign.
    Word(i32),
    /// What a copy puts in a general register.
    Number(u64),
}

impl Operand {
    /// The same register or constant, as this many bytes.
    pub fn resized(self, bytes: usize) -> Self {
        match self {
            Self::Virtual(id, Shape::General(_)) => Self::Virtual(id, Shape::General(bytes)),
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

    /// Calls `visit` with each virtual register in it.
    pub fn ids_mut(&mut self, visit: &mut impl FnMut(&mut usize)) {
        match self {
            Self::Virtual(id, _) => visit(id),
            Self::Memory(Address { base, index, .. }) => [base, index].into_iter().for_each(|term| {
                if let Term::Virtual(id) = term {
                    visit(id);
                }
            }),
            _ => {}
        }
    }
}

/// What an instruction does with its first operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Read,
    Write,
    Update,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Opcode {
    /// Copies the second operand to the first, and keeps the flags.
    Copy,
    /// Whichever encoding fits the operands.
    Any(Mnemonic),
    Exact(Code),
    /// With the prefix `lock`.
    Locked(Code),
}

pub(super) struct Instruction {
    pub opcode: Opcode,
    pub role: Role,
    pub operands: SmallVec<[Operand; 4]>,
    /// The operand that may be left in memory.
    pub folded: Option<usize>,
    pub mask: Option<Operand>,
    /// An estimate of how often it runs.
    pub frequency: f32,
}

impl Instruction {
    pub fn written(&self) -> Option<usize> {
        self.operands.first()?.id().filter(|_| self.role != Role::Read)
    }

    /// The operands that it reads.
    pub fn sources_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
        self.operands[usize::from(self.role == Role::Write)..].iter_mut().chain(&mut self.mask)
    }

    /// Calls `visit` with each virtual register that it reads.
    pub fn reads(&self, mut visit: impl FnMut(usize)) {
        let sources = self.operands[usize::from(self.role == Role::Write)..].iter().chain(&self.mask);
        sources.copied().for_each(|mut operand| operand.ids_mut(&mut |id| visit(*id)));
    }

    /// How often it reads the virtual register `id`.
    pub fn reads_of(&self, id: usize) -> u32 {
        let mut count = 0;
        self.reads(|read| count += u32::from(read == id));
        count
    }
}

/// The steps are in the program's order, which liveness follows.
#[expect(clippy::large_enum_variant, reason = "nearly every step is an instruction")]
pub(super) enum Step {
    Instruction(Instruction),
    Label(usize),
    Jump(Code, usize),
    /// Loops nest, and are entered only at their start.
    LoopStart,
    LoopEnd,
    /// What lies between these rarely runs, and is put after all else. Nothing falls into it, or out of it.
    ColdStart,
    ColdEnd,
    /// Calls a function, which lies in the frame from this offset on with its two arguments. Its result is in `eax`.
    Call(u32),
    /// A step that turned out to be unused.
    Nothing,
}

#[derive(Default)]
pub(super) struct Listing {
    pub isa: Isa,
    pub steps: Vec<Step>,
    /// The class of each virtual register.
    pub virtuals: Vec<Class>,
    /// For one that is only a copy for the length of a loop, what it copies: that serves, if no register is free.
    pub originals: FxHashMap<usize, Operand>,
    pub labels: usize,
    pub constants: Vec<u8>,
    /// The frequency of the steps that are added now.
    pub frequency: f32,
    known_constants: FxHashMap<[u32; SLOT / 4], usize>,
}

impl Listing {
    pub fn new(isa: Isa) -> Self {
        Self { isa, frequency: 1.0, ..Self::default() }
    }

    /// The instructions, each with its place among the steps.
    pub fn instructions(&self) -> impl Iterator<Item = (usize, &Instruction)> {
        let steps = self.steps.iter().enumerate();
        steps.filter_map(
            |(index, step)| if let Step::Instruction(instruction) = step { Some((index, instruction)) } else { None },
        )
    }

    /// The bytes in a whole vector.
    pub fn full(&self) -> usize {
        self.isa.full()
    }

    pub fn fresh(&mut self, shape: Shape) -> Operand {
        self.virtuals.push(shape.class());
        Operand::Virtual(self.virtuals.len() - 1, shape)
    }

    /// A constant vector from its 32-bit words.
    pub fn words(&mut self, shape: Shape, word: impl Fn(usize) -> u32) -> Operand {
        let count = self.full() / 4;
        let offset =
            self.known_constants.entry(std::array::from_fn(|index| word(index % count))).or_insert_with_key(|words| {
                self.constants.extend(words.iter().flat_map(|word| word.to_le_bytes()));
                self.constants.len() - SLOT
            });
        Operand::Constant(*offset, shape)
    }

    /// A constant vector that repeats 64 bits.
    pub fn pattern(&mut self, shape: Shape, bits: u64) -> Operand {
        self.words(shape, |index| (bits >> (index % 2 * 32)) as u32)
    }

    pub fn push(&mut self, opcode: Opcode, role: Role, operands: &[Operand], folded: Option<usize>) {
        let (operands, frequency) = (operands.into(), self.frequency);
        self.steps.push(Step::Instruction(Instruction { opcode, role, operands, folded, mask: None, frequency }));
    }

    /// An instruction that reads and writes its first operand. The third may be in memory.
    pub fn update(&mut self, mnemonic: Mnemonic, operands: [Operand; 3]) {
        self.push(Opcode::Any(mnemonic), Role::Update, &operands, Some(2));
    }

    /// A blend, which writes its first operand. The third may be in memory.
    pub fn blend(&mut self, mnemonic: Mnemonic, operands: &[Operand], mask: Option<Operand>) {
        let (opcode, operands, frequency) = (Opcode::Any(mnemonic), operands.into(), self.frequency);
        self.steps.push(Step::Instruction(Instruction {
            opcode,
            role: Role::Write,
            operands,
            folded: Some(2),
            mask,
            frequency,
        }));
    }

    /// A new register from `sources`. `folded` counts it as the first operand.
    pub fn define(&mut self, opcode: Opcode, shape: Shape, sources: &[Operand], folded: Option<usize>) -> Operand {
        let operands: SmallVec<[Operand; 4]> = [self.fresh(shape)].into_iter().chain(sources.iter().copied()).collect();
        self.push(opcode, Role::Write, &operands, folded);
        operands[0]
    }

    /// A new register from `sources`, the last of which, an immediate aside, may be in memory.
    pub fn compute(&mut self, mnemonic: Mnemonic, shape: Shape, sources: &[Operand]) -> Operand {
        let last = sources.iter().rposition(|source| !matches!(source, Operand::Immediate(_)));
        self.define(Opcode::Any(mnemonic), shape, sources, last.map(|index| index + 1))
    }

    /// As [`Self::compute`], with every source in a register.
    pub fn compute_in_registers(&mut self, mnemonic: Mnemonic, shape: Shape, sources: &[Operand]) -> Operand {
        self.define(Opcode::Any(mnemonic), shape, sources, None)
    }

    /// An instruction that writes no virtual register.
    pub fn consume(&mut self, mnemonic: Mnemonic, operands: &[Operand]) {
        self.push(Opcode::Any(mnemonic), Role::Read, operands, None);
    }

    /// As [`Self::consume`], for general registers.
    pub fn exact(&mut self, code: Code, operands: &[Operand], folded: Option<usize>) {
        self.push(Opcode::Exact(code), Role::Read, operands, folded);
    }

    /// Copies between registers, constants and memory. For a general register that is all eight bytes.
    pub fn copy(&mut self, to: Operand, from: Operand) {
        self.push(Opcode::Copy, if to.id().is_some() { Role::Write } else { Role::Read }, &[to, from], Some(1));
    }

    pub fn copied(&mut self, shape: Shape, from: Operand) -> Operand {
        let to = self.fresh(shape);
        self.copy(to, from);
        to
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
