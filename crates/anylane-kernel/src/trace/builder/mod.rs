//! The program under construction: its open blocks, and where each new instruction belongs.

pub(super) mod simplify;

use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::ir::{
    Block, Builtin, FieldOperation, Instruction, Montgomery, Op, Operation, Program, Type, Uniform, Value, VectorOp,
};

/// This many take some hundreds of megabytes to trace, and more than most drivers will compile.
const MOST_OPERATIONS: usize = 1 << 20;
pub(super) const TOO_LONG: &str = "the kernel is over the limit of 1048576 operations; a `Seq` loops without unrolling";
pub(super) const TOO_DEEP: &str = "the kernel's branches, loops and calls are nested over the limit of 100 levels";

/// Names a function, so that a program holds it once however often it is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FunctionKey {
    /// One of the library's own, for one type.
    Named(&'static str, Type),
    /// One of the user's.
    User(u64),
    /// One that a pass copies from another program.
    Copied(u32),
    /// The arithmetic of a prime field.
    Field(FieldOperation, &'static Montgomery),
    /// A run of such arithmetic as a loop, by the number that its pass gave it.
    Rolled(usize),
}

pub(super) type Operands = SmallVec<[Value; 3]>;
type Results = SmallVec<[Value; 1]>;
/// [`Builder::push`] or [`Builder::push_hoisted`].
pub(super) type Push = fn(&mut Builder, Op, Operands, &[Type]) -> Results;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ScopeKind {
    /// The body or a function: nothing outside it is visible.
    Root,
    Branch,
    Loop,
}

struct OpenBlock {
    serial: u64,
    kind: ScopeKind,
    block: Block,
}

struct Definition {
    /// The serial of the scope that holds the instruction, which may lie outside the one that asked for it.
    scope: u64,
    /// Whether it depends on nothing but uniforms.
    invariant: bool,
    origin: Option<(Operation, Operands)>,
}

#[derive(Default)]
pub(super) struct Builder {
    pub program: Program,
    /// The first misuse of the language.
    pub error: Option<String>,
    /// The number of each function that has been traced, and the types of its results.
    pub functions: FxHashMap<FunctionKey, (u32, Vec<Type>)>,
    operations: usize,
    scopes: Vec<OpenBlock>,
    definitions: Vec<Definition>,
    /// The table of value numbering.
    known: FxHashMap<(Operation, Operands), Value>,
    known_vectors: FxHashMap<(VectorOp, Operands), Value>,
    builtins: FxHashMap<Builtin, Value>,
    uniforms: FxHashMap<(u32, Type), Value>,
    uniform_words: FxHashMap<Uniform, u32>,
}

impl Builder {
    pub fn new(program: Program) -> Self {
        let uniform_words = program.uniforms.iter().copied().zip(0..).collect();
        let mut builder = Self { program, uniform_words, ..Self::default() };
        builder.open(ScopeKind::Root, &[]);
        builder
    }

    pub fn finish(mut self) -> Result<Program, String> {
        self.program.body = self.close(Vec::new());
        self.program.value_count = self.definitions.len() as u32;
        self.error.map_or(Ok(self.program), Err)
    }

    /// The serial of the innermost scope. Serials are unique in the process, and none is zero.
    pub fn serial(&self) -> u64 {
        self.scopes.last().map_or(0, |scope| scope.serial)
    }

    /// How deep the scope with this serial is, if it is open and visible from here.
    pub fn depth(&self, serial: u64) -> Option<usize> {
        let stop = self.scopes.iter().rposition(|scope| scope.serial == serial || scope.kind == ScopeKind::Root)?;
        (self.scopes[stop].serial == serial).then_some(stop)
    }

    pub fn open(&mut self, kind: ScopeKind, parameters: &[Type]) -> Vec<Value> {
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        if self.scopes.len() > Program::DEEPEST {
            self.error = Some(TOO_DEEP.into());
        }
        let parameters: Vec<Value> = parameters.iter().map(|&ty| self.define(ty, serial, false)).collect();
        let block = Block { parameters: parameters.clone(), ..Block::default() };
        self.scopes.push(OpenBlock { serial, kind, block });
        parameters
    }

    pub fn close(&mut self, yields: Vec<Value>) -> Block {
        Block { yields, ..self.scopes.pop().map(|scope| scope.block).unwrap_or_default() }
    }

    fn define(&mut self, ty: Type, scope: u64, invariant: bool) -> Value {
        self.definitions.push(Definition { scope, invariant, origin: None });
        Value::Ssa(ty, self.definitions.len() as u32 - 1)
    }

    fn push_at(&mut self, depth: usize, invariant: bool, op: Op, operands: Operands, types: &[Type]) -> Results {
        self.operations += 1;
        if self.operations > MOST_OPERATIONS {
            self.error = Some(TOO_LONG.into());
        }
        let serial = self.scopes[depth].serial;
        let results: Results = types.iter().map(|&ty| self.define(ty, serial, invariant)).collect();
        self.scopes[depth].block.instructions.push(Instruction { op, operands, results: results.clone() });
        results
    }

    /// Appends an instruction to the innermost block.
    pub fn push(&mut self, op: Op, operands: Operands, types: &[Type]) -> Results {
        self.push_at(self.scopes.len() - 1, false, op, operands, types)
    }

    /// Moves the instructions of a closed block into the innermost one.
    pub fn splice(&mut self, block: Block) {
        let scope = self.scopes.len() - 1;
        let results = block.instructions.iter().flat_map(|instruction| &instruction.results);
        results.filter_map(|value| value.id()).for_each(|id| self.definitions[id].scope = self.scopes[scope].serial);
        self.scopes[scope].block.instructions.extend(block.instructions);
    }

    /// The arithmetic that gave `value`.
    pub fn origin(&self, value: Value) -> Option<(Operation, &[Value])> {
        let (operation, operands) = self.definitions[value.id()?].origin.as_ref()?;
        Some((*operation, operands))
    }

    /// Loop-invariant code motion, for an instruction that is safe and cheap to speculate: appends it outside every
    /// loop that it does not depend on, and outside every branch too if it depends only on the configuration.
    pub fn push_hoisted(&mut self, op: Op, operands: Operands, types: &[Type]) -> Results {
        let definitions = || operands.iter().filter_map(|operand| Some(&self.definitions[operand.id()?]));
        let needed = definitions().filter_map(|definition| self.depth(definition.scope)).max().unwrap_or(0);
        let invariant = definitions().all(|definition| definition.invariant);
        let stays =
            |scope: &OpenBlock| scope.kind == ScopeKind::Root || (scope.kind == ScopeKind::Branch && !invariant);
        self.push_at(self.scopes.iter().rposition(stays).unwrap_or(0).max(needed), invariant, op, operands, types)
    }

    /// The result of arithmetic, after simplification and common subexpression elimination.
    pub fn pure(&mut self, operation: Operation, mut operands: Operands) -> Value {
        if operation.is_commutative() && operands[0].constant().is_some() {
            operands.swap(0, 1);
        }
        if let Some(value) = simplify::simplify(self, operation, &operands) {
            return value;
        }
        let key = (operation, operands);
        if let Some(&value) = self.known.get(&key).filter(|&&value| self.is_visible(value)) {
            return value;
        }
        let value = self.push_hoisted(Op::Pure(operation), key.1.clone(), &[operation.result_type(key.1[0].ty())])[0];
        if let Some(definition) = self.definitions.last_mut() {
            definition.origin = Some(key.clone());
        }
        self.known.insert(key, value);
        value
    }

    fn is_visible(&self, value: Value) -> bool {
        value.id().is_some_and(|id| self.depth(self.definitions[id].scope).is_some())
    }

    /// As [`Self::pure`], for an operation of the vector IR that is a function of its operands.
    pub fn pure_vector(&mut self, op: VectorOp, operands: Operands, ty: Type) -> Value {
        let key = (op, operands);
        if let Some(&value) = self.known_vectors.get(&key).filter(|&&value| self.is_visible(value)) {
            return value;
        }
        let value = self.push_hoisted(Op::Vector(key.0.clone()), key.1.clone(), &[ty])[0];
        self.known_vectors.insert(key, value);
        value
    }

    /// The serial of the innermost loop that is open in this function.
    pub fn innermost_loop(&self) -> Option<u64> {
        let scope = self.scopes.iter().rfind(|scope| scope.kind != ScopeKind::Branch)?;
        (scope.kind == ScopeKind::Loop).then_some(scope.serial)
    }

    pub fn builtin(&mut self, builtin: Builtin) -> Value {
        if !self.builtins.contains_key(&builtin) {
            let value = self.push_at(0, false, Op::Builtin(builtin), smallvec![], &[Type::U32])[0];
            self.builtins.insert(builtin, value);
        }
        self.builtins[&builtin]
    }

    /// The place of a word in the uniform block, which grows by it if it is new.
    pub fn uniform_word(&mut self, uniform: Uniform) -> u32 {
        *self.uniform_words.entry(uniform).or_insert_with(|| {
            self.program.uniforms.push(uniform);
            self.program.uniforms.len() as u32 - 1
        })
    }

    pub fn uniform(&mut self, word: u32, ty: Type) -> Value {
        if !self.uniforms.contains_key(&(word, ty)) {
            let value = self.push_at(0, true, Op::Uniform(word), smallvec![], &[ty])[0];
            self.uniforms.insert((word, ty), value);
        }
        self.uniforms[&(word, ty)]
    }
}
