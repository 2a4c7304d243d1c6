//! Arrays of values, which live in registers.

use std::ops::{Index, IndexMut};
use std::panic::Location;

use super::{Element, IntoVal, Val, select};
use crate::ir::{Field, Type};
use crate::trace::{self, Node, Nodes};

// SAFETY: an array is its elements, end to end.
#[allow(unsafe_code)]
unsafe impl<T: Element, const N: usize> Element for [T; N] {
    type Traced = [Val<T>; N];

    fn describe(offset: usize, fields: &mut Vec<Field>) {
        (0..N).for_each(|index| T::describe(offset + index * size_of::<T>(), fields));
    }

    fn explain(offset: usize, meanings: &mut Vec<(usize, String)>) {
        (0..N).for_each(|index| T::explain(offset + index * size_of::<T>(), meanings));
    }

    #[inline]
    fn leaves(&self, take: &mut impl FnMut(u64)) {
        self.iter().for_each(|element| element.leaves(take));
    }

    fn flatten(traced: Self::Traced, nodes: &mut Nodes) {
        traced.into_iter().for_each(|element| T::flatten(element.0, nodes));
    }

    fn assemble(next: &mut impl FnMut(Type) -> Node) -> Self::Traced {
        std::array::from_fn(|_| Val(T::assemble(next)))
    }
}

impl<T: Element, const N: usize> Val<[T; N]> {
    /// The array with `value` in every place.
    pub fn splat(value: impl IntoVal<Val = Val<T>>) -> Self {
        Self([value.into_val(); N])
    }

    /// The elements.
    pub fn to_array(self) -> [Val<T>; N] {
        self.0
    }

    /// Applies `function` to each element, unrolled.
    pub fn map<U: Element>(self, function: impl FnMut(Val<T>) -> Val<U>) -> Val<[U; N]> {
        Val(self.0.map(function))
    }

    /// The elements at these plain indices: `swizzle([2, 1, 0])` turns RGB into BGR.
    #[track_caller]
    pub fn swizzle<const M: usize>(self, indices: [usize; M]) -> Val<[T; M]> {
        if let Some(index) = indices.iter().find(|&&index| index >= N) {
            trace::fail(Location::caller(), format_args!("an array of {N} has no element {index}"));
        }
        Val(indices.map(|index| self.0.get(index).copied().unwrap_or_else(Val::zero)))
    }

    /// The element at an index that is known only on the device, or zero past the end. It costs a `select` for each
    /// element; a [`Table`](super::Table) or a [`Local`](super::Local) suits a long array better.
    #[track_caller]
    pub fn get(self, index: impl IntoVal<Val = Val<u32>>) -> Val<T> {
        let (index, mut found) = (index.into_val(), Val::zero());
        for (place, element) in (0u32..).zip(self.0) {
            found = select(index.eq(place), element, found);
        }
        found
    }
}

impl<T: Element, const N: usize> Index<usize> for Val<[T; N]> {
    type Output = Val<T>;

    #[track_caller]
    fn index(&self, index: usize) -> &Val<T> {
        &self.0[index]
    }
}

impl<T: Element, const N: usize> IndexMut<usize> for Val<[T; N]> {
    #[track_caller]
    fn index_mut(&mut self, index: usize) -> &mut Val<T> {
        &mut self.0[index]
    }
}

impl<T: Element, const N: usize> IntoIterator for Val<[T; N]> {
    type Item = Val<T>;
    type IntoIter = std::array::IntoIter<Val<T>, N>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
