//! Branches, sequences, subroutines, arrays, and the forms of `Function`.

use anylane::kernel::{Function, Grid, Input, Input2d, Local, Seq, Subroutine, Table, Val, select, when};
use anylane::prelude::*;

use crate::support::{Executor, assert_same};

fn numbers() -> Vec<u32> {
    (0..333).collect()
}

on!(a_long_chain_of_selects_compiles: serial, webgpu, opencl, rocm);

fn a_long_chain_of_selects_compiles(executor: &Executor) -> Result<()> {
    let swap_by_bits = Function::map(|n: Val<u32>| {
        let swap = |(a, b), bit: u32| select(((n * (2 * bit + 1)) & 64).eq(0), (a, b), (b, a));
        (0..80).fold((n, n + 1), swap).0
    });
    let expected = |n: u32| n + (0..80).filter(|bit| (n * (2 * bit + 1)) & 64 != 0).count() as u32 % 2;
    assert_same(&swap_by_bits.run(executor, &numbers())?, numbers().into_iter().map(expected));
    Ok(())
}

fn branches(executor: &Executor) -> Result<()> {
    let fizz = Function::map(|n: Val<u32>| {
        when((n % 15).eq(0), || (n / 15, true))
            .else_when((n % 5).eq(0), || (5u32, false))
            .else_when((n % 3).eq(0), || (n * n, n.gt(99)))
            .otherwise(|| (n, false))
    });
    let (values, flags) = fizz.run(executor, &numbers())?;
    let expected = |n: u32| match (n % 5, n % 3) {
        (0, 0) => (n / 15, true),
        (0, _) => (5, false),
        (_, 0) => (n * n, n > 99),
        _ => (n, false),
    };
    assert_same(&values.into_iter().zip(flags).collect::<Vec<_>>(), numbers().into_iter().map(expected));
    Ok(())
}

fn sequences(executor: &Executor) -> Result<()> {
    let function = Function::map(|n: Val<u32>| {
        let collatz = Seq::iterate(n, |n| select((n % 2).eq(0), n / 2, n * 3 + 1));
        let odd = |k: Val<u32>| (k & 1).eq(1);
        [
            collatz.clone().limit(100).take_while(|n| n.gt(1)).count(),
            collatz.clone().limit(n % 7).last_or(77u32),
            collatz.limit(50).filter(odd).limit(3).map(|k| k + 1).sum()
                + Seq::iterate(n, |n| n + 1).filter(odd).limit(2).sum(),
            Seq::range(5u32, n)
                .filter(odd)
                .map(|k| k * k)
                .take_while(|k| k.lt(900))
                .fold(1u32, |hash, k| hash * 31 + k),
            Seq::range(0u32, n % 9).map(|i| Seq::range(i, n % 5).count()).enumerate().map(|(i, count)| i * count).sum(),
            Seq::range(2u32, n).filter(|k| (n % k).eq(0)).first_or(n),
            Seq::of([3u32, 50, 400]).filter(|k| k.lt(n)).count(),
            Seq::of([n, n + 1, n * 2]).filter(odd).last_or(0u32),
            Seq::of(Vec::<u32>::new()).last_or(n),
            Seq::iterate((0u32, 1u32), |(a, b)| (b, a + b)).limit(n % 30).last_or((9u32, 9u32)).0,
        ]
    });
    let expected = |n: u32| {
        let collatz = std::iter::successors(Some(n), |&n| Some(if n % 2 == 0 { n / 2 } else { n * 3 + 1 }));
        let odd = |k: &u32| k & 1 == 1;
        [
            collatz.clone().take(100).take_while(|&n| n > 1).count() as u32,
            collatz.clone().take(n as usize % 7).last().unwrap_or(77),
            collatz.take(50).filter(odd).take(3).map(|k| k + 1).chain((n..).filter(odd).take(2)).sum(),
            (5..n)
                .filter(odd)
                .map(|k| k * k)
                .take_while(|&k| k < 900)
                .fold(1u32, |hash, k| hash.wrapping_mul(31).wrapping_add(k)),
            (0..n % 9).map(|i| i * (i..n % 5).count() as u32).sum(),
            (2..n).find(|&k| n.is_multiple_of(k)).unwrap_or(n),
            [3, 50, 400].into_iter().filter(|&k| k < n).count() as u32,
            [n, n + 1, n * 2].into_iter().rfind(odd).unwrap_or(0),
            n,
            std::iter::successors(Some((0, 1)), |&(a, b)| Some((b, a + b)))
                .take(n as usize % 30)
                .last()
                .map_or(9, |pair| pair.0),
        ]
    };
    assert_same(&function.run(executor, &numbers())?, numbers().into_iter().map(expected));
    Ok(())
}

fn a_loop_of_many_turns(executor: &Executor) -> Result<()> {
    let function = Function::map(|turns: Val<u32>| Seq::range(0u32, turns).fold(0u32, |hash, k| (hash * 3) ^ k));
    assert_eq!(function.run(executor, &[200_000])?, [(0..200_000).fold(0u32, |hash, k| hash.wrapping_mul(3) ^ k)]);
    Ok(())
}

fn subroutines_and_arrays(executor: &Executor) -> Result<()> {
    let divisor = Subroutine::new(|pair: (Val<u32>, Val<u32>)| {
        Seq::iterate(pair, |(a, b)| (b, a % b)).limit(64).take_while(|(_, b)| b.ne(0)).last_or((pair.1, pair.0)).1
    });
    let function = Function::map(|n: Val<u32>| {
        let (digits, table) = (Local::<[u32; 2]>::new(10), Table::new(&[1.5f32, f32::INFINITY, -2.0]));
        Seq::iterate(n * 7919, |n| n / 10)
            .limit(10)
            .take_while(|n| n.gt(0))
            .for_each(|n| digits.write(n % 10, digits.read(n % 10) + [1, 2]));
        when(n.gt(100), || digits.write(3, [n, n]));
        let weighted = digits.iter().fold(0u32, |hash, counts| hash * 5 + counts.x + counts.y);
        [
            divisor.call((n, 60u32)),
            when(n.gt(9), || divisor.call((n, 9u32))).otherwise(|| n),
            weighted,
            table.read_or_zero(n).to_bits(),
        ]
    });
    let expected = |n: u32| {
        let greatest = |other: u32| (1..=other).rfind(|&k| n.is_multiple_of(k) && other.is_multiple_of(k)).unwrap();
        let text = if n == 0 { String::new() } else { (n * 7919).to_string() };
        let count = |digit: u32| {
            if digit == 3 && n > 100 { 2 * n } else { 3 * text.matches(&digit.to_string()).count() as u32 }
        };
        let entry = [1.5f32, f32::INFINITY, -2.0].get(n as usize).map_or(0, |entry| entry.to_bits());
        [
            greatest(60),
            if n > 9 { greatest(9) } else { n },
            (0..10).fold(0, |hash, digit| hash * 5 + count(digit)),
            entry,
        ]
    };
    assert_same(&function.run(executor, &numbers())?, numbers().into_iter().map(expected));
    Ok(())
}

fn reads_anywhere(executor: &Executor) -> Result<()> {
    let function = Function::for_each_index(|_: Val<()>, index, (values, weights): (Input<u32>, Input<u8>)| {
        let total = weights.iter().map(|weight| weight.cast::<u32>()).sum();
        [
            values.read(values.len() - 1 - index),
            values.read_or_zero(index - 1),
            values.read_or_zero(index + 20),
            total,
            values.read_or_zero(999),
        ]
    });
    let values: Vec<u32> = (1..=333).collect();
    let expected = (0..333).map(|index| [333 - index, index, if index < 313 { index + 21 } else { 0 }, 258, 0]);
    assert_same(&function.run(executor, (&values, &[1, 2, 255]))?, expected);
    assert_eq!(function.run(executor, (&[5], &[]))?, [[5, 0, 0, 0, 0]]);
    Ok(())
}

fn two_dimensions(executor: &Executor) -> Result<()> {
    let function = Function::for_each_xy(|_: Val<()>, x, y, image: Input2d<i32>| {
        [
            image.at(x - 1, y),
            image.at(x + 1, y + 1),
            image.at_clamped(x + 2, y - 1),
            image.width() * 100 + image.height(),
        ]
    });
    let image: Vec<i32> = (1..=37 * 5).collect();
    let at = |x: i32, y: i32| if (0..37).contains(&x) && (0..5).contains(&y) { y * 37 + x + 1 } else { 0 };
    let expected = (0..5).flat_map(|y| {
        (0..37).map(move |x| [at(x - 1, y), at(x + 1, y + 1), at((x + 2).min(36), (y - 1).max(0)), 3705])
    });
    assert_same(&function.run(executor, Grid::new(&image, 37))?, expected);
    Ok(())
}

fn every_length_and_destination(executor: &Executor) -> Result<()> {
    let squares = Function::generate(|offset: Val<u32>, index| index * index + offset);
    let split = Function::map(|(a, b): (Val<u32>, Val<u32>)| (a + b, (a - b).cast::<u8>()));
    for len in (0..70).chain([127, 128, 129, 255, 256, 257, 1025]) {
        let mut guarded = vec![u32::MAX; len + 2];
        squares.run_with_into(executor, len, &7, &mut guarded[1..=len])?;
        assert_same(
            &guarded,
            [u32::MAX].into_iter().chain((0..len as u32).map(|index| index * index + 7)).chain([u32::MAX]),
        );

        let resident = Buffer::from_slice(executor, &guarded[1..=len])?;
        let (sums, differences): (Buffer<u32>, Buffer<u8>) = split.run(executor, (&resident, &vec![5; len]))?;
        assert_same(&sums.to_vec()?, (0..len as u32).map(|index| index * index + 12));
        assert_same(&differences.to_vec()?, (0..len).map(|index| (index * index + 2) as u8));
    }
    Ok(())
}

everywhere!(
    branches,
    sequences,
    a_loop_of_many_turns,
    subroutines_and_arrays,
    reads_anywhere,
    two_dimensions,
    every_length_and_destination
);
