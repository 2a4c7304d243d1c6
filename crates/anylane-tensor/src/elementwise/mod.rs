//! Operations on each element alone, with NumPy's broadcasting. Their kernels serve the CPU too.

mod closure;
mod formula;
mod function;
mod methods;
mod operations;
mod operators;
mod scalar;

pub use closure::TensorArguments;
pub(crate) use formula::{Evaluate, Formula, MOST_INPUTS, Step, Term};
pub(crate) use function::Function;
pub(crate) use methods::Operand;
pub use methods::TensorOperand;
pub(crate) use operations::{Binary, Unary};
