//! The device body of Merkle trees. A layer is one buffer, which kernels are given in pieces.

use std::ops::Range;

use anylane_core::Result;
use anylane_field::curve::bn254::Fr;
use anylane_kernel::lang::{Group, Input, Output, Val, when};
use anylane_runtime::internal::{cached, part, part_mut};
use anylane_runtime::split::pieces;
use anylane_runtime::values::Data;
use anylane_runtime::watch::Meter;
use anylane_runtime::{Buffer, Kernel};

use super::{Plan, parents};
use crate::poseidon::Device;
use crate::poseidon::kernels::GROUP;

type Move = (Input<Fr>, Input<u32>, Output<Fr>);

/// Writes each node from the given one on to the next of the places.
pub(crate) fn placing() -> Kernel<Move, u32> {
    let body = |first: Val<u32>, group: Group, (nodes, places, layer): Move| {
        let index = group.global_index();
        when(index.lt(places.len()), || layer.write(places.read(index), nodes.read(first + index)));
    };
    cached(&"merkle-place", || Kernel::with_config(GROUP, body))
}

pub(super) fn node(layer: &Buffer<Fr>, index: usize) -> Result<Fr> {
    let (bound, mut node) = (Data::Device(layer).bind(layer.session(), index..index + 1)?, [Fr::ZERO]);
    placing().launch_with(layer.session(), 1, (bound.part(), &[0u32][..], &mut node[..]), &bound.lead)?;
    Ok(node[0])
}

/// The layer above `nodes`, which lie at `level`. `meter` stands for one hash.
fn above(device: &Device, plan: &Plan, level: usize, nodes: &Buffer<Fr>, meter: Meter<'_>) -> Result<Buffer<Fr>> {
    let mut layer = Buffer::zeros(&device.session, nodes.len().div_ceil(2))?;
    for pairs in pieces(0..layer.len(), device.pairs_in_a_piece(plan.chain)) {
        let (rows, share) = (part(nodes, 2 * pairs.start..2 * pairs.end), pairs.len() as f64);
        device.launch(plan.chain, (rows, plan.paddings[level]), &[], (&mut layer, pairs))?;
        meter.part(share).finish()?;
    }
    Ok(layer)
}

pub(super) fn root(device: &Device, plan: &Plan, leaves: Data<'_, Fr>, meter: Meter<'_>) -> Result<Fr> {
    let meter = meter.each(leaves.len());
    // Host leaves need not fit in the device's memory: each piece of them is a subtree, which comes back as its root.
    let (mut tops, mut level) = (None::<Vec<Fr>>, 0);
    loop {
        let nodes = tops.as_deref().map_or(leaves, Data::Host);
        let subtree = if nodes.is_on_host() { 2 * device.pairs_in_a_piece(plan.chain) } else { usize::MAX / 2 };
        let top = plan.depth().min(level + subtree.ilog2() as usize);
        let climb = |piece: Range<usize>| {
            let (bound, mut layer) = (nodes.bind(&device.session, piece)?, None);
            for level in level..top {
                layer = Some(above(device, plan, level, layer.as_ref().unwrap_or(bound.buffer()), meter)?);
            }
            layer.as_ref().unwrap_or(bound.buffer()).to_vec().map(|top| top[0])
        };
        match pieces(0..nodes.len(), subtree).map(climb).collect::<Result<Vec<_>>>()? {
            found if found.len() == 1 => return Ok(found[0]),
            found => (tops, level) = (Some(found), top),
        }
    }
}

pub(super) fn layers(device: &Device, plan: &Plan, leaves: Data<'_, Fr>, meter: Meter<'_>) -> Result<Vec<Buffer<Fr>>> {
    let mut layers = vec![match leaves {
        Data::Host(leaves) => Buffer::from_slice(&device.session, leaves)?,
        Data::Device(leaves) => leaves.try_clone()?,
    }];
    for level in 0..plan.depth() {
        layers.push(above(device, plan, level, &layers[level], meter.each(leaves.len()))?);
    }
    Ok(layers)
}

/// For each piece of `len` nodes in which some of `indices` lie: its range, and their places in it.
fn by_piece(indices: &[usize], len: usize) -> impl Iterator<Item = (Range<usize>, Vec<u32>)> {
    indices.chunk_by(move |a, b| a / len == b / len).map(move |indices| {
        let start = indices[0] / len * len;
        (start..start + len, indices.iter().map(|index| (index - start) as u32).collect())
    })
}

/// Puts `leaves` at `indices`, which ascend.
pub(super) fn update(
    device: &Device,
    plan: &Plan,
    layers: &mut [Buffer<Fr>],
    mut indices: Vec<usize>,
    mut leaves: &[Fr],
) -> Result<()> {
    let len = device.pairs_in_a_piece(plan.chain);
    for (range, places) in by_piece(&indices, len) {
        let operands = (leaves.split_off(..places.len()).unwrap_or_default(), &places, part_mut(&mut layers[0], range));
        placing().launch_with(&device.session, places.len().div_ceil(GROUP), operands, &0)?;
    }
    for level in 0..plan.depth() {
        let (below, above) = layers.split_at_mut(level + 1);
        indices = parents(&indices);
        for (pairs, listed) in by_piece(&indices, len) {
            let rows = part(&below[level], 2 * pairs.start..2 * pairs.end);
            device.launch(plan.chain, (rows, plan.paddings[level]), &listed, (&mut above[0], pairs))?;
        }
    }
    Ok(())
}
