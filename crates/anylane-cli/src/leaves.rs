//! The leaves of a Merkle tree: a column of numbers, perhaps under a header, or a JSON array.

use std::io::BufRead;
use std::path::Path;

use anylane::curve::bn254::Fr;
use anylane::field::{Fp, Modulus};
use serde_json::value::RawValue;

use crate::console;
use crate::failure::Outcome;
use crate::text::{self, about, unquoted};

/// What spreadsheets put between cells.
const SEPARATORS: [char; 3] = [',', ';', '\t'];

pub fn read(path: &Path) -> Outcome<Vec<Fr>> {
    let mut contents = text::decoded(text::open(path)?);
    let is_json = contents.fill_buf().is_ok_and(|start| start.trim_ascii_start().starts_with(b"["));
    let leaves = if is_json { from_json(path, contents) } else { from_column(path, contents) }?;
    Ok(leaves)
}

/// A field element in decimal or 0x hexadecimal, perhaps in quotes.
pub fn scalar<M: Modulus>(cell: &str) -> Result<Fp<M>, String> {
    unquoted(cell).parse().map_err(|error: anylane::Error| error.message().into())
}

/// Numbers are taken as they are written, since a float would round them.
fn from_json(path: &Path, contents: impl BufRead) -> Outcome<Vec<Fr>> {
    let entries: Vec<Box<RawValue>> = serde_json::from_reader(contents)
        .map_err(|cause| about(path, format_args!("it is not a JSON array: {cause}")))?;
    let entry = |(index, entry): (usize, &RawValue)| match entry.get() {
        nested if nested.starts_with(['[', '{']) => {
            Err(about(path, format_args!("entry {index} is a list or an object, and a leaf is one number")))
        }
        written => scalar(written).map_err(|cause| about(path, format_args!("entry {index}: {cause}"))),
    };
    entries.iter().map(Box::as_ref).enumerate().map(entry).collect()
}

/// A word that could be neither a mistyped leaf nor a missing one.
fn is_header(cell: &str) -> bool {
    let is_missing =
        ["nan", "null", "none", "na", "n/a", "undefined"].iter().any(|word| cell.eq_ignore_ascii_case(word));
    let is_number_like = cell.chars().all(|letter| letter.is_ascii_hexdigit())
        || cell.chars().filter(char::is_ascii_digit).count() > cell.len() / 2;
    cell.starts_with(char::is_alphabetic) && !is_missing && !is_number_like
}

fn from_column(path: &Path, contents: impl BufRead) -> Outcome<Vec<Fr>> {
    let (mut leaves, mut is_first) = (Vec::new(), true);
    text::for_each_line(path, contents, |line| {
        let cell = line.trim_end_matches(SEPARATORS);
        if cell.is_empty() {
            return Ok(());
        }
        let may_be_header = std::mem::take(&mut is_first);
        leaves.try_reserve(1).map_err(|_| "the host has no memory for more leaves")?;
        match scalar(cell) {
            Ok(leaf) => leaves.push(leaf),
            Err(_) if cell.contains(SEPARATORS) => {
                return Err("it has several columns, or a separator within a number; keep one leaf on each line".into());
            }
            Err(_) if may_be_header && is_header(unquoted(cell)) => {
                console::message(format_args!("{}: its first line is taken for a header", path.display()));
            }
            Err(cause) => return Err(cause),
        }
        Ok(())
    })?;
    Ok(leaves)
}
