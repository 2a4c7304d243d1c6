//! Gives each value a register, and each instruction its steps.

use anylane_core::simd::Level;
use rustc_hash::{FxHashMap, FxHashSet};

use super::lanes::{BuildLoop, CHUNK, LaneLoop, Register, field_loop};
use crate::ir::{Block, Builtin, Instruction, Op, Operation, Program, Type, Uniformity, Value};

/// The invocations in a block of a kernel without workgroups: as many as keep its registers in the L1 cache.
fn block_size(program: &Program) -> u32 {
    (8192 / program.value_count.max(1)).next_power_of_two().clamp(64, 512)
}

/// An instruction that reaches beyond its own lane.
pub(super) struct Access {
    pub op: Op,
    pub mask: Register,
    pub operands: Vec<Register>,
    pub results: Vec<Register>,
}

pub(super) enum Step {
    Lanes(LaneLoop),
    Builtin(Builtin, Register),
    Access(Access),
    /// Runs `steps` under `mask`: the lanes of `outer` where `condition` is `wanted`.
    Branch {
        outer: Register,
        condition: Register,
        wanted: bool,
        mask: Register,
        steps: Vec<Step>,
    },
    Loop(Vec<Step>),
    /// Keeps in the loop's `mask` the lanes where `condition` is `stays`.
    Exit {
        mask: Register,
        condition: Register,
        stays: bool,
    },
    /// The same, for a condition that all active lanes agree on.
    UniformExit {
        mask: Register,
        condition: Register,
        stays: bool,
    },
    Call(usize),
    Poll(Register),
}

/// What a register holds for a whole launch.
pub(super) enum Fill {
    Bits(u64),
    Uniform(usize),
}

#[derive(Default)]
pub(super) struct Code {
    pub block_size: u32,
    /// The block size, in whole chunks.
    pub lanes: usize,
    pub register_bytes: usize,
    pub fills: Vec<(Register, Fill)>,
    /// The lanes that have an invocation.
    pub mask: Register,
    pub functions: Vec<Vec<Step>>,
    pub body: Vec<Step>,
    /// The contents of each array that is a table.
    pub tables: Vec<Option<Vec<u64>>>,
}

struct Compiler<'a> {
    program: &'a Program,
    level: Level,
    code: Code,
    registers: FxHashMap<Value, Register>,
    uses: FxHashMap<Value, u32>,
    /// The uses by anything other than an exit.
    data_uses: FxHashMap<Value, u32>,
    /// For a `Not` that only exits read, and that is therefore left out, its operand.
    inverses: FxHashMap<Value, Register>,
    /// The registers that loops carry, which may change before an exit reads them.
    states: Vec<Register>,
    /// Known for the body, and not for functions.
    uniformity: Option<Uniformity>,
    function_masks: Vec<Register>,
}

pub(super) fn compile(program: &Program, level: Level) -> Code {
    let block_size = program.group_size.unwrap_or_else(|| block_size(program));
    // Words keep a table aligned for any field.
    let words = |bytes: Vec<u8>| {
        bytes.chunks(8).map(|word| word.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))).collect()
    };
    let tables = program.arrays.iter().map(|array| array.contents().map(words)).collect();
    let code = Code { block_size, lanes: (block_size as usize).next_multiple_of(CHUNK), tables, ..Code::default() };
    let mut compiler = Compiler {
        program,
        level,
        code,
        registers: FxHashMap::default(),
        uses: program.use_counts(|_| true),
        data_uses: program.use_counts(|op| !matches!(op, Op::Exit)),
        inverses: FxHashMap::default(),
        states: Vec::new(),
        uniformity: None,
        function_masks: Vec::new(),
    };
    for function in &program.functions {
        let mask = compiler.allocate(Type::Bool);
        let steps = compiler.block(function, mask);
        compiler.function_masks.push(mask);
        compiler.code.functions.push(steps);
    }
    compiler.uniformity = Some(Uniformity::within_dispatch(program));
    compiler.code.mask = compiler.allocate(Type::Bool);
    compiler.code.body = compiler.block(&program.body, compiler.code.mask);
    compiler.code
}

impl Compiler<'_> {
    fn allocate(&mut self, ty: Type) -> Register {
        let register = Register { offset: self.code.register_bytes, wide: ty.is_wide() };
        // The extra cache line keeps registers from lying a multiple of 4 KiB apart, which stalls loads (4K aliasing).
        self.code.register_bytes += self.code.lanes * ty.bits() as usize / 8 + 64;
        register
    }

    fn register(&mut self, value: Value) -> Register {
        if let Some(&register) = self.registers.get(&value) {
            return register;
        }
        let register = self.allocate(value.ty());
        if let Value::Constant(ty, bits) = value {
            self.code.fills.push((register, Fill::Bits(if ty == Type::Bool { bits.wrapping_neg() } else { bits })));
        }
        self.registers.insert(value, register);
        register
    }

    fn registers(&mut self, values: &[Value]) -> Vec<Register> {
        values.iter().map(|&value| self.register(value)).collect()
    }

    fn lane_loop(&self, operation: Option<Operation>, ty: Type, result: Register, operands: [Register; 3]) -> Step {
        Step::Lanes(self.level.dispatch(BuildLoop { operation, ty, result, operands }))
    }

    /// Copies `from` to `to`: in the lanes of `mask`, or in all.
    fn copy(&self, to: Register, from: Register, mask: Option<Register>) -> Step {
        let ty = if to.wide { Type::U64 } else { Type::U32 };
        self.lane_loop(mask.map(|_| Operation::Select), ty, to, [from, to, mask.unwrap_or(to)])
    }

    fn copies(&mut self, to: &[Value], from: &[Value], mask: Option<Register>, steps: &mut Vec<Step>) {
        let pairs = self.registers(to).into_iter().zip(self.registers(from));
        steps.extend(pairs.map(|(to, from)| self.copy(to, from, mask)));
    }

    fn block(&mut self, block: &Block, mask: Register) -> Vec<Step> {
        let mut steps = Vec::new();
        for (index, instruction) in block.instructions.iter().enumerate() {
            let (before, later) = (steps.len(), &block.instructions[index + 1..]);
            self.instruction(instruction, mask, &mut steps);
            if self.decides_only_the_next_exit(instruction, later) && steps.len() > before {
                let Some(Step::Lanes(operation)) = steps.pop() else { continue };
                steps.push(Step::Lanes(Box::new(move |registers, span| operation(registers, span.first()))));
            }
        }
        steps
    }

    fn is_uniform(&self, value: Value) -> bool {
        self.uniformity.as_ref().is_some_and(|uniformity| uniformity.is_uniform(value))
    }

    /// Whether this is arithmetic that all lanes agree on and that only the exit after it reads, so that one chunk
    /// of it is enough.
    fn decides_only_the_next_exit(&self, instruction: &Instruction, later: &[Instruction]) -> bool {
        let (Op::Pure(_), [Instruction { op: Op::Exit, operands, .. }, rest @ ..]) = (&instruction.op, later) else {
            return false;
        };
        let value = instruction.results[0];
        operands[0] == value
            && self.is_uniform(value)
            && !self.data_uses.contains_key(&value)
            && !rest.iter().any(|step| step.reads(value))
    }

    fn instruction(&mut self, instruction: &Instruction, mask: Register, steps: &mut Vec<Step>) {
        let Instruction { op, operands: values, results: defined } = instruction;
        if let Op::Loop(body) = op {
            return self.repeat(instruction, body, mask, steps);
        }
        let (operands, results) = (self.registers(values), self.registers(defined));
        match op {
            Op::Pure(Operation::Not)
                if !self.data_uses.contains_key(&defined[0]) && !self.states.contains(&operands[0]) =>
            {
                self.inverses.insert(defined[0], operands[0]);
            }
            Op::Pure(operation) => {
                let operands = std::array::from_fn(|index| operands.get(index).copied().unwrap_or_default());
                steps.push(self.lane_loop(Some(*operation), values[0].ty(), results[0], operands));
            }
            Op::Field(operation, field) => {
                steps.push(Step::Lanes(field_loop(self.level, *operation, field, &[operands, results].concat())));
            }
            Op::Builtin(builtin) => steps.push(Step::Builtin(*builtin, results[0])),
            Op::Poll => steps.push(Step::Poll(results[0])),
            Op::Uniform(word) => self.code.fills.push((results[0], Fill::Uniform(*word as usize))),
            Op::Exit => {
                let (condition, stays) =
                    self.inverses.get(&values[0]).map_or((operands[0], false), |&inverse| (inverse, true));
                steps.push(match self.is_uniform(values[0]) {
                    true => Step::UniformExit { mask, condition, stays },
                    false => Step::Exit { mask, condition, stays },
                });
            }
            Op::Call(index) => {
                let (index, program) = (*index as usize, self.program);
                self.copies(&program.functions[index].parameters, values, None, steps);
                steps.extend([self.copy(self.function_masks[index], mask, None), Step::Call(index)]);
                self.copies(defined, &program.functions[index].yields, None, steps);
            }
            Op::If(blocks) => {
                let (inner, condition) = (self.allocate(Type::Bool), operands[0]);
                for (block, wanted) in blocks.iter().zip([true, false]) {
                    let mut arm = self.block(block, inner);
                    self.copies(defined, &block.yields, (!wanted).then_some(inner), &mut arm);
                    if !arm.is_empty() {
                        steps.push(Step::Branch { outer: mask, condition, wanted, mask: inner, steps: arm });
                    }
                }
            }
            _ => steps.push(Step::Access(Access { op: op.clone(), mask, operands, results })),
        }
    }

    fn repeat(&mut self, instruction: &Instruction, body: &Block, outer: Register, steps: &mut Vec<Step>) {
        let mask = self.allocate(Type::Bool);
        self.copies(&body.parameters, &instruction.operands, None, steps);
        steps.push(self.copy(mask, outer, None));
        let state = self.registers(&body.parameters);
        self.states.extend(&state);
        // A lane that has left keeps its state only where something reads it afterwards.
        let kept: Vec<bool> = instruction.results.iter().map(|result| self.uses.contains_key(result)).collect();
        for (index, (&register, is_in_place)) in state.iter().zip(body.updates_in_place()).enumerate() {
            if !kept[index] && is_in_place {
                self.registers.entry(body.yields[index]).or_insert(register);
            }
        }
        self.registers.extend(instruction.results.iter().copied().zip(state.iter().copied()));

        let mut iteration = self.block(body, mask);
        let (mut next, own) = (self.registers(&body.yields), FxHashSet::from_iter(&state));
        for (index, next) in next.iter_mut().enumerate() {
            if *next != state[index] && own.contains(next) {
                let saved = self.allocate(body.yields[index].ty());
                iteration.push(self.copy(saved, std::mem::replace(next, saved), None));
            }
        }
        let moves = (0..state.len()).filter(|&index| next[index] != state[index]);
        iteration.extend(moves.map(|index| self.copy(state[index], next[index], kept[index].then_some(mask))));
        steps.push(Step::Loop(iteration));
    }
}
