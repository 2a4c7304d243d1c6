//! The commands.

mod bench;
mod check;
mod completions;
mod demo;
mod devices;
mod emit;
mod fhe;
mod groth16;
mod kzg;
mod matmul;
mod merkle;
mod run;

use crate::failure::Outcome;
use crate::options::Options;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run one job from each family of operations, checked and timed, and write julia.png
    Demo(demo::Arguments),
    /// List every device, and say why each other back end is absent
    Devices(devices::Arguments),
    /// Compare every kind of operation on the device with a reference in plain Rust
    Check(check::Arguments),
    /// Time operations on the device, beside its measured ceilings
    Bench(bench::Arguments),
    /// Print a built-in kernel in a GPU's language
    Emit(emit::Arguments),
    /// Multiply two NumPy files, as numpy.matmul does
    Matmul(matmul::Arguments),
    /// Run an ONNX model on NumPy files
    Run(run::Arguments),
    /// Make and verify Groth16 proofs from circom's files, as snarkjs does
    Groth16(groth16::Arguments),
    /// Print the root of a Merkle tree over a file of leaves
    Merkle(merkle::Arguments),
    /// Commit to Ethereum's blobs, and make and verify their proofs
    Kzg(kzg::Arguments),
    /// Run a circuit in Bristol Fashion on encrypted numbers, through files
    Fhe(fhe::Arguments),
    /// Print a script that completes this program's calls in a shell
    Completions(completions::Arguments),
}

impl Command {
    pub fn run(&self, options: &Options) -> Outcome {
        match self {
            Self::Demo(arguments) => demo::run(options, arguments),
            Self::Devices(arguments) => devices::run(options, arguments),
            Self::Check(arguments) => check::run(options, arguments),
            Self::Bench(arguments) => bench::run(options, arguments),
            Self::Emit(arguments) => emit::run(arguments),
            Self::Matmul(arguments) => matmul::run(options, arguments),
            Self::Run(arguments) => run::run(options, arguments),
            Self::Groth16(arguments) => groth16::run(options, arguments),
            Self::Merkle(arguments) => merkle::run(options, arguments),
            Self::Kzg(arguments) => kzg::run(options, arguments),
            Self::Fhe(arguments) => fhe::run(options, arguments),
            Self::Completions(arguments) => completions::run(arguments),
        }
    }
}
