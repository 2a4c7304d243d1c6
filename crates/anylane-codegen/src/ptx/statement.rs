//! Control flow and calls in PTX.

use anylane_kernel::ir::{Block, Builtin, Instruction, Op, Type, Value};

use super::entry::INVOCATION;
use super::{Printer, bits, name};

/// A call's arguments, and its results, are one parameter each, with a slot of this many bytes for each value.
const SLOT: usize = 8;

fn parameter(label: &str, values: &[Value]) -> String {
    format!(".param .align {SLOT} .b8 {label}[{}]", SLOT * values.len().max(1))
}

/// The type of the register in which a value is passed or stored.
fn as_number(ty: Type) -> Type {
    if ty == Type::Bool { Type::U32 } else { ty }
}

impl Printer<'_> {
    fn pass(&mut self, label: &str, numbers: &[String], values: &[Value]) {
        for (slot, (number, value)) in numbers.iter().zip(values).enumerate() {
            self.line(format_args!("st.param.{} [{label}+{}], {number}", bits(as_number(value.ty())), slot * SLOT));
        }
    }

    fn receive(&mut self, label: &str, values: &[Value]) -> Vec<String> {
        let load = |(slot, value): (usize, &Value)| {
            let ty = as_number(value.ty());
            self.compute(ty, &format!("ld.param.{}", bits(ty)), format_args!("[{label}+{}]", slot * SLOT))
        };
        values.iter().enumerate().map(load).collect()
    }

    fn numbers(&mut self, values: &[Value]) -> Vec<String> {
        values.iter().map(|&value| self.number(value)).collect()
    }

    fn define_all(&mut self, values: &[Value], numbers: &[String]) {
        values.iter().zip(numbers).for_each(|(&value, number)| self.define(value, number));
    }

    /// Prints the statements of a function, and gives its header.
    pub(super) fn function(&mut self, index: usize, function: &Block) -> String {
        let arguments = self.receive("arguments", &function.parameters);
        self.define_all(&function.parameters, &arguments);
        self.statements(function, "");
        let results = self.numbers(&function.yields);
        self.pass("results", &results, &function.yields);
        let (output, input) = (parameter("results", &function.yields), parameter("arguments", &function.parameters));
        format!(".func ({output}) function{index}({input})")
    }

    /// Prints `block`, in which an exit jumps to `exit`.
    pub(super) fn statements(&mut self, block: &Block, exit: &str) {
        block.instructions.iter().for_each(|instruction| self.statement(instruction, exit));
    }

    /// A parallel copy: every value is read before any target is written.
    fn assign_all(&mut self, targets: &[Value], values: &[Value]) {
        let saved: Vec<Option<String>> =
            values.iter().map(|&value| targets.contains(&value).then(|| self.copy(value))).collect();
        for ((&target, &value), saved) in targets.iter().zip(values).zip(saved) {
            match saved {
                Some(saved) => self.line(format_args!("mov.{} {}, {saved}", bits(value.ty()), name(target))),
                None => self.assign(&name(target), value),
            }
        }
    }

    fn statement(&mut self, instruction: &Instruction, exit: &str) {
        let Instruction { op, operands, results } = instruction;
        match op {
            Op::Pure(operation) => self.arithmetic(*operation, operands, results[0]),
            Op::Builtin(Builtin::Invocation) => self.define(results[0], INVOCATION),
            Op::Builtin(Builtin::Local) => self.line(format_args!("mov.u32 {}, %tid.x", name(results[0]))),
            Op::Builtin(Builtin::Group) => self.line(format_args!("mov.u32 {}, %ctaid.x", name(results[0]))),
            Op::Uniform(word) => {
                let loaded = self.word(*word as usize, results[0].ty());
                self.define(results[0], &loaded);
            }
            Op::Load(memory, ..) => {
                let loaded = self.load(*memory, operands[0]);
                self.define_all(results, &loaded);
            }
            Op::Store(memory, _) => {
                let numbers = self.numbers(&operands[1..]);
                self.store(*memory, operands[0], &numbers);
            }
            Op::Atomic(memory, atomic, _) => self.atomic(*memory, *atomic, operands, results[0]),
            Op::Barrier(_) => self.line("bar.sync 0"),
            Op::ShuffleXor(mask, _) => {
                let (number, ty) = (self.number(operands[0]), operands[0].ty());
                let words = if ty.is_wide() { self.halves(&number).to_vec() } else { vec![number] };
                let shuffle = |word: &String| {
                    self.compute(Type::U32, "shfl.sync.bfly.b32", format_args!("{word}, {mask}, 31, 0xffffffff"))
                };
                let words: Vec<String> = words.iter().map(shuffle).collect();
                let joined = if ty.is_wide() { format!("{{{}}}", words.join(", ")) } else { words.concat() };
                self.define(results[0], &joined);
            }
            Op::Field(operation, field) => {
                let words = self.field(*operation, field, operands);
                self.define_all(results, &words);
            }
            Op::Call(function) => {
                let numbers = self.numbers(operands);
                self.code += "    {\n";
                self.line(parameter("passed", operands));
                self.pass("passed", &numbers, operands);
                self.line(parameter("returned", results));
                self.line(format_args!("call (returned), function{function}, (passed)"));
                let returned = self.receive("returned", results);
                self.code += "    }\n";
                self.define_all(results, &returned);
            }
            Op::If(blocks) => {
                let (condition, otherwise, end) = (self.register(operands[0]), self.label(), self.label());
                self.line(format_args!("@!{condition} bra {otherwise}"));
                self.statements(&blocks[0], exit);
                self.assign_all(results, &blocks[0].yields);
                self.line(format_args!("bra {end}"));
                self.place(&otherwise);
                self.statements(&blocks[1], exit);
                self.assign_all(results, &blocks[1].yields);
                self.place(&end);
            }
            Op::Loop(body) => {
                let (top, end) = (self.label(), self.label());
                self.assign_all(&body.parameters, operands);
                self.place(&top);
                self.statements(body, &end);
                self.assign_all(&body.parameters, &body.yields);
                self.line(format_args!("bra {top}"));
                self.place(&end);
                self.assign_all(results, &body.parameters);
            }
            Op::Poll | Op::Report(_) | Op::Vector(_) => unreachable!("{op:?} is lowered"),
            Op::Exit => {
                let condition = self.register(operands[0]);
                self.line(format_args!("@{condition} bra {exit}"));
            }
        }
    }
}
