//! `anylane completions`: a script for a shell.

use clap::CommandFactory;

use crate::failure::Outcome;
use crate::{Cli, console};

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn run(&Arguments { shell }: &Arguments) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "anylane", &mut script);
    console::result(String::from_utf8_lossy(&script).trim_end())
}
