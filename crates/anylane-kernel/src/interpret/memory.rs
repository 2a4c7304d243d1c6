//! Loads, stores and atomics.

use std::array::from_fn;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::RawBuffer;
use super::compile::Access;
use super::lanes::{CHUNK, ChunkSet, Register, Registers};
use crate::ir::{Atomic, Field, Layout, Op, Type, semantics};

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
    pub unsafe fn access(&self, access: &Access, registers: Registers, span: ChunkSet) {
        let Access { op, mask, operands, results } = access;
        if let Op::Atomic(_, atomic, _) = *op {
            for lane in registers.active(*mask, span) {
                let given = [1, operands.len() - 1].map(|index| registers.get(operands[index], lane));
                let element = self.element(registers.read(operands[0], lane), lane);
                // SAFETY: the element is in bounds, and is one aligned number.
                let old =
                    element.map_or(0, |address| unsafe { update(address, atomic, self.layout.fields[0].ty, given) });
                registers.set(results[0], lane, old);
            }
            return;
        }
        let stores = matches!(op, Op::Store(..));
        let values = if stores { &operands[1..] } else { &results[..] };
        let has_runs = matches!(self.layout.fields[..], [Field { bytes: 4.., .. }])
            && !self.layout.has_padding()
            && self.lane_stride == 0
            && !self.contended;
        for chunk in span.chunks() {
            let (indices, mask): ([u32; CHUNK], [u32; CHUNK]) =
                (registers.read(operands[0], chunk), registers.read(*mask, chunk));
            let stray = |lane: usize| indices[lane].wrapping_sub(lane as u32) ^ indices[0] | !mask[lane];
            let is_run = has_runs
                && (0..CHUNK).fold(0, |any, lane| any | stray(lane)) == 0
                && indices[CHUNK - 1] < self.elements.len;
            let place = |value| Place { registers, value, chunk, stores };
            if let Some(run) = self.element(indices[0], 0).filter(|_| is_run) {
                // SAFETY: the first and the last element of the run are in bounds, and each is one lane.
                unsafe {
                    if values[0].wide { place(values[0]).run::<u64>(run) } else { place(values[0]).run::<u32>(run) }
                };
                continue;
            }
            let elements: [Option<NonNull<u8>>; CHUNK] = from_fn(|lane| {
                self.element(indices[lane], chunk * CHUNK + lane).filter(|_| mask[lane] != 0).and_then(NonNull::new)
            });
            let all = elements.iter().all(Option::is_some);
            for (field, place) in self.layout.fields.iter().zip(values.iter().copied().map(place)) {
                // SAFETY: the elements are in bounds, and each cell is as wide as its field.
                unsafe {
                    match field.bytes {
                        4 if all => place.each::<u32>(|lane| Some(elements[lane].unwrap_unchecked()), field.offset),
                        4 => place.each::<u32>(|lane| elements[lane], field.offset),
                        8 => place.each::<u64>(|lane| elements[lane], field.offset),
                        2 => place.each::<u16>(|lane| elements[lane], field.offset),
                        _ if field.ty == Type::Bool => place.each::<bool>(|lane| elements[lane], field.offset),
                        _ => place.each::<u8>(|lane| elements[lane], field.offset),
                    }
                }
            }
        }
    }
}

/// One chunk of the register that a field is loaded to or stored from.
#[derive(Clone, Copy)]
struct Place {
    registers: Registers,
    value: Register,
    chunk: usize,
    stores: bool,
}

impl Place {
    /// Moves the lanes to or from as many neighbours.
    #[inline(always)]
    unsafe fn run<T: Copy>(self, start: *mut u8) {
        let Self { registers, value, chunk, stores } = self;
        // SAFETY: the caller vouches for the elements.
        unsafe {
            match stores {
                true => start.cast::<[T; CHUNK]>().write(registers.read(value, chunk)),
                false => registers.write(value, chunk, start.cast::<[T; CHUNK]>().read()),
            }
        }
    }

    /// Moves each lane to or from the field at `offset` of its element. One that has none loads zero.
    #[inline(always)]
    unsafe fn each<C: Cell>(self, element: impl Fn(usize) -> Option<NonNull<u8>>, offset: usize) {
        let Self { registers, value, chunk, stores } = self;
        let fields = (0..CHUNK)
            .map(|lane| (chunk * CHUNK + lane, element(lane).map(|start| start.as_ptr().wrapping_add(offset))));
        // SAFETY: the caller vouches for the elements.
        unsafe {
            if stores {
                fields.for_each(|(lane, field)| {
                    field.into_iter().for_each(|field| C::store(field, registers.read(value, lane)))
                });
            } else {
                fields.for_each(|(lane, field)| {
                    registers.write(value, lane, field.map(|field| C::load(field)).unwrap_or_default())
                });
            }
        }
    }
}

/// # Safety
/// A number of type `ty` lies at `address`, aligned.
unsafe fn update(address: *mut u8, atomic: Atomic, ty: Type, [first, last]: [u64; 2]) -> u64 {
    let next = |old: u64| match atomic {
        Atomic::Combine(operation) => semantics::evaluate(operation, ty, [old, first, 0]),
        Atomic::Exchange => Some(first),
        Atomic::CompareExchange => (old == first).then_some(last),
    };
    if ty.is_wide() {
        // SAFETY: the caller vouches for the number.
        return unsafe { AtomicU64::from_ptr(address.cast()) }
            .fetch_update(Relaxed, Relaxed, next)
            .unwrap_or_else(|old| old);
    }
    let next = |old: u32| next(old.into()).map(|new| new as u32);
    // SAFETY: as above.
    unsafe { AtomicU32::from_ptr(address.cast()) }.fetch_update(Relaxed, Relaxed, next).unwrap_or_else(|old| old).into()
}
