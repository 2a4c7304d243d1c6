//! The matrix product in the kernel language.

use std::sync::LazyLock;

use anylane_kernel::lang::{Float, Group, Input, Output, Seq, Val, when};
use anylane_macros::Struct;
use anylane_runtime::Kernel;

use super::tiled::tiled;
use crate::TensorElement;
use crate::cpu::Real;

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
type Product<T> = Kernel<Operands<T>, Settings<T>>;

pub(crate) struct Kernels<T> {
    /// A workgroup for each small tile.
    pub tiled: LazyLock<Product<T>>,
    /// A workgroup for each large tile.
    pub large: LazyLock<Product<T>>,
    /// An invocation for each element.
    pub thin: LazyLock<Product<T>>,
    /// A workgroup for each element.
    pub deep: LazyLock<Product<T>>,
}

impl<T: Float> Kernels<T> {
    const fn new() -> Self {
        Self {
            tiled: LazyLock::new(|| Kernel::with_config(GROUP, tiled::<T, SMALL>)),
            large: LazyLock::new(|| Kernel::with_config(GROUP, tiled::<T, LARGE>)),
            thin: LazyLock::new(|| Kernel::with_config(GROUP, thin)),
            deep: LazyLock::new(|| Kernel::with_config(GROUP, deep)),
        }
    }
}

/// A float with both bodies of the product.
pub(crate) trait Multiplied: TensorElement + Float + Real {
    /// Its kernels, each traced on first use.
    fn kernels() -> &'static Kernels<Self>;
}

macro_rules! multiplied {
    ($($float:ty),*) => {$(
        impl Multiplied for $float {
            fn kernels() -> &'static Kernels<Self> {
                static KERNELS: Kernels<$float> = Kernels::new();
                &KERNELS
            }
        }
    )*};
}
multiplied!(f32, f64);

pub(super) fn address(view: Val<View>, batch: Val<u32>, row: Val<u32>, column: Val<u32>) -> Val<u32> {
    view.offset + batch * view.batch + row * view.row + column * view.column
}

pub(super) fn finish<T: Float>(settings: Val<Settings<T>>, c: Output<T>, index: Val<u32>, sum: Val<T>) {
    let scaled = sum * settings.alpha;
    c.write(
        index,
        when(settings.beta.ne(Val::<T>::zero()), || c.read(index).mul_add(settings.beta, scaled)).otherwise(|| scaled),
    );
}

/// The batch, the row and the column of the element of C with this number.
fn place<T: Float>(settings: Val<Settings<T>>, number: Val<u32>) -> [Val<u32>; 3] {
    let [_, m, n, _] = settings.sizes.to_array();
    [number / n / m, number / n % m, number % n]
}

/// The sum of these terms of an element.
fn sum_of<T: Float>(
    settings: Val<Settings<T>>,
    (a, b, _): Operands<T>,
    [batch, row, column]: [Val<u32>; 3],
    terms: Seq<'_, Val<u32>>,
) -> Val<T> {
    terms.fold(Val::<T>::zero(), |sum, term| {
        a.read(address(settings.a, batch, row, term)).mul_add(b.read(address(settings.b, batch, term, column)), sum)
    })
}

fn thin<T: Float>(settings: Val<Settings<T>>, group: Group, operands: Operands<T>) {
    let place @ [batch, row, column] = place(settings, group.global_index());
    when(batch.lt(settings.sizes[0]), || {
        let sum = sum_of(settings, operands, place, Seq::range(0u32, settings.sizes[3]));
        finish(settings, operands.2, address(settings.c, batch, row, column), sum);
    });
}

fn deep<T: Float>(settings: Val<Settings<T>>, group: Group, operands: Operands<T>) {
    let (place @ [batch, row, column], local, size) =
        (place(settings, group.index()), group.local_index(), group.size());
    let turns = (settings.sizes[3] + size - 1 - local) / size;
    let mut sum = sum_of(settings, operands, place, Seq::range(0u32, turns).map(move |turn| turn * size + local));
    for step in 0..size.ilog2() {
        sum += group.shuffle_xor(sum, 1 << step);
    }
    when(local.eq(0), || finish(settings, operands.2, address(settings.c, batch, row, column), sum));
}
