//! A matrix's sums and multiples, into memory that it has already.

use std::sync::LazyLock;

use anylane_core::Result;
use anylane_kernel::lang::{Float, Group, Output, Val, when};
use anylane_runtime::{Buffer, Function, Kernel};

use crate::cpu::Real;

const GROUP: usize = 256;

pub(crate) struct Kernels<T> {
    pub add: LazyLock<Function<(T, T), T>>,
    pub scale: LazyLock<Function<T, T, T>>,
    pub scale_in_place: LazyLock<Kernel<Output<T>, T>>,
}

impl<T: Float> Kernels<T> {
    const fn new() -> Self {
        Self {
            add: LazyLock::new(|| Function::map(|(a, b): (Val<T>, Val<T>)| a + b)),
            scale: LazyLock::new(|| Function::map_with(|factor: Val<T>, x: Val<T>| x * factor)),
            scale_in_place: LazyLock::new(|| Kernel::with_config(GROUP, scale_own_element)),
        }
    }
}

pub(crate) trait Scaled: Float + Real {
    fn kernels() -> &'static Kernels<Self>;
}

impl Scaled for f32 {
    fn kernels() -> &'static Kernels<Self> {
        static KERNELS: Kernels<f32> = Kernels::new();
        &KERNELS
    }
}

impl Scaled for f64 {
    fn kernels() -> &'static Kernels<Self> {
        static KERNELS: Kernels<f64> = Kernels::new();
        &KERNELS
    }
}

fn scale_own_element<T: Float>(factor: Val<T>, group: Group, values: Output<T>) {
    let index = group.global_index();
    when(index.lt(values.len()), || values.write(index, values.read(index) * factor));
}

pub(super) fn add<T: Scaled>(a: &Buffer<T>, b: &Buffer<T>, sum: &mut Buffer<T>) -> Result<()> {
    T::kernels().add.run_into(a.session(), (a, b), sum)
}

pub(super) fn scale<T: Scaled>(values: &Buffer<T>, factor: T, scaled: &mut Buffer<T>) -> Result<()> {
    T::kernels().scale.run_with_into(values.session(), values, &factor, scaled)
}

pub(super) fn scale_in_place<T: Scaled>(values: &mut Buffer<T>, factor: T) -> Result<()> {
    let (session, groups) = (values.session().clone(), values.len().div_ceil(GROUP));
    T::kernels().scale_in_place.launch_with(&session, groups, values, &factor)
}
