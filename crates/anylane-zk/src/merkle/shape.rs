//! The shapes of zk-kit's incremental trees, and their proofs.

use anylane_core::{Error, ErrorExt, Result};
use anylane_field::curve::bn254::Fr;

use crate::Hasher;
use crate::poseidon::Chain;

const DEEPEST: usize = 256;
const WIDEST: usize = 16;

/// How an [`IncrementalTree`](super::IncrementalTree) grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct TreeShape {
    /// A lean tree has none.
    pub(super) depth: Option<usize>,
    pub(super) arity: usize,
    pub(super) zero: Fr,
}

impl TreeShape {
    /// zk-kit's `IMT`: so many levels above the leaves, up to 256. It has pairs, and 0 for a leaf that is still empty.
    pub fn fixed(depth: usize) -> Self {
        Self { depth: Some(depth), arity: 2, zero: Fr::ZERO }
    }

    /// zk-kit's `LeanIMT`, as in Semaphore 4: as deep as its leaves need, and a node with no sibling is its own parent.
    pub fn lean() -> Self {
        Self { depth: None, ..Self::fixed(0) }
    }

    /// The children of each node in a fixed tree, from 2 to 16.
    pub fn arity(self, arity: usize) -> Self {
        Self { arity, ..self }
    }

    /// The empty leaf of a fixed tree.
    pub fn zero(self, zero: Fr) -> Self {
        Self { zero, ..self }
    }

    /// How `hasher` joins siblings, if this is a shape.
    pub(super) fn chain(self, hasher: &Hasher) -> Result<Chain> {
        let Self { depth, arity, .. } = self;
        match depth {
            None if self != Self::lean() => Err(Error::argument("merkle", "a lean tree has pairs, and no empty leaf")),
            Some(depth) if depth > DEEPEST => {
                Err(Error::limit("merkle", format_args!("the depth {depth} is over the limit of {DEEPEST}")))
            }
            _ if !(2..=WIDEST).contains(&arity) => {
                Err(Error::argument("merkle", format_args!("the arity is {arity}, and not from 2 to {WIDEST}")))
            }
            _ => Chain::of_rows(hasher.instance, arity),
        }
    }

    /// The levels above so many leaves, if it holds them.
    pub(super) fn levels(self, leaves: usize) -> Result<usize> {
        let Some(depth) = self.depth else { return Ok(leaves.next_power_of_two().ilog2() as usize) };
        match self.arity.checked_pow(depth as u32) {
            Some(room) if room < leaves => Err(Error::argument(
                "merkle",
                format_args!("a tree of depth {depth} holds {room} leaves, not {leaves}"),
            )),
            _ => Ok(depth),
        }
    }
}

/// The way from a leaf to the root, as zk-kit gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InclusionProof {
    /// The leaf.
    pub leaf: Fr,
    /// From its lowest digit up, in the base of the arity, the node's place among its siblings: zk-kit's `pathIndices`.
    /// In a fixed tree that is the leaf's index. A lean tree leaves out each level that has no sibling.
    pub index: usize,
    /// From the leaf up, the other children of each parent, in their order.
    pub siblings: Vec<Fr>,
}

impl Hasher {
    /// Whether `proof` shows its leaf in the tree of this `shape` and `root`.
    ///
    /// The shape must come from where the root does. A lean tree's proofs have any length, so there an inner node passes
    /// for a leaf: a protocol must make its leaves in another way than by hashing two values.
    pub fn verify_proof(&self, shape: TreeShape, root: Fr, proof: &InclusionProof) -> bool {
        let Ok(chain) = shape.chain(self) else { return false };
        let (arity, len) = (shape.arity, proof.siblings.len());
        let climb = |(node, index): (Fr, usize), others: &[Fr]| {
            let (before, after) = others.split_at(index % arity);
            (super::parent(chain, &[before, &[node], after].concat()), index / arity)
        };
        shape.depth.map_or(len <= DEEPEST, |depth| len == depth * (arity - 1))
            && anylane_core::stack::for_operation(|| {
                proof.siblings.chunks(arity - 1).fold((proof.leaf, proof.index), climb)
            }) == (root, 0)
    }
}
