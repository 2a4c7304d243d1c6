//! The device body of the FFT.

mod long;
mod passes;

use std::sync::{Arc, Mutex, PoisonError};

use anylane_core::Result;
use anylane_field::{Fp, Modulus};
use anylane_runtime::split::{binding_room, granule, pieces};
use anylane_runtime::values::DataMut;
use anylane_runtime::watch::Meter;
use anylane_runtime::{Buffer, Session};
use anylane_zk_kernels::fft::{Side, Stored};

use super::{Options, Order};
use passes::Passes;

/// Host slices and long batches go through the device in pieces of about this size.
const BATCH_BYTES: usize = 256 << 20;
/// The tables of cosets that a plan keeps: a prover goes to and from one or two.
const KEPT_TABLES: usize = 4;

/// The table of `first * base^i` for `i` below `2^log_len`, in the two halves that the kernels multiply together.
fn powers<M: Modulus>(session: &Session, first: Fp<M>, base: Fp<M>, log_len: u32) -> Result<Buffer<Fp<M>>> {
    let half = 1 << log_len.div_ceil(2);
    let series = |first, base: Fp<M>| std::iter::successors(Some(first), move |&power| Some(power * base)).take(half);
    let table: Vec<_> = series(first, base).chain(series(Fp::ONE, base.pow([half as u64]))).collect();
    Buffer::from_slice(session, &table)
}

/// How a transform reads and writes its polynomials, and the table of powers that either side scales by.
struct Ends<'a, M: Modulus> {
    input: Side,
    output: Side,
    powers: &'a Buffer<Fp<M>>,
}

/// A direction and a coset, with their table.
type Scaling<M> = ((bool, Option<Fp<M>>), Arc<Buffer<Fp<M>>>);

pub(super) struct Plan<M: Modulus, S> {
    session: Session,
    log_len: u32,
    /// For the whole length, or for the longest piece of it that a binding holds.
    passes: Passes<M, S>,
    /// The powers of the whole length's root.
    roots: Buffer<Fp<M>>,
    scalings: Mutex<Vec<Scaling<M>>>,
}

impl<M: Modulus, S: Stored<M>> Plan<M, S> {
    pub fn new(session: &Session, log_len: u32, root: Fp<M>) -> Result<Self> {
        let log_piece = (binding_room(session) / size_of::<S>()).max(granule::<S>(session)).ilog2().min(log_len);
        let passes = Passes::new(session, log_piece, root.pow([1 << (log_len - log_piece)]))?;
        let roots = powers(session, Fp::ONE, root, log_len)?;
        Ok(Self { session: session.clone(), log_len, passes, roots, scalings: Mutex::default() })
    }

    fn scaling(&self, options: &Options<Fp<M>>) -> Result<Arc<Buffer<Fp<M>>>> {
        let (key, mut kept) =
            ((options.inverse, options.coset), self.scalings.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some((_, table)) = kept.iter().find(|known| known.0 == key) {
            return Ok(Arc::clone(table));
        }
        let mut factors =
            [if options.inverse { Fp::from(1 << self.log_len) } else { Fp::ONE }, options.coset.unwrap_or(Fp::ONE)];
        if options.inverse {
            Fp::invert_all(&mut factors);
        }
        let table = Arc::new(powers(&self.session, factors[0], factors[1], options.coset.map_or(0, |_| self.log_len))?);
        kept.insert(0, (key, Arc::clone(&table)));
        kept.truncate(KEPT_TABLES);
        Ok(table)
    }

    /// Transforms each polynomial of `values`, of which there may be none.
    pub fn run(&self, mut values: DataMut<'_, S>, options: &Options<Fp<M>>, meter: Meter<'_>) -> Result<()> {
        let (session, len, total) = (&self.session, 1usize << self.log_len, values.shared().len());
        let side = |order, factors| Side { negated: false, reversed: order == Order::BitReversed, factors };
        let factors = if options.coset.is_some() { 2 } else { options.inverse.into() };
        let (input, output) = match options.inverse {
            false => (side(options.input, factors), side(options.output, 0)),
            true => (Side { negated: true, ..side(options.input, 0) }, side(options.output, factors)),
        };
        let ends = Ends { input, output, powers: &*self.scaling(options)? };
        if self.passes.log_len < self.log_len {
            let mut polynomials = pieces(0..total, len);
            return polynomials
                .try_for_each(|range| self.run_long(&mut values, range.start, &ends, meter.each(total / len)));
        }
        // Both are powers of two, so that each batch is whole polynomials and starts where a binding can.
        let room = binding_room(session).min(BATCH_BYTES) / size_of::<S>();
        for batch in pieces(0..total, (1 << room.max(1).ilog2()).max(len).max(granule::<S>(session))) {
            let meter = meter.part(batch.len() as f64 / total as f64);
            values.update(session, batch, true, |buffer, range| self.passes.run(buffer, range, &ends, meter))?;
            meter.poll()?;
        }
        Ok(())
    }
}
