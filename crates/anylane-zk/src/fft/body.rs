//! Picks the body of an FFT. Those for the built-in fields are compiled here, once, and not in each user's crate.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::transmute_copy;
use std::sync::OnceLock;

use anylane_core::Result;
use anylane_field::curve::{bls12_381, bn254, pallas};
use anylane_field::foreign::twin::same_field;
use anylane_field::{Fp, Modulus};
use anylane_runtime::Session;
use anylane_runtime::internal::{Arithmetic, Cost, context, get_or_make, host_slice_mut};
use anylane_runtime::values::DataMut;
use anylane_runtime::watch::Meter;

use super::{Options, cpu, device};

/// The tables of one plan, and the code that uses them.
pub(super) trait Body<M: Modulus>: Send + Sync {
    fn run(
        &self,
        session: &Session,
        log_len: u32,
        root: Fp<M>,
        values: DataMut<'_, Fp<M>>,
        options: &Options<Fp<M>>,
        meter: Meter<'_>,
    ) -> Result<()>;
}

/// Each is made when it is first needed.
struct Tables<M: Modulus> {
    on_host: OnceLock<cpu::Plan<M>>,
    on_device: OnceLock<device::Plan<M>>,
}

fn instantiated<M: Modulus>() -> Box<dyn Body<M>> {
    Box::new(Tables { on_host: OnceLock::new(), on_device: OnceLock::new() })
}

impl<M: Modulus> Body<M> for Tables<M> {
    fn run(
        &self,
        session: &Session,
        log_len: u32,
        root: Fp<M>,
        values: DataMut<'_, Fp<M>>,
        options: &Options<Fp<M>>,
        meter: Meter<'_>,
    ) -> Result<()> {
        let len = values.shared().len();
        let cost = Cost {
            arithmetic: Arithmetic::WideProducts,
            operations: len as f64 * f64::from(log_len) * M::FIELD.len.pow(2) as f64,
            parallelism: len / 2,
            bytes: 2 * len * size_of::<Fp<M>>(),
            launches: 2,
        };
        if !context(session).keeps_on_host(values.shared().is_on_host().then_some(cost)) {
            return get_or_make(&self.on_device, || device::Plan::new(session, log_len, root))?
                .run(values, options, meter);
        }
        let values = match values {
            DataMut::Host(values) => values,
            DataMut::Device(buffer) => host_slice_mut(buffer)?,
        };
        context(session).run_natively(|cores| {
            self.on_host.get_or_init(|| cpu::Plan::new(log_len, root)).run(cores, values, options, meter)
        })
    }
}

trait BuiltIn: Modulus {
    fn body() -> Box<dyn Body<Self>>;
}

/// The body for the built-in field `B`, on elements of `M`, which has the same prime.
struct Twin<M, B: Modulus>(Box<dyn Body<B>>, PhantomData<M>);

fn twin<M: Modulus, B: BuiltIn>() -> Box<dyn Body<M>> {
    Box::new(Twin(B::body(), PhantomData))
}

impl<M: Modulus, B: Modulus> Body<M> for Twin<M, B> {
    fn run(
        &self,
        session: &Session,
        log_len: u32,
        root: Fp<M>,
        values: DataMut<'_, Fp<M>>,
        options: &Options<Fp<M>>,
        meter: Meter<'_>,
    ) -> Result<()> {
        // SAFETY: only `body` makes a twin, for two types of the same residues in the same limbs.
        let (cast, values) = unsafe { (|value: Fp<M>| transmute_copy(&value), values.cast()) };
        let options = Options {
            inverse: options.inverse,
            coset: options.coset.map(cast),
            input: options.input,
            output: options.output,
        };
        self.0.run(session, log_len, cast(root), values, &options, meter)
    }
}

macro_rules! built_in {
    ($($field:ty),*) => {
        $(impl BuiltIn for $field {
            #[inline(never)]
            fn body() -> Box<dyn Body<Self>> {
                instantiated()
            }
        })*

        /// A constant makes the choice, so that only what it picks is compiled.
        pub(super) fn body<M: Modulus>() -> Box<dyn Body<M>> {
            (const { $(if same_field::<M, $field>() { twin::<M, $field> as fn() -> _ } else)* { instantiated } })()
        }
    };
}
built_in!(bls12_381::FrModulus, bn254::FrModulus, pallas::FrModulus, pallas::FqModulus);
