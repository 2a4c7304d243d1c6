//! An execution plan: a graph that is ready to run.

mod run;

use std::sync::{Mutex, PoisonError};

use anylane_core::{ErrorExt, Result};
use anylane_runtime::Session;
use anylane_runtime::internal::{Threads, context};
use anylane_runtime::watch::{self, Meter};

use self::run::{Run, Values};
use super::graph::Graph;
use super::operators::{ABSENT, Id, Inner, Node};
use super::{Profile, Value, fuse};
use crate::{DType, Tensor};

/// The most elements of a value that is small.
const SMALL: usize = 1024;

/// A value, where it is or has been needed. Only a tensor is ever on the host.
#[derive(Clone, Default)]
struct Copies {
    host: Option<Tensor>,
    device: Value,
}

struct Step {
    node: Node,
    /// Those of its graphs, each with the inputs of the node that follow its own.
    plans: Vec<(Plan, Vec<usize>)>,
    /// The values that nothing needs after it.
    last_uses: Vec<Id>,
    origin: Origin,
}

/// What decides the results of a step.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Data,
    /// It reads a shape.
    Shape,
    /// Constants, and the results of such steps.
    Shapes,
}

pub(super) struct Plan {
    session: Session,
    /// The same session, if that is on the CPU; then every value counts as on the device.
    host: Session,
    steps: Vec<Step>,
    /// Each value's place among the constants, and then among those of a run.
    places: Vec<u32>,
    constants: Vec<Copies>,
    variables: usize,
    /// What the last run made from shapes alone. A run takes it while it lasts.
    remembered: Mutex<Option<Values>>,
    inputs: Vec<Id>,
    outputs: Vec<Id>,
    /// As the graph has it.
    pub declared: Vec<(DType, Vec<usize>)>,
}

pub(super) type Timing<'a> = Option<&'a Mutex<Profile>>;

impl Plan {
    pub fn new(session: &Session, graph: Graph) -> Result<Self> {
        Threads::ONE.together(|| Self::sharing(session, graph, &mut fuse::Shared::default()).map(|(plan, _)| plan))
    }

    /// Also gives what is left of the budget.
    fn sharing(session: &Session, mut graph: Graph, shared: &mut fuse::Shared) -> Result<(Self, usize)> {
        fuse::run(&mut graph, session, shared)?;
        let Graph { nodes, values, inputs, outputs, declared, host, mut budget, .. } = graph;
        let mut steps = Vec::new();
        let mut is_from_shapes: Vec<bool> = values.iter().map(|value| value.constant.is_some()).collect();
        for mut node in nodes.into_iter().flatten() {
            let mut plans = Vec::new();
            for Inner { mut graph, captured } in std::mem::take(&mut node.inner) {
                // What it captures of the constants becomes its own.
                let (own, mut passed) = (graph.inputs.split_off(graph.inputs.len() - captured.len()), Vec::new());
                for (id, index) in own.into_iter().zip(captured) {
                    graph.values[id].constant = values[node.inputs[index]].constant.clone();
                    if graph.values[id].constant.is_some() {
                        node.inputs[index] = ABSENT;
                    } else {
                        graph.inputs.push(id);
                        passed.push(index);
                    }
                }
                let planned = Threads::ONE.together(|| Self::sharing(session, Graph { budget, ..graph }, shared));
                let (plan, left) = planned.map_err(|error| error.within(&node.label))?;
                plans.push((plan, passed));
                budget = left;
            }
            let origin = match node.operator.name {
                "Shape" | "Size" => Origin::Shape,
                _ if node.is_pure() && node.inputs.iter().all(|&id| id == ABSENT || is_from_shapes[id]) => {
                    Origin::Shapes
                }
                _ => Origin::Data,
            };
            node.outputs.iter().for_each(|&id| is_from_shapes[id] = origin != Origin::Data);
            steps.push(Step { node, plans, last_uses: Vec::new(), origin });
        }
        let [mut is_needed, mut is_data, mut is_parameter] = [(); 3].map(|()| vec![false; values.len()]);
        outputs.iter().for_each(|&id| (is_needed[id], is_data[id]) = (true, true));
        for Step { node, last_uses, .. } in steps.iter_mut().rev() {
            for (index, &id) in node.inputs.iter().enumerate() {
                (if node.operator.is_parameter(index) { &mut is_parameter } else { &mut is_data })[id] = true;
            }
            let touched = node.inputs.iter().chain(&node.outputs);
            last_uses.extend(touched.filter(|&&id| {
                !std::mem::replace(&mut is_needed[id], true) && id != ABSENT && values[id].constant.is_none()
            }));
        }
        inputs.iter().for_each(|&id| is_needed[id] = true);
        let (is_apart, mut constants) = (context(session).cores_for_work().is_none(), vec![Copies::default()]);
        let (mut places, mut variables) = (vec![0; values.len()], Vec::new());
        for (id, value) in values.into_iter().enumerate().filter(|&(id, _)| is_needed[id] && id != ABSENT) {
            let Some(constant) = value.constant else {
                variables.push(id);
                continue;
            };
            let is_for_host = is_apart && (is_parameter[id] || constant.len() <= SMALL);
            let device = if is_data[id] || !is_for_host { constant.to_session(session)?.into() } else { Value::None };
            places[id] = constants.len() as u32;
            constants.push(Copies { host: is_for_host.then_some(constant), device });
        }
        (constants.len() as u32..).zip(&variables).for_each(|(place, &id)| places[id] = place);
        Ok((
            Self {
                session: session.clone(),
                host,
                steps,
                places,
                constants,
                variables: variables.len(),
                remembered: Mutex::default(),
                inputs,
                outputs,
                declared,
            },
            budget,
        ))
    }

    /// The number of its inputs, and of its outputs.
    pub fn arity(&self) -> [usize; 2] {
        [self.inputs.len(), self.outputs.len()]
    }

    /// The inputs and the outputs are in the graph's order. A small tensor among either may be on the host.
    pub fn run(&self, inputs: Vec<Value>, timing: Timing<'_>) -> Result<Vec<Value>> {
        let remembered = || self.remembered.lock().unwrap_or_else(PoisonError::into_inner);
        let values = remembered().take().unwrap_or_else(|| Values::new(self.variables));
        let mut run = Run { plan: self, values, timing };
        self.inputs.iter().zip(inputs).for_each(|(&id, input)| run.set(id, input));
        // For progress, a heavy node counts as this many others.
        let weight = |step: &Step| if step.node.operator.is_heavy { 16 } else { 1 };
        let total: u32 = if watch::is_watched() { self.steps.iter().map(weight).sum() } else { 1 };
        Meter::claim(|meter| {
            self.steps.iter().try_for_each(|step| {
                if !run.remembers(step) {
                    let meter = meter.part(f64::from(weight(step)) / f64::from(total));
                    meter.scope(|| run.timed(step)).map_err(|error| error.within(&step.node.label))?;
                }
                run.release(&step.last_uses);
                Ok(())
            })
        })?;
        let outputs = self.outputs.iter().map(|&id| run.value(id, false)).collect();
        *remembered() = Some(run.values.kept());
        Ok(outputs)
    }
}
