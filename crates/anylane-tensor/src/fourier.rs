//! The discrete Fourier transform of floats, of any length. A complex number is a last axis of size 2.
//!
//! A short transform is a matrix product. A longer one is split by Cooley and Tukey's method, and one of a large prime
//! length becomes a convolution by Bluestein's.

use std::f64::consts::TAU;

use anylane_core::{Result, during};

use crate::Tensor;
use crate::create::host_list;
use crate::elementwise::Function;
use crate::layout::axis_of;

/// The longest transform that is one matrix product.
const LONGEST_DIRECT: usize = 64;

/// A tensor of `shape` and then 2, of `exp(-2πi turns(index) / whole)` for each row-major index.
fn roots(like: &Tensor, shape: &[usize], whole: usize, turns: &dyn Fn(u128) -> u128) -> Result<Tensor> {
    let len: usize = shape.iter().product();
    let mut parts = host_list(like.session(), 2 * len)?;
    for index in 0..len {
        // Reduced to a quarter, the roots on the axes are exact.
        let quarters = turns(index as u128) % whole as u128 * 4;
        let (sin, cos) = (TAU / 4.0 * (quarters % whole as u128) as f64 / whole as f64).sin_cos();
        parts.extend([[cos, -sin], [-sin, -cos], [-cos, sin], [sin, cos]][(quarters / whole as u128) as usize]);
    }
    Tensor::from_floats(like.session(), &parts, &[shape, &[2]].concat(), like.dtype)
}

fn conjugate(x: &Tensor) -> Result<Tensor> {
    x.mul(&Tensor::from_floats(x.session(), &[1.0, -1.0], &[2], x.dtype)?)
}

/// The product of complex numbers, of which `b` is the smaller tensor.
fn product(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    const PRODUCTS: Function = Function::new("two products", |x| x[0].mul_add(x[1], x[2] * x[3]));
    let (last, turned) = (a.rank() - 1, conjugate(b)?.flip(&[-1])?);
    PRODUCTS.of([&a.narrowed(last, 0..1), b, &a.narrowed(last, 1..2), &turned])
}

/// The transform of each row of `[rows, len, 2]`.
fn transform(x: &Tensor) -> Result<Tensor> {
    let (rows, len) = (x.shape()[0], x.shape()[1]);
    let wide = len as u128;
    if len <= LONGEST_DIRECT {
        let matrix = roots(x, &[len, 1, len], len, &|index| index / wide * (index % wide))?;
        let matrix = Tensor::concat(&[&matrix, &conjugate(&matrix)?.flip(&[-1])?], 1)?;
        return x.reshape(&[rows, 2 * len])?.matmul(&matrix.reshape(&[2 * len; 2])?)?.reshape(x.shape());
    }
    let factor = (2..=LONGEST_DIRECT / 2)
        .rev()
        .chain(LONGEST_DIRECT / 2..=len.isqrt())
        .find(|&factor| len.is_multiple_of(factor));
    let Some(radix) = factor else { return by_chirps(x) };
    // Element `a * rest + b` goes to `c + d * radix`, through `a → c`, a twiddle factor of `b c`, and `b → d`.
    let rest = len / radix;
    let columns =
        transform(&x.reshape(&[rows, radix, rest, 2])?.transpose(1, 2)?.reshape(&[rows * rest, radix, 2])?)?;
    let twiddles = roots(x, &[rest, radix], len, &|index| index / radix as u128 * (index % radix as u128))?;
    let twisted = product(&columns.reshape(&[rows, rest, radix, 2])?, &twiddles)?.transpose(1, 2)?;
    transform(&twisted.reshape(&[rows * radix, rest, 2])?)?
        .reshape(&[rows, radix, rest, 2])?
        .transpose(1, 2)?
        .reshape(x.shape())
}

fn by_chirps(x: &Tensor) -> Result<Tensor> {
    let len = x.shape()[1];
    let (padded, chirp) = ((2 * len).next_power_of_two(), roots(x, &[1, len], 2 * len, &|index| index * index)?);
    let extend = |x: &Tensor, more: usize| x.padded(&[[0; 2], [0, more], [0; 2]], 0.0.into());
    let filter = Tensor::concat(&[extend(&chirp, padded + 1 - 2 * len)?, chirp.narrowed(1, 1..len).flip(&[1])?], 1)?;
    let spectrum =
        product(&transform(&extend(&product(x, &chirp)?, padded - len)?)?, &transform(&conjugate(&filter)?)?)?;
    product(&inverse(&spectrum)?.narrowed(1, 0..len), &chirp)
}

fn inverse(x: &Tensor) -> Result<Tensor> {
    conjugate(&transform(&conjugate(x)?)?)?.div(x.shape()[1] as f64)
}

impl Tensor {
    /// The discrete Fourier transform along `axis`. The last axis holds the real and the imaginary part, and is not
    /// counted by a negative `axis`.
    pub fn fft(&self, axis: isize) -> Result<Self> {
        during("fft", || self.transformed(self.signal_axis(axis)?, false))
    }

    /// The inverse of [`fft`](Self::fft), which divides by the length.
    pub fn ifft(&self, axis: isize) -> Result<Self> {
        during("ifft", || self.transformed(self.signal_axis(axis)?, true))
    }

    /// The first `len / 2 + 1` complex numbers of the transform of real ones, with a new last axis for their parts.
    pub fn rfft(&self, axis: isize) -> Result<Self> {
        during("rfft", || {
            let axis = axis_of(axis, self.rank())?;
            let spectrum = self.unsqueeze(-1)?.transformed(axis, false)?;
            spectrum.narrowed(axis, 0..self.shape()[axis] / 2 + 1).contiguous()
        })
    }

    /// The `len` real numbers whose [`rfft`](Self::rfft) this is.
    pub fn irfft(&self, axis: isize, len: usize) -> Result<Self> {
        during("irfft", || {
            let axis = self.signal_axis(axis)?;
            ensure!(len > 0, "irfft", "the length is 0");
            let half = self.resized(axis, len / 2 + 1)?;
            let mirrored = conjugate(&half.narrowed(axis, 1..len.div_ceil(2)).flip(&[axis as isize])?)?;
            Self::concat(&[half, mirrored], axis as isize)?.transformed(axis, true)?.at(self.rank() - 1, 0).contiguous()
        })
    }

    fn signal_axis(&self, axis: isize) -> Result<usize> {
        self.dtype.require_float()?;
        ensure!(
            self.shape().last() == Some(&2),
            "fft",
            "the last axis of {:?} is not the two parts of a number",
            self.shape()
        );
        axis_of(axis, self.rank() - 1)
    }

    /// Cut to `len` along `axis`, or filled up with zeros.
    pub(crate) fn resized(&self, axis: usize, len: usize) -> Result<Self> {
        let (mut widths, own) = (vec![[0; 2]; self.rank()], self.shape()[axis]);
        widths[axis][1] = len.saturating_sub(own);
        self.narrowed(axis, 0..len.min(own)).padded(&widths, 0.0.into())
    }

    /// The last axis has the real part, and perhaps the imaginary one.
    pub(crate) fn transformed(&self, axis: usize, is_inverse: bool) -> Result<Self> {
        let (last, len) = (self.rank() - 1, self.shape()[axis]);
        self.dtype.require_float()?;
        ensure!(len > 0, "fft", "axis {axis} of {:?} has no elements", self.shape());
        let lines = self.widened()?.resized(last, 2)?.moved(axis, last - 1);
        if lines.is_empty() {
            return Self::zeros(self.session(), &self.shape_with(last, 2), self.dtype);
        }
        let rows = lines.reshape(&[lines.len() / len / 2, len, 2])?;
        let result = if is_inverse { inverse(&rows) } else { transform(&rows) }?;
        result.reshape(lines.shape())?.moved(last - 1, axis).cast(self.dtype)?.contiguous()
    }
}
