//! The handle through which all work is done.

use std::fmt;
use std::sync::Arc;

use anylane_core::{Capabilities, Error, ErrorExt, Result};

use crate::context::Context;
use crate::{Backend, Device, Stats};

/// An open device, with its queue of work and its compiled kernels.
///
/// It is a cheap handle: clones share one context, from any thread. Each `open` makes a new context, and data of one
/// context cannot be used in another. Buffers keep theirs alive after the session is dropped, closed or switched.
#[derive(Clone)]
pub struct Session(pub(crate) Arc<Context>);

impl Session {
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
        self.0.cores.threads().count()
    }

    /// Moves this handle to a new context on the first device of `backend`, with the same options. On an error it
    /// stays where it was.
    pub fn set_backend(&mut self, backend: Backend) -> Result<()> {
        self.set_device(&Device::new(backend, 0)?)
    }

    /// As [`set_backend`](Self::set_backend), to any device.
    pub fn set_device(&mut self, device: &Device) -> Result<()> {
        self.0 = Context::open(device, self.0.options, &self.0.cores, false)?;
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

/// The context of `session`.
pub fn context(session: &Session) -> &Context {
    &session.0
}

/// A session on the same cores, if this one chose its own GPU.
pub fn cpu_beside(session: &Session) -> Option<Session> {
    session.0.cpu.clone().map(Session)
}

impl Context {
    /// Fails unless `session` has this context.
    pub fn owns(&self, session: &Session) -> Result<()> {
        if std::ptr::eq(self, &*session.0) {
            return Ok(());
        }
        let (here, there) = (&self.device, session.device());
        let cause = format_args!("data from one session, on {there}, is used in another, on {here}");
        Err(Error::different_contexts("launch", format_args!("{cause}; copy it over through the host")))
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Session").field(self.device()).finish()
    }
}
