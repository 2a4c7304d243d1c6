//! Floats as small integers with a scale and a zero point, by ONNX's rules.

use anylane_core::simd::{Simd, Task};
use anylane_core::{Result, during};
use anylane_runtime::internal::context;

use crate::activation::Arithmetic;
use crate::cpu::{self, Wide, fold_vectors};
use crate::elementwise::{Binary, Formula, Function, Term, Unary};
use crate::gemm::integer;
use crate::operation::Operation;
use crate::{DType, Tensor};

/// Bytes that stand for the floats `(values - zero_point) * scale`.
#[derive(Clone, Debug)]
pub struct Quantized {
    values: Tensor,
    scale: Tensor,
    zero_point: Tensor,
}

impl Quantized {
    /// From `values` of `u8` or `i8`, a `scale` of floats, and a `zero_point` of the values' type. The last two are
    /// scalars, or broadcast to the values, as one for each row or column does.
    pub fn new(values: Tensor, scale: Tensor, zero_point: Tensor) -> Result<Self> {
        during("quantized", || {
            ensure!(values.dtype().is_byte(), "quantized", "the values are u8 or i8, and these are {}", values.dtype());
            scale.dtype().require_float()?;
            values.check_partner(&zero_point).and(values.check_session(&scale))?;
            scale.broadcast_to(values.shape()).and(zero_point.broadcast_to(values.shape()))?;
            Ok(Self { values, scale, zero_point })
        })
    }

    /// The integers, one to a byte.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// The distance between the floats that neighbouring integers stand for.
    pub fn scale(&self) -> &Tensor {
        &self.scale
    }

    /// The integer that stands for 0.
    pub fn zero_point(&self) -> &Tensor {
        &self.zero_point
    }
}

/// Quantises floats to 8 or 4 `bits`, as ONNX's `DynamicQuantizeLinear` does: to `u8` from 0 to 255 or to 15, with the
/// scale and zero point that span the input and 0. The scale is `f32`, or `f64` for such an input, and is 1 for zeros.
pub fn quantize(input: &Tensor, bits: u32) -> Result<Quantized> {
    during("quantize", || {
        input.dtype().require_float()?;
        ensure!(bits == 8 || bits == 4, "quantize", "it makes 8 or 4 bits, not {bits}");
        Quantize::run(input.session(), (&input.widened()?, f64::from((1u32 << bits) - 1)))
    })
}

/// Quantises floats to the integers from 0 to a top one.
pub(crate) struct Quantize;

impl Operation for Quantize {
    type Operands<'a> = (&'a Tensor, f64);
    type Output = Quantized;

    fn portable((input, top): Self::Operands<'_>) -> Result<Quantized> {
        let [least, greatest] = match input.is_empty() {
            true => [(); 2].map(|()| Tensor::zeros(input.session(), &[], input.dtype())),
            false => [input.min_all()?.minimum(0.0), input.max_all()?.maximum(0.0)],
        };
        let [scale, zero_point] = scale_and_zero_point(&least?, &greatest?, top)?;
        Ok(Quantized { values: quantized(input, &scale, &zero_point, top)?, scale, zero_point })
    }

    fn native((input, top): Self::Operands<'_>) -> Result<Quantized> {
        if input.dtype() != DType::F32 || input.is_empty() {
            return Self::portable((input, top));
        }
        let input = input.dense()?;
        let [least, greatest] = extremes(&input)?.map(|extreme| Tensor::from_slice(input.session(), &[extreme], &[]));
        let [scale, zero_point] = scale_and_zero_point(&least?, &greatest?, top)?;
        Ok(Quantized { values: quantized_on_cores(&input, &scale, &zero_point, top)?, scale, zero_point })
    }
}

/// The scale and the zero point for which the integers up to `top` span two numbers.
fn scale_and_zero_point(least: &Tensor, greatest: &Tensor, top: f64) -> Result<[Tensor; 2]> {
    let scale = Formula::of([least, greatest], |formula, [least, greatest]| {
        let span = formula.binary(Binary::Sub, greatest, least)?;
        let (scale, one) = (formula.with(Binary::Div, span, top)?, formula.number(span.dtype, 1.0)?);
        let is_zero = formula.with(Binary::Eq, scale, 0.0)?;
        formula.select(is_zero, one, scale)
    })?;
    let zero = Tensor::repeated(least.session(), &[], DType::U8, 0.0.into())?;
    quantized(&(-least)?, &scale, &zero, top).map(|zero_point| [scale, zero_point])
}

/// Quantises floats as ONNX's `QuantizeLinear` does: `input / scale` is rounded with ties to even, `zero_point` is
/// added, and the sum saturates to that one's type, `u8` or `i8`. Both broadcast to the input.
pub fn quantize_with(input: &Tensor, scale: &Tensor, zero_point: &Tensor) -> Result<Quantized> {
    during("quantize", || {
        input.dtype().require_float().and(input.check_partner(scale))?;
        Quantized::new(zero_point.broadcast_to(input.shape())?, scale.clone(), zero_point.clone())?;
        let values = quantized(input, scale, zero_point, zero_point.dtype().range()[1] as f64)?;
        Ok(Quantized { values, scale: scale.clone(), zero_point: zero_point.clone() })
    })
}

/// The floats that `quantized` stands for, in the type of its scale.
pub fn dequantize(quantized: &Quantized) -> Result<Tensor> {
    during("dequantize", || dequantized(&quantized.values, &quantized.scale, &quantized.zero_point))
}

/// The exact matrix product of the values less their zero points, as `i32`: ONNX's `MatMulInteger`. A zero point is one
/// number, or one for each row of `a` or column of `b`. Times both scales, it is the product of the floats.
/// A sum beyond `i32` is an error.
pub fn integer_matmul(a: &Quantized, b: &Quantized) -> Result<Tensor> {
    during("integer_matmul", || {
        integer::multiply_exactly([&a.values, &b.values], [Some(&a.zero_point), Some(&b.zero_point)])
    })
}

pub(crate) fn dequantized(values: &Tensor, scale: &Tensor, zero_point: &Tensor) -> Result<Tensor> {
    Formula::of([values, scale, zero_point], |formula, [value, scale, zero]| {
        formula.dequantize(value, scale, Some(zero), scale.dtype)
    })
}

fn quantized(input: &Tensor, scale: &Tensor, zero_point: &Tensor, top: f64) -> Result<Tensor> {
    Formula::of([input, scale, zero_point], |formula, [x, scale, zero]| {
        let value = formula.quantize(x, scale, Some(zero), zero.dtype, true)?;
        if top < zero.dtype.range()[1] as f64 { formula.with(Binary::Min, value, top) } else { Ok(value) }
    })
}

impl Formula {
    /// `(value - zero) * scale`, as `dtype`.
    pub(crate) fn dequantize(&mut self, value: Term, scale: Term, zero: Option<Term>, dtype: DType) -> Result<Term> {
        scale.dtype.require_float()?;
        let [mut steps, factor] = [value, scale].map(|term| self.cast(term, scale.dtype.widened()));
        if let Some(zero) = zero {
            let zero = self.cast(zero, steps.dtype);
            steps = self.binary(Binary::Sub, steps, zero)?;
        }
        self.binary(Binary::Mul, steps, factor).map(|float| self.cast(float, dtype))
    }

    /// `x / scale + zero`, as `dtype`. Integers are rounded with ties to even and saturate; floats if it `saturates`.
    pub(crate) fn quantize(
        &mut self,
        x: Term,
        scale: Term,
        zero: Option<Term>,
        dtype: DType,
        saturates: bool,
    ) -> Result<Term> {
        let quotient = self.binary(Binary::Div, x, scale)?;
        let mut steps = self.cast(quotient, x.dtype.widened());
        if !dtype.is_float() {
            steps = self.unary(Unary::Round, steps)?;
        }
        if let Some(zero) = zero {
            let zero = self.cast(zero, steps.dtype);
            steps = self.binary(Binary::Add, steps, zero)?;
        }
        if saturates { self.saturating_cast(steps, dtype) } else { Ok(self.cast(steps, dtype)) }
    }

    /// As a cast, where a float of a few bits is held within its range.
    pub(crate) fn saturating_cast(&mut self, x: Term, dtype: DType) -> Result<Term> {
        let Some(greatest) = dtype.greatest_minifloat() else { return Ok(self.cast(x, dtype)) };
        let wide = self.cast(x, if x.dtype.size() == 8 { DType::F64 } else { DType::F32 });
        let least = if dtype == DType::F8E8M0 { greatest.recip() } else { -greatest };
        // The least may be subnormal. A GPU that flushes it in a maximum keeps it in a selection.
        const RAISED: Function = Function::new("at least", |x| x[0].unless(x[0].le(x[1]), x[1]));
        let lowered = self.with(Binary::Min, wide, greatest)?;
        self.apply(RAISED, &[lowered], &[least]).map(|held| self.cast(held, dtype))
    }
}

/// The least and the greatest of dense `f32` and 0, in one pass over memory. Both are NaN if an element is.
fn extremes(input: &Tensor) -> Result<[f32; 2]> {
    struct Extremes<'a>(&'a [f32], &'a mut [f32; 2]);
    impl Task for Extremes<'_> {
        type Output = ();

        fn run<S: Simd>(self, simd: S) {
            simd.vectorize(
                #[inline(always)]
                || {
                    let zero = Wide::splat(simd, 0f32);
                    let (mut least, mut greatest, mut poison) = (zero, zero, zero);
                    for block in self.0.chunks(2048) {
                        least = fold_vectors((block, 0.0), least, Wide::at_most, Wide::at_most);
                        greatest = fold_vectors((block, 0.0), greatest, Wide::at_least, Wide::at_least);
                        poison = fold_vectors(
                            (block, 0.0),
                            poison,
                            #[inline(always)]
                            |sum, x| x.mul_add(zero, sum),
                            std::ops::Add::add,
                        );
                    }
                    *self.1 = [-(zero - least).greatest() + poison.sum(), greatest.greatest() + poison.sum()];
                },
            )
        }
    }
    context(input.session()).run_natively(|cores| {
        let all = input.host_elements::<f32>()?;
        let len = cpu::task_size(cores.threads(), all.len(), 1);
        let mut parts = vec![[0f32; 2]; all.len().div_ceil(len)];
        cores.threads().for_chunks(&mut parts, 1, &|index, found| {
            cores.level().dispatch(Extremes(&all[index * len..all.len().min((index + 1) * len)], &mut found[0]));
            Ok(())
        })?;
        let join = |a: [f32; 2], b: [f32; 2]| {
            if b[0].is_nan() || a[0].is_nan() { [f32::NAN; 2] } else { [a[0].min(b[0]), a[1].max(b[1])] }
        };
        Ok(parts.into_iter().fold([0.0; 2], join))
    })
}

/// `steps`, held between two bounds and rounded with ties to even, plus a zero point. A loop of it vectorises.
#[inline(always)]
pub(crate) fn rounded_byte(steps: f32, [low, high]: [f32; 2], zero: u8) -> u8 {
    /// Adding this leaves the whole number in the lowest bits.
    const SHIFT: f32 = (3 << 22) as f32;
    let raised = if steps > low { steps } else { low };
    ((if raised < high { raised } else { high } + SHIFT).to_bits() as u8).wrapping_add(zero)
}

/// As [`quantized`], from dense `f32` to `u8` with one scale.
fn quantized_on_cores(input: &Tensor, scale: &Tensor, zero_point: &Tensor, top: f64) -> Result<Tensor> {
    struct Round<'a>(&'a [f32], &'a mut [u8], [f32; 3]);
    impl Task for Round<'_> {
        type Output = ();

        fn run<S: Simd>(self, simd: S) {
            let Self(floats, bytes, [scale, zero, top]) = self;
            simd.vectorize(
                #[inline(always)]
                || {
                    for (byte, x) in bytes.iter_mut().zip(floats) {
                        *byte = rounded_byte(x / scale, [-zero, top - zero], zero as u8);
                    }
                },
            )
        }
    }
    let (values, all) = (Tensor::blank(input.session(), input.shape(), DType::U8)?, input.host_elements::<f32>()?);
    let numbers = [scale.to_scalar()?, zero_point.to_scalar::<u8>()?.into(), top as f32];
    cpu::fill(values, 1, 1, &|level, first, part| level.dispatch(Round(&all[first..], part, numbers)))
}
