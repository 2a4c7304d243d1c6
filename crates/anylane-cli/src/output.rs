//! Writes files whole: Ctrl-C waits for the one that is being written, and a failure leaves the old one.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

struct Signals {
    /// Whether one ends the program at once.
    are_fatal: Arc<AtomicBool>,
    /// The one that has had to wait, or 0.
    waiting: Arc<AtomicUsize>,
}

/// Runs `write` to its end, and only then lets a request to stop take effect. A second request is not kept waiting.
pub fn uninterrupted<T>(write: impl FnOnce() -> T) -> T {
    static SIGNALS: LazyLock<Signals> = LazyLock::new(|| {
        let Signals { are_fatal, waiting } = &Signals { are_fatal: Arc::default(), waiting: Arc::default() };
        for signal in [SIGINT, SIGTERM] {
            // Without a handler, an interrupted write only leaves a hidden file behind.
            _ = flag::register_conditional_default(signal, are_fatal.clone())
                .and_then(|_| flag::register(signal, are_fatal.clone()))
                .and_then(|_| flag::register_usize(signal, waiting.clone(), signal as usize));
        }
        Signals { are_fatal: are_fatal.clone(), waiting: waiting.clone() }
    });
    SIGNALS.are_fatal.store(false, Ordering::SeqCst);
    let outcome = write();
    SIGNALS.are_fatal.store(true, Ordering::SeqCst);
    if let signal @ 1.. = SIGNALS.waiting.load(Ordering::SeqCst) {
        _ = low_level::emulate_default_handler(signal as i32);
    }
    outcome
}

pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Gives `path` these bytes, by a rename.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    uninterrupted(|| {
        let mut file =
            tempfile::Builder::new().prefix(".anylane-").make_in(directory_of(path), |name| File::create_new(name))?;
        file.write_all(bytes).and_then(|()| file.as_file().sync_all())?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    })
}
