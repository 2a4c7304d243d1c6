//! What a build script leaves for the program: kernels, each with the forms that were printed for it.
//!
//! The build script and the program share one version of this crate, so the bytes need not outlive it.

use std::collections::BTreeMap;

use anylane_codegen::{c_family, ptx, wgsl};
use anylane_core::{Error, Result};
use anylane_kernel::ir::Program;
use anylane_kernel::lang::Part;
use serde::{Deserialize, Serialize};

const HEADER: &[u8] = concat!("Anylane ", env!("CARGO_PKG_VERSION"), " program\n").as_bytes();

/// All that was built.
#[derive(Default, Serialize, Deserialize)]
pub struct Bundle {
    /// The library's kernels, by the names of their recipes.
    pub built_in: BTreeMap<String, Entry>,
    /// The user's traced kernels.
    pub named: BTreeMap<String, Entry>,
    /// The user's own source.
    pub appended: Appended,
}

/// One kernel.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// What was traced.
    pub program: Program,
    /// What was printed.
    pub forms: Forms,
    /// The parts of each parameter of its type.
    pub signature: Vec<Vec<Part>>,
    /// Whether it is a function whose inputs must have one length.
    pub aligned: bool,
}

/// A kernel as it was printed beforehand, for devices that have every feature but subgroups.
#[derive(Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Forms {
    pub ptx: Option<ptx::Module>,
    /// That PTX, assembled for several architectures.
    pub fatbin: Option<Vec<u8>>,
    pub opencl: Option<c_family::Source>,
    pub wgsl: Option<wgsl::Shader>,
}

/// The user's source, after the arithmetic that it may call.
#[derive(Serialize, Deserialize)]
pub struct Appended {
    /// The CUDA C++ as PTX, or why there is none.
    pub ptx: Result<String, String>,
    /// That PTX, assembled.
    pub fatbin: Option<Vec<u8>>,
    /// The OpenCL C, or why there is none.
    pub opencl: Result<String, String>,
}

impl Default for Appended {
    fn default() -> Self {
        let none = |language| Err(format!("the build appended no {language} source"));
        Self { ptx: none("CUDA"), fatbin: None, opencl: none("OpenCL") }
    }
}

impl Bundle {
    /// The bytes that a program embeds.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_extend(self, HEADER.to_vec()).map_err(|cause| Error::file("generate", cause))
    }

    /// Reads them.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let refusal = |cause: &str| Error::file("load program", format_args!("{cause}; run `cargo clean`"));
        let body = bytes.strip_prefix(HEADER).ok_or_else(|| refusal("another version of anylane-build made it"))?;
        postcard::from_bytes(body).map_err(|_| refusal("what anylane-build wrote is damaged"))
    }
}
