//! The CPU body of Merkle trees.

use std::borrow::Cow;

use anylane_core::{Result, memory};
use anylane_field::curve::bn254::Fr;
use anylane_runtime::internal::Threads;
use anylane_runtime::watch::Meter;

use super::{Plan, parents};
use crate::poseidon::Engine;

/// For a root, a thread takes this many nodes up this many levels, which leaves them filling the lanes.
const SUBTREE: (usize, usize) = (2048, 7);
/// The nodes of a layer that are hashed between two polls of the meter.
const BETWEEN_POLLS: usize = 1 << 16;

/// The layer above `nodes`, which lie at `level`.
fn above(engine: Engine<'_>, plan: &Plan, level: usize, nodes: &[Fr]) -> Result<Vec<Fr>> {
    engine.hash(plan.chain, nodes.len().div_ceil(2), &|pair, side| child(plan, level, nodes, 2 * pair + side))
}

/// A node of the layer at `level`, or its padding.
fn child(plan: &Plan, level: usize, nodes: &[Fr], index: usize) -> Fr {
    *nodes.get(index).unwrap_or(&plan.paddings[level])
}

pub(super) fn root(engine: Engine<'_>, plan: &Plan, leaves: &[Fr], meter: Meter<'_>) -> Result<Fr> {
    let (mut nodes, mut level) = (Cow::from(leaves), 0);
    while nodes.len() > 1 {
        let is_last = nodes.len() <= SUBTREE.0;
        let (threads, top) = if is_last { (engine.threads, plan.depth()) } else { (Threads::ONE, level + SUBTREE.1) };
        let climb = |nodes: Cow<'_, _>, level| above(Engine { threads, ..engine }, plan, level, &nodes).map(Cow::from);
        let tops = engine.threads.map(nodes.chunks(SUBTREE.0), |subtree| {
            let tops = (level..top).try_fold(Cow::from(subtree), climb)?;
            meter.part((subtree.len() - tops.len()) as f64 / leaves.len() as f64).finish()?;
            Ok(tops.into_owned())
        })?;
        (nodes, level) = (tops.concat().into(), top);
    }
    Ok(nodes[0])
}

pub(super) fn layers(engine: Engine<'_>, plan: &Plan, leaves: &[Fr], meter: Meter<'_>) -> Result<Vec<Vec<Fr>>> {
    let mut layers = vec![memory::vec_with_capacity(leaves.len())?];
    layers[0].extend_from_slice(leaves);
    for level in 0..plan.depth() {
        let mut layer = memory::vec_with_capacity(layers[level].len().div_ceil(2))?;
        for nodes in layers[level].chunks(BETWEEN_POLLS) {
            layer.extend(above(engine, plan, level, nodes)?);
            meter.part((nodes.len() / 2) as f64 / leaves.len() as f64).finish()?;
        }
        layers.push(layer);
    }
    Ok(layers)
}

/// Puts `nodes` at the leaves' `indices`, which ascend.
pub(super) fn update(
    engine: Engine<'_>,
    plan: &Plan,
    layers: &mut [Vec<Fr>],
    mut indices: Vec<usize>,
    mut nodes: Vec<Fr>,
) -> Result<()> {
    for (level, layer) in layers.iter_mut().enumerate() {
        indices.iter().zip(&nodes).for_each(|(&index, &node)| layer[index] = node);
        if level < plan.depth() {
            indices = parents(&indices);
            let children = |row: usize, side| child(plan, level, layer, 2 * indices[row] + side);
            nodes = engine.hash(plan.chain, indices.len(), &children)?;
        }
    }
    Ok(())
}
