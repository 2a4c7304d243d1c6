//! Ordinary programs, each written as the manual teaches, beside the plain Rust loop that a user would write.

mod arithmetic;
mod grids;
mod groups;
mod irregular;
mod primitives;

use std::cell::RefCell;
use std::fmt::Debug;

use anylane::kernel::Element;
use anylane::prelude::*;

use crate::Outcome;
use crate::table::Table;

/// Words with no pattern that matters here, from SplitMix64.
pub fn words(len: usize, seed: u64) -> impl Iterator<Item = u32> {
    (1..=len as u64).map(move |index| {
        let mixed = (seed << 40 | index).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 32) as u32
    })
}

/// Numbers from 0 to 1.
pub fn floats(len: usize, seed: u64) -> Vec<f32> {
    words(len, seed).map(|word| (word >> 8) as f32 / (1 << 24) as f32).collect()
}

pub fn bytes(len: usize, seed: u64) -> Vec<u8> {
    words(len, seed).map(|word| word as u8).collect()
}

/// What a program's kernels are timed beside.
#[derive(Clone, Copy)]
pub enum Peer<'a> {
    /// Its plain loop.
    Loop,
    /// The same kernels on another session.
    Session(&'a str, &'a Session),
}

/// One run of a program's kernels into an output, whose elements start as they are given.
pub type Run<'a, T> = Box<dyn FnMut(&mut Buffer<T>) -> Result<()> + 'a>;

pub struct Suite<'a> {
    pub session: &'a Session,
    pub table: &'a Table,
    peer: Peer<'a>,
    /// Each program's ratio, its name, and whether it is written for a GPU.
    ratios: RefCell<Vec<(f64, String, bool)>>,
}

impl Suite<'_> {
    /// Times a program. `prepare` puts its inputs on a session; both it and `plain` start from `output`, and the results
    /// of their first runs are compared by `is_close`.
    pub fn program_within<'r, T: Element + Debug>(
        &self,
        work: &str,
        output: &[T],
        prepare: impl Fn(&Session) -> Result<Run<'r, T>>,
        mut plain: impl FnMut(&mut [T]),
        is_close: fn(T, T) -> bool,
    ) -> Outcome {
        let (is_for_gpus, work) = (work.starts_with("For a GPU"), format!("Kernel: {work}"));
        if !self.table.wants(&work) {
            return Ok(());
        }
        let mut expected = output.to_vec();
        plain(&mut expected);
        let checked = |session: &Session| -> Outcome<_> {
            let (mut run, mut found) = (prepare(session)?, Buffer::from_slice(session, output)?);
            run(&mut found)?;
            if let Some(pair) =
                found.to_vec()?.into_iter().zip(&expected).find(|&(found, &expected)| !is_close(found, expected))
            {
                return Err(format!("{work}: the results differ, as in {pair:?}").into());
            }
            let session = session.clone();
            Ok(move || Ok(run(&mut found).and_then(|()| session.sync())?))
        };
        let ours = checked(self.session)?;
        let ratio = match self.peer {
            Peer::Session(name, session) => self.table.ratio(None, &work, ours, name, checked(session)?)?,
            Peer::Loop => {
                let theirs = || {
                    plain(std::hint::black_box(&mut expected));
                    Ok(())
                };
                self.table.ratio(None, &work, ours, "a Rust loop", theirs)?
            }
        };
        self.ratios.borrow_mut().push((ratio, work, is_for_gpus));
        Ok(())
    }

    /// As [`Self::program_within`], for results that are equal.
    pub fn program<'r, T: Element + Debug + PartialEq>(
        &self,
        work: &str,
        output: &[T],
        prepare: impl Fn(&Session) -> Result<Run<'r, T>>,
        plain: impl FnMut(&mut [T]),
    ) -> Outcome {
        self.program_within(work, output, prepare, plain, |found, expected| found == expected)
    }
}

/// Times the programs on `session` beside `peer`, and gives their mean and their worst.
fn programs(session: &Session, table: &Table, peer: Peer<'_>) -> Outcome {
    let suite = Suite { session, table, peer, ratios: RefCell::default() };
    [grids::programs, irregular::programs, arithmetic::programs, groups::programs]
        .into_iter()
        .try_for_each(|programs| programs(&suite))?;
    let ratios = suite.ratios.into_inner();
    let mean = (ratios.iter().map(|row| row.0.ln()).sum::<f64>() / ratios.len() as f64).exp();
    if let Some((worst, work, _)) =
        ratios.iter().filter(|row| !row.2).min_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| ratios.len() > 1)
    {
        println!("| Those {} programs, by geometric mean | | | | | {mean:.2}× |", ratios.len());
        println!("| The worst that is not written for a GPU, {work} | | | | | {worst:.2}× |");
    }
    Ok(())
}

/// The variable `ANYLANE_PEER` picks `interpreter` or `pocl` in the place of the plain loops.
pub fn rows(session: &Session, table: &Table) -> Outcome {
    match std::env::var("ANYLANE_PEER").as_deref() {
        Ok("interpreter") => {
            let serial =
                Session::builder().device(&Device::cpu()).threads(1).capabilities(Capabilities::SERIAL).open()?;
            programs(session, table, Peer::Session("the interpreter", &serial))
        }
        Ok("pocl") => {
            programs(session, table, Peer::Session("PoCL", &Session::builder().device(&"opencl".parse()?).open()?))
        }
        Ok(other) => Err(format!("{other:?} is no peer of the kernels").into()),
        Err(_) => programs(session, table, Peer::Loop).and_then(|()| primitives::rows(session, table)),
    }
}
