//! Instruction selection: where each value lies, and control flow.

use anylane_kernel::ir::{Block, Instruction, Op, Operation, Program, Type, Value, VectorOp};
use iced_x86::{Code, Mnemonic};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Isa;
use super::listing::{Listing, Operand, Shape, Step, in_frame};
use crate::vector::{Facts, Frame};

/// The registers of a value: one for a scalar or a splat, and else one for each *part* of its lanes.
pub(super) type Parts = SmallVec<[Operand; 4]>;

/// How often a loop turns, and an unlikely branch is taken, for the allocator.
const TURNS: f32 = 16.0;
const RARELY: f32 = 1.0 / 256.0;

pub(super) struct Selector<'a> {
    pub facts: Facts<'a>,
    pub out: Listing,
    /// The lanes in one register. Where the kernel has 64-bit values, its 32-bit ones fill half of one.
    pub lanes: usize,
    /// That, outside the arithmetic of scalar floats.
    pub vector_lanes: usize,
    /// The bytes of the widest type in so many lanes.
    pub width: usize,
    /// Slots in the frame, through which single lanes and the arguments of calls pass.
    pub staging: u32,
    values: Vec<Parts>,
    pub uses: FxHashMap<Value, u32>,
    /// The scalar `Bool`s that are computed at each use, into the flags, and how many operations each takes.
    pub deferred: FxHashMap<Value, u32>,
}

/// The listing of a lowered program whose registers have so many lanes.
pub(super) fn select(program: &Program, isa: Isa, lanes: usize, frame: &mut Frame) -> Listing {
    let mut selector = Selector {
        facts: Facts::new(program),
        out: Listing::new(isa),
        lanes,
        vector_lanes: lanes,
        width: isa.full(),
        staging: frame.reserve(64),
        values: vec![Parts::new(); program.value_count as usize],
        uses: program.use_counts(|_| true),
        deferred: FxHashMap::default(),
    };
    program.body.instructions.iter().for_each(|instruction| selector.instruction(instruction));
    selector.out
}

impl Selector<'_> {
    /// The shape of one part of a vector.
    pub fn shape(&self, ty: Type) -> Shape {
        match (ty, self.out.isa) {
            (Type::Bool, Isa::Avx512) => Shape::Mask,
            (Type::Bool, Isa::Avx2) => Shape::Vector(self.width),
            _ => Shape::Vector(self.lanes * ty.bits() as usize / 8),
        }
    }

    /// A scalar float fills 16 bytes with copies of itself, so that the code for vectors serves it too.
    pub fn scalar_shape(ty: Type) -> Shape {
        if ty.is_float() { Shape::Vector(16) } else { Shape::General(ty.bits() as usize / 8) }
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Operand {
        let pattern = match ty {
            Type::Bool => bits.wrapping_neg(),
            _ if ty.is_wide() => bits,
            _ => bits << 32 | bits,
        };
        self.out.pattern(self.shape(ty), pattern)
    }

    /// The number of registers for so many lanes.
    pub fn parts(&self, lanes: u32) -> usize {
        (lanes as usize).div_ceil(self.lanes)
    }

    /// A part of a vector, or a scalar in each of its lanes.
    pub fn part(&mut self, value: Value, part: usize) -> Operand {
        match value {
            Value::Constant(ty, bits) => self.constant(ty, bits),
            Value::Ssa(_, id) if self.facts.lanes(value) > 1 => {
                self.values[id as usize][part % self.values[id as usize].len()]
            }
            Value::Ssa(..) => self.splat(value),
        }
    }

    /// A scalar's register, or for a constant what a copy takes.
    pub fn scalar(&mut self, value: Value) -> Operand {
        match value {
            Value::Constant(ty, bits) if ty.is_float() => self.constant(ty, bits).resized(16),
            Value::Constant(_, bits) => Operand::Number(bits),
            Value::Ssa(..) if self.deferred.contains_key(&value) => self.truth(value),
            Value::Ssa(_, id) => self.values[id as usize][0],
        }
    }

    pub fn set(&mut self, value: Value, parts: impl IntoIterator<Item = Operand>) {
        self.values[value.id().unwrap_or(0)] = parts.into_iter().collect();
    }

    /// Defines a vector from what `make` gives for each of its parts.
    fn define(&mut self, value: Value, mut make: impl FnMut(&mut Self, usize) -> Operand) {
        let parts: Parts = (0..self.parts(self.facts.lanes(value))).map(|part| make(self, part)).collect();
        self.set(value, parts);
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let Instruction { op, operands, results } = instruction;
        match op {
            Op::Pure(_) | Op::Vector(VectorOp::Any(_) | VectorOp::Unlikely) if self.defers(instruction) => {}
            Op::Pure(operation) if self.facts.lanes(results[0]) == 1 => {
                let result = self.scalar_arithmetic(*operation, operands);
                self.set(results[0], [result]);
            }
            // Arithmetic on splats gives one.
            Op::Pure(operation)
                if operands.iter().all(|operand| operand.id().is_none_or(|id| self.values[id].len() < 2)) =>
            {
                let result = self.arithmetic(*operation, operands, 0);
                self.set(results[0], [result]);
            }
            Op::Pure(operation) => self.define(results[0], |this, part| this.arithmetic(*operation, operands, part)),
            Op::Uniform(word) => {
                let result =
                    self.load_scalar(in_frame(4 * word).plus(0), results[0].ty(), results[0].ty().bits() as usize / 8);
                self.set(results[0], [result]);
            }
            Op::Vector(op) => self.vector(op, operands, results),
            Op::If(arms) => self.branch(operands[0], arms, results),
            Op::Loop(body) => self.repeat(operands, body, results),
            _ => unreachable!("the vector IR has no {op:?}"),
        }
    }

    fn vector(&mut self, op: &VectorOp, operands: &[Value], results: &[Value]) {
        let word = self.shape(Type::U32);
        let result = match op {
            VectorOp::Load(access) => return self.load(access, operands, results),
            VectorOp::Gather(access) => return self.gather(access, operands, results),
            VectorOp::Store(access, streams) => return self.store(access, operands, *streams),
            VectorOp::Iota(_) => {
                let lanes = self.lanes;
                return self.define(results[0], |this, part| this.out.words(word, |lane| (part * lanes + lane) as u32));
            }
            VectorOp::Reverse(lanes) => {
                let last = self.parts(*lanes) - 1;
                return self.define(results[0], |this, part| this.reverse(operands[0], last - part));
            }
            VectorOp::Frame => self.out.copied(Shape::General(8), Operand::Physical(super::listing::FRAME)),
            VectorOp::Splat(_) => self.part(operands[0], 0),
            VectorOp::First(_) => {
                let lanes = self.part(operands[0], 0).resized(16);
                self.out.compute_in_registers(Mnemonic::Vmovd, Shape::General(4), &[lanes])
            }
            VectorOp::Bits(lanes) => self.mask_bits(operands[0], *lanes),
            VectorOp::Atomic(atomic) => self.atomic(*atomic, operands),
            VectorOp::Call => self.call(operands),
            VectorOp::Any(_) | VectorOp::Unlikely => unreachable!("it is deferred"),
        };
        self.set(results[0], [result]);
    }

    /// Gives each of `values` registers of its own.
    fn declare(&mut self, values: &[Value]) {
        for &value in values {
            let shape =
                if self.facts.lanes(value) == 1 { Self::scalar_shape(value.ty()) } else { self.shape(value.ty()) };
            self.define(value, |this, _| this.out.fresh(shape));
        }
    }

    /// The parallel copy of `from` into the registers of `to`.
    fn assign(&mut self, to: &[Value], from: &[Value]) {
        let targets = |this: &Self, value: &Value| this.values[value.id().unwrap_or(0)].clone();
        let changing: FxHashSet<usize> =
            to.iter().flat_map(|value| targets(self, value)).filter_map(Operand::id).collect();
        let mut moves = Vec::new();
        for (value, &next) in to.iter().zip(from) {
            for (part, target) in targets(self, value).into_iter().enumerate() {
                let source = if self.facts.lanes(*value) == 1 { self.scalar(next) } else { self.part(next, part) };
                match (source.id(), target.shape()) {
                    (id, _) if id == target.id() => {}
                    (Some(id), Some(shape)) if changing.contains(&id) => {
                        moves.push((target, self.out.copied(shape, source)))
                    }
                    _ => moves.push((target, source)),
                }
            }
        }
        moves.into_iter().for_each(|(target, source)| self.out.copy(target, source));
    }

    fn arm(&mut self, arm: &Block, results: &[Value], likelihood: f32) {
        let frequency = self.out.frequency;
        self.out.frequency *= likelihood;
        arm.instructions.iter().for_each(|instruction| self.instruction(instruction));
        self.assign(results, &arm.yields);
        self.out.frequency = frequency;
    }

    fn branch(&mut self, mut condition: Value, arms: &[Block; 2], results: &[Value]) {
        let ([other, end], mut arms) = ([(); 2].map(|()| self.out.label()), arms.each_ref());
        self.declare(results);
        if let Some(Instruction { op: Op::Vector(VectorOp::Unlikely), .. }) = self.facts.definition(condition) {
            let is_empty = arms[0].instructions.is_empty() && results.is_empty();
            self.jump_if(condition, true, if is_empty { end } else { other });
            self.out.steps.push(Step::ColdStart);
            self.out.place(other);
            self.arm(arms[0], results, RARELY);
            self.out.jump(Code::Jmp_rel32_64, end);
            self.out.steps.push(Step::ColdEnd);
            self.arm(arms[1], results, 1.0);
            return self.out.place(end);
        }
        while let Some(Instruction { op: Op::Pure(Operation::Not), operands, .. }) = self.facts.definition(condition) {
            (condition, arms) = (operands[0], [arms[1], arms[0]]);
        }
        // The arm that does something comes first.
        let first = usize::from(arms[0].instructions.is_empty());
        let has_second = !arms[1 - first].instructions.is_empty() || !results.is_empty();
        self.jump_if(condition, first == 1, other);
        self.arm(arms[first], results, 0.7);
        if has_second {
            self.out.jump(Code::Jmp_rel32_64, end);
        }
        self.out.place(other);
        self.arm(arms[1 - first], results, 0.7);
        self.out.place(end);
    }

    fn repeat(&mut self, start: &[Value], body: &Block, results: &[Value]) {
        let ([top, end], frequency) = ([(); 2].map(|()| self.out.label()), self.out.frequency);
        self.declare(&body.parameters);
        self.assign(&body.parameters, start);
        // Loop inversion: a test at the start is made before the loop, and at the end of each turn.
        let mut rest = &body.instructions[..];
        while rest.first().is_some_and(|step| self.defers(step)) {
            rest = &rest[1..];
        }
        let test = rest.first().filter(|step| step.op == Op::Exit).map(|exit| exit.operands[0]);
        test.into_iter().for_each(|test| self.jump_if(test, true, end));

        self.out.steps.push(Step::LoopStart);
        self.out.place(top);
        self.out.frequency = (frequency * TURNS).min(1e30);
        // A vector that nothing reads after the loop takes its next value at once, where that copy can be coalesced.
        let is_early = |&(index, is_in_place): &(usize, bool)| {
            is_in_place && !self.uses.contains_key(&results[index]) && self.facts.lanes(body.yields[index]) > 1
        };
        let early = body.updates_in_place().into_iter().enumerate().filter(is_early);
        let early: FxHashMap<Value, Value> =
            early.map(|(index, _)| (body.yields[index], body.parameters[index])).collect();
        // The registers that another value may yet be read from: a cast can share them, and a test is put off.
        let mut borrowed = FxHashSet::default();
        for instruction in &rest[usize::from(test.is_some())..] {
            match instruction.op {
                Op::Exit => self.jump_if(instruction.operands[0], true, end),
                _ => self.instruction(instruction),
            }
            let parts = |this: &Self, value: &Value| value.id().map_or(Parts::new(), |id| this.values[id].clone());
            if let Some((next, parameter)) = instruction.results.first().and_then(|next| early.get_key_value(next))
                && !parts(self, parameter).iter().filter_map(|part| part.id()).any(|id| borrowed.contains(&id))
            {
                self.assign(&[*parameter], &[*next]);
                self.set(*next, parts(self, parameter));
            }
            let tested = instruction.operands.iter().filter(|_| matches!(instruction.op, Op::Vector(VectorOp::Any(_))));
            let held = instruction.results.iter().chain(tested).flat_map(|value| parts(self, value));
            borrowed.extend(held.filter_map(Operand::id));
        }
        self.assign(&body.parameters, &body.yields);
        self.jump_if(test.unwrap_or(Value::Constant(Type::Bool, 0)), false, top);
        self.out.frequency = frequency;
        self.out.steps.push(Step::LoopEnd);
        self.out.place(end);
        for (&result, parameter) in results.iter().zip(&body.parameters) {
            self.set(result, self.values[parameter.id().unwrap_or(0)].clone());
        }
    }
}
