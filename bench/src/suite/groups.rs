//! Programs in workgroups, most of them as they are written for a GPU.

use anylane::kernel::{Element, Group, Input, Kernel, Local, Output, Seq, Shared, Val, select, when};
use anylane::prelude::*;

use super::{Run, Suite, bytes, floats, words};
use crate::Outcome;

type OneToOne<T, U> = Kernel<(Input<T>, Output<U>)>;

/// Runs `kernel` with an invocation for each of `values`.
fn on<'a, T: Element, U: Element>(
    kernel: &'a OneToOne<T, U>,
    values: &'a [T],
) -> impl Fn(&Session) -> Result<Run<'a, U>> {
    move |session| {
        let input = Buffer::from_slice(session, values)?;
        Ok(Box::new(move |output| {
            kernel.launch(input.session(), input.len().div_ceil(kernel.group_size()), (&input, output))
        }))
    }
}

/// Hillis and Steele's inclusive scan of one value from each invocation, which it leaves in `partial`.
fn scan(group: Group, partial: Shared<u32>, value: Val<u32>) -> Val<u32> {
    let local = group.local_index();
    partial.write(local, value);
    for step in (0..group.size().ilog2()).map(|bit| 1 << bit) {
        group.barrier();
        let before = when(local.ge(step), || partial.read(local - step)).otherwise(|| 0);
        group.barrier();
        partial.write(local, partial.read(local) + before);
    }
    group.barrier();
    partial.read(local)
}

fn sums(suite: &Suite<'_>) -> Outcome {
    let values: Vec<u32> = words(1 << 22, 29).collect();
    let sum = Kernel::new(64, |group, (values, total): (Input<u32>, Output<u32>)| {
        let (local, partial) = (group.local_index(), group.shared::<u32>(64));
        partial.write(local, values.read_or_zero(group.global_index()));
        for step in [32, 16, 8, 4, 2, 1] {
            group.barrier();
            when(local.lt(step), || partial.write(local, partial.read(local) + partial.read(local + step)));
        }
        when(local.eq(0), || total.fetch_add(0, partial.read(0)));
    });
    suite.program("For a GPU: the manual's sum of 2^22", &[0], on(&sum, &values), |total| {
        total[0] = values.iter().fold(total[0], |sum, &x| sum.wrapping_add(x));
    })?;

    let values = &values[..1 << 20];
    let scans = Kernel::new(256, |group, (values, sums): (Input<u32>, Output<u32>)| {
        sums.write(group.global_index(), scan(group, group.shared(256), values.read(group.global_index())));
    });
    suite.program("For a GPU: a scan of each 256 in shared memory", values, on(&scans, values), |sums| {
        for (sums, values) in sums.chunks_mut(256).zip(values.chunks(256)) {
            sums.iter_mut().zip(values).fold(0u32, |sum, (place, &x)| {
                *place = sum.wrapping_add(x);
                *place
            });
        }
    })
}

fn sorts(suite: &Suite<'_>) -> Outcome {
    let keys: Vec<u32> = words(1 << 17, 30).collect();
    let sort_each = |sorted: &mut [u32], keys: &[u32]| {
        sorted.copy_from_slice(keys);
        sorted.chunks_mut(256).for_each(<[u32]>::sort_unstable);
    };
    let bitonic = Kernel::new(256, |group, (keys, sorted): (Input<u32>, Output<u32>)| {
        let (local, shared) = (group.local_index(), group.shared::<u32>(256));
        shared.write(local, keys.read(group.global_index()));
        for (run, step) in (1..=8).flat_map(|level| (0..level).rev().map(move |bit| (1u32 << level, 1u32 << bit))) {
            group.barrier();
            let partner = local ^ step;
            when(partner.gt(local), || {
                let (a, b) = (shared.read(local), shared.read(partner));
                when(a.gt(b) ^ (local & run).ne(0), || {
                    shared.write(local, b);
                    shared.write(partner, a);
                });
            });
        }
        group.barrier();
        sorted.write(group.global_index(), shared.read(local));
    });
    suite.program("For a GPU: a bitonic sort of each 256", &keys, on(&bitonic, &keys), |sorted| {
        sort_each(sorted, &keys)
    })?;

    // For each byte in turn, each invocation counts a run of keys, and after a scan of all counts it places them.
    let keys: Vec<u32> = words(1 << 20, 31).collect();
    const RUN: u32 = 4096;
    let runs = keys.len() as u32 / RUN;
    let each = |group: Group, action: &dyn Fn(Val<u32>)| {
        Seq::range(0u32, RUN).for_each(|k| action(group.global_index() * RUN + k))
    };
    let count = Kernel::with_config(64, |shift: Val<u32>, group, (keys, counts): (Input<u32>, Output<u32>)| {
        let own = Local::<u32>::new(256);
        each(group, &|index| {
            let digit = keys.read(index) >> shift & 255;
            own.write(digit, own.read(digit) + 1);
        });
        own.iter().enumerate().for_each(|(digit, count)| counts.write(digit * runs + group.global_index(), count));
    });
    let place = Kernel::with_config(
        64,
        |shift: Val<u32>, group, (keys, ends, sorted): (Input<u32>, Input<u32>, Output<u32>)| {
            let own = Local::<u32>::new(256);
            Seq::range(0u32, 256).for_each(|digit| {
                let entry = digit * runs + group.global_index();
                own.write(digit, select(entry.eq(0), 0, ends.read_or_zero(entry - 1)));
            });
            each(group, &|index| {
                let (key, digit) = (keys.read(index), keys.read(index) >> shift & 255);
                sorted.write(own.read(digit), key);
                own.write(digit, own.read(digit) + 1);
            });
        },
    );
    let prepare = |session: &Session| -> Result<Run<'_, u32>> {
        let (input, mut spare, mut counts) = (
            Buffer::from_slice(session, &keys)?,
            Buffer::zeros(session, keys.len())?,
            Buffer::zeros(session, 256 * runs as usize)?,
        );
        let (session, count, place) = (session.clone(), count.clone(), place.clone());
        Ok(Box::new(move |sorted| {
            sorted.copy_from(&input)?;
            for shift in [0, 8, 16, 24] {
                count.launch_with(&session, runs as usize / 64, (&*sorted, &mut counts), &shift)?;
                let ends = anylane::parallel::prefix_sum(&session, &counts)?;
                place.launch_with(&session, runs as usize / 64, (&*sorted, &ends, &mut spare), &shift)?;
                std::mem::swap(sorted, &mut spare);
            }
            Ok(())
        }))
    };
    suite.program("For a GPU: a radix sort of 2^20", &keys, prepare, |sorted| {
        sorted.copy_from_slice(&keys);
        sorted.sort_unstable();
    })
}

fn scattered(suite: &Suite<'_>) -> Outcome {
    let image = bytes(1 << 20, 32);
    let count = |bins: &mut [u32]| image.iter().for_each(|&byte| bins[usize::from(byte)] += 1);
    let direct = Kernel::new(256, |group, (values, bins): (Input<u8>, Output<u32>)| {
        let index = group.global_index();
        when(index.lt(values.len()), || _ = bins.fetch_add(values.read(index).cast::<u32>(), 1));
    });
    suite.program("For a GPU: a histogram by atomics", &[0; 256], on(&direct, &image), count)?;

    let places = floats(1 << 20, 33);
    let deposit = Kernel::new(256, |group, (places, cells): (Input<f32>, Output<f32>)| {
        let place = places.read(group.global_index()) * 4095.0;
        let cell = place.cast::<u32>();
        let share = place - cell.cast::<f32>();
        cells.fetch_add(cell, 1.0 - share);
        cells.fetch_add(cell + 1, share);
    });
    let plain = |cells: &mut [f32]| {
        for place in places.iter().map(|place| place * 4095.0) {
            let cell = place as u32;
            let share = place - cell as f32;
            cells[cell as usize] += 1.0 - share;
            cells[cell as usize + 1] += share;
        }
    };
    suite.program_within(
        "For a GPU: a scatter of `f32` by atomics",
        &[0.0; 4096],
        on(&deposit, &places),
        plain,
        |a, b| (a - b).abs() < 1e-2,
    )?;

    let axpy = Kernel::new(256, |group, (x, y): (Input<f32>, Output<f32>)| {
        let index = group.global_index();
        when(index.lt(x.len()), || y.write(index, y.read(index) + x.read(index) * 0.5));
    });
    suite.program("`y += a * x` in place, as a `Kernel`", &places, on(&axpy, &places), |y| {
        y.iter_mut().zip(&places).for_each(|(y, x)| *y += x * 0.5)
    })
}

pub fn programs(suite: &Suite<'_>) -> Outcome {
    [sums, sorts, scattered].into_iter().try_for_each(|programs| programs(suite))
}
