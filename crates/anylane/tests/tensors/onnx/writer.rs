//! Writes small ONNX files, field by field as `onnx.proto` numbers them.

pub const FLOAT: i64 = 1;
pub const INT64: i64 = 7;
pub const BOOL: i64 = 9;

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

/// An attribute from `name=1`, `name=0.5`, `name=1,2,`, `name=0.5,1,`, `name=word`, or `name=@other` for one of a function's.
fn attribute(name: &str, value: &str) -> Vec<u8> {
    let float = |field: u8, float: f32| [&[field << 3 | 5][..], &float.to_le_bytes()].concat();
    let list = value.split_terminator(',');
    let (kind, value) = match (value.parse::<i64>(), value.parse::<f32>()) {
        (Ok(int), _) => (2, number(3, int)),
        (_, Ok(one)) => (1, float(2, one)),
        _ if value.starts_with('@') => (1, bytes(21, &value[1..])),
        _ if !value.contains(',') => (3, bytes(4, value)),
        _ if value.contains('.') => (6, list.flat_map(|one| float(7, one.parse().unwrap())).collect()),
        _ => (7, list.flat_map(|int| number(8, int.parse().unwrap())).collect()),
    };
    bytes(5, [bytes(1, name), value, number(20, kind)].concat())
}

/// The fields of a node such as `y z = Split x axis=1`. An operator may have a domain before it, and `_` is an input or
/// an output that is left out.
fn node(text: &str) -> Vec<u8> {
    let (outputs, call) = text.split_once(" = ").unwrap();
    let mut words = call.split_whitespace();
    let operator = words.next().unwrap();
    let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
    let given = words.flat_map(|word| {
        word.split_once('=').map_or_else(|| bytes(1, word.trim_matches('_')), |(name, value)| attribute(name, value))
    });
    let outputs = outputs.split_whitespace().flat_map(|name| bytes(2, name.trim_matches('_')));
    given.chain(outputs).chain(bytes(4, operator)).chain(bytes(7, domain)).collect()
}

fn import(field: u64, domain: &str, version: i64) -> Vec<u8> {
    bytes(field, [bytes(1, domain), number(2, version)].concat())
}

/// The field of a model for a function `y = own.NAME x` of these nodes, which may use the attribute `alpha`.
pub fn function(name: &str, nodes: &str) -> Vec<u8> {
    let nodes = nodes.split(';').flat_map(|text| bytes(7, node(text))).collect();
    let ports = [bytes(4, "x"), bytes(5, "y"), bytes(6, "alpha")].concat();
    bytes(25, [bytes(1, name), ports, nodes, import(9, "", 16), import(9, "own", 1), bytes(10, "own")].concat())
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

    /// An output that is a sequence.
    pub fn sequence(self, name: &str, element: i64) -> Self {
        self.with(12, &[bytes(1, name), bytes(2, bytes(4, bytes(1, bytes(1, number(1, element)))))])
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

    /// Nodes, with semicolons between.
    pub fn nodes(self, text: &str) -> Self {
        text.split(';').fold(self, |graph, text| graph.with(1, &[node(text)]))
    }

    /// A node that has these graphs as attributes.
    pub fn with_graphs(self, text: &str, graphs: &[(&str, &Self)]) -> Self {
        let attribute =
            |(name, inner): &(&str, &Self)| bytes(5, [bytes(1, name), bytes(6, &inner.0), number(20, 5)].concat());
        self.with(1, &[node(text), graphs.iter().flat_map(attribute).collect()])
    }

    pub fn file(&self, opset: i64) -> Vec<u8> {
        const MICROSOFT: &str = "com.microsoft";
        let is_used = self.0.windows(MICROSOFT.len()).any(|part| part == MICROSOFT.as_bytes());
        let more = if is_used { import(8, MICROSOFT, 1) } else { Vec::new() };
        [number(1, 8), bytes(7, &self.0), more, import(8, "", opset)].concat()
    }
}
