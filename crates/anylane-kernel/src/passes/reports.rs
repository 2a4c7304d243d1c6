//! Writes reports as records in their argument, and caps loops on the devices that cannot be interrupted.

use std::panic::Location;

use super::promote_locals;
use super::replay::{Rules, replay};
use crate::ir::{
    Array, Atomic, Block, Buffer, Instruction, Layout, Memory, Op, Operation, Overrun, Program, Report, ReportKind,
    Space, Type, Value,
};
use crate::trace::{self, Node, Nodes};

/// Traces the writing of a record. Of the failures, only the first is kept.
fn send(program: &Program, number: u32, scalars: &[Node]) {
    let (memory, site) = (Memory::Buffer(program.buffers.len() as u32 - 1), Location::caller());
    let (report, word) = (&program.reports[number as usize], |number: u32| Node::number(Type::U32, number));
    let atomic = |atomic, at, operand| {
        trace::emit(Op::Atomic(memory, atomic, site), &[word(at), word(operand)], &[Type::U32])[0]
    };
    let write = |start: Node| {
        let halves = |scalar: &Node| {
            let bits = if scalar.ty() == Type::Bool { scalar.cast(Type::U32) } else { scalar.bits() };
            (0..bits.ty().bits()).step_by(32).map(move |shift| (bits >> shift).cast(Type::U32))
        };
        // A word of zero ends the lines, so numbers count from one.
        let words = [word(number + 1), trace::global_index()].into_iter().chain(scalars.iter().flat_map(halves));
        (0u32..).zip(words).for_each(|(offset, word)| trace::store(memory, start + offset, &[word], site));
    };
    if report.kind != ReportKind::Line {
        return trace::only_if(atomic(Atomic::Exchange, Report::FAILED, 1).eq(0), || write(word(Report::FAILED + 1)));
    }
    let start = atomic(Atomic::Combine(Operation::Add), Report::CURSOR, report.words());
    let fits = (start + report.words()).le(Report::LOG_WORDS);
    trace::only_if(fits, || write(start + Report::log_start(&program.reports)));
    trace::only_if(!fits, || _ = atomic(Atomic::Combine(Operation::Min), Report::CURSOR, Report::LOG_WORDS + 1));
}

struct Records<'a>(&'a Program);

impl Rules for Records<'_> {
    fn inlines(&self) -> bool {
        true
    }

    fn replace(&self, instruction: &Instruction, operands: &[Node]) -> Option<Nodes> {
        let Op::Report(number) = instruction.op else { return None };
        send(self.0, number, operands);
        Some(Nodes::new())
    }
}

/// The same kernel with its hidden argument, and without [`Op::Report`].
pub fn lower_reports(mut program: Program) -> Result<Program, String> {
    if program.reports.is_empty() {
        return Ok(program);
    }
    program.buffers.push(Buffer { layout: Layout::scalar(Type::U32), writable: true, windowed: false });
    if program.any(|step| matches!(step.op, Op::Report(_))) {
        replay(&program, &Records(&program), None)
    } else {
        Ok(program)
    }
}

struct Cap<'a> {
    program: &'a Program,
    /// The first of two local counters. Loops with barriers take the second, on which a whole workgroup agrees.
    counters: u32,
    cooperative_polls: Vec<Value>,
}

impl Cap<'_> {
    fn count(&self, is_cooperative: bool) -> (Memory, Node) {
        let memory = Memory::Array(self.counters + u32::from(is_cooperative));
        (
            memory,
            trace::load(memory, Node::zero(Type::U32), Location::caller(), Overrun::Fault)
                .first()
                .copied()
                .unwrap_or(Node::zero(Type::U32)),
        )
    }
}

impl Rules for Cap<'_> {
    fn inlines(&self) -> bool {
        true
    }

    fn replace(&self, instruction: &Instruction, _: &[Node]) -> Option<Nodes> {
        (instruction.op == Op::Poll).then(|| {
            let (memory, count) = self.count(self.cooperative_polls.contains(&instruction.results[0]));
            let count = (count + 1).min(Program::MOST_TURNS);
            trace::store(memory, Node::zero(Type::U32), &[count], Location::caller());
            Nodes::from_slice(&[count.eq(Program::MOST_TURNS)])
        })
    }

    fn leave(&self) {
        let number = self.program.reports.iter().position(|report| report.kind == ReportKind::Cap).unwrap_or(0);
        let is_reached = self.count(false).1.max(self.count(true).1).eq(Program::MOST_TURNS);
        trace::only_if(is_reached, || send(self.program, number as u32, &[]));
    }
}

/// The same kernel without [`Op::Poll`]: an invocation's loops give up at [`Program::MOST_TURNS`], and it reports that.
pub fn cap_loops(program: &Program) -> Result<Program, String> {
    let mut program = program.clone();
    if !program.any(|step| step.op == Op::Poll) {
        return Ok(program);
    }
    let mut cooperative_polls = Vec::new();
    let polls = |body: &Block| {
        body.instructions.iter().filter(|step| step.op == Op::Poll).map(|step| step.results[0]).collect::<Vec<_>>()
    };
    program.walk(|step| {
        if step.contains(&|step| matches!(step.op, Op::Barrier(_) | Op::ShuffleXor(..))) {
            cooperative_polls.extend(step.blocks().iter().flat_map(polls));
        }
    });
    let counters = program.arrays.len() as u32;
    program.arrays.extend([0; 2].map(|_| Array { layout: Layout::scalar(Type::U32), len: 1, space: Space::Local }));
    // Promotion starts the counters at zero.
    promote_locals(replay(&program, &Cap { program: &program, counters, cooperative_polls }, None)?, |array| {
        array.len == 1
    })
}
