//! Prints a kernel as CUDA C++, HIP or OpenCL C 1.2, which differ by a table and need no header.
//!
//! The kernel's first parameter is a struct of 32-bit words: the program's, the number of invocations in the
//! dispatch, and the number of elements in each buffer; in OpenCL, then where each buffer starts, in
//! [`START_UNIT`]s. A pointer to the bytes of each buffer follows, and must be a multiple of 16.
//! A kernel without a workgroup size of its own runs in groups of any size up to [`Source`]'s.
//!
//! No source can ask OpenCL for correctly rounded `f32` quotients and roots: that takes the build option
//! `-cl-fp32-correctly-rounded-divide-sqrt`. HIP's compiler gives them unless it is told not to.

mod dialect;
mod expression;
mod lowering;
mod memory;
mod statement;

use anylane_kernel::ir::{Op, Program, Type};

use crate::text::{self, GROUP_SIZE, Lines, Statements};
pub use dialect::Dialect;
use dialect::Spelling;

/// The kernel's name.
pub const ENTRY: &str = "anylane";

/// The unit, in bytes, of a buffer's start. Sub-buffers would need no starts, but PoCL 7.1 crashes if one is released
/// while its parent is in use.
pub const START_UNIT: usize = 128;

/// What a device has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features {
    /// `f64`.
    pub float64: bool,
    /// `i64` and `u64`.
    pub int64: bool,
    /// Atomics on those.
    pub wide_atomics: bool,
    /// Shuffles with a mask below this are native, in a dialect that has them; 0 for none.
    pub shuffle_width: u32,
}

/// A printed kernel.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Source {
    /// The translation unit.
    pub text: String,
    /// The invocations in a workgroup.
    pub group_size: u32,
    /// The workgroup memory that it declares.
    pub shared_bytes: usize,
    /// Whether the struct of words is too large for a parameter, which is then a pointer to it in global memory.
    pub words_in_memory: bool,
}

struct Printer<'a> {
    program: &'a Program,
    spelling: &'static Spelling,
    lines: Lines,
    words_in_memory: bool,
}

/// Prints `program` for a device with `features`, or says what it needs that the device lacks.
pub fn print(program: &Program, dialect: Dialect, features: Features) -> Result<Source, String> {
    let program = &lowering::lower(program, dialect.spelling(), features)?;
    let (mut printer, group_size) = (Printer::new(program, dialect), program.group_size.unwrap_or(GROUP_SIZE));
    printer.entry(group_size);
    let Printer { lines, words_in_memory, .. } = printer;
    Ok(Source { text: lines.text, group_size, shared_bytes: text::shared_bytes(program), words_in_memory })
}

/// The functions of a program, for other source to call.
pub struct Functions {
    /// Their definitions, after those of the [`TYPES`].
    pub text: String,
    /// For each call in the program's body, the name of the function, and that of the struct of its results `r0` on.
    pub calls: Vec<[String; 2]>,
}

/// The names that printed text may define for types.
pub const TYPES: [&str; 8] = ["u8", "u16", "u32", "i32", "f32", "u64", "i64", "f64"];

/// Prints `program` without its kernel.
pub fn print_functions(program: &Program, dialect: Dialect, features: Features) -> Result<Functions, String> {
    let program = &lowering::lower(program, dialect.spelling(), features)?;
    let mut calls = Vec::new();
    program.body.walk(&mut |instruction| {
        if let Op::Call(index) = instruction.op {
            calls.push([format!("function{index}"), format!("Results{index}")]);
        }
    });
    Ok(Functions { text: Printer::new(program, dialect).lines.text, calls })
}

impl<'a> Printer<'a> {
    /// Prints all that comes before the kernel.
    fn new(program: &'a Program, dialect: Dialect) -> Self {
        let spelling = dialect.spelling();
        let mut printer = Self { program, spelling, lines: Lines::default(), words_in_memory: false };
        printer.preamble();
        printer.declare_tables();
        text::functions(program).for_each(|(index, function)| printer.function(index, function));
        printer
    }

    /// Names the types as Rust does. A device that lacks a 64-bit type may refuse even its name.
    fn preamble(&mut self) {
        let Spelling { preamble, enable_double, long, .. } = self.spelling;
        preamble.iter().for_each(|line| self.line(line));
        self.line("typedef unsigned char u8;\ntypedef unsigned short u16;");
        self.line("typedef unsigned int u32;\ntypedef int i32;\ntypedef float f32;");
        if self.program.has_type(Type::is_wide) {
            self.line(format_args!("typedef unsigned {long} u64;\ntypedef {long} i64;"));
        }
        if self.program.has_wide_atomics() {
            self.spelling.wide_atomics.1.iter().for_each(|line| self.line(line));
        }
        if self.program.has_type(|ty| ty == Type::F64) {
            enable_double.iter().for_each(|line| self.line(line));
            self.line("typedef double f64;");
        }
    }

    fn entry(&mut self, group_size: u32) {
        let (program, Spelling { kernel, global, restrict, indices, .. }) = (self.program, self.spelling);
        let buffers = program.buffers.len();
        let words = text::length_word(program, buffers) + if self.spelling.has_starts { buffers } else { 0 };
        self.words_in_memory = !(self.spelling.words_fit)(4 * words, buffers);
        self.line(format_args!("typedef struct {{ u32 word[{words}]; }} Words;"));
        let mut parameters = vec![match self.words_in_memory {
            true => format!("{global}const Words* {restrict}words"),
            false => "const Words words".into(),
        }];
        parameters.extend((0..buffers).map(|buffer| self.buffer_parameter(buffer)));
        self.line(format_args!("\n{}", kernel(group_size, program.group_size.is_some())));
        self.line(format_args!("{ENTRY}({}) {{", parameters.join(", ")));
        if program.group_size.is_none() {
            self.line(format_args!("if ({} >= {}) {{ return; }}", indices[0], self.word(program.uniforms.len())));
        }
        self.declare_buffers();
        self.declare_shared(group_size);
        self.declare_locals(&program.body);
        self.statements(&program.body, &[]);
        self.line("}");
    }
}
