//! Operands in another library's types, as ours: where they lie if the layouts agree, and as a copy otherwise.

use std::any::Any;

use anylane_core::{Error, ErrorExt, Result};
use anylane_field::Fp;
use anylane_field::foreign::{Counterpart, PrimeField, view, view_mut};
use anylane_runtime::internal::context;
use anylane_runtime::values::{Data, DataMut};
use anylane_runtime::{Session, watch};

/// One thread converts at least this many values.
const PIECE: usize = 4096;

pub(crate) enum Own<'a, T> {
    Viewed(Data<'a, T>),
    Converted(Vec<T>),
}

impl<T: Copy> Own<'_, T> {
    pub fn data(&self) -> Data<'_, T> {
        match self {
            Self::Viewed(data) => *data,
            Self::Converted(values) => Data::Host(values),
        }
    }
}

/// `convert` of each value, on the session's threads.
pub(crate) fn converted<T: Sync, U: Send>(
    session: &Session,
    values: &[T],
    convert: impl Fn(&T) -> U + Sync,
) -> Result<Vec<U>> {
    watch::stage(0.0, || {
        context(session).cores().threads().collect(values.len(), PIECE, &|index| convert(&values[index]))
    })
}

/// A copy of `values` in our type.
pub(crate) fn copied<T: Counterpart>(session: &Session, values: &[T]) -> Result<Vec<T::Own>> {
    view(values).map_or_else(|| converted(session, values, T::to_own), |own| converted(session, own, |&value| value))
}

/// A copy of `values` for a linear map, whose results [`store`] takes back.
pub(crate) fn load<F: PrimeField>(session: &Session, values: &[F]) -> Result<Vec<Fp<F::Modulus>>> {
    if F::shares_layout() { copied(session, values) } else { converted(session, values, F::to_multiple) }
}

pub(crate) fn store<F: PrimeField>(session: &Session, results: &[Fp<F::Modulus>], values: &mut [F]) -> Result<()> {
    if let Some(own) = view_mut(values) {
        own.copy_from_slice(results);
        return Ok(());
    }
    context(session).cores().threads().for_chunks(values, PIECE, &|first, values| {
        values.iter_mut().zip(&results[first..]).for_each(|(value, &result)| *value = F::from_multiple(result));
        Ok(())
    })
}

/// Only our own types can be a buffer's elements, so this is never met.
fn foreign_buffer() -> Error {
    Error::internal("convert", "a buffer holds another library's type")
}

pub(crate) fn own<'a, T: Counterpart>(session: &Session, data: Data<'a, T>) -> Result<Own<'a, T::Own>> {
    match data {
        Data::Device(buffer) => {
            Ok(Own::Viewed(Data::Device((buffer as &dyn Any).downcast_ref().ok_or_else(foreign_buffer)?)))
        }
        Data::Host(values) => match view(values) {
            Some(own) => Ok(Own::Viewed(Data::Host(own))),
            None => converted(session, values, T::to_own).map(Own::Converted),
        },
    }
}

/// Applies a linear `map` to `data`.
pub(crate) fn update<F: PrimeField>(
    session: &Session,
    data: DataMut<'_, F>,
    map: impl FnOnce(DataMut<'_, Fp<F::Modulus>>) -> Result<()>,
) -> Result<()> {
    match data {
        DataMut::Device(buffer) => {
            map(DataMut::Device((buffer as &mut dyn Any).downcast_mut().ok_or_else(foreign_buffer)?))
        }
        DataMut::Host(values) => {
            if let Some(own) = view_mut(values) {
                return map(DataMut::Host(own));
            }
            let mut copy = load(session, values)?;
            map(DataMut::Host(&mut copy)).and_then(|()| store(session, &copy, values))
        }
    }
}
