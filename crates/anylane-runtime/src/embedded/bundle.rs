//! What a build script leaves for the program: kernels, each with the forms that were printed for it.
//!
//! The build script and the program share one version of this crate, so the bytes need not outlive it.

use std::collections::BTreeMap;

use anylane_core::{Error, ErrorExt, Result};
use anylane_kernel::ir::Program;
use anylane_kernel::lang::Part;
use serde::{Deserialize, Serialize};

pub use crate::traced::{Appended, Forms};

const HEADER: &[u8] = concat!("Anylane ", env!("CARGO_PKG_VERSION"), " program\n").as_bytes();

/// All that was built.
#[derive(Default, Serialize, Deserialize)]
pub struct Bundle {
    /// The library's kernels, by the keys of their recipes.
    pub built_in: BTreeMap<Vec<u8>, Entry>,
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
