//! `anylane kzg`, against c-kzg.

use std::fs;
use std::process::Command;

use c_kzg::{Blob, Bytes32};
use tempfile::TempDir;

use crate::support::{Expect, anylane, savings};

fn blob() -> Vec<u8> {
    (0..131_072u32).map(|at| if at % 32 == 0 { 0 } else { (at.wrapping_mul(0x9e37_79b9) >> 24) as u8 }).collect()
}

fn kzg(directory: &TempDir, contents: impl AsRef<[u8]>, arguments: &str) -> Command {
    fs::write(directory.path().join("blob"), contents).unwrap();
    let mut command = anylane(&format!("kzg --backend cpu {arguments}"));
    command.current_dir(directory);
    command
}

#[test]
fn commits_proves_and_verifies() {
    let (directory, bytes, peer) = (tempfile::tempdir().unwrap(), blob(), c_kzg::ethereum_kzg_settings(0));
    let blob = Blob::from_bytes(&bytes).unwrap();
    let point = peer.blob_to_kzg_commitment(&blob).unwrap();
    let (commitment, proof) =
        (point.as_hex_string(), peer.compute_blob_kzg_proof(&blob, &point.to_bytes()).unwrap().as_hex_string());
    let lines: Vec<_> = bytes.chunks(32).map(|element| format!("0x{}", hex::encode(element))).collect();
    let quoted = ["\"0x", "'"].map(|start| format!("{start}{}{}\n", hex::encode(&bytes), &start[..1]).into_bytes());
    for contents in savings(&lines).into_iter().chain([bytes.clone(), hex::encode(&bytes).into()]).chain(quoted) {
        assert_eq!(kzg(&directory, contents, "commit blob").exits(0).results, format!("0x{commitment}\n"));
    }
    let run = |arguments: String, status| kzg(&directory, &bytes, &arguments).exits(status).results;
    assert_eq!(run("prove blob".into(), 0), format!("0x{proof}\n"));
    assert_eq!(run(format!("verify blob --commitment 0x{commitment} --proof {proof}"), 0), "valid\n");
    assert_eq!(run(format!("verify blob --commitment {proof} --proof {proof}"), 1), "invalid\n");

    let z = Bytes32::new(std::array::from_fn(|at| u8::from(at == 31) * 17));
    let (proof, value) =
        peer.compute_kzg_proof(&blob, &z).map(|(proof, y)| (proof.as_hex_string(), hex::encode(*y))).unwrap();
    assert_eq!(run("prove blob --at 17".into(), 0), format!("0x{proof}\n0x{value}\n"));
    for (at, status) in [("0x11", 0), ("11", 1)] {
        run(format!("verify --commitment {commitment} --proof {proof} --at {at} --value 0x{value}"), status);
    }
}

#[test]
fn names_what_is_wrong() {
    let (directory, mut bytes) = (tempfile::tempdir().unwrap(), blob());
    kzg(&directory, &bytes[1..], "commit blob").refuses(1, &["blob: line 1", "131072 bytes, not 131071"]);
    kzg(&directory, "00ff\n0g", "commit blob").refuses(1, &["blob: line 2", "'g'"]);
    kzg(&directory, "00f", "prove blob").refuses(1, &["odd number"]);
    kzg(&directory, "00ff", "prove blob").refuses(1, &["131072 bytes, not 2"]);
    kzg(&directory, hex::encode(&bytes[..65_536]), "commit blob").refuses(1, &["half a blob", "--raw"]);
    kzg(&directory, hex::encode(&bytes[..65_536]), "commit blob --raw").exits(0);
    kzg(&directory, &bytes, "commit blob --setup blob").refuses(1, &["blob: line 1", "is missing, and must be 4096"]);
    #[cfg(unix)]
    kzg(&directory, &bytes, "commit blob --setup /dev/zero").refuses(1, &["over 8 MiB"]);
    kzg(&directory, &bytes, "verify blob --commitment 00 --proof 00").refuses(2, &["48 bytes, not 1"]);
    let zeros = "00".repeat(48);
    kzg(&directory, &bytes, &format!("verify blob --commitment {zeros} --proof {zeros}"))
        .refuses(1, &["the commitment"]);
    kzg(&directory, &bytes, &format!("verify blob --commitment {zeros} --proof {zeros} --value 1"))
        .refuses(2, &["--value"]);
    bytes[5 * 32] = 0xff;
    kzg(&directory, &bytes, "commit blob").refuses(1, &["element 5 of the blob", "modulus"]);
}
