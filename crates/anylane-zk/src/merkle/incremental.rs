//! Trees that grow: those of a fixed depth, and lean ones. Only the nodes above leaves are kept.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anylane_core::frame::{Kind, damaged};
use anylane_core::{Error, ErrorExt, Result, during, memory, stack};
use anylane_field::curve::bn254::Fr;
use anylane_runtime::Session;
use anylane_runtime::watch::metered;

use super::{InclusionProof, TreeShape, parent};
use crate::poseidon::Chain;
use crate::{Hasher, Instance, Watch};

/// A stored tree names its instance by its place here.
const INSTANCES: [Instance; 4] =
    [Instance::PoseidonCircom, Instance::Poseidon2Gnark, Instance::Poseidon2Horizen, Instance::Poseidon2Noir];
/// A stored tree's depth, if it is lean.
const LEAN: u64 = u64::MAX;

/// A tree to which leaves are appended, with the roots and the proofs of zk-kit's.
///
/// A call that fails or is cancelled leaves it as it was.
#[derive(Clone)]
pub struct IncrementalTree {
    hasher: Hasher,
    shape: TreeShape,
    chain: Chain,
    /// For each level of a fixed tree, the node above empty leaves.
    empty: Vec<Fr>,
    /// From the leaves up.
    layers: Vec<Vec<Fr>>,
}

/// New nodes of one layer, with their ascending indices.
struct Changes {
    indices: Vec<usize>,
    nodes: Vec<Fr>,
}

impl Changes {
    fn get(&self, index: usize) -> Option<Fr> {
        // Appended nodes are found at once.
        let guess = index.checked_sub(*self.indices.first()?).filter(|&at| self.indices.get(at) == Some(&index));
        guess.or_else(|| self.indices.binary_search(&index).ok()).map(|at| self.nodes[at])
    }
}

fn collected<T>(len: usize, items: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let mut all = memory::vec_with_capacity(len)?;
    all.extend(items);
    Ok(all)
}

impl Hasher {
    /// A tree of that shape with `leaves`, of which there may be none.
    pub fn incremental_tree(&self, shape: TreeShape, leaves: &[Fr]) -> Result<IncrementalTree> {
        during("incremental_tree", || {
            let mut tree = IncrementalTree::empty(self, shape)?;
            tree.append(leaves).map(|()| tree)
        })
    }
}

impl IncrementalTree {
    fn empty(hasher: &Hasher, shape: TreeShape) -> Result<Self> {
        let (chain, levels) = (shape.chain(hasher)?, shape.levels(0)?);
        let above = |&node: &Fr| Some(parent(chain, &vec![node; shape.arity]));
        let empty = stack::for_operation(|| std::iter::successors(Some(shape.zero), above).take(levels + 1).collect());
        Ok(Self { hasher: hasher.clone(), shape, chain, empty, layers: vec![Vec::new(); levels + 1] })
    }

    /// The root. That of a lean tree with no leaves is 0, as in zk-kit's contract.
    pub fn root(&self) -> Fr {
        self.layers[self.depth()].first().copied().unwrap_or_else(|| self.empty[self.depth()])
    }

    /// The leaves that it has been given.
    pub fn leaves(&self) -> &[Fr] {
        &self.layers[0]
    }

    /// The number of levels above the leaves.
    pub fn depth(&self) -> usize {
        self.layers.len() - 1
    }

    /// Its shape.
    pub fn shape(&self) -> TreeShape {
        self.shape
    }

    /// Its hasher.
    pub fn hasher(&self) -> &Hasher {
        &self.hasher
    }

    /// Adds leaves after the last. Many in one call take about one hash each.
    pub fn append(&mut self, leaves: &[Fr]) -> Result<()> {
        let (len, count) = (self.leaves().len(), leaves.len());
        during("append", || {
            self.shape.levels(len + count)?;
            let changes = Changes {
                indices: collected(count, len..len + count)?,
                nodes: collected(count, leaves.iter().copied())?,
            };
            self.write(len + count, changes)
        })
    }

    /// Replaces leaves, each given with its index. The last for an index wins.
    pub fn update(&mut self, leaves: &[(usize, Fr)]) -> Result<()> {
        during("update", || {
            leaves.iter().try_for_each(|&(index, _)| super::check_index(index, self.leaves().len()))?;
            let mut sorted = BTreeMap::new();
            sorted.extend(leaves.iter().copied());
            let (indices, nodes) = sorted.into_iter().unzip();
            self.write(self.leaves().len(), Changes { indices, nodes })
        })
    }

    /// The parents of the changed nodes at `level`, where there are `len` in all.
    fn above(&self, level: usize, len: usize, changes: &Changes) -> Result<Changes> {
        let (arity, old) = (self.shape.arity, self.layers.get(level).map_or(&[][..], Vec::as_slice));
        let parents = || changes.indices.chunk_by(|a, b| a / arity == b / arity).map(|siblings| siblings[0] / arity);
        let indices = collected(parents().count(), parents())?;
        let child =
            |index: usize| changes.get(index).or_else(|| old.get(index).copied()).unwrap_or_else(|| self.empty[level]);
        let is_alone = self.shape.depth.is_none() && indices.last().is_some_and(|last| 2 * last + 1 == len);
        let rows = |row: usize, place: usize| child(indices[row] * arity + place);
        let mut nodes = self.hasher.run("merkle", self.chain, indices.len() - usize::from(is_alone), &rows)?;
        nodes.extend(is_alone.then(|| child(len - 1)));
        Ok(Changes { indices, nodes })
    }

    /// Hashes all that is above the changed leaves, and only then stores any. It then has `len` leaves.
    fn write(&mut self, len: usize, leaves: Changes) -> Result<()> {
        let (levels, arity, count) = (self.shape.levels(len)?, self.shape.arity, leaves.nodes.len());
        let (mut all, lens) = (vec![leaves], Vec::from_iter(self.lens(len).take(levels + 1)));
        metered(&Watch::new(), "merkle", |meter| {
            for level in (0..levels).filter(|_| count > 0) {
                let share = (arity - 1) as f64 / (arity as f64).powi(level as i32 + 1);
                all.push(meter.part(share).scope(|| self.above(level, lens[level], &all[level]))?);
            }
            for (layer, &len) in self.layers.iter_mut().zip(&lens).filter(|(layer, _)| !layer.is_empty()) {
                layer
                    .try_reserve(len - layer.len())
                    .map_err(|_| Error::host_memory("merkle", len * size_of::<Fr>()))?;
            }
            Ok(())
        })?;
        self.layers.resize(levels + 1, Vec::new());
        for ((layer, len), Changes { indices, nodes }) in self.layers.iter_mut().zip(lens).zip(all) {
            if layer.is_empty() {
                *layer = nodes;
            } else {
                layer.resize(len, Fr::ZERO);
                indices.into_iter().zip(nodes).for_each(|(index, node)| layer[index] = node);
            }
        }
        Ok(())
    }

    /// The length of each layer over so many leaves, without end.
    fn lens(&self, leaves: usize) -> impl Iterator<Item = usize> + use<> {
        let arity = self.shape.arity;
        std::iter::successors(Some(leaves), move |len| Some(len.div_ceil(arity)))
    }

    /// The proof of a leaf, for [`Hasher::verify_proof`].
    pub fn proof(&self, index: usize) -> Result<InclusionProof> {
        super::check_index(index, self.leaves().len()).map_err(|error| error.during("proof"))?;
        let (arity, mut proof, mut own) =
            (self.shape.arity, InclusionProof { leaf: self.leaves()[index], index, siblings: Vec::new() }, index);
        let mut path = 0;
        for (level, layer) in self.layers[..self.depth()].iter().enumerate() {
            if self.shape.depth.is_some() {
                let others = (own - own % arity..).take(arity).filter(|&other| other != own);
                proof.siblings.extend(others.map(|other| *layer.get(other).unwrap_or(&self.empty[level])));
            } else if let Some(&sibling) = layer.get(own ^ 1) {
                path |= (own & 1) << proof.siblings.len();
                proof.siblings.push(sibling);
            }
            own /= arity;
        }
        Ok(if self.shape.depth.is_some() { proof } else { InclusionProof { index: path, ..proof } })
    }

    /// Its stored form, which every later release reads. It has every node, so reading it hashes no leaf again.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let TreeShape { depth, arity, zero } = self.shape;
        let instance = INSTANCES.iter().take_while(|&&instance| instance != self.hasher.instance).count();
        let header =
            [instance as u64, depth.map_or(LEAN, |depth| depth as u64), arity as u64, self.leaves().len() as u64];
        Kind::TREE.write(|bytes| {
            let len = (3 + self.layers.iter().map(Vec::len).sum::<usize>()) * size_of::<Fr>();
            bytes.try_reserve_exact(len).map_err(|_| Error::host_memory("save", len))?;
            bytes.extend(header.into_iter().flat_map(u64::to_le_bytes));
            [&zero]
                .into_iter()
                .chain(self.layers.iter().flatten())
                .for_each(|node| bytes.extend_from_slice(&node.to_le_bytes()));
            Ok(())
        })
    }

    /// Reads its stored form, which names its hash. Bytes that are truncated, altered or of another kind are an error.
    pub fn from_bytes(session: &Session, bytes: &[u8]) -> Result<Self> {
        Kind::TREE.read(bytes, |_, contents| {
            let unsound = || damaged("it is damaged: it does not hold the tree that it states");
            let ([header, zero, nodes @ ..], []) = contents.as_chunks::<32>() else { return Err(unsound()) };
            let numbers: [u64; 4] = std::array::from_fn(|at| u64::from_le_bytes(header.as_chunks().0[at]));
            let [instance, depth, arity, len] = numbers.map(|number| usize::try_from(number).unwrap_or(usize::MAX));
            let hasher =
                Hasher::new(session, *INSTANCES.get(instance).filter(|_| len <= nodes.len()).ok_or_else(unsound)?)?;
            let element = |bytes: &[u8; 32]| Fr::from_le_bytes(bytes).map_err(|_| unsound());
            let shape = TreeShape { depth: (numbers[1] != LEAN).then_some(depth), arity, zero: element(zero)? };
            let (mut tree, mut nodes) = (Self::empty(&hasher, shape).map_err(|_| unsound())?, nodes);
            let layer = |len: usize| {
                let (stored, mut layer) =
                    (nodes.split_off(..len).ok_or_else(unsound)?, memory::vec_with_capacity(len)?);
                stored.iter().try_for_each(|node| element(node).map(|node| layer.push(node))).map(|()| layer)
            };
            tree.layers =
                tree.lens(len).take(shape.levels(len).map_err(|_| unsound())? + 1).map(layer).collect::<Result<_>>()?;
            if nodes.is_empty() { Ok(tree) } else { Err(unsound()) }
        })
    }

    /// Writes its stored form. A failure leaves an existing file as it was, and a file that holds a key is never replaced.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Kind::TREE.save(path.as_ref(), self.to_bytes()?)
    }

    /// As [`from_bytes`](Self::from_bytes), from a file.
    pub fn load(session: &Session, path: impl AsRef<Path>) -> Result<Self> {
        Kind::TREE.load(path.as_ref(), |bytes| Self::from_bytes(session, bytes))
    }
}

impl fmt::Debug for IncrementalTree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "IncrementalTree of {} leaves with the root {:#x}, by {:?}",
            self.leaves().len(),
            self.root(),
            self.hasher
        )
    }
}
