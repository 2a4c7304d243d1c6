//! Loads, stores and atomics.

use std::array::from_fn;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::RawBuffer;
use super::compile::Access;
use super::lanes::{CHUNK, Register, Registers, Span};
use crate::ir::{Atomic, Layout, Op, Type, semantics};

/// A buffer or an array, as one block of invocations sees it.
pub(super) struct Region<'a> {
    pub elements: RawBuffer,
    pub layout: &'a Layout,
    /// The bytes between the copies of neighbouring lanes, for an array that each has to itself.
    pub lane_stride: usize,
    /// Whether workgroups on other threads may write the same elements.
    pub contended: bool,
}

/// A field as it lies in memory. Relaxed atomics cost nothing, and keep a user's race from being undefined behaviour.
trait Cell {
    /// What a register holds of it.
    type Lane: Copy + Default;
    unsafe fn load(address: *mut u8) -> Self::Lane;
    unsafe fn store(address: *mut u8, lane: Self::Lane);
}

macro_rules! cells {
    ($($cell:ty, $atomic:ty, $lane:ty, $widen:expr, $narrow:expr;)*) => {$(
        impl Cell for $cell {
            type Lane = $lane;

            unsafe fn load(address: *mut u8) -> $lane {
                // SAFETY: the caller vouches for the field.
                $widen(unsafe { <$atomic>::from_ptr(address.cast()) }.load(Relaxed))
            }

            unsafe fn store(address: *mut u8, lane: $lane) {
                // SAFETY: the caller vouches for the field.
                unsafe { <$atomic>::from_ptr(address.cast()) }.store($narrow(lane), Relaxed);
            }
        }
    )*};
}

cells! {
    bool, AtomicU8, u32, |byte| u32::from(byte != 0).wrapping_neg(), |lane| lane as u8 & 1;
    u8, AtomicU8, u32, u32::from, |lane| lane as u8;
    u16, AtomicU16, u32, u32::from, |lane| lane as u16;
    u32, AtomicU32, u32, u32::from, u32::from;
    u64, AtomicU64, u64, u64::from, u64::from;
}

impl Region<'_> {
    fn element(&self, index: u32, lane: usize) -> Option<*mut u8> {
        let offset = (index as usize).wrapping_mul(self.layout.size).wrapping_add(lane * self.lane_stride);
        (index < self.elements.len).then_some(self.elements.start.wrapping_add(offset))
    }

    /// Does a load, a store or an atomic for the active lanes.
    ///
    /// # Safety
    /// The elements are aligned and valid for this kind of access, and other threads use them only through this.
    pub unsafe fn access(&self, access: &Access, registers: Registers, span: Span) {
        let Access { op, mask, operands, results } = access;
        if let Op::Atomic(_, atomic, _) = *op {
            for lane in registers.active(*mask, span) {
                let given = [1, operands.len() - 1].map(|index| registers.get(operands[index], lane));
                let element = self.element(registers.read(operands[0], lane), lane);
                // SAFETY: the element is in bounds, and is one aligned word.
                let word = element.map(|address| unsafe { AtomicU32::from_ptr(address.cast()) });
                let old = word.map_or(0, |word| update(word, atomic, self.layout.fields[0].ty, given));
                registers.write(results[0], lane, old);
            }
            return;
        }
        let values = if matches!(op, Op::Store(..)) { &operands[1..] } else { &results[..] };
        for (field, &value) in self.layout.fields.iter().zip(values) {
            let transfer = match field.bytes {
                1 if field.ty == Type::Bool => Self::transfer::<bool>,
                1 => Self::transfer::<u8>,
                2 => Self::transfer::<u16>,
                4 => Self::transfer::<u32>,
                _ => Self::transfer::<u64>,
            };
            // SAFETY: the caller's promise is passed on, and the cell is as wide as the field.
            unsafe { transfer(self, access, field.offset, value, registers, span) };
        }
    }

    /// Moves the field at `offset` between the elements and the register `value`.
    unsafe fn transfer<C: Cell>(
        &self,
        access: &Access,
        offset: usize,
        value: Register,
        registers: Registers,
        span: Span,
    ) {
        let stores = matches!(access.op, Op::Store(..));
        let has_runs =
            self.layout.size == size_of::<C::Lane>() && size_of::<C>() >= 4 && self.lane_stride == 0 && !self.contended;
        for chunk in span.chunks() {
            let (indices, mask): ([u32; CHUNK], [u32; CHUNK]) =
                (registers.read(access.operands[0], chunk), registers.read(access.mask, chunk));
            let stray = |lane: usize| indices[lane].wrapping_sub(lane as u32) ^ indices[0] | !mask[lane];
            let is_run = has_runs
                && (0..CHUNK).fold(0, |any, lane| any | stray(lane)) == 0
                && indices[CHUNK - 1] < self.elements.len;
            let field = |lane: usize| {
                self.element(indices[lane], chunk * CHUNK + lane)
                    .filter(|_| mask[lane] != 0)
                    .map(|element| element.wrapping_add(offset))
            };
            // SAFETY: each address is that of a field in bounds; so are all of a run, whose first and last are.
            unsafe {
                match (field(0).filter(|_| is_run), stores) {
                    (Some(run), true) => run.cast::<[C::Lane; CHUNK]>().write(registers.read(value, chunk)),
                    (Some(run), false) => registers.write(value, chunk, run.cast::<[C::Lane; CHUNK]>().read()),
                    (None, true) => {
                        let lanes: [C::Lane; CHUNK] = registers.read(value, chunk);
                        (0..CHUNK).for_each(|lane| {
                            field(lane).into_iter().for_each(|address| C::store(address, lanes[lane]))
                        });
                    }
                    (None, false) => {
                        let lanes: [C::Lane; CHUNK] =
                            from_fn(|lane| field(lane).map(|address| C::load(address)).unwrap_or_default());
                        registers.write(value, chunk, lanes);
                    }
                }
            }
        }
    }
}

fn update(word: &AtomicU32, atomic: Atomic, ty: Type, [first, last]: [u64; 2]) -> u32 {
    let next = |old: u32| match atomic {
        Atomic::Combine(operation) => semantics::evaluate(operation, ty, [old.into(), first, 0]).map(|new| new as u32),
        Atomic::Exchange => Some(first as u32),
        Atomic::CompareExchange => (u64::from(old) == first).then_some(last as u32),
    };
    word.fetch_update(Relaxed, Relaxed, next).unwrap_or_else(|old| old)
}
