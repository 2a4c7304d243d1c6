//! Text files as people save them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use eolify::{LF, ReadExt};

use crate::failure::{Failure, Outcome};

/// Several times a whole blob in hexadecimal.
const LONGEST_LINE: usize = 4 << 20;

/// A failure to do with the file at `path`.
pub fn about(path: &Path, cause: impl std::fmt::Display) -> Failure {
    format!("{}: {cause}", path.display()).into()
}

/// Whether it is `-`, which stands for standard input or output.
pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// An input's name for a reader that takes only a path.
pub fn input_path(path: &Path) -> &Path {
    if cfg!(unix) && is_standard(path) { Path::new("/dev/stdin") } else { path }
}

/// The file at `path`, or standard input for `-`.
pub fn open(path: &Path) -> Outcome<Box<dyn Read>> {
    if is_standard(path) {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(|error| about(path, format_args!("cannot read it: {error}")))?))
}

/// The text in `bytes`, which are UTF-8, or UTF-16 after a byte-order mark.
pub fn decoded(bytes: impl Read) -> impl BufRead {
    BufReader::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes))
}

/// Gives `visit` each line that is not blank, trimmed, and puts the line's number in front of its error.
pub fn for_each_line(path: &Path, text: impl Read, mut visit: impl FnMut(&str) -> Result<(), String>) -> Outcome {
    let (mut text, mut line) = (BufReader::new(text.normalize_newlines(LF)), Vec::new());
    for number in 1u64.. {
        let refuse = |cause| about(path, format_args!("line {number}: {cause}"));
        line.clear();
        let read = text.by_ref().take(LONGEST_LINE as u64 + 1).read_until(b'\n', &mut line);
        if read.map_err(|error| about(path, format_args!("cannot read it: {error}")))? == 0 {
            break;
        }
        if line.len() > LONGEST_LINE && !line.ends_with(b"\n") {
            return Err(refuse(format!("it is longer than {LONGEST_LINE} bytes")));
        }
        match String::from_utf8_lossy(&line).trim() {
            "" => {}
            words => visit(words).map_err(refuse)?,
        }
    }
    Ok(())
}

pub const QUOTES: [char; 2] = ['"', '\''];

/// `text` without the space and any pair of quotes around it.
pub fn unquoted(text: &str) -> &str {
    let text = text.trim();
    QUOTES.iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote)).map_or(text, str::trim)
}

/// `text` without a `0x` in front.
pub fn digits(text: &str) -> &str {
    text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text)
}
