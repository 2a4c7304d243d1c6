//! Writes a file in such a way that a failure leaves an existing one as it was.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// Linux's own limit on a chain of symbolic links.
const MOST_LINKS: usize = 40;

/// Lets `fill` write a temporary file, and renames that to `path`, or to where a link at `path` leads.
///
/// A file that is replaced keeps its permissions. A pipe or a device, such as `/dev/stdout`, is written directly.
pub fn replace(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    write(path, false, fill)
}

/// As [`replace`], for a secret. On Unix only its owner may read the file, from its first byte on.
pub fn replace_privately(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    write(path, true, fill)
}

fn write(path: &Path, is_private: bool, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let existing = match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => return Err(io::Error::other("it is a directory")),
        Ok(metadata) => Some(metadata),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let is_special = existing.as_ref().is_some_and(|metadata| !metadata.is_file());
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

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
