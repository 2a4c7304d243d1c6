//! Files of safetensors: the length of a header, the header in JSON, and the elements of each tensor in turn.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::Session;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::source::malformed;
use super::{Source, damaged, with_path, write, write_tensor};
use crate::{DType, Tensor};

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

fn stored(dtype: DType) -> Option<Dtype> {
    Some(match dtype {
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::U32 => Dtype::U32,
        DType::U64 => Dtype::U64,
        DType::I8 => Dtype::I8,
        DType::U8 => Dtype::U8,
        DType::Bool => Dtype::BOOL,
        DType::I16 => Dtype::I16,
        DType::U16 => Dtype::U16,
        DType::F8E4M3FN => Dtype::F8_E4M3,
        DType::F8E5M2 => Dtype::F8_E5M2,
        DType::F8E8M0 => Dtype::F8_E8M0,
        _ => return None,
    })
}

fn read_header(source: &mut Source) -> Result<Metadata> {
    let start = source.up_to(8)?;
    let length =
        u64::from_le_bytes(start[..].try_into().map_err(|_| damaged("the file is too short for safetensors"))?);
    if length > LONGEST_HEADER {
        let usual = "this is not a file of safetensors: it starts with no length of a header";
        return Err(damaged(Source::impostor(&start).unwrap_or(usual)));
    }
    serde_json::from_slice(&source.header(length)?).map_err(malformed)
}

/// Every tensor in a file of safetensors, by its name.
pub fn load_safetensors(session: &Session, path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    load_safetensors_with_metadata(session, path).map(|(tensors, _)| tensors)
}

/// As [`load_safetensors`], with the file's `__metadata__`, which [`save_safetensors_with_metadata`] takes.
pub fn load_safetensors_with_metadata(
    session: &Session,
    path: impl AsRef<Path>,
) -> Result<(BTreeMap<String, Tensor>, BTreeMap<String, String>)> {
    with_path("load_safetensors", path.as_ref(), || {
        let mut source = Source::open(path.as_ref())?;
        let header = read_header(&mut source)?;
        source.require(header.data_len() as u64)?;
        let mut entries = Vec::new();
        // The parser has checked that they fill the data in this order, with no gap and no overlap.
        for (info, name) in header.offset_keys().into_iter().filter_map(|name| Some((header.info(&name)?, name))) {
            let lacking =
                || Error::unsupported("read", format_args!("{name:?} holds {}, which a tensor cannot", info.dtype));
            let dtype =
                DType::EVERY.iter().copied().find(|&dtype| stored(dtype) == Some(info.dtype)).ok_or_else(lacking)?;
            entries.push((name, &info.shape, dtype));
        }
        let tensors = entries.into_iter().map(|(name, shape, dtype)| Ok((name, source.tensor(session, shape, dtype)?)));
        Ok((tensors.collect::<Result<_>>()?, header.metadata().clone().into_iter().flatten().collect()))
    })
}

/// Writes named tensors as a file of safetensors. A failure leaves an existing file as it was.
pub fn save_safetensors(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Tensor>)>,
) -> Result<()> {
    save_safetensors_with_metadata(path, tensors, &BTreeMap::new())
}

/// As [`save_safetensors`], with texts for the file's `__metadata__`.
pub fn save_safetensors_with_metadata(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Tensor>)>,
    metadata: &BTreeMap<String, String>,
) -> Result<()> {
    let named = tensors.into_iter().map(|(name, tensor)| (name.as_ref().to_owned(), tensor.borrow().clone()));
    save(path.as_ref(), named.collect(), metadata)
}

fn save(path: &Path, mut tensors: Vec<(String, Tensor)>, metadata: &BTreeMap<String, String>) -> Result<()> {
    const OPERATION: &str = "save_safetensors";
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    let repeated = tensors.windows(2).find(|pair| pair[0].0 == pair[1].0).map(|pair| &pair[0]);
    if let Some((name, _)) = repeated.or(tensors.iter().find(|(name, _)| name == "__metadata__")) {
        return Err(Error::argument(OPERATION, format_args!("the name {name:?} is taken")));
    }
    // With the widest first, every element is aligned.
    let of_size = |size| tensors.iter().filter(move |(_, tensor)| tensor.dtype().size() == size);
    let (mut in_order, mut end) = ([8, 4, 2, 1].into_iter().flat_map(of_size), 0usize);
    let entry = |(name, tensor): &(String, Tensor)| {
        let (start, shape) = (end, tensor.shape().to_vec());
        end = end.saturating_add(tensor.len().saturating_mul(tensor.dtype().size()));
        let lacking = || Error::argument(OPERATION, format_args!("{name:?} holds {}: `cast` it first", tensor.dtype()));
        Ok((
            name.clone(),
            TensorInfo { dtype: stored(tensor.dtype()).ok_or_else(lacking)?, shape, data_offsets: (start, end) },
        ))
    };
    let texts = (!metadata.is_empty()).then(|| metadata.clone().into_iter().collect());
    let header = Metadata::new(texts, in_order.clone().map(entry).collect::<Result<_>>()?)
        .map_err(|cause| Error::limit(OPERATION, cause))?;
    write(OPERATION, path, |mut file| {
        let mut text = serde_json::to_vec(&header)?;
        text.resize(text.len().next_multiple_of(8), b' ');
        file.write_all(&[&(text.len() as u64).to_le_bytes()[..], &text].concat())?;
        in_order.try_for_each(|(_, tensor)| write_tensor(&[], tensor, &mut file))
    })
}
