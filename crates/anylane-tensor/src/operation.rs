//! The one place where an operation's body is picked.

use std::any::Any;

use anylane_core::Result;
use anylane_runtime::Session;
use anylane_runtime::internal::context;

/// An operation whose entry point has checked its operands.
pub(crate) trait Operation: Any + Sized {
    type Operands<'a>;
    type Output;

    /// The body for any device, in kernels or in other operations.
    fn portable(operands: Self::Operands<'_>) -> Result<Self::Output>;

    /// The body for the CPU, where it has a faster one.
    fn native(operands: Self::Operands<'_>) -> Result<Self::Output> {
        Self::portable(operands)
    }

    /// Runs the body for `session`, unless its back end has an [`Offload`] that takes these operands.
    fn run(session: &Session, mut operands: Self::Operands<'_>) -> Result<Self::Output> {
        let tables = crate::OFFLOADED.iter().filter(|(backend, _)| *backend == session.device().backend());
        if let Some(Offload::<Self>(offload)) =
            tables.flat_map(|(_, table)| *table).find_map(|entry| entry.downcast_ref())
            && let Some(output) = offload(&mut operands)?
        {
            return Ok(output);
        }
        if context(session).cores_for_work().is_some() { Self::native(operands) } else { Self::portable(operands) }
    }
}

/// Another way to do `O`. It gives `None` for operands that it leaves to the operation's own bodies.
pub(crate) struct Offload<O: Operation>(pub for<'a> fn(&mut O::Operands<'a>) -> Result<Option<O::Output>>);

/// An [`Offload`] for each of some operations.
pub(crate) type Table = &'static [&'static dyn Any];
