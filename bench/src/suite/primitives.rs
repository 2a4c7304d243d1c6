//! The parallel primitives, beside plain Rust.

use std::hint::black_box;

use anylane::kernel::Val;
use anylane::parallel::{self, Filter, Reduction};
use anylane::prelude::*;
use anylane::tensor::Tensor;

use super::{bytes, floats, words};
use crate::Outcome;
use crate::table::{Table, same};

/// Times two ways to a result, and checks that `agree` accepts the pair.
fn row<T, U>(
    table: &Table,
    work: &str,
    mut ours: impl FnMut() -> Result<T>,
    peer: &str,
    mut theirs: impl FnMut() -> U,
    agree: fn(T, U) -> bool,
) -> Outcome {
    let work = format!("Primitive: {work}");
    if !table.wants(&work) {
        return Ok(());
    }
    same(&work, agree(ours()?, theirs()), true)?;
    table.compare(
        &work,
        || Ok(ours().map(black_box).map(drop)?),
        peer,
        || {
            black_box(theirs());
            Ok(())
        },
    )
}

fn running<T: Copy + Default>(values: &[T], add: impl Fn(T, T) -> T) -> Vec<T> {
    let mut sum = T::default();
    let step = |&value: &T| {
        sum = add(sum, value);
        sum
    };
    values.iter().map(step).collect()
}

const ROWS_OF_SUMS: [&str; 9] = [
    "`sum` of `u32`",
    "`sum` of `f32`",
    "`Tensor::sum_all` of `u32`",
    "a `Reduction` to the greatest `f32`",
    "`prefix_sum` of `u32`",
    "`prefix_sum` of `f32`",
    "`histogram` of bytes",
    "`scatter_add` into 2^12 cells",
    "`scatter_add` into 2^22 cells",
];

fn sums(session: &Session, table: &Table, power: u32) -> Outcome {
    const LOOP: &str = "a Rust loop";
    let named = |work: &str| format!("{work}, 2^{power}");
    // The inputs take long to make.
    if !ROWS_OF_SUMS.iter().any(|work| table.wants(&format!("Primitive: {}", named(work)))) {
        return Ok(());
    }
    let [sum, float_sum, sum_all, reduction, prefix_sum, float_prefix_sum, histogram, few_cells, many_cells] =
        &ROWS_OF_SUMS.map(named);
    let (integers, weights, image): (Vec<u32>, _, _) =
        (words(1 << power, 1).collect(), floats(1 << power, 2), bytes(1 << power, 3));
    let total = || integers.iter().fold(0u32, |sum, &x| sum.wrapping_add(x));
    row(table, sum, || parallel::sum(session, &integers), LOOP, total, |a, b| a == b)?;
    row(
        table,
        float_sum,
        || parallel::sum(session, &weights),
        LOOP,
        || weights.iter().sum::<f32>(),
        |a, b| (a / b - 1.0).abs() < 0.01,
    )?;
    let tensor = Tensor::from_slice(session, &integers, &[integers.len()])?;
    let wide = || integers.iter().map(|&x| u64::from(x)).sum::<u64>();
    row(table, sum_all, || tensor.sum_all()?.to_vec::<u64>(), LOOP, wide, |a, b| a == [b])?;
    let greatest = Reduction::new(f32::NEG_INFINITY, |a: Val<f32>, b: Val<f32>| a.max(b));
    let peak = || weights.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    row(table, reduction, || greatest.reduce(session, &weights), LOOP, peak, |a, b| a == b)?;
    row(
        table,
        prefix_sum,
        || parallel::prefix_sum(session, &integers),
        LOOP,
        || running(&integers, u32::wrapping_add),
        |a, b| a == b,
    )?;
    let is_close = |a: Vec<f32>, b: Vec<f32>| a.iter().zip(b).all(|(a, b)| (a - b).abs() <= 0.01 * b);
    row(
        table,
        float_prefix_sum,
        || parallel::prefix_sum(session, &weights),
        LOOP,
        || running(&weights, |a, b| a + b),
        is_close,
    )?;
    let count = || {
        let mut bins = vec![0u32; 256];
        image.iter().for_each(|&byte| bins[usize::from(byte)] += 1);
        bins
    };
    row(table, histogram, || parallel::histogram(session, &image, 256), LOOP, count, |a, b| a == b)?;
    for (work, cells) in [(few_cells, 1 << 12), (many_cells, 1 << 22)] {
        let indices: Vec<u32> = integers.iter().map(|word| word % cells).collect();
        let ours = || {
            let mut cells = vec![0.0; cells as usize];
            parallel::scatter_add(session, &mut cells, &indices, &weights).map(|()| cells)
        };
        let theirs = || {
            let mut cells = vec![0.0; cells as usize];
            indices.iter().zip(&weights).for_each(|(&index, weight)| cells[index as usize] += weight);
            cells
        };
        row(table, work, ours, LOOP, theirs, |a, b| a == b)?;
    }
    Ok(())
}

fn sort_row<T: anylane::kernel::Scalar + PartialEq>(
    session: &Session,
    table: &Table,
    work: &str,
    values: &[T],
    plain: fn(&mut [T]),
) -> Outcome {
    let ours = || {
        let mut values = values.to_vec();
        parallel::sort(session, &mut values).map(|()| values)
    };
    let theirs = || {
        let mut values = values.to_vec();
        plain(&mut values);
        values
    };
    row(table, work, ours, "`sort_unstable`", theirs, |a, b| a == b)
}

pub fn rows(session: &Session, table: &Table) -> Outcome {
    [22, 24].into_iter().try_for_each(|power| sums(session, table, power))?;
    let (values, even): (Vec<u32>, _) = (words(1 << 20, 4).collect(), Filter::new(|x: Val<u32>| (x & 1).eq(0)));
    let kept = || values.iter().copied().filter(|x| x & 1 == 0).collect::<Vec<_>>();
    row(table, "a `Filter` that keeps half of 2^20", || even.run(session, &values), "`filter`", kept, |a, b| a == b)?;
    sort_row(session, table, "`sort` of 2^20 `u32`", &values, <[u32]>::sort_unstable)?;
    let wide: Vec<u64> =
        values.iter().zip(words(1 << 20, 5)).map(|(&high, low)| u64::from(high) << 32 | u64::from(low)).collect();
    sort_row(session, table, "`sort` of 2^20 `u64`", &wide, <[u64]>::sort_unstable)?;
    sort_row(session, table, "`sort` of 2^20 `f32`", &floats(1 << 20, 6), |values| {
        values.sort_unstable_by(f32::total_cmp)
    })?;
    let ours = || {
        let (mut keys, mut payloads): (_, Vec<u32>) = (values.clone(), (0..1 << 20).collect());
        parallel::sort_by_key(session, &mut keys, &mut payloads).map(|()| (keys, payloads))
    };
    let theirs = || {
        let mut pairs: Vec<(u32, u32)> = values.iter().copied().zip(0..).collect();
        pairs.sort_unstable_by_key(|pair| pair.0);
        pairs
    };
    let agree = |(keys, payloads): (Vec<u32>, Vec<u32>), mut pairs: Vec<(u32, u32)>| {
        pairs.sort_unstable();
        keys.into_iter().zip(payloads).eq(pairs)
    };
    row(table, "`sort_by_key` of 2^20 pairs of `u32`", ours, "`sort_unstable_by_key`", theirs, agree)
}
