//! The handle through which all work is done.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use anylane_core::{Capabilities, Result};

use crate::context::Context;
use crate::{Backend, Device, SessionBuilder, Stats};

/// An open device, with its queue of work and its compiled kernels.
///
/// It is a cheap handle: clones share one context, from any thread. Each `open` makes a new context, and data of one
/// context cannot be used in another. Buffers keep theirs alive after the session is dropped, closed or switched.
#[derive(Clone)]
pub struct Session(pub(crate) Arc<Context>);

impl Session {
    /// Opens the device that `ANYLANE_BACKEND` names, or else the best one.
    pub fn auto() -> Result<Self> {
        Self::builder().open()
    }

    /// The process's own session, opened as [`auto`](Self::auto) on first use, and again after its device has failed.
    pub fn global() -> Result<&'static Self> {
        static GLOBAL: Mutex<Option<&'static Session>> = Mutex::new(None);
        let mut global = GLOBAL.lock().unwrap_or_else(PoisonError::into_inner);
        match global.filter(|session| session.0.check().is_ok()) {
            Some(session) => Ok(session),
            None => Ok(global.insert(Box::leak(Box::new(Self::auto()?)))),
        }
    }

    /// Opens `device`, whatever the environment names.
    pub fn on(device: &Device) -> Result<Self> {
        Self::builder().device(device).open()
    }

    /// Starts on a session with options.
    pub fn builder() -> SessionBuilder {
        SessionBuilder::default()
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// What it may use of its device's capabilities.
    pub fn capabilities(&self) -> Capabilities {
        self.0.cores_for_work().map_or_else(|| self.device().capabilities_enabled(), |cores| cores.capabilities())
    }

    /// The number of threads on which its CPU work runs.
    pub fn threads(&self) -> usize {
        self.0.cores.threads()
    }

    /// Moves this handle to a new context on the first device of `backend`, with the same options. On an error it
    /// stays where it was.
    pub fn set_backend(&mut self, backend: Backend) -> Result<()> {
        self.set_device(&Device::new(backend, 0)?)
    }

    /// As [`set_backend`](Self::set_backend), to any device.
    pub fn set_device(&mut self, device: &Device) -> Result<()> {
        self.0 = Arc::new(Context::open(device, &self.0.options, &self.0.cores, false)?);
        Ok(())
    }

    /// Waits for all queued work.
    pub fn sync(&self) -> Result<()> {
        self.0.wait().map_err(|error| error.during("sync"))
    }

    /// Waits for all queued work, and gives up this handle. Dropping it does the second without the first.
    pub fn close(self) -> Result<()> {
        self.0.wait().map_err(|error| error.during("close"))
    }

    /// As [`Device::total_memory`].
    pub fn total_memory(&self) -> Option<u64> {
        self.device().total_memory()
    }

    /// As [`Device::free_memory`].
    pub fn free_memory(&self) -> Option<u64> {
        self.device().free_memory()
    }

    /// What its context has done so far.
    pub fn stats(&self) -> Stats {
        self.0.counters.read()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(self.device()).finish()
    }
}
