//! What all kernels of the matrix product take, and how they address and finish an element.

use anylane_kernel::lang::{Float, Input, Output, Val, when};
use anylane_macros::Struct;

pub(super) const GROUP: usize = 256;
/// The quads along each side of an invocation's patch, in a small tile and in a large one.
pub(super) const SMALL: usize = 1;
pub(super) const LARGE: usize = 2;

/// Where a batch of matrices lies in its buffer.
#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub(crate) struct View {
    pub offset: u32,
    pub batch: u32,
    pub row: u32,
    pub column: u32,
}

#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub(crate) struct Settings<T> {
    /// The batch, `m`, `n` and `k`.
    pub sizes: [u32; 4],
    pub a: View,
    pub b: View,
    pub c: View,
    pub alpha: T,
    pub beta: T,
}

pub(super) type Operands<T> = (Input<T>, Input<T>, Output<T>);

pub(super) fn address(view: Val<View>, batch: Val<u32>, row: Val<u32>, column: Val<u32>) -> Val<u32> {
    view.offset + batch * view.batch + row * view.row + column * view.column
}

pub(super) fn finish<T: Float>(settings: Val<Settings<T>>, c: Output<T>, index: Val<u32>, sum: Val<T>) {
    let scaled = sum * settings.alpha;
    let reads_c = settings.beta.ne(Val::<T>::zero());
    c.write(index, when(reads_c, || c.read(index).mul_add(settings.beta, scaled)).otherwise(|| scaled));
}
