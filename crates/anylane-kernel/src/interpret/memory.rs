//! Loads, stores and atomics.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::RawBuffer;
use super::compile::Access;
use super::lanes::{Register, Registers, Span};
use crate::ir::{Atomic, Field, Layout, Op, Type, semantics};

/// A buffer or an array, as one block of invocations sees it.
pub(super) struct Region<'a> {
    pub elements: RawBuffer,
    pub layout: &'a Layout,
    /// The bytes between the copies of neighbouring lanes, for an array that each has to itself.
    pub lane_stride: usize,
    pub windowed: bool,
}

impl Region<'_> {
    /// Does a load, a store or an atomic for the active lanes.
    ///
    /// # Safety
    /// The elements are aligned and valid for this kind of access, and other threads use them only through this.
    pub unsafe fn access(&self, access: &Access, registers: Registers, span: Span) {
        let Access { op, mask, operands, results } = access;
        let element = |lane: usize| {
            let index = registers.get(operands[0], lane) as usize;
            let offset = index.wrapping_mul(self.layout.size).wrapping_add(lane * self.lane_stride);
            (index < self.elements.len as usize).then_some(self.elements.start.wrapping_add(offset))
        };
        let (stores, values) = if matches!(op, Op::Store(..)) { (true, &operands[1..]) } else { (false, &results[..]) };

        if let Op::Atomic(_, atomic, _) = *op {
            for lane in registers.active(*mask, span) {
                let given = [1, operands.len() - 1].map(|index| registers.get(operands[index], lane));
                // SAFETY: the element is in bounds, and is one aligned word.
                let word = element(lane).map(|address| unsafe { AtomicU32::from_ptr(address.cast()) });
                let old = word.map_or(0, |word| update(word, atomic, self.layout.fields[0].ty, given));
                registers.set(results[0], lane, old.into());
            }
        } else if self.windowed
            && registers.all(*mask, span)
            && let (Some(first), Some(_)) = (element(span.lanes().start), element(span.lanes().end - 1))
            && self.layout.fields.iter().all(|field| field.bytes >= 4)
        {
            for (field, &value) in self.layout.fields.iter().zip(values) {
                let copy = if value.wide { copy_run::<u64> } else { copy_run::<u32> };
                // SAFETY: the lanes have neighbouring elements, all in bounds, which no other invocation touches.
                unsafe { copy(first.add(field.offset), self.layout.size, registers, value, span, stores) };
            }
        } else {
            for lane in registers.active(*mask, span) {
                let element = element(lane);
                for (&field, &value) in self.layout.fields.iter().zip(values) {
                    // SAFETY: the element is in bounds, and its fields are aligned.
                    unsafe {
                        match (element, stores) {
                            (Some(element), true) => store(element, field, registers.get(value, lane)),
                            (Some(element), false) => registers.set(value, lane, load(element, field)),
                            (None, true) => {}
                            (None, false) => registers.set(value, lane, 0),
                        }
                    }
                }
            }
        }
    }
}

/// Copies between the lanes of `span` and a `T` every `stride` bytes from `first`.
unsafe fn copy_run<T: Copy>(
    first: *mut u8,
    stride: usize,
    registers: Registers,
    value: Register,
    span: Span,
    stores: bool,
) {
    let (lanes, count) = (registers.address::<T>(value, span.lanes().start), span.lanes().len());
    // SAFETY: the caller vouches for the elements, and the register file for the lanes.
    unsafe {
        match (stride == size_of::<T>(), stores) {
            (true, true) => lanes.copy_to_nonoverlapping(first.cast(), count),
            (true, false) => lanes.copy_from_nonoverlapping(first.cast(), count),
            (false, true) => {
                (0..count).for_each(|lane| first.add(lane * stride).cast::<T>().write(lanes.add(lane).read()))
            }
            (false, false) => {
                (0..count).for_each(|lane| lanes.add(lane).write(first.add(lane * stride).cast::<T>().read()))
            }
        }
    }
}

// Workgroups on other threads may race on an element. Relaxed atomics cost nothing, and keep that from being undefined.
unsafe fn load(element: *mut u8, field: Field) -> u64 {
    // SAFETY: the caller vouches for the field.
    unsafe {
        let address = element.add(field.offset);
        match field.bytes {
            1 if field.ty == Type::Bool => u64::from(AtomicU8::from_ptr(address).load(Relaxed) != 0).wrapping_neg(),
            1 => AtomicU8::from_ptr(address).load(Relaxed).into(),
            2 => AtomicU16::from_ptr(address.cast()).load(Relaxed).into(),
            4 => AtomicU32::from_ptr(address.cast()).load(Relaxed).into(),
            _ => AtomicU64::from_ptr(address.cast()).load(Relaxed),
        }
    }
}

unsafe fn store(element: *mut u8, field: Field, bits: u64) {
    // SAFETY: the caller vouches for the field.
    unsafe {
        let address = element.add(field.offset);
        match field.bytes {
            1 => AtomicU8::from_ptr(address).store((bits & field.ty.mask()) as u8, Relaxed),
            2 => AtomicU16::from_ptr(address.cast()).store(bits as u16, Relaxed),
            4 => AtomicU32::from_ptr(address.cast()).store(bits as u32, Relaxed),
            _ => AtomicU64::from_ptr(address.cast()).store(bits, Relaxed),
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
