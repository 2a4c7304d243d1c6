//! Any `ff::PrimeField`. That trait says nothing of a layout, so each element is converted through its `Repr`.
#![allow(long_running_const_eval)]

use std::marker::PhantomData;

use anylane_core::{Error, ErrorExt, Result};

use super::{AnyField, Counterpart, FieldCounterpart, Marker, Visit, Visitor};
use crate::limbs::{self, Integer, Limbs, narrow, widen};
use crate::{Fp, Modulus, Montgomery, Roots};

/// `ff` leaves the form of `MODULUS` open. This reads hexadecimal, with or without `0x`, and decimal.
const fn modulus(text: &str, bits: u32) -> Option<Integer> {
    let (readings, mut index) = ([limbs::parse(text), limbs::parse_digits(text.as_bytes(), 16)], 0);
    while index < readings.len() {
        match readings[index] {
            Ok(modulus) if limbs::bit_len(&modulus) == bits as usize => return Some(modulus),
            _ => index += 1,
        }
    }
    None
}

/// What the constants of `F` say of its modulus.
struct Parsed<F>(PhantomData<F>);

impl<F: ff::PrimeField> Parsed<F> {
    const FIELD: &'static Option<Montgomery> = &match modulus(F::MODULUS, F::NUM_BITS) {
        Some(modulus) => Montgomery::new(modulus),
        None => None,
    };
    const LEN: usize = if let Some(field) = Self::FIELD { field.len } else { 0 };
}

/// Marks `F` in `L`. Code for each number of limbs is checked, though only that for the right one is ever run.
pub struct Limbed<F, L>(PhantomData<(F, L)>);

// SAFETY: the field has at most as many limbs, and only one with just as many is used.
unsafe impl<F: ff::PrimeField, L: Limbs> Modulus for Marker<Limbed<F, L>> {
    type Limbs = L;
    type Bytes = [u8; 0];

    const NAME: &'static str = "the field";
    const FIELD: &'static Montgomery = match Parsed::<F>::FIELD {
        Some(field) if field.len == L::LEN => field,
        _ => &const { Montgomery::new(widen(&[3])).unwrap() },
    };
    const ROOTS: &'static Roots = panic!("`ff` gives no roots of unity as constants that can be read");
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Wrapped<F, L, const BIG_ENDIAN: bool>(F, PhantomData<L>);

impl<F: ff::PrimeField, L: Limbs, const BIG_ENDIAN: bool> Wrapped<F, L, BIG_ENDIAN> {
    /// The limb and the shift of a byte of a `Repr`.
    fn place(index: usize, len: usize) -> (usize, usize) {
        let index = if BIG_ENDIAN { len - 1 - index } else { index };
        (index / 8, index % 8 * 8)
    }

    fn integer(value: &F) -> L {
        let (repr, mut limbs) = (value.to_repr(), L::from_fn(|_| 0));
        for (index, &byte) in repr.as_ref().iter().enumerate() {
            let (limb, shift) = Self::place(index, repr.as_ref().len());
            limbs.as_mut().get_mut(limb).into_iter().for_each(|limb| *limb |= u64::from(byte) << shift);
        }
        limbs
    }

    fn from_integer(limbs: &L) -> Self {
        let mut repr = F::Repr::default();
        let len = repr.as_ref().len();
        for (index, byte) in repr.as_mut().iter_mut().enumerate() {
            let (limb, shift) = Self::place(index, len);
            *byte = limbs.as_ref().get(limb).map_or(0, |limb| (limb >> shift) as u8);
        }
        Self(F::from_repr_vartime(repr).expect("both fields have one modulus"), PhantomData)
    }

    /// Whether a `Repr` is the integer in this order, and the modulus is the one that was read.
    fn matches_repr() -> bool {
        let mut last = Marker::<Limbed<F, L>>::FIELD.modulus;
        last[0] -= 1;
        Self::integer(&F::ONE) == narrow(&widen(&[1])) && Self::integer(&-F::ONE) == narrow(&last)
    }

    fn wrap(values: &mut [F]) -> &mut [Self] {
        // SAFETY: the wrapper is transparent.
        unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), values.len()) }
    }
}

// SAFETY: it claims no layout.
unsafe impl<F: ff::PrimeField, L: Limbs, const BIG_ENDIAN: bool> Counterpart for Wrapped<F, L, BIG_ENDIAN> {
    type Own = Fp<Marker<Limbed<F, L>>>;

    fn to_own(&self) -> Self::Own {
        Fp::reducing(Self::integer(&self.0))
    }

    fn from_own(own: Self::Own) -> Self {
        Self::from_integer(&own.to_limbs())
    }

    fn shares_layout() -> bool {
        false
    }
}

impl<F: ff::PrimeField, L: Limbs, const BIG_ENDIAN: bool> FieldCounterpart for Wrapped<F, L, BIG_ENDIAN> {
    type Modulus = Marker<Limbed<F, L>>;

    fn usual_root(log_len: u32) -> Option<Self> {
        Some(Self((0..F::S.checked_sub(log_len)?).fold(F::ROOT_OF_UNITY, |root, _| root.square()), PhantomData))
    }

    /// The integer, taken for a residue, which saves a product.
    fn to_multiple(&self) -> Self::Own {
        Fp::from_residue(Self::integer(&self.0))
    }

    fn from_multiple(multiple: Self::Own) -> Self {
        Self::from_integer(multiple.residue())
    }
}

fn refusal<F>(cause: &str) -> Error {
    Error::argument("read field", format_args!("{}: {cause}", std::any::type_name::<F>()))
}

fn visit_in<F: ff::PrimeField, L: Limbs, V: Visitor<F>>(visitor: V) -> Result<V::Output> {
    if Wrapped::<F, L, false>::matches_repr() {
        visitor.visit(Wrapped::<F, L, false>::wrap)
    } else if Wrapped::<F, L, true>::matches_repr() {
        visitor.visit(Wrapped::<F, L, true>::wrap)
    } else {
        Err(refusal::<F>("its `Repr` is not the integer below its `MODULUS`, in either order of bytes"))
    }
}

impl<F: ff::PrimeField> AnyField for F {
    type Element = F;
}

impl<F: ff::PrimeField> Visit<F> for F {
    fn visit<V: Visitor<F>>(visitor: V) -> Result<V::Output> {
        // Matching on a constant has only one arm compiled.
        macro_rules! lengths {
            ($($len:literal)*) => {
                match const { Parsed::<F>::LEN } {
                    $($len => visit_in::<F, [u64; $len], V>(visitor),)*
                    _ => Err(refusal::<F>("its `MODULUS` is not an odd number of up to 768 bits, in decimal or hexadecimal")),
                }
            };
        }
        lengths!(1 2 3 4 5 6 7 8 9 10 11 12)
    }
}
