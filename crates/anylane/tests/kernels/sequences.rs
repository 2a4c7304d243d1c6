//! The adaptors and consumers of sequences, against those of iterators.

use anylane::kernel::{Function, Seq, Val};
use anylane::prelude::*;

use crate::support::{Executor, assert_refused, assert_same};

fn as_iterators(executor: &Executor) -> Result<()> {
    fn digits(items: Seq<'_, Val<i32>>) -> Val<i32> {
        items.fold(1, |all: Val<i32>, item| all * 31 + item)
    }
    let function = Function::map(|n: Val<i32>| {
        let (all, count) = (|| Seq::range(-3, n).map(|k| k * k % 11 - 4), n.cast::<u32>() % 5);
        let odd = || all().filter(|x| (x & 1).eq(1));
        let stopped = all().try_fold(0, |sum: Val<i32>, x| ((sum + x).lt(6), sum + x));
        [
            digits(all().rev()),
            digits(all().step_by(count + 1).rev().skip(1)),
            digits(odd().step_by(2).skip(count)),
            digits(all().enumerate().take(count).rev().map(|(index, x)| x * index.cast::<i32>())),
            digits(all().zip(Seq::of([5, 6, 7, 8])).rev().map(|(a, b)| a * b)),
            digits(odd().zip(all().filter(|x| x.gt(0))).map(|(a, b)| a * 3 - b)),
            digits(odd().zip(Seq::iterate(1, |k: Val<i32>| k * 2)).map(|(a, b)| a - b)),
            digits(all().skip_while(|x| x.gt(-2)).scan(0, |sum: Val<i32>, x| sum + x)),
            all().min(),
            odd().max(),
            odd().product(),
            all().any(|x| x.eq(-1)).cast::<i32>() * 2 + all().all(|x| x.ne(1)).cast::<i32>(),
            all().position(|x| x.eq(1)).cast(),
            all().find_or(99, |x| x.eq(-1)),
            stopped.1 * 2 + stopped.0.cast::<i32>(),
            all().enumerate().min_by_key(|(_, x)| x % 3).0.cast(),
            all().enumerate().max_by_key(|(_, x)| x).0.cast(),
        ]
    });
    let plain = |n: i32| {
        let digits = |items: &mut dyn Iterator<Item = i32>| {
            items.fold(1i32, |all, item| all.wrapping_mul(31).wrapping_add(item))
        };
        let (all, count) = (|| (-3..n).map(|k| k * k % 11 - 4), (n as u32 % 5) as usize);
        let odd = || all().filter(|x| x & 1 == 1);
        let stopped = all().try_fold(0, |sum, x| if sum + x < 6 { Ok(sum + x) } else { Err(sum + x) });
        [
            digits(&mut all().rev()),
            digits(&mut all().step_by(count + 1).rev().skip(1)),
            digits(&mut odd().step_by(2).skip(count)),
            digits(&mut all().enumerate().take(count).rev().map(|(index, x)| x * index as i32)),
            digits(&mut all().zip([5, 6, 7, 8]).rev().map(|(a, b)| a * b)),
            digits(&mut odd().zip(all().filter(|&x| x > 0)).map(|(a, b)| a * 3 - b)),
            digits(&mut odd().zip(0..).map(|(a, power)| a - (1 << power))),
            digits(&mut all().skip_while(|&x| x > -2).scan(0, |sum, x| Some(std::mem::replace(sum, *sum + x) + x))),
            all().min().unwrap_or(i32::MAX),
            odd().max().unwrap_or(i32::MIN),
            odd().product(),
            i32::from(all().any(|x| x == -1)) * 2 + i32::from(all().all(|x| x != 1)),
            all().position(|x| x == 1).unwrap_or(all().len()) as i32,
            all().find(|&x| x == -1).unwrap_or(99),
            stopped.map_or_else(|sum| sum * 2, |sum| sum * 2 + 1),
            all().enumerate().min_by_key(|(_, x)| x % 3).map_or(0, |best| best.0 as i32),
            all().enumerate().max_by_key(|&(_, x)| x).map_or(0, |best| best.0 as i32),
        ]
    };
    assert_same(&function.run(executor, &(-5..18).collect::<Vec<_>>())?, (-5..18).map(plain));
    Ok(())
}

everywhere!(as_iterators);

#[test]
fn nans_lose_and_unknown_ends_are_refused() -> Result<()> {
    let session = Session::builder().device(&Device::cpu()).open()?;
    let extremes = Function::map(|x: Val<[f32; 4]>| {
        [Seq::of(x).min(), Seq::of(x).max(), Seq::of(x).min_by_key(|x| x), Seq::of(x).max_by_key(|x| x)]
    });
    assert_eq!(extremes.run(&session, &[[f32::NAN, 2.0, -1.0, f32::NAN]])?, [[-1.0, 2.0, -1.0, 2.0]]);
    let reversed = Function::map(|n: Val<u32>| Seq::range(0u32, n).filter(|k| k.gt(1)).rev().sum());
    assert_refused(reversed.run(&session, &[3]), -1, &[line_with!("k.gt(1)).rev()"), "put `rev` before `filter`"]);
    Ok(())
}
