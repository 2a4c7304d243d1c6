//! Sums and extremes along axes.

mod cpu;
pub(crate) mod device;
mod statistics;

use anylane_core::{Error, ErrorExt, Result, during};

use crate::elementwise::{Binary, Formula, Unary};
use crate::layout::{Shape, axes_of};
use crate::operation::Operation;
use crate::{DType, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Sum,
    Product,
    Max,
    Min,
    /// The sum of floats over [`divisor`] of their number, which cannot overflow.
    ScaledSum,
    /// The Euclidean length of floats.
    Norm,
}

/// What a scaled sum of `count` terms is divided by. A power of two rounds nothing.
pub(crate) fn divisor(count: usize) -> f64 {
    count.next_power_of_two() as f64
}

impl Reduction {
    /// What it gives for no elements. An extreme has none, and is not changed by seeing an element twice.
    fn identity(self) -> Option<f64> {
        match self {
            Self::Sum | Self::ScaledSum | Self::Norm => Some(0.0),
            Self::Product => Some(1.0),
            Self::Max | Self::Min => None,
        }
    }

    /// The type that it is computed in, which for sums and products is NumPy's.
    pub fn accumulator(self, dtype: DType) -> DType {
        match (self.identity(), dtype.widened()) {
            (Some(_), DType::Bool | DType::I32) => DType::I64,
            (Some(_), DType::U32) => DType::U64,
            (None, DType::Bool) => DType::U32,
            _ => dtype.widened(),
        }
    }
}

/// Reduces the middle axis of `[outer, len, inner]`, in the type that it is computed in.
pub(crate) struct ReduceMiddle;

impl Operation for ReduceMiddle {
    type Operands<'a> = (&'a Tensor, Reduction);
    type Output = Tensor;

    fn portable((elements, reduction): Self::Operands<'_>) -> Result<Tensor> {
        let dtype = reduction.accumulator(elements.dtype());
        device::reduce(elements.clone(), reduction, divisor(elements.shape()[1]), dtype)
    }

    fn native((elements, reduction): Self::Operands<'_>) -> Result<Tensor> {
        let dtype = reduction.accumulator(elements.dtype());
        if reduction == Reduction::Sum && dtype != elements.dtype() && !dtype.is_float() {
            return cpu::widening_sum(elements, dtype);
        }
        cpu::reduce(&elements.cast(dtype)?, reduction, divisor(elements.shape()[1]))
    }
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $method:ident $all:ident $keepdims:ident => $body:expr;)*) => {$(
        $(#[$doc])*
        pub fn $method(&self, axes: &[isize]) -> Result<Self> {
            during(stringify!($method), || $body(self, axes))
        }

        #[doc = concat!("As [`", stringify!($method), "`](Self::", stringify!($method), "), over every axis.")]
        pub fn $all(&self) -> Result<Self> {
            self.$method(&(0..self.rank() as isize).collect::<Vec<_>>())
        }

        #[doc = concat!("As [`", stringify!($method), "`](Self::", stringify!($method), "), where those axes keep size 1.")]
        pub fn $keepdims(&self, axes: &[isize]) -> Result<Self> {
            self.$method(axes)?.reshape(&self.kept_shape(axes)?)
        }
    )*};
}

/// Reductions over some axes, which are left out of the result.
impl Tensor {
    reductions! {
        /// The sum. Floats are added in a tree, half floats in `f32`. As in NumPy, that of `bool` or of signed
        /// integers is `i64`, and that of unsigned ones `u64`.
        sum sum_all sum_keepdims => |tensor: &Self, axes| {
            let sum = tensor.reduced(Reduction::Sum, axes)?;
            if tensor.dtype().is_float() { sum.cast(tensor.dtype()) } else { Ok(sum) }
        };
        /// The mean, which is NaN for no elements, and is right even where their sum would overflow. That
        /// of integers or of `bool` is `f64`.
        mean mean_all mean_keepdims => Self::averaged;
        /// The greatest element, or NaN if there is one. For no elements it is an error.
        max max_all max_keepdims => |tensor: &Self, axes| tensor.reduced(Reduction::Max, axes)?.cast(tensor.dtype());
        /// The least element, or NaN if there is one. For no elements it is an error.
        min min_all min_keepdims => |tensor: &Self, axes| tensor.reduced(Reduction::Min, axes)?.cast(tensor.dtype());
        /// The index of the first greatest element, or of the first NaN, as `i64`. Over several axes, it counts
        /// through them in row-major order.
        argmax argmax_all argmax_keepdims => |tensor: &Self, axes| tensor.arg_extreme(Reduction::Max, axes, Reduction::Min);
        /// As [`argmax`](Self::argmax), for the least element.
        argmin argmin_all argmin_keepdims => |tensor: &Self, axes| tensor.arg_extreme(Reduction::Min, axes, Reduction::Min);
        /// The product, in the type that the sum has.
        prod prod_all prod_keepdims => |tensor: &Self, axes| {
            let product = tensor.reduced(Reduction::Product, axes)?;
            if tensor.dtype().is_float() { product.cast(tensor.dtype()) } else { Ok(product) }
        };
        /// Whether some element is not zero.
        any any_all any_keepdims => |tensor: &Self, axes| tensor.cast(DType::Bool)?.extreme(Reduction::Max, axes);
        /// Whether no element is zero.
        all all_all all_keepdims => |tensor: &Self, axes| tensor.cast(DType::Bool)?.extreme(Reduction::Min, axes);
        /// The mean of the squared distances from the mean, as in NumPy: it divides by the number of elements.
        var var_all var_keepdims => |tensor: &Self, axes| tensor.spread(axes, true);
        /// The square root of [`var`](Self::var), which is right even where that would overflow.
        std std_all std_keepdims => |tensor: &Self, axes| tensor.spread(axes, false);
        /// The logarithm of the sum of the exponentials, none of which overflows on the way.
        logsumexp logsumexp_all logsumexp_keepdims => Self::log_sum_exp;
    }

    /// The shape with size 1 along `axes`.
    pub(crate) fn kept_shape(&self, axes: &[isize]) -> Result<Shape> {
        let mut shape = self.layout.shape.clone();
        axes_of(axes, self.rank())?.iter().for_each(|&axis| shape[axis] = 1);
        Ok(shape)
    }

    /// The greatest or the least element. That of none is what loses to every element.
    pub(crate) fn extreme(&self, reduction: Reduction, axes: &[isize]) -> Result<Self> {
        if !self.is_empty() {
            return self.reduced(reduction, axes)?.cast(self.dtype());
        }
        let loser = self.dtype().bounds()[usize::from(reduction == Reduction::Min)];
        Self::filled(self.session(), &self.arranged(axes)?.1, self.dtype(), loser)
    }

    /// The tensor as `[outer, len, inner]`, whose middle axis is all of `axes`; and the sizes of the other axes.
    fn arranged(&self, axes: &[isize]) -> Result<(Self, Shape)> {
        let named = axes_of(axes, self.rank())?;
        let (axes, kept): (Shape, Shape) = (0..self.rank()).partition(|axis| named.contains(axis));
        // Those that lie within the reduced ones in memory stay there.
        let stride = |&axis: &usize| (self.shape()[axis] > 1).then(|| self.layout.strides[axis].abs());
        let least = axes.iter().filter_map(stride).min();
        let (outer, inner) = kept.split_at(kept.iter().rposition(|axis| stride(axis) > least).map_or(0, |at| at + 1));
        let groups = [outer, &axes, inner];
        let sizes = groups.map(|group| group.iter().map(|&axis| self.shape()[axis]).product::<usize>());
        let permuted = self.view(self.layout.permuted(groups.into_iter().flatten().copied()));
        Ok((permuted.dense()?.reshape(&sizes)?, self.layout.permuted(kept).shape))
    }

    /// In the type that it is computed in.
    pub(crate) fn reduced(&self, reduction: Reduction, axes: &[isize]) -> Result<Self> {
        let ((elements, shape), dtype) = (self.arranged(axes)?, reduction.accumulator(self.dtype()));
        if elements.is_empty() {
            let none = || Error::argument("reduce", "an axis that is reduced has no elements");
            let value = reduction.identity().or((elements.shape()[1] > 0).then_some(0.0)).ok_or_else(none)?;
            return Self::filled(self.session(), &shape, dtype, value.into());
        }
        if let Some(ref cpu) = self.fallback() {
            return elements.to_session(cpu)?.reduced(reduction, &[1])?.to_session(self.session())?.reshape(&shape);
        }
        ReduceMiddle::run(self.session(), (&elements, reduction))?.reshape(&shape)
    }

    fn averaged(&self, axes: &[isize]) -> Result<Self> {
        let floats = self.to_floats()?;
        let sum = floats.reduced(Reduction::ScaledSum, axes)?;
        if self.is_empty() {
            return Self::filled(self.session(), sum.shape(), floats.dtype(), f64::NAN.into());
        }
        Formula::of([&sum], |formula, [total]| {
            let count = self.len() / sum.len();
            let mean = formula.with(Binary::Div, total, count as f64 / divisor(count))?;
            Ok(formula.cast(mean, floats.dtype()))
        })
    }

    /// The least or the greatest, by `tie`, of the indices at which the `extreme` lies.
    pub(crate) fn arg_extreme(&self, extreme: Reduction, axes: &[isize], tie: Reduction) -> Result<Self> {
        let (elements, shape) = self.arranged(axes)?;
        let best = elements.reduced(extreme, &[1])?;
        let indices = Self::indices(self.session(), DType::U32, elements.shape()[1])?.unsqueeze(1)?;
        let candidates = Formula::of([&elements, &best.unsqueeze(1)?, &indices], |formula, [x, best, index]| {
            let x = formula.cast(x, best.dtype);
            let mut found = formula.binary(Binary::Eq, x, best)?;
            if x.dtype.is_float() {
                let is_nan = formula.unary(Unary::IsNan, x)?;
                found = formula.binary(Binary::Or, found, is_nan)?;
            }
            let loser = formula.number(DType::U32, if tie == Reduction::Min { u32::MAX.into() } else { 0.0 })?;
            formula.select(found, index, loser)
        })?;
        candidates.reduced(tie, &[1])?.cast(DType::I64)?.reshape(&shape)
    }
}
