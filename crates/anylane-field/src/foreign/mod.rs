//! Other libraries' elements and points, each as the counterpart of a type of ours.
#![allow(unsafe_code)]

#[cfg(feature = "ark-0_6")]
mod ark;
#[cfg(any(feature = "blstrs-0_8", feature = "halo2curves-0_10", feature = "pasta_curves-0_6"))]
mod concrete;
#[cfg(feature = "ff")]
mod generic;
pub mod twin;

use std::marker::PhantomData;

use anylane_core::Result;

use crate::curve::subgroup::is_whole_curve;
use crate::curve::{Affine, Curve};
use crate::{Fp, Modulus};

/// Stands for another library's modulus, extension or curve, where ours would be an empty enum. It has the traits that
/// those need, whatever `T` has. Its elements and points are never encoded.
#[cfg(any(feature = "ark-0_6", feature = "ff"))]
type Marker<T> = PhantomData<fn() -> T>;

/// A type that holds the same values as one of ours.
///
/// # Safety
/// Do not implement it. Where it says that it shares our layout, slices of the one are read and written as the other.
pub unsafe trait Counterpart: Copy + Send + Sync + 'static {
    /// Ours.
    type Own: Copy + PartialEq + Send + Sync + 'static;

    /// Whether it is a `u32` below a prime of at most 31 bits, which is the low word of ours.
    const IS_WORD: bool = false;

    /// The same value in our type.
    fn to_own(&self) -> Self::Own;

    /// The same value in this type.
    fn from_own(own: Self::Own) -> Self;

    /// Whether it lies in memory as ours does. A type says so only after a [`probe`].
    fn shares_layout() -> bool;
}

/// Whether each of `samples` has the same bytes in both types. Ours has no padding, and theirs must hold as many bits.
pub fn probe<T: Counterpart>(samples: &[T::Own]) -> bool {
    // SAFETY: the sizes agree, all the bytes hold a part of the value, and ours is integers alone.
    let is_same = |&own: &T::Own| unsafe { std::mem::transmute_copy::<T, T::Own>(&T::from_own(own)) } == own;
    size_of::<T>() == size_of::<T::Own>() && align_of::<T>() >= align_of::<T::Own>() && samples.iter().all(is_same)
}

/// `values` as ours, if the layouts agree.
pub fn view<T: Counterpart>(values: &[T]) -> Option<&[T::Own]> {
    // SAFETY: the types have one layout.
    T::shares_layout().then(|| unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), values.len()) })
}

/// As [`view`], for changing them.
pub fn view_mut<T: Counterpart>(values: &mut [T]) -> Option<&mut [T::Own]> {
    // SAFETY: the types have one layout, and the same values.
    T::shares_layout().then(|| unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), values.len()) })
}

/// An element of a prime field: an `Fp`, a `SmallFp` or, each under its feature, one of arkworks, `blstrs`,
/// `halo2curves` or `pasta_curves`.
#[diagnostic::on_unimplemented(note = "another library's field needs Anylane's feature for that library")]
pub trait PrimeField: FieldCounterpart {}

#[diagnostic::do_not_recommend]
impl<F: FieldCounterpart> PrimeField for F {}

/// What Anylane needs of a [`PrimeField`].
pub trait FieldCounterpart: Counterpart<Own = Fp<<Self as FieldCounterpart>::Modulus>> {
    /// Its prime.
    type Modulus: Modulus;

    /// Its library's root of unity of order `2^log_len`, which is at most the field's two-adicity.
    fn usual_root(log_len: u32) -> Option<Self>;

    /// The element times some constant, which a linear map carries through.
    #[inline]
    fn to_multiple(&self) -> Fp<Self::Modulus> {
        self.to_own()
    }

    /// Undoes `to_multiple`.
    #[inline]
    fn from_multiple(multiple: Fp<Self::Modulus>) -> Self {
        Self::from_own(multiple)
    }
}

/// An affine point: one of ours or, each under its feature, one of arkworks, `blstrs`, `halo2curves` or `pasta_curves`.
#[diagnostic::on_unimplemented(note = "another library's points need Anylane's feature for that library")]
pub trait Point: OnCurve {
    /// The scalars, in the same library's type.
    type Scalar: PrimeField<Modulus = <Self::Curve as Curve>::Order>;
}

/// What Anylane needs of a [`Point`].
pub trait OnCurve: Counterpart<Own = Affine<<Self as OnCurve>::Curve>> {
    /// Its curve.
    type Curve: Curve;

    /// Whether only a call that is named unchecked gives one outside the group of prime order.
    const IS_IN_GROUP: bool = is_whole_curve::<Self::Curve>();
}

macro_rules! own {
    ($([$parameter:ident: $bound:ident] $own:ty),*) => {$(
        // SAFETY: it is our own type.
        unsafe impl<$parameter: $bound> Counterpart for $own {
            type Own = Self;

            #[inline]
            fn to_own(&self) -> Self {
                *self
            }

            #[inline]
            fn from_own(own: Self) -> Self {
                own
            }

            #[inline]
            fn shares_layout() -> bool {
                true
            }
        }
    )*};
}
own!([M: Modulus] Fp<M>, [C: Curve] Affine<C>);

impl<M: Modulus> FieldCounterpart for Fp<M> {
    type Modulus = M;

    fn usual_root(log_len: u32) -> Option<Self> {
        Self::root_of_unity(1usize.checked_shl(log_len)?)
    }
}

impl<C: Curve> Point for Affine<C> {
    type Scalar = Fp<C::Order>;
}

impl<C: Curve> OnCurve for Affine<C> {
    type Curve = C;

    const IS_IN_GROUP: bool = true;
}

/// Names a prime field: one of ours, any `ff::PrimeField` under the feature `ff`, or a [`Foreign`].
#[diagnostic::on_unimplemented(note = "name a field of arkworks or halo2curves as `Foreign<Fr>`")]
pub trait AnyField: Visit<<Self as AnyField>::Element> + 'static {
    /// The type of its elements: itself, or what a [`Foreign`] names.
    type Element: Copy + Send + Sync + 'static;
}

/// What Anylane needs of an [`AnyField`] whose elements are `T`.
pub trait Visit<T> {
    /// Gives `visitor` the field.
    fn visit<V: Visitor<T>>(visitor: V) -> Result<V::Output>;
}

/// Work on a field whose elements are `T`.
pub trait Visitor<T> {
    /// What it gives.
    type Output;

    /// Does the work in the field `F`, as whose elements `wrap` casts a slice.
    fn visit<F: PrimeField>(self, wrap: fn(&mut [T]) -> &mut [F]) -> Result<Self::Output>;
}

/// Names the field of a [`PrimeField`] of another library, where an [`AnyField`] is wanted. Rust does not let that
/// trait cover both every `ff::PrimeField` and such types.
#[derive(Debug)]
pub struct Foreign<F>(PhantomData<F>);

impl<M: Modulus> AnyField for Fp<M> {
    type Element = Self;
}

impl<M: Modulus> Visit<Self> for Fp<M> {
    fn visit<V: Visitor<Self>>(visitor: V) -> Result<V::Output> {
        Foreign::<Self>::visit(visitor)
    }
}

impl<F: PrimeField> AnyField for Foreign<F> {
    type Element = F;
}

impl<F: PrimeField> Visit<F> for Foreign<F> {
    fn visit<V: Visitor<F>>(visitor: V) -> Result<V::Output> {
        visitor.visit::<F>(|values| values)
    }
}
