//! Matrix products: the entry point, which checks its operands and picks a body.

pub(crate) mod cpu;
#[cfg(feature = "cuda")]
mod cublas;
pub(crate) mod device;
mod problem;
mod shapes;

use anylane_core::{Error, Result};
use anylane_runtime::internal::{context, host_slice, host_slice_mut};

use crate::Tensor;
use crate::dtype::{Real, with_element};
use shapes::Product;

/// The options of [`Tensor::gemm`], which computes `alpha * op(a) * op(b) + beta * c`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Gemm {
    alpha: f64,
    beta: f64,
    transposes: [bool; 2],
}

impl Default for Gemm {
    fn default() -> Self {
        Self::new()
    }
}

impl Gemm {
    /// The plain product: `alpha` is 1, `beta` is 0, and nothing is transposed.
    pub const fn new() -> Self {
        Self { alpha: 1.0, beta: 0.0, transposes: [false; 2] }
    }

    /// Scales the product.
    pub const fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// Scales what `c` held. With 0, that is not read, so a NaN in it is forgotten.
    pub const fn beta(self, beta: f64) -> Self {
        Self { beta, ..self }
    }

    /// Swaps the last two axes of `a`.
    pub const fn transpose_a(self, transpose: bool) -> Self {
        Self { transposes: [transpose, self.transposes[1]], ..self }
    }

    /// Swaps the last two axes of `b`.
    pub const fn transpose_b(self, transpose: bool) -> Self {
        Self { transposes: [self.transposes[0], transpose], ..self }
    }
}

impl Tensor {
    /// The matrix product, as NumPy's `matmul`: over the last two axes, with the others broadcast as a batch. A
    /// vector counts as a row on the left and as a column on the right, and that axis is left out of the result.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let multiply = || {
            let product = self.plan(other, Gemm::new())?;
            let mut result = Self::zeros(self.session(), &product.shape, self.dtype())?;
            self.multiply(other, &mut result, &product).map(|()| result)
        };
        multiply().map_err(|error| error.during("matmul"))
    }

    /// As [`matmul`](Self::matmul), into a tensor of the result's shape and type. It allocates nothing, unless
    /// `result` shares its elements with a clone.
    pub fn matmul_into(&self, other: &Self, result: &mut Self) -> Result<()> {
        self.gemm(other, result, Gemm::new()).map_err(|error| error.during("matmul"))
    }

    /// Sets `c` to `alpha * op(self) * op(b) + beta * c`, with shapes as for [`matmul`](Self::matmul).
    pub fn gemm(&self, b: &Self, c: &mut Self, options: Gemm) -> Result<()> {
        self.plan(b, options).and_then(|product| self.multiply(b, c, &product)).map_err(|error| error.during("gemm"))
    }

    fn check_partner(&self, other: &Self) -> Result<()> {
        if self.dtype() != other.dtype() {
            return Err(Error::argument(
                "gemm",
                format_args!("the types {} and {} differ", self.dtype(), other.dtype()),
            ));
        }
        context(self.session()).owns(other.session())
    }

    fn plan(&self, b: &Self, options: Gemm) -> Result<Product> {
        self.check_partner(b)?;
        Product::new(self.shape(), b.shape(), options)
    }

    fn multiply(&self, b: &Self, c: &mut Self, product: &Product) -> Result<()> {
        self.check_partner(c)?;
        if c.shape() != &product.shape[..] {
            let cause = format_args!(
                "{:?} x {:?} gives {:?}, and the output is {:?}",
                self.shape(),
                b.shape(),
                product.shape,
                c.shape()
            );
            return Err(Error::argument("gemm", cause));
        }
        if c.is_empty() { Ok(()) } else { with_element!(self.dtype(), T => run::<T>(self, b, c, product)) }
    }
}

fn run<T: Real>(a: &Tensor, b: &Tensor, c: &mut Tensor, product: &Product) -> Result<()> {
    let (context, problem) = (context(a.session()), &product.problem);
    let (a, b, c) = (a.as_buffer::<T>()?, b.as_buffer::<T>()?, c.buffer_mut::<T>()?);
    let Some(cores) = context.cores_for_work() else {
        return product.offsets().try_for_each(|offsets| {
            #[cfg(feature = "cuda")]
            if cublas::multiply(problem, offsets, a, b, c)? {
                return Ok(());
            }
            device::multiply(problem, offsets, a, b, c)
        });
    };
    let (a, b, c, threads) = (host_slice(a)?, host_slice(b)?, host_slice_mut(c)?, cores.threads());
    let mut multiply = |[at_a, at_b, at_c]: [usize; 3]| {
        cpu::multiply(cores.level(), threads, problem, &a[at_a..], &b[at_b..], &mut c[at_c..])
    };
    context.run_natively(|_| product.offsets().try_for_each(&mut multiply))
}
