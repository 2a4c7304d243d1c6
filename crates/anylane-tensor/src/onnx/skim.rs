//! Reads a file's messages without the bytes of its weights, which go straight into their tensors later. It counts the
//! parts too, since an empty message takes two bytes in the file and hundreds in memory.

use std::fs::File;
use std::io::{BufReader, Read};

/// A model of 100,000 nodes has about a million.
pub(super) const MOST_PARTS: usize = 1 << 22;
/// As deep as the decoder goes.
const DEEPEST: usize = 100;
/// A tensor of more bytes stays in the file.
const SMALL: u64 = 4096;
/// The keys of `proto::Tensor::skipped_at` and `skipped`.
const SKIPPED: [u64; 2] = [1000 << 3 | 1, 1001 << 3 | 1];

/// The messages of `proto` that hold others.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    Tensor,
    Value,
    Type,
    Wrapped,
    TensorType,
    Shape,
}

impl Kind {
    fn inside(self, field: u64) -> Option<Self> {
        Some(match (self, field) {
            (Self::Model, 7) | (Self::Attribute, 6) => Self::Graph,
            (Self::Model, 25) => Self::Function,
            (Self::Graph, 1) | (Self::Function, 7) => Self::Node,
            (Self::Graph | Self::Attribute, 5) => Self::Tensor,
            (Self::Graph, 11 | 12) => Self::Value,
            (Self::Node, 5) | (Self::Function, 11) => Self::Attribute,
            (Self::Value, 2) | (Self::Wrapped, 1) => Self::Type,
            (Self::Type, 4 | 9) => Self::Wrapped,
            (Self::Type, 1) => Self::TensorType,
            (Self::TensorType, 2) => Self::Shape,
            _ => return None,
        })
    }
}

pub(super) struct Skim {
    file: BufReader<File>,
    position: u64,
    /// The model, without its large tensors' bytes.
    pub bytes: Vec<u8>,
    /// Its messages, names and lists. It stops once they are over the limit.
    pub parts: usize,
    pub is_out_of_memory: bool,
}

impl Skim {
    pub fn new(file: File) -> Self {
        Self { file: BufReader::new(file), position: 0, bytes: Vec::new(), parts: 0, is_out_of_memory: false }
    }

    /// Reads a model of `len` bytes, unless it is not made of fields as ONNX writes them.
    pub fn model(&mut self, len: u64) -> Option<()> {
        self.message(Kind::Model, len, 0)
    }

    fn varint(&mut self) -> Option<u64> {
        let (mut value, mut byte) = (0, [0]);
        for shift in (0..64).step_by(7) {
            self.file.read_exact(&mut byte).ok()?;
            (value, self.position) = (value | u64::from(byte[0] & 0x7f) << shift, self.position + 1);
            if byte[0] < 0x80 {
                return Some(value);
            }
        }
        None
    }

    fn put(&mut self, value: u64) {
        prost::encoding::encode_varint(value, &mut self.bytes);
    }

    fn reserve(&mut self, len: u64) -> Option<()> {
        self.is_out_of_memory = self.bytes.try_reserve(len as usize).is_err();
        (!self.is_out_of_memory).then_some(())
    }

    fn copy(&mut self, len: u64) -> Option<()> {
        self.reserve(len)?;
        self.position += len;
        (self.file.by_ref().take(len).read_to_end(&mut self.bytes).ok()? as u64 == len).then_some(())
    }

    fn message(&mut self, kind: Kind, end: u64, depth: usize) -> Option<()> {
        while self.position < end && self.parts <= MOST_PARTS && depth < DEEPEST {
            let key = self.varint()?;
            self.reserve(32)?;
            if key & 7 == 2 {
                let len = self.varint().filter(|&len| len <= end.saturating_sub(self.position))?;
                self.delimited(kind, key, len, depth)?;
                continue;
            }
            self.put(key);
            match key & 7 {
                0 => self.varint().map(|value| self.put(value))?,
                1 => self.copy(8)?,
                5 => self.copy(4)?,
                _ => return None,
            }
        }
        (self.position == end && self.parts <= MOST_PARTS).then_some(())
    }

    fn delimited(&mut self, kind: Kind, key: u64, len: u64, depth: usize) -> Option<()> {
        self.parts += 1;
        // Raw data, and packed floats, which lie the same way.
        if kind == Kind::Tensor && matches!(key >> 3, 4 | 9) && len > SMALL {
            for (key, value) in SKIPPED.into_iter().zip([self.position, len]) {
                self.put(key);
                self.bytes.extend(value.to_le_bytes());
            }
            self.position += len;
            return self.file.seek_relative(len as i64).ok();
        }
        self.put(key);
        let Some(inner) = kind.inside(key >> 3) else {
            self.put(len);
            return self.copy(len);
        };
        // The length is known only afterwards, so it takes five bytes whatever it is.
        self.bytes.extend([0; 5]);
        let start = self.bytes.len();
        self.message(inner, self.position + len, depth + 1)?;
        let kept = (self.bytes.len() - start) as u64;
        (0..5).for_each(|digit| {
            self.bytes[start - 5 + digit] = (kept >> (7 * digit)) as u8 & 0x7f | if digit < 4 { 0x80 } else { 0 }
        });
        Some(())
    }
}
