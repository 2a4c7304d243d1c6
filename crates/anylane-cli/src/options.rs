//! The options that every command takes, and the session that they describe.

use anylane::prelude::*;
use anylane::{ErrorCategory, SessionBuilder};

use crate::failure::{Failure, Outcome};

#[derive(clap::Args)]
pub struct Options {
    /// The device, such as cpu, webgpu:1 or simulator [default: the best one]
    #[arg(long, global = true, value_name = "NAME[:ORDINAL]", value_parser = find_device)]
    backend: Option<Result<Device>>,
    /// The number of CPU threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    threads: Option<u16>,
}

/// The outer error is a malformed name, which is a wrong call; the inner one is an absent device, which is not.
fn find_device(name: &str) -> Result<Result<Device>, String> {
    match name.parse::<Device>() {
        Err(error) if error.operation().starts_with("parse") => Err(error.message().to_owned()),
        found => Ok(found),
    }
}

impl Options {
    /// The device that `--backend` names.
    pub fn device(&self) -> Result<Option<Device>> {
        self.backend.clone().transpose()
    }

    /// Whether neither the call nor the environment names a device.
    pub fn is_automatic(&self) -> bool {
        self.backend.is_none() && std::env::var("ANYLANE_BACKEND").unwrap_or_default().trim().is_empty()
    }

    /// Opens the chosen device, in a session that does all its work there.
    pub fn open(&self) -> Outcome<Session> {
        if let Some(device) = self.device()? {
            return self.open_on(&device);
        }
        let session = self.open_with(Session::builder())?;
        // A session that chose a GPU by itself would keep small jobs on the CPU.
        if self.is_automatic() && session.device().backend() != Backend::Cpu {
            return self.open_on(session.device());
        }
        Ok(session)
    }

    pub fn open_on(&self, device: &Device) -> Outcome<Session> {
        self.open_with(Session::builder().device(device))
    }

    fn open_with(&self, mut builder: SessionBuilder) -> Outcome<Session> {
        if let Some(threads) = self.threads {
            builder = builder.threads(threads.into());
        }
        builder.open().map_err(|error| match error.category() {
            ErrorCategory::Validation => Failure::Call(error.message().to_owned()),
            _ => error.into(),
        })
    }
}

/// Where a session's work runs, in words.
pub fn describe(session: &Session) -> String {
    let (device, capabilities) = (session.device(), session.capabilities());
    let threads = match (device.backend(), session.threads()) {
        (Backend::Cpu, 1) => "; 1 thread".to_owned(),
        (Backend::Cpu, threads) => format!("; {threads} threads"),
        _ => String::new(),
    };
    format!("{device} ({}; {capabilities}{threads})", device.name())
}
