//! The lists that batch calls are given.

use anylane_core::{Error, ErrorExt, Result};

/// The one length of some lists, each given with a name for its items.
pub(crate) fn same_lengths<const N: usize>(operation: &'static str, lists: [(&str, usize); N]) -> Result<usize> {
    let (name, len) = lists[0];
    match lists.into_iter().find(|list| list.1 != len) {
        Some((other, count)) => {
            Err(Error::argument(operation, format_args!("there are {len} {name} and {count} {other}")))
        }
        None => Ok(len),
    }
}

/// The caller's byte strings as slices, so that what follows is compiled once.
#[cfg(feature = "signatures")]
pub(crate) fn borrow_all(strings: &[impl AsRef<[u8]>]) -> Vec<&[u8]> {
    strings.iter().map(AsRef::as_ref).collect()
}

/// The distinct items, in the order in which they first appear, and which of them each item is.
#[cfg(feature = "signatures")]
pub(crate) fn number_distinct<T: Copy + Eq + std::hash::Hash>(items: &[T]) -> (Vec<T>, Vec<usize>) {
    let (mut known, mut distinct) = (std::collections::HashMap::new(), Vec::new());
    let number = |&item| {
        *known.entry(item).or_insert_with(|| {
            distinct.push(item);
            distinct.len() - 1
        })
    };
    let numbers = items.iter().map(number).collect();
    (distinct, numbers)
}
