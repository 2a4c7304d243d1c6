//! Turns each form of closure into a program, or into what is wrong with it. The runtime verifies the program.

use std::panic::Location;

use super::{Element, Flatten, Group, Val};
use crate::ir::{Layout, Memory, Overrun, Program, Site, Uniform};
use crate::passes;
use crate::trace::{self, Node, Nodes};

/// Traces a kernel from its arguments.
type Body<'a> = Box<dyn FnOnce(&[Memory]) + 'a>;

/// Whatever `body` traces, on an argument for each layout, which it may write if its flag says so. It may declare more.
pub fn untyped(group_size: Option<u32>, arguments: &[(Layout, bool)], body: Body<'_>) -> Result<Program, String> {
    let declare =
        |(layout, writable): &(Layout, bool)| Memory::Buffer(trace::declare_buffer(layout.clone(), *writable));
    let whole = Box::new(|| body(&arguments.iter().map(declare).collect::<Vec<_>>()));
    let mut program = trace::record(Program { group_size, ..Program::default() }, None, whole)?;
    passes::lift_exits(&mut program);
    let mut program = passes::promote_locals(passes::lower_reports(program)?, |array| array.len == 1)?;
    passes::merge_counters(&mut program);
    passes::remove_dead_code(&mut program);
    passes::merge_branches(&mut program);
    passes::find_windows(&mut program);
    Ok(program)
}

fn config<C: Element>() -> Val<C> {
    let mut leaves = 0..;
    Val::assemble(&mut |ty| trace::config(leaves.next().unwrap_or(0), ty))
}

/// Declares an input for each layout, and reads it at `index`.
fn read_inputs(layouts: Vec<Layout>, index: Node, site: Site) -> Nodes {
    let read = |layout| trace::load(Memory::Buffer(trace::declare_buffer(layout, false)), index, site, Overrun::Fault);
    layouts.into_iter().flat_map(read).collect()
}

/// Declares an output for each layout, and writes its share of `scalars` at `index`.
fn write_outputs(layouts: Vec<Layout>, index: Node, mut scalars: &[Node], site: Site) {
    for layout in layouts {
        let own = scalars.split_off(..layout.fields.len()).unwrap_or_default();
        trace::store(Memory::Buffer(trace::declare_buffer(layout, true)), index, own, site);
    }
}

/// An output element for each invocation, from the configuration and the index.
#[track_caller]
pub fn indexed<C: Element, R: Flatten>(body: impl FnOnce(Val<C>, Val<u32>) -> R) -> Result<Program, String> {
    let site = Location::caller();
    let whole = |_: &[Memory]| {
        let (config, index) = (config(), trace::global_index());
        let results = body(config, Val(index)).nodes_at(site);
        write_outputs(R::layouts(site), index, &results, site);
    };
    untyped(None, &[], Box::new(whole))
}

fn of_one_length(program: Program) -> Program {
    Program { equal_lengths: true, ..program }
}

/// As [`indexed`], from the inputs' elements at that index.
#[track_caller]
pub fn map<C: Element, V: Flatten, R: Flatten>(body: impl FnOnce(Val<C>, V) -> R) -> Result<Program, String> {
    let site = Location::caller();
    let inputs = |index: Val<u32>| V::from_nodes(&read_inputs(V::layouts(site), index.0, site));
    indexed(|config, index| body(config, inputs(index))).map(of_one_length)
}

/// As [`indexed`], with a column and a row for an index.
#[track_caller]
pub fn planar<C: Element, R: Flatten>(body: impl FnOnce(Val<C>, Val<i32>, Val<i32>) -> R) -> Result<Program, String> {
    let program = indexed(|config, index| {
        let width = Val::<u32>(trace::uniform(Uniform::Width));
        body(config, (index % width).cast(), (index / width).cast())
    });
    program.map(of_one_length)
}

/// As [`planar`], with a layer too.
#[track_caller]
pub fn spatial<C: Element, R: Flatten>(body: impl FnOnce(Val<C>, [Val<i32>; 3]) -> R) -> Result<Program, String> {
    planar(|config, x, row| {
        let (row, height) = (row.cast::<u32>(), Val::<u32>(trace::uniform(Uniform::Height)));
        body(config, [x, (row % height).cast(), (row / height).cast()])
    })
}

/// Workgroups of `size` invocations, which write where they like.
#[track_caller]
pub fn grouped<C: Element>(size: usize, body: impl FnOnce(Val<C>, Group)) -> Result<Program, String> {
    let most = Program::LARGEST_GROUP;
    if !(1..=most as usize).contains(&size) {
        return Err(format!("{}: a workgroup has 1 to {most} invocations, not {size}", Location::caller()));
    }
    untyped(Some(size as u32), &[], Box::new(|_| body(config(), Group::new(size as u32))))
}
