//! Elements and configurations of every shape reach a kernel, and come back, with no padding by hand.

use anylane::kernel::{Element, Function, Input, Struct, Val};
use anylane::prelude::*;

use crate::support::{Executor, Random, assert_same};

fn a_configuration_of_awkward_sizes(executor: &Executor) -> Result<()> {
    #[derive(Clone, Copy, Struct)]
    struct Awkward {
        array: [f32; 18],
        pair: [f32; 2],
        triple: [f32; 3],
        last: i32,
    }
    let function = Function::generate(|config: Val<Awkward>, index| {
        config.array.get(index)
            + config.pair.get(index - 18)
            + config.triple.get(index - 20)
            + (config.last * index.eq(23).cast::<i32>()).cast::<f32>()
    });
    let mut config = Awkward {
        array: std::array::from_fn(|index| index as f32 + 1.0),
        pair: [19.0, 20.0],
        triple: [21.0, 22.0, 23.0],
        last: 24,
    };
    assert_same(&function.run_with(executor, 24, &config)?, (1..=24u8).map(f32::from));

    config.last = -1;
    assert_eq!(function.run_with(executor, 24, &config)?[23], -1.0);
    assert_eq!(executor.stats().compilations(), 1);
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Struct)]
struct Inner(u16, bool);

#[derive(Clone, Copy, Debug, PartialEq, Struct)]
#[repr(C)]
struct Padded {
    flag: bool,
    wide: i64,
    inner: [Inner; 2],
    byte: i8,
    word: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Struct)]
#[repr(align(32))]
struct Spacious<T> {
    value: T,
}

/// Moves elements by each route: in order, shifted, reversed, all from one place, and from the configuration.
fn travels<T: Element + PartialEq + std::fmt::Debug>(executor: &Executor, make: impl Fn(u64) -> T) -> Result<()> {
    let mut random = Random::new(13);
    let values: Vec<T> = (0..101).map(|_| make(random.bits())).collect();
    assert_same(&Function::map(|value: Val<T>| value).run(executor, &values)?, values.iter().copied());

    let routes = Function::for_each_index(|config: Val<T>, index, values: Input<T>| {
        (values.read((index + 3).min(100)), values.read(100 - index), values.read(7), config)
    });
    let (shifted, reversed, seventh, config) =
        routes.run_with(executor, &Buffer::from_slice(executor, &values)?, &values[9])?;
    assert_same(&shifted.to_vec()?, (0..101).map(|index| values[100.min(index + 3)]));
    assert_same(&reversed.to_vec()?, values.iter().rev().copied());
    assert_same(&seventh.to_vec()?, [values[7]; 101]);
    assert_same(&config.to_vec()?, [values[9]; 101]);
    Ok(())
}

fn words<const N: usize>(bits: u64) -> [u32; N] {
    std::array::from_fn(|index| bits.rotate_left(index as u32) as u32)
}

fn narrow_elements(executor: &Executor) -> Result<()> {
    travels(executor, |bits| bits & 1 == 1)?;
    travels(executor, |bits| bits as u8)?;
    travels(executor, |bits| bits as i16)?;
    travels(executor, |bits| words::<3>(bits).map(|word| word as u8))?;
    travels(executor, |bits| words::<4>(bits).map(|word| word as i8))?;
    travels(executor, |bits| words::<3>(bits).map(|word| word as u16))?;
    travels(executor, |bits| Inner(bits as u16, bits >> 20 & 1 == 1))
}

fn wide_elements(executor: &Executor) -> Result<()> {
    travels(executor, words::<2>)?;
    travels(executor, words::<3>)?;
    travels(executor, words::<7>)?;
    travels(executor, words::<16>)?;
    travels(executor, words::<19>)?;
    travels(executor, |bits| bits)?;
    travels(executor, |bits| [bits, !bits, bits >> 9])?;
    travels(executor, |bits| Spacious { value: bits as u8 })?;
    travels(executor, |bits| Padded {
        flag: bits & 1 == 1,
        wide: bits as i64,
        inner: [Inner(bits as u16, bits & 2 == 2), Inner(!bits as u16, bits & 4 == 4)],
        byte: (bits >> 8) as i8,
        word: (bits >> 30) as u32,
    })
}

/// A kernel with 64-bit values works on half as many lanes, and so moves its narrow elements differently.
fn narrow_elements_beside_wide_ones(executor: &Executor) -> Result<()> {
    let function = Function::map(|(wide, byte, half, triple): (Val<u64>, Val<u8>, Val<u16>, Val<[u32; 3]>)| {
        ((wide >> 32).cast::<u8>(), byte.cast::<u16>(), [triple.z, triple.x, half.cast::<u32>()])
    });
    let (wide, bytes): (Vec<u64>, Vec<u8>) = (0..99).map(|n| (n << 32, n as u8 + 100)).unzip();
    let (halves, triples): (Vec<u16>, Vec<[u32; 3]>) = (0..99).map(|n| (n as u16 * 600, [n, 0, n + 7])).unzip();
    let (first, second, third) = function.run(executor, (&wide, &bytes, &halves, &triples))?;
    assert_same(&first, 0..99);
    assert_same(&second, 100..199);
    assert_same(&third, (0..99).map(|n| [n + 7, n, n * 600]));
    Ok(())
}

fn a_kernel_makes_a_struct(executor: &Executor) -> Result<()> {
    let function = Function::map(|inner: Val<Inner>| SpaciousFields {
        value: InnerFields((inner.0.cast::<u32>() + 1).cast(), !inner.1).into_val(),
    });
    assert_eq!(function.run(executor, &[Inner(65_535, true)])?, [Spacious { value: Inner(0, false) }]);
    Ok(())
}

everywhere!(
    a_configuration_of_awkward_sizes,
    narrow_elements,
    wide_elements,
    narrow_elements_beside_wide_ones,
    a_kernel_makes_a_struct
);
