//! Operations on each element alone. Their kernels serve the CPU too.

use std::sync::LazyLock;

use anylane_core::Result;
use anylane_kernel::lang::{Float, Group, Output, Val, when};
use anylane_runtime::{Buffer, Function, Kernel, Session};

use crate::dtype::Real;

const GROUP: usize = 256;

pub(crate) struct Kernels<T> {
    pub fill: LazyLock<Function<usize, T, T>>,
    pub add: LazyLock<Function<(T, T), T>>,
    pub scale: LazyLock<Function<T, T, T>>,
    pub scale_in_place: LazyLock<Kernel<Output<T>, T>>,
}

impl<T: Float> Kernels<T> {
    pub const fn new() -> Self {
        Self {
            fill: LazyLock::new(|| Function::generate(|value, _| value)),
            add: LazyLock::new(|| Function::map(|(a, b): (Val<T>, Val<T>)| a + b)),
            scale: LazyLock::new(|| Function::map_with(|factor: Val<T>, x: Val<T>| x * factor)),
            scale_in_place: LazyLock::new(|| Kernel::with_config(GROUP, scale_own_element)),
        }
    }
}

fn scale_own_element<T: Float>(factor: Val<T>, group: Group, values: Output<T>) {
    let index = group.global_index();
    when(index.lt(values.len()), || values.write(index, values.read(index) * factor));
}

pub(crate) fn filled<T: Real>(session: &Session, len: usize, value: T) -> Result<Buffer<T>> {
    let mut buffer = Buffer::zeros(session, len)?;
    T::kernels().elementwise.fill.run_with_into(session, len, &value, &mut buffer).map(|()| buffer)
}

pub(crate) fn add<T: Real>(a: &Buffer<T>, b: &Buffer<T>, sum: &mut Buffer<T>) -> Result<()> {
    T::kernels().elementwise.add.run_into(a.session(), (a, b), sum)
}

pub(crate) fn scale<T: Real>(values: &Buffer<T>, factor: T, scaled: &mut Buffer<T>) -> Result<()> {
    T::kernels().elementwise.scale.run_with_into(values.session(), values, &factor, scaled)
}

pub(crate) fn scale_in_place<T: Real>(values: &mut Buffer<T>, factor: T) -> Result<()> {
    let (session, groups) = (values.session().clone(), values.len().div_ceil(GROUP));
    T::kernels().elementwise.scale_in_place.launch_with(&session, groups, values, &factor)
}
