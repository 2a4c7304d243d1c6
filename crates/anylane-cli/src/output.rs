//! Writes files whole, and only over their own kind: Ctrl-C waits for the one that is being written, and a failure leaves
//! the old one.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use anylane_core::file::{self, directory_of};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};
use tempfile::NamedTempFile;

use crate::failure::{Failure, Outcome};
use crate::text::{about, is_standard};

#[derive(Default)]
struct Signals {
    /// Whether one ends the program at once.
    are_fatal: Arc<AtomicBool>,
    /// The one that is pending, or 0.
    pending: Arc<AtomicUsize>,
}

/// Runs `write` to its end, and only then lets a request to stop take effect. A second request is not kept waiting.
pub fn uninterrupted<T>(write: impl FnOnce() -> T) -> T {
    static SIGNALS: LazyLock<Signals> = LazyLock::new(|| {
        let Signals { are_fatal, pending } = Signals::default();
        for signal in [SIGINT, SIGTERM] {
            // Without a handler, an interrupted write only leaves a hidden file behind.
            _ = flag::register_conditional_default(signal, are_fatal.clone())
                .and_then(|_| flag::register(signal, are_fatal.clone()))
                .and_then(|_| flag::register_usize(signal, pending.clone(), signal as usize));
        }
        Signals { are_fatal, pending }
    });
    SIGNALS.are_fatal.store(false, Ordering::SeqCst);
    let outcome = write();
    SIGNALS.are_fatal.store(true, Ordering::SeqCst);
    if let signal @ 1.. = SIGNALS.pending.load(Ordering::SeqCst) {
        _ = low_level::emulate_default_handler(signal as i32);
    }
    outcome
}

/// What a command writes.
pub struct Format {
    name: &'static str,
    magic: &'static [u8],
    /// A file whose name ends so is meant for this, whatever it holds.
    extension: Option<&'static str>,
}

pub const ARRAY: Format = Format { name: "a NumPy array", magic: b"\x93NUMPY", extension: Some("npy") };
pub const PROOF: Format = Format { name: "a proof", magic: b"{", extension: Some("json") };
pub const SIGNALS: Format = Format { name: "public signals", magic: b"[", extension: Some("json") };
pub const NUMBERS: Format = Format { name: "encrypted numbers", magic: b"ANYLANE\0TFHE-BIT", extension: None };

pub fn unwritable(path: &Path, cause: impl std::fmt::Display) -> Failure {
    about(path, format_args!("cannot write it: {cause}"))
}

pub fn create_directory(path: &Path) -> Outcome {
    std::fs::create_dir_all(path).map_err(|error| about(path, format_args!("cannot make it a directory: {error}")))
}

/// An empty hidden file beside `path`, which shows that one can be made there.
pub fn file_beside(path: &Path) -> Outcome<NamedTempFile> {
    if path.is_dir() {
        return Err(unwritable(path, "it is a directory"));
    }
    let made = tempfile::Builder::new().prefix(".anylane-").make_in(directory_of(path), |name| File::create_new(name));
    made.map_err(|error| unwritable(path, error))
}

/// A file, or standard output for `-`. The work may take hours, so what would refuse its result is found out first.
pub struct Output<'a>(&'a Path);

impl<'a> Output<'a> {
    pub fn new(path: &'a Path, format: &Format) -> Outcome<Self> {
        if is_standard(path) {
            return Ok(Self(path));
        }
        if path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
            let mut start = Vec::new();
            file::check_no_key(path)
                .and_then(|()| File::open(path)?.take(format.magic.len() as u64).read_to_end(&mut start))
                .map_err(|error| unwritable(path, error))?;
            let is_named_so =
                format.extension.zip(path.extension()).is_some_and(|(own, its)| its.eq_ignore_ascii_case(own));
            if start != format.magic && !is_named_so {
                let cause = format_args!("it holds something other than {}, and is not overwritten", format.name);
                return Err(about(path, cause));
            }
        }
        // A link may lead elsewhere, and a device is written where it is.
        if path.is_dir() || (!path.is_symlink() && (path.is_file() || !path.exists())) {
            uninterrupted(|| file_beside(path).map(drop))?;
        }
        Ok(Self(path))
    }

    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Outcome {
        let written = if is_standard(self.0) { fill(&mut Stdout) } else { replace(self.0, |mut file| fill(&mut file)) };
        written.map_err(|error| match error.downcast::<anylane::Error>() {
            Ok(error) => about(self.0, error.message()),
            Err(error) => unwritable(self.0, error),
        })
    }
}

/// Standard output, whose reader may go without failing the job.
struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error),
            _ => Ok(bytes.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Lets `fill` write the file at `path`, unless that holds a key.
pub fn replace(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    uninterrupted(|| file::replace(path, fill))
}
