//! The kernel language on each executor.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod api;
mod arithmetic;
mod casts;
mod compilers;
mod control;
mod elementary;
mod groups;
mod layouts;
mod limits;
mod misuse;
mod random_programs;
#[cfg(all(feature = "glam-0_34", feature = "wgpu-31"))]
mod renderers;
mod watch;
