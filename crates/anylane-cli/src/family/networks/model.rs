//! A small ONNX model, which is written here: `softmax(gelu(x × weights))`.

use std::io::Write;
use std::path::Path;

use anylane::onnx::Model;
use anylane::prelude::*;

use super::layers::{gelu, softmax};
use super::{Operand, verify};
use crate::failure::Outcome;
use crate::family::{Check, Demonstrated};
use crate::timing::measure;

pub const CHECKS: &[Check] = &[("model/onnx", |session| demonstrate(session, Path::new("")).map(drop))];

const ROWS: usize = 200;
const SIDE: usize = 40;

/// A length-delimited field of Protocol Buffers, of under 16 KiB so that two bytes hold its length.
fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    [&[number << 3 | 2, contents.len() as u8 | 0x80, (contents.len() >> 7) as u8], &contents[..]].concat()
}

/// A varint field whose value is below 128, and so takes one byte.
fn varint(number: u8, value: usize) -> [u8; 2] {
    [number << 3, value as u8]
}

/// The numbers of the fields are those of `onnx.proto`.
fn file(weights: &[f64]) -> Vec<u8> {
    let text = |number, text: &str| field(number, &[text.as_bytes()]);
    let node = |operator, inputs: &[&str], output| {
        let inputs: Vec<u8> = inputs.iter().flat_map(|input| text(1, input)).collect();
        field(1, &[&inputs, &text(2, output), &text(4, operator)])
    };
    let port = |number, name| field(number, &[&text(1, name), &field(2, &[&field(1, &[&varint(1, 1)])])]);
    let bytes: Vec<u8> = weights.iter().flat_map(|&weight| (weight as f32).to_le_bytes()).collect();
    let initializer =
        field(5, &[&varint(1, SIDE), &varint(1, SIDE), &varint(2, 1), &text(8, "weights"), &field(9, &[&bytes])]);
    let nodes = [
        node("MatMul", &["x", "weights"], "sums"),
        node("Gelu", &["sums"], "scores"),
        node("Softmax", &["scores"], "y"),
    ];
    let graph = field(7, &[&nodes.concat(), &initializer, &port(11, "x"), &port(12, "y")]);
    let (ir_version, opset) = (varint(1, 9), field(8, &[&varint(2, 20)]));
    [&ir_version[..], &graph, &opset].concat()
}

pub fn demonstrate(session: &Session, _: &Path) -> Outcome<Demonstrated> {
    let (x, weights) =
        (Operand::new::<f32>(session, 1, &[ROWS, SIDE])?, Operand::new::<f32>(session, 2, &[SIDE, SIDE])?);
    let written =
        tempfile::NamedTempFile::new().and_then(|mut path| path.write_all(&file(&weights.values)).map(|()| path));
    let model = Model::load(session, written.map_err(|error| format!("cannot write a temporary file: {error}"))?)?;
    let run = || model.run(&[("x", &x.tensor)]);
    let timing = measure(session, run)?;
    let score = |row: &[f64], column: usize| {
        gelu(row.iter().zip(weights.values[column..].iter().step_by(SIDE)).map(|(x, weight)| x * weight).sum())
    };
    let expected =
        x.values.chunks(SIDE).flat_map(|row| softmax(&(0..SIDE).map(|column| score(row, column)).collect::<Vec<_>>()));
    verify(&run()?["y"], &[ROWS, SIDE], expected)?;
    Ok(Demonstrated { job: format!("an ONNX model of a linear layer, GELU and softmax, on {ROWS} rows"), timing })
}
