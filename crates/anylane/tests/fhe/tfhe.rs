//! TFHE's gates and tables.

use anylane::fhe::tfhe::{self, Ciphertext, ClientKey, Gate, Params, ServerKey};
use anylane::prelude::*;
use anylane_fhe::tfhe::INSECURE;

use super::{cpu, seeded};
use crate::support::{Executor, Random, assert_refused};

on!(small_keys_give_the_same_bits: serial, haswell, skylake, neon, simulator, webgpu, cuda; slow: webgpu_core, opencl, rocm);
on!(real_keys: haswell, neon; slow: serial, opencl);

type Truth = fn(bool, bool) -> bool;
type Single = fn(&ServerKey, &Ciphertext, &Ciphertext) -> Result<Ciphertext>;

pub const SETS: [Params; 3] = [Params::DEFAULT, Params::N1024, Params::TFHE_LIB];
const GATES: [(Gate, Single, Truth); 6] = [
    (Gate::And, ServerKey::and, |a, b| a & b),
    (Gate::Or, ServerKey::or, |a, b| a | b),
    (Gate::Xor, ServerKey::xor, |a, b| a ^ b),
    (Gate::Nand, ServerKey::nand, |a, b| !(a & b)),
    (Gate::Nor, ServerKey::nor, |a, b| !(a | b)),
    (Gate::Xnor, ServerKey::xnor, |a, b| a == b),
];

pub fn decrypted(client: &ClientKey, bits: &[Ciphertext]) -> Vec<bool> {
    bits.iter().map(|bit| client.decrypt(bit).unwrap()).collect()
}

/// Checks each truth table, and gives the stored form of each result.
fn truth_tables(client: &ClientKey, server: &ServerKey) -> Result<Vec<Vec<u8>>> {
    let plain = [0, 1, 2].map(|bit| Vec::from_iter((0..8).map(|row| row >> bit & 1 == 1)));
    let ([a, b, c], mut all) =
        (plain.each_ref().map(|bits| Vec::from_iter(bits.iter().map(|&bit| client.encrypt(bit)))), Vec::new());
    for (row, (gate, single, truth)) in GATES.into_iter().enumerate() {
        let mut results = server.gates(gate, &a[..4], &b[..4])?;
        results.push(single(server, &a[row], &b[row])?);
        assert_eq!(
            decrypted(client, &results),
            [0, 1, 2, 3, row].map(|row| truth(plain[0][row], plain[1][row])),
            "{gate:?}"
        );
        all.extend(results);
    }
    let chosen = server.muxes(&a, &b, &c)?;
    assert_eq!(
        decrypted(client, &chosen),
        Vec::from_iter((0..8).map(|row| plain[if plain[0][row] { 1 } else { 2 }][row]))
    );
    // Earlier results, their negations and constants are inputs too.
    let later = [
        server.mux(&chosen[7], &server.not(&all[3])?, &chosen[7])?,
        server.xor(&!&chosen[0], &server.constant(false))?,
    ];
    assert_eq!(decrypted(client, &later), [false, true]);

    for base in [1, 3, server.params().largest_table()] {
        let table = Vec::from_iter((0..base).map(|value| (value * value + 2) % base));
        let digits = (0..base).map(|value| client.encrypt_digit(value, base)).collect::<Result<Vec<_>>>()?;
        let once = server.lookups(&table, &digits)?;
        assert_eq!(once.iter().map(|digit| client.decrypt_digit(digit)).collect::<Result<Vec<_>>>()?, table);
        assert_eq!(client.decrypt_digit(&server.lookup(&table, &once[0])?)?, table[table[0]]);
    }
    all.iter().chain(&chosen).chain(&later).map(Ciphertext::to_bytes).collect()
}

#[test]
fn every_truth_table_holds_for_each_set() -> Result<()> {
    SETS.into_iter().try_for_each(|params| {
        anylane_fhe::tfhe::repeatable_keys(&cpu(), params, &mut seeded(1))
            .and_then(|(client, server)| truth_tables(&client, &server))
            .map(drop)
    })
}

/// The CPU's FFT and a device's NTT share nothing but the key, and both are exact.
fn small_keys_give_the_same_bits(executor: &Executor) -> Result<()> {
    for params in INSECURE {
        let results = |session| {
            anylane_fhe::tfhe::repeatable_keys(session, params, &mut seeded(2))
                .and_then(|(client, server)| truth_tables(&client, &server))
        };
        // The bootstrapping key then takes two bindings.
        let (session, cpu) = (executor.shrunk(49_152, 8)?, cpu());
        assert!(results(&session)? == results(&cpu)?, "{params:?}");
        assert_eq!(
            session.stats().last_executor() == Some(anylane::Executor::Native),
            session.device().backend() == Backend::Cpu
        );
    }
    let (client, server) = tfhe::keygen(executor, INSECURE[0])?;
    let (start, before) = (client.encrypt(true), executor.stats().bytes_downloaded());
    let end = (0..3).try_fold(start.clone(), |bit, _| server.nand(&bit, &start))?;
    assert_eq!(executor.stats().bytes_downloaded(), before, "results stay on the device");
    assert!(!client.decrypt(&end)?);
    Ok(())
}

fn real_keys(session: &Executor) -> Result<()> {
    for params in SETS {
        let (client, server) = anylane_fhe::tfhe::repeatable_keys(session, params, &mut seeded(3))?;
        let [a, b] = [[true, true], [true, false]].map(|bits| bits.map(|bit| client.encrypt(bit)));
        let (found, widest) = (server.gates(Gate::Nand, &a, &b)?, ServerKey::from_bytes(&cpu(), &server.to_bytes()?)?);
        assert_eq!(decrypted(&client, &found), [false, true]);
        assert!(found[1].to_bytes()? == widest.nand(&a[1], &b[1])?.to_bytes()?, "{params:?}");
    }
    Ok(())
}

#[test]
#[ignore = "it takes a minute"]
fn a_chain_of_ten_thousand_gates_ends_right() -> Result<()> {
    let ((client, server), mut random) =
        (anylane_fhe::tfhe::repeatable_keys(&cpu(), Params::DEFAULT, &mut seeded(4))?, Random::new(72));
    let mut bits = [true, false].map(|bit| (bit, client.encrypt(bit)));
    for step in 0..10_000 {
        let (_, single, truth) = random.pick(&GATES);
        let next = (truth(bits[0].0, bits[1].0), single(&server, &bits[0].1, &bits[1].1)?);
        assert_eq!(client.decrypt(&next.1)?, next.0, "at gate {step}");
        bits = [bits[1].clone(), next];
    }
    Ok(())
}

#[test]
fn wrong_arguments_are_named() -> Result<()> {
    let [(client, server), (stranger, _), (other, _)] =
        [0, 0, 1].map(|set| tfhe::keygen(&cpu(), INSECURE[set]).unwrap());
    let (own, foreign) = (client.encrypt(true), stranger.encrypt(true));
    assert_refused(client.decrypt(&foreign), -1, &["decrypt", "another key"]);
    assert_refused(server.not(&foreign), -1, &["another key"]);
    assert_refused(server.and(&own, &other.encrypt(true)), -1, &["and:", "INSECURE_B and not INSECURE_A"]);
    assert_refused(server.mux(&own, &own, &foreign), -1, &["another key"]);
    assert_refused(server.lookup(&[0, 1], &stranger.encrypt_digit(0, 2)?), -1, &["another key"]);
    assert_refused(client.decrypt_digit(&stranger.encrypt_digit(0, 2)?), -1, &["another key"]);
    let (two, mixed) = ([own.clone(), own.clone()], [own, foreign]);
    assert_eq!(server.gates(Gate::Or, &two, &mixed).unwrap_err().index(), Some(1));
    assert_refused(server.gates(Gate::Or, &two, &two[..1]), -1, &["[2, 1]"]);
    assert_refused(tfhe::Numbers::from_iter([mixed.to_vec()]).to_bytes(), -1, &["another key"]);
    assert!(server.gates(Gate::Or, &[], &[])?.is_empty());

    let digit = client.encrypt_digit(1, 2)?;
    assert_refused(server.lookup(&[0; 16], &digit), -1, &["16 entries", "2^-64"]);
    assert_refused(server.lookup(&[0, 2], &digit), -1, &["entry 2"]);
    assert_refused(server.lookup(&[0, 1, 2], &digit), -1, &["3 entries", "base is 2"]);
    assert_refused(server.lookup(&[], &digit), -1, &["at least one"]);
    assert_refused(client.encrypt_digit(2, 2), -1, &["below its base"]);
    assert_refused(client.encrypt_digit(0, usize::MAX), -1, &["2^-64"]);
    Ok(())
}

#[test]
fn sets_are_chosen_by_size_and_security() -> Result<()> {
    assert_eq!([Params::select(512, 3, 132)?, Params::select(1024, 1, 128)?, Params::select(1024, 1, 80)?], SETS);
    for (size, rank, bits) in [(1024, 1, 129), (2048, 1, 128), (512, 1, 0)] {
        assert_refused(
            Params::select(size, rank, bits),
            -1,
            &["DEFAULT (n = 805, k = 3, N = 512, 132 bits)", "N1024", "TFHE_LIB"],
        );
    }
    Ok(())
}
