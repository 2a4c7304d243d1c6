//! The parameter sets, and the noise that follows from them.

use std::f64::consts::{LN_2, PI};
use std::fmt;

use anylane_core::{Error, ErrorExt, Result};

use super::gadget::Gadget;
use crate::stored::{Reader, damaged};

/// No table is allowed that would fail more often than 2 to this power.
pub(super) const LOG_FAILURE: f64 = -64.0;

/// The sizes and noises of a key.
#[derive(Clone, Copy, PartialEq)]
pub struct Params {
    name: &'static str,
    /// What a file holds for this set, whose numbers may therefore never change.
    pub(crate) code: usize,
    security_bits: u32,
    /// `n`, `k` and `N`.
    pub(crate) dimension: usize,
    pub(crate) rank: usize,
    pub(crate) len: usize,
    /// Standard deviations, on a torus of length 1.
    pub(crate) lwe_noise: f64,
    pub(crate) glwe_noise: f64,
    pub(crate) bootstrap: Gadget,
    pub(crate) switch: Gadget,
}

/// For tests alone: these hide nothing.
pub const INSECURE: [Params; 2] = {
    let small = Params { name: "INSECURE_A", code: 1001, security_bits: 0, dimension: 6, len: 64, ..Params::DEFAULT };
    let (bootstrap, switch) = (Gadget::new(7, 3), Gadget::new(2, 8));
    [small, Params { name: "INSECURE_B", code: 1002, rank: 1, len: 128, bootstrap, switch, ..small }]
};

impl Params {
    /// n = 805, k = 3 and N = 512, with 132 bits of security, as tfhe-rs states for its default.
    pub const DEFAULT: Self = Self {
        name: "DEFAULT",
        code: 1,
        security_bits: 132,
        dimension: 805,
        rank: 3,
        len: 512,
        lwe_noise: 5.861_589_664_267_133_6e-6,
        glwe_noise: 9.315_272_083_503_367e-10,
        bootstrap: Gadget::new(10, 2),
        switch: Gadget::new(3, 5),
    };

    /// n = 805, k = 1 and N = 1024, with at least 128 bits: its noise of 2^-22.8 lies on the line through tfhe-rs's
    /// 132-bit sets of n = 739 and 805. No estimator was run.
    pub const N1024: Self = Self {
        name: "N1024",
        code: 2,
        security_bits: 128,
        rank: 1,
        len: 1024,
        glwe_noise: 1.369355148073476e-7,
        bootstrap: Gadget::new(5, 3),
        ..Self::DEFAULT
    };

    /// n = 630, k = 1 and N = 1024: the classic set, with about 120 bits, as tfhe-rs states for it.
    pub const TFHE_LIB: Self = Self {
        name: "TFHE_LIB",
        code: 3,
        security_bits: 120,
        dimension: 630,
        rank: 1,
        len: 1024,
        lwe_noise: 1.0 / (1 << 15) as f64,
        glwe_noise: 1.0 / (1 << 25) as f64,
        bootstrap: Gadget::new(7, 3),
        switch: Gadget::new(2, 8),
    };

    /// The sets, from the weakest up.
    const ALL: [Self; 3] = [Self::TFHE_LIB, Self::N1024, Self::DEFAULT];

    /// The cheapest set with this `N` and `k` that has at least so much security, or an error that lists the sets.
    pub fn select(polynomial_size: usize, glwe_dimension: usize, security_bits: u32) -> Result<Self> {
        let fits =
            |set: &Self| (set.len, set.rank) == (polynomial_size, glwe_dimension) && set.security_bits >= security_bits;
        Self::ALL.into_iter().find(fits).ok_or_else(|| {
            let sets = Self::ALL.map(|set| format!("{set:?}")).join("; ");
            let wanted = format_args!("N = {polynomial_size}, k = {glwe_dimension} and {security_bits} bits");
            Error::argument("select", format_args!("no set has {wanted}; there are {sets}"))
        })
    }

    /// The name of its constant.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// `n`.
    pub fn lwe_dimension(&self) -> usize {
        self.dimension
    }

    /// `k`.
    pub fn glwe_dimension(&self) -> usize {
        self.rank
    }

    /// `N`.
    pub fn polynomial_size(&self) -> usize {
        self.len
    }

    /// The security that is claimed for it.
    pub fn security_bits(&self) -> u32 {
        self.security_bits
    }

    /// The standard deviation of the noise after a bootstrap, on a torus of length 1.
    pub fn noise(&self) -> f64 {
        self.variance(1.0).sqrt()
    }

    /// That of the sum of so many blind rotations, after one key switch.
    fn variance(&self, rotations: f64) -> f64 {
        // Half of a key's bits are 1.
        let (n, glwe_len) = (self.dimension as f64, self.glwe_len() as f64);
        let added = (self.rows() * self.len) as f64 * self.bootstrap.digit_variance() * self.glwe_noise.powi(2);
        let rotation = n * (added + (1.0 + glwe_len / 2.0) * self.bootstrap.rounding_variance() / 2.0);
        let added = self.switch.levels as f64 * self.switch.digit_variance() * self.lwe_noise.powi(2);
        rotations * rotation + glwe_len * (added + self.switch.rounding_variance() / 2.0)
    }

    /// As [`log_failure`](Self::log_failure), for a gate with one result of so many rotations as both its inputs. That
    /// is the worst case, since their noises then add up in step.
    fn log_worst_failure(&self, rotations: f64) -> f64 {
        self.log_miss(4.0 * self.variance(rotations), 1.0 / 8.0)
    }

    /// Whether the sum of a multiplexer's two rotations is too noisy to be a gate's input.
    pub(super) fn refreshes_muxes(&self) -> bool {
        self.log_worst_failure(2.0) > LOG_FAILURE
    }

    /// The base-2 logarithm of the chance that a gate on the results of two other gates is wrong.
    pub fn log_failure(&self) -> f64 {
        self.log_miss(2.0 * self.variance(1.0), 1.0 / 8.0)
    }

    /// The most entries of a table that a lookup gets wrong less often than 2^-64.
    pub fn largest_table(&self) -> usize {
        (1..).take_while(|&entries| self.log_table_failure(entries) <= LOG_FAILURE).count()
    }

    pub(super) fn log_table_failure(&self, entries: usize) -> f64 {
        // An entry's edge may be off by half a coefficient.
        self.log_miss(self.variance(1.0), (0.25 / entries as f64 - 0.25 / self.len as f64).max(0.0))
    }

    /// Bounds the chance that a phase with noise of that variance, after the modulus switch, is off by `margin`: it is
    /// `erfc(x)`, which is below `e^(-x²) / (x√π)`.
    fn log_miss(&self, variance: f64, margin: f64) -> f64 {
        let rounding = (1.0 + self.dimension as f64 / 2.0) * self.modulus_switch().rounding_variance();
        let x = margin / (2.0 * (variance + rounding)).sqrt();
        ((-x * x - (x * PI.sqrt()).ln()) / LN_2).min(0.0)
    }

    /// The words of a ciphertext.
    pub(crate) fn words(&self) -> usize {
        self.dimension + 1
    }

    /// `kN`: the bits of the GLWE key, which an extracted sample is under.
    pub(crate) fn glwe_len(&self) -> usize {
        self.rank * self.len
    }

    /// The words of an accumulator: `k` masks and a body.
    pub(crate) fn accumulator(&self) -> usize {
        self.glwe_len() + self.len
    }

    /// The rows of a GGSW ciphertext: for each level, one for each polynomial of the accumulator.
    pub(crate) fn rows(&self) -> usize {
        self.bootstrap.levels as usize * (self.rank + 1)
    }

    /// The modulus switch to `2N`: its one digit is a point of the torus as a power of `X`.
    pub(crate) fn modulus_switch(&self) -> Gadget {
        Gadget::new(self.len.ilog2() + 1, 1)
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let code = reader.number()?;
        match Self::ALL.into_iter().chain(INSECURE).find(|set| set.code == code) {
            Some(set) if set.security_bits == 0 => reader.admit_insecure().map(|()| set),
            Some(set) => Ok(set),
            None => Err(damaged(format_args!("its parameter set, number {code}, is unknown to this release"))),
        }
    }
}

impl Default for Params {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl fmt::Debug for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, dimension, rank, len, security_bits, .. } = self;
        write!(f, "{name} (n = {dimension}, k = {rank}, N = {len}, {security_bits} bits)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_on_one_ciphertext_twice_is_safe_in_every_set() {
        for set in Params::ALL {
            let worst = set.log_worst_failure(if set.refreshes_muxes() { 1.0 } else { 2.0 });
            println!("{set:?}: 2^{worst:.0}");
            assert!(worst < LOG_FAILURE && set.refreshes_muxes() == (set == Params::N1024), "{set:?}: 2^{worst}");
        }
    }
}
