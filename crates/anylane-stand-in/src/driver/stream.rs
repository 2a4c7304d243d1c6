//! Streams and events: work is queued, and runs only when a wait cannot end without it.

use super::context::{Command, Queued, Stream};
use super::{Driver, Object};
use crate::status::*;

impl Driver {
    pub fn create_stream(&mut self, flags: u32) -> Outcome<usize> {
        ensure(flags <= 1, "unknown flags")?;
        self.create(Object::Stream { blocking: flags == 0 })
    }

    pub fn create_event(&mut self, flags: u32) -> Outcome<usize> {
        ensure(flags <= 3 || flags == 6 || flags == 7, "unknown flags")?;
        self.create(Object::Event { recorded: None })
    }

    pub fn check_stream(&mut self, handle: usize) -> Outcome {
        self.current()?.stream(handle).map(drop)
    }

    /// Queues a command, and gives its serial number.
    pub(super) fn enqueue(&mut self, stream: usize, is_kernel: bool, command: Command) -> Outcome<usize> {
        self.serial += 1;
        let serial = self.serial;
        let context = self.current()?;
        context.queue.push(Queued { serial, stream: context.stream(stream)?, is_kernel, command });
        Ok(serial)
    }

    fn run(&mut self, index: usize, commands: Vec<Queued>) -> Outcome {
        let context = &mut self.contexts[index];
        context.check_sticky()?;
        for queued in commands {
            let outcome = if queued.is_kernel && std::mem::take(&mut self.fault_next_kernel) {
                Err(Fault::blameless(ILLEGAL_ADDRESS, "an injected fault"))
            } else {
                (queued.command)(&mut context.memory)
            };
            if let Err(fault) = outcome {
                context.sticky = Some(fault.status);
                context.queue.clear();
                return Err(fault);
            }
        }
        Ok(())
    }

    /// Runs all the work of a context.
    pub(super) fn drain(&mut self, index: usize) -> Outcome {
        let commands = std::mem::take(&mut self.contexts[index].queue);
        self.run(index, commands)
    }

    /// Runs the command of this serial number, if it has not run, after just those that it must follow.
    pub(super) fn wait_for(&mut self, serial: usize) -> Outcome {
        let queue = &mut self.current()?.queue;
        let (mut needed, mut streams) = (Vec::new(), Vec::<Stream>::new());
        for queued in std::mem::take(queue).into_iter().rev() {
            if queued.serial == serial || streams.iter().any(|stream| stream.follows(queued.stream)) {
                if !streams.contains(&queued.stream) {
                    streams.push(queued.stream);
                }
                needed.push(queued);
            } else {
                queue.push(queued);
            }
        }
        queue.reverse();
        needed.reverse();
        self.run(self.current_index()?, needed)
    }

    fn mark(&mut self, stream: usize) -> Outcome<usize> {
        self.enqueue(stream, false, Box::new(|_| Ok(())))
    }

    pub fn synchronize_stream(&mut self, stream: usize) -> Outcome {
        let serial = self.mark(stream)?;
        self.wait_for(serial)
    }

    pub fn record_event(&mut self, event: usize, stream: usize) -> Outcome {
        self.current()?.object(event, "event")?;
        let recorded = Some(self.mark(stream)?);
        *self.current()?.object(event, "event")? = Object::Event { recorded };
        Ok(())
    }

    pub fn synchronize_event(&mut self, event: usize) -> Outcome {
        match *self.current()?.object(event, "event")? {
            Object::Event { recorded: Some(serial) } => self.wait_for(serial),
            _ => Ok(()),
        }
    }
}
