//! Text files as people save them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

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
pub fn for_each_line(
    path: &Path,
    mut text: impl BufRead,
    mut visit: impl FnMut(&str) -> Result<(), String>,
) -> Outcome {
    let mut line = Vec::new();
    let (mut number, mut after_return) = (1u64, false);
    loop {
        let bytes = text.fill_buf().map_err(|error| about(path, format_args!("cannot read it: {error}")))?;
        let (len, is_last) = (bytes.iter().take_while(|byte| !b"\r\n".contains(byte)).count(), bytes.is_empty());
        let (end, refuse) = (bytes.get(len).copied(), |cause| about(path, format_args!("line {number}: {cause}")));
        line.extend_from_slice(&bytes[..len]);
        text.consume(len + usize::from(end.is_some()));
        if line.len() > LONGEST_LINE {
            return Err(refuse(format!("it is longer than {LONGEST_LINE} bytes")));
        }
        if end.is_none() && !is_last {
            continue;
        }
        match String::from_utf8_lossy(&line).trim() {
            "" => {}
            words => visit(words).map_err(refuse)?,
        }
        if is_last {
            return Ok(());
        }
        number += u64::from(!(after_return && line.is_empty() && end == Some(b'\n')));
        after_return = end == Some(b'\r');
        line.clear();
    }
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
