//! Transposes between consecutive elements in memory (array of structs) and a register for each of their fields.

use anylane_kernel::ir::{Field, Layout, Type, Value};
use iced_x86::Mnemonic;

use super::Isa;
use super::listing::{Address, Operand, Shape};
use super::select::Selector;

/// A word of a register, or none where any will do.
type Pick = Option<(Operand, usize)>;

/// Whether elements are moved four words at a time, which are transposed within each 16 bytes of four registers.
pub(super) fn moves_in_quads(layout: &Layout) -> bool {
    layout.size >= 16 && layout.fields.len() > 1 && layout.fields.iter().all(|field| field.bytes == 4)
}

/// The offset of the four words that `field` is moved with. The last four may overlap those before them.
fn quad_of(layout: &Layout, field: &Field) -> usize {
    (field.offset / 16 * 16).min(layout.size - 16)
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
            (_, &[a, b])
                if picks.len() == 8
                    && (0..2).any(|odd| {
                        (0..8).all(|index| picks[index] == Some((sources[index / 4], 2 * index % 8 + odd)))
                    }) =>
            {
                let order = if word_of(a, 0) == Some(0) { 0b10_00_10_00 } else { 0b11_01_11_01 };
                let halves = self.out.compute(
                    Mnemonic::Vshufps,
                    shape,
                    &[a.resized(full), b.resized(full), Operand::Immediate(order)],
                );
                self.out.compute(Mnemonic::Vpermpd, shape, &[halves, Operand::Immediate(0b11_01_10_00)])
            }
            (_, &[a, b])
                if picks.len() == 8
                    && [0, 4].iter().any(|half| {
                        (0..8).all(|index| picks[index] == Some((sources[index % 2], half + index / 2)))
                    }) =>
            {
                let [low, high] = [Mnemonic::Vunpcklps, Mnemonic::Vunpckhps]
                    .map(|unpack| self.out.compute(unpack, shape, &[a.resized(full), b.resized(full)]));
                self.out.compute(
                    Mnemonic::Vperm2f128,
                    shape,
                    &[low, high, Operand::Immediate(if word_of(a, 0) == Some(0) { 0x20 } else { 0x31 })],
                )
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

    /// One part of `value`, from its last lane to its first.
    pub fn reverse(&mut self, value: Value, part: usize) -> Operand {
        let (ty, source) = (value.ty(), self.part(value, part));
        if ty == Type::Bool && self.out.isa == Isa::Avx512 {
            let lanes = self.out.compute_in_registers(Mnemonic::Vpmovm2d, self.shape(Type::U32), &[source]);
            let reversed = self.pick_words(&(0..self.lanes).rev().map(|lane| Some((lanes, lane))).collect::<Vec<_>>());
            return self.out.compute_in_registers(Mnemonic::Vpmovd2m, Shape::Mask, &[reversed]);
        }
        let words = if ty == Type::Bool { self.width / self.lanes / 4 } else { ty.bits() as usize / 32 };
        let picks =
            (0..self.lanes).rev().flat_map(|lane| (0..words).map(move |word| Some((source, lane * words + word))));
        self.pick_words(&picks.collect::<Vec<_>>())
    }

    /// Swaps the rows and the columns of four words by four, in each 16 bytes.
    fn transpose(&mut self, [a, b, c, d]: [Operand; 4]) -> [Operand; 4] {
        use Mnemonic::{Vunpckhpd, Vunpckhps, Vunpcklpd, Vunpcklps};
        let shape = self.shape(Type::U32);
        let [low, high, next_low, next_high] =
            [(Vunpcklps, [a, b]), (Vunpckhps, [a, b]), (Vunpcklps, [c, d]), (Vunpckhps, [c, d])]
                .map(|(unpack, rows)| self.out.compute(unpack, shape, &rows));
        [
            (Vunpcklpd, [low, next_low]),
            (Vunpckhpd, [low, next_low]),
            (Vunpcklpd, [high, next_high]),
            (Vunpckhpd, [high, next_high]),
        ]
        .map(|(unpack, rows)| self.out.compute(unpack, shape, &rows))
    }

    /// The fields of the element that `element` finds for each lane.
    pub fn load_quads(
        &mut self,
        layout: &Layout,
        element: &mut dyn FnMut(&mut Self, usize) -> Address,
    ) -> Vec<Operand> {
        let mut fields = Vec::new();
        for group in layout.fields.chunk_by(|a, b| quad_of(layout, a) == quad_of(layout, b)) {
            let quad = quad_of(layout, &group[0]);
            let rows =
                self.join_quarters(4 * self.lanes, |this, quarter, row| element(this, 4 * quarter + row).plus(quad));
            let columns = self.transpose(rows);
            fields.extend(group.iter().map(|field| columns[(field.offset - quad) / 4]));
        }
        fields
    }

    pub fn store_quads(&mut self, layout: &Layout, fields: &[Operand], start: Address) {
        let extract = if self.out.isa == Isa::Avx512 { Mnemonic::Vextractf32x4 } else { Mnemonic::Vextractf128 };
        let mut stores = Vec::new();
        for group in layout.fields.chunk_by(|a, b| quad_of(layout, a) == quad_of(layout, b)) {
            let quad = quad_of(layout, &group[0]);
            let column = |word: usize| {
                layout
                    .fields
                    .iter()
                    .position(|field| field.offset == quad + 4 * word)
                    .map_or(fields[0], |field| fields[field])
            };
            let rows = self.transpose([0, 1, 2, 3].map(column));
            stores.extend((0..self.lanes).map(|lane| (lane, quad, rows[lane % 4])));
        }
        for (lane, quad, row) in stores {
            match (start.plus(lane * layout.size + quad), lane / 4) {
                (to, 0) => self.out.copy(to, row.resized(16)),
                (to, quarter) => self.out.consume(extract, &[to, row, Operand::Immediate(quarter as u8)]),
            }
        }
    }

    /// A shuffle of the bytes within each 16, where `source` gives the one for each place, or none for zero.
    fn pick_bytes(&mut self, value: Operand, source: impl Fn(usize) -> Option<usize>) -> Operand {
        let shape = self.shape(Type::U32);
        let order = self.out.words(shape, |word| {
            u32::from_le_bytes([0, 1, 2, 3].map(|byte| source(word % 4 * 4 + byte).map_or(0x80, |from| from as u8)))
        });
        self.out.compute(Mnemonic::Vpshufb, shape, &[value, order])
    }

    /// The fields of the elements from `start` on.
    pub fn load_run(&mut self, layout: &Layout, start: Address) -> Vec<Operand> {
        let (shape, bytes) = (self.shape(Type::U32), self.run_register_bytes(layout));
        match layout.size {
            1 => return vec![self.out.compute(Mnemonic::Vpmovzxbd, shape, &[start.plus(0)])],
            2 => return vec![self.out.compute(Mnemonic::Vpmovzxwd, shape, &[start.plus(0)])],
            3 => {
                let [quarters] = self.join_quarters(4 * self.lanes, |_, quarter, _| start.plus(12 * quarter));
                return vec![self.pick_bytes(quarters, |byte| (byte % 4 < 3).then_some(byte / 4 * 3 + byte % 4))];
            }
            _ => {}
        }
        let offsets = (0..self.lanes * layout.size).step_by(bytes);
        let run: Vec<Operand> =
            offsets.map(|offset| self.out.copied(Shape::Vector(bytes), start.plus(offset))).collect();
        let field = |field: &Field| {
            let places = (0..self.lanes)
                .flat_map(|lane| (0..field.bytes).step_by(4).map(move |half| lane * layout.size + field.offset + half));
            self.pick_words(&places.map(|place| Some((run[place / bytes], place % bytes / 4))).collect::<Vec<_>>())
        };
        layout.fields.iter().map(field).collect()
    }

    /// The registers that hold these fields' elements end to end, for elements of whole words.
    pub fn interleave(&mut self, layout: &Layout, fields: &[Operand]) -> Vec<Operand> {
        // For each word of an element: its register, and the first word and the words for each lane there.
        let mut columns: Vec<Option<(Operand, usize, usize)>> = vec![None; layout.size / 4];
        for (field, &value) in layout.fields.iter().zip(fields) {
            let words = field.bytes / 4;
            (0..words).for_each(|half| columns[field.offset / 4 + half] = Some((value, half, words)));
        }
        let of_lane = |lane: usize| {
            columns.iter().map(move |column| column.map(|(source, first, words)| (source, first + lane * words)))
        };
        let picks: Vec<Pick> = (0..self.lanes).flat_map(of_lane).collect();
        picks.chunks(self.run_register_bytes(layout) / 4).map(|picks| self.pick_words(picks)).collect()
    }

    /// Stores the low `size` bytes of each lane, end to end.
    pub fn store_narrow_run(&mut self, size: usize, value: Operand, start: Address) {
        if self.out.isa == Isa::Avx512 && size < 3 {
            return self
                .out
                .consume(if size == 1 { Mnemonic::Vpmovdb } else { Mnemonic::Vpmovdw }, &[start.plus(0), value]);
        }
        // Pack each 16 bytes of the register, and then join them.
        let packed = self.pick_bytes(value, |byte| (byte < 4 * size).then_some(byte / size * 4 + byte % size));
        let picks: Vec<Pick> =
            (0..self.lanes * size / 4).map(|word| Some((packed, word / size * 4 + word % size))).collect();
        for (quarter, picks) in picks.chunks(4).enumerate() {
            let words = self.pick_words(picks);
            self.store_words(Address { offset: start.offset + 16 * quarter as i32, ..start }, 4 * picks.len(), words);
        }
    }
}
