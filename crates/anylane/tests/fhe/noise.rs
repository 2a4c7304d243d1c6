//! What keys and ciphertexts are made of, as their stored forms show it.

use anylane::fhe::ckks;
use anylane::fhe::tfhe::{Ciphertext, ClientKey, Gate};
use anylane::prelude::*;

use super::tfhe::{SETS, decrypted};
use super::{contents, cpu, resealed, seeded};
use crate::support::assert_refused;

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// The mask and the body, which follow the set, the identity and two counts.
fn words_of(bit: &Ciphertext) -> Vec<u32> {
    words(&contents(&bit.to_bytes().unwrap())[28..])
}

/// About zero, so that a bias counts too.
fn deviation(values: impl Iterator<Item = f64>) -> f64 {
    let squares: Vec<_> = values.map(|value| value * value).collect();
    (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
}

/// Of encryptions of true, on a torus of length 1.
fn noise(client: &ClientKey, bits: &[Ciphertext]) -> f64 {
    let secret = words(&contents(&client.to_bytes().unwrap())[20..]);
    deviation(bits.iter().map(words_of).map(|words| {
        let (body, mask) = words.split_last().unwrap();
        let phase = mask.iter().zip(&secret).fold(*body, |phase, (word, bit)| phase.wrapping_sub(word * bit));
        f64::from(phase.cast_signed()) / 2f64.powi(32) - 0.125
    }))
}

/// Pearson's statistic must be within five of its deviations of its mean.
#[track_caller]
fn assert_uniform(bins: usize, values: impl Iterator<Item = usize>) {
    let mut counts = vec![0.0; bins];
    values.for_each(|value| counts[value] += 1.0);
    let (mean, freedom) = (counts.iter().sum::<f64>() / bins as f64, bins as f64 - 1.0);
    let statistic = counts.iter().map(|count| (count - mean).powi(2) / mean).sum::<f64>();
    assert!((statistic - freedom).abs() < 5.0 * (2.0 * freedom).sqrt(), "{statistic} in {bins} bins");
}

#[track_caller]
fn assert_near(found: f64, expected: f64, share: f64, what: impl std::fmt::Debug) {
    println!("{what:?}: {found:.3e}, and by the formula {expected:.3e}");
    assert!((found / expected - 1.0).abs() < share, "{what:?}: {found:e}, not {expected:e}");
}

#[test]
#[ignore = "slow"]
fn tfhe_has_its_stated_noise_before_and_after_a_bootstrap() -> Result<()> {
    // The fresh noise, and what docs/encryption.md says of failures and of tables.
    let stated =
        [(5.861_589_664_267_133_6e-6, -321.0, 4), (5.861_589_664_267_133_6e-6, -199.0, 4), (2f64.powi(-15), -297.0, 5)];
    for (params, (fresh_noise, log_failure, table)) in SETS.into_iter().zip(stated) {
        let (client, server) = anylane_fhe::tfhe::repeatable_keys(&cpu(), params, &mut seeded(5))?;
        let fresh: Vec<_> = (0..2048).map(|_| client.encrypt(true)).collect();
        assert_near(noise(&client, &fresh), fresh_noise, 0.05, params);
        let masks: Vec<u32> =
            fresh.iter().flat_map(|bit| words_of(bit).into_iter().take(params.lwe_dimension())).collect();
        (0..4).for_each(|byte| assert_uniform(256, masks.iter().map(|word| word.to_le_bytes()[byte].into())));
        assert_uniform(2, words(&contents(&client.to_bytes()?)[20..]).into_iter().map(|bit| bit as usize));

        assert_near(
            noise(&client, &server.gates(Gate::And, &fresh[..512], &fresh[512..1024])?),
            params.noise(),
            0.1,
            params,
        );
        assert_eq!((params.log_failure().round(), params.largest_table()), (log_failure, table), "{params:?}");
    }
    Ok(())
}

/// Under these parameters the sum of two rotations would be too noisy to be both inputs of a gate.
#[test]
fn a_mux_under_n1024_is_as_quiet_as_a_gate() -> Result<()> {
    let params = anylane::fhe::tfhe::Params::N1024;
    let (client, server) = anylane_fhe::tfhe::repeatable_keys(&cpu(), params, &mut seeded(5))?;
    let [conditions, a, b] = [(); 3].map(|()| Vec::from_iter((0..96).map(|_| client.encrypt(true))));
    assert_near(noise(&client, &server.muxes(&conditions, &a, &b)?), params.noise(), 0.18, params);
    Ok(())
}

#[test]
fn another_key_decrypts_to_chance() -> Result<()> {
    let [client, stranger] =
        [6, 7].map(|seed| anylane_fhe::tfhe::repeatable_keys(&cpu(), SETS[0], &mut seeded(seed)).unwrap().0);
    let [own, foreign] = [&client, &stranger].map(|key| key.to_bytes().unwrap());
    let impostor =
        ClientKey::from_bytes(&resealed(&own, &[&contents(&own)[..20], &contents(&foreign)[20..]].concat()))?;
    let bits: Vec<_> = (0..2000).map(|_| client.encrypt(true)).collect();
    assert_uniform(2, decrypted(&impostor, &bits).into_iter().map(usize::from));

    let keys = |seed| {
        anylane_fhe::ckks::repeatable_keys(&cpu(), ckks::Params::builder().build()?, &mut seeded(seed))
            .map(|keys| keys.0)
    };
    let (client, foreign) = (keys(6)?, keys(7)?.to_bytes()?);
    let (own, start) = (client.to_bytes()?, contents(&foreign).len() - 2 * client.slots());
    let impostor = ckks::ClientKey::from_bytes(
        &cpu(),
        &resealed(&own, &[&contents(&own)[..start], &contents(&foreign)[start..]].concat()),
    )?;
    assert_refused(impostor.decrypt(&client.encrypt(&vec![1.0; client.slots()])?), -2, &["outgrown"]);
    Ok(())
}

#[test]
fn ckks_has_its_stated_noise_and_uniform_masks() -> Result<()> {
    let params = ckks::Params::builder().degree(8192).depth(1).rotations(&[1]).build()?;
    let ((client, server), degree) = (anylane_fhe::ckks::repeatable_keys(&cpu(), params, &mut seeded(8))?, 8192.0f64);
    // The real part of a slot is a sum of all the coefficients, each times a cosine.
    let in_coefficients =
        |x| Result::<_>::Ok(deviation(client.decrypt_raw(x)?.into_iter()) * 2f64.powi(46) / (degree / 2.0).sqrt());
    let (secret, public) = (client.encrypt(&[])?, client.public_key()?.encrypt(&[])?);
    let (rounding, rotated) = (((1.0 + degree * 2.0 / 3.0) / 12.0).sqrt(), server.rotate(&secret, 1)?);
    assert_near(in_coefficients(&secret)?, 3.2, 0.05, "under the secret key");
    assert_near(in_coefficients(&public)?, rounding, 0.05, "under the public key");
    for (x, name) in [(&secret, "fresh"), (&public, "public"), (&rotated, "rotated")] {
        assert_near(deviation(client.decrypt_raw(x)?.into_iter()), x.noise(), 0.05, name);
    }

    let key = client.to_bytes()?;
    assert_uniform(3, contents(&key).iter().rev().take(8192).map(|byte| byte.wrapping_add(1).into()));
    for file in [secret.to_bytes()?, public.to_bytes()?] {
        let longs = |bytes: &[u8]| Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
        let (primes, rows) = (longs(&contents(&file)[24..48]), longs(&contents(&file)[100..]));
        for (row, &prime) in rows.chunks(8192).zip(primes.iter().cycle()) {
            assert_uniform(64, row.iter().map(|&word| (u128::from(word) * 64 / u128::from(prime)) as usize));
        }
    }
    assert!(client.encrypt(&[])?.to_bytes()? != client.clone().encrypt(&[])?.to_bytes()?);
    Ok(())
}
