//! The inputs and outputs that a model declares, and those of a run.

use std::fmt;
use std::ops::Index;

use anylane_core::{Error, ErrorExt, Result};

use super::Value;
use crate::proto::types::dtype_of;
use crate::{DType, Tensor, proto};

/// An input or an output of a model. It prints as `input_ids: i64[batch, length]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    name: String,
    dtype: DType,
    shape: Option<Vec<Option<usize>>>,
    /// The shape in words.
    axes: String,
    is_sequence: bool,
    is_optional: bool,
}

/// The type of a value's tensors, and whether an optional and a sequence lie around them.
pub(super) fn declared(value: &proto::Value) -> (Option<&proto::TensorType>, [bool; 2]) {
    let outer = value.kind.as_ref();
    let optional = outer.and_then(|kind| kind.optional.as_ref()?.held.as_ref());
    let sequence = optional.or(outer).and_then(|kind| kind.sequence.as_ref()?.held.as_ref());
    (sequence.or(optional).or(outer).and_then(|kind| kind.tensor.as_ref()), [optional.is_some(), sequence.is_some()])
}

impl Port {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis, with `None` for one that varies; or `None` if even their number is not declared.
    pub fn shape(&self) -> Option<&[Option<usize>]> {
        self.shape.as_deref()
    }

    /// Whether it is a [sequence](Value::Sequence) of such tensors.
    pub fn is_sequence(&self) -> bool {
        self.is_sequence
    }

    pub(super) fn new(value: &proto::Value) -> Result<Self> {
        let (tensor, [is_optional, is_sequence]) = declared(value);
        let dtype = dtype_of(tensor.map_or(0, |tensor| tensor.element.into()))?;
        let stated = tensor.and_then(|tensor| Some(&tensor.shape.as_ref()?.axes));
        // Some exporters write -1 for a size that varies.
        let size = |axis: &proto::Axis| axis.size.and_then(|size| usize::try_from(size).ok());
        let word = |axis: &proto::Axis| match size(axis) {
            Some(size) => size.to_string(),
            None if axis.name.is_empty() => "?".into(),
            None => axis.name.escape_debug().to_string(),
        };
        let axes = stated.map_or("..".into(), |axes| axes.iter().map(word).collect::<Vec<_>>().join(", "));
        Ok(Self {
            name: value.name.clone(),
            dtype,
            shape: stated.map(|axes| axes.iter().map(size).collect()),
            axes,
            is_sequence,
            is_optional,
        })
    }

    /// Whether `value` is of its kind and type.
    pub(super) fn holds(&self, value: &Value) -> bool {
        let is_of_kind = match value {
            Value::None => self.is_optional,
            other => self.is_sequence == matches!(other, Value::Sequence(_)),
        };
        is_of_kind && value.tensors().iter().all(|tensor| tensor.dtype() == self.dtype)
    }

    fn admits(&self, value: &Value) -> bool {
        let Value::Tensor(tensor) = value else { return self.holds(value) };
        let fits = |shape: &[Option<usize>]| {
            shape.len() == tensor.rank()
                && shape.iter().zip(tensor.shape()).all(|(fixed, size)| fixed.is_none_or(|fixed| fixed == *size))
        };
        self.holds(value) && self.shape().is_none_or(fits)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [optional, sequence] = [(self.is_optional, "optional "), (self.is_sequence, "sequence of ")]
            .map(|(is, word)| if is { word } else { "" });
        write!(f, "{}: {optional}{sequence}{}[{}]", self.name.escape_debug(), self.dtype, self.axes)
    }
}

pub(super) fn listed(ports: &[Port], separator: &str) -> String {
    ports.iter().map(Port::to_string).collect::<Vec<_>>().join(separator)
}

/// The values that were given for `ports`, in their order, and those for the `optional` ones.
pub(super) fn matched(
    ports: &[Port],
    optional: &[Port],
    given: &[(&str, Value)],
) -> Result<(Vec<Value>, Vec<Option<Value>>)> {
    let refuse = |cause: fmt::Arguments<'_>| {
        let all = if ports.is_empty() { "nothing".into() } else { listed(ports, "; ") };
        Error::argument("run", format_args!("{cause}; the model takes {all}"))
    };
    let is_unknown = |name: &str| ports.iter().chain(optional).all(|port| port.name != name);
    if let Some((name, _)) = given.iter().find(|(name, _)| is_unknown(name)) {
        return Err(refuse(format_args!("there is no input {name:?}")));
    }
    let tensor = |port: &Port| match given.iter().filter(|(name, _)| *name == port.name).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [(_, value)] if port.admits(value) => Ok(Some(value.clone())),
        [(name, value)] => {
            let wanted = if port.is_sequence { "a sequence of " } else { "" };
            Err(refuse(format_args!(
                "the input {name:?} is {}, not {wanted}{}[{}]",
                value.described(),
                port.dtype,
                port.axes
            )))
        }
        _ => Err(refuse(format_args!("the input {:?} is given twice", port.name))),
    };
    let needed = |port: &Port| {
        tensor(port)?
            .or(port.is_optional.then_some(Value::None))
            .ok_or_else(|| refuse(format_args!("the input {:?} is missing", port.name)))
    };
    Ok((ports.iter().map(needed).collect::<Result<_>>()?, optional.iter().map(tensor).collect::<Result<_>>()?))
}

/// The results of a run, in the model's order. Indexing by a name that it lacks panics, as with a map.
#[derive(Clone, Debug)]
pub struct Outputs(pub(super) Vec<(String, Value)>);

impl Outputs {
    /// The tensor of that name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.iter().find(|(known, _)| *known == name).map(|(_, tensor)| tensor)
    }

    /// Each output that is a tensor, with its name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        let tensors = self.values().filter(|(_, value)| matches!(value, Value::Tensor(_)));
        tensors.map(|(name, value)| (name, &value.tensors()[0])).collect::<Vec<_>>().into_iter()
    }

    /// Each output, the sequences and optionals too.
    pub fn values(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}

impl Index<&str> for Outputs {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        let names = || self.iter().map(|(name, _)| name).collect::<Vec<_>>();
        self.get(name).unwrap_or_else(|| panic!("the model has no output {name:?}; it has {:?}", names()))
    }
}
