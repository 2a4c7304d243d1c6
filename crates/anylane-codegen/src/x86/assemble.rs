//! Encodes a listing, with spill code that moves operands in memory through the scratch registers.

use std::sync::LazyLock;

use anylane_core::INTERNAL;
use iced_x86::Register::{self, RAX, RBP, RBX, RDI, RDX, RSI, RSP};
use iced_x86::{Code, Encoder, Mnemonic, OpKind};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Isa;
use super::allocate::{Allocation, Location, usable_registers};
use super::listing::Operand::{self, Memory, Physical, Word};
use super::listing::{Address, Class, FRAME, Instruction, Listing, Opcode, Role, SLOT, Shape, Step, Term, in_frame};
use crate::machine::Encoded;

const CALLEE_SAVED: [Register; 6] = [RBX, RBP, Register::R12, Register::R13, Register::R14, Register::R15];

/// Every encoding of each mnemonic. The encoder refuses those that do not fit the operands.
static ENCODINGS: LazyLock<Vec<SmallVec<[Code; 8]>>> = LazyLock::new(|| {
    let mut encodings = vec![SmallVec::new(); Mnemonic::values().len()];
    Code::values().for_each(|code| encodings[code.mnemonic() as usize].push(code));
    encodings
});

struct Assembler<'a> {
    listing: &'a Listing,
    allocation: &'a Allocation,
    encoder: Encoder,
    /// The bytes so far, which start with the constants.
    len: usize,
    /// The encoding for a mnemonic and the kinds of its operands.
    chosen: FxHashMap<(Mnemonic, u32), Code>,
    labels: Vec<usize>,
    /// The end of each jump, and its label.
    jumps: Vec<(usize, usize)>,
}

pub(super) fn assemble(listing: &Listing, allocation: &Allocation) -> Result<Encoded, String> {
    let (entry, labels) = (listing.constants.len(), vec![0; listing.labels]);
    let mut assembler = Assembler {
        listing,
        allocation,
        encoder: Encoder::new(64),
        len: entry,
        chosen: FxHashMap::default(),
        labels,
        jumps: Vec::new(),
    };
    assembler.function()?;
    let mut bytes = [&listing.constants[..], &assembler.encoder.take_buffer()].concat();
    for (end, label) in assembler.jumps {
        bytes[end - 4..end].copy_from_slice(&(assembler.labels[label].wrapping_sub(end) as u32).to_le_bytes());
    }
    Ok(Encoded { bytes, entry })
}

fn internal(cause: impl std::fmt::Display) -> String {
    format!("{INTERNAL}cannot encode x86-64: {cause}")
}

fn register(shape: Shape, number: usize) -> Register {
    let first = match shape {
        // The four high bytes come between `bl` and `spl`.
        Shape::General(1) if number >= 4 => Register::AH,
        Shape::General(1) => Register::AL,
        Shape::General(2) => Register::AX,
        Shape::General(4) => Register::EAX,
        Shape::General(_) => RAX,
        Shape::Vector(16) => Register::XMM0,
        Shape::Vector(32) => Register::YMM0,
        Shape::Vector(_) => Register::ZMM0,
        Shape::Mask => Register::K0,
    };
    first + number as u32
}

/// All that a copy moves of `shape`.
fn whole(shape: Shape) -> Shape {
    if let Shape::General(_) = shape { Shape::General(8) } else { shape }
}

impl Assembler<'_> {
    fn function(&mut self) -> Result<(), String> {
        CALLEE_SAVED.into_iter().try_for_each(|register| self.exact(Code::Push_r64, &[Physical(register)]))?;
        self.exact(Code::Sub_rm64_imm32, &[Physical(RSP), Word(8)])?;
        self.exact(Code::Mov_r64_rm64, &[Physical(FRAME), Physical(RDI)])?;
        let mut cold = self.steps(0)?;
        // The fence orders non-temporal stores before whatever tells another thread that they are done.
        [Code::Sfence, Code::VEX_Vzeroupper].into_iter().try_for_each(|code| self.exact(code, &[]))?;
        self.exact(Code::Add_rm64_imm32, &[Physical(RSP), Word(8)])?;
        CALLEE_SAVED.into_iter().rev().try_for_each(|register| self.exact(Code::Pop_r64, &[Physical(register)]))?;
        self.exact(Code::Retnq, &[])?;
        while let Some(first) = cold.pop() {
            cold.extend(self.steps(first)?);
        }
        Ok(())
    }

    /// Encodes the steps from `first` to the end of its cold part, or of all. It gives the cold parts that it has left.
    fn steps(&mut self, first: usize) -> Result<Vec<usize>, String> {
        let (mut left, mut depth) = (Vec::new(), 0);
        for (index, step) in self.listing.steps.iter().enumerate().skip(first) {
            match step {
                Step::ColdStart => {
                    left.extend((depth == 0).then_some(index + 1));
                    depth += 1;
                }
                Step::ColdEnd if depth == 0 => break,
                Step::ColdEnd => depth -= 1,
                _ if depth > 0 => {}
                Step::Instruction(instruction) => self.with_spills(instruction)?,
                Step::Label(label) => self.labels[*label] = self.len,
                Step::Jump(code, label) => {
                    self.encode(&iced_x86::Instruction::with_branch(*code, 0).map_err(internal)?)?;
                    self.jumps.push((self.len, *label));
                }
                Step::LoopStart if first == 0 => self.align(),
                Step::Call(staging) => self.call(index, in_frame(*staging))?,
                Step::LoopStart | Step::LoopEnd | Step::Nothing => {}
            }
        }
        Ok(left)
    }

    /// Pads to a multiple of 32 bytes, with the no-ops that Intel recommends.
    fn align(&mut self) {
        const NO_OPS: [&[u8]; 4] = [&[0x90], &[0x66, 0x90], &[0x0f, 0x1f, 0x40, 0], &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0]];
        while !self.len.is_multiple_of(32) {
            let no_op = NO_OPS[self.len.trailing_zeros().min(3) as usize];
            no_op.iter().for_each(|&byte| self.encoder.write_u8(byte));
            self.len += no_op.len();
        }
    }

    fn call(&mut self, index: usize, staging: Address) -> Result<(), String> {
        let place = |(class, number): (Class, usize)| {
            let (shape, first) =
                [(Shape::General(8), 0), (Shape::Vector(self.listing.full()), 16), (Shape::Mask, 48)][class as usize];
            (shape, register(shape, number), in_frame(self.allocation.saved).plus((first + number) * SLOT))
        };
        let saved: Vec<_> =
            self.allocation.live_across(index).map(place).filter(|place| !CALLEE_SAVED.contains(&place.1)).collect();
        saved.iter().try_for_each(|&(shape, register, slot)| self.copy(shape, slot, Physical(register)))?;
        self.exact(Code::VEX_Vzeroupper, &[])?;
        [(RDI, 8), (RSI, 16)]
            .into_iter()
            .try_for_each(|(register, at)| self.exact(Code::Mov_r64_rm64, &[Physical(register), staging.plus(at)]))?;
        self.exact(Code::Call_rm64, &[staging.plus(0)])?;
        saved.iter().try_for_each(|&(shape, register, slot)| self.copy(shape, Physical(register), slot))
    }

    fn encode(&mut self, instruction: &iced_x86::Instruction) -> Result<(), String> {
        let failed = |cause| internal(format_args!("{:?}: {cause}", instruction.code()));
        self.len += self.encoder.encode(instruction, self.len as u64).map_err(failed)?;
        Ok(())
    }

    fn exact(&mut self, code: Code, operands: &[Operand]) -> Result<(), String> {
        self.instruction(Opcode::Exact(code), operands, None, false)
    }

    /// The register or the memory that holds a virtual register or a constant.
    fn locate(&self, operand: Operand) -> Operand {
        let constant = |offset: usize| Address::new(Term::Physical(Register::RIP), 0).plus(offset);
        match operand {
            Operand::Virtual(id, shape) => match self.allocation.locations[id] {
                Location::Register(number) => Physical(register(shape, number)),
                Location::Spilled(offset) => in_frame(offset).plus(0),
                Location::Constant(offset) => constant(offset),
            },
            Operand::Constant(offset, _) => constant(offset),
            located => located,
        }
    }

    /// An address in physical registers. What is spilled of it passes through `rax`, and for a moment `rdx`.
    fn resolve(&mut self, address: Address) -> Result<Operand, String> {
        let place = |term| match term {
            Term::Virtual(id) => self.locate(Operand::Virtual(id, Shape::General(8))),
            Term::Physical(register) => Physical(register),
        };
        let with =
            |base, index| Memory(Address { base: Term::Physical(base), index: Term::Physical(index), ..address });
        Ok(match (place(address.base), place(address.index)) {
            (Physical(base), Physical(index)) => with(base, index),
            (Physical(base), slot) => self.copy(Shape::General(8), Physical(RAX), slot).map(|()| with(base, RAX))?,
            (slot, Physical(index)) => self.copy(Shape::General(8), Physical(RAX), slot).map(|()| with(RAX, index))?,
            (base, index) => {
                [(RAX, base), (RDX, index)]
                    .into_iter()
                    .try_for_each(|(register, slot)| self.copy(Shape::General(8), Physical(register), slot))?;
                self.exact(Code::Lea_r64_m, &[Physical(RAX), with(RAX, RDX)])?;
                Address::new(Term::Physical(RAX), 0).plus(0)
            }
        })
    }

    /// Whether this is a constant of which a broadcast of any width reads the whole, at a fraction of the cost.
    fn repeats_one_word(&self, place: Operand) -> bool {
        let Memory(Address { base: Term::Physical(Register::RIP), offset, .. }) = place else { return false };
        let constant = &self.listing.constants[offset as usize..][..SLOT];
        constant[..SLOT - 4] == constant[4..]
    }

    fn scratch(&self, shape: Shape, which: usize) -> Operand {
        let after = |class| usable_registers(self.listing.isa, class).last().unwrap_or(0) + 1 + which;
        Physical(register(shape, if shape.class() == Class::General { 2 } else { after(shape.class()) }))
    }

    fn copy(&mut self, shape: Shape, to: Operand, from: Operand) -> Result<(), String> {
        match (shape, to, from) {
            _ if to == from => Ok(()),
            (_, Memory(_), Memory(_) | Operand::Number(_)) => {
                self.copy(shape, self.scratch(shape, 0), from)?;
                self.copy(shape, to, self.scratch(shape, 0))
            }
            (_, Physical(register), Operand::Number(bits)) if bits <= u32::MAX.into() => self.exact(
                Code::Mov_r32_imm32,
                &[Physical(Register::EAX + (register as u32 - RAX as u32)), Word(bits as i32)],
            ),
            (_, _, Operand::Number(_)) => self.exact(Code::Mov_r64_imm64, &[to, from]),
            (Shape::General(_), Memory(_), _) => self.exact(Code::Mov_rm64_r64, &[to, from]),
            (Shape::General(_), ..) => self.exact(Code::Mov_r64_rm64, &[to, from]),
            (Shape::Vector(_), ..) => self.instruction(Opcode::Any(Mnemonic::Vmovups), &[to, from], None, false),
            (Shape::Mask, ..) => self.instruction(Opcode::Any(Mnemonic::Kmovw), &[to, from], None, false),
        }
    }

    fn with_spills(&mut self, instruction: &Instruction) -> Result<(), String> {
        let mut operands: SmallVec<[Operand; 5]> =
            instruction.operands.iter().chain(&instruction.mask).copied().collect();
        for operand in &mut operands {
            if let Memory(address) = *operand {
                *operand = self.resolve(address)?;
            }
        }
        let in_whole = |this: &Self, operand: Operand| {
            this.locate(if let Some(Shape::General(_)) = operand.shape() { operand.resized(8) } else { operand })
        };
        if instruction.opcode == Opcode::Copy {
            let shape = operands.iter().find_map(|operand| operand.shape()).map_or(Shape::General(8), whole);
            return self.copy(shape, in_whole(self, operands[0]), in_whole(self, operands[1]));
        }
        let (first, mut taken, mut broadcasts) = (operands[0], [0; 3], false);
        for (index, operand) in operands.iter_mut().enumerate() {
            *operand = match (self.locate(*operand), operand.shape()) {
                (Memory(_), Some(shape)) if index == 0 && instruction.role == Role::Write => self.scratch(shape, 0),
                (memory @ Memory(_), Some(shape)) if instruction.folded != Some(index) => {
                    let which = taken[shape.class() as usize];
                    taken[shape.class() as usize] += 1;
                    self.copy(whole(shape), self.scratch(whole(shape), which), memory)?;
                    self.scratch(shape, which)
                }
                (place, _) => {
                    broadcasts |= self.listing.isa == Isa::Avx512 && self.repeats_one_word(place);
                    place
                }
            };
        }
        let mask = instruction.mask.and_then(|_| operands.pop());
        self.instruction(instruction.opcode, &operands, mask, broadcasts)?;
        match (first.shape(), self.locate(first)) {
            (Some(shape), slot @ Memory(_)) if instruction.role != Role::Read => {
                self.copy(whole(shape), slot, self.scratch(whole(shape), 0))
            }
            _ => Ok(()),
        }
    }

    /// Encodes one instruction on physical operands. If it `broadcasts`, it does so from memory wherever it can.
    fn instruction(
        &mut self,
        opcode: Opcode,
        operands: &[Operand],
        mask: Option<Operand>,
        broadcasts: bool,
    ) -> Result<(), String> {
        const FILES: [Register; 6] =
            [RAX, Register::XMM0, Register::XMM16, Register::YMM0, Register::YMM16, Register::ZMM0];
        let mut instruction = iced_x86::Instruction::default();
        let mut kinds = u32::from(mask.is_some()) | u32::from(broadcasts) << 1;
        for (index, operand) in (0..).zip(operands) {
            let (op_kind, kind) = match *operand {
                Physical(register) => {
                    instruction.set_op_register(index, register);
                    // VEX reaches only the first 16 of a file.
                    (
                        OpKind::Register,
                        2 + FILES.iter().filter(|&&first| first <= register).count() as u32
                            + u32::from(register >= Register::K0),
                    )
                }
                Memory(Address { base: Term::Physical(base), index: Term::Physical(scaled), scale, offset }) => {
                    instruction.set_memory_base(base);
                    instruction.set_memory_index(scaled);
                    instruction.set_memory_index_scale(scale.into());
                    instruction.set_memory_displ_size(if base == Register::RIP { 8 } else { u32::from(offset != 0) });
                    instruction.set_memory_displacement64(offset as u64);
                    (OpKind::Memory, 0)
                }
                Operand::Immediate(byte) => {
                    instruction.set_immediate8(byte);
                    (OpKind::Immediate8, 1)
                }
                Word(word) => {
                    instruction.set_immediate32(word as u32);
                    (if is_of_64_bits(opcode) { OpKind::Immediate32to64 } else { OpKind::Immediate32 }, 1)
                }
                Operand::Number(bits) => {
                    instruction.set_immediate64(bits);
                    (OpKind::Immediate64, 1)
                }
                _ => return Err(internal("an operand without a place")),
            };
            instruction.set_op_kind(index, op_kind);
            kinds = kinds << 5 | kind;
        }
        if let Some(Physical(mask)) = mask {
            instruction.set_op_mask(mask);
        }
        instruction.set_has_lock_prefix(matches!(opcode, Opcode::Locked(_)));
        match opcode {
            Opcode::Any(mnemonic) => {
                instruction.set_is_broadcast(broadcasts);
                let known = self.chosen.get(&(mnemonic, kinds)).copied();
                let code = known.unwrap_or_else(|| self.choose(mnemonic, instruction, operands.len()));
                self.chosen.insert((mnemonic, kinds), code);
                if code == Code::INVALID {
                    return if broadcasts {
                        self.instruction(opcode, operands, mask, false)
                    } else {
                        Err(internal(format_args!("{mnemonic:?}")))
                    };
                }
                instruction.set_code(code);
            }
            Opcode::Exact(code) | Opcode::Locked(code) => instruction.set_code(code),
            Opcode::Copy => return Err(internal("a copy")),
        }
        self.encode(&instruction)
    }

    fn choose(&self, mnemonic: Mnemonic, mut instruction: iced_x86::Instruction, operands: usize) -> Code {
        const EVEX_PREFIX: u8 = 0x62;
        let mut trial = Encoder::new(64);
        let fits = |code: &Code| {
            instruction.set_code(*code);
            let encoded = instruction.op_count() as usize == operands && trial.encode(&instruction, 0).is_ok();
            let is_evex = trial.take_buffer().first() == Some(&EVEX_PREFIX);
            // A VEX encoding would silently drop the mask or the broadcast.
            let needs_evex = instruction.has_op_mask() || instruction.is_broadcast();
            encoded && if is_evex { self.listing.isa == Isa::Avx512 } else { !needs_evex }
        };
        ENCODINGS[mnemonic as usize].iter().copied().find(fits).unwrap_or(Code::INVALID)
    }
}

/// Whether an instruction with an immediate word works on 64 bits.
fn is_of_64_bits(opcode: Opcode) -> bool {
    use Code::{
        Add_rm64_imm32, And_rm64_imm32, Cmp_rm64_imm32, Imul_r64_rm64_imm32, Or_rm64_imm32, Sub_rm64_imm32,
        Xor_rm64_imm32,
    };
    matches!(
        opcode,
        Opcode::Exact(
            Add_rm64_imm32
                | Sub_rm64_imm32
                | And_rm64_imm32
                | Or_rm64_imm32
                | Xor_rm64_imm32
                | Cmp_rm64_imm32
                | Imul_r64_rm64_imm32
        )
    )
}
