//! Cancelling a long call, and following its progress.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use anylane_core::{Error, Result};

/// The hooks of a long call. It polls them before it starts and between its pieces, one thread at a time.
#[derive(Clone, Default)]
#[must_use]
pub struct Watch<'a> {
    cancel: Option<Arc<dyn Fn() -> bool + Send + Sync + 'a>>,
    progress: Option<Arc<dyn Fn(f64) + Send + Sync + 'a>>,
}

impl<'a> Watch<'a> {
    /// No hooks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the call with an error of code -7 once `cancel` gives `true`.
    pub fn cancel_when(self, cancel: impl Fn() -> bool + Send + Sync + 'a) -> Self {
        Self { cancel: Some(Arc::new(cancel)), ..self }
    }

    /// Tells `progress` the share of the work that is done. It never falls, and is 1 when the call has succeeded.
    pub fn on_progress(self, progress: impl Fn(f64) + Send + Sync + 'a) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }

    /// Runs `work` with a meter for all of it, as the user's call `operation`.
    #[doc(hidden)]
    pub fn run<T>(&self, operation: &'static str, work: impl FnOnce(Meter<'_>) -> Result<T>) -> Result<T> {
        let meter = Meter { watch: self, done: &Mutex::new(Some(0.0)), share: 1.0 };
        let result = meter.part(0.0).finish().and_then(|()| work(meter)).map_err(|error| error.during(operation))?;
        self.progress.iter().for_each(|progress| progress(1.0));
        Ok(result)
    }
}

impl fmt::Debug for Watch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}

/// A share of a watched call's work.
#[derive(Clone, Copy)]
pub struct Meter<'a> {
    watch: &'a Watch<'a>,
    /// The share of the whole call that is done, until it is cancelled.
    done: &'a Mutex<Option<f64>>,
    share: f64,
}

impl Meter<'_> {
    /// That fraction of this share.
    pub fn part(self, fraction: f64) -> Self {
        Self { share: self.share * fraction, ..self }
    }

    /// One of `count` equal parts.
    pub fn each(self, count: usize) -> Self {
        self.part(1.0 / count.max(1) as f64)
    }

    /// Whether anyone is watching, so that queued work should be waited for before it is counted.
    pub fn is_watched(self) -> bool {
        self.watch.cancel.is_some() || self.watch.progress.is_some()
    }

    /// Counts this share as done, and fails if the call is cancelled.
    pub fn finish(self) -> Result<()> {
        if !self.is_watched() {
            return Ok(());
        }
        let mut state = self.done.lock().unwrap_or_else(PoisonError::into_inner);
        *state = state.filter(|_| !self.watch.cancel.as_ref().is_some_and(|cancel| cancel()));
        let done = state.as_mut().ok_or_else(|| Error::cancelled("cancel"))?;
        *done = (*done + self.share).min(1f64.next_down());
        self.watch.progress.iter().for_each(|progress| progress(*done));
        Ok(())
    }
}
