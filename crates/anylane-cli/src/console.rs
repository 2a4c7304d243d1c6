//! Results on standard output; progress, messages and the library's warnings on standard error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::failure::Outcome;

/// Draws on standard error if that is a terminal, and otherwise nowhere.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Prints a line of results. A reader that has gone is no failure: the job goes on, and decides the exit status.
pub fn result(line: impl Display) -> Outcome {
    match BARS.suspend(|| writeln!(io::stdout(), "{line}")) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}").into())
        }
        _ => Ok(()),
    }
}

pub fn message(line: impl Display) {
    // If standard error fails, there is nowhere left to say so.
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{line}"));
}

/// How far a job is, with the name of its current step, shown until it is dropped.
pub struct Progress(ProgressBar);

impl Progress {
    const TICKS: usize = 1000;

    /// A count of steps, for [`begin`](Self::begin).
    pub fn new(steps: usize) -> Self {
        Self::styled(steps, "{spinner} {pos}/{len} {wide_msg}")
    }

    /// A bar, for [`reach`](Self::reach).
    pub fn bar(step: impl Display) -> Self {
        let progress = Self::styled(Self::TICKS, "{spinner} {msg} {wide_bar} {percent}%");
        progress.name(step);
        progress
    }

    fn styled(steps: usize, template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = BARS.add(ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndClear));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Self(bar)
    }

    pub fn begin(&self, step: impl Display) {
        self.name(step);
        self.0.inc(1);
    }

    pub fn name(&self, step: impl Display) {
        self.0.set_message(step.to_string());
    }

    /// Shows this share of the job as done.
    pub fn reach(&self, done: f64) {
        self.0.set_position((done * Self::TICKS as f64) as u64);
    }
}

struct Warnings;

impl Log for Warnings {
    /// The drivers' crates are left out: they warn of every interface that a machine does not have.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Warn && metadata.target().starts_with("anylane")
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            message(format_args!("warning: {}", record.args()));
        }
    }

    fn flush(&self) {}
}

pub fn show_library_warnings() {
    if log::set_logger(&Warnings).is_ok() {
        log::set_max_level(LevelFilter::Warn);
    }
}
