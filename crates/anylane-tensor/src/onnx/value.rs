//! What a model takes, passes between its nodes, and gives.

use anylane_core::Result;

use crate::Tensor;

/// A value of a model. Nearly all are tensors.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Value {
    /// An optional that holds nothing. One that holds something is that thing.
    #[default]
    None,
    /// A tensor.
    Tensor(Tensor),
    /// Tensors of one type, and of any shapes.
    Sequence(Vec<Tensor>),
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl Value {
    /// The tensor, or those of the sequence.
    pub fn tensors(&self) -> &[Tensor] {
        match self {
            Self::None => &[],
            Self::Tensor(tensor) => std::slice::from_ref(tensor),
            Self::Sequence(tensors) => tensors,
        }
    }

    pub(super) fn map(self, change: impl Fn(Tensor) -> Result<Tensor>) -> Result<Self> {
        Ok(match self {
            Self::None => Self::None,
            Self::Tensor(tensor) => Self::Tensor(change(tensor)?),
            Self::Sequence(tensors) => Self::Sequence(tensors.into_iter().map(change).collect::<Result<_>>()?),
        })
    }

    pub(super) fn into_tensor(self) -> Result<Tensor> {
        let Self::Tensor(tensor) = self else { bail!("run", "it needs a tensor, and is given {}", self.described()) };
        Ok(tensor)
    }

    pub(super) fn into_sequence(self) -> Result<Vec<Tensor>> {
        let Self::Sequence(tensors) = self else {
            bail!("run", "it needs a sequence, and is given {}", self.described())
        };
        Ok(tensors)
    }

    pub(super) fn described(&self) -> String {
        match self {
            Self::None => "nothing".into(),
            Self::Tensor(tensor) => format!("{}{:?}", tensor.dtype(), tensor.shape()),
            Self::Sequence(tensors) => {
                format!("a sequence of {}", tensors.first().map_or("nothing".into(), |first| first.dtype().to_string()))
            }
        }
    }
}
