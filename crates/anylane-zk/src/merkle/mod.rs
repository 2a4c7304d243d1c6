//! Merkle trees: the entry points, which check their operands and pick a body.
//!
//! A layer is stored without its padding: all nodes past its end are one digest of zeros.

mod cpu;
pub(crate) mod device;
mod incremental;
mod shape;

use std::collections::BTreeMap;
use std::fmt;

use anylane_core::{Error, ErrorExt, Result, during, memory, stack};
use anylane_field::curve::bn254::Fr;
use anylane_runtime::Buffer;
use anylane_runtime::internal::context;
use anylane_runtime::values::Data;
use anylane_runtime::watch::metered;

use crate::poseidon::{Chain, Loops};
use crate::{Hasher, Values, Watch};
pub use incremental::IncrementalTree;
pub use shape::{InclusionProof, TreeShape};

/// What a body needs to know of a tree.
struct Plan {
    chain: Chain,
    /// The node past the end of each layer below the root.
    paddings: Vec<Fr>,
}

impl Plan {
    fn new(hasher: &Hasher, leaves: Data<'_, Fr>) -> Result<Self> {
        leaves.check_session(&hasher.device.session)?;
        if leaves.len() == 0 {
            return Err(Error::argument("merkle", "a tree needs at least one leaf"));
        }
        let (chain, depth) = (Chain::of_pairs(hasher.instance, 1), leaves.len().next_power_of_two().ilog2() as usize);
        let paddings = std::iter::successors(Some(Fr::ZERO), |&node| Some(parent(chain, &[node; 2])));
        Ok(Self { chain, paddings: stack::for_operation(|| paddings.take(depth).collect()) })
    }

    fn depth(&self) -> usize {
        self.paddings.len()
    }

    fn stays_on_host(&self, hasher: &Hasher, leaves: Data<'_, Fr>) -> bool {
        let (len, depth) = (leaves.len(), self.depth());
        match leaves {
            Data::Host(_) => hasher.stays_on_host(len * self.chain.products(), len / depth.max(1), len, depth),
            Data::Device(_) => context(&hasher.device.session).keeps_on_host(None),
        }
    }
}

fn parent(chain: Chain, children: &[Fr]) -> Fr {
    let mut digest = [Fr::ZERO];
    Loops::ONE_BY_ONE.hash(chain, &|_, index| children[index], &mut digest);
    digest[0]
}

fn check_index(index: usize, len: usize) -> Result<()> {
    let past = || Error::argument("merkle", format_args!("a tree of {len} leaves has none at index {index}"));
    (index < len).then_some(()).ok_or_else(past)
}

/// The parents of nodes, given and found in ascending order.
fn parents(nodes: &[usize]) -> Vec<usize> {
    nodes.chunk_by(|a, b| a / 2 == b / 2).map(|siblings| siblings[0] / 2).collect()
}

impl Hasher {
    /// The root of the tree over `leaves`, a slice or a buffer, in little memory.
    ///
    /// Zero leaves pad them to a power of two, and neighbours are hashed as pairs. One leaf is its own root, and none
    /// is an error.
    pub fn merkle_root(&self, leaves: &(impl Values<Fr> + ?Sized)) -> Result<Fr> {
        self.merkle_root_with(leaves, &Watch::new())
    }

    /// As [`merkle_root`](Self::merkle_root), with hooks for cancelling it and following its progress.
    pub fn merkle_root_with(&self, leaves: &(impl Values<Fr> + ?Sized), watch: &Watch<'_>) -> Result<Fr> {
        self.root(leaves.data(), watch)
    }

    /// The whole tree of [`merkle_root`](Self::merkle_root). On a GPU, its layers stay there.
    pub fn merkle_tree(&self, leaves: &(impl Values<Fr> + ?Sized)) -> Result<MerkleTree> {
        self.merkle_tree_with(leaves, &Watch::new())
    }

    /// As [`merkle_tree`](Self::merkle_tree), with hooks for cancelling it and following its progress.
    pub fn merkle_tree_with(&self, leaves: &(impl Values<Fr> + ?Sized), watch: &Watch<'_>) -> Result<MerkleTree> {
        self.tree(leaves.data(), watch)
    }

    /// Whether `proof`, from [`MerkleTree::proof`], shows `leaf` at `index` in the tree of this `root` and `depth`.
    ///
    /// The depth must come from where the root does, and never from the proof: an inner node would pass for a leaf.
    /// The zeros of the padding are leaves like any other.
    pub fn verify_inclusion(&self, root: Fr, depth: usize, index: usize, leaf: Fr, proof: &[Fr]) -> bool {
        let chain = Chain::of_pairs(self.instance, 1);
        let climb = |(node, index): (Fr, usize), &sibling| {
            (parent(chain, &if index % 2 == 0 { [node, sibling] } else { [sibling, node] }), index / 2)
        };
        proof.len() == depth && stack::for_operation(|| proof.iter().fold((leaf, index), climb)) == (root, 0)
    }

    fn root(&self, leaves: Data<'_, Fr>, watch: &Watch<'_>) -> Result<Fr> {
        metered(watch, "merkle_root", |meter| {
            let plan = Plan::new(self, leaves)?;
            if !plan.stays_on_host(self, leaves) {
                return device::root(&self.device, &plan, leaves, meter);
            }
            let leaves = leaves.on_host()?;
            self.on_host(|engine| cpu::root(engine, &plan, &leaves, meter))
        })
    }

    fn tree(&self, leaves: Data<'_, Fr>, watch: &Watch<'_>) -> Result<MerkleTree> {
        metered(watch, "merkle_tree", |meter| {
            let plan = Plan::new(self, leaves)?;
            let layers = if plan.stays_on_host(self, leaves) {
                let leaves = leaves.on_host()?;
                Layers::Host(self.on_host(|engine| cpu::layers(engine, &plan, &leaves, meter))?)
            } else {
                Layers::Device(device::layers(&self.device, &plan, leaves, meter)?)
            };
            let mut tree = MerkleTree { hasher: self.clone(), plan, len: leaves.len(), layers, root: Fr::ZERO };
            tree.root = tree.node(tree.depth(), 0)?;
            Ok(tree)
        })
    }
}

/// Every layer of a Merkle tree, from [`Hasher::merkle_tree`].
pub struct MerkleTree {
    hasher: Hasher,
    plan: Plan,
    len: usize,
    layers: Layers,
    root: Fr,
}

enum Layers {
    Host(Vec<Vec<Fr>>),
    Device(Vec<Buffer<Fr>>),
}

#[allow(clippy::len_without_is_empty)]
impl MerkleTree {
    /// The root.
    pub fn root(&self) -> Fr {
        self.root
    }

    /// The number of leaves, without the padding.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The number of layers above the leaves.
    pub fn depth(&self) -> usize {
        self.plan.depth()
    }

    /// The nodes of a layer, with its padding: the leaves at level 0, and the root at [`depth`](Self::depth).
    pub fn layer(&self, level: usize) -> Result<Vec<Fr>> {
        during("layer", || {
            let above =
                || Error::argument("layer", format_args!("a tree of depth {} has no layer {level}", self.depth()));
            let len = 1 << self.depth().checked_sub(level).ok_or_else(above)?;
            let mut nodes = memory::filled_vec(len, self.plan.paddings.get(level).copied().unwrap_or_default())?;
            match &self.layers {
                Layers::Host(layers) => nodes[..layers[level].len()].copy_from_slice(&layers[level]),
                Layers::Device(layers) => layers[level].copy_to_slice(&mut nodes[..layers[level].len()])?,
            }
            Ok(nodes)
        })
    }

    /// The siblings on the way from a leaf up to the root, for [`Hasher::verify_inclusion`].
    pub fn proof(&self, index: usize) -> Result<Vec<Fr>> {
        let siblings = |()| (0..self.depth()).map(|level| self.node(level, index >> level ^ 1)).collect();
        check_index(index, self.len).and_then(siblings).map_err(|error| error.during("proof"))
    }

    /// Replaces leaves, each given with its index, and hashes only the nodes above them. The last for an index wins.
    ///
    /// A call that is refused changes nothing. After a device has failed one, build the tree again.
    pub fn update(&mut self, leaves: &[(usize, Fr)]) -> Result<()> {
        during("update", || {
            leaves.iter().try_for_each(|&(index, _)| check_index(index, self.len))?;
            let mut sorted = BTreeMap::new();
            sorted.extend(leaves.iter().copied());
            let ((indices, leaves), plan): ((Vec<_>, Vec<_>), _) = (sorted.into_iter().unzip(), &self.plan);
            match &mut self.layers {
                Layers::Host(layers) => {
                    self.hasher.on_host(|engine| cpu::update(engine, plan, layers, indices, leaves))?
                }
                Layers::Device(layers) => device::update(&self.hasher.device, plan, layers, indices, &leaves)?,
            }
            self.node(self.depth(), 0).map(|root| self.root = root)
        })
    }

    fn node(&self, level: usize, index: usize) -> Result<Fr> {
        match &self.layers {
            _ if index << level >= self.len => Ok(self.plan.paddings[level]),
            Layers::Host(layers) => Ok(layers[level][index]),
            Layers::Device(layers) => device::node(&layers[level], index),
        }
    }
}

impl fmt::Debug for MerkleTree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MerkleTree of {} leaves with the root {:#x}, by {:?}", self.len, self.root, self.hasher)
    }
}
