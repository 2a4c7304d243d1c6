//! Operations on each element alone, with NumPy's broadcasting. Their kernels serve the CPU too.

mod closure;
mod formula;
mod methods;
mod operations;
mod plain;
mod smooth;

pub use closure::TensorArguments;
pub(crate) use formula::{Formula, MOST_INPUTS, Step, Steps, Term};
pub use methods::TensorOperand;
pub(crate) use operations::{Binary, Unary};
pub(crate) use smooth::{Activation, Arithmetic};
