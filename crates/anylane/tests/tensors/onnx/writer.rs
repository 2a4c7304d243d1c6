//! Writes small ONNX files, field by field as `onnx.proto` numbers them.

pub const FLOAT: i64 = 1;
pub const INT64: i64 = 7;

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

pub fn number(field: u64, value: i64) -> Vec<u8> {
    [varint(field << 3), varint(value as u64)].concat()
}

pub fn bytes(field: u64, value: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(value.as_ref().len() as u64), value.as_ref()].concat()
}

/// An attribute from `name=1`, `name=0.5` or `name=1,2,`.
fn attribute(name: &str, value: &str) -> Vec<u8> {
    let (kind, value) = match (value.parse::<i64>(), value.parse::<f32>()) {
        (Ok(int), _) => (2, number(3, int)),
        (_, Ok(float)) => (1, [&[2 << 3 | 5][..], &float.to_le_bytes()].concat()),
        _ => (7, value.split_terminator(',').flat_map(|int| number(8, int.parse().unwrap())).collect()),
    };
    bytes(5, [bytes(1, name), value, number(20, kind)].concat())
}

/// The fields of a graph.
#[derive(Clone, Default)]
pub struct Graph(Vec<u8>);

impl Graph {
    fn with(mut self, field: u64, parts: &[Vec<u8>]) -> Self {
        self.0.extend(bytes(field, parts.concat()));
        self
    }

    fn port(self, field: u64, name: &str, element: i64, shape: Option<&[i64]>) -> Self {
        let axis = |&size: &i64| bytes(1, if size < 0 { bytes(2, "n") } else { number(1, size) });
        let shape = shape.map_or(Vec::new(), |shape| bytes(2, shape.iter().flat_map(axis).collect::<Vec<_>>()));
        self.with(field, &[bytes(1, name), bytes(2, bytes(1, [number(1, element), shape].concat()))])
    }

    /// A negative size varies.
    pub fn input(self, name: &str, element: i64, shape: &[i64]) -> Self {
        self.port(11, name, element, Some(shape))
    }

    pub fn output(self, name: &str, element: i64) -> Self {
        self.port(12, name, element, None)
    }

    /// An initializer, with the fields that hold its data.
    pub fn stored(self, name: &str, element: i64, shape: &[i64], data: Vec<u8>) -> Self {
        self.with(
            5,
            &[shape.iter().flat_map(|&size| number(1, size)).collect(), number(2, element), bytes(8, name), data],
        )
    }

    pub fn floats(self, name: &str, shape: &[i64], values: &[f64]) -> Self {
        self.stored(
            name,
            FLOAT,
            shape,
            bytes(9, values.iter().flat_map(|&value| (value as f32).to_le_bytes()).collect::<Vec<_>>()),
        )
    }

    pub fn integers(self, name: &str, values: &[i64]) -> Self {
        self.stored(name, INT64, &[values.len() as i64], values.iter().flat_map(|&value| number(7, value)).collect())
    }

    /// Nodes such as `y z = Split x axis=1`, with semicolons between. An operator may have a domain before it, and
    /// `_` is an input that is left out.
    pub fn nodes(self, text: &str) -> Self {
        text.split(';').fold(self, |graph, node| {
            let (outputs, call) = node.split_once(" = ").unwrap();
            let mut words = call.split_whitespace();
            let operator = words.next().unwrap();
            let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
            let given = words.flat_map(|word| {
                word.split_once('=')
                    .map_or_else(|| bytes(1, word.trim_matches('_')), |(name, value)| attribute(name, value))
            });
            graph.with(
                1,
                &[
                    given.collect(),
                    outputs.split_whitespace().flat_map(|name| bytes(2, name)).collect(),
                    bytes(4, operator),
                    bytes(7, domain),
                ],
            )
        })
    }

    /// An `If` that has only this branch.
    pub fn branch(self, inner: &Self) -> Self {
        self.with(1, &[bytes(4, "If"), bytes(5, [bytes(1, "then_branch"), bytes(6, &inner.0)].concat())])
    }

    pub fn file(&self, opset: i64) -> Vec<u8> {
        [number(1, 8), bytes(7, &self.0), bytes(8, number(2, opset))].concat()
    }
}
