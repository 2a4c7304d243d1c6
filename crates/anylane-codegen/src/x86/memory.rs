//! Loads and stores: whole vectors where the lanes' elements are neighbours and in bounds, and else lane by lane.

use std::mem::offset_of;

use anylane_kernel::interpret::RawBuffer;
use anylane_kernel::ir::{Field, Layout, Memory, Operation, Space, Type, Value};
use iced_x86::Register::{self, CL, EAX, ECX, EDX, R10, R11, R11D, R12, R12D, R12L, R12W, RAX, RCX, RDX};
use iced_x86::{Code, Instruction as Scalar, MemoryOperand, Mnemonic};

use super::listing::{BUFFERS, CACHED_STORES, CONSTANTS, FIRST, FRAME, Operand, SLOT, at, indexed};
use super::select::{Parts, Selector};
use super::shuffle::moves_in_runs;

/// During an access these hold the array's first byte and its length, and the element's address.
const START: Register = R10;
const LEN: Register = R11;
const ELEMENT: Register = RAX;

/// How often a path that is taken only at the edges runs, for the allocator.
const RARELY: f32 = 1.0 / 64.0;

/// A `Bool` crosses memory as a word that is 0 or 1.
fn stored(ty: Type) -> Type {
    if ty == Type::Bool { Type::U32 } else { ty }
}

/// One vector's access to an array.
struct Access<'a> {
    layout: &'a Layout,
    /// A local array is held as vectors: an element is a slot for each field of each part.
    local: bool,
    index: Value,
    part: usize,
    mask: Operand,
    stores: bool,
    /// The register of each field.
    fields: Vec<Operand>,
}

impl Selector<'_> {
    pub fn place_arrays(&mut self) {
        for array in &self.program.arrays {
            self.arrays.push(match array.contents() {
                Some(bytes) => self.out.intern(bytes),
                None => self.out.reserve(array.len as usize * array.layout.fields.len() * self.parts),
            });
        }
        let most_fields = self.program.layouts().map(|layout| layout.fields.len()).max().unwrap_or(0);
        self.staging = self.out.reserve(1 + most_fields);
    }

    /// Sets `START` and `LEN`, and says whether the array is local.
    fn locate(&mut self, memory: Memory) -> bool {
        match memory {
            Memory::Buffer(index) => {
                let field = |offset| at(BUFFERS, index as usize * size_of::<RawBuffer>() + offset);
                self.out.scalar(Scalar::with2(Code::Mov_r64_rm64, START, field(offset_of!(RawBuffer, start))));
                self.out.scalar(Scalar::with2(Code::Mov_r32_rm32, R11D, field(offset_of!(RawBuffer, len))));
                false
            }
            Memory::Array(index) => {
                let array = &self.program.arrays[index as usize];
                let start =
                    at(if array.space == Space::Local { FRAME } else { CONSTANTS }, self.arrays[index as usize]);
                self.out.scalar(Scalar::with2(Code::Lea_r64_m, START, start));
                self.out.scalar(Scalar::with2(Code::Mov_r32_imm32, R11D, array.len));
                array.space == Space::Local
            }
        }
    }

    /// Turns the index in `ELEMENT` into an address.
    fn address(&mut self, layout: &Layout, local: bool) {
        let stride = if local { layout.fields.len() * self.parts * SLOT } else { layout.size };
        if let 1 | 2 | 4 | 8 = stride {
            return self.out.scalar(Scalar::with2(Code::Lea_r64_m, ELEMENT, indexed(START, ELEMENT, stride, 0)));
        }
        self.out.scalar(Scalar::with3(Code::Imul_r64_rm64_imm32, ELEMENT, ELEMENT, stride as i32));
        self.out.scalar(Scalar::with2(Code::Add_r64_rm64, ELEMENT, START));
    }

    fn first_lane(&mut self, index: Operand) {
        self.out.consume(Mnemonic::Vmovd, &[Operand::General(EAX), index.resized(16)]);
    }

    pub fn load(&mut self, memory: Memory, index: Value, results: &[Value], mask: &Parts) {
        let (program, local) = (self.program, self.locate(memory));
        let layout = program.layout(memory);
        let loaded: Vec<Vec<Operand>> = if self.uniformity.is_uniform(index) && !local {
            let index = self.get(index, 0);
            vec![self.load_one(layout, index)]
        } else {
            let part = |part: usize| {
                let fields = layout.types().map(|ty| self.out.fresh(self.shape(stored(ty)))).collect();
                let access = Access { layout, local, index, part, mask: mask[part], stores: false, fields };
                self.access(&access);
                access.fields
            };
            (0..mask.len()).map(part).collect()
        };
        for (field, &result) in results.iter().enumerate() {
            let zero = self.constant(Type::U32, 0);
            let value = |fields: &Vec<Operand>| match result.ty() {
                Type::Bool => self.compare(Operation::Lt, Type::I32, zero, fields[field]),
                _ => fields[field],
            };
            let parts = loaded.iter().map(value).collect();
            self.set(result, parts);
        }
    }

    pub fn store(&mut self, memory: Memory, index: Value, values: &[Value], mask: &Parts) {
        let (program, local) = (self.program, self.locate(memory));
        for (part, &mask) in mask.iter().enumerate() {
            let field = |&value: &Value| match (value.ty(), self.get(value, part)) {
                (Type::Bool, truth) => {
                    let [one, zero] = [1, 0].map(|bits| self.constant(Type::U32, bits));
                    self.blend(Type::U32, one, zero, truth)
                }
                (_, number) => number,
            };
            let fields = values.iter().map(field).collect();
            self.access(&Access { layout: program.layout(memory), local, index, part, mask, stores: true, fields });
        }
    }

    /// One element for all lanes.
    fn load_one(&mut self, layout: &Layout, index: Operand) -> Vec<Operand> {
        let zeros = self.out.intern(vec![0; layout.size]);
        self.first_lane(index);
        self.out.scalar(Scalar::with2(Code::Mov_r64_rm64, RCX, RAX));
        self.address(layout, false);
        self.out.scalar(Scalar::with2(Code::Lea_r64_m, RDX, at(CONSTANTS, zeros)));
        self.out.scalar(Scalar::with2(Code::Cmp_r64_rm64, RCX, LEN));
        self.out.scalar(Scalar::with2(Code::Cmovae_r64_rm64, ELEMENT, RDX));
        let field = |field: &Field| {
            if field.bytes >= 4 {
                return self.broadcast_from(at(ELEMENT, field.offset), field.ty);
            }
            self.read_scalar(at(ELEMENT, field.offset), field.bytes);
            self.broadcast(R12D)
        };
        layout.fields.iter().map(field).collect()
    }

    fn access(&mut self, access: &Access) {
        let (by_lane, done, frequency) = (self.out.label(), self.out.label(), self.out.frequency);
        let same_index = self.uniformity.is_uniform(access.index);
        let has_vector_path = if access.local { same_index } else { !same_index && moves_in_runs(access.layout) };
        if has_vector_path {
            match access.local {
                true => self.access_row(access, by_lane),
                false => self.access_run(access, by_lane),
            }
            self.out.jump(Code::Jmp_rel32_64, done);
            self.out.frequency *= RARELY;
        }
        self.out.place(by_lane);
        if !access.stores && !access.local && Some(access.index) != self.invocation && access.fields.len() == 1 {
            self.load_if_uniform(access, done);
        }
        self.access_lanes(access);
        self.out.frequency = frequency;
        self.out.place(done);
    }

    /// Goes to `done` with one element in every lane, if all of them happen to want it, as along a broadcast row.
    fn load_if_uniform(&mut self, access: &Access, done: usize) {
        let (index, otherwise) = (self.get(access.index, access.part), self.out.label());
        let first = self.out.compute(Mnemonic::Vpbroadcastd, self.shape(Type::U32), &[index.resized(16)]);
        let same = self.compare(Operation::Eq, Type::U32, first, index);
        self.test_all(same);
        self.out.jump(Code::Jae_rel32_64, otherwise);
        let loaded = self.load_one(access.layout, index);
        self.out.copy(access.fields[0], loaded[0]);
        self.out.jump(Code::Jmp_rel32_64, done);
        self.out.place(otherwise);
    }

    fn row_offset(&self, field: usize, part: usize) -> usize {
        (field * self.parts + part) * SLOT
    }

    /// The same element of each lane's local array.
    fn access_row(&mut self, access: &Access, otherwise: usize) {
        let index = self.get(access.index, 0);
        self.first_lane(index);
        self.out.scalar(Scalar::with2(Code::Cmp_r64_rm64, RAX, LEN));
        self.out.jump(Code::Jae_rel32_64, otherwise);
        self.address(access.layout, true);
        for (field, (ty, &value)) in access.layout.types().map(stored).zip(&access.fields).enumerate() {
            let row = Operand::Memory(at(ELEMENT, self.row_offset(field, access.part)));
            if access.stores {
                let old = self.out.copied(self.shape(ty), row);
                let new = self.blend(ty, value, old, access.mask);
                self.out.copy(row, new);
            } else {
                self.out.copy(value, row);
            }
        }
    }

    /// A unit-stride access. Inactive lanes may read their elements too, but not write.
    fn access_run(&mut self, access: &Access, otherwise: usize) {
        let own_element = Some(access.index) == self.invocation;
        let mut required = access.stores.then_some(access.mask);
        if own_element {
            self.out.scalar(Scalar::with2(Code::Lea_r32_m, EAX, at(FIRST, access.part * self.lanes)));
        } else {
            let (index, shape) = (self.get(access.index, access.part), self.shape(Type::U32));
            let steps = self.lane_indices(0);
            let first = self.out.compute(Mnemonic::Vpbroadcastd, shape, &[index.resized(16)]);
            let expected = self.out.compute(Mnemonic::Vpaddd, shape, &[first, steps]);
            let in_order = self.compare(Operation::Eq, Type::U32, expected, index);
            required = Some(required.map_or(in_order, |mask| self.logic(Operation::And, in_order, mask)));
            self.first_lane(index);
        }
        if let Some(required) = required {
            self.test_all(required);
            self.out.jump(Code::Jae_rel32_64, otherwise);
        }
        self.out.scalar(Scalar::with2(Code::Lea_r64_m, RCX, at(RAX, self.lanes)));
        self.out.scalar(Scalar::with2(Code::Cmp_r64_rm64, RCX, LEN));
        self.out.jump(Code::Ja_rel32_64, otherwise);
        self.address(access.layout, false);

        if !access.stores {
            let loaded = self.load_run(access.layout, ELEMENT);
            access.fields.iter().zip(loaded).for_each(|(&field, loaded)| self.out.copy(field, loaded));
        } else if access.layout.size < 4 {
            self.store_narrow_run(access.layout.size, access.fields[0], ELEMENT);
        } else {
            let run = self.interleave(access.layout, &access.fields);
            self.store_run(&run, self.run_register_bytes(access.layout), own_element);
        }
    }

    fn store_run(&mut self, run: &[Operand], bytes: usize, may_stream: bool) {
        let (cached, done) = (self.out.label(), self.out.label());
        let store_all = |this: &mut Self, mnemonic| {
            for (index, &vector) in run.iter().enumerate() {
                this.out.consume(mnemonic, &[Operand::Memory(at(ELEMENT, index * bytes)), vector]);
            }
        };
        if may_stream {
            // A non-temporal store must be aligned; the word in the frame can make the address look as if it were not.
            self.out.scalar(Scalar::with2(Code::Mov_r32_rm32, ECX, EAX));
            self.out.scalar(Scalar::with2(Code::Or_r32_rm32, ECX, at(FRAME, CACHED_STORES)));
            self.out.scalar(Scalar::with2(Code::Test_rm8_imm8, CL, bytes as i32 - 1));
            self.out.jump(Code::Jne_rel32_64, cached);
            store_all(self, Mnemonic::Vmovntps);
            self.out.jump(Code::Jmp_rel32_64, done);
        }
        self.out.place(cached);
        store_all(self, Mnemonic::Vmovups);
        self.out.place(done);
    }

    fn read_scalar(&mut self, from: MemoryOperand, bytes: usize) {
        let code =
            [Code::Movzx_r32_rm8, Code::Movzx_r32_rm16, Code::Mov_r32_rm32, Code::Mov_r64_rm64][bytes.ilog2() as usize];
        self.out.scalar(Scalar::with2(code, if bytes == 8 { R12 } else { R12D }, from));
    }

    fn write_scalar(&mut self, to: MemoryOperand, bytes: usize) {
        let code =
            [Code::Mov_rm8_r8, Code::Mov_rm16_r16, Code::Mov_rm32_r32, Code::Mov_rm64_r64][bytes.ilog2() as usize];
        self.out.scalar(Scalar::with2(code, to, [R12L, R12W, R12D, R12][bytes.ilog2() as usize]));
    }

    /// A gather or a scatter as a scalar loop over the active lanes, with the vectors staged in the frame.
    fn access_lanes(&mut self, access: &Access) {
        let staging = self.staging;
        let staged = |field: usize| staging + (1 + field) * SLOT;
        let index = self.get(access.index, access.part);
        self.out.copy(Operand::Memory(at(FRAME, staging)), index);
        for (field, (ty, &value)) in access.layout.types().zip(&access.fields).enumerate() {
            let start = if access.stores { value } else { self.constant(stored(ty), 0) };
            self.out.copy(Operand::Memory(at(FRAME, staged(field))), start);
        }

        let [lane, next, test] = [(); 3].map(|()| self.out.label());
        self.mask_bits(Operand::General(EDX), access.mask);
        self.out.scalar(Scalar::with2(Code::Test_rm32_r32, EDX, EDX));
        self.out.jump(Code::Je_rel32_64, test);
        self.out.place(lane);
        self.out.scalar(Scalar::with2(Code::Tzcnt_r32_rm32, ECX, EDX));
        self.out.scalar(Scalar::with2(Code::Mov_r32_rm32, EAX, indexed(FRAME, RCX, 4, staging)));
        self.out.scalar(Scalar::with2(Code::Cmp_r64_rm64, RAX, LEN));
        self.out.jump(Code::Jae_rel32_64, next);
        self.address(access.layout, access.local);
        for (number, field) in access.layout.fields.iter().enumerate() {
            let width = field.bytes.max(4);
            let in_register = (indexed(FRAME, RCX, width, staged(number)), width);
            let in_array = match access.local {
                true => (indexed(ELEMENT, RCX, width, self.row_offset(number, access.part)), width),
                false => (at(ELEMENT, field.offset), field.bytes),
            };
            let (from, to) = if access.stores { (in_register, in_array) } else { (in_array, in_register) };
            self.read_scalar(from.0, from.1);
            self.write_scalar(to.0, to.1);
        }
        self.out.place(next);
        self.out.scalar(Scalar::with2(Code::Lea_r32_m, EAX, MemoryOperand::with_base_displ(RDX, -1)));
        self.out.scalar(Scalar::with2(Code::And_r32_rm32, EDX, EAX));
        self.out.place(test);
        self.out.jump(Code::Jne_rel32_64, lane);

        for (field, &value) in access.fields.iter().enumerate().filter(|_| !access.stores) {
            self.out.copy(value, Operand::Memory(at(FRAME, staged(field))));
        }
    }
}
