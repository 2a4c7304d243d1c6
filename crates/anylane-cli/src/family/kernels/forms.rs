//! Checks of each form of `Function`, and of the control flow inside one.

use anylane::kernel::{Function, Grid, Input, Input2d, Local, Seq, Struct, Subroutine, Table, Val, select, when};
use anylane::prelude::*;

use super::{double, ramp};
use crate::compare::{equal, map_equal};
use crate::failure::Outcome;
use crate::family::Check;

pub const CHECKS: &[Check] = &[
    ("kernel/map", map),
    ("kernel/configuration", configuration),
    ("kernel/structs", structs),
    ("kernel/several-inputs-and-outputs", several),
    ("kernel/indexed", indexed),
    ("kernel/two-dimensions", two_dimensions),
    ("kernel/buffers", buffers),
    ("kernel/long-launch", long_launch),
    ("kernel/branches", branches),
    ("kernel/sequences", sequences),
    ("kernel/nested-sequences", nested_sequences),
    ("kernel/tables-and-local-arrays", arrays),
    ("kernel/subroutines", subroutines),
];

/// Not a whole number of any device's vectors or workgroups.
const LEN: u32 = 1003;

fn numbers() -> Vec<u32> {
    (0..LEN).collect()
}

fn map(session: &Session) -> Outcome {
    let double = double();
    [0, 1, 15, 16, 17, 257, 100_003].into_iter().try_for_each(|len| {
        let values = ramp(len);
        equal(&double.run(session, &values)?, values.iter().map(|x| x * 2.0))
    })
}

fn configuration(session: &Session) -> Outcome {
    #[derive(Clone, Copy, Struct)]
    struct Line {
        slope: u32,
        offset: u64,
    }

    let line = Function::map_with(|line: Val<Line>, x: Val<u32>| (x * line.slope).cast::<u64>() + line.offset);
    let (numbers, before) = (numbers(), session.stats().compilations());
    for (slope, offset) in [(3, 1 << 40), (1000, 7)] {
        let found = line.run_with(session, &numbers, &Line { slope, offset })?;
        equal(&found, numbers.iter().map(|x| u64::from(x * slope) + offset))?;
    }
    match session.stats().compilations() - before {
        0 | 1 => Ok(()),
        count => Err(format!("two configurations took {count} compilations").into()),
    }
}

fn structs(session: &Session) -> Outcome {
    #[derive(Clone, Copy, Debug, PartialEq, Struct)]
    struct Body {
        alive: bool,
        position: [f32; 3],
        age: u16,
        serial: u64,
    }

    let body = |n: u32| Body {
        alive: n.is_multiple_of(3),
        position: [n as f32, 0.5, -(n as f32)],
        age: (n * 61) as u16,
        serial: u64::from(n) << 33 | 5,
    };
    let bodies: Vec<_> = (0..LEN).map(body).collect();
    map_equal(
        session,
        &bodies,
        |old| BodyFields { alive: !old.alive, position: old.position * 2.0, serial: old.serial + 1, ..*old }.into_val(),
        |old| Body { alive: !old.alive, position: old.position.map(|x| x * 2.0), serial: old.serial + 1, ..old },
    )
}

fn several(session: &Session) -> Outcome {
    let function = Function::map(|(n, x): (Val<u32>, Val<f32>)| (x + n.cast::<f32>() * 2.0, n ^ 5, x.lt(500.0)));
    let (sums, flipped, small) = function.run(session, (&numbers(), &ramp(LEN as usize)))?;
    equal(&sums, (0..LEN).map(|n| (n * 3) as f32))?;
    equal(&flipped, (0..LEN).map(|n| n ^ 5))?;
    equal(&small, (0..LEN).map(|n| n < 500))
}

fn indexed(session: &Session) -> Outcome {
    let gather = Function::for_each_index(|_: Val<()>, index, values: Input<u32>| {
        values.read(values.len() - 1 - index) + values.read_or_zero(index * 2)
    });
    equal(&gather.run(session, &numbers())?, (0..LEN).map(|n| LEN - 1 - n + if n * 2 < LEN { n * 2 } else { 0 }))
}

fn two_dimensions(session: &Session) -> Outcome {
    let (width, height) = (59, 17);
    let neighbours = Function::for_each_xy(|_: Val<()>, x, y, image: Input2d<i32>| {
        [image.at(x - 1, y + 1), image.at_clamped(x + 2, y - 1)]
    });
    let image: Vec<i32> = (1..=width * height).collect();
    let at = |x, y| if (0..width).contains(&x) && (0..height).contains(&y) { 1 + y * width + x } else { 0 };
    let expected = (0..height)
        .flat_map(|y| (0..width).map(move |x| [at(x - 1, y + 1), at((x + 2).min(width - 1), (y - 1).max(0))]));
    equal(&neighbours.run(session, Grid::new(&image, width as usize))?, expected)
}

fn buffers(session: &Session) -> Outcome {
    let (double, values) = (double(), ramp(LEN as usize));
    equal(&Buffer::<f32>::zeros(session, values.len())?.to_vec()?, values.iter().map(|_| 0.0))?;
    let mut first = Buffer::from_slice(session, &values)?;
    let (copy, second) = (first.try_clone()?, double.run(session, &first)?);
    double.run_into(session, &second, &mut first)?;
    equal(&first.to_vec()?, values.iter().map(|x| x * 4.0))?;
    equal(&copy.to_vec()?, values)
}

/// More than 65,535 workgroups of 256, and more indices than an `f32` can count.
fn long_launch(session: &Session) -> Outcome {
    let len = (1u32 << 24) + 1;
    let complements = Function::generate(|_: Val<()>, index| !index);
    equal(&complements.run(session, len as usize)?, (0..len).map(|index| !index))
}

fn branches(session: &Session) -> Outcome {
    map_equal(
        session,
        &numbers(),
        |n| {
            when((n % 3).eq(0), || when(n.lt(100), || n + 1).otherwise(|| n * n))
                .else_when((n % 5).eq(0) | n.gt(900), || select(n.ge(500), n, 7))
                .otherwise(|| n / 2)
        },
        |n| match (n % 3, n % 5, n) {
            (0, _, ..100) => n + 1,
            (0, _, _) => n * n,
            (_, 0, ..500) => 7,
            (_, 0, _) | (_, _, 901..) => n,
            _ => n / 2,
        },
    )
}

fn sequences(session: &Session) -> Outcome {
    map_equal(
        session,
        &numbers(),
        |n| {
            let collatz = Seq::iterate(n, |n: Val<u32>| select((n & 1).eq(0), n / 2, n * 3 + 1));
            [
                collatz.limit(100).take_while(|n| n.gt(1)).count(),
                Seq::range(0u32, n % 40).filter(|k| (k % 3).ne(0)).map(|k| k * k).limit(20).sum(),
                Seq::of([2u32, 3, 5, 7, 11]).filter(|prime| (n % prime).eq(0)).last_or(1),
            ]
            .into_val()
        },
        |n| {
            let collatz = std::iter::successors(Some(n), |n| Some(if n & 1 == 0 { n / 2 } else { n * 3 + 1 }));
            [
                collatz.take(100).take_while(|&n| n > 1).count() as u32,
                (0..n % 40).filter(|k| k % 3 != 0).map(|k| k * k).take(20).sum(),
                [2, 3, 5, 7, 11].into_iter().rfind(|prime| n % prime == 0).unwrap_or(1),
            ]
        },
    )
}

fn nested_sequences(session: &Session) -> Outcome {
    map_equal(
        session,
        &numbers(),
        |n| Seq::range(0u32, n % 11).fold(n, |hash, row| hash * 3 + Seq::range(row, n % 7).sum()),
        |n| (0..n % 11).fold(n, |hash, row| hash * 3 + (row..n % 7).sum::<u32>()),
    )
}

fn arrays(session: &Session) -> Outcome {
    const WEIGHTS: [u32; 5] = [3, 1, 40, 15, 9];
    map_equal(
        session,
        &numbers(),
        |n| {
            let (weights, bins) = (Table::new(&WEIGHTS), Local::<u32>::new(4));
            Seq::range(n, n + 9).for_each(|k| bins.write(k % 4, bins.read(k % 4) + weights.read(k % 5)));
            bins.read(n / 4 % 4)
        },
        |n| (n..n + 9).filter(|k| k % 4 == n / 4 % 4).map(|k| WEIGHTS[k as usize % 5]).sum(),
    )
}

fn subroutines(session: &Session) -> Outcome {
    let on_device = Subroutine::new(|(a, b): (Val<u32>, Val<u32>)| a * 31 + b);
    let on_host = |a: u32, b: u32| a * 31 + b;
    map_equal(session, &numbers(), |n| on_device.call((on_device.call((n, 7u32)), n)), |n| on_host(on_host(n, 7), n))
}
