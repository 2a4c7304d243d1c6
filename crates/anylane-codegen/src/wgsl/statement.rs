//! Functions and statements in WGSL.

use anylane_kernel::ir::{Block, Builtin, Instruction, Op, Type, Value};

use super::expression::{arithmetic, list, name};
use super::{Printer, uniform_word};
use crate::text::{Lines, Statements};

impl Printer<'_> {
    pub(super) fn function(&mut self, index: usize, function: &Block) {
        let declared = |label: String, value: &Value| format!("{label}: {}", value.ty().name());
        let fields: Vec<_> =
            function.yields.iter().enumerate().map(|(field, value)| declared(format!("r{field}"), value)).collect();
        let parameters: Vec<_> = function.parameters.iter().map(|value| declared(name(*value), value)).collect();
        self.line(format_args!("\nstruct Results{index} {{ {} }}", fields.join(", ")));
        self.line(format_args!("fn function{index}({}) -> Results{index} {{", parameters.join(", ")));
        self.statements(function, &[]);
        self.line(format_args!("return Results{index}({});", list(&function.yields)));
        self.line("}");
    }
}

impl Statements for Printer<'_> {
    const LOOP: &'static str = "loop {";

    fn lines(&mut self) -> &mut Lines {
        &mut self.lines
    }

    fn name(&self, value: Value) -> String {
        name(value)
    }

    fn bind(&mut self, value: Value, expression: impl std::fmt::Display) {
        self.line(format_args!("let {} = {expression};", name(value)));
    }

    fn variable(&mut self, value: Value, start: Value) {
        self.line(format_args!("var {} = {};", name(value), name(start)));
    }

    fn plain(&mut self, instruction: &Instruction) {
        let Instruction { op, operands, results } = instruction;
        match op {
            Op::Pure(operation) => self.bind(results[0], arithmetic(*operation, operands)),
            Op::Builtin(Builtin::Invocation) => self.bind(results[0], "invocation"),
            Op::Builtin(Builtin::Local) => self.bind(results[0], "local"),
            Op::Builtin(Builtin::Group) => self.bind(results[0], "group.x"),
            Op::Uniform(word) => self.bind(results[0], uniform_word(*word as usize)),
            Op::Load(memory, ..) => self.load(*memory, operands[0], results),
            Op::Store(memory, _) => self.store(*memory, operands[0], &operands[1..]),
            Op::Atomic(memory, atomic, _) => self.atomic(*memory, *atomic, operands, results[0]),
            Op::Barrier(_) => {
                if self.program.buffers.iter().any(|buffer| buffer.writable && !buffer.windowed) {
                    self.line("storageBarrier();");
                }
                self.line("workgroupBarrier();");
            }
            Op::ShuffleXor(mask, _) => match (operands[0].ty(), name(operands[0])) {
                (Type::Bool, value) => {
                    self.bind(results[0], format_args!("subgroupShuffleXor(u32({value}), {mask}u) != 0u"))
                }
                (_, value) => self.bind(results[0], format_args!("subgroupShuffleXor({value}, {mask}u)")),
            },
            Op::Field(..) => unreachable!("lowering has removed the arithmetic of fields"),
            Op::Call(function) => {
                let all = format!("{}_all", name(results[0]));
                self.line(format_args!("let {all} = function{function}({});", list(operands)));
                results
                    .iter()
                    .enumerate()
                    .for_each(|(field, &result)| self.bind(result, format_args!("{all}.r{field}")));
            }
            Op::If(_) | Op::Loop(_) | Op::Exit => unreachable!("{op:?} is control flow"),
        }
    }
}
