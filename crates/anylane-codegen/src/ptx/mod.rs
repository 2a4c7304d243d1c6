//! Prints a kernel as PTX, which NVIDIA's driver compiles with no toolkit.
//!
//! The first parameter is a block of words: the program's uniforms, the number of invocations in the dispatch, and
//! the number of elements in each buffer. A pointer to each buffer follows, aligned to 16 bytes.

mod arithmetic;
mod entry;
mod field;
mod memory;
mod statement;

use std::fmt::{Display, Write};

use anylane_kernel::ir::{Block, Bounds, Op, Program, Type, Value};
use anylane_kernel::passes::{self, FieldStyle, Target};

use crate::text::{self, GROUP_SIZE};

/// The entry point's name.
pub const ENTRY: &str = "anylane";
/// The version of PTX that is printed: the first with sm_70, which CUDA 9.0 brought.
pub const VERSION: &str = "6.0";
/// The oldest compute capability that the code runs on, as ten times its number.
pub const OLDEST_ARCHITECTURE: i32 = 70;

const WARP: u32 = 32;
/// All the parameters have 4 KiB, so a larger block of words is passed by pointer.
const WORD_BYTES: usize = 3072;

/// A printed kernel.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Module {
    /// The PTX.
    pub text: String,
    /// The threads in a block.
    pub block_size: u32,
    /// The invocations that each thread runs.
    pub unroll: u32,
    /// The shared memory that it needs.
    pub shared_bytes: usize,
    /// Whether the first parameter points to the words, instead of holding them.
    pub words_in_memory: bool,
    /// Whether it has functions besides the entry point.
    pub has_calls: bool,
}

struct Printer<'a> {
    program: &'a Program,
    bounds: Bounds,
    words_in_memory: bool,
    /// The statements of the function that is being printed.
    code: String,
    /// How many temporary predicates, 32-bit and 64-bit registers it has.
    temporaries: [usize; 3],
    labels: usize,
    /// While a thread runs several invocations: which one this is, and the words of all their elements in each buffer.
    run: Option<(usize, Vec<Vec<String>>)>,
}

/// Prints `program`.
pub fn print(program: &Program) -> Result<Module, String> {
    let program = &passes::for_gpus(program)?;
    let whole_warps = program.group_size.is_some_and(|size| size.is_multiple_of(WARP));
    let shuffle_width = if whole_warps { WARP } else { 0 };
    let target = Target { lowering: arithmetic::lowering, calls: true, groups: true, shuffle_width };
    let outlined = field::is_too_long(program).then(|| passes::outline_fields(program, FieldStyle::Native));
    let program = &passes::lower(outlined.transpose()?.as_ref().unwrap_or(program), &target)?;
    let (bounds, words_in_memory) = (Bounds::new(program), word_count(program) * 4 > WORD_BYTES);
    let mut printer =
        Printer { program, bounds, words_in_memory, code: String::new(), temporaries: [0; 3], labels: 0, run: None };

    let mut text = format!(".version {VERSION}\n.target sm_{OLDEST_ARCHITECTURE}\n.address_size 64\n\n");
    for (index, array) in program.arrays.iter().enumerate() {
        if let Some(bytes) = array.contents() {
            let bytes: Vec<String> = bytes.iter().map(u8::to_string).collect();
            text += &format!(".global .align 16 .b8 array{index}[{}] = {{{}}};\n", bytes.len(), bytes.join(", "));
        }
    }
    for (index, function) in text::functions(program) {
        let header = printer.function(index, function);
        text += &printer.finish(&header, function);
    }
    let (block_size, unroll) = (program.group_size.unwrap_or(GROUP_SIZE), entry::unroll(program));
    let header = printer.entry(block_size, unroll);
    text += &printer.finish(&header, &program.body);
    let has_calls = program.any(|instruction| matches!(instruction.op, Op::Call(_)));
    Ok(Module { text, block_size, unroll, shared_bytes: text::shared_bytes(program), words_in_memory, has_calls })
}

/// The size of each parameter of the kernel `name` in another compiler's PTX, if it has that kernel.
pub fn parameter_sizes(text: &str, name: &str) -> Option<Vec<usize>> {
    let list =
        text.split(".entry ").skip(1).find_map(|entry| entry.strip_prefix(name)?.trim_start().strip_prefix('('))?;
    // A parameter is such as `.param .u64 .ptr .align 1 name`, or `.param .align 8 .b8 name[32]`.
    let size = |parameter: &str| {
        let width = |word: &str| word.strip_prefix('.')?.strip_prefix(['b', 'u', 's', 'f'])?.parse::<usize>().ok();
        let count = parameter.split_once('[').map_or(Some(1), |(_, count)| count.split(']').next()?.parse().ok());
        Some(parameter.split_whitespace().find_map(width)? / 8 * count?)
    };
    list.split(')').next()?.split(',').filter(|parameter| !parameter.trim().is_empty()).map(size).collect()
}

fn word_count(program: &Program) -> usize {
    text::length_word(program, program.buffers.len())
}

/// Registers are untyped bits, which every instruction of their width takes.
fn class(ty: Type) -> usize {
    usize::from(ty != Type::Bool) + usize::from(ty.is_wide())
}

const CLASSES: [&str; 3] = ["pred", "b32", "b64"];

/// The type suffix of an instruction that only moves bits.
fn bits(ty: Type) -> &'static str {
    CLASSES[class(ty)]
}

/// A register, or a number written out.
fn name(value: Value) -> String {
    match value {
        Value::Ssa(ty, id) => format!("%{}{id}", ["p", "r", "d"][class(ty)]),
        Value::Constant(Type::F32, bits) => format!("0f{bits:08X}"),
        Value::Constant(Type::F64, bits) => format!("0d{bits:016X}"),
        Value::Constant(_, bits) => format!("{bits:#x}"),
    }
}

impl Printer<'_> {
    fn line(&mut self, statement: impl Display) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.code, "    {statement};");
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("$L{}", self.labels)
    }

    fn place(&mut self, label: &str) {
        self.code.extend([label, ":\n"]);
    }

    fn temporary(&mut self, ty: Type) -> String {
        self.temporaries[class(ty)] += 1;
        format!("%{}{}", ["tp", "tr", "td"][class(ty)], self.temporaries[class(ty)] - 1)
    }

    /// A new temporary, set by `instruction` from `operands`.
    fn compute(&mut self, ty: Type, instruction: &str, operands: impl Display) -> String {
        let result = self.temporary(ty);
        self.line(format_args!("{instruction} {result}, {operands}"));
        result
    }

    fn assign(&mut self, to: &str, value: Value) {
        match value {
            Value::Constant(Type::Bool, truth) => self.line(format_args!("setp.ne.u32 {to}, {truth}, 0")),
            Value::Constant(ty, number) => self.line(format_args!("mov.{} {to}, {number:#x}", bits(ty))),
            Value::Ssa(ty, _) => self.line(format_args!("mov.{} {to}, {}", bits(ty), name(value))),
        }
    }

    fn copy(&mut self, value: Value) -> String {
        let copy = self.temporary(value.ty());
        self.assign(&copy, value);
        copy
    }

    /// `value` where only a register will do.
    fn register(&mut self, value: Value) -> String {
        if value.constant().is_some() { self.copy(value) } else { name(value) }
    }

    /// As [`Self::register`], with a predicate as a word that is 0 or 1.
    fn number(&mut self, value: Value) -> String {
        let register = self.register(value);
        if value.ty() == Type::Bool {
            self.compute(Type::U32, "selp.b32", format_args!("1, 0, {register}"))
        } else {
            register
        }
    }

    /// Defines `value` from such a register.
    fn define(&mut self, value: Value, number: &str) {
        match value.ty() {
            Type::Bool => self.line(format_args!("setp.ne.u32 {}, {number}, 0", name(value))),
            ty => self.line(format_args!("mov.{} {}, {number}", bits(ty), name(value))),
        }
    }

    /// The function whose statements have been printed, with its declarations.
    fn finish(&mut self, header: &str, body: &Block) -> String {
        let (code, temporaries) = (std::mem::take(&mut self.code), std::mem::take(&mut self.temporaries));
        for ((class, count), prefix) in CLASSES.into_iter().zip(temporaries).zip(["p", "r", "d"]) {
            self.line(format_args!(".reg .{class} %{prefix}<{}>", self.program.value_count.max(1)));
            self.line(format_args!(".reg .{class} %t{prefix}<{}>", count.max(1)));
        }
        self.declare_arrays(body);
        format!("\n{header}\n{{\n{}{code}    ret;\n}}\n", std::mem::take(&mut self.code))
    }
}
