//! One run of a plan.
//!
//! Beside a GPU, shapes and other small values stay on the host and are computed there, so that the run never waits for
//! the device to learn a size. What is made from shapes alone, such as sizes and masks, is made again only if they change.

use std::sync::PoisonError;
use std::time::Instant;

use anylane_core::{Error, ErrorExt, Result};
use anylane_runtime::internal::context;
use smallvec::SmallVec;

use super::{Copies, Origin, Plan, SMALL, Step, Timing};
use crate::onnx::Value;
use crate::onnx::operators::{ABSENT, Body, Flow, Id};
use crate::{DType, Tensor};

/// The most bytes that a plan keeps from one run to the next.
const MOST_KEPT: usize = 16 << 20;
/// A list of up to so many sizes is compared with the last run's.
const FEW: usize = 16;

#[derive(Clone, Default)]
struct Slot {
    copies: Option<Box<Copies>>,
    /// Its bytes, if it outlasts the run.
    kept: Option<u32>,
    /// Whether it differs from the last run's.
    is_changed: bool,
}

/// The values that are not constant.
pub(super) struct Values {
    slots: Vec<Slot>,
    kept_bytes: usize,
}

impl Values {
    pub fn new(count: usize) -> Self {
        Self { slots: vec![Slot::default(); count], kept_bytes: 0 }
    }

    /// What the next run starts with.
    pub fn kept(mut self) -> Self {
        for slot in &mut self.slots {
            slot.copies.take_if(|_| slot.kept.is_none());
            slot.is_changed = false;
        }
        self
    }
}

fn are_same_sizes(a: &Tensor, b: &Tensor) -> bool {
    let sizes = |list: &Tensor| {
        (list.dtype() == DType::I64 && list.len() <= FEW && list.cores().is_some())
            .then(|| list.to_vec::<i64>().ok())?
    };
    a.shape() == b.shape() && sizes(a).is_some_and(|own| Some(own) == sizes(b))
}

/// A run owns its values, and passes on each at its last use.
pub(super) struct Run<'a> {
    pub plan: &'a Plan,
    pub values: Values,
    pub timing: Timing<'a>,
}

impl Run<'_> {
    fn slot(&mut self, id: Id) -> Option<&mut Slot> {
        self.values.slots.get_mut((self.plan.places[id] as usize).checked_sub(self.plan.constants.len())?)
    }

    fn get(&self, id: Id) -> &Copies {
        let (place, constants) = (self.plan.places[id] as usize, &self.plan.constants);
        constants
            .get(place)
            .or_else(|| self.values.slots[place - constants.len()].copies.as_deref())
            .unwrap_or(&constants[0])
    }

    pub fn set(&mut self, id: Id, value: Value) {
        let copies = match value {
            Value::Tensor(tensor) if context(&self.plan.session).owns(tensor.session()).is_err() => {
                Copies { host: Some(tensor), device: Value::None }
            }
            device => Copies { host: None, device },
        };
        if let Some(slot) = self.slot(id) {
            slot.copies = Some(Box::new(copies));
        }
    }

    /// Sets a value that is made from shapes, and keeps it if there is room. It differs from the last run's only if it `may`.
    fn set_and_keep(&mut self, id: Id, tensor: Tensor, may: bool) {
        let Copies { host, device } = self.get(id);
        let is_same = host.as_ref().or(device.tensors().first()).is_some_and(|old| are_same_sizes(old, &tensor));
        let (mut all, bytes) = (self.values.kept_bytes, tensor.storage.bytes.size());
        let Some(slot) = self.slot(id).filter(|_| !is_same) else { return };
        all -= slot.kept.unwrap_or(0) as usize;
        (slot.kept, slot.is_changed) = ((bytes <= MOST_KEPT - all).then_some(bytes as u32), may);
        self.values.kept_bytes = all + slot.kept.unwrap_or(0) as usize;
        self.set(id, tensor.into());
    }

    fn has_changed(&mut self, step: &Step) -> bool {
        step.origin == Origin::Shape
            || step.node.inputs.iter().any(|&id| self.slot(id).is_some_and(|slot| slot.is_changed))
    }

    /// Whether the last run has left the results of a step as they would be now.
    pub fn remembers(&mut self, step: &Step) -> bool {
        step.origin == Origin::Shapes
            && !self.has_changed(step)
            && step.node.outputs.iter().all(|&id| self.slot(id).is_none_or(|slot| slot.kept.is_some()))
    }

    pub fn release(&mut self, ids: &[Id]) {
        ids.iter().for_each(|&id| drop(self.take(id)));
    }

    fn take(&mut self, id: Id) -> Option<Box<Copies>> {
        self.slot(id).filter(|slot| slot.kept.is_none())?.copies.take()
    }

    /// On the host, if it is there.
    pub fn value(&mut self, id: Id, is_last_use: bool) -> Value {
        let taken = is_last_use.then(|| self.take(id)).flatten();
        let Copies { host, device } = taken.map_or_else(|| self.get(id).clone(), |copies| *copies);
        host.map_or(device, Value::from)
    }

    fn tensor(&mut self, id: Id, is_for_device: bool) -> Result<Tensor> {
        match self.get(id) {
            Copies { host: Some(tensor), .. } if !is_for_device => Ok(tensor.clone()),
            Copies { device: Value::Tensor(tensor), .. } => Ok(tensor.clone()),
            Copies { host: Some(tensor), .. } => {
                let moved = tensor.to_session(&self.plan.session)?;
                self.slot(id)
                    .into_iter()
                    .flat_map(|slot| &mut slot.copies)
                    .for_each(|copies| copies.device = moved.clone().into());
                Ok(moved)
            }
            Copies { device, .. } => {
                Err(Error::argument("run", format_args!("it needs a tensor, and is given {}", device.described())))
            }
        }
    }

    pub fn timed(&mut self, step: &Step) -> Result<()> {
        let Some(profile) = self.timing.filter(|_| step.plans.is_empty()) else { return self.step(step) };
        let start = Instant::now();
        self.step(step).and_then(|()| self.plan.session.sync())?;
        let time = start.elapsed();
        profile.lock().unwrap_or_else(PoisonError::into_inner).add(step.node.operator.name, time);
        Ok(())
    }

    fn step(&mut self, step @ Step { node, plans, last_uses, .. }: &Step) -> Result<()> {
        let Plan { session, host, .. } = self.plan;
        if let Body::Flow(body) = &node.body {
            let value = |(index, &id): (usize, &Id)| {
                self.value(id, last_uses.contains(&id) && !node.inputs[index + 1..].contains(&id))
            };
            let inputs = node.inputs.iter().enumerate().map(value).collect();
            let results = body(Flow { inputs, plans, session, host, timing: self.timing })?;
            node.outputs.iter().zip(results).for_each(|(&id, result)| self.set(id, result));
            return Ok(());
        }
        let is_data = |index: usize| node.inputs[index] != ABSENT && !node.operator.is_parameter(index);
        let is_small =
            |index: usize| self.get(node.inputs[index]).host.as_ref().is_some_and(|tensor| tensor.len() <= SMALL);
        let on_host = !node.operator.is_heavy && (0..node.inputs.len()).filter(|&index| is_data(index)).all(is_small);
        let mut inputs = SmallVec::<[_; 4]>::new();
        for (index, &id) in node.inputs.iter().enumerate() {
            inputs.push(if id == ABSENT { None } else { Some(self.tensor(id, is_data(index) && !on_host)?) });
        }
        let results = node.run(&inputs, if on_host { host } else { session }, host)?;
        let may_differ = (step.origin != Origin::Data).then(|| self.has_changed(step));
        for (&id, result) in node.outputs.iter().zip(results) {
            match may_differ {
                Some(may) => self.set_and_keep(id, result, may),
                None => self.set(id, result.into()),
            }
        }
        Ok(())
    }
}
