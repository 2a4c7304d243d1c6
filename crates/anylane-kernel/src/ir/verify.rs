//! Checks a program before any executor sees it. Nothing in it is trusted.

use super::Atomic::{Combine, CompareExchange, Exchange};
use super::Operation::{Add, And, Max, Min, Or, Xor};
use super::{
    Array, Block, Builtin, Instruction, Layout, Memory, Op, Program, ReportKind, Site, Space, Type, Uniform,
    Uniformity, Value, semantics,
};

/// Why a program cannot run.
#[derive(Debug, PartialEq, Eq)]
pub enum Invalid {
    /// It breaks a rule of the IR, as no closure can.
    Malformed(String),
    /// Its calls nest so deeply that an executor might run out of stack.
    TooDeep,
    /// Only some invocations of a workgroup may reach the barrier or shuffle at this line.
    Divergent(Site),
}

/// Checks the declarations, the types, the scopes, and that every barrier is reached by the whole workgroup or by none.
pub fn verify(program: &Program) -> Result<(), Invalid> {
    check_declarations(program).map_err(|cause| Invalid::Malformed(cause.into()))?;
    let (values, users) = (vec![State::Undefined; program.value_count as usize], vec![None; program.arrays.len()]);
    let mut verifier = Verifier { program, values, users, function: 0, invocation: None };
    let mut depths = Vec::new();
    for block in program.functions.iter().chain([&program.body]) {
        verifier.block(block, false).map_err(Invalid::Malformed)?;
        verifier.function += 1;
        depths.push(depth(block, &depths));
    }
    // Passes add a few levels to those that were traced.
    if depths.iter().any(|&depth| depth > 2 * Program::DEEPEST) {
        return Err(Invalid::TooDeep);
    }
    if program.is_cooperative() {
        check_barriers(&program.body, &Uniformity::within_group(program), true)?;
    }
    Ok(())
}

/// The levels of branches, loops and calls in `block`, given those of each function.
fn depth(block: &Block, functions: &[usize]) -> usize {
    let inner = |instruction: &Instruction| match instruction.op {
        Op::Call(index) => Some(functions[index as usize]),
        _ => instruction.blocks().iter().map(|nested| depth(nested, functions)).max(),
    };
    block.instructions.iter().filter_map(inner).max().map_or(0, |deepest| deepest + 1)
}

fn check_declarations(program: &Program) -> Result<(), &'static str> {
    let is_sized = |array: &Array| {
        array.layout.is_valid() && (1..=Array::MOST_BYTES / array.layout.size).contains(&(array.len as usize))
    };
    let suits_space = |array: &Array| match &array.space {
        Space::Local => true,
        Space::Shared => program.group_size.is_some(),
        Space::Table(leaves) => {
            leaves.len() == array.len as usize * array.layout.fields.len()
                && leaves.iter().zip(array.layout.types().cycle()).all(|(bits, ty)| bits & !ty.mask() == 0)
        }
    };
    let is_known = |uniform: &Uniform| match *uniform {
        Uniform::Config { half, .. } => half < 2,
        Uniform::Length(buffer) => (buffer as usize) < program.buffers.len(),
        _ => true,
    };
    let takes_reports =
        |buffer: &super::Buffer| buffer.layout == Layout::scalar(Type::U32) && buffer.writable && !buffer.windowed;
    [
        (program.reports.is_empty() || program.buffers.last().is_some_and(takes_reports), "the argument for reports"),
        (program.group_size.is_none_or(|size| (1..=Program::LARGEST_GROUP).contains(&size)), "the size of a workgroup"),
        (program.buffers.iter().all(|buffer| buffer.layout.is_valid()), "the layout of an argument"),
        (program.arrays.iter().all(|array| is_sized(array) && suits_space(array)), "an array"),
        (program.uniforms.iter().all(is_known), "a uniform"),
        (program.body.parameters.is_empty() && program.body.yields.is_empty(), "the body's signature"),
    ]
    .into_iter()
    .try_for_each(|(holds, what)| holds.then_some(()).ok_or(what))
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    InScope(Type),
    OutOfScope,
}

struct Verifier<'a> {
    program: &'a Program,
    values: Vec<State>,
    /// The one function that uses each local array.
    users: Vec<Option<usize>>,
    /// The function that is being checked, which may call those before it. The body comes last.
    function: usize,
    /// The value of [`Builtin::Invocation`].
    invocation: Option<Value>,
}

fn types(values: &[Value]) -> Vec<Type> {
    values.iter().map(|value| value.ty()).collect()
}

impl Verifier<'_> {
    fn define(&mut self, values: &[Value]) -> Result<(), String> {
        values.iter().try_for_each(|value| match value.id().and_then(|id| self.values.get_mut(id)) {
            Some(state @ State::Undefined) => {
                *state = State::InScope(value.ty());
                Ok(())
            }
            _ => Err(format!("the definition of {value:?}")),
        })
    }

    fn check_uses(&self, values: &[Value]) -> Result<(), String> {
        let is_usable = |value: &&Value| match **value {
            Value::Constant(ty, bits) => bits & !ty.mask() == 0,
            Value::Ssa(ty, id) => self.values.get(id as usize) == Some(&State::InScope(ty)),
        };
        values.iter().find(|value| !is_usable(value)).map_or(Ok(()), |value| Err(format!("a use of {value:?}")))
    }

    fn block(&mut self, block: &Block, is_loop: bool) -> Result<(), String> {
        self.define(&block.parameters)?;
        for instruction in &block.instructions {
            self.check_uses(&instruction.operands)?;
            for nested in instruction.blocks() {
                self.block(nested, matches!(instruction.op, Op::Loop(_)))?;
            }
            if !(self.may_use(instruction) && self.is_well_typed(instruction, is_loop)) {
                return Err(format!("{:.200}", format!("{instruction:?}")));
            }
            self.define(&instruction.results)?;
            if instruction.op == Op::Builtin(Builtin::Invocation) {
                self.invocation = Some(instruction.results[0]);
            }
        }
        self.check_uses(&block.yields)?;
        let defined = block.instructions.iter().flat_map(|instruction| &instruction.results).chain(&block.parameters);
        defined.filter_map(|value| value.id()).for_each(|id| self.values[id] = State::OutOfScope);
        Ok(())
    }

    /// Whether what the instruction names exists, and is this function's to use.
    fn may_use(&mut self, instruction: &Instruction) -> bool {
        let is_body = self.function == self.program.functions.len();
        match (instruction.memory(), &instruction.op) {
            (Some(Memory::Buffer(index)), _) => self.program.buffers.get(index as usize).is_some_and(|buffer| {
                is_body && (!buffer.windowed || instruction.operands.first() == self.invocation.as_ref())
            }),
            (Some(Memory::Array(index)), op) => {
                self.program.arrays.get(index as usize).is_some_and(|array| match array.space {
                    Space::Shared => is_body,
                    Space::Local => {
                        !matches!(op, Op::Atomic(..))
                            && *self.users[index as usize].get_or_insert(self.function) == self.function
                    }
                    Space::Table(_) => true,
                })
            }
            (_, Op::Builtin(Builtin::Invocation) | Op::Uniform(_)) => is_body,
            (_, Op::Builtin(_) | Op::Barrier(_) | Op::ShuffleXor(..)) => is_body && self.program.group_size.is_some(),
            _ => true,
        }
    }

    fn is_well_typed(&self, instruction: &Instruction, in_loop: bool) -> bool {
        let (operands, results) = (types(&instruction.operands), types(&instruction.results));
        let fields: Vec<Type> = instruction.memory().iter().flat_map(|&at| self.program.layout(at).types()).collect();
        let indexed = |rest: &[Type]| operands.split_first() == Some((&Type::U32, rest));
        match &instruction.op {
            Op::Pure(operation) => {
                let given = [operands.first(), operands.get(1), operands.get(2), results.first()];
                operands.len() <= 3
                    && results.len() == 1
                    && operands.first().and_then(|&ty| semantics::signature(*operation, ty))
                        == Some(given.map(|ty| ty.copied()))
            }
            Op::Field(_, field) => results == [Type::U32].repeat(2 * field.len) && operands == results.repeat(2),
            Op::Builtin(_) => operands.is_empty() && results == [Type::U32],
            &Op::Uniform(word) => {
                let fits = |words: u32| {
                    word.is_multiple_of(words)
                        && u64::from(word) + u64::from(words) <= self.program.uniforms.len() as u64
                };
                operands.is_empty() && matches!(results[..], [ty] if ty != Type::Bool && fits(ty.bits() / 32))
            }
            Op::Load(..) => indexed(&[]) && results == fields,
            Op::Store(memory, _) => indexed(&fields) && results.is_empty() && !self.program.is_read_only(*memory),
            Op::Atomic(memory, atomic, _) => {
                let count = if *atomic == CompareExchange { 2 } else { 1 };
                let is_number = |ty: Type| ty != Type::Bool && *self.program.layout(*memory) == Layout::scalar(ty);
                let suits = |ty: Type| match atomic {
                    Combine(And | Or | Xor) => ty.is_integer(),
                    _ => matches!(atomic, Combine(Add | Min | Max) | Exchange | CompareExchange),
                };
                is_number(fields[0])
                    && suits(fields[0])
                    && !self.program.is_read_only(*memory)
                    && indexed(&fields.repeat(count))
                    && results == fields
            }
            Op::Barrier(_) => operands.is_empty() && results.is_empty(),
            &Op::ShuffleXor(mask, _) => {
                let stays_inside = |size: u32| mask < size && size.is_multiple_of((mask + 1).next_power_of_two());
                self.program.group_size.is_some_and(stays_inside) && operands.len() == 1 && operands == results
            }
            Op::Call(index) => self.program.functions[..self.function]
                .get(*index as usize)
                .is_some_and(|function| types(&function.parameters) == operands && types(&function.yields) == results),
            Op::If(blocks) => {
                operands == [Type::Bool]
                    && blocks.iter().all(|block| block.parameters.is_empty() && types(&block.yields) == results)
            }
            Op::Loop(body) => [&types(&body.parameters), &types(&body.yields), &results] == [&operands; 3],
            Op::Exit => in_loop && operands == [Type::Bool] && results.is_empty(),
            Op::Poll => {
                let has_cap = self.program.reports.iter().any(|report| report.kind == ReportKind::Cap);
                has_cap && in_loop && operands.is_empty() && results == [Type::Bool]
            }
            Op::Report(_) | Op::Vector(_) => false,
        }
    }
}

/// `convergent` says whether the whole workgroup enters `block`, or none of it.
fn check_barriers(block: &Block, uniformity: &Uniformity, convergent: bool) -> Result<(), Invalid> {
    for instruction in &block.instructions {
        let is_uniform = match &instruction.op {
            Op::Barrier(site) | Op::ShuffleXor(_, site) if !convergent => return Err(Invalid::Divergent(site)),
            Op::If(_) => uniformity.is_uniform(instruction.operands[0]),
            Op::Loop(body) => uniformity.exits_together(body),
            _ => continue,
        };
        for nested in instruction.blocks() {
            check_barriers(nested, uniformity, convergent && is_uniform)?;
        }
    }
    Ok(())
}
