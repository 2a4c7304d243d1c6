//! Functions and statements in the C family.

use anylane_kernel::ir::{Block, Instruction, Op, Program, Type, Value};

use super::memory::joined;
use super::{Printer, Spelling};
use crate::text::{Lines, Statements};

/// A longer function is kept out of line, since compilers take minutes over dozens of inlined field products. The
/// elementary functions are shorter.
const INLINED_INSTRUCTIONS: usize = 256;
/// So is one whose calls would come to more than this, as the sums of an addition in G2 do.
const INLINED_IN_ALL: usize = 2048;

impl Printer<'_> {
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
        let declared = |&value: &Value| format!("{} {}", value.ty().name(), self.name(value));
        let parameters: Vec<_> = block.parameters.iter().map(declared).collect();
        let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
        self.line(format_args!("\ntypedef struct {{ {fields}}} Results{index};"));
        self.line(format_args!("{function}{out_of_line}Results{index} function{index}({parameters}) {{"));
        self.declare_locals(block);
        self.statements(block, &[]);
        self.line(format_args!("const Results{index} results = {{{}}};", self.list(&block.yields)));
        self.line("return results;");
        self.line("}");
    }
}

impl Statements for Printer<'_> {
    const LOOP: &'static str = "for (;;) {";

    fn declarator(ty: &str, _: bool) -> &str {
        // Clang follows each `const` to its initialiser, which takes exponential time along a chain of selects.
        ty
    }

    fn program(&self) -> &Program {
        self.program
    }

    fn lines(&mut self) -> &mut Lines {
        &mut self.lines
    }

    fn name(&self, value: Value) -> String {
        self.spelling.name(value)
    }

    fn word(&self, word: usize) -> String {
        format!("words{}word[{word}]", if self.words_in_memory { "->" } else { "." })
    }

    fn simple(&mut self, Instruction { op, operands, results }: &Instruction) {
        let spelling = self.spelling;
        let expression = match *op {
            Op::Load(memory, ..) => return self.load(memory, &self.name(operands[0]), results),
            Op::Store(memory, _) => return self.store(memory, &self.name(operands[0]), &operands[1..]),
            Op::Atomic(memory, atomic, _) => return self.atomic(memory, atomic, operands, results[0]),
            Op::Barrier(_) => return self.line(format_args!("{};", spelling.barrier)),
            Op::Pure(operation) => spelling.arithmetic(operation, operands),
            Op::Builtin(builtin) => spelling.indices[builtin as usize].into(),
            Op::Uniform(word) => {
                let (ty, [low, high]) = (results[0].ty(), [0, 1].map(|half| self.word(word as usize + half)));
                spelling.value_of(ty, &if ty.is_wide() { joined(&low, &high) } else { low })
            }
            Op::ShuffleXor(mask, _) => {
                let (ty, shuffle) = (operands[0].ty(), spelling.shuffle.unwrap_or_default());
                let value = if ty == Type::Bool { spelling.bits_of(operands[0]) } else { self.name(operands[0]) };
                format!("{shuffle}{value}, {mask})")
            }
            _ => unreachable!("{op:?} is lowered, or is control flow"),
        };
        self.declare(results[0], false, expression);
    }
}
