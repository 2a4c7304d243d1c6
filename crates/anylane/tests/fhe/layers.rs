//! CKKS's matrices, encoded plaintexts and approximations, against the same arithmetic in `f64`.

use anylane::fhe::ckks::{self, Approximation, ClientKey, Linear, Params, ServerKey};
use anylane::prelude::*;
use anylane_fhe::ckks::{insecure, repeatable_keys};

use super::ckks::assert_slots;
use super::{cpu, seeded};
use crate::support::{Executor, Random, assert_refused, watched};

on!(two_layers_give_the_same_bits: serial, simulator, webgpu, cuda, opencl);

fn keys(params: Params) -> Result<(ClientKey, ServerKey)> {
    repeatable_keys(&cpu(), params, &mut seeded(19))
}

fn values(random: &mut Random, len: usize) -> Vec<f64> {
    (0..len).map(|_| random.between(-1.0, 1.0)).collect()
}

fn product(weights: &[f64], columns: usize, x: &[f64]) -> Vec<f64> {
    weights.chunks(columns).map(|row| row.iter().zip(x).map(|(weight, x)| weight * x).sum()).collect()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[test]
fn the_fixed_calls() -> Result<()> {
    let (session, mut random) = (Session::auto()?, Random::new(79));
    let (weights, pixels) = (values(&mut random, 640), values(&mut random, 64));
    let params = Params::builder().depth(2).linear(10, 64).build()?;
    let (client, server) = ckks::keygen(&session, params)?;
    let layer = Linear::new(&server, &weights, 10, 64)?;
    let y = layer.apply(&client.encrypt(&pixels)?)?;
    let scores: Vec<f64> = client.decrypt(&y)?;
    let with_their_noise: Vec<f64> = client.decrypt_raw(&y)?;
    assert!(y.level() == 1 && scores != with_their_noise);
    assert_slots(&client, &y, product(&weights, 64, &pixels), 1e-7);
    assert!(scores.iter().zip(&with_their_noise).all(|(shown, raw)| (shown - raw).abs() < 1e-5));
    // The first use at a level encodes the weights, and so polls more often.
    layer.apply(&y)?;
    watched(|watch| watch.run(|| layer.apply(&y)).map(drop))
}

/// The small ring has 16 slots, so these include every case in which the diagonals go round its end.
#[test]
fn every_shape_ignores_the_later_slots_and_leaves_zeros() -> Result<()> {
    let mut random = Random::new(80);
    let sizes = [1, 2, 5, 11, 16];
    for (rows, columns) in sizes.into_iter().flat_map(|rows| sizes.map(|columns| (rows, columns))) {
        let (client, server) = keys(insecure(Params::builder().depth(2).linear(rows, columns))?)?;
        let (mut weights, x) = (values(&mut random, rows * columns), values(&mut random, 16));
        if random.below(3) == 0 {
            weights.iter_mut().filter(|_| random.below(12) > 0).for_each(|weight| *weight = 0.0);
        }
        let (layer, encrypted) = (Linear::new(&server, &weights, rows, columns)?, client.encrypt(&x)?);
        for input in [encrypted.clone(), server.multiply_lazily(&encrypted, &[1.0; 16])?] {
            assert_slots(&client, &layer.apply(&input)?, product(&weights, columns, &x), 1e-9);
        }
    }
    Ok(())
}

fn two_layers_give_the_same_bits(session: &Executor) -> Result<()> {
    let activation = Approximation::new(f64::tanh, -1.0..=1.0, 3)?;
    let params = insecure(Params::builder().depth(2 + activation.depth()).linear(5, 9).linear(3, 5))?;
    let results = |session: &Session| {
        let ((client, server), mut random) =
            (repeatable_keys(session, params.clone(), &mut seeded(18))?, Random::new(81));
        let [first, second, x] =
            [45, 15, 9].map(|len| Vec::from_iter(values(&mut random, len).iter().map(|value| value / 3.0)));
        let hidden = activation.apply(&server, &Linear::new(&server, &first, 5, 9)?.apply(&client.encrypt(&x)?)?, 5)?;
        let y = Linear::at_level(&server, &second, 3, 5, 1)?.apply(&hidden)?;
        let hidden = Vec::from_iter(product(&first, 9, &x).into_iter().map(|sum| activation.evaluate(sum)));
        assert_slots(&client, &y, product(&second, 5, &hidden), 1e-9);
        y.to_bytes()
    };
    assert!(results(session)? == results(&cpu())?);
    Ok(())
}

#[test]
fn a_wrong_matrix_is_named() -> Result<()> {
    let (client, server) = keys(insecure(Params::builder().linear(1, 4))?)?;
    assert_refused(Linear::new(&server, &[1.0; 5], 1, 4), -1, &["1 × 4 has 4 weights, not 5"]);
    assert_refused(Linear::new(&server, &[], 0, 4), -1, &["from 1 to 16", "0 × 4"]);
    assert_refused(Linear::new(&server, &[], usize::MAX, 2), -1, &["from 1 to 16"]);
    assert_refused(Linear::new(&server, &[0.0, f64::NAN], 1, 2), -1, &["index 1", "NaN"]);
    assert_refused(Linear::new(&server, &[1e30], 1, 1), -1, &["too large"]);
    assert_refused(Linear::new(&server, &[1.0; 16], 4, 4), -1, &["`linear(4, 4)`"]);
    assert_refused(Linear::at_level(&server, &[1.0], 1, 1, 2), -1, &["no level 2"]);
    let layer = Linear::new(&server, &[1.0; 7], 1, 7)?;
    let sum = layer.apply(&client.encrypt(&[1.0; 16])?)?;
    assert_slots(&client, &sum, [7.0], 1e-9);
    assert_refused(layer.apply(&sum), -2, &["no level remains"]);
    assert_refused(layer.apply(&ckks::keygen(&cpu(), server.params().clone())?.0.encrypt(&[])?), -1, &["another key"]);

    assert_eq!(Params::builder().linear(2, 5000).build()?.degree(), 16_384);
    assert_refused(Params::builder().degree(8192).linear(2, 5000).build(), -1, &["from 1 to 4096", "2 × 5000"]);
    assert_refused(Params::builder().linear(40_000, 1).build(), -1, &["from 1 to 32768"]);
    Ok(())
}

#[test]
fn plaintexts_integers_and_shared_rotations() -> Result<()> {
    let (client, server) = keys(insecure(Params::builder().depth(2).rotations(&[1, -2]))?)?;
    let (x, weights) = (client.encrypt(&[1.0, 2.0, 3.0])?, server.encode(&[0.5, -1.5])?);
    let once = server.multiply(&x, &weights)?;
    assert!(once.to_bytes()? == server.multiply(&x, &[0.5, -1.5])?.to_bytes()?);
    let last = server.add(&server.multiply(&once, &weights)?, &weights)?;
    assert_slots(&client, &last, [0.75, 3.0], 1e-9);
    for (product, times) in [(server.multiply(&last, -3)?, -3.0), (server.multiply(&last, 1000.0)?, 1000.0)] {
        assert_slots(&client, &product, [0.75 * times, 3.0 * times], 1e-6);
        assert!((product.noise() / last.noise() - f64::abs(times)).abs() < 1e-9);
    }
    assert_eq!([server.multiply(&x, 2u8)?.level(), server.multiply(&x, 2.5)?.level()], [2, 1]);
    assert_refused(server.multiply(&last, 1e9), -1, &["too large"]);
    assert_refused(server.encode(&x), -1, &["not plain"]);
    let other = ckks::keygen(&cpu(), insecure(Params::builder())?)?.1.encode(1.5)?;
    assert_refused(server.add(&x, &other), -1, &["other parameters"]);

    let rotated = server.rotate_many(&x, &[-2, 0, 1])?;
    assert_slots(&client, &rotated[0], [0.0, 0.0, 1.0, 2.0, 3.0], 1e-9);
    assert!(rotated[1].to_bytes()? == x.to_bytes()? && rotated[2].to_bytes()? == server.rotate(&x, 1)?.to_bytes()?);
    assert_refused(server.rotate_many(&x, &[1, 3]), -1, &["step 3"]);
    Ok(())
}

/// In the small ring, each of these depths has another number of special primes, or a last digit of another length.
#[test]
fn hybrid_key_switching_is_right_at_every_level() -> Result<()> {
    let mut spare_bits = Vec::new();
    for depth in 0..=8 {
        let params = insecure(Params::builder().depth(depth).scale_bits(30).rotations(&[1]))?;
        let (client, server) = keys(params.clone())?;
        let server = ServerKey::from_insecure_bytes(&cpu(), &server.to_bytes()?)?;
        let mut x = client.public_key()?.encrypt(&[1.0, 0.0, -1.0])?;
        for level in (0..=depth).rev() {
            assert_slots(
                &client,
                &server.rotate(&server.rotate(&x, 1)?, 1)?,
                (0..16).map(|at| match at {
                    0 => {
                        if level == depth {
                            -1.0
                        } else {
                            1.0
                        }
                    }
                    _ => f64::from(at == 14),
                }),
                1e-4,
            );
            x = if level > 0 { server.multiply(&x, &x)? } else { x };
        }
        spare_bits.push((params.modulus_bits() - 30 * depth as u32 - 75) / 50);
    }
    assert!([1, 2, 3].iter().all(|specials| spare_bits.contains(specials)), "{spare_bits:?}");
    Ok(())
}

#[test]
fn a_function_takes_the_depth_that_it_states() -> Result<()> {
    type Real = fn(f64) -> f64;
    let cases: [(Real, _, _); 4] =
        [(sigmoid, -8.0..=8.0, 5), (f64::recip, 1.0..=10.0, 5), (f64::exp, 0.0..=1.0, 2), (|_| 2.0, -1.0..=1.0, 0)];
    for (function, interval, depth) in cases {
        let approximation = Approximation::within(function, interval.clone(), 2e-3)?;
        assert_eq!(approximation.depth(), depth, "{approximation:?}");
        let (client, server) = keys(insecure(Params::builder().depth(depth))?)?;
        let x = Vec::from_iter(
            (0..=12).map(|at| interval.start() + (interval.end() - interval.start()) * f64::from(at) / 12.0),
        );
        let y = approximation.apply(&server, &client.encrypt(&x)?, x.len())?;
        assert_slots(&client, &y, x.iter().map(|&x| function(x)), approximation.error() + 1e-8);
        assert_slots(&client, &y, x.iter().map(|&x| approximation.evaluate(x)), 1e-8);
        assert_eq!(y.level(), 0);
        assert_refused(approximation.apply(&server, &y, 17), -1, &["17 values"]);
    }
    let ((client, server), deep) =
        (ckks::keygen(&cpu(), insecure(Params::builder())?)?, Approximation::new(sigmoid, -8.0..=8.0, 7)?);
    assert_refused(deep.apply(&server, &client.encrypt(&[])?, 1), -2, &["4 levels, and 1 remain"]);
    assert_refused(Approximation::new(f64::ln, 0.0..=1.0, 7), -1, &["-inf at 0"]);
    assert_refused(Approximation::new(sigmoid, 1.0..=1.0, 7), -1, &["empty"]);
    assert_refused(Approximation::new(sigmoid, 0.0..=1.0, 1024), -1, &["at most 1023"]);
    assert_refused(Approximation::within(f64::signum, -1.0..=1.0, 0.1), -1, &["no degree"]);
    Ok(())
}
