//! A shape that a caller asks for.

use anylane_core::Result;

use crate::layout::{Shape, volume};

/// The argument of [`reshape`](crate::Tensor::reshape): a reference to an array, a slice or a `Vec` of integers. If they
/// are signed, one may be -1, and is then worked out from the others.
#[expect(private_bounds)]
pub trait Sizes: Resolve {}
impl<T: Resolve> Sizes for T {}

pub(super) trait Resolve {
    /// The shape for `len` elements.
    fn resolve(self, len: usize) -> Result<Shape>;
}

fn resolve(asked: &[i64], len: usize) -> Result<Shape> {
    let mut shape: Shape = asked.iter().map(|&size| size.unsigned_abs() as usize).collect();
    let mut free = (0..asked.len()).filter(|&axis| asked[axis] < 0);
    match (free.next(), free.next(), volume(&shape)?) {
        (None, ..) => {}
        (Some(axis), None, known @ 1..) if asked[axis] == -1 && len.is_multiple_of(known) => shape[axis] = len / known,
        _ => bail!("shape", "{len} elements cannot take the shape {asked:?}"),
    }
    Ok(shape)
}

macro_rules! unsigned {
    ($($list:ty),*) => {$(
        impl Resolve for &$list {
            fn resolve(self, _: usize) -> Result<Shape> {
                Ok(Shape::from_slice(self))
            }
        }
    )*};
}
unsigned!([usize], &[usize], Vec<usize>, Box<[usize]>, Shape);

impl<const N: usize> Resolve for &[usize; N] {
    fn resolve(self, _: usize) -> Result<Shape> {
        Ok(Shape::from_slice(self))
    }
}

/// There is no empty array among these, so that `&[]` has one meaning.
macro_rules! signed {
    (@arrays $integer:ty: $($len:literal)*) => {
        signed!(@lists $([$integer; $len]),*);
    };
    (@lists $($list:ty),*) => {$(
        impl Resolve for &$list {
            #[inline]
            fn resolve(self, len: usize) -> Result<Shape> {
                resolve(&self.iter().map(|&size| size as i64).collect::<Vec<_>>(), len)
            }
        }
    )*};
    ($($integer:ty),*) => {$(
        signed!(@lists [$integer], Vec<$integer>);
        signed!(@arrays $integer: 1 2 3 4 5 6 7 8 9 10 11 12);
    )*};
}
signed!(i32, i64, isize);
