//! Instruction selection, in which control flow becomes masks of active lanes, and jumps where none is active.

use anylane_kernel::ir::{Block, Instruction, Op, Operation, Program, Type, Uniformity, Value};
use iced_x86::{Code, Instruction as Scalar, Mnemonic, Register};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Isa;
use super::listing::{END, FIRST, Listing, Operand, Shape, UNIFORMS, at};

/// A value in each of the interleaved vectors. A uniform one has the same register in all.
pub(super) type Parts = SmallVec<[Operand; 4]>;

pub(super) struct Selector<'a> {
    pub program: &'a Program,
    pub uniformity: &'a Uniformity,
    pub out: Listing,
    /// The invocations in one vector. Where the kernel has 64-bit values, its 32-bit ones fill half a register.
    pub lanes: usize,
    pub parts: usize,
    /// The value of `Builtin::Invocation`.
    pub invocation: Option<Value>,
    /// Where each of the program's arrays lies among the constants or in the frame.
    pub arrays: Vec<usize>,
    /// The slots through which single lanes are read and written.
    pub staging: usize,
    values: FxHashMap<Value, Parts>,
    /// For a `Bool` that is the `Not` of another, that other.
    negations: FxHashMap<Value, Value>,
    uses: FxHashMap<Value, u32>,
}

/// The listing of a lowered program that works on `parts` vectors at a time.
pub(super) fn select(program: &Program, uniformity: &Uniformity, isa: Isa, parts: usize) -> Listing {
    let out = Listing::new(isa);
    let lanes = out.full() / if program.uses_type(Type::is_wide) { 8 } else { 4 };
    let mut selector = Selector {
        program,
        uniformity,
        out,
        lanes,
        parts,
        invocation: None,
        arrays: Vec::new(),
        staging: 0,
        values: FxHashMap::default(),
        negations: FxHashMap::default(),
        uses: program.use_counts(|_| true),
    };
    selector.place_arrays();
    selector.function();
    selector.out
}

impl Selector<'_> {
    pub fn shape(&self, ty: Type) -> Shape {
        match (ty, self.out.isa) {
            (Type::Bool, Isa::Avx512) => Shape::Mask,
            (Type::Bool, Isa::Avx2) => Shape::Vector(self.out.full()),
            _ => Shape::Vector(self.lanes * ty.bits() as usize / 8),
        }
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Operand {
        let pattern = match ty {
            Type::Bool => bits.wrapping_neg(),
            _ if ty.is_wide() => bits,
            _ => bits << 32 | bits,
        };
        self.out.pattern(self.shape(ty), pattern)
    }

    pub fn get(&mut self, value: Value, part: usize) -> Operand {
        match value {
            Value::Constant(ty, bits) => self.constant(ty, bits),
            Value::Ssa(..) => self.values[&value][part],
        }
    }

    pub fn set(&mut self, value: Value, parts: Parts) {
        self.values.insert(value, parts.into_iter().cycle().take(self.parts).collect());
    }

    /// The number of different registers that `value` has.
    fn copies(&self, value: Value) -> usize {
        if self.uniformity.is_uniform(value) { 1 } else { self.parts }
    }

    /// Defines `value` from what `make` gives for each of its registers.
    fn define(&mut self, value: Value, mut make: impl FnMut(&mut Self, usize) -> Operand) {
        let parts = (0..self.copies(value)).map(|part| make(self, part)).collect();
        self.set(value, parts);
    }

    /// The numbers of the lanes, counted on from `first`.
    pub fn lane_indices(&mut self, first: usize) -> Operand {
        self.out.words(self.shape(Type::U32), |lane| (first + lane) as u32)
    }

    pub fn broadcast(&mut self, general: Register) -> Operand {
        let low = self.out.compute(Mnemonic::Vmovd, Shape::Vector(16), &[Operand::General(general)]);
        self.out.compute(Mnemonic::Vpbroadcastd, self.shape(Type::U32), &[low])
    }

    fn is_invariant(&self, instruction: &Instruction) -> bool {
        !matches!(instruction.op, Op::Store(..))
            && instruction.operands.iter().chain(&instruction.results).all(|&value| self.uniformity.is_uniform(value))
            && instruction.blocks().iter().flat_map(|block| &block.instructions).all(|nested| self.is_invariant(nested))
    }

    /// What is the same for the whole launch, and then a loop over the invocations.
    fn function(&mut self) {
        const CALLEE_SAVED: [Register; 3] = [FIRST, END, Register::R12];
        CALLEE_SAVED.into_iter().for_each(|register| self.out.scalar(Scalar::with1(Code::Push_r64, register)));
        self.out.scalar(Scalar::with2(Code::Mov_r64_rm64, FIRST, Register::RDX));
        self.out.scalar(Scalar::with2(Code::Mov_r64_rm64, END, Register::RCX));

        let all_lanes: Parts = (0..self.parts).map(|_| self.constant(Type::Bool, 1)).collect();
        let mut waiting: Vec<&Instruction> = Vec::new();
        let mut late = FxHashSet::default();
        for instruction in &self.program.body.instructions {
            if self.is_invariant(instruction) && !late.iter().any(|&value| instruction.reads(value)) {
                self.instruction(instruction, &all_lanes);
            } else {
                late.extend(instruction.results.iter().copied().filter(|&result| self.uniformity.is_uniform(result)));
                waiting.push(instruction);
            }
        }

        let (top, start, stride) = (self.out.label(), self.out.steps.len(), (self.lanes * self.parts) as i32);
        self.out.place(top);
        self.out.frequency = 1.0;
        self.out.scalar(Scalar::with2(Code::Mov_r64_rm64, Register::RAX, END));
        self.out.scalar(Scalar::with2(Code::Sub_r64_rm64, Register::RAX, FIRST));
        self.out.scalar(Scalar::with2(Code::Mov_r32_imm32, Register::ECX, stride));
        self.out.scalar(Scalar::with2(Code::Cmp_r64_rm64, Register::RAX, Register::RCX));
        self.out.scalar(Scalar::with2(Code::Cmova_r32_rm32, Register::EAX, Register::ECX));
        let left = self.broadcast(Register::EAX);
        let mask = |part| {
            let lanes = self.lane_indices(part * self.lanes);
            self.compare(Operation::Lt, Type::I32, lanes, left)
        };
        let mask: Parts = (0..all_lanes.len()).map(mask).collect();
        waiting.into_iter().for_each(|instruction| self.instruction(instruction, &mask));
        self.out.scalar(Scalar::with2(Code::Add_rm64_imm32, FIRST, stride));
        self.out.scalar(Scalar::with2(Code::Cmp_r64_rm64, FIRST, END));
        self.out.jump(Code::Jb_rel32_64, top);
        self.out.loops.push(start..self.out.steps.len());

        // The fence orders non-temporal stores before whatever tells another thread that they are done.
        self.out.scalar(Ok(Scalar::with(Code::Sfence)));
        self.out.scalar(Ok(Scalar::with(Code::VEX_Vzeroupper)));
        CALLEE_SAVED.into_iter().rev().for_each(|register| self.out.scalar(Scalar::with1(Code::Pop_r64, register)));
        self.out.scalar(Ok(Scalar::with(Code::Retnq)));
    }

    fn instruction(&mut self, instruction: &Instruction, mask: &Parts) {
        let Instruction { op, operands, results } = instruction;
        match op {
            Op::Pure(operation) => {
                if *operation == Operation::Not {
                    self.negations.insert(results[0], operands[0]);
                }
                self.define(results[0], |this, part| this.arithmetic(*operation, operands, part));
            }
            Op::Builtin(_) => {
                let first = self.broadcast(Register::EBX);
                self.invocation = Some(results[0]);
                self.define(results[0], |this, part| {
                    let lanes = this.lane_indices(part * this.lanes);
                    this.out.compute(Mnemonic::Vpaddd, this.shape(Type::U32), &[first, lanes])
                });
            }
            Op::Uniform(word) => self
                .define(results[0], |this, _| this.broadcast_from(at(UNIFORMS, *word as usize * 4), results[0].ty())),
            Op::Load(memory, ..) => self.load(*memory, operands[0], results, mask),
            Op::Store(memory, _) => self.store(*memory, operands[0], &operands[1..], mask),
            Op::If(blocks) => self.branch(operands[0], blocks, results, mask),
            Op::Loop(body) => self.repeat(operands, body, results, mask),
            _ => unreachable!("kernels with {op:?} are lowered or interpreted"),
        }
    }

    /// The lanes of `mask` where `condition` is `wanted`.
    fn restrict(&mut self, mask: Operand, condition: Value, wanted: bool, part: usize) -> Operand {
        if let Some(&inverse) = self.negations.get(&condition) {
            return self.restrict(mask, inverse, !wanted, part);
        }
        let condition = self.get(condition, part);
        if wanted { self.logic(Operation::And, condition, mask) } else { self.and_not(condition, mask) }
    }

    fn branch(&mut self, condition: Value, blocks: &[Block; 2], results: &[Value], mask: &Parts) {
        results.iter().for_each(|&result| self.define(result, |this, _| this.out.fresh(this.shape(result.ty()))));
        for (block, wanted) in blocks.iter().zip([true, false]) {
            if block.instructions.is_empty() && results.is_empty() {
                continue;
            }
            let inner: Parts = (0..self.parts).map(|part| self.restrict(mask[part], condition, wanted, part)).collect();
            let skip = self.out.label();
            if !block.instructions.is_empty() {
                self.test_any(&inner);
                self.out.jump(Code::Je_rel32_64, skip);
            }
            block.instructions.iter().for_each(|instruction| self.instruction(instruction, &inner));
            // The first arm sets every lane; if it was skipped, the second sets all that matter.
            for (&result, &value) in results.iter().zip(&block.yields) {
                for part in 0..self.copies(result) {
                    let (to, mut from) = (self.get(result, part), self.get(value, part));
                    if !wanted {
                        let condition = self.get(condition, part);
                        from = self.blend(result.ty(), to, from, condition);
                    }
                    self.out.copy(to, from);
                }
            }
            self.out.place(skip);
        }
    }

    fn repeat(&mut self, start: &[Value], body: &Block, results: &[Value], outer: &Parts) {
        let together = self.uniformity.exits_together(body);
        let copy_of = |this: &mut Self, value: Value, part| {
            let from = this.get(value, part);
            this.out.copied(this.shape(value.ty()), from)
        };
        // The state that is carried, each with its next value and whether lanes that have left must keep theirs.
        let mut carried = Vec::new();
        for (index, (&parameter, &result)) in body.parameters.iter().zip(results).enumerate() {
            self.define(parameter, |this, part| copy_of(this, start[index], part));
            let kept = !together && self.uses.contains_key(&result);
            if kept && self.uniformity.is_uniform(parameter) {
                self.define(result, |this, part| copy_of(this, start[index], part));
                carried.extend([(parameter, body.yields[index], false), (result, body.yields[index], true)]);
            } else {
                self.values.insert(result, self.values[&parameter].clone());
                carried.push((parameter, body.yields[index], kept));
            }
        }
        let own_copy = |&part| if together { part } else { self.out.copied(self.shape(Type::Bool), part) };
        let mask: Parts = outer.iter().map(own_copy).collect();

        let (top, end, first_step) = (self.out.label(), self.out.label(), self.out.steps.len());
        self.out.place(top);
        self.out.frequency *= 16.0;
        for instruction in &body.instructions {
            let (Op::Exit, &[condition]) = (&instruction.op, &instruction.operands[..]) else {
                self.instruction(instruction, &mask);
                continue;
            };
            if self.uniformity.is_uniform(condition) {
                let inverse = self.negations.get(&condition).copied();
                let tested = self.get(inverse.unwrap_or(condition), 0);
                self.test_any(&[tested]);
                self.out.jump(if inverse.is_some() { Code::Je_rel32_64 } else { Code::Jne_rel32_64 }, end);
            } else {
                for (part, &lanes) in mask.iter().enumerate() {
                    let staying = self.restrict(lanes, condition, false, part);
                    self.out.copy(lanes, staying);
                }
                self.test_any(&mask);
                self.out.jump(Code::Je_rel32_64, end);
            }
        }
        self.advance(&carried, &mask);
        self.out.jump(Code::Jmp_rel32_64, top);
        self.out.frequency /= 16.0;
        self.out.loops.push(first_step..self.out.steps.len());
        self.out.place(end);
    }

    /// The parallel copy of a loop's next state into its registers.
    fn advance(&mut self, carried: &[(Value, Value, bool)], mask: &Parts) {
        let state: FxHashSet<usize> =
            carried.iter().flat_map(|(value, ..)| &self.values[value]).filter_map(|part| part.id()).collect();
        let mut moves = Vec::new();
        for &(value, next, kept) in carried {
            for part in 0..self.copies(value) {
                let (to, mut from) = (self.get(value, part), self.get(next, part));
                if from != to && from.id().is_some_and(|id| state.contains(&id)) {
                    from = self.out.copied(self.shape(value.ty()), from);
                }
                moves.push((value.ty(), to, from, kept.then_some(mask[part])));
            }
        }
        for (ty, to, from, mask) in moves.into_iter().filter(|(_, to, from, _)| to != from) {
            match mask {
                Some(mask) => self.merge(ty, to, from, mask),
                None => self.out.copy(to, from),
            }
        }
    }
}
