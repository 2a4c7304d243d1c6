//! NumPy's `.npy` files.

mod element;
mod header;

use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::Session;

use self::header::Header;
use super::{Source, unwritable, with_path, write, write_tensor};
use crate::layout::Shape;
use crate::{DType, Tensor};

/// A `.npy` file or a pipe whose header has been read, and which holds as much data as that claims.
///
/// It may be in either order of axes and of bytes. Whatever follows the first array is ignored, as in `numpy.load`.
pub struct NpyFile {
    path: PathBuf,
    header: Header,
    source: Source,
}

impl NpyFile {
    /// Opens the file, without reading its elements.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        with_path("load_npy", path, || {
            let mut source = Source::open(path)?;
            let header = Header::read(&mut source)?;
            source.require(header.data_bytes as u64).map(|()| Self { path: path.to_owned(), header, source })
        })
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    /// The type that it is read as: its own, but that integers of 16 bits get 32.
    pub fn dtype(&self) -> DType {
        self.header.element.dtype
    }

    /// The bytes that an element takes in the file.
    pub fn element_size(&self) -> usize {
        self.header.element.size
    }

    /// Reads the elements into a session.
    pub fn read(mut self, session: &Session) -> Result<Tensor> {
        let Header { element, shape, fortran_order, .. } = &self.header;
        let mut axes: Shape = (0..shape.len()).collect();
        if *fortran_order {
            axes.reverse();
        }
        with_path("load_npy", &self.path, || {
            let stored: Shape = axes.iter().map(|&axis| shape[axis]).collect();
            let convert = |bytes: &mut [u8]| element.convert(bytes);
            let tensor = self.source.converted(session, &stored, (element.dtype, element.size), &convert)?;
            tensor.view(tensor.layout.permuted(axes)).contiguous()
        })
    }
}

impl fmt::Debug for NpyFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NpyFile<{}>{:?} at {}", self.dtype(), self.shape(), self.path.display())
    }
}

impl Tensor {
    /// Reads a `.npy` file, as [`NpyFile`] does.
    pub fn load_npy(session: &Session, path: impl AsRef<Path>) -> Result<Self> {
        NpyFile::open(path)?.read(session)
    }

    /// Writes a `.npy` file, which can hold every type that NumPy has. A failure leaves an existing file as it was.
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let header = self.npy_header("save_npy")?;
        write("save_npy", path.as_ref(), |mut file| write_tensor(&header, self, &mut file))
    }

    /// Writes the bytes of a `.npy` file to a stream.
    pub fn write_npy(&self, mut stream: impl Write) -> Result<()> {
        let header = self.npy_header("write_npy")?;
        write_tensor(&header, self, &mut stream).map_err(|error| unwritable(error).during("write_npy"))
    }

    fn npy_header(&self, operation: &'static str) -> Result<Vec<u8>> {
        let lacking = || {
            Error::argument(
                operation,
                format_args!(
                    "NumPy has no {}: cast to {}, or save as safetensors",
                    self.dtype(),
                    self.dtype().widened()
                ),
            )
        };
        Ok(header::write(&element::type_string(self.dtype()).ok_or_else(lacking)?, self.shape()))
    }
}
