//! Functions and statements in the C family.

use anylane_kernel::ir::{Block, Builtin, Instruction, Op, Type, Value};

use super::memory::joined;
use super::{Printer, Spelling};
use crate::text::{Lines, Statements};

/// A longer function is kept out of line, since compilers take minutes over dozens of inlined field products. The
/// elementary functions are shorter.
const INLINED_INSTRUCTIONS: usize = 256;
/// So is one whose calls would come to more than this, as the sums of an addition in G2 do.
const INLINED_IN_ALL: usize = 2048;

impl Printer<'_> {
    fn declared(&self, value: Value) -> String {
        format!("{} {}", value.ty().name(), self.name(value))
    }

    pub(super) fn function(&mut self, index: usize, block: &Block) {
        let Spelling { function, out_of_line, .. } = *self.spelling;
        let mut instructions = 0;
        block.walk(&mut |_| instructions += 1);
        let mut calls = 0;
        self.program.walk(|step| calls += usize::from(matches!(step.op, Op::Call(callee) if callee as usize == index)));
        let out_of_line =
            if instructions > INLINED_INSTRUCTIONS || instructions * calls > INLINED_IN_ALL { out_of_line } else { "" };
        let fields: String =
            block.yields.iter().enumerate().map(|(field, value)| format!("{} r{field}; ", value.ty().name())).collect();
        let parameters: Vec<_> = block.parameters.iter().map(|&value| self.declared(value)).collect();
        let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
        self.line(format_args!("\ntypedef struct {{ {fields}}} Results{index};"));
        self.line(format_args!("{function}{out_of_line}Results{index} function{index}({parameters}) {{"));
        self.declare_locals(block);
        self.statements(block, &[]);
        self.line(format_args!("const Results{index} results = {{{}}};", self.spelling.list(&block.yields)));
        self.line("return results;");
        self.line("}");
    }
}

impl Statements for Printer<'_> {
    const LOOP: &'static str = "for (;;) {";

    fn lines(&mut self) -> &mut Lines {
        &mut self.lines
    }

    fn name(&self, value: Value) -> String {
        self.spelling.name(value)
    }

    fn bind(&mut self, value: Value, expression: impl std::fmt::Display) {
        // Clang follows each `const` to its initialiser, which takes exponential time along a chain of selects.
        self.line(format_args!("{} = {expression};", self.declared(value)));
    }

    fn variable(&mut self, value: Value, start: Value) {
        self.line(format_args!("{} = {};", self.declared(value), self.name(start)));
    }

    fn plain(&mut self, instruction: &Instruction) {
        let (Instruction { op, operands, results }, spelling) = (instruction, self.spelling);
        match op {
            Op::Pure(operation) => self.bind(results[0], spelling.arithmetic(*operation, operands)),
            Op::Builtin(Builtin::Invocation) => self.bind(results[0], "invocation"),
            Op::Builtin(Builtin::Local) => self.bind(results[0], spelling.place[1]),
            Op::Builtin(Builtin::Group) => self.bind(results[0], spelling.place[2]),
            Op::Uniform(word) => {
                let (ty, [low, high]) = (results[0].ty(), [0, 1].map(|half| self.word(*word as usize + half)));
                self.bind(results[0], spelling.value_of(ty, &if ty.is_wide() { joined(&low, &high) } else { low }));
            }
            Op::Load(memory, ..) => self.load(*memory, operands[0], results),
            Op::Store(memory, _) => self.store(*memory, operands[0], &operands[1..]),
            Op::Atomic(memory, atomic, _) => self.atomic(*memory, *atomic, operands, results[0]),
            Op::Barrier(_) => self.line(format_args!("{};", spelling.barrier)),
            Op::ShuffleXor(mask, _) => {
                let (ty, shuffle) = (operands[0].ty(), spelling.shuffle.unwrap_or_default());
                let value = if ty == Type::Bool { spelling.bits_of(operands[0]) } else { self.name(operands[0]) };
                self.bind(results[0], format_args!("{shuffle}{value}, {mask})"));
            }
            Op::Field(..) => unreachable!("lowering has removed the arithmetic of fields"),
            Op::Call(function) => {
                let (all, arguments) = (format!("{}_all", self.name(results[0])), spelling.list(operands));
                self.line(format_args!("const Results{function} {all} = function{function}({arguments});"));
                for (field, &result) in results.iter().enumerate() {
                    self.bind(result, format_args!("{all}.r{field}"));
                }
            }
            Op::If(_) | Op::Loop(_) | Op::Exit => unreachable!("{op:?} is control flow"),
        }
    }
}
