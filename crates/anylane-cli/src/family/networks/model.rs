//! A small ONNX model, which is written here: `softmax(gelu(x × weights))`.

use std::io::Write;
use std::path::Path;

use anylane::onnx::Model;
use anylane::prelude::*;

use super::layers::{gelu, shares};
use super::{Operand, verify};
use crate::failure::Outcome;
use crate::family::{Check, Demonstrated};
use crate::timing::measure;

pub const CHECKS: &[Check] = &[("model/onnx", |session| demonstrate(session, Path::new("")).map(drop))];

const ROWS: usize = 200;
const SIDE: usize = 40;

/// A field of Protocol Buffers that holds text or a message, of under 16 KiB.
fn field(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    [&[number << 3 | 2, contents.len() as u8 | 0x80, (contents.len() >> 7) as u8], &contents[..]].concat()
}

/// A field that holds a number below 128.
fn small(number: u8, value: usize) -> [u8; 2] {
    [number << 3, value as u8]
}

/// The numbers of the fields are those of `onnx.proto`.
fn file(weights: &[f64]) -> Vec<u8> {
    let text = |number, text: &str| field(number, &[text.as_bytes()]);
    let node = |operator, inputs: &[&str], output| {
        field(
            1,
            &[
                &inputs.iter().flat_map(|input| text(1, input)).collect::<Vec<_>>(),
                &text(2, output),
                &text(4, operator),
            ],
        )
    };
    let port = |number, name| field(number, &[&text(1, name), &field(2, &[&field(1, &[&small(1, 1)])])]);
    let bytes: Vec<u8> = weights.iter().flat_map(|&weight| (weight as f32).to_le_bytes()).collect();
    let stored = field(5, &[&small(1, SIDE), &small(1, SIDE), &small(2, 1), &text(8, "weights"), &field(9, &[&bytes])]);
    let nodes = [
        node("MatMul", &["x", "weights"], "sums"),
        node("Gelu", &["sums"], "scores"),
        node("Softmax", &["scores"], "y"),
    ];
    [
        &small(1, 9)[..],
        &field(7, &[&nodes.concat(), &stored, &port(11, "x"), &port(12, "y")]),
        &field(8, &[&small(2, 20)]),
    ]
    .concat()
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
        x.values.chunks(SIDE).flat_map(|row| shares(&(0..SIDE).map(|column| score(row, column)).collect::<Vec<_>>()));
    verify(&run()?["y"], &[ROWS, SIDE], expected)?;
    Ok(Demonstrated { job: format!("an ONNX model of a linear layer, GELU and softmax, on {ROWS} rows"), timing })
}
