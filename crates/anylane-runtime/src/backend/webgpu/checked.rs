//! Turns what `wgpu` reports, through its several channels, into errors. Left alone, it would panic.

use std::sync::{Arc, OnceLock};

use anylane_core::{Error, ErrorExt, Result};
use wgpu::ErrorFilter;

use crate::backend::one_line;

/// WebGPU has no status numbers, so these stand for its kinds of failure.
#[derive(Clone, Copy)]
pub(crate) enum Status {
    Validation = 1,
    OutOfMemory = 2,
    Internal = 3,
    DeviceLost = 4,
}

pub(crate) fn error(status: Status, cause: impl std::fmt::Display) -> Error {
    Error::driver("webgpu", matches!(status, Status::OutOfMemory), status as i32, cause)
}

fn lost(cause: impl std::fmt::Display) -> Error {
    error(Status::DeviceLost, format!("the device was lost: {cause}").trim_end_matches([':', ' ']))
}

fn convert(reported: wgpu::Error) -> Error {
    match reported {
        wgpu::Error::OutOfMemory { .. } => error(Status::OutOfMemory, "the device is out of memory"),
        wgpu::Error::Validation { description, .. } => error(Status::Validation, one_line(&description)),
        wgpu::Error::Internal { description, .. } => error(Status::Internal, one_line(&description)),
    }
}

/// A device whose calls are made inside error scopes.
pub(crate) struct CheckedDevice {
    pub raw: wgpu::Device,
    /// The first failure that belongs to no call, such as the loss of the device.
    failure: Arc<OnceLock<Error>>,
}

impl CheckedDevice {
    /// Leaves the device's callbacks as they are, so its loss shows only at the next wait.
    pub fn new(raw: wgpu::Device) -> Self {
        Self { raw, failure: Arc::default() }
    }

    pub fn with_callbacks(self) -> Self {
        let (uncaptured, loss) = (Arc::clone(&self.failure), Arc::clone(&self.failure));
        self.raw.on_uncaptured_error(Arc::new(move |reported| drop(uncaptured.set(convert(reported)))));
        self.raw.set_device_lost_callback(move |_, cause| drop(loss.set(lost(cause))));
        self
    }

    /// Records that the device cannot be trusted any more, and gives the first reason that was seen.
    pub fn lose(&self, cause: impl std::fmt::Display) -> Error {
        self.failure.get_or_init(|| lost(cause)).clone()
    }

    pub fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Runs `calls`, and fails if any of them did.
    pub fn capture<R>(&self, calls: impl FnOnce(&wgpu::Device) -> R) -> Result<R> {
        self.check()?;
        let scopes = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory]
            .map(|filter| self.raw.push_error_scope(filter));
        let result = calls(&self.raw);
        // Running out of memory makes later calls invalid too, so it is the one to report.
        let reported: Vec<_> = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        self.check()?;
        reported.into_iter().next().map_or(Ok(result), |reported| Err(convert(reported)))
    }
}
