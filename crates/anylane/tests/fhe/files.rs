//! Stored keys and ciphertexts. Those in `tests/fixtures` are named for their format, and never change. The eight of
//! `NAMES` have insecure parameters.

use std::fs;

use anylane::fhe::{ckks, tfhe};
use anylane::prelude::*;

use super::ckks::assert_slots;
use super::tfhe::decrypted;
use super::{HEADER, contents, cpu, resealed};
use crate::support::{Executor, Random, assert_refused};

on!(the_fixtures_open_and_compute: serial, simulator);

const NAMES: [&str; 8] = [
    "tfhe-client",
    "tfhe-server",
    "tfhe-bits",
    "tfhe-digit",
    "ckks-client",
    "ckks-public",
    "ckks-server",
    "ckks-slots",
];

fn fixture(name: &str) -> String {
    format!("tests/fixtures/{name}.v1")
}

fn fixtures(format: u32) -> [Vec<u8>; 8] {
    NAMES.map(|name| fs::read(format!("tests/fixtures/{name}.v{format}")).unwrap())
}

/// Opens bytes as the kind at that place in `NAMES`, and stores them again.
fn reopened(session: &Session, kind: usize, bytes: &[u8]) -> Result<Vec<u8>> {
    match kind {
        0 => tfhe::ClientKey::from_insecure_bytes(bytes)?.to_bytes(),
        1 => tfhe::ServerKey::from_insecure_bytes(session, bytes)?.to_bytes(),
        2 => tfhe::Numbers::from_insecure_bytes(bytes)?.to_bytes(),
        3 => tfhe::Digit::from_insecure_bytes(bytes)?.to_bytes(),
        4 => ckks::ClientKey::from_insecure_bytes(session, bytes)?.to_bytes(),
        5 => ckks::PublicKey::from_insecure_bytes(session, bytes)?.to_bytes(),
        6 => ckks::ServerKey::from_insecure_bytes(session, bytes)?.to_bytes(),
        _ => ckks::Ciphertext::from_insecure_bytes(bytes)?.to_bytes(),
    }
}

/// The bits are 1, 0 and then 1, the digit is 2 of 3, and the slots are the lazy square of 1.5, -2 and 3.
fn compute(session: &Session, files: &[Vec<u8>; 8], is_tfhe: bool) -> Result<Vec<f64>> {
    if is_tfhe {
        let (client, server) = (
            tfhe::ClientKey::from_insecure_bytes(&files[0])?,
            tfhe::ServerKey::from_insecure_bytes(session, &files[1])?,
        );
        let bits = tfhe::Numbers::from_insecure_bytes(&files[2])?.concat();
        let bits = server.gates(tfhe::Gate::Nand, &bits, &vec![client.encrypt(true); bits.len()])?;
        let digit = client.decrypt_digit(&server.lookup(&[2, 0, 1], &tfhe::Digit::from_insecure_bytes(&files[3])?)?)?;
        return Ok(decrypted(&client, &bits).into_iter().map(f64::from).chain([digit as f64]).collect());
    }
    let (client, server) = (
        ckks::ClientKey::from_insecure_bytes(session, &files[4])?,
        ckks::ServerKey::from_insecure_bytes(session, &files[6])?,
    );
    let factor = ckks::PublicKey::from_insecure_bytes(session, &files[5])?
        .encrypt_complex(&[ckks::Complex::new(0.0, 2.0); 3])?;
    let product = server.multiply(&ckks::Ciphertext::from_insecure_bytes(&files[7])?, &factor)?;
    let slots = client.decrypt_complex(&server.conjugate(&server.rotate(&product, -1)?)?)?;
    Ok(slots[..4].iter().map(|slot| (slot.im * 1e4).round() / 1e4).collect())
}

fn the_fixtures_open_and_compute(session: &Executor) -> Result<()> {
    [1, 2].into_iter().try_for_each(|format| open_and_compute(session, fixtures(format)))
}

fn open_and_compute(session: &Session, files: [Vec<u8>; 8]) -> Result<()> {
    assert_eq!(
        [compute(session, &files, true)?, compute(session, &files, false)?],
        [[0.0, 1.0, 0.0, 1.0], [0.0, -4.5, -8.0, -18.0]]
    );
    assert!(tfhe::Numbers::from_insecure_bytes(&files[2])?.iter().map(Vec::len).eq([2, 1]));
    let mut again = files.clone();
    for (kind, file) in again.iter_mut().enumerate() {
        *file = reopened(session, kind, file)?;
        assert!(file[16] == 2 && reopened(session, kind, file)? == *file, "{}", NAMES[kind]);
    }
    for is_tfhe in [true, false] {
        assert_eq!(compute(session, &again, is_tfhe)?, compute(session, &files, is_tfhe)?);
    }
    Ok(())
}

#[test]
fn the_fixtures_with_real_parameters_open_and_compute() -> Result<()> {
    let client = tfhe::ClientKey::load(fixture("tfhe-default-client"))?;
    assert_eq!(decrypted(&client, &tfhe::Numbers::load(fixture("tfhe-default-bits"))?.concat()), [true, false, true]);
    assert_eq!(client.decrypt_digit(&tfhe::Digit::load(fixture("tfhe-default-digit"))?)?, 2);

    let session = cpu();
    let client = ckks::ClientKey::load(&session, fixture("ckks-4096-client"))?;
    let server = ckks::ServerKey::load(&session, fixture("ckks-4096-server"))?;
    let public = ckks::PublicKey::load(&session, fixture("ckks-4096-public"))?;
    let x = ckks::Ciphertext::load(fixture("ckks-4096-slots"))?;
    let (product, expected) = (server.multiply(&x, &public.encrypt(&[2.0; 3])?)?, [3.0, -4.0, 6.0, 0.0]);
    // A loaded key encrypts with fresh randomness. At this scale of 30 bits the product's noise has a deviation of 1.5e-6,
    // and that which `decrypt` adds one of 3.5e-4.
    assert_slots(&client, &product, expected, 1e-4);
    let shown = client.decrypt(&product)?;
    assert!(shown.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 4e-3), "{:?}", &shown[..4]);
    // These keys have no guard, and a headroom of 250.
    for values in [[20.0, 1.0], [1e4, 1.0]] {
        let large = client.encrypt(&values)?;
        assert_refused(client.decrypt(&server.multiply(&large, &large)?), -2, &["outgrown level 0"]);
    }
    Ok(())
}

/// Format 2 has public keys for TFHE, and numbers with a sign, a seed or tracked noise.
#[test]
fn the_fixtures_of_format_2_open_and_compute() -> Result<()> {
    let (session, path) = (cpu(), |name: &str| format!("tests/fixtures/{name}.v2"));
    let client = tfhe::ClientKey::from_insecure_bytes(&fixtures(2)[0])?;
    let server = tfhe::ServerKey::from_insecure_bytes(&session, &fixtures(2)[1])?;
    let public = tfhe::PublicKey::from_insecure_bytes(&fs::read(path("tfhe-public")).unwrap())?;
    // The first is fresh, and the second is a function's result.
    let numbers = tfhe::Numbers::from_insecure_bytes(&fs::read(path("tfhe-numbers")).unwrap())?;
    let sum = tfhe::Function::trace(|[a, b, c]: [tfhe::Wires<i8>; 3]| a + b + c);
    let terms = [numbers.number::<i8>(0)?, numbers.number(1)?, public.encrypt_number(100)];
    assert_eq!(client.decrypt_number(&sum.run(&server, &terms)?)?, -5 - 22 + 100);

    let client = tfhe::ClientKey::load(path("tfhe-default-client"))?;
    let numbers = tfhe::Numbers::load(path("tfhe-default-numbers"))?;
    assert_eq!(client.decrypt_number(&numbers.number::<i64>(0)?)?, i64::MIN + 1);
    assert!(client.decrypt_number(&numbers.number::<bool>(1)?)?);

    let client = ckks::ClientKey::load(&session, path("ckks-8192-client"))?;
    let square = client.decrypt(&ckks::Ciphertext::load(path("ckks-8192-slots"))?)?;
    assert!(square.iter().zip([2.25, 4.0, 9.0, 0.0]).all(|(found, expected)| (found - expected).abs() < 1e-5));
    Ok(())
}

#[test]
fn insecure_parameters_load_only_when_they_are_asked_for() {
    let (session, path) = (cpu(), NAMES.map(fixture));
    let outcomes = [
        tfhe::ClientKey::load(&path[0]).map(drop),
        tfhe::ServerKey::load(&session, &path[1]).map(drop),
        tfhe::Numbers::load(&path[2]).map(drop),
        tfhe::Digit::load(&path[3]).map(drop),
        ckks::ClientKey::load(&session, &path[4]).map(drop),
        ckks::PublicKey::load(&session, &path[5]).map(drop),
        ckks::ServerKey::load(&session, &path[6]).map(drop),
        ckks::Ciphertext::from_bytes(&fixtures(1)[7]).map(drop),
    ];
    outcomes.into_iter().for_each(|outcome| assert_refused(outcome, -11, &["hide nothing", "from_insecure_bytes"]));
}

#[test]
fn a_truncated_altered_or_foreign_file_is_named() {
    let (files, session) = (fixtures(1), cpu());
    for (kind, file) in files.iter().enumerate() {
        let refused = |bytes: &[u8], cause: &str| assert_refused(reopened(&session, kind, bytes), -11, &[cause]);
        let altered = |at: usize| [&file[..at], &[file[at] ^ 2], &file[at + 1..]].concat();
        [1, 9, HEADER, file.len() / 2, file.len() - 1].into_iter().for_each(|len| refused(&file[..len], "truncated"));
        [9, HEADER, file.len() / 2, file.len() - 1].into_iter().for_each(|at| refused(&altered(at), "altered"));
        refused(&[&file[..], &[0]].concat(), "altered");
        refused(&altered(16), "format 3");
        refused(b"", "empty");
        refused(b"\x89PNG\r\n", "any other file of Anylane's");
        refused(&files[(kind + 4) % 8], if kind < 4 { "it holds a CKKS" } else { "TFHE" });
        refused(&resealed(file, &[contents(file), &[0]].concat()), "more than it should");
    }
    assert_refused(
        tfhe::ServerKey::load(&session, fixture("tfhe-client")),
        -11,
        &["tfhe-client.v1", "client key, not a TFHE server key"],
    );
    assert_refused(tfhe::Ciphertext::load(fixture("tfhe-default-bits")), -11, &["3 bits"]);
    assert_refused(tfhe::Digit::load("absent"), -11, &["absent: cannot read"]);
    assert_refused(tfhe::Digit::load("."), -11, &["cannot read"]);
    #[cfg(unix)]
    assert_refused(tfhe::Digit::load("/dev/zero"), -11, &["not a TFHE digit"]);
}

#[test]
fn a_secret_is_private_and_no_key_is_overwritten() -> Result<()> {
    let (directory, client) = (tempfile::tempdir().unwrap(), tfhe::ClientKey::load(fixture("tfhe-default-client"))?);
    let [first, second, bit] = ["first", "second", "bit"].map(|name| directory.path().join(name));
    fs::write(&second, "readable by all").unwrap();
    client.save(&first).and(ckks::ClientKey::load(&cpu(), fixture("ckks-4096-client"))?.save(&second))?;
    for path in [&first, &second] {
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);
        assert_refused(client.encrypt(true).save(path), -11, &["client key, which is never overwritten"]);
    }
    client.encrypt(false).save(&bit).and(client.encrypt(true).save(&bit))?;
    assert!(tfhe::ClientKey::load(&first)?.decrypt(&tfhe::Ciphertext::load(&bit)?)?);
    assert_refused(client.save(bit.join("below")), -11, &["cannot write"]);
    Ok(())
}

/// The checksum is made right, so that the damage reaches the readers and whatever uses what they accept.
#[test]
fn fuzzed_files_hold_no_panic() {
    let (mut random, session, whole, mut used) =
        (Random::new(76), Session::builder().device(&Device::cpu()).threads(1).open().unwrap(), fixtures(1), 0);
    let damaged = |contents: &[u8], random: &mut Random| {
        let (start, rest) = contents.split_at(contents.len().min(random.pick(&[16, 48, 100, usize::MAX])));
        [&random.damage(start), rest].concat()
    };
    let client = tfhe::ClientKey::from_insecure_bytes(&whole[0]).unwrap();
    let mut newer =
        Vec::from_iter(whole.iter().enumerate().map(|(kind, file)| reopened(&session, kind, file).unwrap()));
    newer[2] =
        tfhe::Numbers::from_iter([client.encrypt_bits([true; 2]), vec![!client.encrypt(true)]]).to_bytes().unwrap();
    let public = client.public_key().unwrap().to_bytes().unwrap();
    for round in 0..if std::env::var_os("ANYLANE_SOAK").is_some() { 40_000 } else { 1200 } {
        let (kind, mut files) = (round % 8, whole.clone());
        files[kind] = resealed(&whole[kind], &damaged(contents(&whole[kind]), &mut random));
        used += usize::from(compute(&session, &files, kind < 4).is_ok());
        // The same in today's format, whose bits have flags, seeds and noise.
        files[kind] = resealed(&newer[kind], &damaged(contents(&newer[kind]), &mut random));
        used += usize::from(compute(&session, &files, kind < 4).is_ok());
        if let Ok(key) =
            tfhe::PublicKey::from_insecure_bytes(&resealed(&public, &damaged(contents(&public), &mut random)))
        {
            key.encrypt(true);
        }
    }
    assert!(used > 200, "{used}");
}
