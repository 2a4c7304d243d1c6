//! Chooses how many invocations of a region run at once. Where vectors would only add gathers and masks, it is one.
//!
//! Costs are cycles, fitted to the suite of `bench/` on Zen 3 and Zen 4.

use anylane_kernel::ir::Operation::*;
use anylane_kernel::ir::{Atomic, Instruction, Memory, Op, Value};
use rustc_hash::FxHashMap;

use super::Context;
use super::forms::{Form, Forms};

/// The turns that are assumed for a loop whose bound is not a constant.
const UNKNOWN_TURNS: f32 = 16.0;
/// Lanes that leave a loop early wait for the last, which is assumed to take this much longer than their mean.
const DIVERGENCE: f32 = 1.8;
/// A longer region is compiled only once, for one masked vector.
const LONGEST_SPECULATED: usize = 3000;
/// A near tie goes to scalars, since lanes that wait and stall cost more than is counted.
const LEAST_GAIN: f32 = 1.07;
/// The most lanes that each walk along a row of their own. The lines of more would evict each other between turns.
const MOST_ROWS: u32 = 16;
/// Lines that lie a multiple of this apart share one set of the first-level cache, so even that many miss it.
const SET_DISTANCE: usize = 4096;
/// How much longer an access then takes.
const MISS: f32 = 3.0;

/// Whether this is a division of 64 bits, which a scalar unit does sooner than a vector's long division.
pub(super) fn divides_by_lane(step: &Instruction) -> bool {
    matches!(step.op, Op::Pure(Div | Rem))
        && step.results[0].ty().is_wide()
        && step.results[0].ty().is_integer()
        && step.operands[1].constant().is_none()
}

/// Whether this is the branch of a failed assertion, which a launch that matters never takes.
pub(super) fn records_failure(context: &Context<'_>, step: &Instruction) -> bool {
    let Op::If(arms) = &step.op else { return false };
    let reports = Memory::Buffer(context.program.arguments().len() as u32);
    let reports = |step: &Instruction| matches!(step.op, Op::Atomic(memory, Atomic::Exchange, _) if memory == reports);
    arms[0].instructions.iter().any(reports) && arms[1].instructions.is_empty() && step.results.is_empty()
}

/// How a region runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Plan {
    /// An invocation at a time.
    Scalar,
    /// A masked vector at a time.
    Masked,
    /// In spans, so many vectors at a time, with masked ones between them.
    Spans(u32),
}

#[derive(Default)]
struct Tally {
    /// For one invocation on its own, and for a whole vector of them.
    cycles: [f32; 2],
    instructions: usize,
    has_loops: bool,
    diverges: bool,
    has_products: bool,
    walks_rows: bool,
    /// The strides that are too long for a form.
    long_strides: FxHashMap<Value, i32>,
}

impl Tally {
    fn stride(&self, forms: &Forms, value: Value) -> Option<i32> {
        forms.of(value).stride().or_else(|| self.long_strides.get(&value).copied())
    }

    /// The stride of a sum, or of a multiple, of values that have one.
    fn long_stride(&self, forms: &Forms, step: &Instruction) -> Option<i32> {
        let (&Op::Pure(operation), &[a, b]) = (&step.op, &step.operands[..]) else { return None };
        let stride = self.stride(forms, a)?;
        match operation {
            Add => stride.checked_add(self.stride(forms, b)?),
            Sub => stride.checked_sub(self.stride(forms, b)?),
            Mul => stride.checked_mul(b.constant()? as i32),
            Shl => stride.checked_mul(1i32.checked_shl(b.constant()? as u32)?),
            _ => None,
        }
    }

    /// The cycles of a load or a store.
    fn access(
        &mut self,
        context: &Context<'_>,
        forms: &Forms,
        step: &Instruction,
        memory: Memory,
        repeats: bool,
    ) -> [f32; 2] {
        let (lanes, fields) = (context.lanes as f32, (step.operands.len() + step.results.len() - 1) as f32);
        let (form, is_local) = (forms.of(step.operands[0]), context.is_local(memory));
        let is_run =
            form.stride().is_some_and(|stride| if is_local { stride == 0 } else { context.is_run(step, stride) });
        let by_lane = if matches!(step.op, Op::Load(..)) {
            2.0 + lanes * (0.3 + 0.6 * fields)
        } else if form.stride().is_some() && !is_local {
            2.0 + lanes * 0.7 * fields
        } else {
            4.0 + lanes * (1.5 + fields)
        };
        let size = context.program.layout(memory).size;
        let apart = self.stride(forms, step.operands[0]).map(|stride| size * stride.unsigned_abs() as usize);
        let walks_rows = repeats && !is_run && !is_local && form != Form::Varying && apart != Some(0);
        self.walks_rows |= walks_rows;
        let vector = match form {
            _ if is_run => fields,
            _ if walks_rows && apart.is_some_and(|bytes| bytes.is_multiple_of(SET_DISTANCE)) => MISS * by_lane,
            Form::Regular => 1.0 + 0.7 * by_lane,
            _ => by_lane,
        };
        [0.4 + 0.4 * fields, vector]
    }

    fn add(&mut self, context: &Context<'_>, forms: &Forms, step: &Instruction, weights: [f32; 2]) {
        let lanes = context.lanes as f32;
        let (first, mut inner) = (step.operands.first().map(|&operand| forms.of(operand)), weights);
        let is_scalar = step.results.iter().all(|&result| forms.of(result).stride().is_some());
        if let Some(stride) = self.long_stride(forms, step).filter(|_| !is_scalar) {
            self.long_strides.insert(step.results[0], stride);
        }
        let own = match &step.op {
            Op::Pure(_) if matches!(forms.of(step.results[0]), Form::Spanning(_)) => [0.3, 0.0],
            Op::Pure(_) if is_scalar => [0.3; 2],
            Op::Pure(_) if divides_by_lane(step) => [12.0, 14.0 * lanes],
            Op::Pure(operation) => match (operation, step.operands[0].ty()) {
                (Div | Sqrt, ty) if ty.is_float() => [4.0; 2],
                (Div | Rem, ty) if step.operands[1].constant().is_some() => [1.5, if ty.is_wide() { 8.0 } else { 3.0 }],
                (Div | Rem, _) => [7.0; 2],
                (MulHigh, ty) => [1.0, if ty.is_wide() { 5.0 } else { 1.5 }],
                (Mul, ty) if ty.is_integer() => [1.0, if ty.is_wide() { 2.0 } else { 0.5 }],
                _ => [0.35, 0.4],
            },
            Op::Load(memory, ..) | Op::Store(memory, _) => self.access(context, forms, step, *memory, weights[1] > 1.0),
            Op::Atomic(..) => [1.5, 4.0 + 3.0 * lanes],
            Op::If(_) if records_failure(context, step) => {
                self.instructions += 1;
                self.cycles = [0, 1].map(|side| self.cycles[side] + weights[side] * 0.3);
                return;
            }
            Op::If(_) if first.and_then(Form::exact_stride).is_some() => [0.5; 2],
            // One invocation takes one arm, and is often mispredicted if data decide.
            Op::If(_) => {
                inner[0] *= 0.5;
                [if first == Some(Form::Varying) { 3.0 } else { 0.5 }, 2.0]
            }
            Op::Loop(body) => {
                let (turns, diverges) = (
                    step.trip_count().map_or(UNKNOWN_TURNS, |turns| turns.min(1000) as f32),
                    !forms.exits_together(body),
                );
                inner = [weights[0] * turns, weights[1] * turns * if diverges { DIVERGENCE } else { 1.0 }]
                    .map(|weight| weight.min(1e20));
                (self.has_loops, self.diverges) = (true, self.diverges || diverges);
                if diverges { [8.0 + 0.5 * turns, 8.0 + 3.0 * turns] } else { [0.5 * turns; 2] }
            }
            Op::Field(..) => {
                self.has_products = true;
                [0.0; 2]
            }
            _ => [0.0; 2],
        };
        self.instructions += 1;
        self.cycles = [0, 1].map(|side| self.cycles[side] + weights[side] * own[side]);
        step.blocks()
            .iter()
            .flat_map(|block| &block.instructions)
            .for_each(|step| self.add(context, forms, step, inner));
    }
}

/// The plan for `region`, which may be known to run for so many invocations.
pub(super) fn plan(context: &Context<'_>, forms: &Forms, region: &[&Instruction], count: Option<u32>) -> Plan {
    let (mut tally, lanes) = (Tally::default(), context.lanes);
    region.iter().for_each(|step| tally.add(context, forms, step, [1.0; 2]));
    let [scalar, vector] = tally.cycles;
    let is_vector_faster = match count.filter(|&count| count < lanes) {
        // Masked accesses to what was just written stall.
        Some(count) => 3.0 * vector + 10.0 < scalar * count as f32,
        None => LEAST_GAIN * vector < scalar * lanes as f32,
    };
    // More vectors hide latency, but need registers; they wait for each other's loops, and leave longer ends of spans.
    let vectors = match (tally.has_loops, tally.diverges) {
        _ if tally.has_products => (8 / lanes).max(1),
        _ if tally.walks_rows => (MOST_ROWS / lanes).clamp(1, if tally.diverges { 2 } else { 4 }),
        (true, false) => 4,
        (false, _) if forms.has_guards() => 1,
        _ => 2,
    };
    match count {
        _ if !is_vector_faster && !tally.has_products => Plan::Scalar,
        _ if tally.instructions > LONGEST_SPECULATED => Plan::Masked,
        Some(count) if count < lanes => Plan::Masked,
        _ => Plan::Spans(
            vectors.min(context.options.most_vectors).min(count.map_or(u32::MAX, |count| 1 << (count / lanes).ilog2())),
        ),
    }
}
