//! Reading a file or a pipe without trusting the lengths in it.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;

use anylane_core::memory::{filled_vec, vec_with_capacity};
use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::Session;
use anylane_runtime::internal::context;

use crate::layout::volume;
use crate::{DType, Tensor};

pub(super) const TRUNCATED: &str = "the file is truncated: it ends inside its header";

pub(crate) fn damaged(cause: impl Display) -> Error {
    Error::file("read", cause)
}

pub(super) fn malformed(cause: impl Display) -> Error {
    damaged(format_args!("its header is malformed: {cause}"))
}

fn cannot_read(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => damaged("the file was truncated while it was being read"),
        _ => damaged(format_args!("cannot read it: {error}")),
    }
}

/// Runs an operation on a file, and puts the file's name into its failure.
pub(crate) fn with_path<T>(operation: &'static str, path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.within(path.display()).during(operation))
}

pub(crate) struct Source {
    reader: Box<dyn Read + Send + Sync>,
    /// The bytes from here to the end, unless it is a pipe.
    left: Option<u64>,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_at(path, 0)
    }

    pub fn open_at(path: &Path, offset: u64) -> Result<Self> {
        ensure!(!path.is_dir(), damaged, "this is a directory, not a file");
        let mut file = File::open(path).map_err(|error| damaged(format_args!("cannot open it: {error}")))?;
        let metadata = file.metadata().map_err(cannot_read)?;
        if offset > 0 {
            file.seek(SeekFrom::Start(offset.min(metadata.len()))).map_err(cannot_read)?;
        }
        Ok(Self { left: metadata.is_file().then(|| metadata.len().saturating_sub(offset)), reader: Box::new(file) })
    }

    /// Says what a file is that starts as something which people often get in place of their data.
    pub fn impostor(start: &[u8]) -> Option<&'static str> {
        let start = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).trim_ascii_start();
        Some(match start {
            _ if start.starts_with(b"version ") => {
                "this looks like a pointer of Git LFS; fetch the file with `git lfs pull`"
            }
            _ if start.starts_with(b"<!") || start.starts_with(b"<html") => {
                "this is a web page; download the file that it shows"
            }
            [b'P', b'K', 3, 4, ..] => "this is a ZIP archive, such as a checkpoint of PyTorch",
            _ => return None,
        })
    }

    /// Reads `limit` bytes, or fewer if the input ends first.
    pub fn up_to(&mut self, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = vec_with_capacity(self.left.map_or(0, |left| left.min(limit)) as usize)?;
        self.reader.by_ref().take(limit).read_to_end(&mut bytes).map_err(cannot_read)?;
        self.left = self.left.map(|left| left.saturating_sub(bytes.len() as u64));
        Ok(bytes)
    }

    /// Reads exactly `len` bytes of a header.
    pub fn header(&mut self, len: u64) -> Result<Vec<u8>> {
        Some(self.up_to(len)?).filter(|bytes| bytes.len() as u64 == len).ok_or_else(|| damaged(TRUNCATED))
    }

    /// Fails unless `claimed` bytes follow. A pipe is read to find out, so memory grows only with what arrives.
    pub fn require(&mut self, claimed: u64) -> Result<()> {
        if self.left.is_none() {
            let bytes = self.up_to(claimed)?;
            *self = Self { left: Some(bytes.len() as u64), reader: Box::new(Cursor::new(bytes)) };
        }
        let held = self.left.unwrap_or(0);
        ensure!(held >= claimed, damaged, "the file is truncated: it claims {claimed} bytes of data, but holds {held}");
        Ok(())
    }

    /// Reads a tensor whose bytes were [required](Self::require). Its elements are stored in `size` bytes each, at the
    /// start of the memory that `convert` then makes elements of.
    pub fn converted(
        &mut self,
        session: &Session,
        shape: &[usize],
        (dtype, size): (DType, usize),
        convert: &dyn Fn(&mut [u8]),
    ) -> Result<Tensor> {
        let len = volume(shape)?;
        let mut fill = |bytes: &mut [u8]| {
            self.reader.read_exact(&mut bytes[..len * size]).map_err(cannot_read).map(|()| convert(bytes))
        };
        if context(session).cores_for_work().is_some() && dtype != DType::Bool {
            // Unlike that of a result, this memory goes back to the system when it is dropped.
            let mut tensor = Tensor::zeros(session, shape, dtype)?;
            return fill(tensor.host_mut()?).map(|()| tensor);
        }
        let mut bytes = filled_vec(len * dtype.size(), 0)?;
        fill(&mut bytes).and_then(|()| Tensor::from_bytes(session, &bytes, shape, dtype))
    }

    /// As [`Self::converted`], for elements that are stored as they lie in memory.
    pub fn tensor(&mut self, session: &Session, shape: &[usize], dtype: DType) -> Result<Tensor> {
        self.converted(session, shape, (dtype, dtype.size()), &|_| ())
    }
}
