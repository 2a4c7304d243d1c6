//! One element of a prime field, and the macro that declares such a field.

use std::cmp::Ordering;
use std::fmt::Debug;
use std::hash::Hash;
use std::ops::{Add, Mul, Neg, Sub};

use rand_core::Rng;

use crate::Montgomery;
use crate::algebra::{Algebra, Bundle, Field, Prime, host_field};
use crate::limbs::{self, Array, Integer, Limbs, narrow, widen};

/// The prime of an [`Fp`]. Only `prime_field!` implements it; it is the bound for code that works over any field.
///
/// # Safety
/// Do not implement it by hand. Assembly and kernels read as many limbs as its hidden constants say.
#[allow(unsafe_code)]
pub unsafe trait Modulus: Copy + Eq + Hash + Debug + Send + Sync + 'static {
    /// `[u64; N]`, with the fewest limbs that hold the prime.
    type Limbs: Limbs;
    /// `[u8; N]`, with the fewest bytes that hold it.
    type Bytes: Array<u8>;

    #[doc(hidden)]
    const NAME: &'static str;
    #[doc(hidden)]
    const FIELD: &'static Montgomery;
    #[doc(hidden)]
    const ROOTS: &'static Roots;
}

/// A field's generator, and its roots of unity whose order is a power of two.
pub struct Roots {
    generator: Integer,
    /// The generator to the power of the odd part of the group's order.
    root: Integer,
}

impl Montgomery {
    /// The field that `prime_field!` was given. It panics only while compiling.
    pub const fn declared(modulus: &str) -> Self {
        match limbs::parse(modulus) {
            Err(limbs::Malformed::NoNumber) => panic!("the modulus must be decimal digits, or hexadecimal after 0x"),
            Err(limbs::Malformed::TooLarge) => panic!("the modulus has more than 768 bits"),
            Ok(modulus) => Self::new(modulus).expect("the modulus must be an odd prime"),
        }
    }
}

impl Roots {
    /// The roots that follow from the generator that `prime_field!` was given. It panics only while compiling.
    pub const fn declared(field: &Montgomery, generator: u64) -> Self {
        let two_adicity = field.two_adicity();
        let generator = field.product(&field.radix, &widen(&[generator]));
        let root = field.power(&generator, &limbs::shift_right(&field.modulus, two_adicity));
        let (mut sign, mut order) = (root, two_adicity);
        while order > 1 {
            (sign, order) = (field.product(&sign, &sign), order - 1);
        }
        assert!(
            limbs::is_equal(&sign, &field.negation(&field.one)),
            "the modulus is not prime, or the generator is a square and so generates only part of the field"
        );
        Self { generator, root }
    }

    /// The residues that another library has.
    pub const fn given(generator: Integer, root: Integer) -> Self {
        Self { generator, root }
    }
}

/// Declares a prime field: a type `Name`, which is an [`Fp`](crate::Fp), and its [`Modulus`](crate::Modulus) as
/// `NameModulus`.
///
/// The modulus is an odd prime of up to 768 bits, in decimal or `0x` hexadecimal. The generator generates the
/// multiplicative group, and decides the roots of unity as in arkworks. Compiling fails unless it passes Euler's test
/// for a non-square, which nearly every composite modulus fails too; that is no proof of either.
#[macro_export]
macro_rules! prime_field {
    ($(#[$attribute:meta])* $visibility:vis $name:ident, modulus = $modulus:expr, generator = $generator:expr $(,)?) => {
        $crate::paste! {
            $(#[$attribute])*
            $visibility type $name = $crate::Fp<[<$name Modulus>]>;

            #[doc = concat!("The prime of [`", stringify!($name), "`].")]
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
            $visibility enum [<$name Modulus>] {}

            #[allow(long_running_const_eval)]
            const _: () = {
                const FIELD: &$crate::Montgomery = &$crate::Montgomery::declared($modulus);
                const ROOTS: &$crate::Roots = &$crate::Roots::declared(FIELD, $generator);

                // SAFETY: the limbs are those of the field.
                unsafe impl $crate::Modulus for [<$name Modulus>] {
                    type Limbs = [u64; FIELD.len];
                    type Bytes = [u8; FIELD.bits.div_ceil(8)];

                    const NAME: &'static str = stringify!($name);
                    const FIELD: &'static $crate::Montgomery = FIELD;
                    const ROOTS: &'static $crate::Roots = ROOTS;
                }
            };
        }
    };
}

/// An integer modulo a prime. `prime_field!` declares a name for each such type.
///
/// It lies in memory as in arkworks and blst: in Montgomery form, in little-endian 64-bit limbs. It compares and
/// prints as the integer below the prime. The time that an operation takes may depend on the values.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Fp<M: Modulus>(M::Limbs);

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
        Some((0..excess).fold(Self(narrow(&M::ROOTS.root)), |root, _| root.square()))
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
        let product = crate::montgomery::adx::in_pairs(product);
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
    fn compactly<R>(formula: impl FnOnce() -> R) -> R {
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
        // `root^2 = self * error` throughout, and each turn lowers the order of `error`, which is below `2^bound`.
        let (mut root, mut unity, mut bound) = (self * half_power, Self(narrow(&M::ROOTS.root)), Self::TWO_ADICITY);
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

impl<M: Modulus> Add for Fp<M> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(M::FIELD.add(self.0, other.0))
    }
}

impl<M: Modulus> Sub for Fp<M> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(M::FIELD.subtract(self.0, other.0))
    }
}

impl<M: Modulus> Mul for Fp<M> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        self.times(&other)
    }
}

impl<M: Modulus> Neg for Fp<M> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self::ZERO - self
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
