//! The operators that run graphs of their own: branches and loops.

use anylane_core::{Result, memory};
use anylane_runtime::internal::Threads;
use anylane_runtime::{Session, watch};

use super::call::invalid;
use super::{ANY, Body, Operator, Parser, flow};
use crate::layout::axis_of;
use crate::onnx::Value;
use crate::onnx::plan::{Plan, Timing};
use crate::{DType, Tensor};

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("If", [1, 1], |node| {
        let (branches, outputs) = ([node.graph("else_branch"), node.graph("then_branch")], node.outputs.len());
        flow(move |flow| flow.call(branches[usize::from(truth(&flow.inputs[0])?)], Vec::new(), outputs))
    })
    .outputs(ANY)
    .host(0)
    .heavy(),
    Operator::new("Loop", [0, ANY], repeat).outputs(ANY).host(0).host(1).heavy(),
    Operator::new("Scan", [0, ANY], scan).outputs(ANY).heavy(),
    Operator::new("SequenceMap", [1, ANY], map).outputs(ANY).heavy(),
];

/// A node with its inputs, which may be values of any kind. A tensor may be on the host.
pub(in crate::onnx) struct Flow<'a> {
    /// Its own, and then what its graphs capture.
    pub inputs: Vec<Value>,
    pub plans: &'a [(Plan, Vec<usize>)],
    pub session: &'a Session,
    pub host: &'a Session,
    pub timing: Timing<'a>,
}

impl Flow<'_> {
    /// Takes an input, which is nothing if it is left out.
    pub fn take(&mut self, index: usize) -> Value {
        self.inputs.get_mut(index).map(std::mem::take).unwrap_or_default()
    }

    /// Takes one that is a tensor, on the device.
    pub fn tensor(&mut self, index: usize) -> Result<Tensor> {
        self.take(index).into_tensor()?.to_session(self.session)
    }

    /// Runs one of its graphs, which gives so many `outputs`.
    fn call(&self, graph: usize, mut arguments: Vec<Value>, outputs: usize) -> Result<Vec<Value>> {
        let (plan, captured) = &self.plans[graph];
        let ([takes, gives], given) = (plan.arity(), arguments.len());
        ensure!(
            [takes, gives] == [given + captured.len(), outputs],
            invalid,
            "its graph does not take {given} values and give {outputs}"
        );
        arguments.extend(captured.iter().map(|&index| self.inputs[index].clone()));
        watch::poll()?;
        watch::stage(0.0, || Threads::ONE.together(|| plan.run(arguments, self.timing)))
    }
}

fn only_element(value: &Value) -> Result<f64> {
    let Value::Tensor(tensor) = value else {
        bail!(invalid, "it needs one number, and is given {}", value.described())
    };
    ensure!(tensor.len() == 1, invalid, "it needs one number, and is given {}", value.described());
    Ok(tensor.numbers(Ok)?[0].to_f64())
}

fn truth(value: &Value) -> Result<bool> {
    only_element(value).map(|number| number != 0.0)
}

/// What the turns of a loop give beside its state: a list for each output.
struct Collected(Vec<Vec<Tensor>>);

impl Collected {
    fn push(&mut self, session: &Session, values: Vec<Value>) -> Result<()> {
        /// What a tensor may take in allocations too small to check, and how many turns are checked for at once.
        const TENSOR_BYTES: usize = 1024;
        const TURNS: usize = 1024;
        for (list, value) in self.0.iter_mut().zip(values) {
            if list.len() % TURNS == TURNS - 1 {
                memory::require(TURNS * TENSOR_BYTES + 2 * size_of_val(&list[..]))?;
            }
            list.push(value.into_tensor()?.to_session(session)?);
        }
        Ok(())
    }
}

/// `list` along a new axis. With no turns, it has the type and the shape that the graph declares for a turn.
fn stacked(session: &Session, list: &[Tensor], axis: isize, (dtype, shape): &(DType, Vec<usize>)) -> Result<Value> {
    if !list.is_empty() {
        return Tensor::stack(list, axis).map(Value::from);
    }
    let mut shape = shape.clone();
    shape.insert(axis_of(axis, shape.len() + 1).unwrap_or(0), 0);
    Tensor::zeros(session, &shape, *dtype).map(Value::from)
}

fn repeat(node: &mut Parser<'_>) -> Body {
    let (body, carried, outputs) = (node.graph("body"), node.inputs.len().saturating_sub(2), node.outputs.len());
    let (own, has_count, has_condition) = (node.inputs.len(), node.has_input(0), node.has_input(1));
    node.require(outputs >= carried, "it has fewer outputs than it carries");
    flow(move |mut flow| {
        let most = if has_count { only_element(&flow.take(0))? } else { f64::INFINITY };
        let always = Value::from(Tensor::from_slice(flow.host, &[true], &[])?);
        let mut condition = if has_condition { flow.take(1) } else { always };
        let (mut state, mut collected): (Vec<_>, _) =
            ((2..own).map(|index| flow.take(index)).collect(), Collected(vec![Vec::new(); outputs - carried]));
        let mut turn = 0i64;
        // As in ONNX Runtime, the body's condition counts even where the node has none.
        while (turn as f64) < most && truth(&condition)? {
            state.splice(0..0, [Tensor::from_slice(flow.host, &[turn], &[])?.into(), condition]);
            state = flow.call(body, state, 1 + outputs)?;
            collected.push(flow.session, state.split_off(1 + carried))?;
            (condition, turn) = (state.remove(0), turn + 1);
        }
        let declared = flow.plans[body].0.declared.get(1 + carried..).filter(|rest| rest.len() == outputs - carried);
        let lists = collected.0.iter().zip(declared.ok_or_else(|| invalid("its graph has other outputs than it has"))?);
        state
            .into_iter()
            .map(Ok)
            .chain(lists.map(|(list, declared)| stacked(flow.session, list, 0, declared)))
            .collect()
    })
}

struct Scan {
    body: usize,
    carried: usize,
    /// For each input and output that is scanned: its axis, and whether it goes back.
    inputs: Vec<(isize, bool)>,
    outputs: Vec<(isize, bool)>,
}

impl Scan {
    fn run(&self, flow: &Flow<'_>, mut state: Vec<Value>, scanned: &[Tensor]) -> Result<Vec<Value>> {
        let in_turns = |(x, &(axis, goes_back)): (&Tensor, &(isize, bool))| {
            x.moved(axis_of(axis, x.rank())?, 0).step_by(0, if goes_back { -1 } else { 1 })
        };
        let scanned = scanned.iter().zip(&self.inputs).map(in_turns).collect::<Result<Vec<_>>>()?;
        let (turns, mut collected) = (scanned[0].shape()[0], Collected(vec![Vec::new(); self.outputs.len()]));
        ensure!(scanned.iter().all(|x| x.shape()[0] == turns), invalid, "its inputs differ in length");
        for turn in 0..turns {
            state.extend(scanned.iter().map(|x| x.at(0, turn).into()));
            state = flow.call(self.body, state, self.carried + self.outputs.len())?;
            collected.push(flow.session, state.split_off(self.carried))?;
        }
        let declared =
            flow.plans[self.body].0.declared.get(self.carried..).filter(|rest| rest.len() == self.outputs.len());
        let declared = declared.ok_or_else(|| invalid("its graph has other outputs than it has"))?;
        for ((mut list, &(axis, goes_back)), declared) in collected.0.into_iter().zip(&self.outputs).zip(declared) {
            if goes_back {
                list.reverse();
            }
            state.push(stacked(flow.session, &list, axis, declared)?);
        }
        Ok(state)
    }
}

fn scan(node: &mut Parser<'_>) -> Body {
    // In opset 8 the first input is lengths, and each of the others has a batch as its first axis.
    let (first, own) = (usize::from(node.opset < 9), node.inputs.len());
    let count = node.count("num_scan_inputs", None).min(own + 1);
    let carried = own.saturating_sub(first + count);
    node.require(own >= first + count && node.outputs.len() >= carried, "it has too few inputs or outputs");
    if first == 1 && node.has_input(0) {
        node.lack("the input sequence_lens");
    }
    let outputs = node.outputs.len().saturating_sub(carried);
    let mut ways = |axes: &str, directions: &str, count: usize| {
        let [axes, directions] = [axes, directions].map(|name| node.ints(name).unwrap_or(vec![0; count]));
        node.require(
            axes.len() == count && directions.len() == count,
            "it does not have an axis and a direction for each",
        );
        axes.into_iter().zip(directions).map(|(axis, direction)| (axis as isize, direction != 0)).collect()
    };
    let inputs = ways("scan_input_axes", if first == 1 { "directions" } else { "scan_input_directions" }, count);
    let scan = Scan {
        inputs,
        outputs: ways("scan_output_axes", "scan_output_directions", outputs),
        body: node.graph("body"),
        carried,
    };
    flow(move |mut flow| {
        let all = (first..own).map(|index| flow.tensor(index)).collect::<Result<Vec<_>>>()?;
        let run = |all: &[Tensor]| {
            scan.run(&flow, all[..carried].iter().cloned().map(Value::from).collect(), &all[carried..])
        };
        if first == 0 {
            return run(&all);
        }
        let mut collected = Collected(vec![Vec::new(); carried + outputs]);
        for line in 0..all[0].shape().first().copied().unwrap_or(0) {
            let own = all.iter().map(|x| x.slice(0, line..=line)?.squeeze(0)).collect::<Result<Vec<_>>>()?;
            collected.push(flow.session, run(&own)?)?;
        }
        collected.0.iter().map(|list| Tensor::stack(list, 0).map(Value::from)).collect()
    })
}

fn map(node: &mut Parser<'_>) -> Body {
    let (body, own, outputs) = (node.graph("body"), node.inputs.len(), node.outputs.len());
    flow(move |flow| {
        let mut collected = Collected(vec![Vec::new(); outputs]);
        for index in 0..flow.inputs[0].clone().into_sequence()?.len() {
            let argument = |value: &Value| match value {
                Value::Sequence(tensors) => tensors
                    .get(index)
                    .cloned()
                    .map(Value::from)
                    .ok_or_else(|| invalid("its sequences differ in length")),
                other => Ok(other.clone()),
            };
            collected.push(
                flow.session,
                flow.call(body, flow.inputs[..own].iter().map(argument).collect::<Result<_>>()?, outputs)?,
            )?;
        }
        Ok(collected.0.into_iter().map(Value::Sequence).collect())
    })
}
