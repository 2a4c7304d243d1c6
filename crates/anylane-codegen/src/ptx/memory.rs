//! Loads and stores in PTX: an element moves as words, up to 16 bytes at a time, and its fields are cut from those.

use std::collections::BTreeSet;

use anylane_kernel::ir::{Atomic, Block, Field, Memory, Operation, Space, Type, Value};

use super::arithmetic::suffix;
use super::{Printer, name};

impl Printer<'_> {
    /// Declares the shared and local arrays of one function.
    pub(super) fn declare_arrays(&mut self, body: &Block) {
        for index in self.arrays_of(body) {
            let (bytes, space) =
                (self.program.arrays[index as usize].bytes().next_multiple_of(16), self.space(Memory::Array(index)));
            if space != "global" {
                self.line(format_args!(".{space} .align 16 .b8 array{index}[{bytes}]"));
            }
        }
    }

    pub(super) fn arrays_of(&self, body: &Block) -> BTreeSet<u32> {
        let mut arrays = BTreeSet::new();
        body.walk(&mut |instruction| {
            if let Some(Memory::Array(index)) = instruction.memory() {
                arrays.insert(index);
            }
        });
        arrays
    }

    pub(super) fn space(&self, memory: Memory) -> &'static str {
        let Memory::Array(index) = memory else { return "global" };
        match self.program.arrays[index as usize].space {
            Space::Shared => "shared",
            Space::Local => "local",
            Space::Table(_) => "global",
        }
    }

    /// The start of a load from `memory`. What cannot change may come through the read-only cache.
    fn loading(&self, memory: Memory) -> String {
        format!("ld.{}{}", self.space(memory), if self.program.is_read_only(memory) { ".nc" } else { "" })
    }

    pub(super) fn address(&mut self, memory: Memory, index: &str) -> String {
        let start = match memory {
            Memory::Buffer(buffer) => format!("%buffer{buffer}"),
            Memory::Array(array) => self.compute(Type::U64, "mov.u64", format_args!("array{array}")),
        };
        self.compute(Type::U64, "mad.wide.u32", format_args!("{index}, {}, {start}", self.program.layout(memory).size))
    }

    /// The prefix that makes an instruction run only if `index` is in bounds, and the element's address.
    fn locate(&mut self, memory: Memory, index: Value) -> (String, String) {
        // Added last, a constant becomes part of the instruction, and neighbouring accesses share one register.
        if let Some((base, offset)) = self.bounds.inside(memory, index) {
            let (base, bytes) = (self.register(base), offset as usize * self.program.layout(memory).size);
            let start = self.address(memory, &base);
            return (String::new(), self.compute(Type::U64, "add.u64", format_args!("{start}, {bytes}")));
        }
        let len = match memory {
            Memory::Buffer(buffer) => format!("%len{buffer}"),
            Memory::Array(array) => self.program.arrays[array as usize].len.to_string(),
        };
        let index = self.register(index);
        let inside = self.compute(Type::Bool, "setp.lt.u32", format_args!("{index}, {len}"));
        (format!("@{inside} "), self.address(memory, &index))
    }

    pub(super) fn zeros(&mut self, count: usize) -> Vec<String> {
        (0..count).map(|_| self.compute(Type::U32, "mov.b32", 0)).collect()
    }

    pub(super) fn halves(&mut self, wide: &str) -> [String; 2] {
        let halves = [(); 2].map(|()| self.temporary(Type::U32));
        self.line(format_args!("mov.b64 {{{}}}, {wide}", halves.join(", ")));
        halves
    }

    /// Loads or stores `words` at an address that is a multiple of their size, or of 16.
    pub(super) fn transfer(&mut self, memory: Memory, guard: &str, address: &str, words: &[String], stores: bool) {
        let width = 1 << words.len().trailing_zeros().min(2);
        for (index, words) in words.chunks(width).enumerate() {
            let (ty, words) = if width == 1 {
                ("b32".into(), words.concat())
            } else {
                (format!("v{width}.b32"), format!("{{{}}}", words.join(", ")))
            };
            let place = format!("[{address}+{}]", index * width * 4);
            match stores {
                true => self.line(format_args!("{guard}st.{}.{ty} {place}, {words}", self.space(memory))),
                false => self.line(format_args!("{guard}{}.{ty} {words}, {place}", self.loading(memory))),
            }
        }
    }

    fn extract(&mut self, words: &[String], start: usize, field: &Field) -> String {
        let offset = start + field.offset;
        match field.bytes {
            8 => self.compute(Type::U64, "mov.b64", format_args!("{{{}}}", words[offset / 4..][..2].join(", "))),
            4 => words[offset / 4].clone(),
            bytes => self.compute(
                Type::U32,
                "bfe.u32",
                format_args!("{}, {}, {}", words[offset / 4], offset % 4 * 8, bytes * 8),
            ),
        }
    }

    fn insert(&mut self, words: &[String], start: usize, field: &Field, number: &str) {
        let (offset, word) = (start + field.offset, &words[(start + field.offset) / 4]);
        match field.bytes {
            8 => self.line(format_args!("mov.b64 {{{word}, {}}}, {number}", words[offset / 4 + 1])),
            4 => self.line(format_args!("mov.b32 {word}, {number}")),
            bytes => self.line(format_args!("bfi.b32 {word}, {number}, {word}, {}, {}", offset % 4 * 8, bytes * 8)),
        }
    }

    /// The words that already hold this invocation's element, and the byte at which it starts in them.
    fn in_run(&self, memory: Memory) -> Option<(Vec<String>, usize)> {
        let (Memory::Buffer(buffer), Some((place, words))) = (memory, &self.run) else { return None };
        Some((words[buffer as usize].clone(), place * self.program.layout(memory).size))
            .filter(|(words, _)| !words.is_empty())
    }

    /// A register for each field of the element at `index`.
    pub(super) fn load(&mut self, memory: Memory, index: Value) -> Vec<String> {
        let layout = self.program.layout(memory);
        let (words, start) = match self.in_run(memory) {
            Some(held) => held,
            None if layout.size.is_multiple_of(4) => {
                let ((guard, address), words) = (self.locate(memory, index), self.zeros(layout.size / 4));
                self.transfer(memory, &guard, &address, &words, false);
                (words, 0)
            }
            None => {
                let ((guard, address), fields) = (self.locate(memory, index), self.zeros(layout.fields.len()));
                for (field, register) in layout.fields.iter().zip(&fields) {
                    self.line(format_args!(
                        "{guard}{}.u{} {register}, [{address}+{}]",
                        self.loading(memory),
                        field.bytes * 8,
                        field.offset
                    ));
                }
                return fields;
            }
        };
        layout.fields.iter().map(|field| self.extract(&words, start, field)).collect()
    }

    pub(super) fn store(&mut self, memory: Memory, index: Value, numbers: &[String]) {
        let layout = self.program.layout(memory);
        let fields = layout.fields.iter().zip(numbers);
        if let Some((words, start)) = self.in_run(memory) {
            return fields.for_each(|(field, number)| self.insert(&words, start, field, number));
        }
        let (guard, address) = self.locate(memory, index);
        if layout.size.is_multiple_of(4) {
            let words = self.zeros(layout.size / 4);
            fields.for_each(|(field, number)| self.insert(&words, 0, field, number));
            return self.transfer(memory, &guard, &address, &words, true);
        }
        for (field, number) in fields {
            self.line(format_args!(
                "{guard}st.{}.u{} [{address}+{}], {number}",
                self.space(memory),
                field.bytes * 8,
                field.offset
            ));
        }
    }

    pub(super) fn atomic(&mut self, memory: Memory, atomic: Atomic, operands: &[Value], result: Value) {
        let operation = match atomic {
            Atomic::Combine(Operation::Add) => "add.u32".into(),
            Atomic::Combine(Operation::Min) => format!("min.{}", suffix(result.ty())),
            Atomic::Combine(Operation::Max) => format!("max.{}", suffix(result.ty())),
            Atomic::Combine(bitwise) => format!("{bitwise:?}.b32").to_lowercase(),
            Atomic::Exchange => "exch.b32".into(),
            Atomic::CompareExchange => "cas.b32".into(),
        };
        let (guard, address) = self.locate(memory, operands[0]);
        let values: Vec<String> = operands[1..].iter().map(|&value| name(value)).collect();
        self.define(result, "0");
        self.line(format_args!(
            "{guard}atom.{}.{operation} {}, [{address}], {}",
            self.space(memory),
            name(result),
            values.join(", ")
        ));
    }
}
