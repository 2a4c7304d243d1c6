//! Published test vectors, from the folder `ANYLANE_VECTORS`.

mod circom;
mod hashes;
mod kzg;
mod precompiles;
mod signatures;

use std::path::PathBuf;

use serde_json::Value;

use crate::support;

/// The text of a file, which may be compressed; or none, if the test is skipped.
fn read(file: &str) -> Option<String> {
    let Some(folder) = std::env::var_os("ANYLANE_VECTORS").map(PathBuf::from) else {
        support::skip("vectors", "ANYLANE_VECTORS does not name the folder of test vectors");
        return None;
    };
    let bytes = std::fs::read(folder.join(file)).unwrap_or_else(|error| panic!("{file} in {folder:?}: {error}"));
    Some(match file.ends_with(".gz") {
        true => std::io::read_to_string(flate2::read::GzDecoder::new(&*bytes)).unwrap(),
        false => String::from_utf8(bytes).unwrap(),
    })
}

fn json(file: &str) -> Option<Value> {
    read(file).map(|text| serde_json::from_str(&text).unwrap())
}

/// Compares `function` with each of the `count` cases that a file has on its lines. An error stands for `null`.
fn each_line(file: &str, count: usize, function: impl Fn(&Value) -> anylane::Result<Value>) {
    let Some(text) = read(file) else { return };
    assert_eq!(text.lines().count(), count);
    for case in text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let found = function(&case["input"]);
        assert!(
            *found.as_ref().unwrap_or(&Value::Null) == case["output"],
            "{}: {:.200}",
            case["name"],
            format!("{found:?}")
        );
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn bytes(value: &Value) -> Vec<u8> {
    hex::decode(value.as_str().unwrap().trim_start_matches("0x")).unwrap()
}

fn strings(value: &Value) -> Vec<Vec<u8>> {
    list(value).map(bytes).collect()
}

fn in_hex(bytes: impl AsRef<[u8]>) -> Value {
    format!("0x{}", hex::encode(bytes)).into()
}
