//! A CKKS result that outgrows its level is an error, and never another number.

use anylane::fhe::ckks::Params;
use anylane::prelude::*;
use anylane_fhe::ckks::repeatable_keys;

use super::{cpu, seeded};
use crate::support::assert_refused;

#[test]
fn a_square_that_is_too_large_says_how_to_make_room() -> Result<()> {
    let square = |params: Params, values: &[f64]| {
        let (client, server) = repeatable_keys(&cpu(), params, &mut seeded(16))?;
        let x = client.encrypt(values)?;
        client.decrypt(&server.multiply(&x, &x)?)
    };
    for values in [&[1000.0; 4096][..], &[1e6, 1.0]] {
        assert_refused(square(Params::builder().build()?, values), -2, &["outgrown level 0", "`headroom_bits`"]);
    }
    let squares = square(Params::builder().headroom_bits(20).build()?, &[1000.0; 4096])?;
    assert!(squares[..4096].iter().all(|square| (square - 1e6).abs() < 1e-3));
    Ok(())
}

#[test]
fn every_value_at_every_depth_is_right_or_refused() -> Result<()> {
    let (mut right, mut refused) = (0, 0);
    let sets = [(0, 46), (1, 46), (2, 36), (1, 30), (2, 46), (3, 46)];
    for (depth, scale_bits) in sets.into_iter().take(if std::env::var_os("ANYLANE_SOAK").is_some() { 6 } else { 4 }) {
        let params = Params::builder().depth(depth).scale_bits(scale_bits).build()?;
        let (client, server) = repeatable_keys(&cpu(), params, &mut seeded(17))?;
        let sizes = (-2..10).map(|power| -(10f64.powi(power))).chain((1..=16).map(|power| 2f64.powi(3 * power)));
        for (size, others) in sizes.flat_map(|size| [(size, size), (size, 1.0)]) {
            let mut values = vec![others; client.slots()];
            values[0] = size;
            let outcome = client.encrypt(&values).and_then(|x| {
                let power = (0..depth).try_fold(x, |x, _| server.multiply(&x, &x))?;
                client.decrypt(&(0..4).try_fold(power, |x, _| server.add(&x, &x))?)
            });
            let expected = [size, others].map(|value| 16.0 * value.powi(1 << depth));
            let largest = expected[0].abs().max(expected[1].abs());
            match outcome {
                Ok(slots) => {
                    let errors = slots.iter().enumerate().map(|(at, slot)| (slot - expected[at.min(1)]).abs());
                    let tolerance = largest.max(1.0) * 2f64.powi(22 + depth as i32 - scale_bits as i32).min(0.05);
                    assert!(errors.fold(0.0, f64::max) < tolerance, "{size} and {others} at depth {depth}");
                    right += 1;
                }
                Err(error) => {
                    assert!(largest > 262_144.0 || scale_bits < 46, "{size} at depth {depth}: {error}");
                    refused += 1;
                }
            }
        }
    }
    assert!(right > 40 && refused > 40, "{right} and {refused}");
    Ok(())
}
