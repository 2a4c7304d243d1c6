//! The kernels of the FFT and the MSM, under the names by which a session finds those that were made at build time.

use std::marker::PhantomData;

use anylane_field::algebra::{Algebra, Field};
use anylane_field::curve::{Affine, Curve, Projective};
use anylane_field::{Fp, Modulus};
use anylane_kernel::lang::{Input, Output, Recipe};

use crate::buckets::{self, Copies, Sums};
use crate::fft::{self, Exchange, Pass, PassOperands};
use crate::sort::{self, Cut, Entry};

/// A tile has at most this many stages and bytes, so that several workgroups share a multiprocessor.
const MOST_STAGES: u32 = 10;
const TILE_BYTES: usize = 32 << 10;

/// Names go by the constants, so that two libraries' types for one field or curve share their kernels.
fn field_name<M: Modulus>(kernel: &str) -> String {
    format!("{kernel} {:x?}", &M::FIELD.modulus[..M::FIELD.len])
}

/// The formulas depend on `a` and on the square of an extension's generator, and not on `b`.
fn curve_name<C: Curve>(kernel: &str) -> String {
    let last = C::Base::from_coefficients(|index| if index + 1 == C::Base::DEGREE { Fp::ONE } else { Fp::ZERO });
    let residues = |value: C::Base| (0..C::Base::DEGREE).map(move |index| *value.coefficient(index).residue());
    let constants: Vec<_> = residues(C::A).chain(residues(last.square())).collect();
    format!("{} {constants:x?}", field_name::<<C::Base as Field>::Modulus>(kernel))
}

/// The kernels of the FFT over one field.
pub struct Fft<M>(PhantomData<M>);

#[allow(missing_docs)]
impl<M: Modulus> Fft<M> {
    /// The logarithm of the tile for a device with that much workgroup memory.
    pub fn log_tile(shared_bytes: usize) -> u32 {
        (shared_bytes.min(TILE_BYTES) / size_of::<Fp<M>>()).max(2).ilog2().min(MOST_STAGES)
    }

    pub fn pass(shared_bytes: usize) -> Recipe<PassOperands<M>, Pass> {
        let log_tile = Self::log_tile(shared_bytes);
        let (name, group_size) = (field_name::<M>(&format!("fft-{log_tile}")), fft::GROUP.min(1 << (log_tile - 1)));
        Recipe::new(name, group_size, move |pass, group, operands| fft::pass(log_tile, pass, group, operands))
    }

    pub fn exchange() -> Recipe<(Input<Fp<M>>, Output<Fp<M>>, Input<Fp<M>>), Exchange> {
        Recipe::new(field_name::<M>("fft-exchange"), fft::GROUP, fft::exchange)
    }

    pub fn join() -> Recipe<(Output<Fp<M>>, Output<Fp<M>>, Input<Fp<M>>), [u32; 2]> {
        Recipe::new(field_name::<M>("fft-join"), fft::GROUP, fft::join)
    }
}

/// The kernels of the MSM on one curve.
pub struct Msm<C>(PhantomData<C>);

#[allow(missing_docs)]
impl<C: Curve> Msm<C> {
    pub fn count() -> Recipe<(Input<Fp<C::Order>>, Output<u32>), Cut> {
        Recipe::new(field_name::<C::Order>("msm-count"), sort::GROUP, sort::count)
    }

    pub fn reserve() -> Recipe<(Output<u32>, Output<u32>)> {
        Recipe::new("msm-reserve".into(), sort::GROUP, sort::reserve)
    }

    pub fn place() -> Recipe<(Input<Fp<C::Order>>, Output<u32>, Output<Entry>), Cut> {
        Recipe::new(field_name::<C::Order>("msm-place"), sort::GROUP, sort::place)
    }

    pub fn accumulate() -> Recipe<(Input<Affine<C>>, Input<Entry>, Input<u32>, Sums<C>)> {
        Recipe::new(curve_name::<C>("msm-accumulate"), buckets::GROUP, buckets::accumulate)
    }

    pub fn merge() -> Recipe<(Input<Projective<C>>, Input<u32>, Sums<C>)> {
        Recipe::new(curve_name::<C>("msm-merge"), buckets::GROUP, buckets::merge)
    }

    pub fn fold() -> Recipe<Output<Projective<C>>, u32> {
        Recipe::new(curve_name::<C>("msm-fold"), buckets::GROUP, buckets::fold)
    }

    pub fn collect() -> Recipe<(Input<Projective<C>>, Output<Projective<C>>), u32> {
        Recipe::new(curve_name::<C>("msm-collect"), buckets::GROUP, buckets::collect)
    }

    pub fn precompute() -> Recipe<(Input<Affine<C>>, Output<Affine<C>>), Copies> {
        Recipe::new(curve_name::<C>("msm-precompute"), buckets::GROUP, buckets::precompute)
    }
}
