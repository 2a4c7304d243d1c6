//! The device body of softmax and the norms. Some invocations share a row, and keep it in registers if it fits.

use anylane_core::Result;
use anylane_kernel::ir::Type;
use anylane_kernel::math::norm;
use anylane_kernel::trace::{Node, Nodes};

use super::{Rows, Scaling};
use crate::Tensor;
use crate::activation::Arithmetic;
use crate::device::{Body, Frame, GROUP, Job, VECTOR, fold, only_if};
use crate::dtype::Number;
use crate::layout::Layout;

/// The most vectors that an invocation holds.
const HELD: usize = 8;

/// The operands are the result, the input and the weights.
#[derive(Hash)]
pub(crate) struct Scale {
    pub scaling: Scaling,
    /// The vectors that an invocation holds, or `None` if it reads the row again for each pass.
    pub held: Option<usize>,
}

impl Body for Scale {
    fn trace(&self, frame: &Frame) {
        let ([result, input], [vectors]) = (frame.operands(), frame.settings(Type::U32));
        let ty = input.dtype.widened().ty();
        let ([epsilon], zero, invocations) = (frame.settings(ty), Node::zero(ty), frame.invocations as u32);
        let place = |iteration: Node| iteration * invocations + frame.local;
        let fetch = |place: Node| (place, input.read_all(input.start + place.min(vectors - 1)));
        let held: Option<Vec<_>> =
            self.held.map(|held| (0..held as u32).map(|index| fetch(place(Node::number(Type::U32, index)))).collect());
        // One pass over this invocation's vectors. One beyond the row repeats its last.
        let pass = |start: Node, step: &dyn Fn(Node, Node, &[Node]) -> Node| match &held {
            Some(held) => held.iter().fold(start, |state, (place, values)| step(state, *place, values)),
            None => fold((vectors + (invocations - 1)) / invocations, &[start], |state, iteration| {
                let (place, values) = fetch(place(iteration));
                Nodes::from_slice(&[step(state[0], place, &values)])
            })[0],
        };
        let sum = |term: &dyn Fn(Node) -> Node| {
            let add = |sum: Node, place: Node, values: &[Node]| {
                sum + place.lt(vectors).select(values.iter().fold(zero, |sum, &x| sum + term(x)), 0)
            };
            frame.all_reduce(pass(zero, &add), |a, b| a + b)
        };
        let finish = |value: &dyn Fn(Node, &[Node]) -> Node| {
            pass(zero, &|_, place, values| {
                only_if(frame.is_live & place.lt(vectors), || {
                    let weights: Vec<Nodes> =
                        frame.accesses[2..].iter().map(|weight| weight.read_all(weight.start + place)).collect();
                    let weights_at = |index: usize| weights.iter().map(|weight| weight[index]).collect::<Nodes>();
                    let results = values.iter().enumerate().map(|(index, &x)| value(x, &weights_at(index)));
                    result.write(result.start + place, &results.collect::<Nodes>());
                });
                zero
            });
        };

        if self.scaling == Scaling::Softmax {
            let greatest = pass(lowest(ty), &|greatest, _, values| values.iter().copied().fold(greatest, Node::max));
            let greatest = frame.all_reduce(greatest, Node::max);
            let factor = Node::number(ty, 1) / sum(&|x| (x - greatest).exp_nonpositive());
            return finish(&|x, _| (x - greatest).exp_nonpositive() * factor);
        }
        let len = (vectors * input.width as u32).cast(ty);
        // Less one of its elements, a constant row is exactly zero. Shuffles forbid divergence, so all rows are scaled.
        let origin = if self.scaling == Scaling::LayerNorm { input.read(input.start) } else { zero };
        let reach =
            pass(zero, &|reach, _, values| values.iter().fold(reach, |reach, &x| reach.max((x - origin).abs())));
        let reach = frame.all_reduce(reach, Node::max).min(2.0 * norm::extreme_squares(ty).sqrt());
        let scale = norm::rescaling(reach * reach + epsilon);
        let scaled = |x: Node| (x * scale.min(1) - origin * scale.min(1)) * scale.max(1);
        let mean = if self.scaling == Scaling::LayerNorm { sum(&scaled) / len } else { zero };
        let variance = sum(&|x| (scaled(x) - mean) * (scaled(x) - mean)) / len + epsilon * scale * scale;
        let factor = Node::number(ty, 1) / variance.unless(variance.eq(0), 1).sqrt();
        finish(&|x, weights| {
            let normal = (scaled(x) - mean) * factor;
            weights.get(1).map_or(normal * weights[0], |&bias| normal.mul_add(weights[0], bias))
        });
    }
}

/// The least finite float. WebGPU has no infinity to start a maximum from.
pub(crate) fn lowest(ty: Type) -> Node {
    Node::number(ty, if ty.is_wide() { f64::MIN } else { f32::MIN.into() })
}

pub(super) fn run(rows: &Rows<'_>, matrix: &Tensor, weights: &[Tensor]) -> Result<Tensor> {
    let (items, len, starts) = (&matrix.shape()[..1], matrix.shape()[1], matrix.layout.permuted([0]));
    let aligned = [len, starts.offset, starts.strides[0] as usize].iter().all(|count| count.is_multiple_of(VECTOR));
    let width = if aligned { VECTOR } else { 1 };
    let vectors = len / width;
    let invocations = vectors.div_ceil(HELD).next_power_of_two().clamp(vectors.next_power_of_two().min(8), GROUP);
    let held = Some(vectors.div_ceil(invocations).next_power_of_two()).filter(|&held| held <= HELD);

    let mut result = Tensor::blank(matrix.session(), matrix.shape(), matrix.dtype())?;
    let job = Job::new(matrix.session(), items).write(&mut result, &Layout::dense(matrix.shape()).permuted([0]))?;
    let mut job = job.reaching(len - 1).by(width).read(matrix, &starts).reaching(len - 1).by(width);
    for weight in weights {
        job = job.read(weight, &Layout::dense(&[]).broadcast_to(items)?).reaching(len - 1).by(width);
    }
    let epsilon = Number::Float(rows.epsilon).bits(matrix.dtype().widened())?;
    job.settings([vectors]).bits([epsilon]).shared_by(invocations).run(&Scale { scaling: rows.scaling, held })?;
    Ok(result)
}
