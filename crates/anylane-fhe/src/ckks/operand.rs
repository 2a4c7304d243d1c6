//! What a ciphertext can be added to or multiplied by.

use super::flooding::largest;
use super::noise::Extent;
use super::{Ciphertext, Complex};

/// A `&Ciphertext`; an `f64` or a [`Complex`], for every slot; or a slice, an array or a `Vec` of either, by reference,
/// with zeros in the slots beyond it.
pub trait Operand: Sealed {}

impl<T: Sealed> Operand for T {}

pub trait Sealed {
    fn kind(&self) -> Kind<'_>;
}

#[derive(Clone, Copy)]
pub enum Kind<'a> {
    Encrypted(&'a Ciphertext),
    Number(Complex),
    Reals(&'a [f64]),
    Complexes(&'a [Complex]),
}

impl Kind<'_> {
    /// That of a plain operand.
    pub(super) fn extent(self) -> Extent {
        let of = |values: &[Complex]| Extent {
            size: largest(values.iter().copied()),
            is_real: values.iter().all(|value| value.im == 0.0),
        };
        match self {
            Self::Encrypted(_) => of(&[]),
            Self::Number(value) => of(&[value]),
            Self::Complexes(values) => of(values),
            Self::Reals(values) => Extent { size: values.iter().fold(0.0, |size, x| x.abs().max(size)), is_real: true },
        }
    }
}

impl Sealed for &Ciphertext {
    fn kind(&self) -> Kind<'_> {
        Kind::Encrypted(self)
    }
}

macro_rules! plain {
    ($($element:ty: $kind:ident;)*) => {$(
        impl Sealed for $element {
            fn kind(&self) -> Kind<'_> {
                Kind::Number((*self).into())
            }
        }

        plain!(@list $kind [] [$element]);
        plain!(@list $kind [] Vec<$element>);
        plain!(@list $kind [const N: usize] [$element; N]);
    )*};
    (@list $kind:ident [$($generics:tt)*] $list:ty) => {
        impl<$($generics)*> Sealed for &$list {
            fn kind(&self) -> Kind<'_> {
                Kind::$kind(&self[..])
            }
        }
    };
}

plain! {
    f64: Reals;
    Complex: Complexes;
}
