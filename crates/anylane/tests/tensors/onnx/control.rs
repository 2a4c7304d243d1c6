//! Branches, loops, a model's own functions, and what lasts from one run to the next.

use std::sync::atomic::{AtomicUsize, Ordering};

use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};
use anylane::{ErrorKind, Watch};

use super::load;
use super::writer::{BOOL, FLOAT, Graph, INT64, function};
use crate::support::{Executor, assert_refused};

on!(loops: serial, simulator, webgpu);
on!(a_cache_grows_and_its_past_stays: serial, simulator);
on!(what_is_made_from_shapes_follows_them: serial, simulator);

/// Multiplies `x` by the outer `two` at each turn, and lists what it was.
fn doubling(turns: &str) -> Graph {
    let turn = Graph::default().input("i", INT64, &[]).input("c", BOOL, &[]).input("a", FLOAT, &[]);
    let turn = turn.nodes("d = Identity c; b = Mul a two; was = Identity a").output("d", BOOL).output("b", FLOAT);
    let graph = Graph::default().input("x", FLOAT, &[]).input("n", INT64, &[]).floats("two", &[], &[2.0]);
    let graph = graph.with_graphs(&format!("y all = Loop {turns} _ x"), &[("body", &turn.output("was", FLOAT))]);
    graph.output("y", FLOAT).output("all", FLOAT)
}

fn loops(session: &Executor) -> Result<()> {
    let (model, x) = (load(session, &doubling("n").file(16))?, Tensor::full(session, &[], 5f32)?);
    for (turns, last, all) in [(0i64, 5f32, &[][..]), (3, 40.0, &[5f32, 10.0, 20.0])] {
        let outputs = model.run(&[("x", &x), ("n", &Tensor::full(session, &[], turns)?)])?;
        assert_eq!((outputs["y"].to_scalar::<f32>()?, outputs["all"].shape()), (last, &[all.len()][..]));
        assert_eq!(outputs["all"].to_vec::<f32>()?, all);
    }
    let (endless, polls) = (load(session, &doubling("_").file(16))?, AtomicUsize::new(0));
    let (watch, n) =
        (Watch::new().cancel_when(|| polls.fetch_add(1, Ordering::Relaxed) > 200), Tensor::full(session, &[], 0i64)?);
    assert_eq!(watch.run(|| endless.run(&[("x", &x), ("n", &n)])).unwrap_err().kind(), ErrorKind::Cancelled);
    Ok(())
}

#[test]
fn functions_are_expanded_unless_they_never_end() -> Result<()> {
    let cpu = Session::on(&Device::cpu())?;
    let graph = Graph::default().input("x", FLOAT, &[2]).nodes("y = own.Outer x alpha=0.5").output("y", FLOAT);
    let with = |functions: Vec<u8>| load(&cpu, &[graph.file(16), functions].concat());
    let outer = function("Outer", "a = own.Inner x alpha=@alpha; y = own.Inner a alpha=0.25");
    let model = with([outer.clone(), function("Inner", "y = LeakyRelu x alpha=@alpha")].concat())?;
    let outputs = model.run(&[("x", &Tensor::from_slice(&cpu, &[-8f32, 3.0], &[2])?)])?;
    assert_eq!(outputs["y"].to_vec::<f32>()?, [-1.0, 3.0]);
    assert_refused(with([outer, function("Inner", "y = own.Outer x")].concat()), -11, &["deep"]);

    // Each calls the next twice, so that a small file stands for 2^28 nodes.
    let name = |level: usize| if level == 0 { "Outer".into() } else { format!("F{level}") };
    let twice = |level: usize| function(&name(level), &format!("a = own.{0} x; y = own.{0} a", name(level + 1)));
    assert_refused(with((0..28).flat_map(twice).chain(function("F28", "y = Neg x")).collect()), -11, &["nodes"]);
    Ok(())
}

#[test]
fn an_output_may_be_a_sequence() -> Result<()> {
    let graph = Graph::default().input("x", FLOAT, &[2]).nodes("y = Neg x; both = SequenceConstruct x y");
    let model = load(&Session::on(&Device::cpu())?, &graph.sequence("both", FLOAT).output("y", FLOAT).file(16))?;
    assert_eq!(model.outputs()[0].to_string(), "both: sequence of f32[..]");
    let outputs = model.run(&[("x", &Tensor::ones(model.session(), &[2], DType::F32)?)])?;
    assert_eq!((outputs.iter().len(), outputs.values().len(), outputs.get("both").is_none()), (1, 2, true));
    assert_eq!(outputs.values().next().unwrap().1.tensors()[1].to_vec::<f32>()?, [-1.0; 2]);
    Ok(())
}

fn a_cache_grows_and_its_past_stays(session: &Executor) -> Result<()> {
    let graph = Graph::default().input("past", FLOAT, &[2, -1]).input("new", FLOAT, &[2, 1]);
    let model = load(session, &graph.nodes("present = Concat past new axis=1").output("present", FLOAT).file(13))?;
    let step = |past: &Tensor, value: f32| {
        let new = Tensor::from_slice(session, &[value, -value], &[2, 1])?;
        model.run(&[("past", past), ("new", &new)]).map(|outputs| outputs["present"].clone())
    };
    let mut all = vec![Tensor::zeros(session, &[2, 0], DType::F32)?];
    let before = session.stats().allocations();
    for value in 0..200 {
        all.push(step(&all[value], value as f32)?);
    }
    // Each `new` is one.
    let allocations = session.stats().allocations() - before;
    assert!(session.device().backend() != Backend::Cpu || allocations < 220, "{allocations}");
    // A beam search goes on twice from one past.
    assert_eq!(step(&all[2], 9.0)?.to_vec::<f32>()?, [0.0, 1.0, 9.0, 0.0, -1.0, -9.0]);
    all[2].assign(1, 0..1, 7)?;
    for len in [1, 3, 200] {
        let expected = [1.0, -1.0].into_iter().flat_map(|sign| (0..len).map(move |value| sign * value as f32));
        assert_eq!(all[len].to_vec::<f32>()?, expected.collect::<Vec<_>>());
    }
    Ok(())
}

fn what_is_made_from_shapes_follows_them(session: &Executor) -> Result<()> {
    let nodes = "n = Size x; r = Range zero n one; f = Cast r to=1; y = Add f x";
    let graph = Graph::default().input("x", FLOAT, &[-1]).stored("zero", INT64, &[], super::writer::number(7, 0));
    let graph = graph.stored("one", INT64, &[], super::writer::number(7, 1)).nodes(nodes);
    let model = load(session, &graph.output("y", FLOAT).output("f", FLOAT).file(13))?;
    for len in [3, 3, 3, 500, 500, 0, 3] {
        let outputs = model.run(&[("x", &Tensor::ones(session, &[len], DType::F32)?)])?;
        assert_eq!(outputs["y"].to_vec::<f32>()?, Vec::from_iter((1..=len).map(|x| x as f32)));
        // What the caller does to an output does not reach the next run.
        let mut kept = outputs["f"].clone();
        drop(outputs);
        kept.assign(0, .., 77)?;
    }
    Ok(())
}
