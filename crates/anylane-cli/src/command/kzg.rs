//! `anylane kzg`: commitments to Ethereum's blobs, and their proofs.

use std::io::Read;
use std::path::{Path, PathBuf};

use anylane::curve::bls12_381::{Fr, FrModulus};
use anylane::kzg::Ethereum;

use crate::console::{self, Progress};
use crate::failure::{Failure, Outcome};
use crate::leaves::scalar;
use crate::options::Options;
use crate::text;

const BLOB_BYTES: usize = 131_072;
/// From this many blobs on, precomputing the tables pays.
const PRECOMPUTE_FROM: usize = 16;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// A trusted_setup.txt, or the consensus specification's JSON [default: the mainnet's setup]
    #[arg(long, global = true, value_name = "FILE")]
    setup: Option<PathBuf>,
    /// Take blobs as raw bytes, even if they look like hexadecimal text
    #[arg(long, global = true)]
    raw: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the commitment to each blob
    Commit {
        /// Files of 131,072 bytes, raw or in hexadecimal; - for standard input
        #[arg(required = true)]
        blobs: Vec<PathBuf>,
    },
    /// Print the proof that ties a blob to its commitment; with --at, that of its value there, and then the value
    Prove {
        /// A file of 131,072 bytes, raw or in hexadecimal; - for standard input
        blob: PathBuf,
        /// A scalar, in decimal or 0x hexadecimal
        #[arg(long, value_name = "Z", value_parser = scalar::<FrModulus>)]
        at: Option<Fr>,
    },
    /// Print "valid", or print "invalid" and fail: for the proof of a blob, or with --at that of a value
    Verify {
        /// A file of 131,072 bytes, raw or in hexadecimal; - for standard input
        #[arg(required_unless_present = "at", conflicts_with_all = ["at", "value"])]
        blob: Option<PathBuf>,
        /// 48 bytes in hexadecimal
        #[arg(long, value_name = "HEX", value_parser = point)]
        commitment: [u8; 48],
        /// 48 bytes in hexadecimal
        #[arg(long, value_name = "HEX", value_parser = point)]
        proof: [u8; 48],
        /// A scalar, in decimal or 0x hexadecimal
        #[arg(long, value_name = "Z", value_parser = scalar::<FrModulus>, requires = "value")]
        at: Option<Fr>,
        /// The value there
        #[arg(long, value_name = "Y", value_parser = scalar::<FrModulus>, requires = "at")]
        value: Option<Fr>,
    },
}

fn point(text: &str) -> Result<[u8; 48], String> {
    let bytes = hex::decode(text::digits(text::unquoted(text))).map_err(|cause| cause.to_string())?;
    bytes.try_into().map_err(|bytes: Vec<u8>| format!("a point has 48 bytes, not {}", bytes.len()))
}

/// The bytes of hexadecimal text, in words that may each start with `0x` or stand in quotes.
fn unhex(path: &Path, contents: &[u8]) -> Outcome<Vec<u8>> {
    let mut digits = String::new();
    text::for_each_line(path, text::decoded(contents), |line| {
        let start = digits.len();
        digits.extend(line.split_whitespace().map(|word| text::digits(word.trim_matches(text::QUOTES))));
        let Some(stray) = digits[start..].chars().find(|digit| !digit.is_ascii_hexdigit()) else { return Ok(()) };
        let len = contents.len();
        Err(format!("{stray:?} is not a hexadecimal digit, and a raw blob has {BLOB_BYTES} bytes, not {len}"))
    })?;
    hex::decode(digits).map_err(|_| text::about(path, "it has an odd number of hexadecimal digits"))
}

fn read_blob(path: &Path, raw: bool) -> Outcome<Vec<u8>> {
    /// Several times what any spelling of a blob takes.
    const LONGEST: u64 = 16 << 20;
    let mut contents = Vec::new();
    let read = text::open(path)?.take(LONGEST).read_to_end(&mut contents);
    if read.map_err(|error| text::about(path, format_args!("cannot read it: {error}")))? as u64 == LONGEST {
        return Err(text::about(path, format_args!("it is far longer than a blob, which has {BLOB_BYTES} bytes")));
    }
    let is_hexadecimal = |byte: &u8| byte.is_ascii_hexdigit() || byte.is_ascii_whitespace() || b"xX\"'".contains(byte);
    match contents.len() {
        _ if raw => Ok(contents),
        BLOB_BYTES if contents.iter().all(is_hexadecimal) => Err(text::about(
            path,
            "it is half a blob in hexadecimal, or a raw one of such letters; for that, pass --raw",
        )),
        BLOB_BYTES => Ok(contents),
        _ => unhex(path, &contents),
    }
}

fn print(bytes: &[u8]) -> Outcome {
    console::result(format_args!("0x{}", hex::encode(bytes)))
}

pub fn run(options: &Options, Arguments { action, setup, raw }: &Arguments) -> Outcome {
    let session = options.open()?;
    let kzg = setup
        .as_ref()
        .map_or_else(|| Ethereum::mainnet(&session), |path| Ethereum::load(&session, text::input_path(path)))?;
    let kzg = kzg.precompute(matches!(action, Action::Commit { blobs } if blobs.len() >= PRECOMPUTE_FROM));
    let named = |path: &Path, error: anylane::Error| text::about(path, Failure::from(error));
    match action {
        Action::Commit { blobs } => {
            let progress = Progress::new(blobs.len());
            blobs.iter().try_for_each(|path| {
                progress.begin(path.display());
                print(&kzg.blob_to_kzg_commitment(&read_blob(path, *raw)?).map_err(|error| named(path, error))?)
            })
        }
        Action::Prove { blob: path, at: Some(z) } => {
            let proved = kzg.compute_kzg_proof(&read_blob(path, *raw)?, &z.to_be_bytes());
            let (proof, value) = proved.map_err(|error| named(path, error))?;
            print(&proof).and_then(|()| print(&value))
        }
        Action::Prove { blob: path, at: None } => {
            let blob = read_blob(path, *raw)?;
            let proof =
                kzg.blob_to_kzg_commitment(&blob).and_then(|commitment| kzg.compute_blob_kzg_proof(&blob, &commitment));
            print(&proof.map_err(|error| named(path, error))?)
        }
        Action::Verify { blob, commitment, proof, at, value } => {
            let is_valid = match blob {
                Some(path) => kzg
                    .verify_blob_kzg_proof(&read_blob(path, *raw)?, commitment, proof)
                    .map_err(|error| named(path, error))?,
                None => {
                    let [z, y] = [at, value].map(|scalar| scalar.expect("the call requires it").to_be_bytes());
                    kzg.verify_kzg_proof(commitment, &z, &y, proof)?
                }
            };
            console::result(if is_valid { "valid" } else { "invalid" })?;
            if is_valid { Ok(()) } else { Err(Failure::Message("the proof does not hold".into())) }
        }
    }
}
