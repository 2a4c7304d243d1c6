//! Reads the header of a `.npy` file, screening it before `npyz` parses it.
//!
//! On its own `npyz` allocates whatever header length a file claims, multiplies axes without checking for overflow,
//! takes exponential time on nested brackets, and refuses the `3L` that Python 2 wrote.

use anylane_core::{Error, Result};
use npyz::{DType, NpyHeader, Order};

use super::element::Element;
use crate::files::{Source, damaged};
use crate::layout::{MOST_AXES, volume};

const MAGIC: &[u8] = b"\x93NUMPY";
/// Far above any header of plain numbers, so that a long one of records is still refused for what it is.
const LONGEST_HEADER: u64 = 1 << 20;

const STRUCTURED: &str = "it holds a structured array; save one field of it instead";
const TRUNCATED: &str = "the file is truncated: it ends inside its header";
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
        let length_bytes = match source.up_to(8)?.as_slice() {
            [] => return Err(damaged("the file is empty")),
            start => match start.strip_prefix(MAGIC) {
                Some([1, 0]) => 2,
                Some([2 | 3, 0]) => 4,
                Some([major, minor]) => {
                    return Err(damaged(format_args!("version {major}.{minor} of the .npy format is unknown")));
                }
                _ => return Err(damaged(describe_foreign(start))),
            },
        };
        let field = source.up_to(length_bytes)?;
        if (field.len() as u64) < length_bytes {
            return Err(damaged(TRUNCATED));
        }
        let length = field.iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte));
        if length > LONGEST_HEADER {
            return Err(damaged(format_args!(
                "its header claims to be {length} bytes long, and the limit is {LONGEST_HEADER}"
            )));
        }
        let text = source.up_to(length)?;
        if (text.len() as u64) < length {
            return Err(damaged(TRUNCATED));
        }

        let parsed = parse(&screen(&text)?)?;
        let DType::Plain(type_string) = parsed.dtype() else { return Err(damaged(STRUCTURED)) };
        let element = Element::new(&type_string)?;
        let shape = parsed.shape().iter().map(|&length| usize::try_from(length));
        let shape: Vec<_> = shape.collect::<Result<_, _>>().map_err(|_| damaged(TOO_LARGE))?;
        let data_bytes =
            volume(&shape).ok().and_then(|count| count.checked_mul(element.size)).ok_or_else(|| damaged(TOO_LARGE))?;
        let fortran_order = parsed.order() == Order::Fortran;
        Ok(Self { element, shape, fortran_order, data_bytes })
    }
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

fn malformed(cause: impl std::fmt::Display) -> Error {
    damaged(format_args!("its header is malformed: {cause}"))
}

/// Lets through only what the header of a plain array holds: a dictionary of strings, booleans and one tuple of
/// decimal numbers whose product fits. White space is made uniform, and Python 2's `L` dropped.
fn screen(mut text: &[u8]) -> Result<Vec<u8>> {
    let (mut screened, mut axes, mut brackets) = (Vec::new(), Vec::new(), 0);
    loop {
        text = text.trim_ascii_start();
        let word = text.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        let length = match text.first() {
            None => break,
            Some(quote @ (b'\'' | b'"')) => match text[1..].iter().position(|byte| byte == quote || *byte == b'\\') {
                Some(inside) if text[inside + 1] == *quote => inside + 2,
                _ => return Err(malformed("a string is not closed, or holds an escape")),
            },
            Some(b'[') if screened.ends_with(b"'descr' : ") => return Err(damaged(STRUCTURED)),
            Some(b'{' | b'(') if brackets < 2 => {
                brackets += 1;
                1
            }
            Some(b'}' | b')' | b',' | b':') => 1,
            Some(b'-') => return Err(malformed("an axis has a negative length")),
            Some(_) if word > 0 => word,
            Some(byte) => return Err(malformed(format_args!("`{}` is out of place", byte.escape_ascii()))),
        };
        let mut token;
        (token, text) = text.split_at(length);
        if token[0].is_ascii_digit() {
            token = token.strip_suffix(b"L").unwrap_or(token);
            if !token.iter().all(u8::is_ascii_digit) {
                return Err(malformed("an axis has a length that is not a whole number"));
            }
            axes.push(String::from_utf8_lossy(token).parse().map_err(|_| damaged(TOO_LARGE))?);
        }
        screened.extend(token);
        screened.push(b' ');
    }
    if axes.len() > MOST_AXES {
        return Err(damaged(format_args!("its header claims {} axes, and the limit is {MOST_AXES}", axes.len())));
    }
    volume(&axes).map_err(|_| damaged(TOO_LARGE))?;
    Ok(screened)
}

/// Parses the screened text as a header of version 1.
fn parse(text: &[u8]) -> Result<NpyHeader> {
    let length = u16::try_from(text.len()).map_err(|_| malformed("it is too long for an array of numbers"))?;
    let file = [MAGIC, &[1, 0], &length.to_le_bytes(), text].concat();
    NpyHeader::from_reader(file.as_slice()).map_err(|error| match error.to_string() {
        // This message draws the whole header over several lines.
        message if message.starts_with("could not parse") => malformed("it is not a Python dictionary"),
        message if message.starts_with("invalid type string") => unparsed_type(text),
        message => malformed(message),
    })
}

/// Names the types that NumPy writes and `npyz` does not know.
fn unparsed_type(text: &[u8]) -> Error {
    let text = String::from_utf8_lossy(text);
    let mut strings = text.split(['\'', '"']).skip(1).step_by(2);
    let name: String = strings.find(|key| *key == "descr").and(strings.next()).unwrap_or("").chars().take(32).collect();
    Element::unsupported(&name)
}
