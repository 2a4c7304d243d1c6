//! Hashes, Monte Carlo, long chains of arithmetic, and prime fields.

use std::hint::black_box;

use anylane::curve::bls12_381;
use anylane::field::{Fp, Modulus};
use anylane::kernel::{Function, Input, Philox, Seq, Table, Val, select};
use anylane::prelude::*;

use super::grids::on;
use super::{Run, Suite, bytes, floats, words};
use crate::Outcome;

anylane::prime_field!(BabyBear, modulus = "0x78000001", generator = 31);

fn hashes(suite: &Suite<'_>) -> Outcome {
    let keys: Vec<u64> = words(1 << 18, 23).map(|word| u64::from(word) * 0x1_0001).collect();
    let mix = Function::map(|key: Val<u64>| {
        let key = (key ^ key >> 30) * 0xbf58_476d_1ce4_e5b9;
        let key = (key ^ key >> 27) * 0x94d0_49bb_1331_11eb;
        key ^ key >> 31
    });
    suite.program("Hash: SplitMix64 of 2^18 keys", &keys, on(&mix, &keys, ()), |hashes| {
        for (hash, &key) in hashes.iter_mut().zip(&keys) {
            let key = (key ^ key >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            let key = (key ^ key >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
            *hash = key ^ key >> 31;
        }
    })?;

    let records = bytes(64 << 12, 24);
    let table: Vec<u32> =
        (0..256).map(|byte| (0..8).fold(byte, |crc, _| crc >> 1 ^ (0xedb8_8320 * (crc & 1)))).collect();
    let crc = Function::for_each_index(|len: Val<u32>, record, bytes: Input<u8>| {
        let table = Table::new(&table);
        !Seq::range(0u32, len).fold(u32::MAX, |crc: Val<u32>, k| {
            table.read((crc ^ bytes.read(record * len + k).cast::<u32>()) & 255) ^ crc >> 8
        })
    });
    let prepare = |session: &Session| -> Result<Run<'_, u32>> {
        let (crc, records) = (crc.clone(), Buffer::from_slice(session, &records)?);
        Ok(Box::new(move |sums| {
            crc.run_with_into(records.session(), anylane::kernel::Indices::new(&records, 1 << 12), &64, sums)
        }))
    };
    suite.program("Hash: CRC-32 of 2^12 records of 64 bytes", &[0; 1 << 12], prepare, |sums| {
        for (sum, record) in sums.iter_mut().zip(records.chunks(black_box(64))) {
            *sum = !record.iter().fold(u32::MAX, |crc, &byte| table[(crc as u8 ^ byte) as usize] ^ crc >> 8);
        }
    })?;

    let blocks: Vec<[u32; 16]> = words(16 << 12, 25).collect::<Vec<_>>().as_chunks().0.to_vec();
    // One formula serves plain words and traced ones.
    macro_rules! chacha {
        ($block:expr) => {{
            let mut x = $block;
            for (round, column) in (0..20).flat_map(|round| (0..4).map(move |column| (round, column))) {
                let [a, b, c, d] = [0, 1, 2, 3].map(|row| 4 * row + (column + row * (round % 2)) % 4);
                for (sum, term, turned, count) in [(a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)] {
                    x[sum] = x[sum].wrapping_add(x[term]);
                    x[turned] = (x[turned] ^ x[sum]).rotate_left(count);
                }
            }
            x
        }};
    }
    let permute = Function::map(|block: Val<[u32; 16]>| chacha!(block));
    suite.program("Hash: ChaCha20's rounds on 2^12 blocks", &blocks, on(&permute, &blocks, ()), |output| {
        for (x, block) in output.iter_mut().zip(&blocks) {
            *x = *block;
            let mut quarter = |a: usize, b: usize, c: usize, d: usize| {
                for (sum, term, turned, count) in [(a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)] {
                    x[sum] = x[sum].wrapping_add(x[term]);
                    x[turned] = (x[turned] ^ x[sum]).rotate_left(count);
                }
            };
            for _ in 0..10 {
                (0..4).for_each(|at| quarter(at, 4 + at, 8 + at, 12 + at));
                (0..4).for_each(|at| quarter(at, 4 + (at + 1) % 4, 8 + (at + 2) % 4, 12 + (at + 3) % 4));
            }
        }
    })
}

fn philox(mut words: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (first, second) = (u64::from(words[0]) * 0xd251_1f53, u64::from(words[2]) * 0xcd9e_8d57);
        words = [
            (second >> 32) as u32 ^ words[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ words[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    words
}

fn simulations(suite: &Suite<'_>) -> Outcome {
    let paths: Vec<u32> = (0..1 << 12).collect();
    let uniform =
        |path: u32, draw: u32| philox([draw, 0, path, 0], [7, 0]).map(|word| (word >> 8) as f32 / (1 << 24) as f32);
    let darts = Function::map(|path: Val<u32>| {
        let hits =
            |[a, b, c, d]: [Val<f32>; 4]| (a * a + b * b).lt(1.0).cast::<u32>() + (c * c + d * d).lt(1.0).cast::<u32>();
        Seq::range(0u32, 64).map(move |draw| hits(Philox::new(7u32, path).uniform(draw).to_array())).sum()
    });
    suite.program("Monte Carlo: π from 2^19 darts", &paths, on(&darts, &paths, ()), |output| {
        for (count, &path) in output.iter_mut().zip(&paths) {
            *count = (0..64)
                .map(|draw| uniform(path, draw))
                .map(|[a, b, c, d]| u32::from(a * a + b * b < 1.0) + u32::from(c * c + d * d < 1.0))
                .sum();
        }
    })?;

    let option = Function::map(|path: Val<u32>| {
        let step =
            |price: Val<f32>, draw| price * (Philox::new(7u32, path).normal::<f32>(draw).x * 0.02 - 0.0002).exp();
        (Seq::range(0u32, 32).fold(100.0, step) - 100.0).max(0.0)
    });
    let plain = |output: &mut [f32]| {
        for (payoff, &path) in output.iter_mut().zip(&paths) {
            let normal = |[a, b, ..]: [f32; 4]| (-2.0 * (1.0 - a).ln()).sqrt() * (b * std::f32::consts::TAU).cos();
            *payoff = ((0..32).fold(100.0, |price, draw| price * (normal(uniform(path, draw)) * 0.02 - 0.0002).exp())
                - 100f32)
                .max(0.0);
        }
    };
    suite.program_within(
        "Monte Carlo: an option's 2^12 paths",
        &[0.0; 1 << 12],
        on(&option, &paths, ()),
        plain,
        |a, b| (a - b).abs() < 1e-3,
    )?;

    let bodies: Vec<[f32; 4]> = floats(4 << 10, 26).as_chunks().0.to_vec();
    let gravity = Function::for_each_index(|_: Val<()>, i, bodies: Input<[f32; 4]>| {
        let pull = move |other: Val<[f32; 4]>| {
            let apart = other.xyz() - bodies.read(i).xyz();
            let squared = apart.dot(apart) + 0.01;
            apart * (other.w / (squared * squared.sqrt()))
        };
        bodies.iter().map(pull).sum()
    });
    suite.program("Gravity among 2^10 bodies", &[[0.0; 3]; 1 << 10], on(&gravity, &bodies, ()), |output| {
        for (sum, body) in output.iter_mut().zip(&bodies) {
            *sum = bodies.iter().fold([0.0; 3], |sum, other| {
                let apart = [0, 1, 2].map(|axis| other[axis] - body[axis]);
                let squared = apart[0] * apart[0] + apart[1] * apart[1] + apart[2] * apart[2] + 0.01;
                [0, 1, 2].map(|axis| sum[axis] + apart[axis] * (other[3] / (squared * squared.sqrt())))
            });
        }
    })?;

    let bases: Vec<u64> = words(1 << 12, 27).map(u64::from).collect();
    let power = Function::map_with(|modulus: Val<u64>, base: Val<u64>| {
        let step = |(power, square): (Val<u64>, Val<u64>), bit: Val<u32>| {
            (select((base >> bit & 1).eq(1), power * square % modulus, power), square * square % modulus)
        };
        Seq::range(0u32, 32).fold((1u64, base), step).0
    });
    let modulus = black_box(4_000_000_007);
    suite.program("Powers modulo a `u64` of the configuration", &bases, on(&power, &bases, modulus), |output| {
        for (result, &base) in output.iter_mut().zip(&bases) {
            let step = |(power, square): (u64, u64), bit: u32| {
                (if base >> bit & 1 == 1 { power * square % modulus } else { power }, square * square % modulus)
            };
            *result = (0..32).fold((1, base), step).0;
        }
    })
}

/// A polynomial of degree 8 at each of 2^15 points, by Horner's rule.
fn polynomial<M: Modulus>(suite: &Suite<'_>, work: &str, one: Fp<M>) -> Outcome {
    let points: Vec<Fp<M>> = words(1 << 15, 28).map(|word| (Fp::from(u64::from(word)) + one).pow([9])).collect();
    let coefficients: [Fp<M>; 9] = black_box(std::array::from_fn(|index| points[index]));
    let horner = Function::map(|x: Val<Fp<M>>| {
        coefficients[1..].iter().fold(Val::from(coefficients[0]), |sum, &next| sum * x + next)
    });
    suite.program(work, &points, on(&horner, &points, ()), |output| {
        for (value, &x) in output.iter_mut().zip(&points) {
            *value = coefficients[1..].iter().fold(coefficients[0], |sum, &next| sum * x + next);
        }
    })
}

pub fn programs(suite: &Suite<'_>) -> Outcome {
    hashes(suite)?;
    simulations(suite)?;
    polynomial(suite, "Field of 31 bits: a polynomial at 2^15 points", BabyBear::ONE)?;
    polynomial(suite, "Field of 255 bits: a polynomial at 2^15 points", bls12_381::Fr::ONE)
}
