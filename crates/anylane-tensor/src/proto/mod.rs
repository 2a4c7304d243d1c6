//! The fields of ONNX's messages that are read or written, with their numbers from `onnx.proto`.

pub(crate) mod types;

use prost::Message;
use prost::bytes::Bytes;

#[derive(Clone, Message)]
pub(crate) struct Model {
    #[prost(int64, tag = "1")]
    pub format: i64,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub opsets: Vec<Opset>,
    #[prost(message, repeated, tag = "25")]
    pub functions: Vec<Function>,
}

#[derive(Clone, Message)]
pub(crate) struct Function {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "4")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    pub outputs: Vec<String>,
    #[prost(message, repeated, tag = "7")]
    pub nodes: Vec<Node>,
    #[prost(message, repeated, tag = "9")]
    pub opsets: Vec<Opset>,
    #[prost(string, tag = "10")]
    pub domain: String,
    #[prost(message, repeated, tag = "11")]
    pub defaults: Vec<Attribute>,
    #[prost(string, tag = "13")]
    pub overload: String,
}

#[derive(Clone, Message)]
pub(crate) struct Opset {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Clone, Message)]
pub(crate) struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(message, repeated, tag = "5")]
    pub initializers: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub inputs: Vec<Value>,
    #[prost(message, repeated, tag = "12")]
    pub outputs: Vec<Value>,
    #[prost(message, repeated, tag = "15")]
    pub sparse_initializers: Vec<()>,
}

#[derive(Clone, Message)]
pub(crate) struct Node {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub outputs: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub operator: String,
    #[prost(message, repeated, tag = "5")]
    pub attributes: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
    #[prost(string, tag = "8")]
    pub overload: String,
}

#[derive(Clone, Message)]
pub(crate) struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(float, optional, tag = "2")]
    pub single_float: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    pub single_int: Option<i64>,
    #[prost(bytes = "vec", tag = "4")]
    pub text: Vec<u8>,
    #[prost(message, optional, boxed, tag = "5")]
    pub tensor: Option<Box<Tensor>>,
    /// The body of an `If` or a loop.
    #[prost(message, optional, boxed, tag = "6")]
    pub graph: Option<Box<Graph>>,
    #[prost(float, repeated, tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = "8")]
    pub ints: Vec<i64>,
    #[prost(bytes = "vec", repeated, tag = "9")]
    pub texts: Vec<Vec<u8>>,
    #[prost(int32, tag = "20")]
    pub kind: i32,
    /// In a function, the caller's attribute that it stands for.
    #[prost(string, tag = "21")]
    pub reference: String,
}

impl Attribute {
    pub const FLOAT: i32 = 1;
    pub const INT: i32 = 2;
    pub const TEXT: i32 = 3;
    pub const TENSOR: i32 = 4;
    pub const GRAPH: i32 = 5;
    pub const FLOATS: i32 = 6;
    pub const INTS: i32 = 7;
    pub const TEXTS: i32 = 8;

    /// A copy under `name`, without any tensor or graph.
    pub fn shallow(&self, name: &str) -> Self {
        let Self { single_float, single_int, kind, .. } = *self;
        let (text, floats, ints, texts) =
            (self.text.clone(), self.floats.clone(), self.ints.clone(), self.texts.clone());
        Self { name: name.into(), single_float, single_int, text, floats, ints, texts, kind, ..Self::default() }
    }

    pub fn float(name: &str, value: f32) -> Self {
        Self { name: name.into(), kind: Self::FLOAT, single_float: Some(value), ..Self::default() }
    }

    pub fn int(name: &str, value: i64) -> Self {
        Self { name: name.into(), kind: Self::INT, single_int: Some(value), ..Self::default() }
    }

    pub fn text(name: &str, value: &str) -> Self {
        Self { name: name.into(), kind: Self::TEXT, text: value.into(), ..Self::default() }
    }

    pub fn ints(name: &str, values: impl Iterator<Item = i64>) -> Self {
        Self { name: name.into(), kind: Self::INTS, ints: values.collect(), ..Self::default() }
    }
}

#[derive(Clone, Message)]
pub(crate) struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    pub shape: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub element: i32,
    #[prost(float, repeated, tag = "4")]
    pub floats: Vec<f32>,
    /// For `i32`, and for the bits of anything narrower.
    #[prost(int32, repeated, tag = "5")]
    pub ints: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    pub longs: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "bytes", tag = "9")]
    pub raw: Bytes,
    #[prost(double, repeated, tag = "10")]
    pub doubles: Vec<f64>,
    /// For `u32` too.
    #[prost(uint64, repeated, tag = "11")]
    pub unsigned_longs: Vec<u64>,
    #[prost(message, repeated, tag = "13")]
    pub external: Vec<Entry>,
    #[prost(bool, tag = "14")]
    pub is_external: bool,
    /// These two are ours: where the bytes that `skim` has left in the file lie.
    #[prost(fixed64, tag = "1000")]
    pub skipped_at: u64,
    #[prost(fixed64, tag = "1001")]
    pub skipped: u64,
}

#[derive(Clone, Message)]
pub(crate) struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Clone, Message)]
pub(crate) struct Value {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub kind: Option<Type>,
}

#[derive(Clone, Message)]
pub(crate) struct Type {
    #[prost(message, optional, tag = "1")]
    pub tensor: Option<TensorType>,
    #[prost(message, optional, boxed, tag = "4")]
    pub sequence: Option<Box<Wrapped>>,
    #[prost(message, optional, boxed, tag = "9")]
    pub optional: Option<Box<Wrapped>>,
}

/// The type of what a sequence or an optional holds.
#[derive(Clone, Message)]
pub(crate) struct Wrapped {
    #[prost(message, optional, tag = "1")]
    pub held: Option<Type>,
}

#[derive(Clone, Message)]
pub(crate) struct TensorType {
    #[prost(int32, tag = "1")]
    pub element: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Shape>,
}

#[derive(Clone, Message)]
pub(crate) struct Shape {
    #[prost(message, repeated, tag = "1")]
    pub axes: Vec<Axis>,
}

#[derive(Clone, Message)]
pub(crate) struct Axis {
    #[prost(int64, optional, tag = "1")]
    pub size: Option<i64>,
    #[prost(string, tag = "2")]
    pub name: String,
}

impl Model {
    /// The main graph's nodes and the functions', with all those within them.
    pub fn nodes(&self) -> Vec<&Node> {
        let lists =
            self.graph.iter().map(|graph| &graph.nodes).chain(self.functions.iter().map(|function| &function.nodes));
        let (mut nodes, mut next): (Vec<_>, _) = (lists.flatten().collect(), 0);
        while let Some(&node) = nodes.get(next) {
            nodes.extend(
                node.attributes
                    .iter()
                    .filter_map(|attribute| attribute.graph.as_deref())
                    .flat_map(|graph| &graph.nodes),
            );
            next += 1;
        }
        nodes
    }

    fn attributes(&self) -> impl Iterator<Item = &Attribute> {
        self.nodes()
            .into_iter()
            .flat_map(|node| &node.attributes)
            .chain(self.functions.iter().flat_map(|function| &function.defaults))
    }

    pub fn graphs(&self) -> impl Iterator<Item = &Graph> {
        self.graph.iter().chain(self.attributes().filter_map(|attribute| attribute.graph.as_deref()))
    }

    /// Every initializer, and every tensor in an attribute.
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.graphs()
            .flat_map(|graph| &graph.initializers)
            .chain(self.attributes().filter_map(|attribute| attribute.tensor.as_deref()))
    }
}
