//! A matrix's sums and multiples, into memory that it has already.

use anylane_kernel::lang::{Float, Group, Output, Val, when};
use anylane_runtime::internal::cached;
use anylane_runtime::{Function, Kernel};

use crate::TensorElement;

pub(super) const GROUP: usize = 256;

pub(crate) fn add<T: Float + TensorElement>() -> Function<(T, T), T> {
    cached(&("add", T::DTYPE), || Function::map(|(a, b): (Val<T>, Val<T>)| a + b))
}

pub(crate) fn scale<T: Float + TensorElement>() -> Function<T, T, T> {
    cached(&("scale", T::DTYPE), || Function::map_with(|factor: Val<T>, x: Val<T>| x * factor))
}

pub(crate) fn scale_in_place<T: Float + TensorElement>() -> Kernel<Output<T>, T> {
    let body = |factor: Val<T>, group: Group, values: Output<T>| {
        let index = group.global_index();
        when(index.lt(values.len()), || values.write(index, values.read(index) * factor));
    };
    cached(&("scale-in-place", T::DTYPE), || Kernel::with_config(GROUP, body))
}
