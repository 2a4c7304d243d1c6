//! Tests the shared object through its C functions, each test in a process of its own.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

#[macro_use]
mod harness;

mod blas;
mod compiled;
mod driver;
mod instructions;
mod refusals;
