//! Encodes a listing, with spill code that moves operands in memory through the scratch registers.

use std::sync::LazyLock;

use anylane_core::INTERNAL;
use iced_x86::{Code, Encoder, Instruction, MemoryOperand, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Isa;
use super::allocate::{Allocation, Location, usable_registers};
use super::listing::{CONSTANTS, FRAME, Listing, Operand, Role, SLOT, Shape, Simd, Step, at};

/// Every encoding of each mnemonic. The encoder refuses those that do not fit the operands.
static ENCODINGS: LazyLock<Vec<SmallVec<[Code; 8]>>> = LazyLock::new(|| {
    let mut encodings = vec![SmallVec::new(); Mnemonic::values().len()];
    Code::values().for_each(|code| encodings[code.mnemonic() as usize].push(code));
    encodings
});

struct Assembler<'a> {
    listing: &'a Listing,
    locations: &'a [Location],
    encoder: Encoder,
    len: usize,
    /// The encoding for a mnemonic and the kinds of its operands.
    chosen: FxHashMap<(Mnemonic, u32), Code>,
}

pub(super) fn assemble(listing: &Listing, allocation: &Allocation) -> Result<Vec<u8>, String> {
    let (locations, encoder) = (&allocation.locations[..], Encoder::new(64));
    let mut assembler = Assembler { listing, locations, encoder, len: 0, chosen: FxHashMap::default() };
    let (mut labels, mut jumps) = (vec![0; listing.labels], Vec::new());
    for step in &listing.steps {
        match step {
            Step::Simd(simd) => assembler.simd(simd)?,
            Step::Scalar(instruction) => assembler.encode(instruction.as_ref().map_err(internal)?)?,
            Step::Label(label) => labels[*label] = assembler.len,
            Step::Jump(code, label) => {
                assembler.encode(&Instruction::with_branch(*code, 0).map_err(internal)?)?;
                jumps.push((assembler.len, *label));
            }
            Step::Nothing => {}
        }
    }
    let mut code = assembler.encoder.take_buffer();
    for (end, label) in jumps {
        code[end - 4..end].copy_from_slice(&(labels[label].wrapping_sub(end) as u32).to_le_bytes());
    }
    Ok(code)
}

fn internal(cause: impl std::fmt::Display) -> String {
    format!("{INTERNAL}cannot encode x86-64: {cause}")
}

fn register(shape: Shape, number: usize) -> Operand {
    let first = match shape {
        Shape::Mask => Register::K0,
        Shape::Vector(16) => Register::XMM0,
        Shape::Vector(32) => Register::YMM0,
        Shape::Vector(_) => Register::ZMM0,
    };
    Operand::General(first + number as u32)
}

impl Assembler<'_> {
    fn encode(&mut self, instruction: &Instruction) -> Result<(), String> {
        self.len += self.encoder.encode(instruction, self.len as u64).map_err(internal)?;
        Ok(())
    }

    /// The register or the memory that holds an operand.
    fn locate(&self, operand: Operand) -> Operand {
        match operand {
            Operand::Virtual(id, shape) => match self.locations[id] {
                Location::Register(number) => register(shape, number),
                Location::Spilled(offset) => Operand::Memory(at(FRAME, offset)),
            },
            Operand::Constant(offset, _) => Operand::Memory(at(CONSTANTS, offset)),
            located => located,
        }
    }

    /// Whether this is a constant of which a broadcast of any width reads the whole, at a fraction of the cost.
    fn repeats_one_word(&self, operand: Operand) -> bool {
        let Operand::Constant(offset, _) = operand else { return false };
        self.listing.constants[offset..offset + SLOT - 4] == self.listing.constants[offset + 4..offset + SLOT]
    }

    fn scratch(&self, shape: Shape, which: usize) -> Operand {
        register(shape, usable_registers(self.listing.isa, shape == Shape::Mask).end + which)
    }

    fn copy(&mut self, shape: Shape, to: Operand, from: Operand) -> Result<(), String> {
        let mnemonic = if shape == Shape::Mask { Mnemonic::Kmovw } else { Mnemonic::Vmovups };
        match (to, from) {
            _ if to == from => Ok(()),
            (Operand::Memory(_), Operand::Memory(_)) => {
                self.copy(shape, self.scratch(shape, 0), from)?;
                self.copy(shape, to, self.scratch(shape, 0))
            }
            _ => self.instruction(mnemonic, &[to, from], None),
        }
    }

    fn simd(&mut self, simd: &Simd) -> Result<(), String> {
        let Some(mnemonic) = simd.mnemonic else {
            let shape = simd.operands.iter().find_map(|operand| operand.shape()).ok_or_else(|| internal("a copy"))?;
            return self.copy(shape, self.locate(simd.operands[0]), self.locate(simd.operands[1]));
        };
        let mut located: SmallVec<[Operand; 5]> = SmallVec::new();
        let mut taken = [0; 2];
        for (index, &operand) in simd.operands.iter().chain(&simd.mask).enumerate() {
            located.push(match (self.locate(operand), operand.shape()) {
                (Operand::Memory(_), Some(shape)) if index == 0 && simd.role == Role::Write => self.scratch(shape, 0),
                (memory @ Operand::Memory(_), Some(shape)) if simd.folded != Some(index) => {
                    let count = &mut taken[usize::from(shape == Shape::Mask)];
                    let scratch = self.scratch(shape, std::mem::replace(count, *count + 1));
                    self.copy(shape, scratch, memory)?;
                    scratch
                }
                (Operand::Memory(memory), _) if self.listing.isa == Isa::Avx512 && self.repeats_one_word(operand) => {
                    Operand::Memory(MemoryOperand { is_broadcast: true, ..memory })
                }
                (place, _) => place,
            });
        }
        let mask = simd.mask.and_then(|_| located.pop());
        self.instruction(mnemonic, &located, mask)?;
        match simd.operands[0].shape() {
            Some(shape) if simd.role != Role::Read => self.copy(shape, self.locate(simd.operands[0]), located[0]),
            _ => Ok(()),
        }
    }

    fn instruction(&mut self, mnemonic: Mnemonic, operands: &[Operand], mask: Option<Operand>) -> Result<(), String> {
        let mut instruction = Instruction::default();
        let mut kinds = u32::from(mask.is_some());
        for (index, operand) in (0..).zip(operands) {
            let (op_kind, kind) = match *operand {
                Operand::General(register) => {
                    instruction.set_op_register(index, register);
                    // Each file of vector registers starts a multiple of 16 after the first, and VEX reaches 16.
                    (OpKind::Register, 2 + (register as u32 + 128 - Register::XMM0 as u32) / 16)
                }
                Operand::Memory(memory) => {
                    instruction.set_memory_base(memory.base);
                    instruction.set_memory_index(memory.index);
                    instruction.set_memory_index_scale(memory.scale);
                    instruction.set_memory_displ_size(memory.displ_size);
                    instruction.set_memory_displacement64(memory.displacement as u64);
                    instruction.set_is_broadcast(memory.is_broadcast);
                    (OpKind::Memory, if memory.is_broadcast { 31 } else { 0 })
                }
                Operand::Immediate(byte) => {
                    instruction.set_immediate8(byte);
                    (OpKind::Immediate8, 1)
                }
                Operand::Virtual(..) | Operand::Constant(..) => return Err(internal("an operand without a place")),
            };
            instruction.set_op_kind(index, op_kind);
            kinds = kinds << 5 | kind;
        }
        if let Some(Operand::General(mask)) = mask {
            instruction.set_op_mask(mask);
        }
        let code = match self.chosen.get(&(mnemonic, kinds)) {
            Some(&code) => code,
            None => self.choose(mnemonic, instruction, operands.len())?,
        };
        self.chosen.insert((mnemonic, kinds), code);
        instruction.set_code(code);
        self.encode(&instruction)
    }

    fn choose(&self, mnemonic: Mnemonic, mut instruction: Instruction, operands: usize) -> Result<Code, String> {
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
        ENCODINGS[mnemonic as usize].iter().copied().find(fits).ok_or_else(|| internal(format_args!("{mnemonic:?}")))
    }
}
