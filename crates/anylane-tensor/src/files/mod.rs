//! Tensors in files. Every error names the file and the cause.

mod npy;
mod safetensors;
mod source;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anylane_core::{Error, Result, file};

pub use self::npy::NpyFile;
pub use self::safetensors::{
    load_safetensors, load_safetensors_with_metadata, save_safetensors, save_safetensors_with_metadata,
};
pub(crate) use self::source::{Source, damaged, with_path};
use crate::Tensor;

const _: () = assert!(cfg!(target_endian = "little"), "files are read as they lie in memory");

/// Writes a file, so that a failure leaves an existing one as it was. `fill` may wrap an [`Error`] of its own.
fn write(operation: &'static str, path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> Result<()> {
    with_path(operation, path, || file::replace(path, fill).map_err(unwritable))
}

fn unwritable(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| damaged(format_args!("cannot write it: {error}")))
}

/// Writes `header` and the elements, once those have been read from the device.
fn write_tensor(header: &[u8], tensor: &Tensor, stream: &mut dyn Write) -> io::Result<()> {
    let write = |bytes: &[u8]| Ok(stream.write_all(header).and_then(|()| stream.write_all(bytes)));
    tensor.with_bytes(write).map_err(io::Error::other)?
}
