//! Runs the `anylane` program as a user would.

mod calls;
mod commands;
mod fhe;
mod groth16;
mod kzg;
#[cfg(target_os = "linux")]
mod limits;
mod matmul;
mod merkle;
mod run;
mod support;
