//! Files of safetensors, whose bytes are laid out here from the description of the format.

use std::collections::BTreeMap;
use std::fs;

use anylane::prelude::*;
use anylane::tensor::{
    DType, Tensor, load_safetensors, load_safetensors_with_metadata, save_safetensors, save_safetensors_with_metadata,
};
use serde_json::{Value, json};

use super::twin::Twin;
use crate::support::{Executor, Random, assert_refused};

on!(every_type_goes_both_ways: serial, webgpu);

fn file(header: &Value, data: &[u8]) -> Vec<u8> {
    let text = header.to_string();
    [&(text.len() as u64).to_le_bytes(), text.as_bytes(), data].concat()
}

fn sample() -> Vec<u8> {
    let header = json!({
        "__metadata__": {"format": "pt"},
        "flags": {"dtype": "BOOL", "shape": [3], "data_offsets": [0, 3]},
        "empty": {"dtype": "F32", "shape": [0, 2], "data_offsets": [3, 3]},
        "a.weight": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [3, 7]},
    });
    file(&header, &[1, 0, 2, 0x80, 0x3f, 0x20, 0xc0])
}

fn load(bytes: &[u8]) -> Result<BTreeMap<String, Tensor>> {
    let file = tempfile::Builder::new().suffix("weights.safetensors").tempfile().unwrap();
    fs::write(&file, bytes).unwrap();
    load_safetensors(&Session::on(&Device::cpu())?, &file)
        .inspect_err(|error| assert!(error.message().contains("weights.safetensors: ")))
}

#[test]
fn a_file_of_another_writer_is_read() -> Result<()> {
    let tensors = load(&sample())?;
    assert_eq!(Vec::from_iter(tensors.keys()), ["a.weight", "empty", "flags"]);
    Twin { shape: vec![1, 2], values: vec![1.0, -2.5] }.assert_is(&tensors["a.weight"], DType::BF16);
    assert_eq!((tensors["flags"].to_vec::<bool>()?, tensors["empty"].shape()), (vec![true, false, true], &[0, 2][..]));
    Ok(())
}

#[test]
fn metadata_can_be_kept() -> Result<()> {
    let path = tempfile::NamedTempFile::new().unwrap();
    fs::write(&path, sample()).unwrap();
    let (tensors, metadata) = load_safetensors_with_metadata(&Session::on(&Device::cpu())?, &path)?;
    save_safetensors_with_metadata(&path, &tensors, &metadata)?;
    let saved = fs::read(&path).unwrap();
    let header: Value =
        serde_json::from_slice(&saved[8..][..u64::from_le_bytes(*saved.first_chunk().unwrap()) as usize]).unwrap();
    assert_eq!((&header["__metadata__"], &header["flags"]["shape"]), (&json!({"format": "pt"}), &json!([3])));
    Ok(())
}

fn every_type_goes_both_ways(session: &Executor) -> Result<()> {
    let (directory, mut random) = (tempfile::tempdir().unwrap(), Random::new(15));
    let path = directory.path().join("all.safetensors");
    let twins: Vec<_> = DType::ALL
        .iter()
        .map(|&dtype| (format!("\"{dtype}\""), dtype, Twin::random(&mut random, &[3, 5], dtype, -99.0..99.0)))
        .collect();
    save_safetensors(&path, twins.iter().map(|(name, dtype, twin)| (name, twin.tensor(session, *dtype))))?;
    let (bytes, tensors) = (fs::read(&path).unwrap(), load_safetensors(session, &path)?);
    twins.iter().for_each(|(name, dtype, twin)| twin.assert_is(&tensors[name], *dtype));

    let start = 8 + u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
    let header: Value = serde_json::from_slice(&bytes[8..start]).unwrap();
    let (entry, floats) = (&header["\"f32\""], tensors["\"f32\""].to_vec::<f32>()?);
    let [from, to] = [0, 1].map(|end| start + entry["data_offsets"][end].as_u64().unwrap() as usize);
    assert_eq!((&entry["dtype"], &entry["shape"], from % 4), (&json!("F32"), &json!([3, 5]), 0));
    assert_eq!(bytes[from..to], floats.into_iter().flat_map(f32::to_le_bytes).collect::<Vec<_>>());

    let one = &tensors["\"u8\""];
    assert_refused(save_safetensors(&path, [("x", one), ("x", one)]), -1, &["\"x\""]);
    assert_refused(save_safetensors(&path, [("__metadata__", one)]), -1, &["__metadata__"]);
    assert_eq!(fs::read(&path).unwrap(), bytes);
    Ok(())
}

#[test]
fn damaged_and_foreign_files_are_refused() {
    let one = |dtype: &str, len: u64, end: u64| {
        file(&json!({"x": {"dtype": dtype, "shape": [len], "data_offsets": [0, end]}}), &[0; 4])
    };
    assert_refused(load(&one("F32", 1 << 40, 4 << 40)), -11, &["truncated"]);
    assert_refused(load(&one("F32", 2, 4)), -11, &["malformed"]);
    assert_refused(load(&one("F4", 8, 4)), -12, &["\"x\"", "F4"]);
    assert_refused(load(b"version https://git-lfs.github.com/spec/v1\n"), -11, &["Git LFS"]);
    assert_refused(load(b"PK\x03\x04\0\0\x08\x08\0\0"), -11, &["ZIP"]);
    (0..sample().len()).for_each(|len| assert_refused(load(&sample()[..len]), -11, &[]));
}

#[test]
fn fuzzed_files_are_read_or_refused() {
    let mut random = Random::new(16);
    assert!((0..super::fuzz_rounds(2000)).filter(|_| load(&random.damage(&sample())).is_ok()).count() > 0);
}
