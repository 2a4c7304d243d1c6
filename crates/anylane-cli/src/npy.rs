//! Reads and writes NumPy's `.npy` files; every error message names the file and the cause.

mod element;
mod header;
mod order;
mod output;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use self::element::Float;
use self::header::Header;
pub use self::output::write;

/// The bytes that are read or written at once: a whole number of any element.
const CHUNK_BYTES: usize = 64 << 10;

/// The elements of an array, in C order.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    F32(Vec<f32>),
    F64(Vec<f64>),
}

/// The type that elements are converted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Single,
    Double,
}

/// An open file whose header is parsed, and which holds as much data as the header claims.
pub struct File {
    path: PathBuf,
    header: Header,
    data: Box<dyn Read + Send>,
}

impl File {
    /// Opens a file or a pipe. Whatever follows the first array is ignored, as `numpy.load` ignores it.
    pub fn open(path: &Path) -> Result<Self, String> {
        let (header, data) = open(path).map_err(|cause| named(path, cause))?;
        Ok(Self { path: path.to_owned(), header, data })
    }

    /// The length of each axis; empty for a scalar.
    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// Reads the elements in C order, each rounded to the nearest value of `precision`.
    pub fn read(mut self, precision: Precision) -> Result<Values, String> {
        let values = match precision {
            Precision::Single => self.read_as().map(Values::F32),
            Precision::Double => self.read_as().map(Values::F64),
        };
        values.map_err(|cause| named(&self.path, cause))
    }

    fn read_as<T: Float>(&mut self) -> Result<Vec<T>, String> {
        let Header { element, shape, fortran_order, data_bytes, .. } = &self.header;
        let mut values = with_capacity(data_bytes / element.size())?;
        let mut chunk = [0; CHUNK_BYTES];
        for start in (0..*data_bytes).step_by(CHUNK_BYTES) {
            let bytes = &mut chunk[..CHUNK_BYTES.min(data_bytes - start)];
            self.data.read_exact(bytes).map_err(|error| match error.kind() {
                std::io::ErrorKind::UnexpectedEof => "the file was truncated while it was being read".to_owned(),
                _ => cannot_read(error),
            })?;
            element.convert(bytes, &mut values);
        }
        if *fortran_order { order::from_fortran(shape, values) } else { Ok(values) }
    }
}

/// The precision of a product of two files: NumPy's `result_type` where that is a float, with `f16` computed as
/// `f32`, and double precision where neither file holds floats.
pub fn promote(a: &File, b: &File) -> Precision {
    let (a, b) = (a.header.element, b.header.element);
    if (a.is_float() || b.is_float()) && a.fits_single() && b.fits_single() {
        Precision::Single
    } else {
        Precision::Double
    }
}

fn open(path: &Path) -> Result<(Header, Box<dyn Read + Send>), String> {
    if path.is_dir() {
        return Err("this is a directory, not a .npy file".to_owned());
    }
    let mut file = std::fs::File::open(path).map_err(|error| format!("cannot open it: {error}"))?;
    let metadata = file.metadata().map_err(cannot_read)?;
    let header = Header::read(&mut file)?;
    let claimed = header.data_bytes as u64;
    let (held, data): (u64, Box<dyn Read + Send>) = if metadata.is_file() {
        (metadata.len().saturating_sub(header.data_offset), Box::new(file))
    } else {
        // A pipe's length is known only by reading it, so memory grows with what arrives, not with what is claimed.
        let bytes = read_up_to(&mut file, claimed)?;
        (bytes.len() as u64, Box::new(Cursor::new(bytes)))
    };
    if held < claimed {
        let shape = &header.shape;
        return Err(format!(
            "the file is truncated: its header claims {claimed} bytes of data for shape {shape:?}, but it holds {held}"
        ));
    }
    Ok((header, data))
}

/// Reads `limit` bytes, or fewer if the input ends first.
fn read_up_to(input: &mut impl Read, limit: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    input.take(limit).read_to_end(&mut bytes).map_err(cannot_read)?;
    Ok(bytes)
}

fn with_capacity<T>(count: usize) -> Result<Vec<T>, String> {
    let mut values = Vec::new();
    values.try_reserve_exact(count).map_err(|_| format!("there is not enough memory for its {count} elements"))?;
    Ok(values)
}

/// The number of elements in `shape`, unless its axes other than the empty ones multiply past `usize`.
fn element_count(shape: &[usize]) -> Option<usize> {
    let product = shape.iter().try_fold(1usize, |product, &length| product.checked_mul(length.max(1)))?;
    Some(if shape.contains(&0) { 0 } else { product })
}

fn cannot_read(error: std::io::Error) -> String {
    format!("cannot read it: {error}")
}

fn named(path: &Path, cause: impl Display) -> String {
    format!("{}: {cause}", path.display())
}
