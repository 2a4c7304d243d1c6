//! The fields that STARK provers work in.
#![allow(unsafe_code)]

use std::cmp::Ordering;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use anylane_core::{Error, Result};
use rand_core::Rng;

use crate::algebra::{host_field, operators};
use crate::foreign::{Counterpart, FieldCounterpart};
use crate::limbs::{self, narrow, widen};
use crate::{Fp, Modulus};

crate::prime_field!(
    /// The integers modulo 2^64 - 2^32 + 1, with Plonky3's roots of unity.
    pub Goldilocks,
    modulus = "0xffffffff00000001",
    generator = 7
);

macro_rules! small_fields {
    ($($(#[$doc:meta])* $name:ident $prime:ident: $modulus:literal, $generator:literal;)*) => {
        mod wide {
            $(crate::prime_field!(#[allow(dead_code)] $(#[$doc])* pub $name, modulus = $modulus, generator = $generator);)*
        }
        $(pub use wide::$prime;

        $(#[$doc])*
        pub type $name = SmallFp<$prime>;)*
    };
}

small_fields! {
    /// The integers modulo 15 × 2^27 + 1, with Plonky3's roots of unity.
    BabyBear BabyBearModulus: "0x78000001", 31;
    /// The integers modulo 127 × 2^24 + 1, with Plonky3's roots of unity.
    KoalaBear KoalaBearModulus: "0x7f000001", 3;
    /// The integers modulo 2^31 - 1, whose only roots of unity with an order of `2^k` are 1 and -1.
    Mersenne31 Mersenne31Modulus: "0x7fffffff", 7;
}

/// The most bits that the prime of a [`SmallFp`] has.
pub const MOST_BITS: usize = 31;

/// An [`Fp`] whose prime has at most 31 bits, in four bytes: the low ones of its Montgomery form.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct SmallFp<M: Modulus>(u32, PhantomData<M>);

impl<M: Modulus> SmallFp<M> {
    /// 0.
    pub const ZERO: Self = Self::narrowed(Fp::ZERO);
    /// 1.
    pub const ONE: Self = Self::narrowed(Fp::ONE);
    /// The generator of the multiplicative group that the field was declared with.
    pub const GENERATOR: Self = Self::narrowed(Fp::GENERATOR);
    /// The prime.
    pub const MODULUS: u32 = M::FIELD.modulus[0] as u32;
    /// The bits of the prime.
    pub const BITS: u32 = Fp::<M>::BITS;
    /// The largest `k` for which the field has a root of unity of order `2^k`.
    pub const TWO_ADICITY: u32 = Fp::<M>::TWO_ADICITY;

    #[inline(always)]
    const fn narrowed(wide: Fp<M>) -> Self {
        const { assert!(M::FIELD.bits <= MOST_BITS, "the prime of a `SmallFp` has at most 31 bits") };
        Self(limbs::as_slice(wide.residue())[0] as u32, PhantomData)
    }

    #[inline(always)]
    fn widened(self) -> Fp<M> {
        Fp::from_residue(narrow(&widen(&[self.0 as u64])))
    }

    /// As [`Fp::constant`].
    pub const fn constant(text: &str) -> Self {
        Self::narrowed(Fp::constant(text))
    }

    /// The integer below the prime.
    #[inline]
    pub fn to_u32(self) -> u32 {
        self.widened().to_limbs().as_ref()[0] as u32
    }

    /// Reads as many little-endian bytes as the prime has. It refuses the prime and all above it.
    pub fn from_le_bytes(bytes: &[u8]) -> Result<Self> {
        Fp::from_le_bytes(bytes).map(Self::narrowed)
    }

    /// The integer, in as many little-endian bytes as the prime has.
    pub fn to_le_bytes(self) -> M::Bytes {
        self.widened().to_le_bytes()
    }

    /// A uniformly random element.
    pub fn random(generator: &mut (impl Rng + ?Sized)) -> Self {
        Self::narrowed(Fp::random(generator))
    }

    /// The usual root of unity of order `len`, if `len` is a power of two up to 2^`TWO_ADICITY`.
    pub fn root_of_unity(len: usize) -> Option<Self> {
        Fp::root_of_unity(len).map(Self::narrowed)
    }

    /// Whether it is zero.
    #[inline]
    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// `self * self`.
    #[inline]
    #[must_use]
    pub fn square(self) -> Self {
        self * self
    }

    /// `self + self`.
    #[inline]
    #[must_use]
    pub fn double(self) -> Self {
        self + self
    }

    /// As [`Fp::pow`].
    #[must_use]
    pub fn pow(self, exponent: impl AsRef<[u64]>) -> Self {
        Self::narrowed(self.widened().pow(exponent))
    }

    /// `1 / self`, unless it is zero.
    pub fn inverse(self) -> Option<Self> {
        self.widened().inverse().map(Self::narrowed)
    }

    /// As [`Fp::invert_all`].
    pub fn invert_all(values: &mut [Self]) {
        for values in values.chunks_mut(1024) {
            let mut wide: Vec<_> = values.iter().map(|value| value.widened()).collect();
            Fp::invert_all(&mut wide);
            values.iter_mut().zip(wide).for_each(|(value, inverse)| *value = Self::narrowed(inverse));
        }
    }

    /// One of the square roots, if there are any.
    pub fn sqrt(self) -> Option<Self> {
        self.widened().sqrt().map(Self::narrowed)
    }
}

/// `word` modulo `prime`, given that it is below twice that.
#[inline(always)]
pub fn reduced(word: u32, prime: u32) -> u32 {
    word.min(word.wrapping_sub(prime))
}

operators! {
    impl<M: Modulus> SmallFp<M> {
        #[inline(always)]
        Add::add(self, other) = Self(reduced(self.0 + other.0, Self::MODULUS), PhantomData);
        #[inline(always)]
        Sub::sub(self, other) = Self(reduced(self.0 + Self::MODULUS - other.0, Self::MODULUS), PhantomData);
        #[inline(always)]
        Mul::mul(self, other) = Self::narrowed(self.widened() * other.widened());
        #[inline(always)]
        Neg::neg(self) = Self::ZERO - self;
    }
}

host_field!(@assign SmallFp M Modulus: AddAssign add_assign +, SubAssign sub_assign -, MulAssign mul_assign *);
host_field!(@fold SmallFp M Modulus: Sum sum ZERO +, Product product ONE *);

impl<M: Modulus> Default for SmallFp<M> {
    fn default() -> Self {
        Self::ZERO
    }
}

/// Modulo the prime.
impl<M: Modulus> From<u64> for SmallFp<M> {
    fn from(integer: u64) -> Self {
        Self::narrowed(integer.into())
    }
}

impl<M: Modulus> From<Fp<M>> for SmallFp<M> {
    #[inline]
    fn from(wide: Fp<M>) -> Self {
        Self::narrowed(wide)
    }
}

impl<M: Modulus> From<SmallFp<M>> for Fp<M> {
    #[inline]
    fn from(small: SmallFp<M>) -> Self {
        small.widened()
    }
}

/// As for an [`Fp`].
impl<M: Modulus> FromStr for SmallFp<M> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse().map(Self::narrowed)
    }
}

impl<M: Modulus> Ord for SmallFp<M> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.to_u32().cmp(&other.to_u32())
    }
}

impl<M: Modulus> PartialOrd for SmallFp<M> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

macro_rules! formats {
    ($($format:ident)*) => {$(
        impl<M: Modulus> fmt::$format for SmallFp<M> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::$format::fmt(&self.widened(), f)
            }
        }
    )*};
}
formats!(Display Debug LowerHex UpperHex);

// SAFETY: it does not claim our layout.
unsafe impl<M: Modulus> Counterpart for SmallFp<M> {
    type Own = Fp<M>;

    const IS_WORD: bool = true;

    #[inline]
    fn to_own(&self) -> Fp<M> {
        self.widened()
    }

    #[inline]
    fn from_own(own: Fp<M>) -> Self {
        Self::narrowed(own)
    }

    fn shares_layout() -> bool {
        false
    }
}

impl<M: Modulus> FieldCounterpart for SmallFp<M> {
    type Modulus = M;

    fn usual_root(log_len: u32) -> Option<Self> {
        Fp::usual_root(log_len).map(Self::narrowed)
    }
}
