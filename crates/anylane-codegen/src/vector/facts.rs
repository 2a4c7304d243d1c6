//! What an encoder knows of each value of the vector IR: its lanes, its definition, and how large it can be.

use anylane_kernel::ir::{Block, Instruction, Op, Operation, Program, Value, VectorOp, upper_bound};

/// What is known of a program's values.
pub struct Facts<'p> {
    lanes: Vec<u32>,
    definitions: Vec<Option<&'p Instruction>>,
    maxima: Vec<u64>,
}

impl<'p> Facts<'p> {
    /// Works them out.
    pub fn new(program: &'p Program) -> Self {
        let count = program.value_count as usize;
        let mut facts = Self { lanes: vec![1; count], definitions: vec![None; count], maxima: vec![u64::MAX; count] };
        while facts.widen(&program.body) {}
        program.body.walk(&mut |step| {
            for (index, id) in step.results.iter().filter_map(|result| result.id()).enumerate() {
                (facts.definitions[id], facts.maxima[id]) = (Some(step), facts.bound(step, index).unwrap_or(u64::MAX));
            }
        });
        facts
    }

    /// The lanes of `value`; 1 for a scalar or a constant.
    pub fn lanes(&self, value: Value) -> u32 {
        value.id().map_or(1, |id| self.lanes[id])
    }

    /// The instruction that gives `value`.
    pub fn definition(&self, value: Value) -> Option<&'p Instruction> {
        self.definitions[value.id()?]
    }

    /// A bound on an integer's bits, read as unsigned.
    pub fn maximum(&self, value: Value) -> u64 {
        value.id().map_or(value.constant().unwrap_or(0), |id| self.maxima[id].min(value.ty().mask()))
    }

    /// Whether an integer's highest bit is clear.
    pub fn is_natural(&self, value: Value) -> bool {
        self.maximum(value) < value.ty().sign_bit()
    }

    fn bound(&self, step: &Instruction, result: usize) -> Option<u64> {
        let ty = step.results[result].ty();
        match (&step.op, &step.operands[..]) {
            _ if !ty.is_integer() => None,
            (Op::Vector(VectorOp::Load(access) | VectorOp::Gather(access)), _) => {
                Some(u64::MAX >> (64 - 8 * access.layout.fields[result].bytes))
            }
            (Op::Vector(VectorOp::Splat(_) | VectorOp::Reverse(_)), &[a]) => Some(self.maximum(a)),
            (Op::Pure(Operation::Cast(_)), &[a])
                if a.ty().is_integer() && (!a.ty().is_signed() || self.is_natural(a)) =>
            {
                Some(self.maximum(a))
            }
            (&Op::Pure(operation), &[a, b, ..])
                if !ty.is_signed() || operation == Operation::And || self.is_natural(a) && self.is_natural(b) =>
            {
                upper_bound(operation, ty, self.maximum(a), self.maximum(b), b.constant().is_some())
            }
            _ => None,
        }
    }

    fn raise(&mut self, value: Value, lanes: u32) -> bool {
        value.id().is_some_and(|id| self.lanes[id] < lanes && std::mem::replace(&mut self.lanes[id], lanes) < lanes)
    }

    /// Passes lanes on to results, and says whether a loop must be gone through again.
    fn widen(&mut self, block: &Block) -> bool {
        let mut again = false;
        for Instruction { op, operands, results } in &block.instructions {
            match op {
                Op::Pure(_) => {
                    _ = self.raise(results[0], operands.iter().map(|&operand| self.lanes(operand)).fold(1, u32::max))
                }
                Op::Vector(op) => results.iter().for_each(|&result| _ = self.raise(result, op.lanes())),
                Op::If(arms) => {
                    for arm in arms.iter() {
                        again |= self.widen(arm);
                        results
                            .iter()
                            .zip(&arm.yields)
                            .for_each(|(&result, &value)| _ = self.raise(result, self.lanes(value)));
                    }
                }
                Op::Loop(body) => {
                    body.parameters
                        .iter()
                        .zip(operands)
                        .for_each(|(&parameter, &first)| _ = self.raise(parameter, self.lanes(first)));
                    again |= self.widen(body);
                    for (index, &parameter) in body.parameters.iter().enumerate() {
                        again |= self.raise(parameter, self.lanes(body.yields[index]));
                        self.raise(results[index], self.lanes(parameter));
                    }
                }
                _ => {}
            }
        }
        again
    }
}
