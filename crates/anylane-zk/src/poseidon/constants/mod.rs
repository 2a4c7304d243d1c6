//! The constants of each permutation, derived by its authors' rules.

mod sparse;

use std::sync::OnceLock;

use anylane_field::curve::bn254::Fr;
use sha3::{Digest, Keccak256};

use super::{Instance, Shape};

/// What the formula indexes.
pub(super) struct Constants {
    /// One for each element in each full round, and then one for each partial round.
    pub round_constants: Vec<Fr>,
    /// The entries of the linear layers that are not small integers.
    pub factors: Vec<Fr>,
}

/// The diagonal of Barretenberg's internal matrix, less 1.
const NOIR_DIAGONAL: [Fr; 4] = [
    Fr::constant("0x10dc6e9c006ea38b04b1e03b4bd9490c0d03f98929ca1d7fb56821fd19d3b6e7"),
    Fr::constant("0x0c28145b6a44df3e0149b3d0a30b3bb599df9756d4dd9b84a86b38cfb45a740b"),
    Fr::constant("0x00544b8338791518b2c7645a50392798b21f75bb60e3596170067d00141cac15"),
    Fr::constant("0x222c01175718386f2e2e82eb122789e352e105a3b8fa852613bc534433ee428b"),
];

impl Constants {
    pub fn of(shape: Shape) -> &'static Self {
        static ALL: [OnceLock<Constants>; Shape::COUNT] = [const { OnceLock::new() }; _];
        ALL[shape.index()].get_or_init(|| Self::derive(shape))
    }

    fn derive(shape: Shape) -> Self {
        let (width, [full, partial]) = (shape.width as usize, shape.rounds().map(|count| count as usize));
        let (mut grain, count) = (Grain::new(shape), full * width + partial);
        let (mut round_constants, factors): (Vec<Fr>, _) = match shape.instance {
            Instance::PoseidonCircom => {
                let rounds = (0..full + partial).map(|_| (0..width).map(|_| grain.element()).collect()).collect();
                return sparse::rewrite(rounds, &grain.cauchy_matrix(width), full);
            }
            Instance::Poseidon2Gnark => {
                let seed = Keccak256::digest(format!("Poseidon2-BN254[t={width},rF={full},rP={partial},d=5]"));
                let chain = std::iter::successors(Some(seed), |link| Some(Keccak256::digest(link)));
                (chain.skip(1).take(count).map(|link| Fr::from_be_bytes_reduced(&link)).collect(), Vec::new())
            }
            Instance::Poseidon2Horizen => ((0..count).map(|_| grain.element()).collect(), Vec::new()),
            Instance::Poseidon2Noir => ((0..count).map(|_| grain.element()).collect(), NOIR_DIAGONAL.to_vec()),
        };
        // They were drawn in the order of the rounds, with the partial ones in the middle.
        round_constants[full / 2 * width..].rotate_left(partial);
        Self { round_constants, factors }
    }
}

/// The Grain LFSR of the Poseidon paper. Its oldest bit is bit 79.
struct Grain(u128);

impl Grain {
    fn new(shape: Shape) -> Self {
        let [full, partial] = shape.rounds();
        let fields =
            [(1, 2), (0, 4), (Fr::BITS, 12), (shape.width, 12), (full, 10), (partial, 10), ((1 << 30) - 1, 30)];
        let mut grain = Self(fields.into_iter().fold(0, |bits, (value, len)| bits << len | u128::from(value)));
        for _ in 0..160 {
            grain.step();
        }
        grain
    }

    fn step(&mut self) -> u8 {
        let bit = [0, 13, 23, 38, 51, 62].into_iter().fold(0, |sum, tap| sum ^ self.0 >> (79 - tap)) & 1;
        self.0 = self.0 << 1 | bit;
        bit as u8
    }

    /// An integer with as many bits as the modulus. Of each two steps, the first says whether to keep the second.
    fn candidate(&mut self) -> [u8; 32] {
        let mut kept = std::iter::repeat_with(|| [self.step(), self.step()]).filter(|pair| pair[0] == 1);
        let mut bytes = [0; 32];
        for (bit, [_, value]) in (256 - Fr::BITS as usize..256).zip(&mut kept) {
            bytes[bit / 8] |= value << (7 - bit % 8);
        }
        bytes
    }

    fn element(&mut self) -> Fr {
        loop {
            if let Ok(element) = Fr::from_be_bytes(&self.candidate()) {
                return element;
            }
        }
    }

    fn cauchy_matrix(&mut self, width: usize) -> Vec<Vec<Fr>> {
        let points: Vec<_> = (0..2 * width).map(|_| Fr::from_be_bytes_reduced(&self.candidate())).collect();
        let (rows, columns) = points.split_at(width);
        rows.iter().map(|&x| columns.iter().map(|&y| (x + y).inverse().unwrap_or_default()).collect()).collect()
    }
}
