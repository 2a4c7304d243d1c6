//! `anylane merkle`: the root of a file of leaves.

use std::path::PathBuf;

use anylane::curve::bn254::Fr;
use anylane::zk::{Hasher, Instance, Watch};

use crate::console::{self, Progress};
use crate::failure::Outcome;
use crate::options::Options;
use crate::text;

#[derive(clap::Args)]
pub struct Arguments {
    /// A scalar of BN254 on each line, in decimal or 0x hexadecimal; - for standard input
    leaves: PathBuf,
    /// Whose Poseidon to use
    #[arg(long, ignore_case = true)]
    hash: Hash,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Hash {
    Circom,
    Gnark,
    Horizen,
    Noir,
}

pub fn run(options: &Options, Arguments { leaves: path, hash }: &Arguments) -> Outcome {
    let instance = match hash {
        Hash::Circom => Instance::PoseidonCircom,
        Hash::Gnark => Instance::Poseidon2Gnark,
        Hash::Horizen => Instance::Poseidon2Horizen,
        Hash::Noir => Instance::Poseidon2Noir,
    };
    let (hasher, mut leaves) = (Hasher::new(&options.open()?, instance)?, Vec::<Fr>::new());
    let progress = Progress::bar("reading");
    text::for_each_line(path, text::open(path)?, |line| {
        leaves.try_reserve(1).map_err(|_| "the host has no memory for more leaves")?;
        line.parse().map(|leaf| leaves.push(leaf)).map_err(|error: anylane::Error| error.message().into())
    })?;
    if leaves.is_empty() {
        return Err(text::about(path, "it holds no leaves"));
    }
    progress.name(format_args!("hashing {} leaves", leaves.len()));
    let root = hasher.merkle_root_with(&leaves, &Watch::new().on_progress(|done| progress.reach(done)))?;
    console::result(format_args!("{root:#066x}"))
}
