//! Operations on each element alone, with NumPy's broadcasting. Their kernels serve the CPU too.

mod closure;
mod formula;
mod methods;
mod operations;
mod scalar;

pub use closure::TensorArguments;
pub(crate) use formula::{Evaluate, Formula, MOST_INPUTS, Step, Term};
pub use methods::TensorOperand;
pub(crate) use operations::{Binary, Unary};
