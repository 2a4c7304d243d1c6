//! The matrix product where a tile would be mostly padding.

use anylane_kernel::lang::{Float, Group, Seq, Val, when};

use super::settings::{Operands, Settings, address, finish};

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

pub(super) fn thin<T: Float>(settings: Val<Settings<T>>, group: Group, operands: Operands<T>) {
    let place @ [batch, row, column] = place(settings, group.global_index());
    when(batch.lt(settings.sizes[0]), || {
        let sum = sum_of(settings, operands, place, Seq::range(0u32, settings.sizes[3]));
        finish(settings, operands.2, address(settings.c, batch, row, column), sum);
    });
}

pub(super) fn deep<T: Float>(settings: Val<Settings<T>>, group: Group, operands: Operands<T>) {
    let (place @ [batch, row, column], local, size) =
        (place(settings, group.index()), group.local_index(), group.size());
    let iterations = (settings.sizes[3] + size - 1 - local) / size;
    let mut sum =
        sum_of(settings, operands, place, Seq::range(0u32, iterations).map(move |iteration| iteration * size + local));
    for step in 0..size.ilog2() {
        sum += group.shuffle_xor(sum, 1 << step);
    }
    when(local.eq(0), || finish(settings, operands.2, address(settings.c, batch, row, column), sum));
}
