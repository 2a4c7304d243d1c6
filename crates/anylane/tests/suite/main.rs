//! End-to-end tests of the public API. Most are written once and named for each executor.

#[macro_use]
mod support;

mod api;
mod arithmetic;
#[cfg(all(feature = "cuda", feature = "rocm", feature = "tensor", feature = "zk", target_os = "linux"))]
mod automatic;
#[cfg(all(feature = "blstrs-0_8", feature = "ark-0_6"))]
mod built;
mod casts;
mod compilers;
mod control;
#[cfg(feature = "zk")]
mod decoding;
#[cfg(all(feature = "cuda", feature = "rocm", feature = "tensor", target_os = "linux"))]
mod drivers;
mod elementary;
#[cfg(feature = "tensor")]
mod faults;
#[cfg(feature = "fhe")]
mod fhe;
mod groups;
mod layouts;
mod limits;
#[cfg(feature = "tensor")]
mod matmul;
#[cfg(feature = "tensor")]
mod matrix;
mod misuse;
#[cfg(feature = "tensor")]
mod onnx;
#[cfg(all(feature = "opencl", target_os = "linux"))]
mod opencl;
#[cfg(all(feature = "tensor", feature = "zk", feature = "fhe", target_os = "linux"))]
mod process;
mod random_programs;
#[cfg(all(feature = "glam-0_34", feature = "wgpu-31"))]
mod renderers;
mod sessions;
mod stand_in;
#[cfg(feature = "tensor")]
mod tensor;
#[cfg(feature = "zk")]
mod vectors;
#[cfg(feature = "zk")]
mod zk;
