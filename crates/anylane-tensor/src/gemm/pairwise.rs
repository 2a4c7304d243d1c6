//! Sums over each row of one operand and each column of another, an invocation to a result: the products of integers,
//! and distances. The kernel serves the CPU too, where neighbouring results become a vector.

use anylane_core::Result;
use anylane_kernel::ir::Type;
use anylane_kernel::math::norm;
use anylane_kernel::trace::{Node, Nodes};

use super::Product;
use crate::device::{Body, Frame, Job, fold};
use crate::elementwise::{Binary, Formula};
use crate::layout::Layout;
use crate::{DType, Tensor};

/// The most terms in one running sum.
const DEPTH: usize = 2048;

/// The operands are the result, A, B, and with `CentredProducts`, the zero points of those two.
#[derive(Clone, Copy, Hash, PartialEq)]
pub(crate) enum Pairwise {
    Products,
    CentredProducts,
    /// The lengths of the differences.
    Distances,
}

impl Body for Pairwise {
    fn trace(&self, frame: &Frame) {
        let ([result, a, b], [depth, a_stride, b_stride]) = (frame.operands(), frame.settings(Type::U32));
        let ty = result.dtype.ty();
        let zeros: Nodes = frame.accesses[3..].iter().map(|zero| zero.read(zero.start).cast(ty)).collect();
        let sum = |add: &dyn Fn(Node, Node, Node) -> Node| {
            fold(depth, &[Node::zero(ty)], |sum, term| {
                let (x, y) = (a.read(a.start + term * a_stride).cast(ty), b.read(b.start + term * b_stride).cast(ty));
                Nodes::from_slice(&[add(sum[0], x, y)])
            })
        };
        let sum = match self {
            Self::Products => sum(&|sum, x, y| sum + x * y),
            Self::CentredProducts => sum(&|sum, x, y| sum + (x - zeros[0]) * (y - zeros[1])),
            Self::Distances => norm::lengths(|scale| sum(&|sum, x, y| scale(0, x - y).mul_add(scale(0, x - y), sum))),
        };
        result.store(result.start, &sum);
    }
}

impl Pairwise {
    /// The sums in `dtype`. The zero points broadcast to the product's full shape.
    pub fn run(self, product: &Product, zeros: [Option<&Tensor>; 2], dtype: DType) -> Result<Tensor> {
        let (session, shape, k) = (product.a.session(), product.full_shape(), product.sizes()[2]);
        if k == 0 || shape.contains(&0) {
            return Tensor::zeros(session, &product.shape, dtype);
        }
        let (a, b, last) = (product.a.in_rows()?, product.b.in_rows()?, shape.len() - 1);
        let (a_stride, b_stride) = (a.layout.strides[last] as usize, b.layout.strides[last - 1] as usize);
        if k > DEPTH || (k > 1 && k * b_stride.max(1) > Job::room(session, b.dtype()) / 2) {
            let half = |terms: std::ops::Range<usize>| {
                let (a, b) = (a.narrowed(last, terms.clone()), b.narrowed(last - 1, terms));
                self.run(&Product { a, b, shape: product.shape.clone() }, zeros, dtype)
            };
            let join = if self == Self::Distances { Binary::Hypot } else { Binary::Add };
            return Formula::of([&half(0..k / 2)?, &half(k / 2..k)?], |formula, [a, b]| formula.binary(join, a, b));
        }
        let mut result = Tensor::blank(session, &product.shape, dtype)?;
        let mut job = Job::new(session, &shape)
            .write(&mut result, &Layout::dense(&shape))?
            .read(&a, &a.layout.clone().narrowed(last, 0..1).broadcast_to(&shape)?)
            .reaching((k - 1) * a_stride)
            .read(&b, &b.layout.clone().narrowed(last - 1, 0..1).broadcast_to(&shape)?)
            .reaching((k - 1) * b_stride);
        for zero in zeros.into_iter().flatten() {
            job = job.read(zero, &zero.layout.broadcast_to(&shape)?);
        }
        job.settings([k, a_stride, b_stride]).costing(k).run(&self).map(|()| result)
    }
}
