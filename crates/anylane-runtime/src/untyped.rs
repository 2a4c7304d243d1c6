//! Buffers and kernels whose element types are known only at run time, as a tensor's are.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use anylane_core::{Error, Result};
use anylane_kernel::ir::Program;
use anylane_kernel::lang::Element;

use crate::arguments::{Argument, List, Place};
use crate::backend::host;
use crate::buffer::Allocation;
use crate::definition::Definition;
use crate::launch::Launch;
use crate::{Buffer, Session, Target};

/// A [`Buffer`] that has forgotten its type, but for its size.
pub struct Bytes {
    /// Its length counts the real elements.
    buffer: Buffer<()>,
    element_bytes: usize,
}

impl<T> From<Buffer<T>> for Bytes {
    fn from(Buffer { allocation, len, .. }: Buffer<T>) -> Self {
        Self { buffer: Buffer { allocation, len, element: PhantomData }, element_bytes: size_of::<T>() }
    }
}

#[expect(clippy::len_without_is_empty)]
impl Bytes {
    /// `len` elements whose bytes are initialised, and may be anything. Dropping it keeps the memory for another.
    pub fn blank(session: &Session, len: usize, element_bytes: usize) -> Result<Self> {
        let (storage, size) = session.0.reuse(len, element_bytes)?;
        let allocation = Arc::new(Allocation { storage, session: session.clone(), recycled: size.into() });
        Ok(Self { buffer: Buffer { allocation, len, element: PhantomData }, element_bytes })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.buffer.len
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.len() * self.element_bytes
    }

    /// Whether it lies in host memory, since a GPU that its session chose had no room for it.
    pub fn is_spilled(&self) -> bool {
        crate::fallback::spilled(&self.buffer.allocation.storage).is_some()
    }

    /// A handle to the context that it belongs to.
    pub fn session(&self) -> &Session {
        self.buffer.session()
    }

    /// The buffer, with a type of its elements' size.
    ///
    /// # Safety
    /// Each element that is read through it is a valid `T`.
    pub unsafe fn typed<T: Element>(&self) -> &Buffer<T> {
        assert_eq!(size_of::<T>(), self.element_bytes);
        // SAFETY: every `Buffer` has one layout.
        unsafe { &*(&raw const self.buffer).cast() }
    }

    /// As [`typed`](Self::typed), for writing.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn typed_mut<T: Element>(&mut self) -> &mut Buffer<T> {
        assert_eq!(size_of::<T>(), self.element_bytes);
        // SAFETY: as above.
        unsafe { &mut *(&raw mut self.buffer).cast() }
    }

    /// The bytes, if they are in host memory. They start on a cache line.
    pub fn on_host(&self) -> Result<&[u8]> {
        let start = host::address(&self.buffer.allocation.storage)?;
        // SAFETY: the allocation holds that many initialised bytes, which nothing writes while it is borrowed.
        Ok(unsafe { std::slice::from_raw_parts(start, self.size()) })
    }

    /// As [`on_host`](Self::on_host), for changing them.
    pub fn on_host_mut(&mut self) -> Result<&mut [u8]> {
        let start = host::address(&self.buffer.allocation.storage)?;
        // SAFETY: as above, and the borrow is exclusive.
        Ok(unsafe { std::slice::from_raw_parts_mut(start, self.size()) })
    }
}

/// A program that declares its own buffers and configuration.
#[derive(Clone)]
pub struct UntypedKernel(Definition);

impl UntypedKernel {
    /// Takes what was traced, or what was wrong with it.
    pub fn new(traced: Result<Program, String>) -> Self {
        Self(Definition::new(traced))
    }

    /// Runs it on a range of the bytes of each buffer, which starts on a multiple of the device's binding alignment.
    ///
    /// # Safety
    /// Nothing else is using a buffer that the kernel writes, and `config` has each leaf that the kernel reads.
    pub unsafe fn launch<'a>(
        &self,
        session: &Session,
        invocations: usize,
        buffers: impl IntoIterator<Item = (&'a Bytes, Range<usize>)>,
        config: &[u64],
    ) -> Result<()> {
        let (traced, mut list) = (self.0.get()?, List::default());
        for ((bytes, range), declared) in buffers.into_iter().zip(&traced.program.buffers) {
            if range.start > range.end || range.end > bytes.size() {
                return Err(Error::argument("launch", "internal error: a view lies outside its buffer"));
            }
            let place = Place::Device(Arc::clone(&bytes.buffer.allocation), range.start);
            list.arguments.push(Argument::new(place, range.len() / declared.layout.size, declared.layout.size));
        }
        // SAFETY: each argument holds as many of the declared elements as it says; the caller vouches for the rest.
        unsafe { Launch { context: &session.0, traced, config, list: &list, invocations }.run() }
    }

    /// The kernel in another language.
    pub fn source(&self, target: Target) -> Result<String> {
        self.0.source(target)
    }
}
