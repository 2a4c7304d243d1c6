//! Unsigned integers as little-endian 64-bit limbs. The functions are `const`, so that they derive a field's constants
//! while compiling; inlined on arrays, they are its portable arithmetic too.

use std::fmt::Debug;
use std::hash::Hash;

/// The limbs of the largest modulus.
pub const MOST_LIMBS: usize = 12;

/// An integer of up to 768 bits.
pub type Integer = [u64; MOST_LIMBS];

/// The width of a digit, which is what AVX-512 IFMA multiplies.
pub const DIGIT_BITS: usize = 52;

/// The digits that stand for `limbs` limbs. They have at least four bits to spare.
pub const fn digit_count(limbs: usize) -> usize {
    (64 * limbs + 4).div_ceil(DIGIT_BITS)
}

/// The width of a short digit, of which AVX2 sums 64 products in 64 bits.
pub const SHORT_DIGIT_BITS: usize = 29;

/// The short digits that stand for `limbs` limbs. They have at least five bits to spare.
pub const fn short_digit_count(limbs: usize) -> usize {
    (64 * limbs + 5).div_ceil(SHORT_DIGIT_BITS)
}

/// An array whose length only its type knows.
pub trait Array<T>: Copy + AsRef<[T]> + AsMut<[T]> + Send + Sync + 'static {
    /// The length.
    const LEN: usize;

    /// The array with `element(index)` in each place.
    fn from_fn(element: impl FnMut(usize) -> T) -> Self;
}

impl<T: Copy + Send + Sync + 'static, const N: usize> Array<T> for [T; N] {
    const LEN: usize = N;

    #[inline(always)]
    fn from_fn(element: impl FnMut(usize) -> T) -> Self {
        std::array::from_fn(element)
    }
}

/// `[u64; N]`, for each `N` up to [`MOST_LIMBS`].
///
/// # Safety
/// It is such an array.
#[allow(unsafe_code)]
pub unsafe trait Limbs: Array<u64> + Eq + Hash + Debug {
    /// A `T` for each 32-bit word.
    type Words<T: Copy>: Copy + AsRef<[T]>;
    /// A `T` for each digit.
    type Digits<T: Copy + Send + Sync + 'static>: Array<T>;
    /// A `T` for each short digit.
    type ShortDigits<T: Copy + Send + Sync + 'static>: Array<T>;

    /// The words, each made by `word` from its index.
    fn words<T: Copy>(word: impl FnMut(usize) -> T) -> Self::Words<T>;
}

macro_rules! lengths {
    ($($len:literal)*) => {
        // SAFETY: it is such an array.
        $(#[allow(unsafe_code)] unsafe impl Limbs for [u64; $len] {
            type Words<T: Copy> = [T; 2 * $len];
            type Digits<T: Copy + Send + Sync + 'static> = [T; digit_count($len)];
            type ShortDigits<T: Copy + Send + Sync + 'static> = [T; short_digit_count($len)];

            fn words<T: Copy>(word: impl FnMut(usize) -> T) -> Self::Words<T> {
                std::array::from_fn(word)
            }
        })*
    };
}
lengths!(1 2 3 4 5 6 7 8 9 10 11 12);

/// The low limbs of `integer`.
#[allow(unsafe_code)]
#[inline(always)]
pub const fn narrow<L: Limbs>(integer: &Integer) -> L {
    // SAFETY: `Limbs` is implemented only for arrays of `u64` that are no longer than an `Integer`.
    unsafe { integer.as_ptr().cast::<L>().read() }
}

/// As `limbs.as_ref()`, which a constant cannot call.
#[allow(unsafe_code)]
pub const fn as_slice<L: Limbs>(limbs: &L) -> &[u64] {
    // SAFETY: `Limbs` is implemented only for arrays of `LEN` times `u64`.
    unsafe { std::slice::from_raw_parts((&raw const *limbs).cast(), L::LEN) }
}

/// `limbs`, with zeros above them.
#[inline(always)]
pub const fn widen(limbs: &[u64]) -> Integer {
    let mut integer = [0; MOST_LIMBS];
    integer.split_at_mut(limbs.len()).0.copy_from_slice(limbs);
    integer
}

/// `a * b + c + d`, as its low and high limbs.
#[inline(always)]
pub const fn multiply_add(a: u64, b: u64, c: u64, d: u64) -> (u64, u64) {
    let wide = a as u128 * b as u128 + c as u128 + d as u128;
    (wide as u64, (wide >> 64) as u64)
}

macro_rules! chain {
    ($(#[$doc:meta] $name:ident $overflowing:ident;)*) => {$(
        #[$doc]
        #[inline(always)]
        pub const fn $name(a: &mut [u64], b: &[u64]) -> bool {
            let (mut carry, mut index) = (false, 0);
            while index < a.len() {
                let (partial, first) = a[index].$overflowing(b[index]);
                let (whole, second) = partial.$overflowing(carry as u64);
                (a[index], carry) = (whole, first | second);
                index += 1;
            }
            carry
        }
    )*};
}

chain! {
    /// Adds as many limbs of `b` as `a` has, and gives the carry.
    add overflowing_add;
    /// Subtracts as many limbs of `b` as `a` has, and gives the borrow.
    subtract overflowing_sub;
}

macro_rules! intrinsic_chain {
    ($($name:ident $portable:ident $intrinsic:ident;)*) => {$(
        #[doc = concat!("As [`", stringify!($portable), "`], outside `const` code.")]
        /// Where `b` is a constant, only intrinsics keep x86-64's carry in its flag.
        #[inline(always)]
        pub fn $name(a: &mut [u64], b: &[u64]) -> bool {
            #[cfg(target_arch = "x86_64")]
            return a.iter_mut().zip(b).fold(0, |carry, (a, &b)| std::arch::x86_64::$intrinsic(carry, *a, b, a)) != 0;
            #[cfg(not(target_arch = "x86_64"))]
            $portable(a, b)
        }
    )*};
}

intrinsic_chain! {
    add_with_carry add _addcarry_u64;
    subtract_with_borrow subtract _subborrow_u64;
}

/// All ones or all zeros, and the compiler cannot tell that, so it makes no branch of what is masked.
#[allow(unsafe_code, unused_mut)]
#[inline(always)]
pub fn mask(condition: bool) -> u64 {
    let mut mask = u64::from(condition).wrapping_neg();
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    // SAFETY: the assembly is empty.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) mask, options(pure, nomem, nostack, preserves_flags));
    }
    mask
}

/// Whether `a < b`, over as many limbs as `a` has.
#[inline(always)]
pub const fn is_below(a: &[u64], b: &[u64]) -> bool {
    subtract(widen(a).split_at_mut(a.len()).0, b)
}

/// Whether `a == b`, over as many limbs as `a` has.
pub const fn is_equal(a: &[u64], b: &[u64]) -> bool {
    !is_below(a, b) && !is_below(b.split_at(a.len()).0, a)
}

/// The number of bits up to the highest one that is set.
pub const fn bit_len(a: &[u64]) -> usize {
    let mut len = a.len();
    while len > 0 && a[len - 1] == 0 {
        len -= 1;
    }
    if len == 0 { 0 } else { 64 * len - a[len - 1].leading_zeros() as usize }
}

/// The `count` bits from bit `first` on, where `count` is 1 to 64. Those past the end are zero.
#[inline(always)]
pub const fn bits(a: &[u64], first: usize, count: usize) -> u64 {
    let index = first / 64;
    let low = if index < a.len() { a[index] } else { 0 };
    let high = if index + 1 < a.len() { a[index + 1] } else { 0 };
    (((high as u128) << 64 | low as u128) >> (first % 64)) as u64 & (u64::MAX >> (64 - count))
}

/// `a >> count`.
pub const fn shift_right(a: &[u64], count: usize) -> Integer {
    let (mut shifted, mut index) = ([0; MOST_LIMBS], 0);
    while index < a.len() {
        shifted[index] = bits(a, 64 * index + count, 64);
        index += 1;
    }
    shifted
}

/// Why text is no [`Integer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    /// It is empty, or has something other than digits.
    NoNumber,
    /// It is 2^768 or more.
    TooLarge,
}

/// Reads decimal digits, or hexadecimal ones after `0x`, in either letter case.
pub const fn parse(text: &str) -> Result<Integer, Malformed> {
    match text.as_bytes() {
        [b'0', b'x' | b'X', digits @ ..] => parse_digits(digits, 16),
        digits => parse_digits(digits, 10),
    }
}

/// Reads digits in `radix`, with no prefix.
pub const fn parse_digits(mut digits: &[u8], radix: u32) -> Result<Integer, Malformed> {
    if digits.is_empty() {
        return Err(Malformed::NoNumber);
    }
    let (mut integer, mut overflow) = ([0; MOST_LIMBS], 0);
    while let [first, rest @ ..] = digits {
        let Some(digit) = (*first as char).to_digit(radix) else { return Err(Malformed::NoNumber) };
        let (mut carry, mut index) = (digit as u64, 0);
        while index < MOST_LIMBS {
            (integer[index], carry) = multiply_add(integer[index], radix as u64, carry, 0);
            index += 1;
        }
        (digits, overflow) = (rest, overflow | carry);
    }
    if overflow == 0 { Ok(integer) } else { Err(Malformed::TooLarge) }
}
