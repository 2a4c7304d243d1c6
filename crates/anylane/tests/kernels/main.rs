//! The kernel language on each executor.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod api;
mod arithmetic;
mod atomics;
mod casts;
mod compilers;
mod control;
mod elementary;
mod grids;
mod groups;
mod layouts;
mod limits;
mod loops;
mod methods;
mod misuse;
mod parallel;
mod parts;
mod random_memory;
mod random_numbers;
mod random_programs;
#[cfg(all(feature = "glam-0_34", feature = "wgpu-31"))]
mod renderers;
mod reports;
mod sequences;
mod watch;
