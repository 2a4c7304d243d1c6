//! The FFT of a real polynomial modulo `X^len + 1`, which multiplies for TFHE and encodes for CKKS.
//!
//! Modulo `X^(len / 2) - i`, the polynomial's two halves are the real and imaginary parts of one that is half as long.
//! Nothing is lost, since the other factor of the modulus gives the conjugates.
#![allow(unsafe_code)]

use std::f64::consts::PI;

use anylane_core::simd::{Lanes, Level, Simd, Task};
use anylane_core::{Capabilities, Result};

use crate::aligned::Aligned;
use crate::modular::reversed;
use crate::network::{self, Butterflies, Network};

pub(crate) type Vector<S> = <S as Lanes<f64>>::Vector;

/// Complex numbers, as a register of real parts and one of imaginary parts.
#[derive(Clone, Copy)]
pub(crate) struct Complexes<S>(pub S);

impl<S: Lanes<f64>> Complexes<S> {
    /// # Safety
    /// A register can be read at `real`, and one `distance` further on.
    #[inline(always)]
    pub unsafe fn load(self, real: *const f64, distance: usize) -> [Vector<S>; 2] {
        // SAFETY: the caller vouches for both.
        unsafe { [self.0.load(real), self.0.load(real.add(distance))] }
    }

    /// # Safety
    /// They can be written there.
    #[inline(always)]
    pub unsafe fn store(self, real: *mut f64, distance: usize, value: [Vector<S>; 2]) {
        // SAFETY: as above.
        unsafe {
            self.0.store(real, value[0]);
            self.0.store(real.add(distance), value[1]);
        }
    }

    /// The compiler folds this into the multiply-add that takes it.
    #[inline(always)]
    fn negated(self, x: Vector<S>) -> Vector<S> {
        self.0.mul(x, self.0.splat(-1.0))
    }

    #[inline(always)]
    pub fn mul(self, a: [Vector<S>; 2], b: [Vector<S>; 2]) -> [Vector<S>; 2] {
        let simd = self.0;
        [simd.mul_add(self.negated(a[1]), b[1], simd.mul(a[0], b[0])), simd.mul_add(a[1], b[0], simd.mul(a[0], b[1]))]
    }

    #[inline(always)]
    pub fn mul_add(self, a: [Vector<S>; 2], b: [Vector<S>; 2], c: [Vector<S>; 2]) -> [Vector<S>; 2] {
        let simd = self.0;
        [
            simd.mul_add(self.negated(a[1]), b[1], simd.mul_add(a[0], b[0], c[0])),
            simd.mul_add(a[1], b[0], simd.mul_add(a[0], b[1], c[1])),
        ]
    }
}

impl<S: Lanes<f64>> Butterflies for Complexes<S> {
    type Value = [Vector<S>; 2];
    type Twiddle = [Vector<S>; 2];

    #[inline(always)]
    fn forward(self, x: Self::Value, y: Self::Value, twiddle: Self::Value, _: bool) -> [Self::Value; 2] {
        let (simd, y) = (self.0, self.mul(y, twiddle));
        [[simd.add(x[0], y[0]), simd.add(x[1], y[1])], [simd.sub(x[0], y[0]), simd.sub(x[1], y[1])]]
    }

    #[inline(always)]
    fn inverse(self, x: Self::Value, y: Self::Value, twiddle: Self::Value, _: bool) -> [Self::Value; 2] {
        let (simd, conjugate) = (self.0, [twiddle[0], self.negated(twiddle[1])]);
        [
            [simd.add(x[0], y[0]), simd.add(x[1], y[1])],
            self.mul([simd.sub(x[0], y[0]), simd.sub(x[1], y[1])], conjugate),
        ]
    }
}

pub(crate) struct Fourier {
    pub level: Level,
    /// The real parts, and then the imaginary ones.
    twiddles: Aligned<f64>,
}

impl Fourier {
    /// `len` is a power of two of at least 16.
    pub fn new(len: usize, level: Level) -> Result<Self> {
        let half = len / 2;
        let twiddle = |index: usize| {
            // The tree is the first half of that for `X^len + 1`.
            let node = (index % half).max(1);
            let angle = PI * reversed(node + (1 << node.ilog2()), len) as f64 / len as f64;
            if index < half { angle.cos() } else { angle.sin() }
        };
        let level = if half < 64 { Level::best(Capabilities::SERIAL) } else { level };
        Ok(Self { level, twiddles: Aligned::from_fn(len, twiddle)? })
    }

    /// Where [`forward`](Self::forward) leaves the real part of the value at `e^(iπ exponent / len)`, for an exponent of 1
    /// modulo 4. The imaginary part is half the length further on.
    pub fn place(&self, exponent: usize) -> usize {
        let (index, lanes) = (reversed(exponent / 2, self.twiddles.len()), self.lanes());
        index - index % (2 * lanes) + index % 2 * lanes + index % (2 * lanes) / 2
    }

    pub fn lanes(&self) -> usize {
        struct Count;
        impl Task for Count {
            type Output = usize;

            fn run<S: Simd>(self, _: S) -> usize {
                <S as Lanes<f64>>::COUNT
            }
        }
        self.level.dispatch(Count)
    }

    pub fn forward(&self, values: &mut [f64]) {
        self.level.dispatch(Transform::<false>(self, values));
    }

    /// Adds the product of two transforms.
    pub fn add_product(&self, sum: &mut [f64], a: &[f64], b: &[f64]) {
        self.level.dispatch(AddProduct(sum, [a, b]));
    }

    /// The result is `len / 2` times too large.
    pub fn inverse(&self, values: &mut [f64]) {
        self.level.dispatch(Transform::<true>(self, values));
    }
}

struct AddProduct<'a>(&'a mut [f64], [&'a [f64]; 2]);

impl Task for AddProduct<'_> {
    type Output = ();

    fn run<S: Simd>(self, simd: S) {
        let (Self(sum, [a, b]), lanes) = (self, <S as Lanes<f64>>::COUNT);
        let (complexes, half) = (Complexes(simd), sum.len() / 2);
        assert!(a.len() == 2 * half && b.len() == 2 * half && half.is_multiple_of(lanes));
        // SAFETY: each place is in the first half of each.
        simd.vectorize(
            #[inline(always)]
            move || unsafe {
                for at in (0..half).step_by(lanes) {
                    let (a, b) = (complexes.load(a.as_ptr().add(at), half), complexes.load(b.as_ptr().add(at), half));
                    let sum = sum.as_mut_ptr().add(at);
                    complexes.store(sum, half, complexes.mul_add(a, b, complexes.load(sum, half)));
                }
            },
        );
    }
}

struct Transform<'a, const INVERSE: bool>(&'a Fourier, &'a mut [f64]);

impl<const INVERSE: bool> Task for Transform<'_, INVERSE> {
    type Output = ();

    fn run<S: Simd>(self, simd: S) {
        let Self(Fourier { twiddles, .. }, values) = self;
        assert_eq!(values.len(), twiddles.len());
        let folded = Folded { simd, values: values.as_mut_ptr(), len: values.len() / 2, twiddles: twiddles.as_ptr() };
        // SAFETY: the table is as long as the polynomial, and the level was chosen so that it has enough registers.
        unsafe {
            if const { S::REGISTERS == 32 } {
                network::transform::<_, 8, 4, INVERSE>(folded);
            } else {
                network::transform::<_, 4, 2, INVERSE>(folded);
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Folded<S> {
    simd: S,
    values: *mut f64,
    len: usize,
    twiddles: *const f64,
}

impl<S: Simd> Network for Folded<S> {
    type Arithmetic = Complexes<S>;
    type Value = [Vector<S>; 2];
    type Twiddle = [Vector<S>; 2];
    const LANES: usize = <S as Lanes<f64>>::COUNT;
    const ORDERED: bool = false;

    #[inline(always)]
    fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    fn arithmetic(self) -> Complexes<S> {
        Complexes(self.simd)
    }

    #[inline(always)]
    fn vectorize(self, work: impl FnOnce()) {
        self.simd.vectorize(work);
    }

    #[inline(always)]
    unsafe fn load(self, at: usize) -> Self::Value {
        // SAFETY: the caller vouches for the place in each half.
        unsafe { self.arithmetic().load(self.values.add(at), self.len) }
    }

    #[inline(always)]
    unsafe fn store(self, at: usize, value: Self::Value) {
        // SAFETY: as above.
        unsafe { self.arithmetic().store(self.values.add(at), self.len, value) }
    }

    #[inline(always)]
    unsafe fn twiddles(self, node: usize, count: usize) -> Self::Twiddle {
        // SAFETY: the caller vouches for the nodes in each half.
        unsafe {
            [
                self.simd.load_repeating(self.twiddles.add(node), count),
                self.simd.load_repeating(self.twiddles.add(self.len + node), count),
            ]
        }
    }

    #[inline(always)]
    fn interleave(self, a: Self::Value, b: Self::Value) -> [Self::Value; 2] {
        let (real, imaginary) =
            (Lanes::<f64>::interleave(self.simd, a[0], b[0]), Lanes::<f64>::interleave(self.simd, a[1], b[1]));
        [[real[0], imaginary[0]], [real[1], imaginary[1]]]
    }

    #[inline(always)]
    fn deinterleave(self, a: Self::Value, b: Self::Value) -> [Self::Value; 2] {
        let (real, imaginary) =
            (Lanes::<f64>::deinterleave(self.simd, a[0], b[0]), Lanes::<f64>::deinterleave(self.simd, a[1], b[1]));
        [[real[0], imaginary[0]], [real[1], imaginary[1]]]
    }

    #[inline(always)]
    fn finish<const INVERSE: bool>(self, value: Self::Value, _: bool) -> Self::Value {
        value
    }
}
