//! ONNX models: the standard's own cases, exported models, fusion, and files that are wrong.

mod api;
mod cases;
mod control;
mod corners;
#[path = "../../support/cases.rs"]
mod folder;
mod fusion;
mod fuzz;
mod loading;
mod peer;
pub mod writer;

use anylane::onnx::Model;
use anylane::prelude::*;

pub fn load(session: &Session, bytes: &[u8]) -> Result<Model> {
    let file = tempfile::Builder::new().suffix("model.onnx").tempfile().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Model::load(session, &file)
}
