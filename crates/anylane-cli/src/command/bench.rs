//! `anylane bench`: the speed of operations, beside the device's ceilings.

use anylane::prelude::*;
use serde_json::{Value, json};

use crate::console::{self, Progress};
use crate::failure::{Failure, Outcome};
use crate::family::{Benchmark, Ceiling, FAMILIES};
use crate::options::{Options, describe};
use crate::timing::Seconds;

/// A size is skipped if, at the rate of the size before, one run would take more seconds than this.
const LONGEST_RUN: f64 = 0.5;

#[derive(clap::Args)]
pub struct Arguments {
    /// Time only the operations whose names contain this, such as matmul/f32
    filter: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options, arguments: &Arguments) -> Outcome {
    let filter = arguments.filter.as_deref().unwrap_or("");
    let all = || FAMILIES.iter().flat_map(|family| family.benchmarks);
    let is_chosen = |benchmark: &Benchmark, size| benchmark.name_at(size).contains(filter);
    // The sizes below a chosen one are timed too, since they tell whether it would take too long.
    let chosen: Vec<_> = all()
        .filter_map(|benchmark| {
            let last = benchmark.sizes.iter().rposition(|&size| is_chosen(benchmark, size))?;
            Some((benchmark, &benchmark.sizes[..=last]))
        })
        .collect();
    if chosen.is_empty() {
        let names: Vec<_> = all().flat_map(|one| one.sizes.iter().map(|&size| one.name_at(size))).collect();
        return Err(Failure::Usage(format!("no name contains {filter:?}; the names are\n  {}", names.join("\n  "))));
    }

    let session = options.open_pinned()?;
    let mut report = Report { session: &session, json: arguments.json, ceilings: Vec::new(), results: Vec::new() };
    report.line(format!("Timing {}", describe(&session)))?;
    let progress = Progress::new(chosen.iter().map(|(_, sizes)| sizes.len()).sum());
    for (benchmark, sizes) in chosen {
        let mut rate = f64::INFINITY;
        for &size in sizes {
            let (name, work) = (benchmark.name_at(size), (benchmark.work)(size));
            progress.begin(&name);
            let timed = if work / rate > LONGEST_RUN {
                Err(Failure::TooSlow.to_string())
            } else {
                match (benchmark.run)(&session, size).map_err(Failure::from) {
                    Ok(timing) => Ok(timing.best),
                    Err(failure) if failure.lacks_f64() || failure.is_over_a_limit() => Err(failure.to_string()),
                    Err(failure) => return Err(format!("{name}: {failure}").into()),
                }
            };
            rate = timed.as_ref().map_or(rate, |seconds| work / seconds);
            match timed {
                _ if !is_chosen(benchmark, size) => {}
                Ok(seconds) => report.timed(benchmark, size, seconds)?,
                Err(reason) => report.skipped(&name, &reason)?,
            }
        }
    }
    report.finish()
}

/// Prints each result as it comes, or all of them as JSON at the end.
struct Report<'a> {
    session: &'a Session,
    json: bool,
    /// Those measured so far, with their rates.
    ceilings: Vec<(Ceiling, f64)>,
    results: Vec<Value>,
}

impl Report<'_> {
    fn line(&self, line: String) -> Outcome {
        if self.json { Ok(()) } else { console::result(line.trim_end()) }
    }

    fn ceiling_rate(&mut self, ceiling: Ceiling) -> Outcome<f64> {
        if let Some(&(_, rate)) = self.ceilings.iter().find(|(known, _)| *known == ceiling) {
            return Ok(rate);
        }
        let rate = ceiling.measure(self.session)?;
        self.ceilings.push((ceiling, rate));
        Ok(rate)
    }

    fn timed(&mut self, benchmark: &Benchmark, size: usize, seconds: f64) -> Outcome {
        let (name, unit) = (benchmark.name_at(size), benchmark.unit);
        let rate = (benchmark.work)(size) / seconds;
        let mut line = format!("{name:<30}{:>10}{rate:>11.2} {unit:<11}", Seconds(seconds));
        let mut result = json!({ "name": name, "seconds": seconds, "rate": rate, "unit": unit });
        if let Some(ceiling) = (benchmark.ceiling)(size) {
            let most = self.ceiling_rate(ceiling)?;
            line += &format!("{:>4.0}% of {ceiling}, {most:.2} {unit}", 100.0 * rate / most);
            result["ceiling"] = json!({ "name": ceiling.to_string(), "rate": most, "share": rate / most });
        }
        self.results.push(result);
        self.line(line)
    }

    fn skipped(&mut self, name: &str, reason: &str) -> Outcome {
        self.results.push(json!({ "name": name, "skipped": reason }));
        self.line(format!("{name:<30}   skipped: {reason}"))
    }

    fn finish(self) -> Outcome {
        let report = json!({
            "device": self.session.device().to_string(),
            "name": self.session.device().name(),
            "capabilities": self.session.capabilities().to_string(),
            "threads": self.session.threads(),
            "results": self.results,
        });
        if self.json { console::result(format_args!("{report:#}")) } else { Ok(()) }
    }
}
