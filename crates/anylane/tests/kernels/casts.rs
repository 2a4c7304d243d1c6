//! Casts between all scalars, against Rust's `as` and the `half` crate.

use anylane::kernel::{Function, Val};
use anylane::prelude::*;
use anylane::{bf16, f16};

use crate::support::{Executor, Random, assert_refused, assert_same};

/// Powers of two and their neighbours, which is where casts saturate and round, and random numbers of every size.
fn integers() -> Vec<i128> {
    let mut random = Random::new(5);
    let edges = (0..65).flat_map(|power| [-1, 0, 1].map(|step| (1i128 << power) + step));
    let ties = (24..64).flat_map(|power| [0, 1].map(|step| (1i128 << power) + (1 << (power - 24)) + step));
    edges.chain(ties).flat_map(|edge| [edge, -edge]).chain((0..1000).map(|_| (random.varied() as i64).into())).collect()
}

fn floats() -> Vec<f64> {
    let fractions =
        integers().into_iter().flat_map(|whole| [whole as f64, whole as f64 * 0.999_999, whole as f64 / 7.0]);
    fractions.chain([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e30, -1e30]).collect()
}

macro_rules! check {
    ($executor:ident, $values:expr, $from:ty => $($to:ty),*) => {{
        let values: Vec<$from> = $values.into_iter().map(|value| value as $from).collect();
        $(
            let found = Function::map(|x: Val<$from>| x.cast::<$to>()).run($executor, &values)?;
            for (&value, found) in values.iter().zip(found) {
                let same = format!("{found:?}") == format!("{:?}", value as $to);
                assert!(same, "{value:?} as {} gave {found:?}, not {:?}", stringify!($to), value as $to);
            }
        )*
    }};
}

fn from_integers(executor: &Executor) -> Result<()> {
    check!(executor, integers(), u32 => i32, u64, i64, f32, u8, i16);
    check!(executor, integers(), i32 => u32, u64, i64, f32, i8);
    check!(executor, integers(), u64 => u32, i32, i64, f32, u16);
    check!(executor, integers(), i64 => u32, i32, u64, f32);
    check!(executor, integers(), i8 => u8, i16, u32, i64, f32);
    check!(executor, integers(), u16 => i8, i32, f32);
    let there_and_back = Function::map(|x: Val<i32>| x.cast::<f32>().cast::<i32>());
    assert_eq!(there_and_back.run(executor, &[(1 << 24) + 1])?, [1 << 24]);
    Ok(())
}

fn from_floats(executor: &Executor) -> Result<()> {
    check!(executor, floats(), f32 => u32, i32, u64, i64, u8, i8, u16, i16);
    Ok(())
}

fn with_doubles(executor: &Executor) -> Result<()> {
    if executor.has_f64() {
        check!(executor, floats(), f64 => u32, i32, u64, i64, i8, f32);
        check!(executor, floats(), f32 => f64);
        check!(executor, integers(), u32 => f64);
        check!(executor, integers(), i32 => f64);
        check!(executor, integers(), u64 => f64);
        check!(executor, integers(), i64 => f64);
    }
    Ok(())
}

macro_rules! halves {
    ($($test:ident: $half:ident;)*) => {$(
        fn $test(executor: &Executor) -> Result<()> {
            let all: Vec<$half> = (0..=u16::MAX).map(|bits| $half::from_bits(bits)).collect();
            let canonical = |x: f32| if x.is_nan() { u32::MAX } else { x.to_bits() };
            let widened = Function::map(|x: Val<$half>| x.cast::<f32>()).run(executor, &all)?;
            assert_same(&widened.iter().copied().map(canonical).collect::<Vec<_>>(), all.iter().map(|x| canonical(x.to_f32())));

            // Each value, each tie between two, and the floats beside the tie.
            let ties = widened.windows(2).map(|pair| (pair[0] / 2.0 + pair[1] / 2.0)).flat_map(|tie| [tie.next_down(), tie, tie.next_up()]);
            let singles: Vec<f32> = ties.chain(widened.iter().copied()).chain([65_519.9, 65_520.0, 1e30, f32::MAX]).collect();
            let narrowed = Function::map(|x: Val<f32>| x.cast::<$half>()).run(executor, &singles)?;
            let found: Vec<u32> = narrowed.iter().map(|x| canonical(x.to_f32())).collect();
            assert_same(&found, singles.iter().map(|&x| canonical($half::from_f32(x).to_f32())));

            // Just over a tie, by less than an `f32` can hold: rounding twice would go down to the even neighbour.
            let step = f64::from($half::EPSILON.to_f32());
            let above = $half::from_f32(1.0 + step as f32);
            if executor.has_f64() {
                let over_tie = 1.0 + step / 2.0 + 1e-12;
                assert_eq!(Function::map(|x: Val<f64>| x.cast::<$half>()).run(executor, &[over_tie, -over_tie])?, [above, -above]);
            }
            let whole = Function::map(|x: Val<i32>| x.cast::<$half>()).run(executor, &[-3, (1 << 30) + (1 << 22) + 1])?;
            assert_eq!(whole, [$half::from_f32(-3.0), $half::from_f32(((1 << 30) + (1 << 23)) as f32)]);
            Ok(())
        }
    )*};
}

halves! {
    half_floats: f16;
    brain_floats: bf16;
}

fn doubles_without_wide_integers(executor: &Executor) -> Result<()> {
    let function = Function::map_with(|config: Val<[f64; 2]>, x: Val<f64>| (x * config.y).min(f64::INFINITY));
    assert_eq!(function.run_with(executor, &[3.0], &[0.0, 0.1])?, [3.0 * 0.1]);
    assert_refused(Function::map(|x: Val<f64>| x.exp()).run(executor, &[1.0]), -1, &["64-bit integers"]);
    with_doubles(executor)
}
on!(doubles_without_wide_integers: webgpu_f64, opencl_f64);

everywhere!(from_integers, from_floats, with_doubles, half_floats, brain_floats);
