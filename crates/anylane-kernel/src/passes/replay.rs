//! Traces a program again, instruction by instruction, so that a pass is written in the kernel language.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::remove_dead_code;
use crate::ir::{Block, Instruction, Invalid, Op, Program, Type, Value, verify};
use crate::trace::{self, FunctionKey, Lowering, Node, Nodes};

/// What a value becomes: one node, or a low and a high word.
type Parts = SmallVec<[Node; 2]>;

/// The number of instructions that are replaced, those of their results that are still needed, and the parts of these.
pub type Replacement = (usize, Vec<Value>, Nodes);

/// What a pass does differently from copying.
pub trait Rules {
    /// Whether calls are replaced by their functions' bodies.
    fn inlines(&self) -> bool {
        false
    }

    /// Whether a value of this type becomes two `U32` words.
    fn splits(&self, _: Type) -> bool {
        false
    }

    /// The turns of a loop that is to be replaced by so many copies of its block, without the exits.
    fn unrolls(&self, _: &Instruction) -> Option<u64> {
        None
    }

    /// The parts of the results of an instruction without blocks, unless it is to be copied.
    fn replace(&self, instruction: &Instruction, operands: &[Node]) -> Option<Nodes>;

    /// Traces what comes before a function's or the body's own instructions.
    fn enter(&self, _: &Block) {}

    /// Traces what comes after the body's own instructions.
    fn leave(&self) {}

    /// Replaces some instructions at the start of a list together, given a way to read values from before them.
    fn replace_run(&self, _: &[Instruction], _: &dyn Fn(&[Value]) -> Nodes) -> Option<Replacement> {
        None
    }
}

struct Replay<'a> {
    program: &'a Program,
    rules: &'a dyn Rules,
    values: RefCell<Vec<Parts>>,
}

/// Traces the code of `program` again under `rules`, and keeps its declarations.
pub fn replay(program: &Program, rules: &dyn Rules, lowering: Option<Lowering>) -> Result<Program, String> {
    let (uniforms, buffers, arrays) = (program.uniforms.clone(), program.buffers.clone(), program.arrays.clone());
    let reports = program.reports.clone();
    let start =
        Program { uniforms, buffers, arrays, reports, functions: Vec::new(), body: Block::default(), ..*program };
    let replay = Replay { program, rules, values: RefCell::new(vec![Parts::new(); program.value_count as usize]) };
    let whole = || {
        replay.function(&program.body, &[]);
        rules.leave();
    };
    let mut program = trace::record(start, lowering, Box::new(whole))?;
    remove_dead_code(&mut program);
    debug_assert!(
        program.any(|step| matches!(step.op, Op::Vector(_))) || !matches!(verify(&program), Err(Invalid::Malformed(_)))
    );
    Ok(program)
}

impl Replay<'_> {
    fn types(&self, values: &[Value]) -> Vec<Type> {
        let parts = |ty| if self.rules.splits(ty) { vec![Type::U32; 2] } else { vec![ty] };
        values.iter().flat_map(|value| parts(value.ty())).collect()
    }

    fn read(&self, values: &[Value]) -> Nodes {
        let parts = |&value| match value {
            Value::Ssa(_, id) => self.values.borrow()[id as usize].clone(),
            Value::Constant(ty, bits) if self.rules.splits(ty) => {
                [bits, bits >> 32].map(|word| Node::constant(Type::U32, word)).into()
            }
            Value::Constant(ty, bits) => Parts::from_slice(&[Node::constant(ty, bits)]),
        };
        values.iter().flat_map(parts).collect()
    }

    fn bind(&self, values: &[Value], nodes: &[Node]) {
        let mut nodes = nodes.iter().copied();
        for (value, id) in values.iter().filter_map(|value| Some((value, value.id()?))) {
            self.values.borrow_mut()[id] =
                nodes.by_ref().take(1 + usize::from(self.rules.splits(value.ty()))).collect();
        }
    }

    fn function(&self, block: &Block, arguments: &[Node]) -> Nodes {
        self.rules.enter(block);
        self.block(block, arguments)
    }

    fn block(&self, block: &Block, arguments: &[Node]) -> Nodes {
        self.bind(&block.parameters, arguments);
        let mut rest = &block.instructions[..];
        while let [instruction, later @ ..] = rest {
            if let Some((len, values, nodes)) = self.rules.replace_run(rest, &|values| self.read(values)) {
                self.bind(&values, &nodes);
                rest = &rest[len..];
                continue;
            }
            rest = later;
            let operands = self.read(&instruction.operands);
            let results =
                self.rules.replace(instruction, &operands).unwrap_or_else(|| self.copy(instruction, &operands));
            self.bind(&instruction.results, &results);
        }
        self.read(&block.yields)
    }

    fn copy(&self, instruction: &Instruction, operands: &[Node]) -> Nodes {
        let one = |node| Nodes::from_slice(&[node]);
        match &instruction.op {
            Op::Pure(operation) => one(Node::apply(*operation, operands)),
            Op::Builtin(builtin) => one(trace::builtin(*builtin)),
            Op::Uniform(word) => {
                (*word..).zip(self.types(&instruction.results)).map(|(word, ty)| trace::uniform_at(word, ty)).collect()
            }
            Op::ShuffleXor(..) => {
                operands.iter().map(|&part| trace::emit(instruction.op.clone(), &[part], &[part.ty()])[0]).collect()
            }
            // Calls that are put in line may be exponentially many.
            Op::Call(_) if trace::has_failed() => {
                self.types(&instruction.results).into_iter().map(Node::zero).collect()
            }
            Op::Call(index) => {
                let body = |arguments: &[Node]| self.function(&self.program.functions[*index as usize], arguments);
                if self.rules.inlines() {
                    body(operands)
                } else {
                    trace::call(FunctionKey::Copied(*index), operands, body)
                }
            }
            Op::If(blocks) => {
                trace::branch(operands[0], || self.block(&blocks[0], &[]), || self.block(&blocks[1], &[]))
            }
            // The exit's condition folds to false in each copy.
            Op::Loop(body) => match self.rules.unrolls(instruction) {
                Some(turns) => (0..turns).fold(operands.into(), |state: Nodes, _| self.block(body, &state)),
                None => trace::repeat(operands, |state| self.block(body, state)),
            },
            Op::Exit => {
                trace::exit_if(operands[0]);
                Nodes::new()
            }
            op => trace::emit(op.clone(), operands, &self.types(&instruction.results)),
        }
    }
}
