//! Running sums and products along an axis. Segments are scanned on their own, and then joined with what precedes them.

use anylane_core::{Result, during};
use anylane_kernel::ir::Type;
use anylane_kernel::trace::Nodes;

use crate::Tensor;
use crate::device::{Body, Frame, Job, fold};
use crate::elementwise::{Formula, Function};
use crate::layout::{Layout, axis_of};
use crate::reduce::Reduction;

/// The elements that an invocation takes in turn.
const SEGMENT: usize = 256;

pub(crate) const SUM: Function = Function::new("sum", |pair| pair[0] + pair[1]).of_numbers();
pub(crate) const PRODUCT: Function = Function::new("product", |pair| pair[0] * pair[1]).of_numbers();

#[derive(Hash)]
struct Scan(Function);

impl Body for Scan {
    fn trace(&self, frame: &Frame) {
        let ([elements, results], [len, stride]) = (frame.operands(), frame.settings(Type::U32));
        let first = elements.read(elements.start);
        results.write(results.start, &[first]);
        fold(len - 1, &[first], |running, index| {
            let offset = (index + 1) * stride;
            let next = Nodes::from_slice(&[self.0.trace(&[running[0], elements.read(elements.start + offset)])]);
            results.write(results.start + offset, &next);
            next
        });
    }
}

impl Tensor {
    /// For each element, the sum of those up to and with it along `axis`, in the type that [`sum`](Self::sum) has.
    pub fn cumsum(&self, axis: isize) -> Result<Self> {
        during("cumsum", || self.accumulated(axis, SUM))
    }

    /// As [`cumsum`](Self::cumsum), for the product.
    pub fn cumprod(&self, axis: isize) -> Result<Self> {
        during("cumprod", || self.accumulated(axis, PRODUCT))
    }

    fn accumulated(&self, axis: isize, join: Function) -> Result<Self> {
        let wide =
            if self.dtype.is_float() { self.clone() } else { self.cast(Reduction::Sum.accumulator(self.dtype))? };
        wide.scanned(axis_of(axis, self.rank())?, join)
    }

    /// The inclusive scan by an associative function.
    pub(crate) fn scanned(&self, axis: usize, join: Function) -> Result<Self> {
        join.check([self.dtype].into_iter())?;
        if self.is_empty() {
            return self.contiguous();
        }
        let x = self.widened()?.around(axis)?;
        let [outer, len, inner] = [0, 1, 2].map(|axis| x.shape()[axis]);
        let segment = SEGMENT.min(len).min((Job::room(self.session(), x.dtype) / 2 / inner).max(2));
        let count = len.div_ceil(segment);
        let x = x
            .padded(&[[0; 2], [0, count * segment - len], [0; 2]], 0.0.into())?
            .dense()?
            .reshape(&[outer, count, segment, inner])?;
        let (mut local, starts) = (Self::blank(self.session(), x.shape(), x.dtype)?, x.layout.permuted([0, 1, 3]));
        Job::new(self.session(), &starts.shape)
            .read(&x, &starts)
            .reaching((segment - 1) * inner)
            .write(&mut local, &Layout { offset: 0, ..starts.clone() })?
            .reaching((segment - 1) * inner)
            .settings([segment, inner])
            .costing(segment)
            .run(&Scan(join))?;
        if count > 1 {
            let before = local.narrowed(1, 0..count - 1).narrowed(2, segment - 1..segment).scanned(1, join)?;
            let later =
                Formula::of([&before, &local.narrowed(1, 1..count)], |formula, pair| formula.apply(join, &pair, &[]))?;
            local.assign(1, 1.., later)?;
        }
        local
            .reshape(&[outer, count * segment, inner])?
            .narrowed(1, 0..len)
            .contiguous()?
            .reshape(self.shape())?
            .cast(self.dtype)
    }
}
