//! Ranks the lines of a text file by how near their meaning is to that of a query, with all-MiniLM-L6-v2.
//!
//! Usage: `rank QUERY FILE [FOLDER]`. The folder holds `tokenizer.json` and `onnx/model.onnx`; without one, `curl`
//! fetches them from huggingface.co into `all-MiniLM-L6-v2`, once.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anylane::nn::{self, Metric};
use anylane::onnx::Model;
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};
use encoding_rs_io::DecodeReaderBytesBuilder;
use tokenizers::{Encoding, PaddingParams, Tokenizer};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const NAME: &str = "all-MiniLM-L6-v2";
const FILES: [&str; 2] = ["tokenizer.json", "onnx/model.onnx"];
const BATCH: usize = 32;

fn fetch(folder: &Path) -> Outcome {
    for file in FILES.into_iter().filter(|file| !folder.join(file).exists()) {
        let address = format!("https://huggingface.co/Xenova/{NAME}/resolve/main/{file}");
        eprintln!("fetching {address}");
        let partial = folder.join(format!("{file}.partial"));
        let status = Command::new("curl")
            .args(["--fail", "--location", "--create-dirs", &address, "--output"])
            .arg(&partial)
            .status();
        if !status.map_err(|error| format!("cannot run curl: {error}"))?.success() {
            return Err(format!("cannot fetch {address}").into());
        }
        fs::rename(partial, folder.join(file))?;
    }
    Ok(())
}

/// A vector for each text: the sum of its tokens' states.
fn embed(model: &Model, tokenizer: &Tokenizer, texts: &[&str]) -> Outcome<Tensor> {
    let encodings = tokenizer.encode_batch(texts.to_vec(), true)?;
    let tensor = |part: fn(&Encoding) -> &[u32]| {
        let values: Vec<i64> = encodings.iter().flat_map(part).map(|&value| value.into()).collect();
        Tensor::from_slice(model.session(), &values, &[texts.len(), encodings[0].len()])
    };
    let (ids, mask, types) =
        (tensor(Encoding::get_ids)?, tensor(Encoding::get_attention_mask)?, tensor(Encoding::get_type_ids)?);
    let outputs = model.run(&[("input_ids", &ids), ("attention_mask", &mask), ("token_type_ids", &types)])?;
    let states = outputs.get("last_hidden_state").ok_or("the model has no output last_hidden_state")?;
    Ok((states * &mask.cast(DType::F32)?.unsqueeze(-1)?)?.sum(&[1])?)
}

fn rank(query: &str, file: &Path, folder: Option<&Path>) -> Outcome {
    let mut text = String::new();
    let decoded =
        |bytes| DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes);
    fs::File::open(file)
        .and_then(|bytes| decoded(bytes).read_to_string(&mut text))
        .map_err(|error| format!("{}: {error}", file.display()))?;
    let mut lines: Vec<&str> = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).collect();
    // A batch is as long as its longest line.
    lines.sort_by_key(|line| line.len());

    let folder = folder.map_or_else(|| fetch(Path::new(NAME)).map(|()| Path::new(NAME)), Ok)?;
    let [vocabulary, weights] = FILES.map(|file| folder.join(file));
    let mut tokenizer =
        Tokenizer::from_file(&vocabulary).map_err(|error| format!("{}: {error}", vocabulary.display()))?;
    tokenizer.with_padding(Some(PaddingParams::default()));
    let model = Model::load(&Session::auto()?, weights)?;

    let (wanted, mut distances) = (embed(&model, &tokenizer, &[query])?, Vec::new());
    for batch in lines.chunks(BATCH) {
        distances.extend(nn::distances(&wanted, &embed(&model, &tokenizer, batch)?, Metric::Cosine)?.to_vec::<f32>()?);
    }
    let mut ranked: Vec<_> = distances.into_iter().zip(lines).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    match ranked.into_iter().try_for_each(|(distance, line)| writeln!(io::stdout(), "{:6.3}  {line}", 1.0 - distance)) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let ([query, file] | [query, file, _]) = &arguments[..] else {
        eprintln!("usage: rank QUERY FILE [FOLDER]");
        return ExitCode::from(2);
    };
    let outcome = rank(&query.to_string_lossy(), Path::new(file), arguments.get(2).map(Path::new));
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
