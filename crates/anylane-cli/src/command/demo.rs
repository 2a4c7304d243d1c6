//! `anylane demo`: one job from each family, checked and timed.

use std::path::PathBuf;

use crate::console::{self, Progress};
use crate::failure::{Failure, Outcome};
use crate::family::FAMILIES;
use crate::options::{Options, describe};
use crate::output;
use crate::timing::Seconds;

#[derive(clap::Args)]
pub struct Arguments {
    /// The directory for julia.png, which is created if need be
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
}

pub fn run(options: &Options, Arguments { out }: &Arguments) -> Outcome {
    let session = options.open_pinned()?;
    output::create_directory(out)?;
    console::result(format_args!("Running on {}", describe(&session)))?;

    let demos: Vec<_> = FAMILIES.iter().flat_map(|family| family.demos).collect();
    let (progress, mut failed) = (Progress::new(demos.len()), 0);
    for (name, demo) in &demos {
        progress.begin(name);
        match demo(&session, out) {
            Ok(shown) => {
                let (best, first) = (Seconds(shown.timing.best), Seconds(shown.timing.first));
                let job = shown.job;
                console::result(format_args!("ok    {name:<10}{best:>10}  (first run, compiling: {first:>9})  {job}"))?;
            }
            Err(slow @ Failure::TooSlow) => console::result(format_args!("skip  {name:<10}{slow}"))?,
            Err(failure) => {
                failed += 1;
                console::result(format_args!("FAIL  {name:<10}{failure}"))?;
            }
        }
    }
    if failed == 0 { Ok(()) } else { Err(format!("{failed} of {} jobs failed", demos.len()).into()) }
}
