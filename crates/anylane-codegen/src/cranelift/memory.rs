//! Loads, gathers, stores and atomics. What has no instruction of its own moves lane by lane.

use anylane_kernel::ir::{Access, Atomic, Field, Type, Value};
use cranelift_codegen::ir::{self, AtomicRmwOp, InstBuilder, MemFlagsData, types};

use super::translate::{Registers, Translator, scalar_type, vector_type};

pub(super) fn flags() -> MemFlagsData {
    MemFlagsData::new().with_notrap()
}

impl Translator<'_> {
    fn address(&mut self, access: &Access, base: Value, index: ir::Value) -> ir::Value {
        let (base, index, scale) = (self.scalar(base), self.at.ins().uextend(types::I64, index), access.scale);
        let factor =
            self.at.ins().iconst(types::I64, i64::from(if scale.is_power_of_two() { scale.ilog2() } else { scale }));
        let bytes =
            if scale.is_power_of_two() { self.at.ins().ishl(index, factor) } else { self.at.ins().imul(index, factor) };
        self.at.ins().iadd(base, bytes)
    }

    /// The address of the first element, less the access's offset.
    fn start(&mut self, access: &Access, operands: &[Value]) -> ir::Value {
        if operands[1].constant() == Some(0) {
            return self.scalar(operands[0]);
        }
        let index = self.scalar(operands[1]);
        self.address(access, operands[0], index)
    }

    /// One of three bytes is read as four.
    fn load_field(&mut self, field: &Field, address: ir::Value, offset: usize) -> ir::Value {
        let (ins, offset) = (self.at.ins(), (offset + field.offset) as i32);
        match field.bytes {
            1 => ins.uload8(types::I32, flags(), address, offset),
            2 => ins.uload16(types::I32, flags(), address, offset),
            _ => ins.load(scalar_type(field.ty), flags(), address, offset),
        }
    }

    pub fn load(&mut self, access: &Access, operands: &[Value], results: &[Value]) {
        let (start, size, offset) = (self.start(access, operands), access.layout.size, access.offset as usize);
        let whole =
            |this: &mut Self, ty: ir::Type, at: usize| this.at.ins().load(ty, flags(), start, (offset + at) as i32);
        let places = |step: usize| (0..access.lanes as usize * size).step_by(step);
        for (field, &result) in access.layout.fields.iter().zip(results) {
            let registers: Registers = match (access.lanes, size, field.bytes) {
                (1, ..) => Registers::from_elem(self.load_field(field, start, offset), 1),
                (_, 4, 4) | (_, 8, 8) => places(16).map(|at| whole(self, vector_type(field.ty), at)).collect(),
                (_, 8, _) => {
                    let pairs: Vec<_> =
                        places(32).map(|at| [at, at + 16].map(|at| whole(self, types::I32X4, at))).collect();
                    pairs.into_iter().map(|pair| self.unzip(pair, vector_type(field.ty), field.offset / 4)).collect()
                }
                (_, 1..=3, _) => {
                    let spread = |at: usize| {
                        let low = whole(self, [types::I32, types::I64, types::I8X16][size - 1], at);
                        let packed = if size < 3 {
                            self.at.ins().scalar_to_vector([types::I32X4, types::I64X2][size - 1], low)
                        } else {
                            low
                        };
                        let zeros = self.constant(types::I8X16, |_| 0);
                        self.shuffle([packed, zeros], types::I32X4, |byte| {
                            if byte % 4 < size { byte / 4 * size + byte % 4 } else { 16 }
                        })
                    };
                    places(4 * size).map(spread).collect()
                }
                _ => self
                    .assemble(field.ty, access.lanes, |this, lane| this.load_field(field, start, offset + lane * size)),
            };
            self.set(result, registers);
        }
    }

    pub fn gather(&mut self, access: &Access, operands: &[Value], results: &[Value]) {
        let indices = self.registers(operands[1], access.lanes);
        let address = |lane: usize| {
            let index = self.lane(Type::U32, &indices, lane);
            self.address(access, operands[0], index)
        };
        let addresses: Vec<_> = (0..access.lanes as usize).map(address).collect();
        for (field, &result) in access.layout.fields.iter().zip(results) {
            let registers = self.assemble(field.ty, access.lanes, |this, lane| {
                this.load_field(field, addresses[lane], access.offset as usize)
            });
            self.set(result, registers);
        }
    }

    fn store_bytes(&mut self, bytes: usize, value: ir::Value, address: ir::Value, offset: usize) {
        match bytes {
            1 => self.at.ins().istore8(flags(), value, address, offset as i32),
            2 => self.at.ins().istore16(flags(), value, address, offset as i32),
            _ => self.at.ins().store(flags(), value, address, offset as i32),
        };
    }

    pub fn store(&mut self, access: &Access, operands: &[Value]) {
        let (start, size) = (self.start(access, operands), access.layout.size);
        for (field, &value) in access.layout.fields.iter().zip(&operands[2..]) {
            let offset = access.offset as usize + field.offset;
            if access.lanes == 1 {
                let scalar = self.scalar(value);
                self.store_bytes(field.bytes, scalar, start, offset);
                continue;
            }
            let registers = self.registers(value, access.lanes);
            match size {
                1..=3 => {
                    for (first, &register) in (0..).step_by(size).zip(&registers) {
                        let packed =
                            self.shuffle([register; 2], types::I32X4, |byte| (byte / size * 4 + byte % size) % 16);
                        for word in 0..size {
                            let scalar = self.lane(Type::U32, &[packed], word);
                            self.store_bytes(4, scalar, start, offset + 4 * (first + word));
                        }
                    }
                }
                _ if size == field.bytes => (offset..)
                    .step_by(16)
                    .zip(registers)
                    .for_each(|(at, register)| self.store_bytes(16, register, start, at)),
                _ => {
                    for lane in 0..access.lanes as usize {
                        let scalar = self.lane(field.ty, &registers, lane);
                        self.store_bytes(field.bytes, scalar, start, offset + lane * size);
                    }
                }
            }
        }
    }

    pub fn atomic(&mut self, atomic: Atomic, operands: &[Value]) -> ir::Value {
        let scalars: Registers = operands.iter().map(|&operand| self.scalar(operand)).collect();
        match atomic {
            Atomic::CompareExchange => {
                self.at.ins().atomic_cas(MemFlagsData::trusted(), scalars[0], scalars[1], scalars[2])
            }
            _ => self.at.ins().atomic_rmw(
                scalar_type(operands[1].ty()),
                MemFlagsData::trusted(),
                AtomicRmwOp::Add,
                scalars[0],
                scalars[1],
            ),
        }
    }
}
