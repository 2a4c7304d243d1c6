//! The kernels of the hashes: one row to an invocation.

use anylane_field::curve::bn254::Fr;
use anylane_kernel::lang::{Group, Input, Local, Output, Seq, Val, select, uncleared_local, when};
use anylane_macros::Struct;
use anylane_runtime::Kernel;
use anylane_runtime::internal::cached;

use super::Shape;
use super::formula::{self, Machine};

/// The invocations in a workgroup.
pub(crate) const GROUP: usize = 128;
/// Loops over the cells of a state up to this wide are unrolled, so that the cells can live in registers.
const WIDEST_UNROLLED: u32 = 4;

/// A [`Chain`](super::Chain), as a kernel takes it.
#[derive(Clone, Copy, Struct)]
#[anylane(crate = anylane_kernel)]
pub(crate) struct Rows {
    pub capacity: Fr,
    /// What stands for the entries that the last row lacks.
    pub padding: Fr,
    pub len: u32,
    pub links: u32,
    pub blocks: u32,
    /// The rows to hash: the first so many, or as many as the list names.
    pub count: u32,
}

/// The round constants and the factors; the rows; a list of those to hash, unless it is empty; a digest for each row.
type Hashing = (Input<Fr>, Input<Fr>, Input<u32>, Output<Fr>);

pub(crate) fn hashing(shape: Shape) -> Kernel<Hashing, Rows> {
    let body = move |chain: Val<Rows>, group: Group, (constants, rows, listed, digests): Hashing| {
        let (machine, item) = (Cells::new(shape, constants), group.global_index());
        when(item.lt(chain.count), || {
            let row = select(listed.len().eq(0), item, listed.read_or_zero(item));
            let digest = Seq::range(0u32, chain.links).fold(Val::<Fr>::zero(), |digest, link| {
                formula::hash(&machine, shape, chain.blocks, chain.capacity, |index| {
                    let place = row * (chain.len + chain.links - 1) + link + index;
                    let given = select(place.lt(rows.len()), rows.read_or_zero(place), chain.padding);
                    select(index.lt(chain.len), select(index.eq(0) & link.ne(0), digest, given), Fr::ZERO)
                })
            });
            digests.write(row, digest);
        });
    };
    cached(&("poseidon-hash", shape.index()), || Kernel::with_config(GROUP, body))
}

/// The round constants and then the factors; states that lie end to end.
type Permuting = (Input<Fr>, Output<Fr>);

pub(crate) fn permuting(shape: Shape) -> Kernel<Permuting> {
    let body = move |group: Group, (constants, states): Permuting| {
        let (machine, first) = (Cells::new(shape, constants), group.global_index() * shape.width);
        when(first.lt(states.len()), || {
            machine.for_cells(|cell| machine.set(cell, states.read(first + cell)));
            machine.permute(shape);
            machine.for_cells(|cell| states.write(first + cell, machine.get(cell)));
        });
    };
    cached(&("poseidon-permute", shape.index()), || Kernel::new(GROUP, body))
}

struct Cells {
    shape: Shape,
    cells: Local<Fr>,
    constants: Input<Fr>,
}

impl Cells {
    #[allow(unsafe_code)]
    fn new(shape: Shape, constants: Input<Fr>) -> Self {
        // SAFETY: both kernels fill the state first, and a mixing step writes the spare cells that it then reads.
        Self { shape, cells: unsafe { uncleared_local(2 * shape.width as usize) }, constants }
    }

    fn for_cells(&self, visit: impl Fn(Val<u32>)) {
        self.across(self.shape.width, self.zero(), |nothing, cell| {
            visit(cell);
            nothing
        });
    }
}

impl Machine for Cells {
    type Value = Val<Fr>;
    type Sum = Val<Fr>;
    type Index = Val<u32>;

    fn zero(&self) -> Val<Fr> {
        Val::zero()
    }

    fn get(&self, cell: impl Into<Val<u32>>) -> Val<Fr> {
        self.cells.read(cell.into())
    }

    fn set(&self, cell: impl Into<Val<u32>>, value: Val<Fr>) {
        self.cells.write(cell.into(), value);
    }

    fn open(value: Val<Fr>) -> Val<Fr> {
        value
    }

    fn close(sum: Val<Fr>) -> Val<Fr> {
        sum
    }

    fn sbox(&self, value: Val<Fr>, constant: Val<u32>) -> Val<Fr> {
        formula::fifth_power([value + self.constants.read(constant)])[0]
    }

    fn add_product(&self, sum: Val<Fr>, factor: Val<u32>, value: Val<Fr>) -> Val<Fr> {
        let [full, partial] = self.shape.rounds();
        sum + self.constants.read(factor + (full * self.shape.width + partial)) * value
    }

    fn repeat<F>(&self, count: impl Into<Val<u32>>, start: Val<Fr>, step: F) -> Val<Fr>
    where
        F: Fn(Val<Fr>, Val<u32>) -> Val<Fr>,
    {
        Seq::range(0u32, count.into()).fold(start, step)
    }

    fn across(&self, count: u32, start: Val<Fr>, step: impl Fn(Val<Fr>, Val<u32>) -> Val<Fr>) -> Val<Fr> {
        match self.shape.width {
            ..=WIDEST_UNROLLED => (0..count).map(Val::from).fold(start, step),
            _ => self.repeat(count, start, step),
        }
    }

    fn permute(&self, shape: Shape) {
        formula::permute(self, shape);
    }
}
