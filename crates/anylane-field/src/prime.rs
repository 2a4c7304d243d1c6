//! The arithmetic of one element of a prime field.

use std::cmp::Ordering;

use rand_core::Rng;

use crate::algebra::{Algebra, Bundle, Field, Prime, host_field, operators};
use crate::limbs::{self, Array, narrow, widen};
use crate::{Fp, Modulus};

host_field!(Fp<M: Modulus>);

impl<M: Modulus> Fp<M> {
    /// 0.
    pub const ZERO: Self = Self(narrow(&widen(&[])));
    /// 1.
    pub const ONE: Self = Self(narrow(&M::FIELD.one));
    /// The generator of the multiplicative group that the field was declared with.
    pub const GENERATOR: Self = Self(narrow(&M::ROOTS.generator));
    /// The prime, from its lowest limb up.
    pub const MODULUS: M::Limbs = narrow(&M::FIELD.modulus);
    /// The bits of the prime.
    pub const BITS: u32 = M::FIELD.bits as u32;
    /// The largest `k` for which the field has a root of unity of order `2^k`.
    pub const TWO_ADICITY: u32 = M::FIELD.two_adicity() as u32;
    /// The root of unity of order 2^`TWO_ADICITY`.
    pub(crate) const TWO_ADIC_ROOT: Self = Self(narrow(&M::ROOTS.root));

    /// The element that `text` gives, for a `const`: decimal or `0x` hexadecimal, with a `-` in front if it is negative.
    ///
    /// # Panics
    /// If it is no number below the prime, which in a `const` is an error of the build. Use `parse` on input.
    pub const fn constant(text: &str) -> Self {
        let negative = matches!(text.as_bytes(), [b'-', ..]);
        match limbs::parse(text.split_at(negative as usize).1) {
            Ok(integer) if limbs::is_below(&integer, &M::FIELD.modulus) => {
                let residue = M::FIELD.product(&M::FIELD.radix, &integer);
                Self(narrow(&if negative { M::FIELD.negation(&residue) } else { residue }))
            }
            _ => panic!("a field's constant must be a number below its modulus"),
        }
    }

    /// The element with these limbs, from the lowest up, if they are below the prime.
    pub fn from_limbs(limbs: M::Limbs) -> Option<Self> {
        limbs::is_below(limbs.as_ref(), &M::FIELD.modulus).then(|| Self::reducing(limbs))
    }

    /// The integer below the prime, from its lowest limb up.
    #[inline]
    pub fn to_limbs(self) -> M::Limbs {
        (self * Self(narrow(&widen(&[1])))).0
    }

    /// A uniformly random element.
    pub fn random(generator: &mut (impl Rng + ?Sized)) -> Self {
        loop {
            let limbs =
                M::Limbs::from_fn(|index| generator.next_u64() >> (64 * index + 64).saturating_sub(M::FIELD.bits));
            if let Some(element) = Self::from_limbs(limbs) {
                return element;
            }
        }
    }

    /// The root of unity of order `len` that arkworks uses, if `len` is a power of two up to 2^`TWO_ADICITY`.
    pub fn root_of_unity(len: usize) -> Option<Self> {
        let excess = Self::TWO_ADICITY.checked_sub(len.trailing_zeros()).filter(|_| len.is_power_of_two())?;
        Some((0..excess).fold(Self::TWO_ADIC_ROOT, |root, _| root.square()))
    }

    /// Any integer of that many limbs, modulo the prime.
    pub(crate) fn reducing(limbs: M::Limbs) -> Self {
        Self(narrow(&M::FIELD.radix)) * Self(limbs)
    }

    /// The element with this Montgomery form, which is below the prime.
    #[inline(always)]
    pub(crate) const fn from_residue(residue: M::Limbs) -> Self {
        Self(residue)
    }

    /// The Montgomery form.
    #[inline(always)]
    pub(crate) const fn residue(&self) -> &M::Limbs {
        &self.0
    }

    /// `==`, for constants.
    #[doc(hidden)]
    pub const fn equals(&self, other: &Self) -> bool {
        limbs::is_equal(limbs::as_slice(&self.0), limbs::as_slice(&other.0))
    }
}

/// An element as its Montgomery form, for Anylane's other crates.
pub trait RawField<L> {
    /// The element with this form, which is below the prime.
    fn from_residue(residue: L) -> Self;
    /// Its form.
    fn residue(&self) -> &L;
}

impl<M: Modulus> RawField<M::Limbs> for Fp<M> {
    fn from_residue(residue: M::Limbs) -> Self {
        Self(residue)
    }

    fn residue(&self) -> &M::Limbs {
        &self.0
    }
}

impl<M: Modulus> Bundle for Fp<M> {
    type Prime = Self;

    #[inline(always)]
    fn zip(self, other: Self, function: &mut impl FnMut(Self, Self) -> Self) -> Self {
        function(self, other)
    }
}

impl<M: Modulus> Algebra for Fp<M> {
    type Scalar = Self;

    #[inline(always)]
    fn splat(value: Self) -> Self {
        value
    }

    #[inline(always)]
    fn from_coefficients(mut coefficient: impl FnMut(usize) -> Self) -> Self {
        coefficient(0)
    }

    #[inline(always)]
    fn coefficient(self, _: usize) -> Self {
        self
    }

    #[inline]
    fn times(&self, other: &Self) -> Self {
        let product = M::FIELD.multiply(&self.0, &other.0);
        #[cfg(target_arch = "x86_64")]
        let product = crate::montgomery::adx::store_in_pairs(product);
        Self(product)
    }

    #[inline(always)]
    fn zeros(self) -> bool {
        self.0.as_ref().iter().fold(0, |any, limb| any | limb) == 0
    }
}

impl<M: Modulus> Prime for Fp<M> {
    type Mask = bool;

    #[inline(never)]
    fn out_of_line<R>(formula: impl FnOnce() -> R) -> R {
        formula()
    }

    #[inline(always)]
    fn select(mask: bool, then: Self, otherwise: Self) -> Self {
        std::hint::select_unpredictable(mask, then, otherwise)
    }

    #[inline(always)]
    fn branch<T: Bundle<Prime = Self>>(mask: bool, then: impl FnOnce() -> T, otherwise: impl FnOnce() -> T) -> T {
        if mask { then() } else { otherwise() }
    }
}

impl<M: Modulus> Field for Fp<M> {
    type Modulus = M;
    type Over<P: Prime<Scalar = Self>> = P;

    const DEGREE: usize = 1;
    const ZERO: Self = Self::ZERO;
    const ONE: Self = Self::ONE;

    #[inline(always)]
    fn coefficient_ref(&self, _: usize) -> &Self {
        self
    }

    fn inverse(self) -> Option<Self> {
        (!self.is_zero()).then(|| Self(crate::inverse::inverse(M::FIELD, &self.0)))
    }

    /// By Tonelli and Shanks.
    fn sqrt(self) -> Option<Self> {
        let half_power = self.pow(limbs::shift_right(&M::FIELD.modulus, Self::TWO_ADICITY as usize + 1));
        // `root^2 = self * error` throughout, and each step lowers the order of `error`, which is below `2^bound`.
        let (mut root, mut unity, mut bound) = (self * half_power, Self::TWO_ADIC_ROOT, Self::TWO_ADICITY);
        let mut error = root * half_power;
        while error != Self::ONE && !self.is_zero() {
            let squares = std::iter::successors(Some(error), |power| Some(power.square()));
            let order = squares.take(bound as usize).position(|power| power == Self::ONE)? as u32;
            let factor = (order + 1..bound).fold(unity, |unity, _| unity.square());
            (root, unity, bound) = (root * factor, factor.square(), order);
            error *= unity;
        }
        Some(root)
    }
}

operators! {
    impl<M: Modulus> Fp<M> {
        #[inline(always)]
        Add::add(self, other) = Self(M::FIELD.add(self.0, other.0));
        #[inline(always)]
        Sub::sub(self, other) = Self(M::FIELD.subtract(self.0, other.0));
        #[inline(always)]
        Mul::mul(self, other) = self.times(&other);
        #[inline(always)]
        Neg::neg(self) = Self::ZERO - self;
    }
}

/// Modulo the prime.
impl<M: Modulus> From<u64> for Fp<M> {
    fn from(integer: u64) -> Self {
        Self::reducing(narrow(&widen(&[integer])))
    }
}

impl<M: Modulus> Ord for Fp<M> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.to_limbs().as_ref().iter().rev().cmp(other.to_limbs().as_ref().iter().rev())
    }
}

impl<M: Modulus> PartialOrd for Fp<M> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
