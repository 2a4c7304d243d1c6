//! Streams a language model's likeliest continuation of a prompt.
//!
//! Usage: `generate FOLDER PROMPT [TOKENS]`. The folder holds `tokenizer.json` and `model.onnx`, a decoder with a cache of
//! keys as Optimum or ONNX Runtime's model builder writes it.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use anylane::onnx::{Model, Port};
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};
use tokenizers::Tokenizer;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const PAST: &str = "past_key_values";
const USUAL_TOKENS: usize = 64;

/// A model, and the keys and values of the tokens that it has seen.
struct Decoder<'a> {
    model: &'a Model,
    cache: Vec<(&'a str, Tensor)>,
    seen: usize,
}

impl<'a> Decoder<'a> {
    fn new(model: &'a Model, stated_depth: Option<usize>) -> Outcome<Self> {
        let empty = |port: &'a Port| -> Outcome<_> {
            let sizes = match port.shape() {
                Some(&[_, heads, _, depth]) => heads.zip(depth.or(stated_depth)),
                _ => None,
            };
            let Some((heads, depth)) = sizes else {
                return Err(format!("{port} does not say how many heads it has, and how deep they are").into());
            };
            Ok((port.name(), Tensor::zeros(model.session(), &[1, heads, 0, depth], port.dtype())?))
        };
        let cache = model
            .inputs()
            .iter()
            .filter(|port| port.name().starts_with(PAST))
            .map(empty)
            .collect::<Outcome<Vec<_>>>()?;
        if cache.is_empty() {
            return Err(format!("the model takes no {PAST}").into());
        }
        Ok(Self { model, cache, seen: 0 })
    }

    /// Shows it more tokens, and gives the likeliest next one.
    fn next(&mut self, tokens: &[u32]) -> Outcome<u32> {
        let (session, all) = (self.model.session(), self.seen + tokens.len());
        let fresh = [
            ("input_ids", Tensor::from_slice(session, tokens, &[1, tokens.len()])?.cast(DType::I64)?),
            ("attention_mask", Tensor::ones(session, &[1, all], DType::I64)?),
            ("position_ids", Tensor::arange(session, self.seen as i64, all as i64, 1)?.unsqueeze(0)?),
        ];
        let taken = fresh.iter().filter(|(name, _)| self.model.inputs().iter().any(|port| port.name() == *name));
        let outputs =
            self.model.run(&Vec::from_iter(taken.chain(&self.cache).map(|(name, tensor)| (*name, tensor))))?;
        let output = |name: &str| outputs.get(name).ok_or_else(|| format!("the model has no output {name}"));
        // Each of these has grown where it was.
        for (name, past) in &mut self.cache {
            *past = output(&name.replace(PAST, "present"))?.clone();
        }
        self.seen = all;
        Ok(output("logits")?.slice(1, tokens.len() - 1..)?.argmax_all()?.to_scalar::<i64>()?.try_into()?)
    }
}

/// The model builder leaves the depth of a head out of the model, and writes it beside it.
fn head_size(folder: &Path) -> Option<usize> {
    let config: serde_json::Value = serde_json::from_slice(&fs::read(folder.join("genai_config.json")).ok()?).ok()?;
    config["model"]["decoder"]["head_size"].as_u64()?.try_into().ok()
}

fn generate(folder: &Path, prompt: &str, most: usize) -> Outcome {
    let vocabulary = folder.join("tokenizer.json");
    let tokenizer = Tokenizer::from_file(&vocabulary).map_err(|error| format!("{}: {error}", vocabulary.display()))?;
    let mut tokens = tokenizer.encode(prompt, true)?.get_ids().to_vec();
    if tokens.is_empty() {
        return Err("the prompt is empty".into());
    }
    let model = Model::load(&Session::auto()?, folder.join("model.onnx"))?;
    let (mut decoder, mut text, mut out) =
        (Decoder::new(&model, head_size(folder))?, tokenizer.decode_stream(false), io::stdout());
    let special = tokenizer.get_added_tokens_decoder();
    for _ in 0..most {
        let token = decoder.next(&tokens)?;
        if special.get(&token).is_some_and(|token| token.special) {
            break;
        }
        write!(out, "{}", text.step(token)?.unwrap_or_default()).and_then(|()| out.flush())?;
        tokens = vec![token];
    }
    Ok(writeln!(out)?)
}

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let most = arguments.get(2).map_or(Some(USUAL_TOKENS), |count| count.to_str()?.parse().ok());
    let ([folder, prompt] | [folder, prompt, _], Some(most)) = (&arguments[..], most) else {
        eprintln!("usage: generate FOLDER PROMPT [TOKENS]");
        return ExitCode::from(2);
    };
    let outcome = generate(Path::new(folder), &prompt.to_string_lossy(), most);
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
