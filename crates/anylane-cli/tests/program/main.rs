//! Runs the `anylane` program as a user would.

mod calls;
mod commands;
mod matmul;
mod support;
