//! What the printers of languages with braces have in common: indented lines, control flow, and a device's types.

use std::fmt::Display;

use anylane_kernel::ir::{Block, Instruction, Op, Program, Type, Value};
use anylane_kernel::passes::{self, Target};

/// The workgroup size of a kernel that does not depend on it.
pub(crate) const GROUP_SIZE: u32 = 256;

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

/// Text that is indented by the braces which start and end its lines.
#[derive(Default)]
pub(crate) struct Lines {
    pub text: String,
    depth: usize,
}

/// A printer, which says how its language spells the plain statements and gets the control flow.
pub(crate) trait Statements {
    /// What opens a loop that only `break` leaves.
    const LOOP: &str;

    fn lines(&mut self) -> &mut Lines;

    fn name(&self, value: Value) -> String;

    /// Defines `value` for good.
    fn bind(&mut self, value: Value, expression: impl Display);

    /// Defines `value` as a variable.
    fn variable(&mut self, value: Value, start: Value);

    /// Prints any instruction but a branch, a loop or an exit.
    fn plain(&mut self, instruction: &Instruction);

    fn line(&mut self, text: impl Display) {
        let (lines, text) = (self.lines(), text.to_string());
        lines.depth -= usize::from(text.starts_with('}'));
        lines.text.extend(std::iter::repeat_n("    ", lines.depth).chain([&*text, "\n"]));
        lines.depth += usize::from(text.ends_with('{'));
    }

    /// Defines each of `values` as a variable that starts at zero.
    fn variables(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.variable(value, Value::Constant(value.ty(), 0)));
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
                    results.iter().zip(operands).for_each(|(&state, &start)| self.variable(state, start));
                    self.line(Self::LOOP);
                    for (&parameter, &state) in body.parameters.iter().zip(results) {
                        self.bind(parameter, self.name(state));
                    }
                    self.statements(body, results);
                    self.line("}");
                }
                Op::Exit => self.line(format_args!("if ({}) {{ break; }}", self.name(operands[0]))),
                _ => self.plain(instruction),
            }
        }
        for (&target, &value) in targets.iter().zip(&block.yields) {
            self.line(format_args!("{} = {};", self.name(target), self.name(value)));
        }
    }
}
