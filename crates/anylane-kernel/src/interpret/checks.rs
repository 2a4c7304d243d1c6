//! The simulator's checks: accesses out of bounds, and races.

use rustc_hash::FxHashMap;

use crate::ir::{Memory, Op, Overrun, Program, Site, Space};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Read,
    Write,
    Atomic,
}

impl Kind {
    fn verb(self) -> &'static str {
        ["reads", "writes", "atomically updates"][self as usize]
    }
}

/// One access to an element.
#[derive(Clone, Copy)]
struct Visit {
    site: Site,
    invocation: u32,
    /// Counts the barriers and the workgroups of the launch.
    phase: u32,
}

/// Enough of an element's accesses of one kind to find any that races with a new one.
#[derive(Clone, Copy)]
struct History {
    /// If any came from an earlier workgroup, this one did.
    first: Visit,
    /// The latest, and the latest from another invocation than that one.
    latest: [Visit; 2],
}

/// What one launch has done to memory so far. Its workgroups must run one after another.
#[derive(Default)]
pub struct Checks {
    histories: FxHashMap<(Memory, u32), [Option<History>; 3]>,
    phase: u32,
    /// The phase in which the running workgroup started.
    group_phase: u32,
    /// The invocations of the launch's earlier dispatches.
    pub first_invocation: u32,
}

impl Checks {
    pub(super) fn start_group(&mut self) {
        self.phase += 1;
        self.group_phase = self.phase;
    }

    pub(super) fn pass_barrier(&mut self) {
        self.phase += 1;
    }

    pub(super) fn access(
        &mut self,
        program: &Program,
        op: &Op,
        memory: Memory,
        index: u32,
        len: u32,
        invocation: u32,
    ) -> Result<(), String> {
        let (kind, site, meant) = match *op {
            Op::Load(_, site, overrun) => (Kind::Read, site, overrun == Overrun::Meant),
            Op::Store(_, site) => (Kind::Write, site, false),
            Op::Atomic(_, _, site) => (Kind::Atomic, site, false),
            _ => return Ok(()),
        };
        // Only a windowed buffer is indexed from the start of the dispatch, and no two invocations meet in it.
        let (offset, between_groups, private) = match memory {
            Memory::Buffer(buffer) if program.buffers[buffer as usize].windowed => (self.first_invocation, false, true),
            Memory::Buffer(_) => (0, true, false),
            Memory::Array(array) => (0, false, program.arrays[array as usize].space == Space::Local),
        };
        let now = Visit { site, invocation: self.first_invocation + invocation, phase: self.phase };
        let action = |kind: Kind, visit: Visit| {
            format!("invocation {} {} element {} at {}", visit.invocation, kind.verb(), offset + index, visit.site)
        };
        if index >= len {
            return if meant {
                Ok(())
            } else {
                Err(format!("out of bounds: {}, past the end of its array", action(kind, now)))
            };
        }
        if private || program.is_read_only(memory) {
            return Ok(());
        }

        let histories = self.histories.entry((memory, index)).or_default();
        for earlier in [Kind::Read, Kind::Write, Kind::Atomic]
            .into_iter()
            .filter(|&earlier| earlier != kind || kind == Kind::Write)
        {
            let Some(History { first, latest }) = histories[earlier as usize] else { continue };
            if between_groups && first.phase < self.group_phase {
                return Err(format!(
                    "a race between workgroups: {}, and {}",
                    action(earlier, first),
                    action(kind, now)
                ));
            }
            if let Some(&other) =
                latest.iter().find(|other| other.phase == now.phase && other.invocation != now.invocation)
            {
                return Err(format!(
                    "a race: {}, and {}, with no barrier between them",
                    action(earlier, other),
                    action(kind, now)
                ));
            }
        }
        let history = histories[kind as usize].get_or_insert(History { first: now, latest: [now; 2] });
        history.latest = [now, history.latest[usize::from(history.latest[0].invocation == now.invocation)]];
        Ok(())
    }
}
