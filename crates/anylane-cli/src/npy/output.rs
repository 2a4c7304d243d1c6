//! Writes a `.npy` file.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use npyz::{WriteOptions, WriterBuilder};

use super::element::Float;
use super::{CHUNK_BYTES, Values, element_count, named};
use crate::replace::replace;

/// Writes `values` in C order. A failure leaves an existing file as it was.
pub fn write(path: &Path, shape: &[usize], values: &Values) -> Result<(), String> {
    let written = match values {
        Values::F32(values) => write_array(path, shape, values),
        Values::F64(values) => write_array(path, shape, values),
    };
    written.map_err(|error| named(path, format_args!("cannot write it: {error}")))
}

fn write_array<T: Float>(path: &Path, shape: &[usize], values: &[T]) -> io::Result<()> {
    if element_count(shape) != Some(values.len()) {
        return Err(io::Error::other(format!("{} elements do not make the shape {shape:?}", values.len())));
    }
    replace(path, |file| encode(file, shape, values))
}

/// Writes the header through `npyz`, and the elements in chunks, since its writer takes them one at a time.
fn encode<T: Float>(mut file: &File, shape: &[usize], values: &[T]) -> io::Result<()> {
    let shape: Vec<u64> = shape.iter().map(|&length| length as u64).collect();
    let options = WriteOptions::new_header_only().dtype(T::default_dtype()).shape(&shape);
    file.write_all(&options.writer(Vec::new()).write_header_only()?)?;
    let mut buffer = [0; CHUNK_BYTES];
    for chunk in values.chunks(CHUNK_BYTES / size_of::<T>()) {
        let bytes = &mut buffer[..size_of_val(chunk)];
        T::to_native_bytes(chunk, bytes);
        file.write_all(bytes)?;
    }
    Ok(())
}
