//! A scalar operand beside a tensor. It takes the tensor's type, unless that would change the answer.

use anylane_core::Result;

use super::{Binary, Formula, Term, Unary};
use crate::DType;
use crate::dtype::Number;

/// The first of `dtype` and the wider floats in whose range `number` lies.
fn holder(number: Number, dtype: DType) -> DType {
    let (size, least) = (number.to_f64().abs(), half::f16::MIN_POSITIVE.to_f64());
    let underflows = |dtype, nearest| size != 0.0 && (nearest == 0.0 || (dtype == DType::F16 && size < least));
    let holds = |&dtype: &DType| number.nearest(dtype).is_some_and(|nearest| !underflows(dtype, nearest));
    [dtype, dtype.widened()].into_iter().find(holds).unwrap_or(DType::F64)
}

impl Formula {
    /// `x` with `number` on its right, or on its left if it `is_first`, which in a comparison it is not.
    pub fn with_scalar(&mut self, operation: Binary, x: Term, number: Number, is_first: bool) -> Result<Term> {
        let is_float = x.dtype.is_float();
        if !is_float && operation.compares() {
            return self.compare_integers(operation, x, number);
        }
        if !is_float && matches!(number, Number::Float(_)) && !matches!(operation, Binary::Max | Binary::Min) {
            bail!("check", "{:?} is a float, and the tensor holds {}: `cast` it first", number.to_f64(), x.dtype);
        }
        let dtype = if is_float { holder(number, x.dtype) } else { x.dtype };
        let wide = self.cast(x, dtype);
        // An odd exponent that the type cannot hold would be rounded to an even one.
        let is_inexact = |&whole: &i128| number.nearest(dtype).map(|near| near as i128) != Some(whole);
        let exponent = number.whole().filter(|_| is_float && operation == Binary::Pow && !is_first);
        let result = if let Some(odd) = exponent.filter(|odd| odd % 2 != 0 && odd.abs() >> 64 == 0 && is_inexact(odd)) {
            let exponent = self.number(if odd < 0 { DType::I64 } else { DType::U64 }, number)?;
            let base = self.cast(x, x.dtype.widened());
            self.power(base, exponent)?
        } else {
            let number = self.number(dtype, number)?;
            if is_first { self.binary(operation, number, wide) } else { self.binary(operation, wide, number) }?
        };
        Ok(if operation.compares() { result } else { self.cast(result, x.dtype) })
    }

    /// Exactly, whether or not `number` is a value of the type.
    fn compare_integers(&mut self, operation: Binary, x: Term, number: Number) -> Result<Term> {
        let ([least, greatest], float) = (x.dtype.range(), number.to_f64());
        let bound = match (number.whole(), operation) {
            (Some(whole), _) => Some(whole),
            (_, Binary::Lt | Binary::Ge) if !float.is_nan() => Some(float.ceil() as i128),
            (_, Binary::Le | Binary::Gt) if !float.is_nan() => Some(float.floor() as i128),
            _ => None,
        };
        let is_always = match (bound, operation) {
            (Some(bound), _) if (least..=greatest).contains(&bound) => {
                return self.with(operation, x, Number::Integer(bound));
            }
            (Some(bound), Binary::Lt | Binary::Le) => bound > greatest,
            (Some(bound), Binary::Gt | Binary::Ge) => bound < least,
            _ => operation == Binary::Ne,
        };
        self.with(if is_always { Binary::Ge } else { Binary::Lt }, x, Number::Integer(least))
    }

    /// `base` to an `exponent` of any type. A large odd integer becomes an even float, so its sign is put back.
    pub fn power(&mut self, base: Term, exponent: Term) -> Result<Term> {
        let converted = self.cast(exponent, base.dtype);
        let power = self.binary(Binary::Pow, base, converted)?;
        if !base.dtype.is_float() || !exponent.dtype.is_integer() || exponent.dtype.is_byte() {
            return Ok(power);
        }
        let (low_bit, inverse) = (self.with(Binary::And, exponent, 1.0)?, self.unary(Unary::Recip, base)?);
        // Of a negative zero, only the inverse is below zero.
        let (is_odd, least) = (self.cast(low_bit, DType::Bool), self.binary(Binary::Min, base, inverse)?);
        let (is_negative, size) = (self.with(Binary::Lt, least, 0.0)?, self.unary(Unary::Abs, power)?);
        let (is_negated, negated) = (self.binary(Binary::And, is_odd, is_negative)?, self.unary(Unary::Neg, size)?);
        self.select(is_negated, negated, power)
    }
}
