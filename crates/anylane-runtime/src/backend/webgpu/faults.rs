//! Turns what `wgpu` reports, through its several channels, into errors. Left alone, it would panic.

use std::sync::{Arc, OnceLock};

use anylane_core::{Error, ErrorExt, Result};
use wgpu::ErrorFilter;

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

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn convert(reported: wgpu::Error) -> Error {
    match reported {
        wgpu::Error::OutOfMemory { .. } => error(Status::OutOfMemory, "the device is out of memory"),
        wgpu::Error::Validation { description, .. } => error(Status::Validation, one_line(&description)),
        wgpu::Error::Internal { description, .. } => error(Status::Internal, one_line(&description)),
    }
}

/// The first failure that belongs to no call, such as the loss of the device.
pub(crate) struct Faults(Arc<OnceLock<Error>>);

impl Faults {
    /// For a device whose callbacks are another's. Its loss then shows at the next wait.
    #[cfg(feature = "wgpu-31")]
    pub fn unwatched() -> Self {
        Self(Arc::default())
    }

    pub fn watch(device: &wgpu::Device) -> Self {
        let first = Arc::new(OnceLock::new());
        let (uncaptured, loss) = (Arc::clone(&first), Arc::clone(&first));
        device.on_uncaptured_error(Arc::new(move |reported| drop(uncaptured.set(convert(reported)))));
        device.set_device_lost_callback(move |_, cause| drop(loss.set(lost(cause))));
        Self(first)
    }

    /// Records that the device cannot be trusted any more, and gives the first reason that was seen.
    pub fn lose(&self, cause: impl std::fmt::Display) -> Error {
        self.0.get_or_init(|| lost(cause)).clone()
    }

    pub fn check(&self) -> Result<()> {
        self.0.get().cloned().map_or(Ok(()), Err)
    }

    /// Runs `calls`, and fails if any of them did.
    pub fn capture<R>(&self, device: &wgpu::Device, calls: impl FnOnce() -> R) -> Result<R> {
        self.check()?;
        let scopes = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory]
            .map(|filter| device.push_error_scope(filter));
        let result = calls();
        // Running out of memory makes later calls invalid too, so it is the one to report.
        let reported: Vec<_> = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        self.check()?;
        reported.into_iter().next().map_or(Ok(result), |reported| Err(convert(reported)))
    }
}
