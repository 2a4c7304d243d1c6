//! Takes a batch of polynomials through some steps, on the cores or on the device.

use anylane_core::memory::vec_with_capacity;
use anylane_core::{Error, ErrorExt, Result, stack};
use anylane_runtime::internal::{Arithmetic, Cost, context, get_or_make, host_slice_mut, part_mut};
use anylane_runtime::split::{binding_room, granule, pieces};
use anylane_runtime::values::{Bound, Data, DataMut};
use anylane_runtime::{split, watch};

use super::{Ntt, cpu, device, refuse};
use crate::words::Word;

/// A thread is given at least this many entries, which take about 30 µs.
const TASK_ENTRIES: usize = 1 << 15;

#[derive(Clone, Copy)]
pub struct Steps<'a, W> {
    pub forward: bool,
    /// What the entries are then multiplied by, and whether it is transformed first.
    pub factor: Option<(Data<'a, W>, bool)>,
    pub inverse: bool,
}

/// The transforms are compiled here, once for each word, and not in each user's crate.
pub trait Precompiled: Word {
    fn prepare(ntt: &Ntt<Self>) -> Result<()>;
    fn run(ntt: &Ntt<Self>, values: DataMut<'_, Self>, steps: Steps<'_, Self>) -> Result<()>;
}

macro_rules! precompiled {
    ($($word:ty),*) => {$(
        impl Precompiled for $word {
            #[inline(never)]
            fn prepare(ntt: &Ntt<Self>) -> Result<()> {
                ntt.prepare()
            }

            #[inline(never)]
            fn run(ntt: &Ntt<Self>, values: DataMut<'_, Self>, steps: Steps<'_, Self>) -> Result<()> {
                ntt.run(values, steps)
            }
        }
    )*};
}
precompiled!(u32, u64);

impl<W: super::Word> Ntt<W> {
    /// Nothing is changed unless all the operands are right.
    fn run(&self, mut values: DataMut<'_, W>, steps: Steps<'_, W>) -> Result<()> {
        let (other, total) = (steps.factor.map(|(other, _)| other), values.shared().len());
        if let Some(other) = other.filter(|other| other.len() != total) {
            return refuse(format_args!("one operand has {total} coefficients, and the other {}", other.len()));
        }
        let (len, count) = (self.len(), self.0.domains.len());
        if !total.is_multiple_of(len * count) {
            let each = if count > 1 { format!(" for each of {count} moduli") } else { String::new() };
            return refuse(format_args!("{total} coefficients are not whole polynomials of {len}{each}"));
        }
        let operands = [Some(values.shared()), other].into_iter().flatten();
        let cost = Cost {
            arithmetic: Arithmetic::WideProducts,
            operations: (total * len.ilog2() as usize * if other.is_some() { 3 } else { 1 }) as f64 / 2.0,
            parallelism: total / 2,
            bytes: total * size_of::<W>() * (2 + usize::from(other.is_some())),
            launches: 2,
        };
        let is_on_host = context(self.session()).keeps_on_host(operands.clone().all(Data::is_on_host).then_some(cost));
        let names = if other.is_some() { ["of the first operand ", "of the second operand "] } else { [""; 2] };
        for (operand, name) in operands.zip(names) {
            operand.check_session(self.session())?;
            if let Some(index) = self.first_unreduced(operand, is_on_host)? {
                let (row, at) = (index / len, index % len);
                let modulus = self.0.domains[row % count].modulus;
                let cause =
                    format_args!("coefficient {at} of polynomial {row} {name}is not below the modulus {modulus}");
                return Err(Error::argument("ntt", cause).at(index));
            }
        }
        match &mut values {
            DataMut::Host(values) if is_on_host => self.on_cores(values, steps),
            DataMut::Device(buffer) if is_on_host => self.on_cores(host_slice_mut(buffer)?, steps),
            _ => self.on_device(values, steps),
        }
    }

    fn cpu_plans(&self) -> Result<&Vec<cpu::Plan<W>>> {
        get_or_make(&self.0.cpu, || self.0.domains.iter().map(|domain| cpu::Plan::new(domain, self.0.level)).collect())
    }

    fn device_plans(&self) -> Result<&device::Plans<W>> {
        get_or_make(&self.0.device, || device::Plans::new(self.session(), &self.0.domains))
    }

    /// Makes the tables that most calls will use.
    fn prepare(&self) -> Result<()> {
        let is_on_host = context(self.session()).keeps_on_host(None);
        if is_on_host { self.cpu_plans().map(drop) } else { self.device_plans().map(drop) }
    }

    /// The entries that a device takes at once.
    fn piece(&self) -> usize {
        let whole = self.len().max(granule::<W>(self.session()));
        (binding_room(self.session()) / size_of::<W>() / whole).max(1) * whole
    }

    fn first_unreduced(&self, values: Data<'_, W>, is_on_host: bool) -> Result<Option<usize>> {
        let (len, domains) = (self.len(), &self.0.domains);
        if is_on_host || values.is_on_host() {
            let (values, chunk_len) = (values.on_host()?, len.max(8 * TASK_ENTRIES));
            let of_task = |(task, values): (usize, &[W])| {
                Ok(values.chunks(len).zip(task * chunk_len / len..).find_map(|(polynomial, row)| {
                    cpu::first_unreduced(&self.0.primes[row % domains.len()], polynomial).map(|index| row * len + index)
                }))
            };
            if values.len() <= chunk_len {
                return stack::for_operation(|| of_task((0, &values)));
            }
            let cores = context(self.session()).cores();
            let found =
                watch::stage(0.05, || cores.run(|| cores.threads().map(values.chunks(chunk_len).enumerate(), of_task)));
            return Ok(found?.into_iter().flatten().next());
        }
        let plans = self.device_plans()?;
        for range in pieces(0..values.len(), self.piece()) {
            let layout = plans.layout(&range, &(0..domains.len()));
            if let Some(index) = plans.first_unreduced(&values.bind(self.session(), range.clone())?, layout)? {
                return Ok(Some(range.start + index));
            }
        }
        Ok(None)
    }

    fn on_cores(&self, values: &mut [W], steps: Steps<'_, W>) -> Result<()> {
        let (plans, len, chunk_len) = (self.cpu_plans()?, self.len(), self.len().max(TASK_ENTRIES));
        let factor =
            steps.factor.map(|(other, transforms)| other.on_host().map(|other| (other, transforms))).transpose()?;
        let of_task = |first: usize, values: &mut [W]| {
            let mut copy = vec_with_capacity(if matches!(factor, Some((_, true))) { len } else { 0 })?;
            for (polynomial, row) in values.chunks_mut(len).zip(first / len..) {
                let plan = &plans[row % plans.len()];
                if steps.forward {
                    plan.forward(polynomial);
                }
                if let Some((other, transforms)) = &factor {
                    let mut other = &other[row * len..][..len];
                    if *transforms {
                        other.clone_into(&mut copy);
                        plan.forward(&mut copy);
                        other = &copy;
                    }
                    plan.multiply(polynomial, other);
                }
                if steps.inverse {
                    plan.inverse(polynomial);
                }
            }
            Ok(())
        };
        let context = context(self.session());
        if values.len() > chunk_len {
            context.run_natively(|cores| cores.threads().for_chunks(values, chunk_len, &of_task))
        } else {
            context.run_on(anylane_runtime::Executor::Native, || stack::for_operation(|| of_task(0, values)))
        }
    }

    fn on_device(&self, mut values: DataMut<'_, W>, steps: Steps<'_, W>) -> Result<()> {
        let (plans, session) = (self.device_plans()?, self.session());
        let total = values.shared().len();
        split::for_each_tile(&[total], &[self.piece().min(total)], &mut |first, len| {
            let piece = first[0]..first[0] + len[0];
            let layout = plans.layout(&piece, &(0..self.0.domains.len()));
            values.update(session, piece.clone(), true, |buffer, range| {
                if steps.forward {
                    plans.transform(buffer, range.start, layout, false)?;
                }
                if let Some((other, transforms)) = steps.factor {
                    let other = other.bind(session, piece)?;
                    let copy = transforms.then(|| plans.transformed(&other, layout, false)).transpose()?;
                    let other = copy.as_ref().map_or(other, |copy| Bound::whole(copy, 0));
                    plans.multiply(part_mut(buffer, range.clone()), &other, layout)?;
                }
                if steps.inverse { plans.transform(buffer, range.start, layout, true) } else { Ok(()) }
            })
        })
    }
}
