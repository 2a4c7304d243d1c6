//! Buffers and arrays in WGSL, which has no type narrower than a word and its own rules of layout.
//!
//! A buffer's element is a struct of words, so that it lies as it does on the host. Where elements do not fill whole
//! words, neighbours share one, and a store changes its own bytes atomically. Other arrays are one for each field.

use anylane_kernel::ir::{Atomic, Field, Layout, Memory, Op, Program, Space, Type, Value};

use super::expression::name;
use super::{Features, Printer};
use crate::text::Statements;

/// A table is rows of this many entries, since WGSL promises no longer constant array than 2,047.
const ROW: usize = 1024;

/// A bound on the workgroup memory of `program`, which WebGPU rounds up to 16 bytes.
pub(super) fn shared_bytes(program: &Program) -> usize {
    let shared = program.arrays.iter().filter(|array| array.space == Space::Shared);
    let columns = shared.flat_map(|array| array.layout.types().map(|ty| array.len * ty.bits() / 8));
    columns.map(|bytes| bytes.next_multiple_of(16) as usize).sum()
}

fn is_in_words(layout: &Layout) -> bool {
    layout.size.is_multiple_of(4)
}

/// The members of an element's struct: their offsets and types.
fn members(layout: &Layout) -> Vec<(usize, Type)> {
    let within =
        |offset: usize| layout.fields.iter().find(|field| (field.offset..field.offset + field.bytes).contains(&offset));
    let member = |offset| match within(offset).filter(|field| field.bytes >= 4) {
        Some(field) => (field.offset == offset).then_some((offset, field.ty)),
        None => Some((offset, Type::U32)),
    };
    (0..layout.size).step_by(4).filter_map(member).collect()
}

fn low_bytes(field: &Field) -> String {
    format!("{:#x}u", (1u32 << (8 * field.bytes)) - 1)
}

/// The buffers and arrays whose words have an atomic type.
pub(super) fn atomics(program: &Program) -> Vec<Memory> {
    let shares_words = |&memory: &Memory| !is_in_words(program.layout(memory)) && !program.is_read_only(memory);
    let mut atomics: Vec<_> = (0..program.buffers.len() as u32).map(Memory::Buffer).filter(shares_words).collect();
    program.walk(|instruction| match instruction.op {
        Op::Atomic(memory, ..) if !atomics.contains(&memory) => atomics.push(memory),
        _ => {}
    });
    atomics
}

impl Printer<'_> {
    pub(super) fn declare_memory(&mut self, features: Features) -> Result<(), String> {
        let program = self.program;
        for (index, buffer) in (0..).zip(&program.buffers) {
            let mut element = self.word_type(Memory::Buffer(index), Type::U32);
            if is_in_words(&buffer.layout) {
                let member = |(offset, ty)| format!("m{offset}: {}", self.word_type(Memory::Buffer(index), ty));
                let members: Vec<_> = members(&buffer.layout).into_iter().map(member).collect();
                element = format!("Element{index}");
                self.line(format_args!("struct {element} {{ {} }}", members.join(", ")));
            }
            let (binding, access) = (index + 1, if buffer.writable { "read_write" } else { "read" });
            let variable = format!("var<storage, {access}> buffer{index}: array<{element}>");
            self.line(format_args!("@group(0) @binding({binding}) {variable};"));
        }
        // Metal takes each variable in workgroup memory as one of a kernel's 31 arguments, so they are one struct.
        let mut shared = Vec::new();
        for (index, array) in (0..).zip(&program.arrays) {
            for (field, ty) in array.layout.types().enumerate() {
                let declared = format!("array<{}, {}>", self.word_type(Memory::Array(index), ty), array.len);
                let label = format!("array{index}_{field}");
                match &array.space {
                    Space::Shared => shared.push(format!("{label}: {declared}")),
                    Space::Local => self.line(format_args!("var<private> {label}: {declared};")),
                    Space::Table(leaves) => {
                        let column = leaves[field..].iter().step_by(array.layout.fields.len());
                        let held = self.table_type(Memory::Array(index), field);
                        if held == Type::U64 && !features.int64 {
                            return Err("a table of `f64` with an infinity or a NaN needs 64-bit integers, which this device lacks".into());
                        }
                        let mut values: Vec<_> = column.map(|&bits| Value::Constant(held, bits)).collect();
                        let width = values.len().min(ROW);
                        values.resize(values.len().next_multiple_of(width), Value::Constant(held, 0));
                        let row = |values| format!("array<{}, {width}>({})", held.name(), self.list(values));
                        let rows: Vec<_> = values.chunks(width).map(row).collect();
                        let table = if rows.len() == 1 { rows.concat() } else { format!("array({})", rows.join(", ")) };
                        self.line(format_args!("const {label} = {table};"));
                    }
                }
            }
        }
        if !shared.is_empty() {
            self.line(format_args!("struct GroupMemory {{ {} }}", shared.join(", ")));
            self.line("var<workgroup> group_memory: GroupMemory;");
        }
        Ok(())
    }

    /// The type in which an array holds a field: a table with an infinity or a NaN holds its bits.
    fn table_type(&self, memory: Memory, field: usize) -> Type {
        let layout = self.program.layout(memory);
        let ty = layout.fields[field].ty;
        let Memory::Array(index) = memory else { return ty };
        let Space::Table(leaves) = &self.program.arrays[index as usize].space else { return ty };
        let is_finite = |&bits: &u64| {
            if ty.is_wide() { f64::from_bits(bits).is_finite() } else { f32::from_bits(bits as u32).is_finite() }
        };
        let mut column = leaves[field..].iter().step_by(layout.fields.len());
        if ty.is_float() && !column.all(is_finite) { ty.unsigned() } else { ty }
    }

    fn word_type(&self, memory: Memory, ty: Type) -> String {
        if self.atomics.contains(&memory) { format!("atomic<{}>", ty.name()) } else { ty.name().into() }
    }

    /// The variable that holds a field of the element at `index`, and for a narrow field the bit at which it starts.
    fn place(&self, memory: Memory, field: usize) -> (String, Option<String>) {
        let layout = self.program.layout(memory);
        let Field { offset, bytes, .. } = layout.fields[field];
        match memory {
            Memory::Array(number) => {
                let (array, label) = (&self.program.arrays[number as usize], format!("array{number}_{field}"));
                let place = match array.space {
                    Space::Shared => format!("group_memory.{label}[index]"),
                    Space::Table(_) if array.len as usize > ROW => format!("{label}[index / {ROW}u][index % {ROW}u]"),
                    _ => format!("{label}[index]"),
                };
                (place, None)
            }
            Memory::Buffer(buffer) if is_in_words(layout) => (
                format!("buffer{buffer}[index].m{}", offset / 4 * 4),
                (bytes < 4).then(|| format!("{}u", offset % 4 * 8)),
            ),
            Memory::Buffer(buffer) => {
                let byte = format!("(index * {}u + {offset}u)", layout.size);
                (format!("buffer{buffer}[{byte} >> 2u]"), Some(format!("(({byte} & 3u) << 3u)")))
            }
        }
    }

    /// This and the other accesses are to the element at the variable `index`.
    pub(super) fn load(&mut self, memory: Memory, results: &[Value]) {
        for (number, (field, &result)) in self.program.layout(memory).fields.iter().zip(results).enumerate() {
            let (mut value, start) = self.place(memory, number);
            if self.atomics.contains(&memory) {
                value = format!("atomicLoad(&{value})");
            }
            if let Some(start) = start {
                value = format!("{}(({value} >> {start}) & {})", field.ty.name(), low_bytes(field));
            } else if self.table_type(memory, number) != field.ty {
                value = format!("bitcast<{}>({value})", field.ty.name());
            }
            self.line(format_args!("{} = {value};", name(result)));
        }
    }

    pub(super) fn store(&mut self, memory: Memory, values: &[Value]) {
        let mut words: Vec<(String, String)> = Vec::new();
        for (number, (field, &value)) in self.program.layout(memory).fields.iter().zip(values).enumerate() {
            let (place, start) = self.place(memory, number);
            let narrowed = |start| format!("((u32({}) & {}) << {start})", name(value), low_bytes(field));
            let placed = start.as_ref().map_or(name(value), narrowed);
            match (self.atomics.contains(&memory), start, words.iter_mut().find(|word| word.0 == place)) {
                (true, Some(start), _) => {
                    self.line(format_args!("atomicAnd(&{place}, ~({} << {start}));", low_bytes(field)));
                    self.line(format_args!("atomicOr(&{place}, {placed});"));
                }
                (true, None, _) => self.line(format_args!("atomicStore(&{place}, {placed});")),
                (false, _, Some((_, word))) => *word = format!("{word} | {placed}"),
                (false, _, None) => words.push((place, placed)),
            }
        }
        words.into_iter().for_each(|(place, word)| self.line(format_args!("{place} = {word};")));
    }

    pub(super) fn atomic(&mut self, memory: Memory, atomic: Atomic, operands: &[Value], result: Value) {
        let arguments = format!("&{}, {}", self.place(memory, 0).0, self.list(&operands[1..]));
        let result = name(result);
        match atomic {
            Atomic::Combine(operation) => self.line(format_args!("{result} = atomic{operation:?}({arguments});")),
            Atomic::Exchange => self.line(format_args!("{result} = atomicExchange({arguments});")),
            // WGSL has only the weak form, which may fail spuriously.
            Atomic::CompareExchange => {
                self.line("loop {");
                self.line(format_args!("let outcome = atomicCompareExchangeWeak({arguments});"));
                self.line(format_args!("{result} = outcome.old_value;"));
                self.line(format_args!("if outcome.exchanged || {result} != {} {{ break; }}", name(operands[1])));
                self.line("}");
            }
        }
    }
}
