//! The CPU body of Merkle trees.

use std::borrow::Cow;

use anylane_core::{Result, memory};
use anylane_field::curve::bn254::Fr;
use anylane_runtime::internal::Threads;
use anylane_runtime::watch::Meter;

use super::{Plan, parents};
use crate::poseidon::{Lanes, hash_on_threads};

/// For a root, a thread takes this many nodes up this many levels, which leaves them filling the lanes.
const SUBTREE: (usize, usize) = (2048, 7);
/// The nodes of a layer that are hashed between two looks at the watch.
const BETWEEN_LOOKS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) struct Body<'a> {
    pub plan: &'a Plan,
    pub lanes: Lanes,
    pub threads: Threads<'a>,
}

impl Body<'_> {
    /// The digests above `count` pairs of `nodes`, which lie at `level`. `pair` says which pair each is.
    fn above(self, nodes: &[Fr], level: usize, count: usize, pair: impl Fn(usize) -> usize + Sync) -> Result<Vec<Fr>> {
        let child = |row, side| *nodes.get(2 * pair(row) + side).unwrap_or(&self.plan.paddings[level]);
        hash_on_threads(self.lanes, self.threads, self.plan.chain, count, &child)
    }

    pub fn root(self, leaves: &[Fr], meter: Meter<'_>) -> Result<Fr> {
        let (mut nodes, mut level) = (Cow::from(leaves), 0);
        while nodes.len() > 1 {
            let is_last = nodes.len() <= SUBTREE.0;
            let (body, top) = if is_last {
                (self, self.plan.depth())
            } else {
                (Self { threads: Threads::ONE, ..self }, level + SUBTREE.1)
            };
            let tops = self.threads.map(nodes.chunks(SUBTREE.0), |subtree| {
                let climb = |nodes: Cow<'_, _>, level| {
                    body.above(&nodes, level, nodes.len().div_ceil(2), |pair| pair).map(Cow::from)
                };
                let tops = (level..top).try_fold(Cow::from(subtree), climb)?;
                meter
                    .part((subtree.len() - tops.len()) as f64 / leaves.len() as f64)
                    .finish()
                    .map(|()| tops.into_owned())
            })?;
            (nodes, level) = (tops.concat().into(), top);
        }
        Ok(nodes[0])
    }

    pub fn layers(self, leaves: &[Fr], meter: Meter<'_>) -> Result<Vec<Vec<Fr>>> {
        let mut layers = vec![memory::vec_with_capacity(leaves.len())?];
        layers[0].extend_from_slice(leaves);
        for level in 0..self.plan.depth() {
            let mut layer = memory::vec_with_capacity(layers[level].len().div_ceil(2))?;
            for nodes in layers[level].chunks(BETWEEN_LOOKS) {
                layer.extend(self.above(nodes, level, nodes.len().div_ceil(2), |pair| pair)?);
                meter.part((nodes.len() / 2) as f64 / leaves.len() as f64).finish()?;
            }
            layers.push(layer);
        }
        Ok(layers)
    }

    /// Puts `nodes` at the leaves' `indices`, which ascend.
    pub fn update(self, layers: &mut [Vec<Fr>], mut indices: Vec<usize>, mut nodes: Vec<Fr>) -> Result<()> {
        for (level, layer) in layers.iter_mut().enumerate() {
            indices.iter().zip(&nodes).for_each(|(&index, &node)| layer[index] = node);
            if level < self.plan.depth() {
                indices = parents(&indices);
                nodes = self.above(layer, level, indices.len(), |row| indices[row])?;
            }
        }
        Ok(())
    }
}
