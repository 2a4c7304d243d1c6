//! `anylane merkle`: the root of a file of leaves.

use std::path::PathBuf;

use anylane::zk::{Hasher, Instance, Watch};

use crate::console::{self, Progress};
use crate::failure::Outcome;
use crate::leaves;
use crate::options::Options;

#[derive(clap::Args)]
pub struct Arguments {
    /// Scalars of BN254 in decimal or 0x hexadecimal, one on each line or as a JSON array; - for standard input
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
    let (hasher, progress) = (Hasher::new(&options.open()?, instance)?, Progress::bar("reading"));
    let leaves = leaves::read(path)?;
    progress.name(format_args!("hashing {} leaves", leaves.len()));
    let root = hasher.merkle_root_with(&leaves, &Watch::new().on_progress(|done| progress.reach(done)))?;
    console::result(format_args!("{root:#066x}"))
}
