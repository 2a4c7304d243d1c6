//! Models against ONNX Runtime, with all of its optimisations.

#[path = "../../../crates/anylane/tests/support/cases.rs"]
mod cases;
mod decoding;
mod layers;
mod zoo;

use std::path::{Path, PathBuf};

use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};
use ort::environment::Environment;
use ort::session::builder::GraphOptimizationLevel;
use ort::value::DynValue;

use crate::Outcome;
use crate::table::Table;

const PEER: &str = "ONNX Runtime";

/// Both sides have one thread.
struct Race<'a> {
    session: &'a Session,
    table: &'a Table,
    environment: Environment,
}

pub fn rows([session, two_threads]: [&Session; 2], table: &Table) -> Outcome {
    let [library, models, zoo] =
        ["ORT_DYLIB_PATH", "ANYLANE_ONNX_MODELS", "ANYLANE_ZOO"].map(|name| std::env::var_os(name).map(PathBuf::from));
    if library.is_none() || models.is_none() || zoo.is_none() {
        eprintln!("rows beside ONNX Runtime are left out: they need the settings of `.ci/install onnx models zoo`");
    }
    // ONNX Runtime cannot be kept to an instruction set.
    let Some(library) = library.filter(|_| std::env::var_os("ANYLANE_CAPABILITIES").is_none()) else { return Ok(()) };
    let race = Race { session, table, environment: ort::init_from(&library)?.build()? };
    models.map_or(Ok(()), |models| layers::rows(&race, two_threads, &models))?;
    zoo.map_or(Ok(()), |zoo| zoo::rows(&race, &zoo).and_then(|()| decoding::rows(&race, &zoo)))
}

impl Race<'_> {
    /// The peer's session for the model in a folder.
    fn peer(&self, folder: &Path) -> Outcome<ort::session::Session> {
        let builder =
            ort::session::Session::builder(&self.environment)?.with_optimization_level(GraphOptimizationLevel::All)?;
        Ok(builder.with_intra_threads(1)?.commit_from_file(folder.join("model.onnx"))?)
    }
}

/// A copy of a tensor for the peer.
fn theirs(tensor: &Tensor) -> Outcome<DynValue> {
    macro_rules! typed {
        ($($dtype:ident $element:ty),*) => {
            match tensor.dtype() {
                $(DType::$dtype => {
                    let mut value = ort::value::Tensor::<$element>::new(&Default::default(), tensor.shape())?;
                    value.extract_tensor_mut().1.copy_from_slice(&tensor.to_vec()?);
                    Ok(value.into_dyn())
                })*
                other => Err(format!("an input holds {other}").into()),
            }
        };
    }
    typed!(F32 f32, I32 i32, I64 i64, U8 u8, Bool bool)
}
