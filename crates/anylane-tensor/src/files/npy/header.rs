//! The header of a `.npy` file, after NumPy's `numpy.lib.format`: a Python dictionary of a type, an order and a shape.

use anylane_core::Result;

use super::element::Element;
use crate::files::source::{Source, TRUNCATED, damaged, malformed};
use crate::layout::{MOST_AXES, volume};

const MAGIC: &[u8] = b"\x93NUMPY";
/// Far above any header of plain numbers, so that a long one of records is still refused for what it is.
const LONGEST_HEADER: u64 = 1 << 20;

const STRUCTURED: &str = "it holds a structured array; save one field of it instead";
const TOO_LARGE: &str = "its header claims a shape too large for any memory";

/// What a header says about the array after it.
pub(super) struct Header {
    pub element: Element,
    pub shape: Vec<usize>,
    pub fortran_order: bool,
    pub data_bytes: usize,
}

impl Header {
    /// Reads a header, and leaves `source` at the first element.
    pub fn read(source: &mut Source) -> Result<Self> {
        let start = source.up_to(8)?;
        ensure!(!start.is_empty(), damaged, "the file is empty");
        let length_bytes = match start.strip_prefix(MAGIC) {
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            Some([major, minor]) => bail!(damaged, "version {major}.{minor} of the .npy format is unknown"),
            _ => return Err(damaged(describe_foreign(&start))),
        };
        let length = source.header(length_bytes)?.iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte));
        if length > LONGEST_HEADER {
            bail!(damaged, "its header claims to be {length} bytes long, and the limit is {LONGEST_HEADER}");
        }

        let (element, fortran_order, shape) = parse(&tokens(&source.header(length)?)?)?;
        let data_bytes =
            volume(&shape).ok().and_then(|count| count.checked_mul(element.size)).ok_or_else(|| damaged(TOO_LARGE))?;
        Ok(Self { element, shape, fortran_order, data_bytes })
    }
}

/// The header of version 1 for a row-major array, padded so that the elements start on a multiple of 64 bytes.
pub(super) fn write(type_string: &str, shape: &[usize]) -> Vec<u8> {
    let axes: String = shape.iter().map(|len| format!("{len}, ")).collect();
    let text = format!("{{'descr': '{type_string}', 'fortran_order': False, 'shape': ({axes}), }}");
    let len = (MAGIC.len() + 5 + text.len()).next_multiple_of(64) - MAGIC.len() - 4;
    [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), format!("{text:0$}\n", len - 1).as_bytes()].concat()
}

/// Says what a file is, from up to eight first bytes that are not a whole magic string and version.
fn describe_foreign(start: &[u8]) -> &'static str {
    match start {
        _ if start.starts_with(MAGIC) || MAGIC.starts_with(start) => TRUNCATED,
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
            "this is an .npz archive, not a .npy file; unzip it, and name one of the arrays in it"
        }
        [0x80, 2..=5, ..] => "this is a Python pickle, not a .npy file; save the array with numpy.save",
        _ if start.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) => {
            Source::impostor(start).unwrap_or("this looks like text, not a .npy file; save the array with numpy.save")
        }
        _ => "this is not a .npy file: it does not start with NumPy's magic string",
    }
}

/// Its strings, each with its opening quote alone, and its words and marks.
fn tokens(mut text: &[u8]) -> Result<Vec<&[u8]>> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_ascii_start();
        let (len, closing) = match text.first() {
            None => return Ok(tokens),
            Some(quote @ (b'\'' | b'"')) => match text[1..].iter().position(|byte| byte == quote || *byte == b'\\') {
                Some(inside) if text[inside + 1] == *quote => (inside + 1, 1),
                _ => return Err(malformed("a string is not closed, or holds an escape")),
            },
            Some(b'[') if matches!(tokens[..], [.., [_, b'd', b'e', b's', b'c', b'r'], b":"]) => {
                return Err(damaged(STRUCTURED));
            }
            Some(b'-') => return Err(malformed("an axis has a negative length")),
            Some(_) => (text.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count().max(1), 0),
        };
        tokens.push(&text[..len]);
        text = &text[len + closing..];
    }
}

fn parse(tokens: &[&[u8]]) -> Result<(Element, bool, Vec<usize>)> {
    let foreign = || malformed("it is not a Python dictionary of a type, an order and a shape");
    let [b"{", entries @ .., b"}"] = tokens else { return Err(foreign()) };
    let (mut rest, mut element, mut order, mut shape) = (entries, None, None, None);
    while let [[b'\'' | b'"', key @ ..], b":", value @ ..] = rest {
        let len = match value {
            [b"(", ..] => value.iter().position(|token| token == b")").ok_or_else(foreign)? + 1,
            _ => 1,
        };
        let (value, later) = value.split_at_checked(len).ok_or_else(foreign)?;
        match (key, value) {
            (b"descr", [[b'\'' | b'"', name @ ..]]) => element = Some(Element::new(&String::from_utf8_lossy(name))?),
            (b"fortran_order", [truth @ (b"True" | b"False")]) => order = Some(truth == b"True"),
            (b"shape", [b"(", axes @ .., b")"]) if axes.len() != 1 => shape = Some(lengths(axes)?),
            _ => return Err(foreign()),
        }
        rest = match later {
            [b",", later @ ..] | later @ [] => later,
            _ => return Err(foreign()),
        };
    }
    if !rest.is_empty() {
        return Err(foreign());
    }
    let lacks = |key| move || malformed(format_args!("it has no {key:?}"));
    let (element, order) = (element.ok_or_else(lacks("descr"))?, order.ok_or_else(lacks("fortran_order"))?);
    Ok((element, order, shape.ok_or_else(lacks("shape"))?))
}

/// Numbers with a comma after each, but perhaps the last. Python 2 wrote them with an `L`.
fn lengths(tokens: &[&[u8]]) -> Result<Vec<usize>> {
    let count = tokens.len().div_ceil(2);
    ensure!(count <= MOST_AXES, damaged, "its header claims {count} axes, and the limit is {MOST_AXES}");
    let length = |axis: &[&[u8]]| match (axis[0].strip_suffix(b"L").unwrap_or(axis[0]), &axis[1..]) {
        (digits @ [_, ..], [] | [b","]) if digits.iter().all(u8::is_ascii_digit) => {
            String::from_utf8_lossy(digits).parse().map_err(|_| damaged(TOO_LARGE))
        }
        _ => Err(malformed("an axis has a length that is not a whole number")),
    };
    tokens.chunks(2).map(length).collect()
}
