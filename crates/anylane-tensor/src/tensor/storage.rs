//! The memory that tensors share.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use anylane_core::{Error, Result};
use anylane_runtime::internal::Bytes;

pub(crate) struct Storage {
    /// Once the operation that made them has returned, they are valid elements of the tensors' type.
    pub bytes: Bytes,
    /// What an assignment that cannot return an error has met. Each use of the elements returns it.
    failure: Option<Error>,
    growth: Option<Growth>,
}

/// Only a prefix is in use, which never changes. The rest is room to append to.
struct Growth {
    /// In bytes.
    filled: AtomicUsize,
    appending: Mutex<()>,
}

impl Storage {
    pub fn new(bytes: Bytes) -> Self {
        Self { bytes, failure: None, growth: None }
    }

    pub fn failed(bytes: Bytes, failure: Error) -> Self {
        Self { failure: Some(failure), ..Self::new(bytes) }
    }

    /// With none of `bytes` in use yet. They are in host memory.
    pub fn growing(bytes: Bytes) -> Self {
        Self { growth: Some(Growth { filled: 0.into(), appending: Mutex::default() }), ..Self::new(bytes) }
    }

    pub fn grows(&self) -> bool {
        self.growth.is_some()
    }

    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// The bytes that are in use, if they are in host memory.
    pub fn on_host(&self) -> Result<&[u8]> {
        let Some(Growth { filled, .. }) = &self.growth else { return self.check().and_then(|()| self.bytes.on_host()) };
        // SAFETY: the prefix is initialised, and nothing writes to it again.
        Ok(unsafe { std::slice::from_raw_parts(self.bytes.host_address()?, filled.load(Ordering::Acquire)) })
    }

    /// Lets `fill` write `len` more bytes, if just `start` are in use and some are still spare then. Says whether it did.
    pub fn append(&self, start: usize, len: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<bool> {
        let Some(Growth { filled, appending }) = &self.growth else { return Ok(false) };
        let Ok(_guard) = appending.try_lock() else { return Ok(false) };
        if filled.load(Ordering::Acquire) != start || len >= self.bytes.size() - start {
            return Ok(false);
        }
        // SAFETY: no tensor covers these bytes yet, and the lock keeps others from writing them.
        fill(unsafe { std::slice::from_raw_parts_mut(self.bytes.host_address()?.add(start), len) })?;
        filled.store(start + len, Ordering::Release);
        Ok(true)
    }
}
