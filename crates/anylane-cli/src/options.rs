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

    /// Opens the device that is named; or else the best one, with the CPU for what that does not do sooner.
    pub fn open(&self) -> Outcome<Session> {
        self.device()?.map_or_else(|| self.open_with(Session::builder()), |device| self.open_on(&device))
    }

    /// As [`open`](Self::open), in a session that does all its work on the device: for checking and timing that.
    pub fn open_pinned(&self) -> Outcome<Session> {
        let session = self.open()?;
        if self.backend.is_none() && session.device().backend() != Backend::Cpu {
            self.open_on(session.device())
        } else {
            Ok(session)
        }
    }

    pub fn open_on(&self, device: &Device) -> Outcome<Session> {
        self.open_with(Session::builder().device(device))
    }

    fn open_with(&self, mut builder: SessionBuilder) -> Outcome<Session> {
        if let Some(threads) = self.threads {
            builder = builder.threads(threads.into());
        }
        builder.open().map_err(|error| match error.category() {
            ErrorCategory::Validation => Failure::Usage(error.message().to_owned()),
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
