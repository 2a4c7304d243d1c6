//! A reference to a card's primary context, and a stream in it.

use std::sync::OnceLock;

use anylane_core::{Error, Result, fork};

use super::{Card, Opaque, STREAM_NON_BLOCKING, api};

pub(super) struct PrimaryContext {
    card: &'static Card,
    context: Opaque,
}

impl PrimaryContext {
    pub fn retain(card: &'static Card) -> Result<Self> {
        card.vendor.retain(card).map(|context| Self { card, context })
    }

    /// Runs `work` with this context current, and leaves the thread's own as it was. The first error wins.
    pub fn within<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let previous = self.card.vendor.enter(self.context)?;
        let (outcome, left) = (work(), self.card.vendor.leave(previous));
        outcome.and_then(|result| left.map(|()| result))
    }
}

impl Drop for PrimaryContext {
    fn drop(&mut self) {
        self.card.vendor.release(self.card);
    }
}

/// A session's stream. Whatever lives on the device holds it, so that it and the context go last.
pub(super) struct Queue {
    pub stream: Opaque,
    pub card: &'static Card,
    pub context: PrimaryContext,
    /// The first wait that failed. Nobody knows what ran before it, so every later one fails too.
    failure: OnceLock<Error>,
    generation: u32,
}

impl Queue {
    pub fn open(card: &'static Card) -> Result<Self> {
        let context = PrimaryContext::retain(card)?;
        let mut queue = Self { stream: 0, card, context, failure: OnceLock::new(), generation: fork::generation() };
        // SAFETY: the pointer is to a field.
        queue.context.within(|| unsafe { api!(card, create_stream(&mut queue.stream, STREAM_NON_BLOCKING)) })?;
        Ok(queue)
    }

    /// False in a fork, which must leave its parent's memory alone.
    pub fn is_of_this_process(&self) -> bool {
        self.generation == fork::generation()
    }

    /// The outcome of a wait, which is remembered if it failed.
    pub fn waited(&self, outcome: Result<()>) -> Result<()> {
        let first = outcome.err().map(|error| self.failure.get_or_init(|| error)).or(self.failure.get());
        first.cloned().map_or(Ok(()), Err)
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.waited(self.context.within(|| unsafe { api!(self.card, wait_for_stream(self.stream)) }))
    }

    /// Gives something back to the driver once the device has finished with it, even after a failure. Nobody is
    /// left to hear of an error.
    pub fn clean_up(&self, release: impl FnOnce() -> Result<()>) {
        drop(self.wait());
        if let Err(error) = self.context.within(release) {
            log::debug!("while cleaning up, {}", error.message());
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.stream != 0 {
            // SAFETY: the stream is alive, and is not used again.
            self.clean_up(|| unsafe { api!(self.card, destroy_stream(self.stream)) });
        }
    }
}
