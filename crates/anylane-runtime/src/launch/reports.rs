//! Gives a kernel that reports its hidden argument, and acts on what comes back in that.

use std::io::Write;

use anylane_core::memory::filled_vec;
use anylane_core::{Error, ErrorExt, Result};
use anylane_kernel::ir::{Report, ReportKind};

use super::Launch;
use crate::arguments::{self, List};
use crate::context::Engine;

/// The invocation, the report and the text of the record at the start of `words`. No word is trusted.
fn record<'a>(reports: &'a [Report], words: &[u32]) -> Option<(u32, &'a Report, String)> {
    let &[number, invocation] = words.first_chunk()?;
    let report = reports.get(number.checked_sub(1)? as usize)?;
    Some((invocation, report, report.text(words.get(2..report.words() as usize)?)))
}

/// The lines in the argument `words`, in the order of their invocations.
fn lines(reports: &[Report], words: &[u32]) -> String {
    let (mut rest, mut lines) = (&words[Report::log_start(reports) as usize..], Vec::new());
    while let Some((invocation, report, text)) = record(reports, rest) {
        lines.push((invocation, text + "\n"));
        rest = &rest[report.words() as usize..];
    }
    lines.sort_by_key(|line| line.0);
    let dropped = if words[Report::CURSOR as usize] > Report::LOG_WORDS {
        "(the kernel printed more lines than a launch keeps)\n"
    } else {
        ""
    };
    lines.into_iter().map(|line| line.1).chain([dropped.into()]).collect()
}

impl Launch<'_, '_> {
    /// Runs a kernel that has reports. `cpu` has no cap on loops, and so takes what might reach that and cannot be repeated.
    ///
    /// # Safety
    /// The arguments have been checked.
    pub(super) unsafe fn run_with_reports(&self, cpu: Option<&Engine>) -> Result<()> {
        let reports = &self.program().reports;
        let is_repeatable = || {
            self.buffers()
                .zip(&self.traced.overwrites)
                .all(|((declared, _), &overwrites)| overwrites || !declared.writable)
        };
        let mut on_cpu =
            cpu.filter(|_| reports.iter().any(|report| report.kind == ReportKind::Cap) && !is_repeatable());
        loop {
            let mut words = filled_vec(Report::argument_len(reports), 0u32)?;
            let mut list: List<'_> = self.list.with(self.list.arguments.iter().map(|argument| argument.alias()));
            list.arguments.push(arguments::exclusive(&mut words));
            let launch = Launch { list: &list, ..*self };
            // SAFETY: the last argument is as the verifier has it declared.
            unsafe { on_cpu.map_or_else(|| launch.place(cpu), |cpu| launch.run_on_cpu(cpu))? };
            drop(list);

            let failure =
                record(reports, &words[Report::FAILED as usize + 1..]).filter(|_| words[Report::FAILED as usize] != 0);
            if cpu.is_some()
                && on_cpu.is_none()
                && failure.as_ref().is_some_and(|failure| failure.1.kind == ReportKind::Cap)
            {
                on_cpu = cpu;
                continue;
            }
            // Lines for a reader that has gone are dropped, as a closed pipe is no fault of the launch.
            _ = std::io::stdout().write_all(lines(reports, &words).as_bytes());
            return failure.map_or(Ok(()), |(invocation, report, text)| {
                Err(match report.kind {
                    ReportKind::Cap => Error::limit(
                        "launch",
                        format_args!("invocation {invocation}: {text}, the limit on {}", self.context.device),
                    ),
                    _ => Error::argument(
                        "launch",
                        format_args!("an assertion failed in invocation {invocation}, at {text}"),
                    ),
                })
            });
        }
    }
}
