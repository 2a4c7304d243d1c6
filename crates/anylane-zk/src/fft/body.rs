//! Picks the body of an FFT. Those for the built-in fields are compiled here, once, and not in each user's crate.
#![allow(unsafe_code)]

use std::mem::transmute_copy;
use std::sync::OnceLock;

use anylane_core::{Error, ErrorExt, Result, memory};
use anylane_field::curve::{bls12_381, bn254, pallas};
use anylane_field::foreign::twin::same_field;
use anylane_field::limbs::{narrow, widen};
use anylane_field::small::{GoldilocksModulus, MOST_BITS};
use anylane_field::{Fp, Modulus, RawField};
use anylane_runtime::Session;
use anylane_runtime::internal::{Arithmetic, Cores, Cost, context, get_or_make, host_slice_mut};
use anylane_runtime::values::DataMut;
use anylane_runtime::watch::Meter;
use anylane_zk_kernels::fft::Stored;

use super::small::{self, Shoup, Solinas, Steps};
use super::{Options, cpu, device};

/// The tables for one length and root on one session, and the code that uses them.
pub(super) trait Body<M: Modulus>: Send + Sync {
    fn run(&self, values: DataMut<'_, Fp<M>>, options: &Options<Fp<M>>, meter: Meter<'_>) -> Result<()>;

    /// As `run`, on the low words of the elements of a field that has at most 31 bits.
    fn run_words(&self, _: DataMut<'_, u32>, _: &Options<Fp<M>>, _: Meter<'_>) -> Result<()> {
        Err(Error::internal("fft", "a large field is given as words"))
    }
}

/// Each makes its tables when it is first needed.
struct Plans<M: Modulus, H> {
    session: Session,
    log_len: u32,
    root: Fp<M>,
    on_host: H,
    on_device: OnceLock<device::Plan<M, Fp<M>>>,
    words_on_device: OnceLock<device::Plan<M, u32>>,
}

impl<M: Modulus, H> Plans<M, H> {
    fn new(session: &Session, log_len: u32, root: Fp<M>, on_host: H) -> Box<Self> {
        Box::new(Self {
            session: session.clone(),
            log_len,
            root,
            on_host,
            on_device: OnceLock::new(),
            words_on_device: OnceLock::new(),
        })
    }

    /// Runs on the device, or else `on_host`.
    fn place<S: Stored<M>>(
        &self,
        (values, options, meter): (DataMut<'_, S>, &Options<Fp<M>>, Meter<'_>),
        on_device: &OnceLock<device::Plan<M, S>>,
        on_host: impl FnOnce(&Cores, &mut [S]) -> Result<()> + Send,
    ) -> Result<()> {
        let (&Self { ref session, log_len, root, .. }, len) = (self, values.shared().len());
        let cost = Cost {
            arithmetic: Arithmetic::WideProducts,
            operations: len as f64 * f64::from(log_len) * (size_of::<S>() as f64 / 8.0).powi(2),
            parallelism: len / 2,
            bytes: 2 * len * size_of::<S>(),
            launches: 2,
        };
        if !context(session).keeps_on_host(values.shared().is_on_host().then_some(cost)) {
            return get_or_make(on_device, || device::Plan::new(session, log_len, root))?.run(values, options, meter);
        }
        let values = match values {
            DataMut::Host(values) => values,
            DataMut::Device(buffer) => host_slice_mut(buffer)?,
        };
        context(session).run_natively(|cores| on_host(cores, values))
    }
}

/// The generic body, which each crate that uses it for a field compiles.
fn instantiated<M: Modulus>(session: &Session, log_len: u32, root: Fp<M>) -> Box<dyn Body<M>> {
    Plans::new(session, log_len, root, cpu::Plan::new(log_len, root))
}

impl<M: Modulus> Body<M> for Plans<M, cpu::Plan<M>> {
    fn run(&self, values: DataMut<'_, Fp<M>>, options: &Options<Fp<M>>, meter: Meter<'_>) -> Result<()> {
        self.place((values, options, meter), &self.on_device, |cores, values| {
            self.on_host.run(cores, values, options, meter)
        })
    }
}

fn of_31_bits<M: Modulus>(session: &Session, log_len: u32, root: Fp<M>) -> Box<dyn Body<M>> {
    let (field, level) = (Shoup(M::FIELD.modulus[0] as u32), context(session).cores().level());
    Plans::new(session, log_len, root, small::Plan::new(field, level, log_len, root))
}

impl<M: Modulus> Body<M> for Plans<M, small::Plan<Shoup>> {
    fn run(&self, values: DataMut<'_, Fp<M>>, options: &Options<Fp<M>>, meter: Meter<'_>) -> Result<()> {
        self.place((values, options, meter), &self.on_device, |cores, values| {
            let mut words = memory::vec_with_capacity(values.len())?;
            words.extend(values.iter().map(|value| value.residue().as_ref()[0] as u32));
            meter.scope(|| self.on_host.run(cores.threads(), &mut words, Steps::new(options, self.log_len)))?;
            values
                .iter_mut()
                .zip(words)
                .for_each(|(value, word)| *value = Fp::from_residue(narrow(&widen(&[word.into()]))));
            Ok(())
        })
    }

    fn run_words(&self, values: DataMut<'_, u32>, options: &Options<Fp<M>>, meter: Meter<'_>) -> Result<()> {
        self.place((values, options, meter), &self.words_on_device, |cores, words| {
            meter.scope(|| self.on_host.run(cores.threads(), words, Steps::new(options, self.log_len)))
        })
    }
}

fn of_goldilocks<M: Modulus>(session: &Session, log_len: u32, root: Fp<M>) -> Box<dyn Body<M>> {
    Plans::new(session, log_len, root, small::Plan::new(Solinas, context(session).cores().level(), log_len, root))
}

impl<M: Modulus> Body<M> for Plans<M, small::Plan<Solinas>> {
    fn run(&self, values: DataMut<'_, Fp<M>>, options: &Options<Fp<M>>, meter: Meter<'_>) -> Result<()> {
        self.place((values, options, meter), &self.on_device, |cores, values| {
            // SAFETY: an element is its limbs, and the transform leaves each below the prime.
            let words = unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), values.len()) };
            meter.scope(|| self.on_host.run(cores.threads(), words, Steps::new(options, self.log_len)))
        })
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
                const { $(if same_field::<M, $field>() { twin::<M, $field> as fn(&_, _, _) -> _ } else)*
                    if M::FIELD.bits <= MOST_BITS { of_31_bits }
                    else if same_field::<M, GoldilocksModulus>() { of_goldilocks }
                    else { instantiated } };
            make(session, log_len, root)
        }
    };
}
built_in!(bls12_381::FrModulus, bn254::FrModulus, pallas::FrModulus, pallas::FqModulus);
