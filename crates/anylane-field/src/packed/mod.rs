//! Field elements in the CPU's lanes, and the one place that picks the kind of lane.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod butterflies;
#[cfg(target_arch = "x86_64")]
mod ifma;
#[cfg(target_arch = "x86_64")]
mod in_digits;
mod portable;
mod words;

use anylane_core::Capabilities;
use anylane_core::simd::Level;

use crate::algebra::{Algebra, Field, Prime};
use crate::{Fp, Modulus};
pub use butterflies::Butterflies;
pub use portable::Portable;
pub use words::{FieldOperation, WordArithmetic, WordLanes};

/// The largest [`Packed::LANES`].
pub const MOST_LANES: usize = 8;

/// Elements of a prime field, side by side. Only [`widest`] names a type that needs more than plain Rust.
pub trait Packed: Prime + Butterflies + Send + Sync + 'static {
    /// The number of lanes.
    const LANES: usize;
    /// The fewest items that are done sooner in these lanes than one by one.
    const FEWEST: usize;

    /// Runs `work` compiled for these lanes. Call it through `vectorize!`.
    fn vectorize<R>(work: impl FnOnce() -> R) -> R;

    /// The first [`Self::LANES`] of `values`, all times one factor that [`Self::store_scaled`] takes out again. That
    /// spares a product each way, and serves any linear map whose coefficients come from `splat` or [`Self::load`].
    fn load_scaled(values: &[Self::Scalar]) -> Self;

    /// As [`Self::load_scaled`], from elements that lie anywhere.
    fn gather_scaled(rows: [&Self::Scalar; MOST_LANES]) -> Self;

    /// See [`Self::load_scaled`].
    fn store_scaled(self, values: &mut [Self::Scalar]);

    /// The first [`Self::LANES`] of `values`.
    fn load(values: &[Self::Scalar]) -> Self;

    /// Writes the first [`Self::LANES`] of `values`.
    fn store(self, values: &mut [Self::Scalar]);

    /// A bit for each lane, from the lowest up.
    fn to_bits(mask: Self::Mask) -> u32;

    /// The lanes whose bits are set.
    fn from_bits(bits: u32) -> Self::Mask;
}

/// Runs a closure inlined into [`Packed::vectorize`] of `$lanes`. Mark all that it calls `#[inline(always)]`.
#[doc(hidden)]
#[macro_export]
macro_rules! vectorize {
    ($lanes:ty, || $work:expr) => {
        <$lanes as $crate::packed::Packed>::vectorize(
            #[inline(always)]
            || $work,
        )
    };
}

/// The elements of any field that `lane` gives for each lane.
#[inline(always)]
pub fn gather<F: Field, P: Packed<Scalar = Fp<F::Modulus>>>(lane: impl Fn(usize) -> F) -> F::Over<P> {
    Algebra::from_coefficients(
        #[inline(always)]
        |coefficient| {
            let mut values = [Fp::ZERO; MOST_LANES];
            (0..P::LANES).for_each(|index| values[index] = lane(index).coefficient(coefficient));
            P::load(&values)
        },
    )
}

/// The element in each lane, and then zeros.
#[inline(always)]
pub fn scatter<F: Field, P: Packed<Scalar = Fp<F::Modulus>>>(lanes: F::Over<P>) -> [F; MOST_LANES] {
    let mut coefficients = [[Fp::ZERO; MOST_LANES]; 2];
    for (index, values) in coefficients[..F::DEGREE].iter_mut().enumerate() {
        lanes.coefficient(index).store(values);
    }
    std::array::from_fn(|lane| F::from_coefficients(|index| coefficients[index][lane]))
}

/// The inverse in each lane, or zero for zero, through one inversion in all.
#[inline(always)]
pub fn invert<F: Field, P: Packed<Scalar = Fp<F::Modulus>>>(lanes: F::Over<P>) -> F::Over<P> {
    let mut values = scatter::<F, P>(lanes);
    crate::algebra::invert_all(&mut values[..P::LANES]);
    gather(|lane| values[lane])
}

/// Asks for `value` to be brought near the core, for a read that is some microseconds away.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    for line in 0..=(size_of::<T>() - align_of::<T>()).div_ceil(64) {
        anylane_core::simd::prefetch_far(
            std::ptr::from_ref(value).wrapping_byte_add((64 * line).min(size_of::<T>() - 1)),
        );
    }
}

/// Work that is generic over the kind of lane.
pub trait Task<M: Modulus> {
    /// What the work gives.
    type Output;

    /// Does the work in the lanes of `P`.
    fn run<P: Packed<Scalar = Fp<M>>>(self) -> Self::Output;
}

/// A level for each kind of lane that this CPU has.
pub fn kinds() -> impl Iterator<Item = Level> {
    let wide = [Capabilities::HASWELL, Capabilities::ICELAKE].into_iter().filter(|&kind| Level::best(kind).has(kind));
    [Capabilities::SERIAL].into_iter().chain(wide).map(Level::best)
}

/// Runs `task` in the fastest lanes of `level`.
pub fn dispatch<M: Modulus, T: Task<M>>(level: Level, task: T) -> T::Output {
    #[cfg(target_arch = "x86_64")]
    let level = if level.has(Capabilities::ICELAKE) || avx2::pays(M::FIELD) {
        level
    } else {
        Level::best(Capabilities::SERIAL)
    };
    widest(level, task)
}

/// Runs `task` in the widest lanes of `level`, however slow they are on this CPU.
pub fn widest<M: Modulus, T: Task<M>>(level: Level, task: T) -> T::Output {
    #[cfg(target_arch = "x86_64")]
    if level.has(Capabilities::ICELAKE) {
        return task.run::<ifma::Ifma<M>>();
    } else if const { avx2::serves(M::FIELD) } && level.has(Capabilities::HASWELL) {
        return task.run::<avx2::Avx2<M>>();
    }
    let _ = level;
    task.run::<Fp<M>>()
}

impl<M: Modulus> Packed for Fp<M> {
    const LANES: usize = 1;
    const FEWEST: usize = 1;

    #[inline(always)]
    fn vectorize<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn load_scaled(values: &[Self]) -> Self {
        values[0]
    }

    #[inline(always)]
    fn gather_scaled(rows: [&Self; MOST_LANES]) -> Self {
        *rows[0]
    }

    #[inline(always)]
    fn store_scaled(self, values: &mut [Self]) {
        values[0] = self;
    }

    #[inline(always)]
    fn load(values: &[Self]) -> Self {
        values[0]
    }

    #[inline(always)]
    fn store(self, values: &mut [Self]) {
        values[0] = self;
    }

    #[inline(always)]
    fn to_bits(mask: bool) -> u32 {
        mask.into()
    }

    #[inline(always)]
    fn from_bits(bits: u32) -> bool {
        bits & 1 == 1
    }
}
