//! Counts the parts of a file before it is decoded. An empty message takes two bytes there and hundreds in memory.

/// A model of 100,000 nodes has about a million.
pub(super) const MOST_PARTS: usize = 1 << 22;
/// As deep as the decoder goes.
const DEEPEST: usize = 100;

/// The messages of `proto` that hold others.
#[derive(Clone, Copy)]
enum Kind {
    Model,
    Graph,
    Node,
    Attribute,
    Tensor,
    Value,
    Type,
    TensorType,
    Shape,
}

impl Kind {
    fn inside(self, field: u64) -> Option<Self> {
        Some(match (self, field) {
            (Self::Model, 7) | (Self::Attribute, 6) => Self::Graph,
            (Self::Graph, 1) => Self::Node,
            (Self::Graph | Self::Attribute, 5) => Self::Tensor,
            (Self::Graph, 11 | 12) => Self::Value,
            (Self::Node, 5) => Self::Attribute,
            (Self::Value, 2) => Self::Type,
            (Self::Type, 1) => Self::TensorType,
            (Self::TensorType, 2) => Self::Shape,
            _ => return None,
        })
    }
}

/// The messages, names and lists in a model, or `None` if it is not made of fields as ONNX writes them.
pub(super) fn parts(model: &[u8]) -> Option<usize> {
    count(model, Kind::Model, 0)
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let digits = bytes.split_off(..=bytes.iter().take(10).position(|&byte| byte < 0x80)?)?;
    Some(digits.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

fn count(mut bytes: &[u8], kind: Kind, depth: usize) -> Option<usize> {
    let mut parts = (depth < DEEPEST).then_some(0)?;
    while !bytes.is_empty() {
        let key = varint(&mut bytes)?;
        match key & 7 {
            0 => drop(varint(&mut bytes)?),
            1 => bytes = bytes.get(8..)?,
            5 => bytes = bytes.get(4..)?,
            2 => {
                let len = usize::try_from(varint(&mut bytes)?).ok()?;
                let content = bytes.split_off(..len)?;
                parts += 1 + kind.inside(key >> 3).map_or(Some(0), |inner| count(content, inner, depth + 1))?;
            }
            _ => return None,
        }
    }
    Some(parts)
}
