//! The named instances, their sizes, and the jobs that they accept.

use anylane_core::{Error, ErrorExt, Result};
use anylane_field::curve::bn254::Fr;

/// A Poseidon or Poseidon2 hash over the scalars of BN254, with the S-box `x^5`. No two give the same digests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Instance {
    /// gnark-crypto's constants and matrices, which Lux uses: width 2, with 6 full and 50 partial rounds. From 0, each
    /// input `x` turns the digest `h` into `permutation([h, x])[1] + x`.
    Poseidon2Gnark,
    /// HorizenLabs': width 3, with 8 and 56 rounds. It hashes only pairs, as `permutation([l, r, 0])[0]`.
    Poseidon2Horizen,
    /// Noir's and Barretenberg's: width 4, with 8 and 56 rounds, as a sponge of rate 3 whose capacity starts as the
    /// number of inputs times 2^64.
    Poseidon2Noir,
    /// circomlib's: widths 2 to 17. It hashes 1 to 16 inputs, as `permutation([0, inputs...])[0]`.
    PoseidonCircom,
}

/// circomlib's partial rounds, from width 2 up.
const CIRCOM_ROUNDS: [u32; 16] = [56, 57, 56, 60, 60, 63, 64, 63, 60, 66, 60, 65, 70, 60, 64, 68];

impl Instance {
    /// The width that hashes a pair.
    fn pair_width(self) -> u32 {
        match self {
            Self::Poseidon2Gnark => 2,
            Self::Poseidon2Horizen | Self::PoseidonCircom => 3,
            Self::Poseidon2Noir => 4,
        }
    }
}

/// One permutation.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub instance: Instance,
    pub width: u32,
}

impl Shape {
    pub const COUNT: usize = 3 + CIRCOM_ROUNDS.len();

    pub fn new(instance: Instance, width: usize) -> Result<Self> {
        let (usual, widest) = (instance.pair_width() as usize, CIRCOM_ROUNDS.len() + 1);
        let widths = match instance {
            Instance::PoseidonCircom if !(2..=widest).contains(&width) => format!("2 to {widest}"),
            Instance::PoseidonCircom => return Ok(Self { instance, width: width as u32 }),
            _ if width == usual => return Ok(Self { instance, width: width as u32 }),
            _ => usual.to_string(),
        };
        Err(Error::argument("permute", format_args!("a state of {instance:?} has {widths} elements, not {width}")))
    }

    /// Its own number below [`Self::COUNT`].
    pub fn index(self) -> usize {
        self.width as usize - 2 + if self.instance == Instance::PoseidonCircom { 3 } else { 0 }
    }

    /// The full rounds and the partial ones.
    #[inline(always)]
    pub fn rounds(self) -> [u32; 2] {
        match self.instance {
            Instance::Poseidon2Gnark => [6, 50],
            Instance::Poseidon2Horizen | Instance::Poseidon2Noir => [8, 56],
            Instance::PoseidonCircom => [8, CIRCOM_ROUNDS[self.width as usize - 2]],
        }
    }

    /// About the products in the field that it takes.
    pub fn products(self) -> usize {
        let (width, [full, partial]) = (self.width, self.rounds());
        let linear = if self.instance == Instance::PoseidonCircom { (full * width + 2 * partial) * width } else { 0 };
        (3 * (full * width + partial) + linear) as usize
    }
}

/// What is done to each row: a hash of its first `len` entries, and for each further link, of that digest and the
/// next entry.
#[derive(Clone, Copy)]
pub(crate) struct Chain {
    pub shape: Shape,
    pub len: u32,
    pub links: u32,
}

impl Chain {
    /// A kernel indexes a row in 32 bits.
    const LONGEST: usize = 1 << 30;

    pub fn of_pairs(instance: Instance, links: u32) -> Self {
        Self { shape: Shape { instance, width: instance.pair_width() }, len: 2, links }
    }

    pub fn of_rows(instance: Instance, len: usize) -> Result<Self> {
        let refuse =
            |lens: &str| Err(Error::argument("hash", format_args!("{instance:?} hashes {lens} inputs, not {len}")));
        let width = match instance {
            Instance::PoseidonCircom if !(1..=CIRCOM_ROUNDS.len()).contains(&len) => return refuse("1 to 16"),
            Instance::PoseidonCircom => len as u32 + 1,
            Instance::Poseidon2Horizen if len != 2 => return refuse("2"),
            _ if len > Self::LONGEST => return refuse("up to 2^30"),
            _ => instance.pair_width(),
        };
        Ok(Self { shape: Shape { instance, width }, len: len as u32, links: 1 })
    }

    /// The entries of a row.
    pub fn entries(self) -> usize {
        (self.len + self.links - 1) as usize
    }

    /// The permutations in one link. Noir's sponge permutes even if it was given nothing.
    pub fn blocks(self) -> u32 {
        self.len.div_ceil(self.shape.width - 1).max(u32::from(self.shape.instance == Instance::Poseidon2Noir))
    }

    /// What the last cell starts as.
    pub fn capacity(self) -> Fr {
        const SHIFT: Fr = Fr::constant("0x10000000000000000");
        if self.shape.instance == Instance::Poseidon2Noir { Fr::from(u64::from(self.len)) * SHIFT } else { Fr::ZERO }
    }

    pub fn products(self) -> usize {
        self.shape.products() * self.blocks() as usize * self.links as usize
    }
}
