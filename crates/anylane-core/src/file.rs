//! Writes a file in such a way that a failure leaves an existing one as it was, and that no key is ever replaced.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

/// Linux's own limit on a chain of symbolic links.
const MOST_LINKS: usize = 40;

/// What every stored key and ciphertext starts with. A tag of 8 bytes follows.
pub const MAGIC: &[u8; 8] = b"ANYLANE\0";

/// Lets `fill` write a temporary file, and renames that to `path`, or to where a link at `path` leads.
///
/// A file that is replaced keeps its permissions. A pipe or a device, such as `/dev/stdout`, is written directly.
pub fn replace(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    write(path, false, fill)
}

/// As [`replace`], for a secret. On Unix only its owner may read the file, from its first byte on. On Linux a new file
/// has no name until it is whole, so a process that is killed leaves no copy.
pub fn replace_privately(path: &Path, secret: &[u8]) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if create_unnamed(path, secret).is_ok() {
        return Ok(());
    }
    write(path, true, |mut file| file.write_all(secret))
}

/// Fails if `path` exists, or if its file system has no `O_TMPFILE`.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn create_unnamed(path: &Path, secret: &[u8]) -> io::Result<()> {
    use std::ffi::CString;
    use std::os::fd::AsRawFd;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::OpenOptionsExt;

    let mut file = OpenOptions::new().write(true).mode(0o600).custom_flags(libc::O_TMPFILE).open(directory_of(path))?;
    file.write_all(secret).and_then(|()| file.sync_all())?;
    let from = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let to = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: both are C strings that outlive the call.
    match unsafe { libc::linkat(libc::AT_FDCWD, from.as_ptr(), libc::AT_FDCWD, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Fails for a file that holds a key of any scheme. One that cannot be read may hold one.
pub fn check_no_key(path: &Path) -> io::Result<()> {
    let mut start = Vec::new();
    File::open(path)?.take(16).read_to_end(&mut start)?;
    let kind = match start.strip_prefix(MAGIC).and_then(|tag| tag.get(4..)) {
        Some(b"-SEC") => "client",
        Some(b"-SRV") => "server",
        Some(b"-PUB") => "public",
        _ => return Ok(()),
    };
    Err(io::Error::other(format!("it holds a {kind} key, which is never overwritten: remove it first")))
}

fn write(path: &Path, is_private: bool, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let existing = match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => return Err(io::Error::other("it is a directory")),
        Ok(metadata) => Some(metadata),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let is_special = existing.as_ref().is_some_and(|metadata| !metadata.is_file());
    if existing.as_ref().is_some_and(|metadata| metadata.is_file() && metadata.len() > 0) {
        check_no_key(path)?;
    }
    let (Some(target), false) = (follow_links(path)?, is_special) else {
        return fill(&OpenOptions::new().append(true).open(path)?);
    };

    if existing.is_some() {
        // A rename would replace even a file that the user may not write.
        OpenOptions::new().write(true).open(&target)?;
    }
    // `File::create_new` gives the permissions of any new file, where `tempfile`'s own would be private.
    let (mut builder, directory) = (tempfile::Builder::new(), directory_of(&target));
    let temporary = match builder.prefix(".anylane-") {
        builder if is_private => builder.tempfile_in(directory),
        builder => builder.make_in(directory, |name| File::create_new(name)),
    }?;
    if let Some(metadata) = existing.as_ref().filter(|_| !is_private) {
        // Some file systems have no permissions to set.
        let _ = temporary.as_file().set_permissions(metadata.permissions());
    }
    fill(temporary.as_file())?;
    if existing.is_some() || is_private {
        // A full disk may be reported only now. The old contents must outlive that, and a secret cannot be made again.
        temporary.as_file().sync_all()?;
    }
    temporary.persist(&target).map(drop).map_err(|failure| failure.error)
}

/// The name, which need not exist, at the end of a chain of links; or `None` if the chain passes through an open
/// descriptor, whose holder would not see a file that replaced the one it opened.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    for _ in 0..=MOST_LINKS {
        let directory = directory_of(&path);
        if fs::canonicalize(directory).is_ok_and(|real| real.starts_with("/proc") || real.starts_with("/dev/fd")) {
            return Ok(None);
        }
        if !path.is_symlink() {
            return Ok(Some(path));
        }
        path = directory.join(fs::read_link(&path)?);
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

/// The directory that holds `path`, which is `.` for a bare name.
pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
