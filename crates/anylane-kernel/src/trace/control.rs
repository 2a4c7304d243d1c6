//! Traces branches, loops and calls.

use super::builder::{Builder, FunctionKey, ScopeKind};
use super::node::with_values;
use super::{Node, Nodes, Scope, emit, emit_by, has_failed, with_builder};
use crate::ir::{Block, Op, Operation, Program, Report, ReportKind, Type};

/// If-conversion: an arm of at most this many instructions, all cheap, costs less to compute than to skip.
const SPECULATED_INSTRUCTIONS: usize = 8;

fn types(nodes: &[Node]) -> Vec<Type> {
    nodes.iter().map(|node| node.ty()).collect()
}

/// Traces a block from its parameters. It is boxed, so that users compile this module's code once and not for each of
/// their closures.
type Body<'a> = Box<dyn FnOnce(&[Node]) -> Nodes + 'a>;

/// Traces `body` into a block of its own, and gives the types that it yields too.
fn block(kind: ScopeKind, parameters: &[Type], body: Body<'_>) -> (Block, Vec<Type>) {
    let opened = with_builder(|builder| {
        let values = builder.open(kind, parameters);
        values.into_iter().map(|value| Node::new(value, Scope::innermost(builder))).collect::<Nodes>()
    });
    let yields = body(&opened.unwrap_or_else(|| parameters.iter().copied().map(Node::invalid).collect()));
    (with_values(&yields, |builder, values| builder.close(values.to_vec())).unwrap_or_default(), types(&yields))
}

fn is_cheap(block: &Block) -> bool {
    use Operation::{Div, Rem, Sqrt};
    let cheap = |op: &Op| matches!(op, Op::Pure(operation) if !matches!(operation, Div | Rem | Sqrt));
    block.instructions.len() <= SPECULATED_INSTRUCTIONS && block.instructions.iter().all(|step| cheap(&step.op))
}

/// The results of `then` where `condition` holds, and of `otherwise` elsewhere.
pub fn branch(condition: Node, then: impl FnOnce() -> Nodes, otherwise: impl FnOnce() -> Nodes) -> Nodes {
    trace_branch(condition, Box::new(|_| then()), Box::new(|_| otherwise()))
}

fn trace_branch(condition: Node, then: Body<'_>, otherwise: Body<'_>) -> Nodes {
    if let Some(known) = condition.value().constant() {
        return if known == 1 { then(&[]) } else { otherwise(&[]) };
    }
    // A closure that calls itself under a traced condition would go on until the stack ran out.
    if has_failed() {
        return otherwise(&[]);
    }
    let (then, types) = block(ScopeKind::Branch, &[], then);
    let (otherwise, _) = block(ScopeKind::Branch, &[], otherwise);
    if is_cheap(&then) && is_cheap(&otherwise) && !has_failed() {
        let pairs: Vec<_> = then.yields.iter().copied().zip(otherwise.yields.iter().copied()).collect();
        with_builder(|builder| [then, otherwise].map(|block| builder.splice(block)));
        let scope = Scope::current();
        return pairs.into_iter().map(|(a, b)| condition.select(Node::new(a, scope), Node::new(b, scope))).collect();
    }
    emit(Op::If(Box::new([then, otherwise])), &[condition], &types)
}

/// A loop: `body` maps the state to the next one, and calls [`exit_if`]. The result is the state that exits.
pub fn repeat(start: &[Node], body: impl FnOnce(&[Node]) -> Nodes) -> Nodes {
    trace_loop(start, Box::new(body))
}

fn trace_loop(start: &[Node], body: Body<'_>) -> Nodes {
    if has_failed() {
        return start.into();
    }
    let (body, types) = block(ScopeKind::Loop, &types(start), body);
    emit(Op::Loop(Box::new(body)), start, &types)
}

/// Leaves the loop whose body is being traced, where `condition` holds.
pub fn exit_if(condition: Node) {
    if condition.value().constant() != Some(0) {
        emit(Op::Exit, &[condition], &[]);
    }
}

/// As [`repeat`], for a loop that may never exit: a launch on the CPU can cancel it, and other devices cap it.
pub fn repeat_unbounded(start: &[Node], body: impl FnOnce(&[Node]) -> Nodes) -> Nodes {
    let end = format!("its loops without a bound reached {} turns", Program::MOST_TURNS);
    super::declare_report(Report { kind: ReportKind::Cap, parts: Vec::new(), end });
    repeat(start, |state| {
        exit_if(emit(Op::Poll, &[], &[Type::Bool])[0]);
        body(state)
    })
}

/// Runs `then` only where `condition` holds.
pub fn only_if(condition: Node, then: impl FnOnce()) {
    let arm = || {
        then();
        Nodes::new()
    };
    branch(condition, arm, Nodes::new);
}

/// Calls the function `key`, tracing `body` as that function if this program does not have it yet.
pub fn call(key: FunctionKey, arguments: &[Node], body: impl FnOnce(&[Node]) -> Nodes) -> Nodes {
    trace_call(key, arguments, Box::new(body))
}

fn trace_call(key: FunctionKey, arguments: &[Node], body: Body<'_>) -> Nodes {
    let Some(known) = with_builder(|builder| builder.functions.get(&key).cloned()) else { return body(arguments) };
    let (function, types) = known.unwrap_or_else(|| {
        let (block, types) = block(ScopeKind::Root, &types(arguments), body);
        let added = with_builder(|builder| {
            builder.program.functions.push(block);
            builder.functions.entry(key).or_insert((builder.program.functions.len() as u32 - 1, types.clone())).clone()
        });
        added.unwrap_or((0, types))
    });
    // The library's own functions are quick for every argument, so they may run before the conditions around the call.
    let push = if matches!(key, FunctionKey::Named(..)) { Builder::push_hoisted } else { Builder::push };
    emit_by(push, Op::Call(function), arguments, &types)
}
