//! `anylane run`: an ONNX model on NumPy files.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anylane::onnx::Model;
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

pub fn run(options: &Options, Arguments { model, input, output }: &Arguments) -> Outcome {
    let (session, progress) = (options.open()?, Progress::new(3));
    progress.begin("loading");
    let tensors =
        input.iter().map(|(_, file)| Tensor::load_npy(&session, input_path(file))).collect::<Result<Vec<_>, _>>()?;
    let loaded = Model::load(&session, model)?;
    let count = loaded.outputs().len();
    if is_standard(output) && count > 1 {
        return Err(Failure::Usage(format!("standard output takes one array, and the model has {count} outputs")));
    }
    // NumPy has no bf16, so that travels as f32.
    let ports = || loaded.inputs().iter().chain(loaded.optional_inputs());
    let takes_bf16 = |name: &str| ports().any(|port| port.name() == name && port.dtype() == DType::BF16);
    let typed = |((name, _), tensor): (&(String, _), Tensor)| {
        if takes_bf16(name) && tensor.dtype() == DType::F32 { tensor.cast(DType::BF16) } else { Ok(tensor) }
    };
    let tensors = input.iter().zip(tensors).map(typed).collect::<Result<Vec<_>, _>>()?;

    progress.begin("running");
    session.sync()?;
    let start = Instant::now();
    let results = loaded.run(&input.iter().map(|(name, _)| name.as_str()).zip(&tensors).collect::<Vec<_>>())?;
    session.sync()?;
    let time = Seconds(start.elapsed().as_secs_f64());
    console::message(format_args!("{} ran in {time} on {}", model.display(), describe(&session)));

    progress.begin("writing");
    let save = |path: &Path, result: &Tensor| {
        Output::new(path, &ARRAY)?.write(|file| result.write_npy(file).map_err(io::Error::other))
    };
    let stored =
        |result: &Tensor| if result.dtype() == DType::BF16 { result.cast(DType::F32) } else { Ok(result.clone()) };
    if is_standard(output) {
        return results.iter().try_for_each(|(_, result)| save(output, &stored(result)?));
    }
    create_directory(output)?;
    let mut taken = HashSet::new();
    for (name, result) in results.iter() {
        let (path, result) = (output.join(file_name(name, &mut taken)), stored(result)?);
        save(&path, &result)?;
        let (dtype, shape) = (result.dtype(), result.shape());
        console::result(format_args!("{}: {dtype}{shape:?} in {}", name.escape_debug(), path.display()))?;
    }
    Ok(())
}
