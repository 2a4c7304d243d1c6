//! The parts of the IR that `serde` cannot store as they are.

use std::cell::Cell;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A site is left out, so that the bytes do not depend on where the source lies.
#[track_caller]
pub(super) fn site() -> super::Site {
    std::panic::Location::caller()
}

/// Reads a block's instructions, unless it lies so deep that the stack might run out.
pub(super) fn nested<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<super::Instruction>, D::Error> {
    thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });
    let depth = DEPTH.replace(DEPTH.get() + 1);
    let read =
        if depth > super::Program::DEEPEST { Err(Error::custom("it is too deep")) } else { Vec::deserialize(from) };
    DEPTH.set(depth);
    read
}

/// A field is stored as its modulus.
pub(super) mod field {
    use std::sync::{Mutex, PoisonError};

    use super::*;
    use crate::ir::Montgomery;

    /// Each modulus that is read stays in memory for good.
    const MOST_FIELDS: usize = 4096;

    pub fn serialize<S: Serializer>(field: &&'static Montgomery, to: S) -> Result<S::Ok, S::Error> {
        field.modulus.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<&'static Montgomery, D::Error> {
        static KNOWN: Mutex<Vec<&'static Montgomery>> = Mutex::new(Vec::new());
        let modulus = Deserialize::deserialize(from)?;
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(field) = known.iter().find(|field| field.modulus == modulus) {
            return Ok(field);
        }
        let field = Montgomery::new(modulus).filter(|_| known.len() < MOST_FIELDS);
        let field = field.ok_or_else(|| Error::custom("a modulus is even, or one too many"))?;
        known.push(Box::leak(Box::new(field)));
        Ok(known[known.len() - 1])
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "super::FieldOperation")]
pub(super) enum FieldOperation {
    Add,
    Sub,
    Mul,
}

/// `smallvec`'s own feature for this would be turned on for every user of that crate in a build.
pub(super) mod values {
    use super::*;
    use crate::ir::Value;

    pub fn serialize<S: Serializer>(values: &[Value], to: S) -> Result<S::Ok, S::Error> {
        values.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: From<Vec<Value>>>(from: D) -> Result<T, D::Error> {
        Vec::deserialize(from).map(T::from)
    }
}
