//! The tensors that a model stores, in its own file or in others beside it.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use anylane_core::{ErrorExt, Result};
use anylane_runtime::Session;

use crate::files::{Source, damaged};
use crate::gemm::blocks::unpacked;
use crate::layout::{Shape, volume};
use crate::proto::types::dtype_of;
use crate::{DType, Tensor, proto};

/// Tensors may share the bytes of a file, but not so often that a small file fills the memory.
const MOST_READINGS: u64 = 8;

/// The files that a model may read.
pub(super) struct Folder {
    model: PathBuf,
    path: PathBuf,
    /// Where links lead: the folder, and that of the model's own file, as in the cache of a model hub.
    real: Vec<PathBuf>,
    /// The bytes taken from each file.
    taken: HashMap<PathBuf, u64>,
}

/// The shape, the type, and the number of bytes.
pub(super) fn claims(stored: &proto::Tensor) -> Result<(Shape, DType, usize)> {
    let impossible = || damaged(format_args!("the tensor {:?} has an impossible shape", stored.name));
    let shape =
        stored.shape.iter().map(|&size| size.try_into().ok()).collect::<Option<Shape>>().ok_or_else(impossible)?;
    let dtype = dtype_of(stored.element.into())?;
    let bytes = volume(&shape).ok().and_then(|len| len.checked_mul(dtype.bits())).ok_or_else(impossible)?.div_ceil(8);
    Ok((shape, dtype, bytes))
}

fn entry<'a>(stored: &'a proto::Tensor, key: &str) -> Option<&'a str> {
    stored.external.iter().rfind(|entry| entry.key == key).map(|entry| entry.value.as_str())
}

impl Folder {
    pub fn of(model: &Path) -> Self {
        let folder = |file: &Path| {
            file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new(".")).to_owned()
        };
        let real = [folder(model).canonicalize(), model.canonicalize().map(|file| folder(&file))];
        Self {
            model: model.to_owned(),
            path: folder(model),
            real: real.into_iter().flatten().collect(),
            taken: HashMap::new(),
        }
    }

    /// The file that holds an external tensor.
    pub fn locate(&self, stored: &proto::Tensor) -> Result<PathBuf> {
        let location = entry(stored, "location").unwrap_or("");
        let refuse = |cause: &str| damaged(format_args!("the data of {:?} are in {location:?}, {cause}", stored.name));
        let outside = || refuse("which is outside the model's folder");
        if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        match self.path.join(location).canonicalize() {
            Err(error) => Err(refuse(&format!("which cannot be opened: {error}"))),
            Ok(real) if !self.real.iter().any(|folder| real.starts_with(folder)) => Err(outside()),
            Ok(real) if !real.is_file() => Err(refuse("which is not a file")),
            Ok(real) => Ok(real),
        }
    }

    pub fn read(&mut self, session: &Session, stored: &proto::Tensor) -> Result<Tensor> {
        let (shape, dtype, size) = claims(stored)?;
        if dtype.bits() >= 8 {
            return self.read_as(session, stored, &shape, dtype, size);
        }
        let bytes = self.read_as(session, stored, &[size], DType::U8, size)?;
        unpacked(&bytes, dtype.bits(), volume(&shape)?)?.bitcast(dtype)?.reshape(&shape)
    }

    fn read_as(
        &mut self,
        session: &Session,
        stored: &proto::Tensor,
        shape: &[usize],
        dtype: DType,
        size: usize,
    ) -> Result<Tensor> {
        let name = &stored.name;
        let mismatch = |held: usize| {
            damaged(format_args!("the tensor {name:?} of {dtype} and {shape:?} needs {size} bytes, and has {held}"))
        };
        if stored.skipped > 0 && !stored.is_external {
            let model = self.model.clone();
            return if stored.skipped == size as u64 {
                self.read_at(session, &model, stored.skipped_at, shape, dtype)
            } else {
                Err(mismatch(stored.skipped as usize))
            };
        }
        if stored.is_external {
            let number = |key: &str| {
                let malformed = |_| damaged(format_args!("the {key} of the tensor {name:?} is not a number"));
                entry(stored, key).map(|text| text.parse::<usize>().map_err(malformed)).transpose()
            };
            let (path, offset) = (self.locate(stored)?, number("offset")?.unwrap_or(0));
            if let Some(held) = number("length")?.filter(|&held| held != size) {
                return Err(mismatch(held));
            }
            return self
                .read_at(session, &path, offset as u64, shape, dtype)
                .map_err(|error| error.within(path.display()));
        }
        let narrowed = |words: &mut dyn Iterator<Item = u64>| -> Vec<u8> {
            words.flat_map(|word| word.to_le_bytes().into_iter().take(dtype.size())).collect()
        };
        let bytes: &[u8] = match dtype {
            _ if !stored.raw.is_empty() => &stored.raw,
            DType::F32 => bytemuck::cast_slice(&stored.floats),
            DType::F64 => bytemuck::cast_slice(&stored.doubles),
            DType::I64 => bytemuck::cast_slice(&stored.longs),
            DType::U32 | DType::U64 => &narrowed(&mut stored.unsigned_longs.iter().copied()),
            _ => &narrowed(&mut stored.ints.iter().map(|&int| int as u64)),
        };
        if bytes.len() == size { Tensor::from_bytes(session, bytes, shape, dtype) } else { Err(mismatch(bytes.len())) }
    }

    fn read_at(
        &mut self,
        session: &Session,
        path: &Path,
        offset: u64,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Tensor> {
        let (mut source, size) = (Source::open_at(path, offset)?, (volume(shape)? * dtype.size()) as u64);
        source.require(size).and_then(|()| self.count_reading(path, size))?;
        source.tensor(session, shape, dtype)
    }

    fn count_reading(&mut self, path: &Path, size: u64) -> Result<()> {
        let taken = self.taken.entry(path.to_owned()).or_default();
        *taken += size;
        if *taken / MOST_READINGS > path.metadata().map_or(0, |metadata| metadata.len()) {
            bail!(damaged, "the tensors in it add up to more than {MOST_READINGS} times its size");
        }
        Ok(())
    }
}
