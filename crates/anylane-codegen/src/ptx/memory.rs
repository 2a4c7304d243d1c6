//! Loads and stores in PTX: an element moves as words, up to 16 bytes at a time, and its fields are cut from those.

use anylane_kernel::ir::{Atomic, Block, Field, Memory, Operation, Space, Type, Value};

use super::arithmetic::suffix;
use super::{Printer, name};

impl Printer<'_> {
    /// Declares the shared and local arrays of one function.
    pub(super) fn declare_arrays(&mut self, body: &Block) {
        for index in body.arrays() {
            let bytes = self.program.arrays[index as usize].bytes().next_multiple_of(16);
            let space = self.space(Memory::Array(index));
            if space != "global" {
                self.line(format_args!(".{space} .align 16 .b8 array{index}[{bytes}]"));
            }
        }
    }

    pub(super) fn space(&self, memory: Memory) -> &'static str {
        let Memory::Array(index) = memory else { return "global" };
        match self.program.arrays[index as usize].space {
            Space::Shared => "shared",
            Space::Local => "local",
            Space::Table(_) => "global",
        }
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

    /// One `ld` or `st`. What cannot change may come through the read-only cache.
    fn access(&mut self, memory: Memory, guard: &str, ty: &str, place: &str, registers: &str, stores: bool) {
        let (space, cache) = (self.space(memory), if self.program.is_read_only(memory) { ".nc" } else { "" });
        match stores {
            true => self.line(format_args!("{guard}st.{space}.{ty} [{place}], {registers}")),
            false => self.line(format_args!("{guard}ld.{space}{cache}.{ty} {registers}, [{place}]")),
        }
    }

    /// Loads or stores an element that is not whole words, a field at a time.
    fn transfer_fields(&mut self, memory: Memory, index: Value, registers: &[String], stores: bool) {
        let (guard, address) = self.locate(memory, index);
        for (Field { offset, bytes, .. }, register) in self.program.layout(memory).fields.iter().zip(registers) {
            self.access(memory, &guard, &format!("u{}", bytes * 8), &format!("{address}+{offset}"), register, stores);
        }
    }

    /// Loads or stores `words` at an address that is a multiple of their size, or of 16.
    pub(super) fn transfer(&mut self, memory: Memory, guard: &str, address: &str, words: &[String], stores: bool) {
        let width = 1 << words.len().trailing_zeros().min(2);
        for (index, words) in words.chunks(width).enumerate() {
            let (ty, words) = match words {
                [word] => ("b32".into(), word.clone()),
                _ => (format!("v{width}.b32"), format!("{{{}}}", words.join(", "))),
            };
            self.access(memory, guard, &ty, &format!("{address}+{}", index * width * 4), &words, stores);
        }
    }

    fn extract(&mut self, words: &[String], start: usize, field: &Field) -> String {
        let (offset, word) = (start + field.offset, &words[(start + field.offset) / 4]);
        match field.bytes {
            8 => self.compute(Type::U64, "mov.b64", format_args!("{{{word}, {}}}", words[offset / 4 + 1])),
            4 => word.clone(),
            bytes => self.compute(Type::U32, "bfe.u32", format_args!("{word}, {}, {}", offset % 4 * 8, bytes * 8)),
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
                let fields = self.zeros(layout.fields.len());
                self.transfer_fields(memory, index, &fields, false);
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
        if !layout.size.is_multiple_of(4) {
            return self.transfer_fields(memory, index, numbers, true);
        }
        let ((guard, address), words) = (self.locate(memory, index), self.zeros(layout.size / 4));
        fields.for_each(|(field, number)| self.insert(&words, 0, field, number));
        self.transfer(memory, &guard, &address, &words, true);
    }

    pub(super) fn atomic(&mut self, memory: Memory, atomic: Atomic, operands: &[Value], result: Value) {
        let operation = match atomic {
            Atomic::Combine(Operation::Add) => format!("add.u{}", result.ty().bits()),
            Atomic::Combine(Operation::Min) => format!("min.{}", suffix(result.ty())),
            Atomic::Combine(Operation::Max) => format!("max.{}", suffix(result.ty())),
            Atomic::Combine(bitwise) => format!("{bitwise:?}.b32").to_lowercase(),
            Atomic::Exchange => "exch.b32".into(),
            Atomic::CompareExchange => format!("cas.b{}", result.ty().bits()),
        };
        let ((guard, address), space) = (self.locate(memory, operands[0]), self.space(memory));
        let values = operands[1..].iter().map(|&value| name(value)).collect::<Vec<_>>().join(", ");
        self.define(result, "0");
        self.line(format_args!("{guard}atom.{space}.{operation} {}, [{address}], {values}", name(result)));
    }
}
