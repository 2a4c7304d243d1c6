//! The type that stands for another library's modulus, extension or curve, where ours would be an empty enum.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

/// It has the traits that a marker needs, whatever `T` has. Its elements and points are never encoded.
pub struct Marker<T>(PhantomData<fn() -> T>);

impl<T> Clone for Marker<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Marker<T> {}

impl<T> PartialEq for Marker<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Marker<T> {}

impl<T> Hash for Marker<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl<T> fmt::Debug for Marker<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<T>())
    }
}
