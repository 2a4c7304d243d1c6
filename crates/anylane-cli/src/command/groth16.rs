//! `anylane groth16`: proofs from the files of circom and snarkjs.

use std::io::Read;
use std::path::{Path, PathBuf};

use anylane::Watch;
use anylane::groth16::{Proof, ProvingKey, PublicSignals, VerifyingKey, Witness};
use anylane::zk::Pool;

use crate::console::{self, Progress};
use crate::failure::{Failure, Outcome};
use crate::options::Options;
use crate::output::{Format, Output, PROOF, SIGNALS};
use crate::text::{self, about, input_path, is_standard};

/// That of a verification key with a million public signals.
const LONGEST_TEXT: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// Also print the arguments for snarkjs's Solidity verifier
    #[arg(long, global = true)]
    solidity: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write a proof, once it has been verified, and its public signals
    Prove {
        /// The proving key
        #[arg(value_name = "KEY.zkey")]
        key: PathBuf,
        /// The witness; - for standard input
        #[arg(value_name = "WITNESS.wtns")]
        witness: PathBuf,
        /// The file for the proof; - for standard output
        #[arg(value_name = "PROOF.json")]
        proof: PathBuf,
        /// The file for the public signals
        #[arg(value_name = "PUBLIC.json")]
        public: PathBuf,
        /// Share the work among the CPU and every card of CUDA and ROCm
        #[arg(long)]
        pool: bool,
    },
    /// Print "valid", or print "invalid" and fail
    Verify {
        /// What `snarkjs zkey export verificationkey` writes
        #[arg(value_name = "VERIFICATION_KEY.json")]
        key: PathBuf,
        /// The public signals
        #[arg(value_name = "PUBLIC.json")]
        public: PathBuf,
        /// The proof; - for standard input
        #[arg(value_name = "PROOF.json")]
        proof: PathBuf,
    },
}

/// The text of a file, or just its start if no JSON begins so.
fn json(path: &Path) -> Outcome<String> {
    let (mut source, mut bytes) = (text::decoded(text::open(path)?), Vec::new());
    let unreadable = |error| about(path, format_args!("cannot read it: {error}"));
    source.by_ref().take(4096).read_to_end(&mut bytes).map_err(unreadable)?;
    if matches!(bytes.trim_ascii_start(), [] | [b'{' | b'[', ..]) {
        source.take(LONGEST_TEXT).read_to_end(&mut bytes).map_err(unreadable)?;
    }
    if bytes.len() as u64 > LONGEST_TEXT {
        return Err(about(path, format_args!("it is longer than {LONGEST_TEXT} bytes")));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn read<T>(path: &Path, parse: fn(&str) -> anylane::Result<T>) -> Outcome<T> {
    parse(&json(path)?).map_err(|error| about(path, error.message()))
}

/// Whether they name one file, which need not exist yet.
fn is_same(a: &Path, b: &Path) -> bool {
    let real = |path: &Path| {
        path.canonicalize()
            .ok()
            .or_else(|| Some(anylane_core::file::directory_of(path).canonicalize().ok()?.join(path.file_name()?)))
    };
    !is_standard(a) && real(a).is_some_and(|a| (a.is_file() || !a.exists()) && Some(a) == real(b))
}

/// A circuit's inputs and its verification key are JSON too, and are never replaced.
fn output<'a, T>(path: &'a Path, format: &Format, parse: fn(&str) -> anylane::Result<T>) -> Outcome<Output<'a>> {
    let output = Output::new(path, format)?;
    let old = if path.is_file() && !is_standard(path) { json(path)? } else { String::new() };
    match (serde_json::from_str::<&serde_json::value::RawValue>(&old), parse(&old)) {
        (Ok(_), Err(error)) if !matches!(old.trim(), "{}" | "[]") => {
            Err(about(path, format_args!("{}, and is not overwritten", error.message())))
        }
        _ => Ok(output),
    }
}

fn prove(
    options: &Options,
    paths @ [key, witness, proof, public]: [&PathBuf; 4],
    pooled: bool,
) -> Outcome<(Proof, PublicSignals)> {
    for (at, output) in paths.into_iter().enumerate().skip(2) {
        if paths[..at].iter().any(|other| is_same(output, other)) {
            return Err(Failure::Usage(format!(
                "{} is named twice, and an output may replace no other file of the call",
                output.display()
            )));
        }
    }
    let (session, progress) = (options.open()?, Progress::bar("proving"));
    let (key, witness) =
        (ProvingKey::open(&session, input_path(key), usize::MAX)?, Witness::load(input_path(witness))?);
    let outputs = [output(proof, &PROOF, Proof::from_json)?, output(public, &SIGNALS, PublicSignals::from_json)?];
    let made = Watch::new()
        .on_progress(|done| progress.reach(done))
        .run(|| if pooled { key.prove_on(&mut Pool::auto()?, &witness) } else { key.prove(&witness) })?;
    drop(progress);
    for (output, text) in outputs.iter().zip([made.0.to_json(), made.1.to_json()]) {
        output.write(|file| file.write_all(text.as_bytes()))?;
    }
    Ok(made)
}

pub fn run(options: &Options, Arguments { action, solidity }: &Arguments) -> Outcome {
    let (proof, public) = match action {
        Action::Prove { key, witness, proof, public, pool } => prove(options, [key, witness, proof, public], *pool)?,
        Action::Verify { key, public, proof } => {
            let key = read(key, VerifyingKey::from_json)?;
            let (public, proof) = (read(public, PublicSignals::from_json)?, read(proof, Proof::from_json)?);
            let verdict = key.verify(&public, &proof);
            console::result(if matches!(verdict, Ok(true)) { "valid" } else { "invalid" })?;
            if !verdict? {
                return Err(Failure::Message("the proof does not hold".into()));
            }
            (proof, public)
        }
    };
    if *solidity { console::result(proof.solidity_arguments(&public)) } else { Ok(()) }
}
