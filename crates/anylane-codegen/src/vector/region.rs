//! Runs a *region*, which is instructions with no barrier among them, for a range of invocations.

use anylane_kernel::ir::{Instruction, Type, Value};
use anylane_kernel::trace::{self, Node, Nodes};

use super::Context;
use super::body::Body;
use super::cost::{self, Plan};
use super::elements::{fetch, keep};
use super::forms::Forms;
use super::span::Span;

/// After each search that finds no span, twice as many vectors run masked before the next, up to this many.
const MOST_PATIENCE: u32 = 64;
/// The invocations after a span that are taken to be an edge too, as where one row of a stencil ends and the next starts.
const EDGE: u32 = 3;

/// A value, and where it waits in the frame between regions: in one cell if it is uniform, and else in one for each
/// invocation of the workgroup.
#[derive(Clone, Copy)]
pub(super) struct Kept {
    pub value: Value,
    pub offset: u32,
    pub is_uniform: bool,
}

#[derive(Default)]
pub(super) struct Region<'p> {
    pub instructions: Vec<&'p Instruction>,
    /// What varies, and is read before the instructions.
    pub imports: Vec<Kept>,
    /// What is written after them.
    pub exports: Vec<Kept>,
}

/// Calls `turn` with each multiple of `step` below `end`.
fn count_by(step: u32, end: Node, turn: impl FnOnce(Node)) {
    if end.value().constant().is_some_and(|end| (1..=step.into()).contains(&end)) {
        return turn(Node::zero(Type::U32));
    }
    trace::repeat(&[Node::zero(Type::U32)], |offset| {
        trace::exit_if(offset[0].ge(end));
        turn(offset[0]);
        Nodes::from_slice(&[offset[0] + step])
    });
}

impl<'p> Region<'p> {
    fn trace(&self, mut body: Body<'_, 'p>, mask: Node) {
        for &Kept { value, offset, .. } in &self.imports {
            body.nodes.insert(value, fetch(offset, body.first, body.lanes, value.ty()));
        }
        self.instructions.iter().for_each(|step| body.instruction(step, mask));
        for &Kept { value, offset, is_uniform } in &self.exports {
            match is_uniform {
                true => keep(offset, Node::zero(Type::U32), 1, body.base(value)),
                false => keep(offset, body.first, body.lanes, body.vector(value)),
            }
        }
    }

    fn forms(&self, context: &Context<'p>, speculates: bool) -> Forms {
        let varying: Vec<Value> = self.imports.iter().map(|import| import.value).collect();
        Forms::new(context, &self.instructions, &varying, speculates)
    }

    /// Runs `count` invocations from `first` on, in masked vectors. That is at most 2^31 less a vector.
    fn masked(&self, context: &Context<'p>, first: Node, count: Node) {
        let forms = self.forms(context, false);
        count_by(context.lanes, count, |offset| {
            let body = Body::new(context, &forms, context.lanes, first + offset);
            let mask = body.iota().cast(Type::I32).lt((count - offset).cast(Type::I32));
            self.trace(body, mask);
        });
    }

    /// Runs the invocations from `first` up to `end`.
    pub fn run(&self, context: &Context<'p>, first: Node, end: Node) {
        let (forms, all) = (self.forms(context, true), Node::truth(true));
        let count = (end - first).value().constant().map(|count| count as u32);
        let lanes = match cost::plan(context, &forms, &self.instructions, count) {
            Plan::Scalar => {
                let scalar = |invocation: Node| self.trace(Body::new(context, &Forms::default(), 1, invocation), all);
                if count == Some(1) {
                    return scalar(first);
                }
                return drop(trace::repeat(&[first], |invocation| {
                    trace::exit_if(invocation[0].ge(end));
                    scalar(invocation[0]);
                    Nodes::from_slice(&[invocation[0] + 1])
                }));
            }
            Plan::Masked if count.is_some() => return self.masked(context, first, end - first),
            Plan::Masked => None,
            Plan::Spans(vectors) => Some(vectors * context.lanes),
        };
        context.widest.set(context.widest.get().max(lanes.unwrap_or(0)));
        trace::repeat(&[first, Node::number(Type::U32, context.lanes)], |state| {
            let (mut first, left, mut patience) = (state[0], end - state[0], Node::number(Type::U32, 1 << 30));
            trace::exit_if(first.ge(end));
            let mut rest = patience;
            if let Some(lanes) = lanes {
                let span = Span::new(context, &forms, &self.instructions, first, left);
                let is_whole =
                    count.is_some_and(|count| count.is_multiple_of(lanes)) && span.len.value() == left.value();
                let whole = if is_whole { end } else { span.len & !(lanes - 1) };
                count_by(lanes, whole, |offset| {
                    let mut body = Body::new(context, &forms, lanes, first + offset);
                    body.span = Some((&span, offset));
                    self.trace(body, all);
                });
                if is_whole {
                    return Nodes::from_slice(&[end, patience]);
                }
                // Masked vectors take the rest of the span, and the edge that ends it.
                let ragged = ((span.len - whole + EDGE + (context.lanes - 1)) & !(context.lanes - 1))
                    .unless(span.len.eq(whole), 0);
                (first, rest) = (first + whole, whole.eq(0).select(ragged.max(state[1]), ragged));
                patience = whole.eq(0).select((state[1] * 2).min(MOST_PATIENCE * context.lanes), context.lanes);
            }
            let rest = rest.min(end - first);
            self.masked(context, first, rest);
            Nodes::from_slice(&[first + rest, patience])
        });
    }
}
