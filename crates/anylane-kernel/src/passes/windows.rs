//! Finds the buffers of which each invocation touches only its own element.

use crate::ir::{Builtin, Memory, Op, Operation, Program, Uniform, Value};

/// Marks such buffers as windowed, and indexes them from the start of the dispatch.
pub fn find_windows(program: &mut Program) {
    let find = |test: &dyn Fn(&Op, &[Value]) -> bool| {
        let found = program.body.instructions.iter().find(|instruction| test(&instruction.op, &instruction.operands));
        found.map(|instruction| instruction.results[0])
    };
    let is_first = |word: u32| program.uniforms[word as usize] == Uniform::FirstInvocation;
    let Some(invocation) = find(&|op, _| matches!(op, Op::Builtin(Builtin::Invocation))) else { return };
    let Some(first) = find(&|op, _| matches!(op, Op::Uniform(word) if is_first(*word))) else { return };

    let mut global_indices = Vec::new();
    let mut windowed: Vec<bool> = (0..program.buffers.len()).map(|buffer| buffer < program.arguments().len()).collect();
    program.body.walk(&mut |instruction| {
        if matches!(instruction.op, Op::Pure(Operation::Add)) && instruction.operands[..] == [invocation, first] {
            global_indices.push(instruction.results[0]);
        } else if let Some(Memory::Buffer(buffer)) = instruction.memory() {
            windowed[buffer as usize] &= global_indices.contains(&instruction.operands[0]);
        }
    });
    program.body.walk_mut(&mut |instruction| {
        if matches!(instruction.memory(), Some(Memory::Buffer(buffer)) if windowed[buffer as usize]) {
            instruction.operands[0] = invocation;
        }
    });
    program.buffers.iter_mut().zip(windowed).for_each(|(buffer, windowed)| buffer.windowed = windowed);
    super::remove_dead_code(program);
}

/// A function whose outputs are its inputs; or none, if it reads other elements than each invocation's own. Its
/// arguments are some inputs, and then outputs of the same layouts.
pub fn in_place(program: &Program) -> Option<Program> {
    let (mut program, count) = (program.clone(), program.arguments().len() / 2);
    let inputs: Vec<_> = program.buffers.drain(..count).collect();
    let shift = |buffer: &mut u32| *buffer = buffer.checked_sub(count as u32).unwrap_or(*buffer);
    program.body.walk_mut(&mut |instruction| {
        if let Op::Load(Memory::Buffer(buffer), ..)
        | Op::Store(Memory::Buffer(buffer), _)
        | Op::Atomic(Memory::Buffer(buffer), ..) = &mut instruction.op
        {
            shift(buffer);
        }
    });
    for uniform in &mut program.uniforms {
        if let Uniform::Length(buffer) = uniform {
            shift(buffer);
        }
    }
    inputs
        .iter()
        .zip(&program.buffers)
        .all(|(input, output)| input.windowed && input.layout == output.layout)
        .then_some(program)
}
