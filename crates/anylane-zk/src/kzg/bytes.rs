//! The sizes of EIP-4844 and EIP-7594, and their byte strings as scalars and points.

use anylane_core::{Error, ErrorExt, Result, memory};
use anylane_field::curve::bls12_381::{Fr, G1Affine};
use anylane_runtime::Session;

use crate::pairing::compressed::{decode_each, decode_one};

/// The scalars in a blob.
pub(super) const BLOB: usize = 4096;
/// The scalars in a cell.
pub(super) const CELL: usize = 64;
/// The cells of a blob that is extended to twice its length.
pub(super) const CELLS: usize = 2 * BLOB / CELL;
pub(super) const SCALAR_BYTES: usize = 32;

/// Appends the `len` scalars of `bytes`, which is a `name`.
pub(super) fn read_scalars(name: &str, bytes: &[u8], len: usize, scalars: &mut Vec<Fr>) -> Result<()> {
    if bytes.len() != len * SCALAR_BYTES {
        let cause = format_args!("a {name} has {} bytes, not {}", len * SCALAR_BYTES, bytes.len());
        return Err(Error::encoding("kzg", cause));
    }
    for (index, bytes) in bytes.chunks(SCALAR_BYTES).enumerate() {
        scalars.push(
            Fr::from_be_bytes(bytes).map_err(|error| error.within(format_args!("element {index} of the {name}")))?,
        );
    }
    Ok(())
}

/// The scalars of all of `strings`, end to end.
pub(super) fn read_all(name: &str, strings: &[&[u8]], len: usize) -> Result<Vec<Fr>> {
    let mut scalars = memory::vec_with_capacity(strings.len().saturating_mul(len))?;
    for (index, bytes) in strings.iter().enumerate() {
        read_scalars(name, bytes, len, &mut scalars).map_err(at(index, strings.len()))?;
    }
    Ok(scalars)
}

pub(super) fn read_scalar(name: &str, bytes: &[u8]) -> Result<Fr> {
    Fr::from_be_bytes(bytes).map_err(|error| error.within(name))
}

pub(super) fn read_point(name: &str, bytes: &[u8]) -> Result<G1Affine> {
    decode_one(bytes).map_err(|error| error.within(format_args!("the {name}")))
}

pub(super) fn read_points(session: &Session, name: &str, encodings: &[&[u8]]) -> Result<Vec<G1Affine>> {
    let named = |(index, point): (usize, Result<_>)| {
        point.map_err(|error| at(index, encodings.len())(error.within(format_args!("the {name}"))))
    };
    decode_each(session, encodings)?.into_iter().enumerate().map(named).collect()
}

/// Gives an error the index of its item, unless that is the only one.
pub(super) fn at(index: usize, len: usize) -> impl Fn(Error) -> Error {
    move |error| if len == 1 { error } else { error.at(index) }
}
