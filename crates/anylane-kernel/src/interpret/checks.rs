//! The simulator's checks: accesses out of bounds, and data races, found through a shadow history of each element.

use anylane_core::{Error, ErrorExt, Result};
use rustc_hash::FxHashMap;

use crate::ir::{Memory, Op, Overrun, Program, Site, Space};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Read,
    Write,
    Atomic,
}

/// One access to an element.
#[derive(Clone, Copy)]
struct Event {
    site: Site,
    invocation: u32,
    /// Counts the barriers and the workgroups of the launch.
    epoch: u32,
}

/// Enough of an element's accesses of one kind to find any that races with a new one.
#[derive(Clone, Copy)]
struct History {
    /// If any came from an earlier workgroup, this one did.
    first: Event,
    /// The latest, and the latest from another invocation than that one.
    latest: [Event; 2],
}

/// What one launch has done to memory so far. Its workgroups must run one after another.
#[derive(Default)]
pub struct Checks {
    histories: FxHashMap<(Memory, u32), [Option<History>; 3]>,
    epoch: u32,
    /// The epoch in which the running workgroup started.
    group_epoch: u32,
    /// The invocations of the launch's earlier dispatches.
    pub first_invocation: u32,
}

impl Checks {
    pub(super) fn start_group(&mut self) {
        self.epoch += 1;
        self.group_epoch = self.epoch;
    }

    pub(super) fn pass_barrier(&mut self) {
        self.epoch += 1;
    }

    /// Records that `invocation` does `op` on the element at `index` of `len`, and fails if that is a fault.
    pub(super) fn access(&mut self, program: &Program, op: &Op, index: u32, len: u32, invocation: u32) -> Result<()> {
        let (memory, kind, site, meant) = match *op {
            Op::Load(memory, site, overrun) => (memory, Kind::Read, site, overrun == Overrun::Meant),
            Op::Store(memory, site) => (memory, Kind::Write, site, false),
            Op::Atomic(memory, _, site) => (memory, Kind::Atomic, site, false),
            _ => return Ok(()),
        };
        // Only a windowed buffer is indexed from the start of the dispatch, and no two invocations meet in it.
        let (offset, between_groups, private) = match memory {
            Memory::Buffer(buffer) if program.buffers[buffer as usize].windowed => (self.first_invocation, false, true),
            Memory::Buffer(_) => (0, true, false),
            Memory::Array(array) => (0, false, program.arrays[array as usize].space == Space::Local),
        };
        let now = Event { site, invocation: self.first_invocation + invocation, epoch: self.epoch };
        let action = |kind: Kind, Event { site, invocation, .. }| {
            let verb = ["reads", "writes", "atomically updates"][kind as usize];
            format!("invocation {invocation} {verb} element {} at {site}", offset + index)
        };
        let fault = |cause: String| Err(Error::argument("launch", cause));
        if index >= len && !meant {
            return fault(format!("out of bounds: {}, past the end of its array", action(kind, now)));
        }
        if index >= len || private || program.is_read_only(memory) {
            return Ok(());
        }

        let histories = self.histories.entry((memory, index)).or_default();
        let conflicts = |&earlier: &Kind| earlier != kind || kind == Kind::Write;
        let is_concurrent = |other: &Event| other.epoch == now.epoch && other.invocation != now.invocation;
        for earlier in [Kind::Read, Kind::Write, Kind::Atomic].into_iter().filter(conflicts) {
            let Some(History { first, latest }) = histories[earlier as usize] else { continue };
            let both = |other| format!("{}, and {}", action(earlier, other), action(kind, now));
            if between_groups && first.epoch < self.group_epoch {
                return fault(format!("a race between workgroups: {}", both(first)));
            }
            if let Some(other) = latest.into_iter().find(is_concurrent) {
                return fault(format!("a race: {}, with no barrier between them", both(other)));
            }
        }
        let history = histories[kind as usize].get_or_insert(History { first: now, latest: [now; 2] });
        history.latest = [now, history.latest[usize::from(history.latest[0].invocation == now.invocation)]];
        Ok(())
    }
}
