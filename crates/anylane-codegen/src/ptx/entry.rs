//! The entry point: its parameters, and which invocations each thread runs.

use anylane_kernel::ir::{Builtin, Memory, Op, Program, Space, Type};

use super::{ENTRY, Printer, bits, word_count};
use crate::text::length_word;

/// The register that holds the invocation which the thread is running.
pub(super) const INVOCATION: &str = "%invocation";

/// A kernel with fewer instructions than this waits on memory rather than on arithmetic.
const MEMORY_BOUND: usize = 200;

/// Unless told that one block is enough, ptxas spills to fit more. It does so for long arithmetic in
/// functions, and for field elements in a local array, such as a hash's state.
fn needs_all_registers(program: &Program) -> bool {
    let has_state = program.arrays.iter().any(|array| array.space == Space::Local);
    program.any(|step| matches!(step.op, Op::Call(_)) || has_state && matches!(step.op, Op::Field(..)))
}

/// Whether no invocation can tell which others share its workgroup.
fn ignores_groups(program: &Program) -> bool {
    !program.is_cooperative() && !program.any(|step| matches!(step.op, Op::Builtin(Builtin::Local | Builtin::Group)))
}

/// Thread coarsening: how many consecutive invocations a thread runs. With one 4-byte access a thread, a large GPU
/// cannot keep enough bytes in flight to fill its bus, so a memory-bound kernel moves its elements 16 bytes at a time.
pub(super) fn unroll(program: &Program) -> u32 {
    let mut instructions = 0;
    program.walk(|_| instructions += 1);
    let is_short = instructions < MEMORY_BOUND && !program.any(|step| matches!(step.op, Op::Loop(_) | Op::Atomic(..)));
    let narrowest =
        program.buffers.iter().filter(|buffer| buffer.windowed).map(|buffer| buffer.layout.size.trailing_zeros()).min();
    narrowest.filter(|_| is_short && ignores_groups(program)).map_or(1, |zeros| 16 >> zeros.clamp(1, 4))
}

impl Printer<'_> {
    /// The block of words from `word` on.
    pub(super) fn word(&mut self, word: usize, ty: Type) -> String {
        let (load, start) = if self.words_in_memory { ("ld.global.nc", "%words") } else { ("ld.param", "words") };
        self.compute(ty, &format!("{load}.{}", bits(ty)), format_args!("[{start}+{}]", word * 4))
    }

    fn pointer(&mut self, label: &str) {
        let generic = self.compute(Type::U64, "ld.param.u64", format_args!("[{label}]"));
        self.line(format_args!(".reg .b64 %{label}"));
        self.line(format_args!("cvta.to.global.u64 %{label}, {generic}"));
    }

    /// Prints the statements of the entry point, and gives its header.
    pub(super) fn entry(&mut self, block_size: u32, unroll: u32) -> String {
        let program = self.program;
        let mut parameters =
            vec![format!(".param .align 8 .b8 words[{}]", (word_count(program) * 4).next_multiple_of(8))];
        if self.words_in_memory {
            parameters[0] = ".param .u64 words".into();
            self.pointer("words");
        }
        for buffer in 0..program.buffers.len() {
            parameters.push(format!(".param .u64 buffer{buffer}"));
            self.pointer(&format!("buffer{buffer}"));
            let len = self.word(length_word(program, buffer), Type::U32);
            self.line(format_args!(".reg .b32 %len{buffer}"));
            self.line(format_args!("mov.b32 %len{buffer}, {len}"));
        }
        let [block, local] = ["%ctaid.x", "%tid.x"].map(|special| self.compute(Type::U32, "mov.u32", special));
        let thread = self.compute(Type::U32, "mad.lo.u32", format_args!("{block}, {block_size}, {local}"));
        self.line(format_args!(".reg .b32 {INVOCATION}"));
        self.line(format_args!("mul.lo.u32 {INVOCATION}, {thread}, {unroll}"));

        if program.group_size.is_some() && unroll == 1 {
            self.clear_shared_memory(&local, block_size);
            self.statements(&program.body, "");
        } else {
            self.independent_invocations(unroll);
        }
        let blocks = if needs_all_registers(program) { "\n.minnctapersm 1" } else { "" };
        format!(".visible .entry {ENTRY}(\n    {}\n)\n.maxntid {block_size}, 1, 1{blocks}", parameters.join(",\n    "))
    }

    fn clear_shared_memory(&mut self, local: &str, block_size: u32) {
        let shared = crate::workgroup::arrays_to_clear(self.program);
        for &array in &shared {
            let (top, done, zeros) = (self.label(), self.label(), self.zeros(4));
            let start = self.compute(Type::U64, "mov.u64", format_args!("array{array}"));
            let index = self.compute(Type::U32, "mov.b32", local);
            let len = self.program.arrays[array as usize].bytes().div_ceil(16);
            self.place(&top);
            self.branch_unless("lt", &index, &len.to_string(), &done);
            let address = self.compute(Type::U64, "mad.wide.u32", format_args!("{index}, 16, {start}"));
            self.transfer(Memory::Array(array), "", &address, &zeros, true);
            self.line(format_args!("add.u32 {index}, {index}, {block_size}"));
            self.line(format_args!("bra {top}"));
            self.place(&done);
        }
        if !shared.is_empty() {
            self.line("bar.sync 0");
        }
    }

    fn branch_unless(&mut self, comparison: &str, a: &str, b: &str, label: &str) {
        let holds = self.compute(Type::Bool, &format!("setp.{comparison}.u32"), format_args!("{a}, {b}"));
        self.line(format_args!("@!{holds} bra {label}"));
    }

    /// A whole run at once if it lies within every buffer, and else its invocations one by one.
    fn independent_invocations(&mut self, unroll: u32) {
        let (program, singly, done) = (self.program, self.label(), self.label());
        let count = self.word(program.uniforms.len(), Type::U32);
        let end = self.compute(Type::U32, "add.u32", format_args!("{INVOCATION}, {unroll}"));
        if unroll > 1 {
            self.branch_unless("le", &end, &count, &singly);
            self.whole_run(unroll as usize, &end, &singly);
            self.line(format_args!("bra {done}"));
        }
        self.place(&singly);
        self.branch_unless("lt", INVOCATION, &count, &done);
        self.statements(&program.body, "");
        if unroll > 1 {
            self.line(format_args!("add.u32 {INVOCATION}, {INVOCATION}, 1"));
            self.branch_unless("ge", INVOCATION, &end, &singly);
        }
        self.place(&done);
    }

    fn whole_run(&mut self, unroll: usize, end: &str, otherwise: &str) {
        let program = self.program;
        let windows = || (0..).zip(&program.buffers).filter(|(_, buffer)| buffer.windowed);
        windows().for_each(|(index, _)| self.branch_unless("le", end, &format!("%len{index}"), otherwise));
        let (mut words, mut outputs) = (vec![Vec::new(); program.buffers.len()], Vec::new());
        for (index, buffer) in windows() {
            let address = self.address(Memory::Buffer(index), INVOCATION);
            let held = self.zeros(unroll * buffer.layout.size / 4);
            if !program.overwrites(index) {
                self.transfer(Memory::Buffer(index), "", &address, &held, false);
            }
            if buffer.writable {
                outputs.push((index, address));
            }
            words[index as usize] = held;
        }
        for place in 0..unroll {
            self.run = Some((place, words.clone()));
            self.statements(&program.body, "");
            self.line(format_args!("add.u32 {INVOCATION}, {INVOCATION}, 1"));
        }
        self.run = None;
        for (index, address) in outputs {
            self.transfer(Memory::Buffer(index), "", &address, &words[index as usize], true);
        }
    }
}
