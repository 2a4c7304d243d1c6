//! A buffer with one value throughout.

use anylane_core::Result;
use anylane_kernel::lang::Element;
use anylane_runtime::{Buffer, Function, Session};

use crate::dtype::Real;

pub(crate) fn kernel<T: Element>() -> Function<usize, T, T> {
    Function::generate(|value, _| value)
}

pub(crate) fn filled<T: Real>(session: &Session, len: usize, value: T) -> Result<Buffer<T>> {
    let mut buffer = Buffer::zeros(session, len)?;
    T::kernels().fill.run_with_into(session, len, &value, &mut buffer).map(|()| buffer)
}
