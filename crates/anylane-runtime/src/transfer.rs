//! Copies between arguments, wherever each lies; and so reads and writes the parts of buffers.
#![allow(unsafe_code)]

use anylane_core::{Error, ErrorExt, Result, during};
use anylane_kernel::lang::Element;

use crate::arguments::{Argument, OnHost, Place, Sink, Source, collect, sink, source};
use crate::buffer::{Allocation, Buffer, Part};
use crate::launch::copy_bytes;

/// Replaces the elements of `to` with those of `from`, which are as many and of the same layout.
pub fn copy(from: &Argument<'_>, to: &mut Argument<'_>) -> Result<()> {
    let (layout, bytes) = (from.layout(), from.len * from.element_bytes);
    if from.len != to.len {
        return Err(Error::argument("copy", format_args!("there are {} elements, and room for {}", from.len, to.len)));
    } else if !to.writable || layout != to.layout() {
        return Err(Error::internal("copy", "the target is read-only, or has another layout"));
    } else if let (Place::Device(source, _), Place::Device(target, _)) = (&from.place, &to.place) {
        target.session.0.owns(&source.session)?;
    }
    let is_whole = |allocation: &Allocation| allocation.bytes == bytes;
    // SAFETY: each side has so many bytes, the target is borrowed exclusively, and a new allocation is this call's own.
    unsafe {
        match (from.in_host_memory(), to.in_host_memory(), &from.place, &to.place) {
            _ if bytes == 0 => Ok(()),
            (_, _, &Place::Host(start), Place::Device(target, _)) if is_whole(target) => {
                target.session.0.upload(&target.storage, start, from.len, &layout)
            }
            (Some(start), Some(target), ..)
                if !layout.has_padding()
                    || matches!(to.place, Place::Host(_))
                    || matches!(from.place, Place::Device(..)) =>
            {
                target.copy_from_nonoverlapping(start, bytes);
                Ok(())
            }
            (_, _, Place::Device(source, 0), &Place::Host(target)) if is_whole(source) => {
                source.session.0.download(&source.storage, target, bytes)
            }
            (_, _, Place::Device(source, start), Place::Device(target, at)) => {
                copy_bytes((source, *start), (target, *at), bytes)
            }
            (_, _, Place::Device(allocation, _), _) | (_, _, _, Place::Device(allocation, _)) => {
                let place = Place::Device(Allocation::zeros(&allocation.session, from.len, layout.size)?, 0);
                let mut staged = Argument::described(place, bytes, &layout, true);
                copy(from, &mut staged).and_then(|()| copy(&staged, to))
            }
            _ => Err(Error::internal("copy", "host memory has no address")),
        }
    }
}

impl<T: Element> Part<&Buffer<T>> {
    /// Waits for the elements and copies them to `values`, a slice or a buffer of as many.
    pub fn copy_to(&self, values: impl Sink<T>) -> Result<()> {
        during("copy", || copy(&source(self.clone()), &mut sink(values)))
    }

    /// Waits for the elements and copies them to the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        during("download", || {
            collect::<T, OnHost>(self.0.session(), self.len(), &mut |mut values| {
                copy(&source(self.clone()), &mut values)
            })
        })
    }
}

impl<T: Element> Part<&mut Buffer<T>> {
    /// Replaces the elements with `values`: a slice, or a buffer or a part of another buffer of the same session.
    pub fn copy_from(&mut self, values: impl Source<T>) -> Result<()> {
        during("copy", || copy(&source(values), &mut sink(Part(&mut *self.0, self.1.clone()))))
    }
}
