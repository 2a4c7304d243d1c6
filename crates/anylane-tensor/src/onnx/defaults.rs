//! Inputs that have a default value. They are constants until a run gives one of them another.

use std::sync::OnceLock;

use anylane_core::Result;
use anylane_runtime::Session;
use anylane_runtime::internal::get_or_make;

use super::Value;
use super::graph::Graph;
use super::operators::Id;
use super::plan::Plan;

pub(super) struct Defaults {
    /// As it was read.
    graph: Graph,
    ids: Vec<Id>,
    /// The plan that takes all of them after the other inputs, and their defaults in its session.
    opened: OnceLock<(Plan, Vec<Value>)>,
}

impl Defaults {
    /// Takes the last `count` inputs of `graph`, which have constants, out of its inputs.
    pub fn split_off(graph: &mut Graph, count: usize) -> Option<Self> {
        let whole = (count > 0).then(|| graph.clone())?;
        Some(Self { graph: whole, ids: graph.inputs.split_off(graph.inputs.len() - count), opened: OnceLock::new() })
    }

    /// The plan for when some are `given`, and all of them, to follow the other inputs.
    pub fn open(&self, session: &Session, given: Vec<Option<Value>>) -> Result<(&Plan, Vec<Value>)> {
        let (plan, defaults) = get_or_make(&self.opened, || {
            let mut graph = self.graph.clone();
            let defaults = self.ids.iter().filter_map(|&id| graph.values[id].constant.take());
            let defaults =
                defaults.map(|default| default.to_session(session).map(Value::from)).collect::<Result<_>>()?;
            Ok((Plan::new(session, graph)?, defaults))
        })?;
        Ok((
            plan,
            given.into_iter().zip(defaults).map(|(given, default)| given.unwrap_or_else(|| default.clone())).collect(),
        ))
    }
}
