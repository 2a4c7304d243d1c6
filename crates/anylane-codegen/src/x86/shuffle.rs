//! Transposes between consecutive elements in memory (array of structs) and a register for each of their fields.

use anylane_kernel::ir::{Field, Layout, Type};
use iced_x86::{Mnemonic, Register};

use super::Isa;
use super::listing::{Operand, Shape, at};
use super::select::Selector;

/// A word of a register, or none where any will do.
type Pick = Option<(Operand, usize)>;

/// Whether there is vector code for a run of these elements. Beyond 16 words it would be longer than it is quick.
pub(super) fn moves_in_runs(layout: &Layout) -> bool {
    (layout.size.is_multiple_of(4) && layout.size <= 64)
        || matches!(layout.fields[..], [field] if field.bytes == layout.size)
}

impl Selector<'_> {
    /// A vector of these words.
    pub fn pick_words(&mut self, picks: &[Pick]) -> Operand {
        let (full, bytes) = (self.out.full(), (picks.len() * 4).max(16));
        let shape = Shape::Vector(full);
        let mut sources = Vec::new();
        for &(source, _) in picks.iter().flatten() {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        let word_of = |source, index: usize| {
            picks.get(index).copied().flatten().filter(|pick| pick.0 == source).map(|pick| pick.1 as u32)
        };
        let permuted = |this: &mut Self, source: Operand| {
            if (0..picks.len()).all(|index| word_of(source, index).is_none_or(|word| word as usize == index)) {
                return source.resized(full);
            }
            let indices = this.out.words(shape, |index| word_of(source, index).unwrap_or(0));
            this.out.compute(Mnemonic::Vpermps, shape, &[indices, source.resized(full)])
        };
        let result = match (self.out.isa, &sources[..]) {
            (_, []) => self.out.pattern(shape, 0),
            (Isa::Avx512, &[first, _, ..]) => {
                let result = self.out.copied(shape, first.resized(full));
                for (number, &source) in sources[1..].iter().enumerate() {
                    let kept = |index| word_of(first, index).filter(|_| number == 0).unwrap_or(index as u32);
                    let indices =
                        self.out.words(shape, |index| word_of(source, index).map_or(kept(index), |word| 16 + word));
                    self.out.update(Mnemonic::Vpermt2ps, [result, indices, source.resized(full)]);
                }
                result
            }
            (_, &[first, ..]) => sources[1..].iter().fold(permuted(self, first), |result, &source| {
                let taken = (0..8).filter(|&index| word_of(source, index).is_some()).map(|index| 1 << index).sum();
                let placed = permuted(self, source);
                self.out.compute(Mnemonic::Vblendps, shape, &[result, placed, Operand::Immediate(taken)])
            }),
        };
        result.resized(bytes)
    }

    /// The bytes in each of the registers that hold one element for every lane.
    pub fn run_register_bytes(&self, layout: &Layout) -> usize {
        if (self.lanes * layout.size).is_multiple_of(self.out.full()) { self.out.full() } else { self.lanes * 4 }
    }

    /// The fields of the elements from `address` on.
    pub fn load_run(&mut self, layout: &Layout, address: Register) -> Vec<Operand> {
        let shape = self.shape(Type::U32);
        if layout.size < 4 {
            let widen = if layout.size == 1 { Mnemonic::Vpmovzxbd } else { Mnemonic::Vpmovzxwd };
            return vec![self.out.compute(widen, shape, &[Operand::Memory(at(address, 0))])];
        }
        let bytes = self.run_register_bytes(layout);
        let offsets = (0..self.lanes * layout.size).step_by(bytes);
        let run: Vec<Operand> =
            offsets.map(|offset| self.out.copied(Shape::Vector(bytes), Operand::Memory(at(address, offset)))).collect();
        let field = |field: &Field| {
            let places = (0..self.lanes)
                .flat_map(|lane| (0..field.bytes).step_by(4).map(move |half| lane * layout.size + field.offset + half));
            let words =
                self.pick_words(&places.map(|place| Some((run[place / bytes], place % bytes / 4))).collect::<Vec<_>>());
            if field.bytes >= 4 {
                return words;
            }
            let low = self.shift(Mnemonic::Vpsrld, words, field.offset % 4 * 8);
            let kept = self.constant(Type::U32, (1 << (field.bytes * 8)) - 1);
            self.out.compute(Mnemonic::Vandps, shape, &[low, kept])
        };
        layout.fields.iter().map(field).collect()
    }

    /// The registers that hold these fields' elements end to end, for elements of whole words.
    pub fn interleave(&mut self, layout: &Layout, fields: &[Operand]) -> Vec<Operand> {
        // For each word of an element: its register, and the first word and the words for each lane there.
        let mut columns: Vec<Option<(Operand, usize, usize)>> = vec![None; layout.size / 4];
        for (field, &value) in layout.fields.iter().zip(fields) {
            let (word, placed) = (field.offset / 4, self.shift(Mnemonic::Vpslld, value, field.offset % 4 * 8));
            let joined = columns[word].map_or(placed, |(other, ..)| {
                self.out.compute(Mnemonic::Vorps, self.shape(Type::U32), &[other, placed])
            });
            let words = field.bytes.div_ceil(4);
            (0..words).for_each(|half| columns[word + half] = Some((joined, half, words)));
        }
        let of_lane = |lane: usize| {
            columns.iter().map(move |column| column.map(|(source, first, words)| (source, first + lane * words)))
        };
        let picks: Vec<Pick> = (0..self.lanes).flat_map(of_lane).collect();
        picks.chunks(self.run_register_bytes(layout) / 4).map(|picks| self.pick_words(picks)).collect()
    }

    /// Stores the low `size` bytes of each lane, end to end.
    pub fn store_narrow_run(&mut self, size: usize, value: Operand, address: Register) {
        let to = Operand::Memory(at(address, 0));
        if self.out.isa == Isa::Avx512 {
            return self.out.consume(if size == 1 { Mnemonic::Vpmovdb } else { Mnemonic::Vpmovdw }, &[to, value]);
        }
        // Pack each half of the register, and then join the halves.
        let shape = self.shape(Type::U32);
        let source_byte = |byte: usize| (byte % 16 / size * 4 + byte % size) as u8 % 16;
        let order =
            self.out.words(shape, |word| u32::from_le_bytes([0, 1, 2, 3].map(|byte| source_byte(word * 4 + byte))));
        let halves = self.out.compute(Mnemonic::Vpshufb, shape, &[value, order]);
        let picks: Vec<Pick> =
            (0..self.lanes * size / 4).map(|word| Some((halves, word / size * 4 + word % size))).collect();
        let packed = self.pick_words(&picks);
        self.out.consume([Mnemonic::Vmovd, Mnemonic::Vmovq, Mnemonic::Vmovups][picks.len() / 2], &[to, packed]);
    }
}
