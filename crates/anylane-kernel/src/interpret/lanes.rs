//! Registers, and the loops over their lanes.

use std::array::from_fn;

use anylane_core::simd::{Level, Simd, Task};
use anylane_field::packed::{WordArithmetic, WordLanes};

use crate::ir::semantics::{self, Lane, Visitor};
use crate::ir::{FieldOperation, Montgomery, Operation, Type};

/// Lanes are worked on this many at a time.
pub(super) const CHUNK: usize = 16;

/// A value's lanes, by the byte at which they start in the register file.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Register {
    pub offset: usize,
    pub wide: bool,
}

/// The chunks that hold active lanes, a bit for each: 64 cover the largest workgroup.
#[derive(Clone, Copy)]
pub(super) struct ChunkSet(u64);

impl ChunkSet {
    pub const NONE: Self = Self(0);

    /// The chunks of the first `lanes`, which is not zero.
    pub fn covering(lanes: usize) -> Self {
        Self(u64::MAX >> (64 - lanes.div_ceil(CHUNK)))
    }

    pub fn first(self) -> Self {
        Self(self.0 & self.0.wrapping_neg())
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn chunks(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let chunk = (self.0 != 0).then(|| self.0.trailing_zeros() as usize);
            self.0 &= self.0.wrapping_sub(1);
            chunk
        })
    }

    pub fn lanes(self) -> impl Iterator<Item = usize> {
        self.chunks().flat_map(|chunk| chunk * CHUNK..(chunk + 1) * CHUNK)
    }
}

/// The register file. Its methods take only the registers and chunks of the code that it was allocated for.
#[derive(Clone, Copy)]
pub(super) struct Registers(*mut u8);

impl Registers {
    /// # Safety
    /// `start` is aligned to 8, and has room for all lanes of every register that the value will be given.
    pub unsafe fn new(start: *mut u8) -> Self {
        Self(start)
    }

    #[inline(always)]
    fn address<T>(self, register: Register, index: usize) -> *mut T {
        self.0.wrapping_add(register.offset).cast::<T>().wrapping_add(index)
    }

    #[inline(always)]
    pub fn read<T: Copy>(self, register: Register, index: usize) -> T {
        // SAFETY: the lanes lie in the file, by the promise to `new`, and every bit pattern is a valid lane.
        unsafe { self.address::<T>(register, index).read() }
    }

    #[inline(always)]
    pub fn write<T>(self, register: Register, index: usize, value: T) {
        // SAFETY: as for `read`.
        unsafe { self.address::<T>(register, index).write(value) }
    }

    /// One lane, zero-extended. That of a `Bool` is all ones or all zeros.
    #[inline(always)]
    pub fn get(self, register: Register, lane: usize) -> u64 {
        if register.wide { self.read(register, lane) } else { self.read::<u32>(register, lane).into() }
    }

    #[inline(always)]
    pub fn set(self, register: Register, lane: usize, bits: u64) {
        if register.wide { self.write(register, lane, bits) } else { self.write(register, lane, bits as u32) }
    }

    /// Sets `mask` to the lanes of `within` where `condition` is `wanted`, and gives the chunks that hold them.
    #[inline(always)]
    pub fn restrict(
        self,
        mask: Register,
        within: Register,
        condition: Register,
        wanted: bool,
        span: ChunkSet,
    ) -> ChunkSet {
        let flip = u32::from(!wanted).wrapping_neg();
        let mut live = ChunkSet::NONE;
        for chunk in span.chunks() {
            let (within, condition): ([u32; CHUNK], [u32; CHUNK]) =
                (self.read(within, chunk), self.read(condition, chunk));
            let lanes: [u32; CHUNK] = from_fn(|lane| within[lane] & (condition[lane] ^ flip));
            self.write(mask, chunk, lanes);
            live.0 |= u64::from(lanes.iter().fold(0, |any, lane| any | lane) != 0) << chunk;
        }
        live
    }

    /// The lanes of `span` that are set in `mask`.
    pub fn active(self, mask: Register, span: ChunkSet) -> impl Iterator<Item = usize> {
        span.lanes().filter(move |&lane| self.read::<u32>(mask, lane) != 0)
    }
}

/// One operation, on the registers that it was built for.
pub(super) type LaneLoop = Box<dyn Fn(Registers, ChunkSet) + Send + Sync>;

/// The loop for arithmetic in `field`, on the registers of both operands' words and then the result's.
pub(super) fn field_loop(
    level: Level,
    operation: FieldOperation,
    field: &'static Montgomery,
    words: &[Register],
) -> LaneLoop {
    let eight_lanes = WordArithmetic::new(field, level);
    let places: Vec<usize> = words.iter().map(|word| word.offset).collect();
    Box::new(move |registers, span| {
        for lane in span.lanes().step_by(8) {
            let start = registers.address::<u32>(Register::default(), lane).cast();
            // SAFETY: the verifier has counted the words, and the lanes of their registers lie in the file.
            unsafe { eight_lanes.apply(operation, WordLanes { start, places: &places }) };
        }
    })
}

/// Builds the loop that sets `result` to `operation` of `operands`, the first of which has type `ty`. With no
/// operation, the loop copies.
pub(super) struct BuildLoop {
    pub operation: Option<Operation>,
    pub ty: Type,
    pub result: Register,
    pub operands: [Register; 3],
}

impl Task for BuildLoop {
    type Output = LaneLoop;

    fn run<S: Simd>(self, simd: S) -> LaneLoop {
        match self.operation {
            Some(operation) => {
                semantics::visit(operation, self.ty, (simd, self)).expect("the verifier has checked the types")
            }
            None if self.ty.is_wide() => (simd, self).visit(|bits: u64, (), ()| bits),
            None => (simd, self).visit(|bits: u32, (), ()| bits),
        }
    }
}

impl<S: Simd> Visitor for (S, BuildLoop) {
    type Output = LaneLoop;

    fn visit<A: Lane, B: Lane, C: Lane, R: Lane>(
        self,
        function: impl Fn(A, B, C) -> R + Copy + Send + Sync + 'static,
    ) -> LaneLoop {
        let (simd, BuildLoop { result, operands: [a, b, c], .. }) = self;
        Box::new(move |registers, span| {
            simd.vectorize(
                #[inline(always)]
                move || {
                    for chunk in span.chunks() {
                        let a: [A; CHUNK] = registers.read(a, chunk);
                        let b: [B; CHUNK] = registers.read(b, chunk);
                        let c: [C; CHUNK] = registers.read(c, chunk);
                        for lane in 0..CHUNK {
                            registers.write(result, chunk * CHUNK + lane, function(a[lane], b[lane], c[lane]));
                        }
                    }
                },
            );
        })
    }
}
