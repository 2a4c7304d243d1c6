//! What the printers have in common. The C family and WGSL also share operators, control flow, calls and bounds checks.

use std::fmt::Display;

use anylane_kernel::ir::{Array, Block, Instruction, Memory, Op, Operation, Program, Space, Type, Value};
use anylane_kernel::passes::{self, Target};

/// The workgroup size of a kernel that does not depend on it.
pub(crate) const GROUP_SIZE: u32 = 256;

/// The word that holds a buffer's length. The program's uniforms come first, and then the number of invocations.
pub(crate) fn length_word(program: &Program, buffer: usize) -> usize {
    program.uniforms.len() + 1 + buffer
}

/// The workgroup memory of `program`, if each array is aligned to 16 bytes.
pub(crate) fn shared_bytes(program: &Program) -> usize {
    let padded = |array: &Array| array.bytes().next_multiple_of(16);
    program.arrays.iter().filter(|array| array.space == Space::Shared).map(padded).sum()
}

/// The functions that dead code elimination has not emptied, with their numbers.
pub(crate) fn functions(program: &Program) -> impl Iterator<Item = (usize, &Block)> {
    program.functions.iter().enumerate().filter(|(_, function)| !function.yields.is_empty())
}

/// As [`passes::for_gpus`], on a device that may lack atomics of 64 bits.
pub(crate) fn for_gpus(program: &Program, wide_atomics: bool) -> Result<Program, String> {
    if !wide_atomics && program.has_wide_atomics() {
        return Err("the kernel uses atomics of 64 bits, which this device lacks".into());
    }
    passes::for_gpus(program)
}

/// `program` in what `target` can take, on a device that may lack the 64-bit types.
pub(crate) fn lower(program: &Program, target: &Target, float64: bool, int64: bool) -> Result<Program, String> {
    if !float64 && program.has_type(|ty| ty == Type::F64) {
        return Err("the kernel uses `f64`, which this device lacks".into());
    }
    if int64 || !program.has_type(Type::is_wide) {
        return passes::lower(program, target);
    }
    passes::lower(&passes::narrow_integers(program)?, target)
}

/// An operator that C and WGSL spell alike, on operands of type `ty`. A unary one ignores `b`.
pub(crate) fn operator(operation: Operation, ty: Type, a: &str, b: &str) -> String {
    let sign = match operation {
        Operation::Neg => return format!("-{a}"),
        Operation::Not => return format!("{}{a}", if ty == Type::Bool { '!' } else { '~' }),
        Operation::Add => "+",
        Operation::Sub => "-",
        Operation::Mul => "*",
        Operation::Div => "/",
        Operation::And => "&",
        Operation::Or => "|",
        Operation::Xor => "^",
        Operation::Shl => "<<",
        Operation::Shr => ">>",
        Operation::Eq => "==",
        Operation::Ne => "!=",
        Operation::Lt => "<",
        Operation::Le => "<=",
        _ => unreachable!("lowering has removed {operation:?}"),
    };
    format!("{a} {sign} {b}")
}

/// Text that is indented by the braces which start and end its lines.
#[derive(Default)]
pub(crate) struct Lines {
    pub text: String,
    depth: usize,
}

/// A printer of a language with braces. It spells the simple statements, and is given the rest.
pub(crate) trait Statements {
    /// What opens a loop that only `break` leaves.
    const LOOP: &str;

    /// What comes before the name of a new variable of type `ty`.
    fn declarator(ty: &str, mutable: bool) -> &str;

    fn program(&self) -> &Program;

    fn lines(&mut self) -> &mut Lines;

    fn name(&self, value: Value) -> String;

    /// A word of the uniform block.
    fn word(&self, word: usize) -> String;

    /// Prints any instruction but control flow. An access is known to be in bounds, and its results are declared.
    fn simple(&mut self, instruction: &Instruction);

    fn list(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.name(value)).collect::<Vec<_>>().join(", ")
    }

    fn line(&mut self, text: impl Display) {
        let (lines, text) = (self.lines(), text.to_string());
        lines.depth -= usize::from(text.starts_with('}'));
        lines.text.extend(std::iter::repeat_n("    ", lines.depth).chain([&*text, "\n"]));
        lines.depth += usize::from(text.ends_with('{'));
    }

    fn declare(&mut self, value: Value, mutable: bool, start: impl Display) {
        self.line(format_args!("{} {} = {start};", Self::declarator(value.ty().name(), mutable), self.name(value)));
    }

    /// Declares each of `values` as a variable that starts at zero.
    fn variables(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.declare(value, true, self.name(Value::Constant(value.ty(), 0))));
    }

    /// Prints `block`, and assigns its yields to the variables `targets`.
    fn statements(&mut self, block: &Block, targets: &[Value]) {
        for instruction in &block.instructions {
            let Instruction { op, operands, results } = instruction;
            match op {
                Op::If(blocks) => {
                    self.variables(results);
                    self.line(format_args!("if ({}) {{", self.name(operands[0])));
                    self.statements(&blocks[0], results);
                    self.line("} else {");
                    self.statements(&blocks[1], results);
                    self.line("}");
                }
                Op::Loop(body) => {
                    results
                        .iter()
                        .zip(operands)
                        .for_each(|(&state, &start)| self.declare(state, true, self.name(start)));
                    self.line(Self::LOOP);
                    for (&parameter, &state) in body.parameters.iter().zip(results) {
                        self.declare(parameter, false, self.name(state));
                    }
                    self.statements(body, results);
                    self.line("}");
                }
                Op::Exit => self.line(format_args!("if ({}) {{ break; }}", self.name(operands[0]))),
                Op::Call(function) => {
                    let (ty, all) = (format!("Results{function}"), format!("{}_all", self.name(results[0])));
                    let declarator = Self::declarator(&ty, false);
                    self.line(format_args!("{declarator} {all} = function{function}({});", self.list(operands)));
                    for (field, &result) in results.iter().enumerate() {
                        self.declare(result, false, format_args!("{all}.r{field}"));
                    }
                }
                &(Op::Load(memory, ..) | Op::Store(memory, _) | Op::Atomic(memory, ..)) => {
                    let len = match memory {
                        Memory::Buffer(buffer) => self.word(length_word(self.program(), buffer as usize)),
                        Memory::Array(array) => format!("{}u", self.program().arrays[array as usize].len),
                    };
                    self.variables(results);
                    self.line(format_args!("if ({} < {len}) {{", self.name(operands[0])));
                    self.simple(instruction);
                    self.line("}");
                }
                _ => self.simple(instruction),
            }
        }
        for (&target, &value) in targets.iter().zip(&block.yields) {
            self.line(format_args!("{} = {};", self.name(target), self.name(value)));
        }
    }
}
