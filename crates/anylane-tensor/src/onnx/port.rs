//! The inputs and outputs that a model declares, and those of a run.

use std::fmt;
use std::ops::Index;

use anylane_core::{Error, ErrorExt, Result};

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

    pub(super) fn new(value: &proto::Value) -> Result<Self> {
        let tensor = value.kind.as_ref().and_then(|kind| kind.tensor.as_ref());
        let dtype = dtype_of(tensor.map_or(0, |tensor| tensor.element.into()))?;
        let declared = tensor.and_then(|tensor| Some(&tensor.shape.as_ref()?.axes));
        // Some exporters write -1 for a size that varies.
        let size = |axis: &proto::Axis| axis.size.and_then(|size| usize::try_from(size).ok());
        let word = |axis: &proto::Axis| match size(axis) {
            Some(size) => size.to_string(),
            None if axis.name.is_empty() => "?".into(),
            None => axis.name.escape_debug().to_string(),
        };
        let axes = declared.map_or("..".into(), |axes| axes.iter().map(word).collect::<Vec<_>>().join(", "));
        Ok(Self { name: value.name.clone(), dtype, shape: declared.map(|axes| axes.iter().map(size).collect()), axes })
    }

    fn admits(&self, tensor: &Tensor) -> bool {
        let fits = |shape: &[Option<usize>]| {
            shape.len() == tensor.rank()
                && shape.iter().zip(tensor.shape()).all(|(fixed, size)| fixed.is_none_or(|fixed| fixed == *size))
        };
        tensor.dtype() == self.dtype && self.shape().is_none_or(fits)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}[{}]", self.name.escape_debug(), self.dtype, self.axes)
    }
}

pub(super) fn listed(ports: &[Port], separator: &str) -> String {
    ports.iter().map(Port::to_string).collect::<Vec<_>>().join(separator)
}

/// The tensors that were given for `ports`, in their order, and those for the `optional` ones.
pub(super) fn matched(
    ports: &[Port],
    optional: &[Port],
    given: &[(&str, &Tensor)],
) -> Result<(Vec<Tensor>, Vec<Option<Tensor>>)> {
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
        [(_, tensor)] if port.admits(tensor) => Ok(Some((*tensor).clone())),
        [(name, tensor)] => {
            let (dtype, shape) = (tensor.dtype(), tensor.shape());
            Err(refuse(format_args!("the input {name:?} is {dtype}{shape:?}, not {}[{}]", port.dtype, port.axes)))
        }
        _ => Err(refuse(format_args!("the input {:?} is given twice", port.name))),
    };
    let needed =
        |port: &Port| tensor(port)?.ok_or_else(|| refuse(format_args!("the input {:?} is missing", port.name)));
    Ok((ports.iter().map(needed).collect::<Result<_>>()?, optional.iter().map(tensor).collect::<Result<_>>()?))
}

/// The results of a run, in the model's order. Indexing by a name that it lacks panics, as with a map.
#[derive(Clone, Debug)]
pub struct Outputs(pub(super) Vec<(String, Tensor)>);

impl Outputs {
    /// The output of that name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.iter().find(|(known, _)| *known == name).map(|(_, tensor)| tensor)
    }

    /// Each output, with its name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.0.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }
}

impl Index<&str> for Outputs {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        let names = || self.iter().map(|(name, _)| name).collect::<Vec<_>>();
        self.get(name).unwrap_or_else(|| panic!("the model has no output {name:?}; it has {:?}", names()))
    }
}
