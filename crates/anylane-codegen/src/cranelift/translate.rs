//! From the vector IR to Cranelift's: where each value lies, and control flow.

use anylane_kernel::ir::{Block, Instruction, Op, Program, Type, Value, VectorOp};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{self, AbiParam, BlockArg, Function, InstBuilder, types};
use smallvec::SmallVec;

use super::LANES;
use crate::vector::Facts;

/// The registers of a value. A splat has only one.
pub(super) type Registers = SmallVec<[ir::Value; 4]>;

pub(super) struct Translator<'a> {
    pub facts: Facts<'a>,
    pub at: FuncCursor<'a>,
    pub frame: ir::Value,
    values: Vec<Registers>,
}

pub(super) fn scalar_type(ty: Type) -> ir::Type {
    [types::I8, types::I32, types::I32, types::F32, types::I64, types::I64, types::F64][ty as usize]
}

/// A mask has a word for each lane.
pub(super) fn vector_type(ty: Type) -> ir::Type {
    [types::I32X4, types::I32X4, types::I32X4, types::F32X4, types::I64X2, types::I64X2, types::F64X2][ty as usize]
}

/// The lanes of `ty` in a register.
pub(super) fn lanes_of(ty: Type) -> usize {
    if ty.is_wide() { LANES as usize / 2 } else { LANES as usize }
}

pub(super) fn translate(program: &Program, function: &mut Function) {
    let entry = function.dfg.make_block();
    let (frame, mut at) = (function.dfg.append_block_param(entry, types::I64), FuncCursor::new(function));
    at.insert_block(entry);
    let mut translator = Translator {
        facts: Facts::new(program),
        at,
        frame,
        values: vec![Registers::new(); program.value_count as usize],
    };
    program.body.instructions.iter().for_each(|instruction| translator.instruction(instruction));
    translator.at.ins().return_(&[]);
}

impl Translator<'_> {
    pub fn scalar(&mut self, value: Value) -> ir::Value {
        match value {
            Value::Constant(Type::F32, bits) => self.at.ins().f32const(Ieee32::with_bits(bits as u32)),
            Value::Constant(Type::F64, bits) => self.at.ins().f64const(Ieee64::with_bits(bits)),
            Value::Constant(ty, bits) => self.at.ins().iconst(scalar_type(ty), bits as i64),
            Value::Ssa(_, id) => self.values[id as usize][0],
        }
    }

    /// A register from the bytes that `byte` gives.
    pub fn constant(&mut self, ty: ir::Type, byte: impl Fn(usize) -> u8) -> ir::Value {
        let constant = self.at.func.dfg.constants.insert((0..16).map(byte).collect());
        self.at.ins().vconst(ty, constant)
    }

    /// The registers of so many lanes of a vector, or of a scalar in each.
    pub fn registers(&mut self, value: Value, lanes: u32) -> Registers {
        let ty = value.ty();
        let own = match value {
            Value::Ssa(_, id) if self.facts.lanes(value) > 1 => self.values[id as usize].clone(),
            Value::Constant(_, bits) => {
                let bytes = if ty == Type::Bool { bits.wrapping_neg() } else { bits }.to_le_bytes();
                Registers::from_elem(self.constant(vector_type(ty), |byte| bytes[byte % (ty.bits() as usize / 8)]), 1)
            }
            Value::Ssa(..) => {
                let scalar = self.scalar(value);
                let lane = if ty == Type::Bool { self.at.ins().bmask(types::I32, scalar) } else { scalar };
                Registers::from_elem(self.at.ins().splat(vector_type(ty), lane), 1)
            }
        };
        own.into_iter().cycle().take(lanes as usize / lanes_of(ty)).collect()
    }

    pub fn set(&mut self, value: Value, registers: impl IntoIterator<Item = ir::Value>) {
        self.values[value.id().unwrap_or(0)] = registers.into_iter().collect();
    }

    fn instruction(&mut self, Instruction { op, operands, results }: &Instruction) {
        let registers = match op {
            Op::Pure(operation) if self.facts.lanes(results[0]) == 1 => {
                Registers::from_elem(self.scalar_arithmetic(*operation, operands), 1)
            }
            Op::Pure(operation) => self.vector_arithmetic(*operation, operands, self.facts.lanes(results[0])),
            Op::Uniform(word) => Registers::from_elem(
                self.at.ins().load(scalar_type(results[0].ty()), super::memory::flags(), self.frame, 4 * *word as i32),
                1,
            ),
            Op::Vector(VectorOp::Load(access)) => return self.load(access, operands, results),
            Op::Vector(VectorOp::Gather(access)) => return self.gather(access, operands, results),
            Op::Vector(VectorOp::Store(access, _)) => return self.store(access, operands),
            Op::Vector(op) => self.vector(op, operands),
            Op::If(arms) => return self.branch(operands[0], arms, results),
            Op::Loop(body) => return self.repeat(operands, body, results),
            _ => unreachable!("the vector IR has no {op:?}"),
        };
        self.set(results[0], registers);
    }

    fn vector(&mut self, op: &VectorOp, operands: &[Value]) -> Registers {
        let single = match *op {
            VectorOp::Iota(lanes) => {
                let register =
                    |first: u32| self.constant(types::I32X4, |byte| (first + byte as u32 / 4).to_le_bytes()[byte % 4]);
                return (0..lanes).step_by(LANES as usize).map(register).collect();
            }
            VectorOp::Reverse(lanes) => {
                let (ty, registers) = (operands[0].ty(), self.registers(operands[0], lanes));
                let bytes = ty.bits() as usize / 8;
                return registers
                    .into_iter()
                    .rev()
                    .map(|register| self.shuffle([register; 2], vector_type(ty), |byte| byte ^ (16 - bytes)))
                    .collect();
            }
            VectorOp::Frame => self.frame,
            VectorOp::Splat(_) => self.registers(operands[0], LANES)[0],
            VectorOp::Unlikely => self.scalar(operands[0]),
            VectorOp::First(_) => {
                let first = self.registers(operands[0], LANES)[0];
                self.at.ins().extractlane(first, 0)
            }
            VectorOp::Any(lanes) => {
                let registers = self.registers(operands[0], lanes);
                let joined = registers[1..].iter().fold(registers[0], |joined, &next| self.at.ins().bor(joined, next));
                self.at.ins().vany_true(joined)
            }
            VectorOp::Bits(lanes) => self.registers(operands[0], lanes).into_iter().rfold(
                self.at.ins().iconst(types::I64, 0),
                |higher, register| {
                    let (bits, count) = (
                        self.at.ins().vhigh_bits(types::I32, register),
                        self.at.ins().iconst(types::I32, i64::from(LANES)),
                    );
                    let (bits, higher) = (self.at.ins().uextend(types::I64, bits), self.at.ins().ishl(higher, count));
                    self.at.ins().bor(higher, bits)
                },
            ),
            VectorOp::Atomic(atomic) => self.atomic(atomic, operands),
            _ => {
                let signature = ir::Signature { returns: vec![AbiParam::new(types::I32)], ..super::signature(2) };
                let (signature, scalars) =
                    (self.at.func.import_signature(signature), [0, 1, 2].map(|at| self.scalar(operands[at])));
                let call = self.at.ins().call_indirect(signature, scalars[0], &scalars[1..]);
                self.at.func.dfg.first_result(call)
            }
        };
        Registers::from_elem(single, 1)
    }

    /// A block whose parameters are the registers of `values`.
    fn block_for(&mut self, values: &[Value]) -> ir::Block {
        let block = self.at.func.dfg.make_block();
        for &value in values {
            let (ty, lanes) = (value.ty(), self.facts.lanes(value) as usize);
            let (held, count) = if lanes == 1 { (scalar_type(ty), 1) } else { (vector_type(ty), lanes / lanes_of(ty)) };
            let parameters: Registers = (0..count).map(|_| self.at.func.dfg.append_block_param(block, held)).collect();
            self.set(value, parameters);
        }
        block
    }

    /// Goes to the block for `to`, with `from`.
    fn jump(&mut self, block: ir::Block, to: &[Value], from: &[Value]) {
        let mut arguments = Vec::new();
        for (&to, &from) in to.iter().zip(from) {
            match self.facts.lanes(to) {
                1 => arguments.push(BlockArg::Value(self.scalar(from))),
                lanes => arguments.extend(self.registers(from, lanes).into_iter().map(BlockArg::Value)),
            }
        }
        self.at.ins().jump(block, &arguments);
    }

    /// Goes to the first block if `condition` holds, and else to the second.
    fn fork(&mut self, mut condition: Value, mut blocks: [ir::Block; 2]) {
        while let Some(step) = self.facts.definition(condition) {
            match step.op {
                Op::Vector(VectorOp::Unlikely) => self.at.func.layout.set_cold(blocks[0]),
                Op::Pure(anylane_kernel::ir::Operation::Not) => blocks.reverse(),
                _ => break,
            }
            condition = step.operands[0];
        }
        let condition = self.scalar(condition);
        self.at.ins().brif(condition, blocks[0], &[], blocks[1], &[]);
    }

    fn branch(&mut self, condition: Value, arms: &[Block; 2], results: &[Value]) {
        let (blocks, end) = ([(); 2].map(|()| self.block_for(&[])), self.block_for(results));
        self.fork(condition, blocks);
        for (arm, block) in arms.iter().zip(blocks) {
            self.at.insert_block(block);
            arm.instructions.iter().for_each(|instruction| self.instruction(instruction));
            self.jump(end, results, &arm.yields);
        }
        self.at.insert_block(end);
    }

    fn repeat(&mut self, start: &[Value], body: &Block, results: &[Value]) {
        let (top, end) = (self.block_for(&body.parameters), self.block_for(&[]));
        self.jump(top, &body.parameters, start);
        self.at.insert_block(top);
        for instruction in &body.instructions {
            if instruction.op == Op::Exit {
                let next = self.block_for(&[]);
                self.fork(instruction.operands[0], [end, next]);
                self.at.insert_block(next);
            } else {
                self.instruction(instruction);
            }
        }
        self.jump(top, &body.parameters, &body.yields);
        self.at.insert_block(end);
        for (&result, parameter) in results.iter().zip(&body.parameters) {
            self.set(result, self.values[parameter.id().unwrap_or(0)].clone());
        }
    }
}
