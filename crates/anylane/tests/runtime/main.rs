//! Sessions, drivers and their faults, the untyped kernel, and the limits of a process.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

#[cfg(all(feature = "cuda", feature = "rocm", feature = "tensor", feature = "zk", target_os = "linux"))]
mod automatic;
#[cfg(all(feature = "cuda", feature = "rocm", feature = "tensor", target_os = "linux"))]
mod drivers;
#[cfg(feature = "tensor")]
mod faults;
#[cfg(all(feature = "opencl", target_os = "linux"))]
mod opencl;
#[cfg(all(feature = "tensor", feature = "zk", feature = "fhe", target_os = "linux"))]
mod process;
mod sessions;
mod untyped;
