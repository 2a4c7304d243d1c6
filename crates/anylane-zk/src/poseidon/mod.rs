//! Poseidon and Poseidon2 in batches: the entry points, which check their operands and pick a body.

mod constants;
mod cpu;
mod device;
mod formula;
mod instance;
pub(crate) mod kernels;

use std::fmt;
use std::sync::Arc;

use anylane_core::{Error, ErrorExt, Result, during, memory};
use anylane_field::curve::bn254::Fr;
use anylane_runtime::Session;
use anylane_runtime::internal::{Arithmetic, Cost, Threads, context};

use crate::lists::same_lengths;

pub(crate) use cpu::Loops;
pub(crate) use device::Device;
pub use instance::Instance;
pub(crate) use instance::{Chain, Shape};

/// Gives an entry of a row.
pub(crate) type Rows<'a> = &'a (dyn Fn(usize, usize) -> Fr + Sync);

/// The products that one thread takes at a time: about 0.1 ms with IFMA.
const TASK_PRODUCTS: usize = 1 << 15;

/// The rows that one thread takes at a time, in whole vectors.
fn task_len(products: usize) -> usize {
    (TASK_PRODUCTS / products.max(1)).max(1).next_multiple_of(16)
}

/// Hashes batches and builds Merkle trees with one [`Instance`], on one session. Clones are cheap.
///
/// The time that it takes may depend on the values, and memory on a device is not wiped.
#[derive(Clone)]
pub struct Hasher {
    pub(crate) instance: Instance,
    pub(crate) device: Arc<Device>,
}

impl Hasher {
    /// A hasher for `instance`. Its constants are derived when they are first needed.
    pub fn new(session: &Session, instance: Instance) -> Result<Self> {
        Ok(Self { instance, device: Arc::new(Device::new(session)) })
    }

    /// The instance.
    pub fn instance(&self) -> Instance {
        self.instance
    }

    /// The digest of `inputs`, as the instance's upstream gives it.
    pub fn hash(&self, inputs: &[Fr]) -> Result<Fr> {
        let chain = Chain::of_rows(self.instance, inputs.len())?;
        self.run("hash", chain, 1, &|_, index| inputs[index]).map(|digests| digests[0])
    }

    /// [`hash`](Self::hash) for each row of `len` inputs. The rows lie end to end.
    pub fn hash_rows(&self, inputs: &[Fr], len: usize) -> Result<Vec<Fr>> {
        let chain = Chain::of_rows(self.instance, len).map_err(|error| error.during("hash_rows"))?;
        self.run("hash_rows", chain, whole_rows("hash_rows", inputs, len)?, &|row, index| inputs[row * len + index])
    }

    /// `H(left, right)` for each two.
    pub fn hash_pairs(&self, left: &[Fr], right: &[Fr]) -> Result<Vec<Fr>> {
        self.chain("hash_pairs", [("left inputs", left), ("right inputs", right)])
    }

    /// `H(H(value, blinding), salt)` for each three.
    ///
    /// **This is the same function as [`nullifiers`](Self::nullifiers)**: keep the two apart by their inputs.
    pub fn commitments(&self, values: &[Fr], blindings: &[Fr], salts: &[Fr]) -> Result<Vec<Fr>> {
        self.chain("commitments", [("values", values), ("blindings", blindings), ("salts", salts)])
    }

    /// `H(H(key, commitment), index)` for each three.
    ///
    /// **This is the same function as [`commitments`](Self::commitments)**: keep the two apart by their inputs.
    pub fn nullifiers(&self, keys: &[Fr], commitments: &[Fr], indices: &[Fr]) -> Result<Vec<Fr>> {
        self.chain("nullifiers", [("keys", keys), ("commitments", commitments), ("indices", indices)])
    }

    /// Permutes each state of `width` elements in place. They lie end to end. If a device fails, some may be done.
    pub fn permute(&self, states: &mut [Fr], width: usize) -> Result<()> {
        let (shape, count) = (Shape::new(self.instance, width)?, whole_rows("permute", states, width)?);
        if !self.stays_on_host(count * shape.products(), count, 2 * states.len(), 1) {
            return self.device.permute(shape, states).map_err(|error| error.during("permute"));
        }
        self.on_host(|Engine { loops, threads }| {
            threads.for_chunks(states, task_len(shape.products()) * width, &|_, states| {
                loops.permute(shape, states);
                Ok(())
            })
        })
    }

    fn chain<const N: usize>(&self, operation: &'static str, columns: [(&str, &[Fr]); N]) -> Result<Vec<Fr>> {
        let count = same_lengths(operation, columns.map(|(name, column)| (name, column.len())))?;
        self.run(operation, Chain::of_pairs(self.instance, N as u32 - 1), count, &|row, index| columns[index].1[row])
    }

    pub(crate) fn run(&self, operation: &'static str, chain: Chain, count: usize, rows: Rows<'_>) -> Result<Vec<Fr>> {
        let is_too_long = chain.products() > device::ROW_PRODUCTS && context(&self.device.session).falls_back();
        during(operation, || {
            if is_too_long || self.stays_on_host(count * chain.products(), count, count * (chain.entries() + 1), 1) {
                return self.on_host(|engine| engine.hash(chain, count, rows));
            }
            self.device.hash(chain, count, rows)
        })
    }

    /// Whether a job on host slices is for the CPU, given its products, the rows that it hashes at once, the
    /// elements that it moves and its launches.
    pub(crate) fn stays_on_host(&self, products: usize, parallelism: usize, moved: usize, launches: usize) -> bool {
        let (operations, bytes) = (16.0 * products as f64, moved * size_of::<Fr>());
        let cost = Cost { arithmetic: Arithmetic::WideProducts, operations, parallelism, bytes, launches };
        context(&self.device.session).keeps_on_host(Some(cost))
    }

    pub(crate) fn on_host<T: Send>(&self, work: impl FnOnce(Engine<'_>) -> Result<T> + Send) -> Result<T> {
        context(&self.device.session)
            .run_natively(|cores| work(Engine { loops: Loops::new(cores.level()), threads: cores.threads() }))
    }
}

/// The loops and the threads that hash on the CPU.
#[derive(Clone, Copy)]
pub(crate) struct Engine<'a> {
    pub loops: Loops,
    pub threads: Threads<'a>,
}

impl Engine<'_> {
    /// The digests of `count` rows.
    pub fn hash(self, chain: Chain, count: usize, rows: Rows<'_>) -> Result<Vec<Fr>> {
        let mut digests = memory::filled_vec(count, Fr::ZERO)?;
        self.threads.for_chunks(&mut digests, task_len(chain.products()), &|first, digests| {
            self.loops.hash(chain, &|row, index| rows(first + row, index), digests);
            Ok(())
        })?;
        Ok(digests)
    }
}

fn whole_rows(operation: &'static str, elements: &[Fr], len: usize) -> Result<usize> {
    let ragged = || Error::argument(operation, format_args!("{} elements are no whole rows of {len}", elements.len()));
    elements.len().checked_div(len).filter(|count| count * len == elements.len()).ok_or_else(ragged)
}

impl fmt::Debug for Hasher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Hasher of {:?} on {}", self.instance, self.device.session.device())
    }
}

#[cfg(test)]
mod tests {
    use anylane_field::curve::bn254::FrModulus;
    use anylane_field::packed::Portable;

    use super::*;

    /// The suite compares one lane with each upstream, but reaches eight only on x86-64.
    #[test]
    fn eight_lanes_agree_with_one() {
        use Instance::*;
        let kinds = [Loops::ONE_BY_ONE, Loops::of::<Portable<FrModulus>, 2>()];
        for instance in [Poseidon2Gnark, Poseidon2Horizen, Poseidon2Noir, PoseidonCircom] {
            let (chain, entry) = (Chain::of_pairs(instance, 2), |row, index| Fr::from((3 * row + index) as u64));
            let [one, eight] = kinds.map(|loops| {
                let mut states: Vec<_> = (0..27 * u64::from(chain.shape.width)).map(Fr::from).collect();
                loops.permute(chain.shape, &mut states);
                (states, Engine { loops, threads: Threads::ONE }.hash(chain, 27, &entry).unwrap())
            });
            assert_eq!(one, eight, "{instance:?}");
        }
    }
}
