//! The types that stand for the pointer arguments of the exported functions.
//!
//! A value of such a type carries the promise that the vendor's documents ask of a caller in C: the pointer is null, or
//! valid for what the function does with it.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};

use crate::status::{Fault, INVALID_VALUE, Outcome, ensure};

/// Where a result goes.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    /// Makes the result only if there is somewhere to put it.
    pub fn fill(self, make: impl FnOnce() -> Outcome<T>) -> Outcome {
        ensure(!self.0.is_null(), "the pointer for a result is null")?;
        let value = make()?;
        // SAFETY: the type's promise.
        unsafe { self.0.write(value) };
        Ok(())
    }

    pub fn put(self, value: T) -> Outcome {
        self.fill(|| Ok(value))
    }

    /// For a result that the caller may decline.
    pub fn put_unless_null(self, value: T) -> Outcome {
        if self.0.is_null() { Ok(()) } else { self.put(value) }
    }
}

impl Out<u8> {
    /// Fills a buffer that the caller has made large enough.
    pub fn put_bytes(self, bytes: &[u8]) -> Outcome {
        ensure(!self.0.is_null(), "the buffer is null")?;
        // SAFETY: the type's promise.
        unsafe { self.0.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    /// Writes as much of a C string as fits.
    pub fn put_text(self, text: &str, capacity: i32) -> Outcome {
        ensure(capacity > 0, "the buffer has no room")?;
        self.put_bytes(&text.bytes().take(capacity as usize - 1).chain([0]).collect::<Vec<_>>())
    }
}

/// One value or several that the caller passes.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T: Copy> In<T> {
    pub fn all(self, count: usize) -> Outcome<Vec<T>> {
        ensure(count == 0 || !self.0.is_null(), "a pointer to an argument is null")?;
        // SAFETY: the type's promise, for as many values as the caller has said.
        Ok((0..count).map(|index| unsafe { self.0.add(index).read() }).collect())
    }

    pub fn one(self) -> Outcome<T> {
        Ok(self.all(1)?[0])
    }
}

impl In<c_char> {
    pub fn text(self) -> Outcome<String> {
        ensure(!self.0.is_null(), "a string is null")?;
        // SAFETY: the type's promise.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into())
    }
}

/// The error log among the options of a compilation. The caller keeps it alive for as long as that lasts.
#[derive(Default)]
pub struct JitLog {
    buffer: usize,
    capacity: u32,
    /// The address of the option that gave the capacity, which receives the length.
    length: usize,
}

impl JitLog {
    pub fn parse(count: u32, options: In<i32>, values: In<usize>) -> Outcome<Self> {
        let (mut log, mut information) = (Self::default(), Self::default());
        let pairs = options.all(count as usize)?.into_iter().zip(values.all(count as usize)?);
        for (index, (option, value)) in pairs.enumerate() {
            let slot = values.0.wrapping_add(index) as usize;
            match option {
                3 => information.buffer = value,
                4 => (information.capacity, information.length) = (value as u32, slot),
                5 => log.buffer = value,
                6 => (log.capacity, log.length) = (value as u32, slot),
                7 => ensure(value as u32 <= 4, "the optimisation level is above 4")?,
                // Registers, the target from the context, debugging, verbosity, line numbers and caching.
                0 | 8 | 11..=14 => {}
                _ => return Err(Fault::new(INVALID_VALUE, format!("the stand-in does not know JIT option {option}"))),
            }
        }
        information.write("")?;
        log.write("").map(|()| log)
    }

    fn write(&self, text: &str) -> Outcome {
        if self.capacity == 0 {
            return Ok(());
        }
        Out(self.buffer as *mut u8).put_text(text, self.capacity.min(i32::MAX as u32) as i32)?;
        Out(self.length as *mut usize).put(text.len().min(self.capacity as usize - 1))
    }

    /// Logs the cause of a failure.
    pub fn note<T>(&self, outcome: Outcome<T>) -> Outcome<T> {
        outcome.or_else(|fault| self.write(&fault.cause).and(Err(fault)))
    }
}
