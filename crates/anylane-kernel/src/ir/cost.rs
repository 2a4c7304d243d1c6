//! A guess at the work in a kernel, for deciding where to run a launch and how to share it out.

use super::{Block, FieldOperation, Instruction, Op, Operation, Program, Value};

/// The trip count that is assumed for a loop whose bound is not known until it runs.
const UNKNOWN_TRIPS: u64 = 256;

impl Program {
    /// About how many operations one invocation does, if its loops run to their bounds.
    pub fn cost(&self) -> u64 {
        let mut functions = Vec::new();
        self.functions.iter().for_each(|function| functions.push(cost(function, &functions)));
        cost(&self.body, &functions)
    }
}

fn cost(block: &Block, functions: &[u64]) -> u64 {
    let nested =
        |step: &Instruction| step.blocks().iter().map(|block| cost(block, functions)).fold(1, u64::saturating_add);
    let of_step = |step: &Instruction| match &step.op {
        Op::Call(function) => functions[*function as usize],
        Op::Loop(_) => nested(step).saturating_mul(step.trip_count().unwrap_or(UNKNOWN_TRIPS)),
        Op::Field(FieldOperation::Mul, _) => 4 * step.results.len().pow(2) as u64,
        Op::Field(..) | Op::Load(..) | Op::Store(..) | Op::Atomic(..) => {
            4 * (step.operands.len() + step.results.len()) as u64
        }
        _ => nested(step),
    };
    block.instructions.iter().map(of_step).fold(0, u64::saturating_add)
}

/// The least distance between a counter's start and a constant at which the loop exits. `u32::MAX` means no bound.
fn trip_count(body: &Block, start: &[Value]) -> Option<u64> {
    let exits_on =
        |value| body.instructions.iter().any(|step| matches!(step.op, Op::Exit) && step.operands[0] == value);
    let bound = |step: &Instruction| match (&step.op, &step.operands[..]) {
        (Op::Pure(Operation::Le), &[Value::Constant(ty, end), counter])
            if ty.is_integer() && exits_on(step.results[0]) =>
        {
            let first = start[body.parameters.iter().position(|&parameter| parameter == counter)?].constant()?;
            Some(end.wrapping_sub(first) & ty.mask()).filter(|&trips| trips < u32::MAX.into())
        }
        _ => None,
    };
    body.instructions.iter().filter_map(bound).min()
}

impl Instruction {
    /// The most turns of a loop that counts from one constant to another.
    pub fn trip_count(&self) -> Option<u64> {
        if let Op::Loop(body) = &self.op { trip_count(body, &self.operands) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use crate::lang::{Seq, Val, define};

    #[test]
    fn a_constant_bound_counts() {
        let cost = |end: u32| {
            define::map(|_: Val<()>, x: Val<u32>| Seq::range(5u32, end).fold(x, |x, k| x * k)).unwrap().cost()
        };
        assert!((900..1100).contains(&(cost(10_000_005) / cost(10_005))));
    }
}
