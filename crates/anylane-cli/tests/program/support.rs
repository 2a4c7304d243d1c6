//! Starts the program, and finds out which devices it has.

use std::io::Write;
use std::process::Command;

use anylane::prelude::*;
use serde_json::Value;

/// The program, with none of the variables that would change what it does.
pub fn anylane(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_anylane"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ANYLANE_")) {
        command.env_remove(name);
    }
    command.env("ANYLANE_CACHE", "off").args(arguments.split_whitespace());
    command
}

pub struct Printed {
    pub results: String,
    pub messages: String,
}

impl Printed {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.results).unwrap()
    }
}

pub trait Expect {
    fn exits(&mut self, status: i32) -> Printed;

    /// Exits with `status`, having printed no result and a message with each of `words`.
    #[track_caller]
    fn refuses(&mut self, status: i32, words: &[&str]) {
        let Printed { results, messages } = self.exits(status);
        assert_eq!(results, "");
        assert!(words.iter().all(|word| messages.contains(word)), "{words:?} are not all in: {messages}");
    }
}

impl Expect for Command {
    #[track_caller]
    fn exits(&mut self, status: i32) -> Printed {
        let output = self.output().unwrap();
        let [results, messages] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{self:?}\n{results}\n{messages}");
        Printed { results, messages }
    }
}

/// Says why a test does nothing, past the harness's capture of output.
pub fn skip(reason: impl std::fmt::Display) {
    let line = format!("skipped {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Whether `backend` has a device. One that `ANYLANE_REQUIRE` names must.
pub fn is_present(backend: Backend) -> bool {
    let is_refused = || {
        // Debian 12's lavapipe is listed, and refused as it opens.
        let messages = anylane("merkle - --hash circom --backend webgpu").output().unwrap().stderr;
        String::from_utf8(messages).ok().filter(|message| message.contains("cuts long loops short"))
    };
    let absence = Device::new(backend, 0).err().map(|error| error.to_string());
    let Some(reason) = absence.or_else(|| (backend == Backend::WebGpu).then(is_refused)?) else { return true };
    let required = std::env::var("ANYLANE_REQUIRE").unwrap_or_default();
    assert!(!required.split(',').any(|name| name.parse().ok() == Some(backend)), "it is required, but: {reason}");
    skip(reason);
    false
}

/// The back ends with a device, of those that every command is tested on.
pub fn backends() -> impl Iterator<Item = Backend> {
    [Backend::Cpu, Backend::Simulator, Backend::WebGpu, Backend::OpenCl]
        .into_iter()
        .filter(|&backend| is_present(backend))
}

/// `lines` as editors and shells save them.
pub fn savings(lines: &[String]) -> Vec<Vec<u8>> {
    let (windows, spaced) =
        (format!("\u{feff}{}\r\n", lines.join("\r\n")), format!("\n \t{} \n\n", lines.join("\u{a0}\n\n  ")));
    let utf16 = [u16::to_le_bytes, u16::to_be_bytes].map(|order| windows.encode_utf16().flat_map(order).collect());
    let utf8 = [lines.join("\n"), lines.join("\r").to_uppercase(), windows, spaced];
    utf8.into_iter().map(String::into_bytes).chain(utf16).collect()
}
