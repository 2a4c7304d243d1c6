//! An execution plan: a graph that is ready to run.
//!
//! Beside a GPU, shapes and other small values stay on the host and are computed there, so that the run never waits for
//! the device to learn a size.

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::internal::context;
use anylane_runtime::watch::Meter;
use anylane_runtime::{Device, Session};

use super::graph::Graph;
use super::operators::{ABSENT, Id, Node};
use super::{fuse, simplify};
use crate::Tensor;

/// The most elements of a value that is small.
const SMALL: usize = 1024;

/// A value, where it is or has been needed.
#[derive(Clone, Default)]
struct Copies {
    host: Option<Tensor>,
    device: Option<Tensor>,
}

pub(super) struct Plan {
    session: Session,
    /// The same session, if that is on the CPU; then every value counts as on the device.
    host: Session,
    /// Each with the values that nothing needs after it.
    nodes: Vec<(Node, Vec<Id>)>,
    constants: Vec<Copies>,
    inputs: Vec<Id>,
    outputs: Vec<Id>,
}

impl Plan {
    pub fn new(session: &Session, mut graph: Graph) -> Result<Self> {
        simplify::run(&mut graph)?;
        fuse::run(&mut graph, session)?;
        let Graph { nodes, values, inputs, outputs, .. } = graph;
        let is_apart = context(session).cores_for_work().is_none();
        let host =
            if is_apart { Session::builder().device(&Device::cpu()).threads(1).open()? } else { session.clone() };
        let mut nodes: Vec<_> = nodes.into_iter().flatten().map(|node| (node, Vec::new())).collect();
        let [mut is_needed, mut is_data, mut is_parameter] = [(); 3].map(|()| vec![false; values.len()]);
        outputs.iter().for_each(|&id| (is_needed[id], is_data[id]) = (true, true));
        for (node, last_uses) in nodes.iter_mut().rev() {
            for (index, &id) in node.inputs.iter().enumerate() {
                (if node.operator.is_parameter(index) { &mut is_parameter } else { &mut is_data })[id] = true;
            }
            let touched = node.inputs.iter().chain(&node.outputs);
            last_uses.extend(touched.filter(|&&id| !std::mem::replace(&mut is_needed[id], true)));
        }
        let mut constants = vec![Copies::default(); values.len()];
        for (id, constant) in values.into_iter().enumerate().filter_map(|(id, value)| Some((id, value.constant?))) {
            let is_for_host = is_apart && (is_parameter[id] || constant.len() <= SMALL);
            let copy = |is_wanted: bool, session: &Session| is_wanted.then(|| constant.to_session(session)).transpose();
            constants[id] =
                Copies { host: copy(is_for_host, &host)?, device: copy(is_data[id] || !is_for_host, session)? };
        }
        Ok(Self { session: session.clone(), host, nodes, constants, inputs, outputs })
    }

    /// The inputs and the outputs are in the graph's order.
    pub fn run(&self, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let mut run = Run { plan: self, values: vec![None; self.constants.len()] };
        self.inputs.iter().zip(inputs).for_each(|(&id, input)| run.set(id, input));
        // For progress, a heavy node counts as this many others.
        let weight = |node: &Node| if node.operator.is_heavy { 16 } else { 1 };
        let total: u32 = self.nodes.iter().map(|(node, _)| weight(node)).sum();
        Meter::claim(|meter| {
            self.nodes.iter().try_for_each(|(node, last_uses)| {
                let meter = meter.part(f64::from(weight(node)) / f64::from(total));
                meter.scope(|| run.step(node)).map_err(|error| error.within(&node.label))?;
                last_uses.iter().for_each(|&id| run.values[id] = None);
                Ok(())
            })
        })?;
        self.outputs.iter().map(|&id| run.on_device(id)?.contiguous()).collect()
    }
}

struct Run<'a> {
    plan: &'a Plan,
    values: Vec<Option<Box<Copies>>>,
}

impl Run<'_> {
    fn get(&self, id: Id) -> &Copies {
        self.values[id].as_deref().unwrap_or(&self.plan.constants[id])
    }

    fn set(&mut self, id: Id, tensor: Tensor) {
        let is_on_device = context(&self.plan.session).owns(tensor.session()).is_ok();
        let (host, device) = if is_on_device { (None, Some(tensor)) } else { (Some(tensor), None) };
        self.values[id] = Some(Box::new(Copies { host, device }));
    }

    /// On the host, if it is there.
    fn anywhere(&self, id: Id) -> Result<Tensor> {
        let Copies { host, device } = self.get(id);
        host.as_ref().or(device.as_ref()).cloned().ok_or_else(|| Error::argument("run", "an input was not computed"))
    }

    fn on_device(&mut self, id: Id) -> Result<Tensor> {
        if let Some(tensor) = &self.get(id).device {
            return Ok(tensor.clone());
        }
        let tensor = self.anywhere(id)?.to_session(&self.plan.session)?;
        self.values[id].iter_mut().for_each(|copies| copies.device = Some(tensor.clone()));
        Ok(tensor)
    }

    fn step(&mut self, node: &Node) -> Result<()> {
        let is_data = |index: usize| node.inputs[index] != ABSENT && !node.operator.is_parameter(index);
        let is_small =
            |index: usize| self.get(node.inputs[index]).host.as_ref().is_some_and(|tensor| tensor.len() <= SMALL);
        let on_host = !node.operator.is_heavy && (0..node.inputs.len()).filter(|&index| is_data(index)).all(is_small);
        let fetch = |(index, &id): (usize, &Id)| match id {
            ABSENT => Ok(None),
            _ if is_data(index) && !on_host => self.on_device(id).map(Some),
            _ => self.anywhere(id).map(Some),
        };
        let inputs = node.inputs.iter().enumerate().map(fetch).collect::<Result<Vec<_>>>()?;
        let Plan { session, host, .. } = self.plan;
        let results = node.run(&inputs, if on_host { host } else { session }, host)?;
        for (&id, result) in node.outputs.iter().zip(results).filter(|(id, _)| **id != ABSENT) {
            self.set(id, result);
        }
        Ok(())
    }
}
