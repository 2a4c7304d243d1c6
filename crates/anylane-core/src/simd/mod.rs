//! SIMD lane types, and the one place that picks among them.
//!
//! Intrinsics are reached only through a token that [`Level::dispatch`] hands out, so a plain release build runs
//! the widest code that the chip has.
#![allow(unsafe_code)]

mod dot;
#[cfg(target_arch = "aarch64")]
mod neon;
mod serial;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::mem::MaybeUninit;

use crate::{Capabilities, detect};
pub use dot::{Dot, DotTask, Terms};

/// A proof that the CPU runs one instruction set.
pub trait Simd: Lanes<f32> + Lanes<f64> + Send + Sync + 'static {
    /// The number of vector registers.
    const REGISTERS: usize;

    /// Runs `work` compiled for this instruction set. Mark the closure, and all it calls, `#[inline(always)]`.
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R;
}

/// Vectors of `T`.
///
/// # Safety
/// A `Vector` has the size and the valid bits of `[T; COUNT]`, since loads and stores cast between the two.
pub unsafe trait Lanes<T>: Copy {
    /// One register of `T`.
    type Vector: Copy;
    /// The number of lanes in a vector.
    const COUNT: usize;

    /// `value` in every lane.
    fn splat(self, value: T) -> Self::Vector;
    /// Lane-wise `a + b`.
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Lane-wise `a - b`.
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Lane-wise `a / b`.
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Lane-wise `a * b`.
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Lane-wise `a * b + c`, fused where the instruction set can.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// Lane-wise `max(a, low)`, where `low` is not NaN. A NaN in `a` stays.
    fn at_least(self, a: Self::Vector, low: Self::Vector) -> Self::Vector;
    /// Lane-wise `min(a, high)`, where `high` is not NaN. A NaN in `a` stays.
    fn at_most(self, a: Self::Vector, high: Self::Vector) -> Self::Vector;
    /// The magnitudes.
    fn abs(self, a: Self::Vector) -> Self::Vector;
    /// Moves the lowest bits of each lane up to its exponent, and clears its fraction.
    fn low_bits_as_exponent(self, a: Self::Vector) -> Self::Vector;
    /// The greatest lane, if none is NaN.
    fn greatest(self, vector: Self::Vector) -> T;
    /// The sum of the lanes, in an order that is fixed for each instruction set.
    fn sum(self, vector: Self::Vector) -> T;
    /// The lanes `a[0], b[0], a[1], b[1], ...`, over two vectors.
    fn interleave(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];

    /// The even lanes of two vectors, and their odd ones: the inverse of `interleave`.
    #[inline(always)]
    fn deinterleave(self, mut a: Self::Vector, mut b: Self::Vector) -> [Self::Vector; 2] {
        for _ in 0..Self::COUNT.ilog2() {
            [a, b] = self.interleave(a, b);
        }
        [a, b]
    }

    /// The first numbers of `from`, which are the bits of IEEE's half floats.
    #[inline(always)]
    fn load_f16(self, from: &[u16]) -> Self::Vector
    where
        T: From<f32>,
    {
        by_lanes(self, from, |half| {
            let (sign, size) = (u32::from(half & 0x8000) << 16, u32::from(half & 0x7fff) << 13);
            let finite = (f32::from_bits(size) * (1u128 << 112) as f32).to_bits();
            f32::from_bits(sign | if size >> 23 == 31 { size | 0xff << 23 } else { finite })
        })
    }

    /// The first numbers of `from`, which are the upper halves of `f32`.
    #[inline(always)]
    fn load_bf16(self, from: &[u16]) -> Self::Vector
    where
        T: From<f32>,
    {
        by_lanes(self, from, |half| f32::from_bits(u32::from(half) << 16))
    }

    /// `word >> shift & mask` for the first words of `from`, which is below 2^31, with at most 24 significant bits.
    #[inline(always)]
    fn load_bits(self, from: &[u32], shift: u32, mask: u32) -> Self::Vector
    where
        T: From<f32>,
    {
        by_lanes(self, from, |word| (word >> shift & mask) as i32 as f32)
    }

    /// Takes the halves of each of [`load_bits`](Self::load_bits)' words as two small numbers, multiplies them by the two
    /// of `pair`, and adds both products to `sums`. Those start as zeros, stay below 2^31, and are in a form that only
    /// [`finish_halves`](Self::finish_halves) reads.
    #[inline(always)]
    fn dot_halves(self, sums: Self::Vector, from: &[u32], shift: u32, mask: u32, pair: [i16; 2]) -> Self::Vector
    where
        T: From<f32>,
    {
        let [low, high] = pair.map(|term| self.splat(f32::from(term).into()));
        let sums = self.mul_add(self.load_bits(from, shift, mask & 0xffff), low, sums);
        self.mul_add(self.load_bits(from, shift + 16, mask >> 16), high, sums)
    }

    /// The sums of [`dot_halves`](Self::dot_halves), as floats.
    #[inline(always)]
    fn finish_halves(self, sums: Self::Vector) -> Self::Vector {
        sums
    }

    /// Fills a vector with copies of `count` elements.
    ///
    /// # Safety
    /// `count` must be a power of two of at most `COUNT`, and that many elements at `from` must be readable.
    #[inline(always)]
    unsafe fn load_repeating(self, from: *const T, count: usize) -> Self::Vector {
        let mut vector = MaybeUninit::<Self::Vector>::uninit();
        // SAFETY: the copies cover the vector's `COUNT` elements; the caller vouches for `from`.
        unsafe {
            for lane in 0..Self::COUNT {
                vector.as_mut_ptr().cast::<T>().add(lane).write(from.add(lane % count).read());
            }
            vector.assume_init()
        }
    }

    /// Reads a vector.
    ///
    /// # Safety
    /// `COUNT` elements at `from` must be readable.
    #[inline(always)]
    unsafe fn load(self, from: *const T) -> Self::Vector {
        // SAFETY: a vector is `COUNT` elements, which the caller vouches for.
        unsafe { from.cast::<Self::Vector>().read_unaligned() }
    }

    /// Writes a vector.
    ///
    /// # Safety
    /// `COUNT` elements at `to` must be writable.
    #[inline(always)]
    unsafe fn store(self, to: *mut T, vector: Self::Vector) {
        // SAFETY: as for `load`.
        unsafe { to.cast::<Self::Vector>().write_unaligned(vector) }
    }

    /// Reads the first `count` lanes, and clears the rest.
    ///
    /// # Safety
    /// `count` must be at most `COUNT`, and that many elements at `from` must be readable.
    #[inline(always)]
    unsafe fn load_first(self, from: *const T, count: usize) -> Self::Vector {
        let mut vector = MaybeUninit::<Self::Vector>::zeroed();
        // SAFETY: a vector is `COUNT` numbers, for which zero bits are valid; the caller vouches for `from`.
        unsafe {
            copy_first(from, vector.as_mut_ptr().cast(), count, Self::COUNT);
            vector.assume_init()
        }
    }

    /// Writes the first `count` lanes.
    ///
    /// # Safety
    /// `count` must be at most `COUNT`, and that many elements at `to` must be writable.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut T, count: usize, vector: Self::Vector) {
        // SAFETY: a vector is `COUNT` elements; the caller vouches for `to`.
        unsafe { copy_first((&raw const vector).cast(), to, count, Self::COUNT) }
    }

    /// Copies a square of `COUNT` rows of `COUNT` elements, turning rows into columns. Strides are in elements.
    ///
    /// # Safety
    /// The rows at `from` must be readable, and those at `to` writable.
    #[inline(always)]
    unsafe fn transpose(self, from: *const T, from_stride: usize, to: *mut T, to_stride: usize) {
        const { assert!(Self::COUNT <= MOST_LANES) };
        // SAFETY: the caller vouches for `COUNT` rows on each side.
        unsafe {
            let mut rows = [self.load(from); MOST_LANES];
            for (index, row) in rows[..Self::COUNT].iter_mut().enumerate() {
                *row = self.load(from.add(index * from_stride));
            }
            // Each perfect shuffle rotates the bits of (row, lane) by one place.
            for _ in 0..Self::COUNT.ilog2() {
                let before = rows;
                for pair in 0..Self::COUNT / 2 {
                    [rows[2 * pair], rows[2 * pair + 1]] =
                        self.interleave(before[pair], before[pair + Self::COUNT / 2]);
                }
            }
            for (index, row) in rows[..Self::COUNT].iter().enumerate() {
                self.store(to.add(index * to_stride), *row);
            }
        }
    }
}

/// What `convert` makes of the first elements of `from`.
#[inline(always)]
fn by_lanes<T: From<f32>, L: Lanes<T>, E: Copy>(lanes: L, from: &[E], convert: impl Fn(E) -> f32) -> L::Vector {
    let from = &from[..L::COUNT];
    let numbers: [T; MOST_LANES] = std::array::from_fn(|lane| convert(from[lane % L::COUNT]).into());
    // SAFETY: no vector has more lanes.
    unsafe { lanes.load(numbers.as_ptr()) }
}

/// The largest [`Lanes::COUNT`].
const MOST_LANES: usize = 16;

/// Copies `count` elements, at most `lanes`, in one move for each set bit, which is cheaper than calling `memcpy`.
#[inline(always)]
unsafe fn copy_first<T>(from: *const T, to: *mut T, count: usize, lanes: usize) {
    for bit in 0..=lanes.ilog2() {
        let length = 1 << bit;
        if count & length != 0 {
            let start = count & !(2 * length - 1);
            // SAFETY: `start + length` is at most `count`, which the caller vouches for.
            unsafe { to.add(start).copy_from_nonoverlapping(from.add(start), length) };
        }
    }
}

/// Work that is generic over the instruction set.
pub trait Task {
    /// What the work gives.
    type Output;
    /// Does the work with `simd`.
    fn run<S: Simd>(self, simd: S) -> Self::Output;
}

/// An instruction set that this CPU has and this binary has code for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    widest: Capabilities,
    usable: Capabilities,
}

impl Level {
    /// The widest level among `allowed` that is enabled.
    pub fn best(allowed: Capabilities) -> Self {
        let usable = allowed & detect::enabled();
        let widest_first = [Capabilities::SKYLAKE, Capabilities::HASWELL, Capabilities::NEON];
        Self {
            widest: widest_first.into_iter().find(|level| usable.has(*level)).unwrap_or(Capabilities::SERIAL),
            usable,
        }
    }

    /// The level's name.
    pub fn capability(self) -> Capabilities {
        self.widest
    }

    /// Whether code for `extension` may run, whichever level is the widest. Every family of lanes asks here.
    pub fn has(self, extension: Capabilities) -> bool {
        self.usable.has(extension)
    }

    /// Runs `task` with this level's token.
    pub fn dispatch<T: Task>(self, task: T) -> T::Output {
        match self.widest {
            #[cfg(target_arch = "x86_64")]
            Capabilities::SKYLAKE => task.run(x86::Avx512),
            #[cfg(target_arch = "x86_64")]
            Capabilities::HASWELL => task.run(x86::Avx2),
            #[cfg(target_arch = "aarch64")]
            Capabilities::NEON => task.run(neon::Neon),
            _ => task.run(serial::Serial),
        }
    }

    /// Runs `task` with this level's fastest int8 dot product. With `narrow`, every term of the second operand lies
    /// from -64 to 64, so that `vpmaddubsw` cannot saturate: `2 * 255 * 64` is below 2^15.
    pub fn dispatch_dot<T: DotTask>(self, narrow: bool, task: T) -> T::Output {
        match (self.widest, narrow) {
            #[cfg(target_arch = "x86_64")]
            (Capabilities::SKYLAKE, _) if self.usable.has(Capabilities::ICELAKE) => task.run(x86::Vnni),
            #[cfg(target_arch = "x86_64")]
            (Capabilities::SKYLAKE, _) => task.run(x86::Avx512Halves),
            #[cfg(target_arch = "x86_64")]
            (Capabilities::HASWELL, true) => task.run(x86::Avx2Bytes),
            #[cfg(target_arch = "x86_64")]
            (Capabilities::HASWELL, false) => task.run(x86::Avx2Halves),
            #[cfg(target_arch = "aarch64")]
            (Capabilities::NEON, _) if self.usable.has(Capabilities::NEONSDOT) => task.run(neon::Sdot),
            _ => task.run(serial::SerialHalves),
        }
    }
}

/// Hints that the cache line at `address`, which need not be valid, will be read soon.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

/// As [`prefetch`], for a line that is wanted later, and so should stay out of the L1 cache.
#[inline(always)]
pub fn prefetch_far<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as above.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

/// The method `vectorize` of a token that needs these target features beyond the baseline.
macro_rules! vectorize {
    () => {
        #[inline(always)]
        fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
            work()
        }
    };
    ($($features:literal),+) => {
        #[inline(always)]
        fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
            #[target_feature($(enable = $features),+)]
            fn with_features<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
            // SAFETY: the token is made only where detection found these features.
            unsafe { with_features(work) }
        }
    };
}

/// Declares a [`Simd`] token, from its number of registers and its target features.
macro_rules! simd {
    ($token:ident, $registers:literal, [$($features:literal),*]) => {
        #[derive(Clone, Copy)]
        pub(super) struct $token;

        impl super::Simd for $token {
            const REGISTERS: usize = $registers;

            super::vectorize!($($features),*);
        }
    };
}

/// Declares [`Dot`] tokens, each from its floats, target features, terms, register, broadcast and dot product.
macro_rules! dots {
    ($(
        $token:ident: $floats:ident, [$($features:literal),*], $terms:ident, $words:ty, $splat:ident,
        |$sums:ident, $a:ident, $b:ident| $dot:expr;
    )*) => {$(
        #[derive(Clone, Copy)]
        pub(super) struct $token;

        #[allow(unused_unsafe, reason = "portable code has no intrinsics")]
        impl super::Dot for $token {
            type Words = $words;
            type Floats = $floats;
            const TERMS: super::Terms = super::Terms::$terms;

            super::vectorize!($($features),*);

            #[inline(always)]
            fn floats(self) -> $floats {
                $floats
            }

            #[inline(always)]
            fn splat(self, word: u32) -> $words {
                // SAFETY: the token proves that the instruction exists.
                unsafe { $splat(word.cast_signed()) }
            }

            #[inline(always)]
            fn dot(self, $sums: $words, $a: $words, $b: $words) -> $words {
                // SAFETY: as above.
                unsafe { $dot }
            }
        }
    )*};
}

/// Implements [`Lanes`] for a token, from each method's signature and the intrinsics that compute it.
macro_rules! lanes {
    (
        $token:ty, $element:ty, $vector:ty;
        $(fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty $body:block)*
        $(; $(unsafe fn $access:ident($($operand:ident: $kind:ty),*) $(-> $loaded:ty)? $accessing:block)*)?
    ) => {
        // SAFETY: a register is its lanes, and `COUNT` follows from its size.
        #[allow(unused_unsafe, reason = "portable code has no intrinsics")]
        unsafe impl super::Lanes<$element> for $token {
            type Vector = $vector;
            const COUNT: usize = size_of::<$vector>() / size_of::<$element>();

            $(
                #[inline(always)]
                fn $name(self, $($argument: $type),*) -> $output {
                    // SAFETY: the token proves that the instructions exist.
                    unsafe { $body }
                }
            )*

            $($(
                #[inline(always)]
                unsafe fn $access(self, $($operand: $kind),*) $(-> $loaded)? {
                    // SAFETY: the token proves that the instructions exist, and the caller vouches for the memory.
                    unsafe { $accessing }
                }
            )*)?
        }
    };
}
use {dots, lanes, simd, vectorize};
