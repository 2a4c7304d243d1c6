//! NumPy's types of elements.

use anylane_core::{Error, Result};

use super::super::damaged;
use crate::DType;

pub(super) fn type_string(dtype: DType) -> Option<String> {
    let letter = match dtype {
        DType::Bool => 'b',
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => 'i',
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => 'u',
        DType::F16 | DType::F32 | DType::F64 => 'f',
        _ => return None,
    };
    Some(format!("{}{letter}{}", if dtype.size() == 1 { '|' } else { '<' }, dtype.size()))
}

/// How a file stores each element.
#[derive(Clone, Copy)]
pub(super) struct Element {
    pub dtype: DType,
    pub size: usize,
    big_endian: bool,
}

impl Element {
    /// From a type string, such as `<f4`: an order of bytes, a letter and a size.
    pub fn new(stored: &str) -> Result<Self> {
        let kind = stored.strip_prefix(['<', '>']).or(stored.strip_prefix('|').filter(|kind| kind.ends_with('1')));
        let is_stored = |&dtype: &DType| type_string(dtype).is_some_and(|own| kind == Some(&own[1..]));
        let found = match kind {
            Some("i2") => Some((DType::I32, 2)),
            Some("u2") => Some((DType::U32, 2)),
            _ => DType::ALL.iter().copied().find(is_stored).map(|dtype| (dtype, dtype.size())),
        };
        let (dtype, size) = found.ok_or_else(|| Self::unsupported(&format!("{stored:.32}")))?;
        Ok(Self { dtype, size, big_endian: stored.starts_with('>') })
    }

    /// The message for a type string, such as `<c16`, that is not one of those read.
    fn unsupported(type_string: &str) -> Error {
        let contents = match type_string.trim_start_matches(['<', '>', '|']).as_bytes() {
            b"f12" | b"f16" => "long doubles",
            [b'c', ..] => "complex numbers",
            [b'O', ..] => "pickled Python objects",
            [b'S' | b'a' | b'U', ..] => "strings",
            [b'M' | b'm', ..] => "dates or durations",
            [b'V', ..] => "raw bytes",
            _ => "an unknown type",
        };
        damaged(format_args!(
            "it holds {contents} ({type_string:?}); only booleans, integers and floats of up to 64 bits are read"
        ))
    }

    /// Turns the stored elements at the start of `bytes` into those that fill it.
    pub fn convert(self, bytes: &mut [u8]) {
        let len = bytes.len() / self.dtype.size();
        if self.big_endian {
            bytes[..len * self.size].chunks_exact_mut(self.size).for_each(<[u8]>::reverse);
        }
        if self.size < self.dtype.size() {
            for index in (0..len).rev() {
                let short = u16::from_le_bytes([bytes[2 * index], bytes[2 * index + 1]]);
                let wide: i32 = if self.dtype == DType::I32 { short.cast_signed().into() } else { short.into() };
                bytes[4 * index..][..4].copy_from_slice(&wide.to_le_bytes());
            }
        }
    }
}
