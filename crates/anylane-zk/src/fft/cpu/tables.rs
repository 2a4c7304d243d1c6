//! The powers of the root and of a coset's shift, in tables of about the square root of the length.

use anylane_core::{Result, memory};
use anylane_field::packed::Packed;
use anylane_field::{Fp, Modulus};

/// `convert` of `first` times each of the first `len` powers of `base`.
pub(super) fn geometric<M: Modulus, T>(
    [first, base]: [Fp<M>; 2],
    len: usize,
    convert: impl Fn(Fp<M>) -> T,
) -> Result<Vec<T>> {
    let mut powers = memory::vec_with_capacity(len)?;
    powers.extend(std::iter::successors(Some(first), |&power| Some(power * base)).take(len).map(convert));
    Ok(powers)
}

/// The powers of one element, each for at most one product.
pub(super) struct Powers<M: Modulus> {
    low: Vec<Fp<M>>,
    high: Vec<Fp<M>>,
}

impl<M: Modulus> Powers<M> {
    pub fn new(base: Fp<M>, log_len: u32) -> Result<Self> {
        let low = geometric([Fp::ONE, base], 1 << log_len.div_ceil(2), |power| power)?;
        Ok(Self { high: geometric([Fp::ONE, low[low.len() - 1] * base], 1 << (log_len / 2), |power| power)?, low })
    }

    /// The power with `exponent`, modulo the length.
    pub fn get(&self, exponent: usize) -> Fp<M> {
        match (exponent & (self.low.len() - 1), exponent >> self.low.len().ilog2() & (self.high.len() - 1)) {
            (low, 0) => self.low[low],
            (0, high) => self.high[high],
            (low, high) => self.low[low] * self.high[high],
        }
    }
}

/// What a plan keeps.
pub(super) struct Tables<M: Modulus, P: Packed> {
    pub log_len: u32,
    pub roots: Powers<M>,
    /// The first half of the powers of the root of the longest line.
    pub twiddles: Vec<P::Twiddle>,
    /// One over the length.
    pub scale: Fp<M>,
}

impl<M: Modulus, P: Packed<Scalar = Fp<M>>> Tables<M, P> {
    pub fn new(log_len: u32, root: Fp<M>, widest: u32) -> Result<Self> {
        let (roots, width) = (Powers::new(root, log_len)?, log_len.div_ceil(log_len.div_ceil(widest)));
        let twiddles = geometric([Fp::ONE, roots.get(1 << (log_len - width))], 1 << (width - 1), P::twiddle)?;
        Ok(Self { log_len, roots, twiddles, scale: Fp::from(1 << log_len).inverse().unwrap_or_default() })
    }
}
