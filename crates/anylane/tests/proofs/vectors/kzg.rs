//! The consensus specification's cases for EIP-4844 and EIP-7594, and the ceremony's setup file.

use anylane::kzg::Ethereum;
use anylane::prelude::*;
use serde_json::{Value, json};

use super::{bytes, each_line, in_hex, list, read, strings};
use crate::support::{Executor, assert_refused};

on!(functions: haswell, icelake; slow: serial);

fn numbers(value: &Value) -> Vec<u64> {
    list(value).map(|number| number.as_u64().unwrap()).collect()
}

fn all_in_hex(strings: Vec<impl AsRef<[u8]>>) -> Value {
    strings.into_iter().map(in_hex).collect()
}

fn functions(session: &Executor) -> Result<()> {
    let Some(setup) = read("kzg/trusted_setup.txt") else { return Ok(()) };
    let kzg = Ethereum::from_setup(session, setup.as_bytes())?;
    macro_rules! cases {
        ($($function:ident($($read:ident $key:ident),*) $count:literal => $write:expr;)*) => {$(
            each_line(concat!("kzg/", stringify!($function), ".jsonl.gz"), $count, |input| {
                kzg.$function($(&$read(&input[stringify!($key)])),*).map($write)
            });
        )*};
    }
    let both = |(cells, proofs)| json!([all_in_hex(cells), all_in_hex(proofs)]);
    let cosets = |value: &Value| list(value).map(|cell| strings(cell).concat()).collect::<Vec<_>>();
    cases! {
        blob_to_kzg_commitment(bytes blob) 10 => in_hex;
        compute_kzg_proof(bytes blob, bytes z) 40 => |(proof, y)| json!([in_hex(proof), in_hex(y)]);
        verify_kzg_proof(bytes commitment, bytes z, bytes y, bytes proof) 98 => Value::from;
        compute_blob_kzg_proof(bytes blob, bytes commitment) 14 => in_hex;
        verify_blob_kzg_proof(bytes blob, bytes commitment, bytes proof) 27 => Value::from;
        verify_blob_kzg_proof_batch(strings blobs, strings commitments, strings proofs) 22 => Value::from;
        compute_challenge(bytes blob, bytes commitment) 8 => in_hex;
        compute_cells(bytes blob) 10 => all_in_hex;
        compute_cells_and_kzg_proofs(bytes blob) 10 => both;
        recover_cells_and_kzg_proofs(numbers cell_indices, strings cells) 17 => both;
        verify_cell_kzg_proof_batch(strings commitments, numbers cell_indices, strings cells, strings proofs) 31 => Value::from;
        compute_verify_cell_kzg_proof_batch_challenge(
            strings commitments, numbers commitment_indices, numbers cell_indices, cosets cosets_evals, strings proofs
        ) 8 => in_hex;
    }
    Ok(())
}

#[cfg(feature = "mainnet-setup")]
#[test]
fn every_form_of_the_setup_is_the_mainnets() -> Result<()> {
    let Some(text) = read("kzg/trusted_setup.txt") else { return Ok(()) };
    let (session, lines) = (Session::on(&Device::cpu())?, text.lines().collect::<Vec<_>>());
    let listed = |lines: &[&str]| lines.iter().map(|line| format!("0x{line}")).collect::<Vec<_>>();
    let json = json!({
        "g1_lagrange": listed(&lines[2..4098]), "g2_monomial": listed(&lines[4098..4163]), "g1_monomial": listed(&lines[4163..])
    });
    let without_monomials = format!("\u{feff}{}", lines[..4163].join(" \r\n\r\n").to_uppercase());
    let mainnet = Ethereum::mainnet(&session)?;
    for contents in [
        format!("\u{feff}\n{json:#}").into_bytes(),
        without_monomials.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        let loaded = Ethereum::from_setup(&session, &contents)?;
        let [ours, theirs] = [&mainnet, &loaded].map(Ethereum::reference_string);
        assert!(ours.g1_powers() == theirs.g1_powers() && ours.g2_powers() == theirs.g2_powers());
    }
    Ok(())
}

#[test]
fn a_damaged_setup_is_refused() -> Result<()> {
    let Some(text) = read("kzg/trusted_setup.txt") else { return Ok(()) };
    let session = Session::on(&Device::cpu())?;
    let refuses = |damage: fn(&mut Vec<&str>), code, words: &[&str]| {
        let mut lines = text.lines().collect();
        damage(&mut lines);
        assert_refused(Ethereum::from_setup(&session, lines.join("\n").as_bytes()), code, words);
    };
    refuses(|lines| lines.copy_within(4163.., 2), -1, &["monomial points of G1 where the Lagrange points belong"]);
    refuses(|lines| lines.swap(100, 101), -1, &["Lagrange points", "do not match"]);
    refuses(|lines| lines.swap(8257, 8258), -1, &["G1 are not the powers"]);
    refuses(|lines| lines.swap(4161, 4162), -1, &["G2 are not the powers"]);
    refuses(|lines| lines[9] = lines[4100], -8, &["line 10", "48 bytes, not 96"]);
    refuses(|lines| lines[9] = "no", -8, &["line 10", "hexadecimal"]);
    refuses(|lines| lines[1] = "64", -8, &["line 2", "65"]);
    refuses(|lines| lines.truncate(3000), -8, &["2998 Lagrange points"]);
    Ok(())
}
