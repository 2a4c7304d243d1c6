//! `anylane run`: an ONNX model on NumPy files.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anylane::onnx::{Model, Outputs, Port, Value};
use anylane::tensor::{DType, Tensor};
use clap::builder::{OsStringValueParser, TypedValueParser};

use crate::console::{self, Progress};
use crate::failure::{Failure, Outcome};
use crate::options::{Options, describe};
use crate::output::{ARRAY, Output, create_directory};
use crate::text::{input_path, is_standard};
use crate::timing::Seconds;

/// The most bytes of an output's name in that of its file.
const LONGEST_NAME: usize = 200;

#[derive(clap::Args)]
pub struct Arguments {
    /// The model; any external data lie in its folder
    #[arg(value_name = "MODEL.onnx")]
    model: PathBuf,
    /// An input of the model, and its file; it may be repeated
    #[arg(short, long, value_name = "NAME=X.npy", num_args = 1.., value_parser = OsStringValueParser::new().try_map(named_file))]
    input: Vec<(String, PathBuf)>,
    /// The directory for NAME.npy of each output, which is created if need be; - for standard output, if there is one output
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Runs the model again, and prints the time that each operator takes
    #[arg(long)]
    profile: bool,
}

/// The type in which a file holds one that NumPy lacks.
fn stored(dtype: DType) -> DType {
    match dtype {
        DType::I4 | DType::I2 => DType::I8,
        DType::U4 | DType::U2 => DType::U8,
        DType::F16 | DType::F64 => dtype,
        _ if dtype.is_float() => DType::F32,
        _ => dtype,
    }
}

/// A file's array in the type of its port, if such a file is how that type is given. Floats are rounded.
fn typed(port: &Port, array: Tensor) -> Outcome<Tensor> {
    let read = match port.dtype() {
        DType::I16 => DType::I32,
        DType::U16 => DType::U32,
        other => stored(other),
    };
    if array.dtype() != read || read == port.dtype() {
        return Ok(array);
    }
    let narrow = array.cast(port.dtype())?;
    if !read.is_float() && narrow.cast(read)?.ne(&array)?.any_all()?.to_scalar()? {
        return Err(Failure::Usage(format!("the input {port} is given a number that its type does not hold")));
    }
    Ok(narrow)
}

/// Each tensor among the results. Those of a sequence are numbered.
fn arrays(results: &Outputs) -> Vec<(String, &Tensor)> {
    let mut arrays = Vec::new();
    for (name, value) in results.values() {
        match value {
            Value::Tensor(tensor) => arrays.push((name.to_owned(), tensor)),
            other => arrays.extend(other.tensors().iter().enumerate().map(|(at, part)| (format!("{name}.{at}"), part))),
        }
    }
    arrays
}

fn named_file(argument: OsString) -> Result<(String, PathBuf), &'static str> {
    let (name, file) = clap_lex::OsStrExt::split_once(&*argument, "=").ok_or("it is not NAME=X.npy")?;
    Ok((name.to_string_lossy().into_owned(), file.into()))
}

/// A name as that of a file which lies in the directory on any system, and is none of those `taken`.
fn file_name(name: &str, taken: &mut HashSet<String>) -> String {
    let is_special = |character: char| character.is_control() || "/\\:*?\"<>|".contains(character);
    let stem = name[..name.floor_char_boundary(LONGEST_NAME)].replace(is_special, "_");
    let numbered = (2..).map(|number| format!("{stem}-{number}"));
    // Some file systems ignore the case of letters.
    std::iter::once(stem.clone()).chain(numbered).find(|stem| taken.insert(stem.to_lowercase())).unwrap_or_default()
        + ".npy"
}

pub fn run(options: &Options, Arguments { model, input, output, profile }: &Arguments) -> Outcome {
    let (session, progress) = (options.open()?, Progress::new(3));
    progress.begin("loading");
    let tensors =
        input.iter().map(|(_, file)| Tensor::load_npy(&session, input_path(file))).collect::<Result<Vec<_>, _>>()?;
    let loaded = Model::load(&session, model)?;
    if is_standard(output) && !matches!(loaded.outputs(), [port] if !port.is_sequence()) {
        let ports = Vec::from_iter(loaded.outputs().iter().map(Port::to_string)).join("; ");
        return Err(Failure::Usage(format!("standard output takes one array, and the model has the outputs {ports}")));
    }
    let port = |name: &str| loaded.inputs().iter().chain(loaded.optional_inputs()).find(|port| port.name() == name);
    let tensors = input.iter().zip(tensors).map(|((name, _), array)| match port(name) {
        Some(port) => typed(port, array),
        None => Ok(array),
    });
    let tensors = tensors.collect::<Outcome<Vec<_>>>()?;
    let inputs: Vec<_> = input.iter().map(|(name, _)| name.as_str()).zip(&tensors).collect();

    progress.begin("running");
    session.sync()?;
    let start = Instant::now();
    let results = loaded.run(&inputs)?;
    session.sync()?;
    let time = Seconds(start.elapsed().as_secs_f64());
    console::message(format_args!("{} ran in {time} on {}", model.display(), describe(&session)));
    if *profile {
        console::message(loaded.profile(&inputs)?.1);
    }

    progress.begin("writing");
    let save = |path: &Path, result: &Tensor| {
        Output::new(path, &ARRAY)?.write(|file| result.write_npy(file).map_err(io::Error::other))
    };
    let stored = |result: &Tensor| result.cast(stored(result.dtype()));
    if is_standard(output) {
        return results.iter().try_for_each(|(_, result)| save(output, &stored(result)?));
    }
    create_directory(output)?;
    let mut taken = HashSet::new();
    for (name, result) in arrays(&results) {
        let (path, result) = (output.join(file_name(&name, &mut taken)), stored(result)?);
        save(&path, &result)?;
        let (dtype, shape) = (result.dtype(), result.shape());
        console::result(format_args!("{}: {dtype}{shape:?} in {}", name.escape_debug(), path.display()))?;
    }
    Ok(())
}
