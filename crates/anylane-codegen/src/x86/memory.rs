//! Loads, gathers, stores, atomics and calls.

use anylane_kernel::ir::{Access, Atomic, Field, Type, Value};
use iced_x86::Code::*;
use iced_x86::Mnemonic::{
    self, Vblendps, Vinsertf32x4, Vinsertf128, Vmovd, Vmovq, Vmovsd, Vmovss, Vpinsrb, Vpinsrd, Vpinsrq, Vpinsrw,
};
use iced_x86::Register::{EAX, ECX, EDX, RAX, RCX, RDX};

use super::Isa;
use super::listing::Operand::{self, Immediate, Physical, Word};
use super::listing::{Address, Opcode, Role, Shape, Step, Term, in_frame};
use super::select::{Parts, Selector};
use super::shuffle::moves_in_quads;

const QUARTER: Shape = Shape::Vector(16);

impl Selector<'_> {
    fn address(&mut self, access: &Access, operands: &[Value]) -> Address {
        let address = Address::new(self.term(operands[0]), access.offset as i32);
        let folded = operands[1].constant().map(|index| index * u64::from(access.scale) + u64::from(access.offset));
        match (folded, access.scale) {
            (Some(offset), _) if offset < 1 << 30 => Address { offset: offset as i32, ..address },
            (_, scale @ (1 | 2 | 4 | 8)) => Address { index: self.term(operands[1]), scale: scale as u8, ..address },
            (_, scale) => {
                let index = self.register(operands[1]).resized(8);
                let bytes = self.out.define(
                    Opcode::Exact(Imul_r64_rm64_imm32),
                    Shape::General(8),
                    &[index, Word(scale as i32)],
                    Some(1),
                );
                Address { index: Term::Virtual(bytes.id().unwrap_or(0)), ..address }
            }
        }
    }

    pub fn load_scalar(&mut self, from: Operand, ty: Type, bytes: usize) -> Operand {
        if ty.is_float() {
            return self.broadcast(ty, QUARTER, from);
        }
        let code = [Movzx_r32_rm8, Movzx_r32_rm16, Mov_r32_rm32, Mov_r64_rm64][bytes.ilog2() as usize];
        self.out.define(Opcode::Exact(code), Self::scalar_shape(ty), &[from], None)
    }

    /// Gives each result its parts, from what `load` gives of each field for each part.
    fn load_parts(&mut self, lanes: u32, results: &[Value], mut load: impl FnMut(&mut Self, usize) -> Vec<Operand>) {
        let parts: Vec<Vec<Operand>> = (0..self.parts(lanes)).map(|part| load(self, part)).collect();
        results
            .iter()
            .enumerate()
            .for_each(|(field, &result)| self.set(result, parts.iter().map(|fields| fields[field])));
    }

    pub fn load(&mut self, access: &Access, operands: &[Value], results: &[Value]) {
        let (address, layout) = (self.address(access, operands), &access.layout);
        if access.lanes == 1 {
            for (field, &result) in layout.fields.iter().zip(results) {
                let scalar = self.load_scalar(address.plus(field.offset), field.ty, field.bytes);
                self.set(result, [scalar]);
            }
            return;
        }
        self.load_parts(access.lanes, results, |this, part| {
            let start = Address { offset: address.offset + (part * this.lanes * layout.size) as i32, ..address };
            match moves_in_quads(layout) {
                true => this.load_quads(layout, &mut |_, lane| Address {
                    offset: start.offset + (lane * layout.size) as i32,
                    ..start
                }),
                false => this.load_run(layout, start),
            }
        });
    }

    /// Vectors of so many bytes, from what `quarter` gives for each 16 bytes of each: a register, or memory. They are
    /// filled side by side, which reads a run in the order that prefetchers expect.
    pub fn join_quarters<const N: usize>(
        &mut self,
        bytes: usize,
        mut quarter: impl FnMut(&mut Self, usize, usize) -> Operand,
    ) -> [Operand; N] {
        let insert = if self.out.isa == Isa::Avx512 { Vinsertf32x4 } else { Vinsertf128 };
        let firsts = std::array::from_fn(|vector| match quarter(self, 0, vector) {
            memory @ Operand::Memory(_) => self.out.copied(QUARTER, memory).resized(bytes),
            register => register.resized(bytes),
        });
        (1..bytes / 16).fold(firsts, |joined, place| {
            std::array::from_fn(|vector| {
                let next = quarter(self, place, vector);
                self.out.compute(insert, Shape::Vector(bytes), &[joined[vector], next, Immediate(place as u8)])
            })
        })
    }

    /// Lane by lane, through the frame. The instructions for it are slow on AMD's chips, and on Intel's that are
    /// guarded against Downfall.
    pub fn gather(&mut self, access: &Access, operands: &[Value], results: &[Value]) {
        let (base, staging, layout) = (self.term(operands[0]), in_frame(self.staging), &access.layout);
        let mut element = |this: &mut Self, lane: usize| {
            this.out.exact(Mov_r32_rm32, &[Physical(EDX), staging.plus(4 * lane)], None);
            let scale = if matches!(access.scale, 1 | 2 | 4 | 8) { access.scale } else { 1 };
            if scale != access.scale {
                this.out.exact(Imul_r64_rm64_imm32, &[Physical(RDX), Physical(RDX), Word(access.scale as i32)], None);
            }
            Address { base, index: Term::Physical(RDX), scale: scale as u8, offset: access.offset as i32 }
        };
        self.load_parts(access.lanes, results, |this, part| {
            let indices = this.part(operands[1], part);
            this.out.copy(staging.plus(0), indices);
            if moves_in_quads(layout) {
                return this.load_quads(layout, &mut element);
            }
            layout.fields.iter().map(|field| this.gather_field(field, &mut element)).collect()
        });
    }

    fn gather_field(&mut self, field: &Field, element: &mut dyn FnMut(&mut Self, usize) -> Address) -> Operand {
        let (shape, lane_bytes) = (self.shape(field.ty), field.ty.bits() as usize / 8);
        if self.out.isa == Isa::Avx2 && field.bytes >= 4 {
            // A broadcast is only a load, and a blend takes any port.
            let mut load = |this: &mut Self, lane: usize| {
                let from = element(this, lane).plus(field.offset);
                this.broadcast(field.ty, shape, from)
            };
            return (1..self.lanes).fold(load(self, 0), |earlier, lane| {
                let (loaded, words) = (load(self, lane), lane_bytes / 4);
                self.out.compute(
                    Vblendps,
                    shape,
                    &[earlier, loaded, Immediate((((1 << words) - 1) << (lane * words)) as u8)],
                )
            });
        }
        let insert = [Vpinsrb, Vpinsrw, Vpinsrd, Vpinsrq][field.bytes.ilog2() as usize];
        self.join_quarters::<1>(self.lanes * lane_bytes, |this, quarter, _| {
            (0..16 / lane_bytes).fold(this.out.pattern(QUARTER, 0), |earlier, lane| {
                let from = element(this, quarter * 16 / lane_bytes + lane).plus(field.offset);
                this.out.compute(insert, QUARTER, &[earlier, from, Immediate((lane * lane_bytes / field.bytes) as u8)])
            })
        })[0]
    }

    fn store_scalar(&mut self, to: Operand, field: &Field, value: Value) {
        let scalar = self.register(value);
        match field.ty.is_float() {
            true => self.out.consume(if field.ty.is_wide() { Vmovsd } else { Vmovss }, &[to, scalar]),
            false => {
                let code = [Mov_rm8_r8, Mov_rm16_r16, Mov_rm32_r32, Mov_rm64_r64][field.bytes.ilog2() as usize];
                self.out.exact(code, &[to, scalar.resized(field.bytes)], None);
            }
        }
    }

    /// Stores the first 4, 8, 12 or 16 bytes of a register.
    pub fn store_words(&mut self, to: Address, bytes: usize, value: Operand) {
        let value = value.resized(16);
        self.out.consume([Vmovd, Vmovq, Vmovq, Mnemonic::Vmovups][bytes / 4 - 1], &[to.plus(0), value]);
        if bytes == 12 {
            self.out.consume(Mnemonic::Vpextrd, &[to.plus(8), value, Immediate(2)]);
        }
    }

    pub fn store(&mut self, access: &Access, operands: &[Value], streams: bool) {
        let (address, layout, values) = (self.address(access, operands), &access.layout, &operands[2..]);
        if access.lanes == 1 {
            return layout
                .fields
                .iter()
                .zip(values)
                .for_each(|(field, &value)| self.store_scalar(address.plus(field.offset), field, value));
        }
        let mut run = Vec::new();
        for part in 0..self.parts(access.lanes) {
            let fields: Parts = values.iter().map(|&value| self.part(value, part)).collect();
            let start = Address { offset: address.offset + (part * self.lanes * layout.size) as i32, ..address };
            match layout.size {
                ..4 => self.store_narrow_run(layout.size, fields[0], start),
                _ if moves_in_quads(layout) => self.store_quads(layout, &fields, start),
                _ => run.extend(self.interleave(layout, &fields)),
            }
        }
        let (bytes, mnemonic) =
            (self.run_register_bytes(layout), if streams { Mnemonic::Vmovntps } else { Mnemonic::Vmovups });
        run.iter()
            .enumerate()
            .for_each(|(index, &vector)| self.out.consume(mnemonic, &[address.plus(index * bytes), vector]));
    }

    pub fn atomic(&mut self, atomic: Atomic, operands: &[Value]) -> Operand {
        let (ty, scalars) = (operands[1].ty(), operands.iter().map(|&operand| self.scalar(operand)).collect::<Parts>());
        let (wide, place) = (usize::from(ty.is_wide()), Address::new(Term::Physical(RDX), 0).plus(0));
        self.out.copy(Physical(RDX), scalars[0]);
        self.out.copy(Physical(RAX), scalars[1]);
        if atomic == Atomic::CompareExchange {
            // It takes a third register, whose owner does without it meanwhile.
            let saved = in_frame(self.staging).plus(0);
            self.out.copy(saved, Physical(RCX));
            self.out.copy(Physical(RCX), scalars[2]);
            self.out.push(
                Opcode::Locked([Cmpxchg_rm32_r32, Cmpxchg_rm64_r64][wide]),
                Role::Read,
                &[place, Physical([ECX, RCX][wide])],
                None,
            );
            self.out.copy(Physical(RCX), saved);
        } else {
            self.out.push(
                Opcode::Locked([Xadd_rm32_r32, Xadd_rm64_r64][wide]),
                Role::Read,
                &[place, Physical([EAX, RAX][wide])],
                None,
            );
        }
        self.out.copied(Self::scalar_shape(ty), Physical(RAX))
    }

    pub fn call(&mut self, operands: &[Value]) -> Operand {
        for (index, &operand) in operands.iter().enumerate() {
            let scalar = self.register(operand);
            self.out.copy(in_frame(self.staging).plus(8 * index), scalar);
        }
        self.out.steps.push(Step::Call(self.staging));
        self.out.define(Opcode::Exact(Mov_r32_rm32), Shape::General(4), &[Physical(EAX)], None)
    }
}
