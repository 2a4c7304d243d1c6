//! Picks the body of an FFT. Those for the built-in fields are compiled here, once, and not in each user's crate.
#![allow(unsafe_code)]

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

/// The tables for one length and root on one session, and the code that uses them.
pub(super) trait Body<M: Modulus>: Send + Sync {
    fn run(&self, values: DataMut<'_, Fp<M>>, options: &Options<Fp<M>>, meter: Meter<'_>) -> Result<()>;
}

/// Each makes its tables when it is first needed.
struct Plans<M: Modulus> {
    session: Session,
    on_host: cpu::Plan<M>,
    on_device: OnceLock<device::Plan<M>>,
}

/// The generic body, which each crate that uses it for a field compiles.
fn instantiated<M: Modulus>(session: &Session, log_len: u32, root: Fp<M>) -> Box<dyn Body<M>> {
    Box::new(Plans { session: session.clone(), on_host: cpu::Plan::new(log_len, root), on_device: OnceLock::new() })
}

impl<M: Modulus> Body<M> for Plans<M> {
    fn run(&self, values: DataMut<'_, Fp<M>>, options: &Options<Fp<M>>, meter: Meter<'_>) -> Result<()> {
        let (session, &cpu::Plan { log_len, root, .. }) = (&self.session, &self.on_host);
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
        context(session).run_natively(|cores| self.on_host.run(cores, values, options, meter))
    }
}

trait BuiltIn: Modulus {
    fn body(session: &Session, log_len: u32, root: Fp<Self>) -> Box<dyn Body<Self>>;
}

/// The body of the built-in field `B`, for any type of that field.
///
/// Each `unsafe` here rests on one fact: `body` picks `B` only where `same_field` holds, and then the elements of both
/// types have the same bytes.
struct Twin<B: Modulus>(Box<dyn Body<B>>);

fn twin<M: Modulus, B: BuiltIn>(session: &Session, log_len: u32, root: Fp<M>) -> Box<dyn Body<M>> {
    // SAFETY: see `Twin`.
    Box::new(Twin(B::body(session, log_len, unsafe { transmute_copy(&root) })))
}

impl<M: Modulus, B: Modulus> Body<M> for Twin<B> {
    fn run(&self, values: DataMut<'_, Fp<M>>, options: &Options<Fp<M>>, meter: Meter<'_>) -> Result<()> {
        // SAFETY: see `Twin`.
        unsafe { self.0.run(values.cast(), &options.map(|shift| transmute_copy(shift)), meter) }
    }
}

macro_rules! built_in {
    ($($field:ty),*) => {
        $(impl BuiltIn for $field {
            #[inline(never)]
            fn body(session: &Session, log_len: u32, root: Fp<Self>) -> Box<dyn Body<Self>> {
                instantiated(session, log_len, root)
            }
        })*

        /// A constant makes the choice, so that only what it picks is compiled.
        pub(super) fn body<M: Modulus>(session: &Session, log_len: u32, root: Fp<M>) -> Box<dyn Body<M>> {
            let make: fn(&Session, u32, Fp<M>) -> Box<dyn Body<M>> =
                const { $(if same_field::<M, $field>() { twin::<M, $field> as fn(&_, _, _) -> _ } else)* { instantiated } };
            make(session, log_len, root)
        }
    };
}
built_in!(bls12_381::FrModulus, bn254::FrModulus, pallas::FrModulus, pallas::FqModulus);
