//! Cuts a kernel at its barriers into regions, each of which is a loop over the workgroup, as PoCL does (Jääskeläinen
//! and others, 2015). What a whole workgroup agrees on runs once, as scalars, between them. A kernel whose invocations
//! do not work together is one region, over all that a thread is given.

use anylane_kernel::ir::{Block, Builtin, Instruction, Op, Operation, Type, Uniformity, Value};
use anylane_kernel::trace::{self, Node, Nodes};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Context;
use super::body::Body;
use super::elements::{fetch, kept};
use super::forms::Forms;
use super::region::{Kept, Region};

/// An index of up to so many operations is computed again in each region, where it then has its stride.
const LONGEST_RECOMPUTED: u32 = 12;

pub(super) struct Cutter<'a, 'p> {
    context: &'a Context<'p>,
    uniformity: Uniformity,
    /// The invocations that each region runs for.
    range: [Node; 2],
    /// The instructions that wait for the next barrier.
    pending: Vec<&'p Instruction>,
    /// The values that only regions have.
    of_regions: FxHashSet<Value>,
    /// Those that are computed again, each with its definition and the length of that.
    recomputed: FxHashMap<Value, (&'p Instruction, u32)>,
    /// Where the others wait in the frame.
    kept: FxHashMap<Value, u32>,
}

impl<'a, 'p> Cutter<'a, 'p> {
    /// Traces the program's body for the invocations in `range`.
    pub fn run(context: &'a Context<'p>, range: [Node; 2]) {
        let uniformity = Uniformity::within_group(context.program);
        let (of_regions, recomputed, kept) = Default::default();
        Self { context, uniformity, range, pending: Vec::new(), of_regions, recomputed, kept }
            .block(&context.program.body, &[]);
    }

    /// Traces `block`, and passes its yields to `to`. It gives those that are uniform.
    fn block(&mut self, block: &'p Block, to: &[Value]) -> Nodes {
        block.instructions.iter().for_each(|step| self.instruction(step));
        self.pass(&block.yields, to)
    }

    fn is_for_each_invocation(&self, step: &Instruction) -> bool {
        let mut found = step.contains(&|step| {
            matches!(step.op, Op::Builtin(Builtin::Invocation | Builtin::Local))
                || step.memory().is_some_and(|memory| !self.context.program.is_read_only(memory))
        });
        step.each_read(&mut |value| found |= self.of_regions.contains(&value));
        found
    }

    fn recomputed_len(&self, step: &Instruction) -> Option<u32> {
        let is_index = matches!(step.op, Op::Pure(_) | Op::Builtin(_))
            && matches!(step.results[0].ty(), Type::Bool | Type::U32 | Type::I32);
        let of_operand = |operand: &Value| {
            if self.of_regions.contains(operand) { self.recomputed.get(operand).map(|known| known.1) } else { Some(0) }
        };
        let len = 1 + step.operands.iter().map(of_operand).sum::<Option<u32>>()?;
        (self.context.is_cooperative && is_index && len <= LONGEST_RECOMPUTED).then_some(len)
    }

    fn instruction(&mut self, step: &'p Instruction) {
        let Instruction { op, operands, results } = step;
        let waits = step.contains(&|step| matches!(step.op, Op::Barrier(_)));
        let scalars = match op {
            Op::Barrier(_) => self.pass(&[], &[]),
            Op::Exit => {
                self.pass(&[], &[]);
                return trace::exit_if(self.context.scalar(operands[0]));
            }
            Op::If(arms) if waits => {
                self.pass(&[], &[]);
                let (condition, this) = (self.context.scalar(operands[0]), std::cell::RefCell::new(&mut *self));
                trace::branch(
                    condition,
                    || this.borrow_mut().block(&arms[0], results),
                    || this.borrow_mut().block(&arms[1], results),
                )
            }
            Op::Loop(body) if waits => {
                let last = trace::repeat(&self.pass(operands, &body.parameters), |state| {
                    self.bind_uniform(&body.parameters, state);
                    self.block(body, &body.parameters)
                });
                let places = results
                    .iter()
                    .zip(&body.parameters)
                    .filter_map(|(&result, parameter)| Some((result, *self.kept.get(parameter)?)));
                self.kept.extend(places.collect::<Vec<_>>());
                last
            }
            _ if self.is_for_each_invocation(step) => {
                match self.recomputed_len(step) {
                    Some(len) => _ = self.recomputed.insert(results[0], (step, len)),
                    None => self.pending.push(step),
                }
                return self.of_regions.extend(results);
            }
            _ => {
                let forms = Forms::default();
                let mut body = Body::new(self.context, &forms, 1, Node::zero(Type::U32));
                body.instruction(step, Node::truth(true));
                return self
                    .context
                    .scalars
                    .borrow_mut()
                    .extend(results.iter().map(|&result| (result, body.nodes[&result])));
            }
        };
        self.bind_uniform(results, &scalars);
    }

    /// Gives `scalars` to those of `values` that are uniform. The others wait in the frame.
    fn bind_uniform(&mut self, values: &[Value], scalars: &[Node]) {
        let (uniform, varying): (Vec<Value>, Vec<Value>) =
            values.iter().partition(|&&value| self.uniformity.is_uniform(value));
        self.context.scalars.borrow_mut().extend(uniform.into_iter().zip(scalars.iter().copied()));
        self.of_regions.extend(varying);
    }

    /// Where `value` is written as `name`.
    fn keep(&mut self, value: Value, name: Value) -> Kept {
        let is_uniform = self.uniformity.is_uniform(name);
        let bytes = kept(name.ty()).size as u64 * if is_uniform { 1 } else { self.context.columns.into() };
        Kept {
            value,
            offset: *self.kept.entry(name).or_insert_with(|| self.context.frame.borrow_mut().reserve(bytes)),
            is_uniform,
        }
    }

    /// Makes `region` able to read `value`, unless it has that among the `known`.
    fn provide(&self, value: Value, region: &mut Region<'p>, known: &mut FxHashSet<Value>) {
        if !self.of_regions.contains(&value) || !known.insert(value) {
            return;
        }
        if let Some(&(step, _)) = self.recomputed.get(&value) {
            step.operands.iter().for_each(|&operand| self.provide(operand, region, known));
            region.instructions.push(step);
        } else if let Some(&offset) = self.kept.get(&value) {
            region.imports.push(Kept { value, offset, is_uniform: false });
        }
    }

    /// Runs the pending instructions as a region, and passes `values` to `to`. It gives those that are uniform.
    fn pass(&mut self, values: &[Value], to: &[Value]) -> Nodes {
        let (pending, mut region, mut known, mut uses) =
            (std::mem::take(&mut self.pending), Region::default(), FxHashSet::default(), FxHashMap::default());
        let mut read = |value: Value, region: &mut Region<'p>| {
            *uses.entry(value).or_insert(0) += 1;
            self.provide(value, region, &mut known);
        };
        for &step in &pending {
            step.each_read(&mut |value| read(value, &mut region));
            region.instructions.push(step);
        }
        let (uniform, varying): (Vec<_>, Vec<_>) =
            values.iter().zip(to).partition(|pair| self.uniformity.is_uniform(*pair.1));
        varying.iter().for_each(|pair| read(*pair.0, &mut region));

        let outlives = |result: &Value| self.context.uses.get(result) > uses.get(result);
        let outliving: Vec<Value> =
            pending.iter().flat_map(|step| step.results.iter().copied()).filter(outlives).collect();
        let exports =
            outliving.iter().map(|value| (value, value)).chain(varying.into_iter().filter(|pair| pair.0 != pair.1));
        region.exports = exports.map(|(&value, &name)| self.keep(value, name)).collect();
        if !region.instructions.is_empty() || !region.exports.is_empty() {
            let end = self.narrow(&mut region).map_or(self.range[1], |end| end.min(self.range[1]));
            region.run(self.context, self.range[0], end);
        }
        for value in outliving.into_iter().filter(|&value| self.uniformity.is_uniform(value)) {
            self.of_regions.remove(&value);
            self.context
                .scalars
                .borrow_mut()
                .insert(value, fetch(self.kept[&value], Node::zero(Type::U32), 1, value.ty()));
        }
        uniform.into_iter().map(|pair| self.context.scalar(*pair.0)).collect()
    }

    /// If the region does nothing but `when(local_index < end, ..)`: that end, below which its condition is then true.
    fn narrow(&self, region: &mut Region<'p>) -> Option<Node> {
        let mut effects = region.instructions.iter().filter(|step| step.has_effect());
        let (Instruction { op: Op::If(arms), operands, .. }, None) = (effects.next()?, effects.next()) else {
            return None;
        };
        let (test, _) = *self.recomputed.get(&operands[0])?;
        let [local, bound] = test.operands[..] else { return None };
        let is_local = self.recomputed.get(&local)?.0.op == Op::Builtin(Builtin::Local);
        let end = match test.op {
            _ if !is_local
                || self.of_regions.contains(&bound)
                || !region.exports.is_empty()
                || !arms[1].instructions.is_empty() =>
            {
                return None;
            }
            Op::Pure(Operation::Lt) => self.context.scalar(bound),
            Op::Pure(Operation::Eq) if bound.constant() == Some(0) => Node::number(Type::U32, 1),
            _ => return None,
        };
        self.context.scalars.borrow_mut().insert(operands[0], Node::truth(true));
        region.instructions.retain(|&step| !std::ptr::eq(step, test));
        Some(end)
    }
}
