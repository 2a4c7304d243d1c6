//! Checks a program before any executor sees it.

use super::{Atomic, Block, Instruction, Op, Program, Type, Uniformity, Value, semantics};

/// Checks the types, the scopes, and that every barrier is reached by the whole workgroup or by none of it.
pub fn verify(program: &Program) -> Result<(), String> {
    let mut verifier = Verifier { program, visible: vec![false; program.value_count as usize], functions: 0 };
    for block in program.functions.iter().chain([&program.body]) {
        verifier.block(block, false).map_err(|cause| format!("internal error: malformed IR: {cause}"))?;
        verifier.functions += 1;
    }
    if program.is_cooperative() {
        check_barriers(&program.body, &Uniformity::within_group(program), true)?;
    }
    Ok(())
}

struct Verifier<'a> {
    program: &'a Program,
    visible: Vec<bool>,
    /// The number of functions that may be called.
    functions: usize,
}

fn types(values: &[Value]) -> Vec<Type> {
    values.iter().map(|value| value.ty()).collect()
}

impl Verifier<'_> {
    fn set_visible(&mut self, values: &[Value], visible: bool) {
        values.iter().filter_map(|value| value.id()).for_each(|id| self.visible[id] = visible);
    }

    fn check_visible(&self, values: &[Value]) -> Result<(), String> {
        let hidden = values.iter().find(|value| value.id().is_some_and(|id| !self.visible[id]));
        hidden.map_or(Ok(()), |value| Err(format!("{value:?} is used outside its scope")))
    }

    fn block(&mut self, block: &Block, is_loop: bool) -> Result<(), String> {
        self.set_visible(&block.parameters, true);
        for instruction in &block.instructions {
            self.check_visible(&instruction.operands)?;
            for nested in instruction.blocks() {
                self.block(nested, matches!(instruction.op, Op::Loop(_)))?;
            }
            if !self.is_well_typed(instruction, is_loop) {
                return Err(format!("{instruction:?}"));
            }
            self.set_visible(&instruction.results, true);
        }
        self.check_visible(&block.yields)?;
        self.set_visible(&block.parameters, false);
        block.instructions.iter().for_each(|instruction| self.set_visible(&instruction.results, false));
        Ok(())
    }

    fn is_well_typed(&self, instruction: &Instruction, in_loop: bool) -> bool {
        let (operands, results) = (types(&instruction.operands), types(&instruction.results));
        let fields: Vec<Type> = instruction.memory().iter().flat_map(|&at| self.program.layout(at).types()).collect();
        let indexed = |rest: &[Type]| operands.split_first() == Some((&Type::U32, rest));
        match &instruction.op {
            Op::Pure(operation) => {
                let given = [operands.first(), operands.get(1), operands.get(2), results.first()];
                operands.first().and_then(|&ty| semantics::signature(*operation, ty))
                    == Some(given.map(|ty| ty.copied()))
            }
            Op::Field(_, field) => results == [Type::U32].repeat(2 * field.len) && operands == results.repeat(2),
            Op::Builtin(_) => results == [Type::U32],
            Op::Uniform(word) => {
                matches!(results[..], [ty] if (word + ty.bits() / 32) as usize <= self.program.uniforms.len())
            }
            Op::Load(..) => indexed(&[]) && results == fields,
            Op::Store(memory, _) => indexed(&fields) && !self.program.is_read_only(*memory),
            Op::Atomic(memory, atomic, _) => {
                let count = if *atomic == Atomic::CompareExchange { 2 } else { 1 };
                matches!(fields[..], [Type::U32 | Type::I32])
                    && self.program.layout(*memory).size == 4
                    && !self.program.is_read_only(*memory)
                    && indexed(&fields.repeat(count))
                    && results == fields
            }
            Op::Barrier(_) => self.program.group_size.is_some(),
            Op::ShuffleXor(mask, _) => {
                let span = (mask + 1).next_power_of_two();
                self.program.group_size.is_some_and(|size| size.is_multiple_of(span)) && operands == results
            }
            Op::Call(index) => self.program.functions[..self.functions]
                .get(*index as usize)
                .is_some_and(|function| types(&function.parameters) == operands && types(&function.yields) == results),
            Op::If(blocks) => operands == [Type::Bool] && blocks.iter().all(|block| types(&block.yields) == results),
            Op::Loop(body) => [&types(&body.parameters), &types(&body.yields), &results] == [&operands; 3],
            Op::Exit => in_loop && operands == [Type::Bool],
        }
    }
}

fn check_barriers(block: &Block, uniformity: &Uniformity, together: bool) -> Result<(), String> {
    for instruction in &block.instructions {
        let nested_together = match &instruction.op {
            Op::Barrier(site) | Op::ShuffleXor(_, site) if !together => {
                return Err(format!(
                    "the barrier or shuffle at {site} is under a condition, or in a loop, that may differ between \
                     the invocations of a workgroup"
                ));
            }
            Op::If(_) => uniformity.is_uniform(instruction.operands[0]),
            Op::Loop(body) => uniformity.exits_together(body),
            _ => continue,
        };
        for nested in instruction.blocks() {
            check_barriers(nested, uniformity, together && nested_together)?;
        }
    }
    Ok(())
}
