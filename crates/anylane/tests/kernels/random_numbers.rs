//! Philox, against the known answers of Random123 and the moments of its distributions.

use anylane::kernel::{Function, Philox, Val};
use anylane::prelude::*;

use crate::support::Executor;

fn known_answers(executor: &Executor) -> Result<()> {
    let block = Function::map(|(counter, key): (Val<[u32; 4]>, Val<[u32; 2]>)| Philox::block(counter, key));
    let (counters, keys) = (
        [[0; 4], [!0; 4], [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344]],
        [[0; 2], [!0; 2], [0xa409_3822, 0x299f_31d0]],
    );
    let expected = [
        [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8],
        [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd],
        [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
    ];
    assert_eq!(block.run(executor, (&counters, &keys))?, expected);

    let stream = Function::map(|stream: Val<u64>| {
        let random = Philox::new(0x0000_0002_0000_0001u64, stream);
        (random.bits(7), random.uniform::<f32>(7))
    });
    let (bits, uniform) = stream.run(executor, &[0x0000_0004_0000_0003])?;
    assert_eq!(bits, block.run(executor, (&[[7, 0, 3, 4]], &[[1, 2]]))?);
    assert_eq!(uniform[0], bits[0].map(|word| (word >> 8) as f32 / 16_777_216.0));
    Ok(())
}

fn normals_are_the_same_everywhere(executor: &Executor) -> Result<()> {
    let normal = Function::generate(|_: Val<()>, index| Philox::new(9u32, index).normal::<f32>(0));
    let (found, expected) = (
        normal.run(executor, 100)?,
        normal.run(&Session::builder().device(&Device::cpu()).capabilities(Capabilities::SERIAL).open()?, 100)?,
    );
    let tolerance = if executor.is_exact() { 0.0 } else { 1e-5 };
    assert!(found.as_flattened().iter().zip(expected.as_flattened()).all(|(a, b)| (a - b).abs() <= tolerance));
    Ok(())
}

everywhere!(known_answers, normals_are_the_same_everywhere);

#[test]
fn moments() -> Result<()> {
    let draw = Function::generate(|_: Val<()>, index| {
        let random = Philox::new(1u32, index / 16);
        (random.uniform::<f64>(index % 16), random.normal::<f64>(16 + index % 16))
    });
    let (uniform, normal) = draw.run(&Session::builder().device(&Device::cpu()).open()?, 1 << 16)?;
    let moment =
        |all: &[[f64; 4]], power| all.as_flattened().iter().map(|x| x.powi(power)).sum::<f64>() / (4 << 16) as f64;
    // Each bound is four standard errors.
    for (found, expected, bound) in [(moment(&uniform, 1), 0.5, 0.0023), (moment(&uniform, 2), 1.0 / 3.0, 0.0024)] {
        assert!((found - expected).abs() < bound, "{found}");
    }
    for (power, expected, bound) in [(1, 0.0, 0.008), (2, 1.0, 0.011), (3, 0.0, 0.031), (4, 3.0, 0.077)] {
        assert!((moment(&normal, power) - expected).abs() < bound, "moment {power}");
    }
    assert!(uniform.as_flattened().iter().all(|x| (0.0..1.0).contains(x)));
    assert!(uniform.iter().any(|x| (x[0] * 2f64.powi(52)).fract() == 0.5));
    Ok(())
}
