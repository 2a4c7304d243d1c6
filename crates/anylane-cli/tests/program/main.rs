//! Runs the `anylane` program as a user would.

mod calls;
mod commands;
mod fhe;
mod kzg;
mod matmul;
mod merkle;
mod run;
mod support;
