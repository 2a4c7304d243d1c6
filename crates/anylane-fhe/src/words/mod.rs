//! Arithmetic modulo a prime `q` of one word, written once for scalars, vectors and traced values.
//!
//! Products by a constant are Shoup's, and other products are Montgomery's. The multiplier works in a radix `R` of at
//! least `4q`, so values are reduced lazily, as in Harvey's "Faster arithmetic for number-theoretic transforms" (2014).
#![allow(unsafe_code)]

mod scalar;
pub(crate) mod traced;
#[cfg(target_arch = "x86_64")]
mod x86;

use anylane_core::Capabilities;
use anylane_core::simd::Level;
use anylane_kernel::lang::Unsigned;

use crate::modular;
use crate::network::Butterflies;

/// An unsigned word that holds a residue.
pub trait Word: Unsigned + Ord + Default + Into<u64> {
    const BITS: u32 = 8 * size_of::<Self>() as u32;

    fn low_bits_of(wide: u64) -> Self;

    fn dispatch<T: WordTask<Self>>(multiplier: Multiplier, task: T);
}

/// A constant `w` below `q`, and its Shoup quotient `⌊wR / q⌋`.
pub(crate) type Factor<V> = [V; 2];

/// Wrapping arithmetic on words, and the modular products that suit their multiplier.
pub trait Words: Copy {
    type Value: Copy;

    fn add(self, a: Self::Value, b: Self::Value) -> Self::Value;
    fn sub(self, a: Self::Value, b: Self::Value) -> Self::Value;
    /// The conditional subtraction: from below `2 * bound` to below `bound`.
    fn reduce_once(self, x: Self::Value, bound: Self::Value) -> Self::Value;
    /// `y * factor` modulo `q`, below `2q`, for any `y` below `R`: see [`Ring::shoup`].
    fn mul_factor(ring: Ring<Self>, y: Self::Value, factor: Factor<Self::Value>) -> Self::Value;
    /// `a * b / R` modulo `q`, below `2q`, for `a` and `b` below `q`: see [`Ring::montgomery`].
    fn product(ring: Ring<Self>, a: Self::Value, b: Self::Value) -> Self::Value;

    // The steps of a butterfly. Within a transform only the bits below `R` count, and the rest may hold anything.

    /// As `mul_factor`, without clearing those bits.
    #[inline(always)]
    fn mul_twiddle(ring: Ring<Self>, y: Self::Value, factor: Factor<Self::Value>) -> Self::Value {
        Self::mul_factor(ring, y, factor)
    }

    /// Reduces `x` so that a forward butterfly can add `2q` to it and stay below `R`: by default from `4q` to `2q`.
    #[inline(always)]
    fn guard(ring: Ring<Self>, x: Self::Value) -> Self::Value {
        ring.reduce_to_2q(x)
    }

    /// The conditional addition: adds `2q` to a value from `-2q` to below `2q`, if it is negative.
    #[inline(always)]
    fn add_if_negative(ring: Ring<Self>, x: Self::Value) -> Self::Value {
        ring.reduce_to_2q(ring.words.add(x, ring.twice()))
    }

    /// Brings a result below `2q`, as the inverse's already is, and clears its bits above `R`. `one` is the factor 1.
    #[inline(always)]
    fn normalize(ring: Ring<Self>, x: Self::Value, is_inverse: bool, _one: Factor<Self::Value>) -> Self::Value {
        if is_inverse { x } else { ring.reduce_to_2q(x) }
    }
}

/// The two halves of an integer product.
pub(crate) trait WideningMul: Words {
    /// The product modulo `R`.
    fn low(self, a: Self::Value, b: Self::Value) -> Self::Value;
    /// The product divided by `R`.
    fn high(self, a: Self::Value, b: Self::Value) -> Self::Value;
}

/// Words in registers. A value of such a type proves that the CPU has its instructions.
pub trait Packed: Words {
    type Word: Copy;
    const LANES: usize = size_of::<Self::Value>() / size_of::<Self::Word>();

    /// Runs `work` compiled for those instructions. Mark the closure, and all it calls, `#[inline(always)]`.
    fn vectorize(self, work: impl FnOnce());
    /// Copies of the `count` words at `from`.
    ///
    /// # Safety
    /// They are readable, and `count` is a power of two of at most `LANES`.
    unsafe fn repeat(self, from: *const Self::Word, count: usize) -> Self::Value;
    fn interleave(self, a: Self::Value, b: Self::Value) -> [Self::Value; 2];
    fn deinterleave(self, a: Self::Value, b: Self::Value) -> [Self::Value; 2];

    #[inline(always)]
    fn splat(self, word: Self::Word) -> Self::Value {
        // SAFETY: there is one word.
        unsafe { self.repeat(&word, 1) }
    }

    #[inline(always)]
    fn load(self, words: &[Self::Word], at: usize) -> Self::Value {
        // SAFETY: the slice is as long as a register.
        unsafe { self.repeat(words[at..][..Self::LANES].as_ptr(), Self::LANES) }
    }

    #[inline(always)]
    fn store(self, words: &mut [Self::Word], at: usize, value: Self::Value) {
        // SAFETY: as above.
        unsafe { words[at..][..Self::LANES].as_mut_ptr().cast::<Self::Value>().write_unaligned(value) }
    }
}

/// Work that is generic over the registers.
pub trait WordTask<W> {
    fn run<P: Packed<Word = W>>(self, words: P);
}

/// The integers modulo `q`.
#[derive(Clone, Copy)]
pub struct Ring<W: Words> {
    pub(crate) words: W,
    pub(crate) modulus: W::Value,
    /// `1 / q`, modulo `R`.
    pub(crate) inverse: W::Value,
}

impl<W: Words> Ring<W> {
    #[inline(always)]
    fn twice(self) -> W::Value {
        self.words.add(self.modulus, self.modulus)
    }

    /// From below `4q` to below `2q`.
    #[inline(always)]
    pub(crate) fn reduce_to_2q(self, x: W::Value) -> W::Value {
        self.words.reduce_once(x, self.twice())
    }

    /// From below `2q` to below `q`.
    #[inline(always)]
    pub(crate) fn reduce(self, x: W::Value) -> W::Value {
        self.words.reduce_once(x, self.modulus)
    }

    /// `a - b + 2q`. For operands below `2q`, that is positive and below `4q`.
    #[inline(always)]
    pub(crate) fn difference(self, a: W::Value, b: W::Value) -> W::Value {
        self.words.sub(self.words.add(a, self.twice()), b)
    }

    /// Operands below `2q` add up to less than `4q`, so one conditional subtraction brings that below `2q` again.
    #[inline(always)]
    pub(crate) fn sum(self, a: W::Value, b: W::Value) -> W::Value {
        self.reduce_to_2q(self.words.add(a, b))
    }

    /// See [`Words::mul_factor`].
    #[inline(always)]
    pub(crate) fn mul_factor(self, y: W::Value, factor: Factor<W::Value>) -> W::Value {
        W::mul_factor(self, y, factor)
    }

    /// The same, below `q`.
    #[inline(always)]
    pub(crate) fn mul_reduced(self, y: W::Value, factor: Factor<W::Value>) -> W::Value {
        self.reduce(self.mul_factor(y, factor))
    }

    /// See [`Words::product`].
    #[inline(always)]
    pub(crate) fn product(self, a: W::Value, b: W::Value) -> W::Value {
        W::product(self, a, b)
    }
}

#[expect(private_bounds)]
impl<W: WideningMul> Ring<W> {
    /// Shoup's product, where the words wrap at `R`. `⌊y * quotient / R⌋` falls short of `yw / q` by less than `y / R`
    /// for the quotient's floor and 1 for its own. So the remainder is below `2q`, and low halves give it exactly.
    #[inline(always)]
    fn shoup(self, y: W::Value, [value, quotient]: Factor<W::Value>) -> W::Value {
        self.words.sub(self.words.low(y, value), self.words.low(self.words.high(y, quotient), self.modulus))
    }

    /// Montgomery's reduction, `(low + high * R) / R` modulo `q`. With `m = low / q` modulo `R`, the low half of `mq`
    /// cancels `low`, and its high half is below `q`. So is `high`, so their difference plus `q` is positive and below
    /// `2q`.
    #[inline(always)]
    pub(crate) fn redc(self, low: W::Value, high: W::Value) -> W::Value {
        let multiple = self.words.high(self.words.low(low, self.inverse), self.modulus);
        self.words.sub(self.words.add(high, self.modulus), multiple)
    }

    /// Montgomery's product. Its high half is below `q`, since `ab < q² < qR`.
    #[inline(always)]
    fn montgomery(self, a: W::Value, b: W::Value) -> W::Value {
        self.redc(self.words.low(a, b), self.words.high(a, b))
    }
}

impl<W: Words> Butterflies for Ring<W> {
    type Value = W::Value;
    type Twiddle = Factor<W::Value>;

    /// Harvey's Cooley-Tukey butterfly. `wy` is below `2q`, so both results exceed the guarded `x` by at most `2q`.
    #[inline(always)]
    fn forward(self, x: W::Value, y: W::Value, twiddle: Self::Twiddle, is_edge: bool) -> [W::Value; 2] {
        let (x, y) = (if is_edge { x } else { W::guard(self, x) }, W::mul_twiddle(self, y, twiddle));
        [self.words.add(x, y), self.difference(x, y)]
    }

    /// Harvey's Gentleman-Sande butterfly, on values below `2q`. `x - y + 2q` is below `4q`, which Shoup's product
    /// takes.
    #[inline(always)]
    fn inverse(self, x: W::Value, y: W::Value, twiddle: Self::Twiddle, is_edge: bool) -> [W::Value; 2] {
        let (words, less) = (self.words, self.words.sub(y, self.twice()));
        let sum = if is_edge { words.add(x, y) } else { W::add_if_negative(self, words.add(x, less)) };
        [sum, W::mul_twiddle(self, words.sub(x, less), twiddle)]
    }
}

/// A multiplier that this CPU has. Only [`Prime::new`] picks one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Multiplier(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Scalar,
    Avx2,
    Avx512,
    /// These three have 52 bits for `4q`, and so take primes below 2^50.
    Avx2Floats,
    Avx512Floats,
    Ifma,
}

/// A prime, and the multiplier that its constants are made for.
#[derive(Clone, Copy)]
pub(crate) struct Prime<W> {
    pub modulus: u64,
    pub inverse: W,
    multiplier: Multiplier,
}

impl<W: Word> Prime<W> {
    /// For a device, or a scalar.
    pub fn plain(modulus: u64) -> Self {
        Self::with_multiplier(modulus, Kind::Scalar)
    }

    /// For arrays of a multiple of `len` words, which are below `modulus` or below `other`.
    pub fn new(modulus: u64, other: u64, len: usize, level: Level) -> Self {
        let is_short = W::BITS == 64 && modulus.max(other) < 1 << 50;
        let kind = match level.capability() {
            // A transform starts from sixteen registers.
            _ if len * size_of::<W>() < 16 * 64 => Kind::Scalar,
            Capabilities::SKYLAKE if is_short && level.has(Capabilities::ICELAKE) => Kind::Ifma,
            Capabilities::SKYLAKE if is_short => Kind::Avx512Floats,
            Capabilities::SKYLAKE => Kind::Avx512,
            Capabilities::HASWELL if is_short => Kind::Avx2Floats,
            Capabilities::HASWELL => Kind::Avx2,
            _ => Kind::Scalar,
        };
        Self::with_multiplier(modulus, kind)
    }

    fn with_multiplier(modulus: u64, kind: Kind) -> Self {
        // An odd `q` is its own inverse modulo 8, and each step of Newton's iteration doubles the bits that are right.
        let step = |inverse: u64, _| inverse.wrapping_mul(2u64.wrapping_sub(modulus.wrapping_mul(inverse)));
        let inverse = match Multiplier(kind).radix_bits::<W>() {
            Some(_) => (0..5).fold(modulus, step),
            None => (1.0 / modulus as f64).to_bits(),
        };
        Self { modulus, inverse: W::low_bits_of(inverse), multiplier: Multiplier(kind) }
    }

    /// For a `value` below the prime.
    pub fn factor(&self, value: u64) -> Factor<W> {
        debug_assert!(value < self.modulus);
        match self.multiplier.radix_bits::<W>() {
            Some(bits) => [value, ((u128::from(value) << bits) / u128::from(self.modulus)) as u64],
            None => [value as f64, value as f64 / self.modulus as f64].map(f64::to_bits),
        }
        .map(W::low_bits_of)
    }

    /// `R` modulo `q`, which [`Words::product`] divides by.
    pub fn radix(&self) -> u64 {
        modular::power(2, self.multiplier.radix_bits::<W>().unwrap_or(0).into(), self.modulus)
    }

    pub fn dispatch(&self, task: impl WordTask<W>) {
        W::dispatch(self.multiplier, task);
    }

    #[inline(always)]
    pub fn ring<P: Packed<Word = W>>(&self, words: P) -> Ring<P> {
        Ring { words, modulus: words.splat(W::low_bits_of(self.modulus)), inverse: words.splat(self.inverse) }
    }
}

impl Multiplier {
    /// Floats have no radix: their constants are the bits of `w / q` and `1 / q`, and their reduction is Barrett's.
    fn radix_bits<W: Word>(self) -> Option<u32> {
        match self.0 {
            Kind::Avx2Floats | Kind::Avx512Floats => None,
            Kind::Ifma => Some(52),
            _ => Some(W::BITS),
        }
    }
}

macro_rules! words {
    ($($word:ty: $($kind:ident => $token:ident),*;)*) => {$(
        impl Word for $word {
            #[inline(always)]
            fn low_bits_of(wide: u64) -> Self {
                wide as Self
            }

            fn dispatch<T: WordTask<Self>>(multiplier: Multiplier, task: T) {
                match multiplier.0 {
                    $(
                        #[cfg(target_arch = "x86_64")]
                        Kind::$kind => task.run(x86::$token),
                    )*
                    _ => task.run(scalar::Scalar::<Self>::default()),
                }
            }
        }
    )*};
}

words! {
    u32: Avx2 => Narrow256, Avx512 => Narrow512;
    u64: Avx2Floats => Floats256, Avx512Floats => Floats512, Avx2 => Wide256, Avx512 => Wide512, Ifma => Ifma;
}

/// The products of [`Words`], for a [`WideningMul`] whose radix is the whole word.
macro_rules! integer_products {
    () => {
        #[inline(always)]
        fn mul_factor(ring: Ring<Self>, y: Self::Value, factor: Factor<Self::Value>) -> Self::Value {
            ring.shoup(y, factor)
        }

        #[inline(always)]
        fn product(ring: Ring<Self>, a: Self::Value, b: Self::Value) -> Self::Value {
            ring.montgomery(a, b)
        }
    };
}
use integer_products;
