//! The twiddle factors of one prime.

use super::Wrap;
use crate::modular::{self, reversed};

/// A prime with the root of unity that its transforms use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Domain {
    pub len: usize,
    pub wrap: Wrap,
    pub modulus: u64,
    pub root: u64,
}

impl Domain {
    /// The modulus is a prime that has the root.
    pub fn new(len: usize, wrap: Wrap, modulus: u64) -> Self {
        Self { len, wrap, modulus, root: modular::least_root(modulus, wrap.order(len)) }
    }

    pub fn len_inverse(&self) -> u64 {
        modular::inverse(self.len as u64, self.modulus)
    }

    /// The `w` of each node of the [network](crate::network), or its inverse.
    pub fn twiddles(&self, is_inverse: bool) -> Vec<u64> {
        let root = if is_inverse { modular::inverse(self.root, self.modulus) } else { self.root };
        let powers: Vec<_> = modular::series(1, root, self.modulus).take(self.len).collect();
        let exponent = |node: usize| match self.wrap {
            Wrap::Negacyclic => reversed(node, self.len),
            Wrap::Cyclic => reversed(node - node.checked_ilog2().map_or(0, |depth| 1 << depth), self.len / 2),
        };
        (0..self.len).map(|node| powers[exponent(node)]).collect()
    }

    /// The same, where the inverse's last stage divides its differences by the length. Entry 0 is for its sums.
    pub fn scaled_twiddles(&self, is_inverse: bool) -> Vec<u64> {
        let mut twiddles = self.twiddles(is_inverse);
        for twiddle in twiddles[..2].iter_mut().filter(|_| is_inverse) {
            *twiddle = modular::multiply(*twiddle, self.len_inverse(), self.modulus);
        }
        twiddles
    }
}
