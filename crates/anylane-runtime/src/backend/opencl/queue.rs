//! An in-order queue of bounded length, which notices the commands that fail after they were accepted.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::Mutex;

use anylane_core::{Error, Result};
use opencl3::command_queue::{create_command_queue, finish, flush, release_command_queue};
use opencl3::device::Device;
use opencl3::event::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, get_event_info, release_event, wait_for_events};
use opencl3::types::{cl_command_queue, cl_event};

use super::object::{Object, error, from};
use crate::sync::lock;

/// A caller that never reads is made to wait once it is this many commands ahead, which bounds their memory.
const DEPTH: usize = 64;

pub(super) struct Queue {
    queue: Object,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    /// The event of each command that has not been seen to end, with the call that queued it.
    events: VecDeque<(&'static str, Object)>,
    /// The first command to fail. What later ones then do is up to the driver, so nothing can be trusted.
    failure: Option<Error>,
}

impl Pending {
    /// Forgets the commands that have ended. `clFinish` and later reads need not report one that failed.
    fn retire(&mut self) -> Result<()> {
        while let Some((call, event)) = self.events.front() {
            let status = get_event_info(event.raw(), CL_EVENT_COMMAND_EXECUTION_STATUS);
            let status = status.map_or_else(|status| status, i32::from);
            if status > CL_COMPLETE {
                break;
            } else if status < CL_COMPLETE {
                self.failure.get_or_insert_with(|| error(format_args!("a command that {call} had queued"), status));
            }
            self.events.pop_front();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}

impl Queue {
    /// # Safety
    /// `context` is a context of `device`.
    pub unsafe fn new(context: &Object, device: Device) -> Result<Self> {
        // SAFETY: the caller vouches for the context, and the queue is new.
        let queue = unsafe {
            let created = create_command_queue(context.raw(), device.id(), 0);
            Object::new("clCreateCommandQueue", created, release_command_queue)?
        };
        Ok(Self { queue, pending: Mutex::default() })
    }

    /// Queues a command with `call`, and starts it. It fails if that command or an earlier one is known to have.
    ///
    /// # Safety
    /// `enqueue` gives a new event.
    pub unsafe fn submit(
        &self,
        call: &'static str,
        enqueue: impl FnOnce(cl_command_queue) -> Result<cl_event, i32>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the event.
        let event = unsafe { Object::new(call, enqueue(self.queue.raw()), release_event) };
        let mut pending = lock(&self.pending);
        let started = event.and_then(|event| {
            pending.events.push_back((call, event));
            flush(self.queue.raw()).map_err(from("clFlush"))
        });
        pending.retire().and(started)?;
        if pending.events.len() > DEPTH {
            let waited = wait_for_events(&[pending.events[0].1.raw()]).map_err(from("clWaitForEvents"));
            pending.retire().and(waited)?;
        }
        Ok(())
    }

    pub fn wait(&self) -> Result<()> {
        let finished = finish(self.queue.raw()).map_err(from("clFinish"));
        lock(&self.pending).retire().and(finished)
    }
}

/// A driver's threads may crash if the process ends while they still work.
impl Drop for Queue {
    fn drop(&mut self) {
        if let Err(cause) = self.wait() {
            log::debug!("while closing: {cause}");
        }
    }
}
